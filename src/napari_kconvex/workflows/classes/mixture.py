"""A fitted mixture, and what it can say about an image."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.models.mixture.model import MAX_SMOOTHNESS, ClassModel, features, require_whole
from napari_kconvex.models.mixture.potts import cheapest
from napari_kconvex.progress import Progress, silent
from napari_kconvex.scan import Geometry, Scan, is_channel_like
from napari_kconvex.workflows.classes.predict import judged, smoothed
from napari_kconvex.workflows.classes.reader import Pixels
from napari_kconvex.workflows.inputs import as_scan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from napari_kconvex.results.segmentation import Segmentation

Rule = Literal["likelihood", "posterior"]


class ImageMixture(ClassModel):
    """The intensity classes of an image, numbered from 1 by rising mean. `fit_mixture` and `load_mixture` make it.

    Its methods take any image with the same channels. Values beyond the fitted range count as its ends; pixels that are
    NaN, infinite or outside `mask` have no class.
    """

    def __repr__(self) -> str:
        return f"<Mixture of {self.n_classes} intensity classes>"

    @property
    def n_classes(self) -> int:
        return len(self.weights)

    @property
    def weights(self) -> np.ndarray:
        return self.density.weights

    @property
    def means(self) -> np.ndarray:
        """Each class's mean: shape (classes,) for grey, else (classes, channels), colours being in CIELAB."""
        means = self.density.moments()[0]
        return means[:, 0] if means.shape[1] == 1 else means

    def predict(
        self,
        image: Any,
        smoothness: float | None = None,
        *,
        mask: Any = None,
        rule: Rule = "likelihood",
        spacing: Sequence[float] | float | None = None,
        units: str | None = None,
        engine: Literal["grid", "pymaxflow"] = "grid",
        progress: Progress = silent,
    ) -> np.ndarray:
        """Return the class of each pixel as uint8, from 1; 0 where there is none.

        Parameters
        ----------
        smoothness
            The cost of outline between classes, in nats a pixel. None takes the mixture's own; 0 judges each pixel
            alone, as the paper does.
        rule
            "likelihood" ignores the classes' weights, as the paper does; "posterior" favours the common classes.
        spacing
            Makes smoothing equally strong along every axis in physical space.
        """
        smoothness = self.smoothness if smoothness is None else smoothness
        if not isinstance(smoothness, Real) or not 0 <= float(smoothness) <= MAX_SMOOTHNESS:
            raise InputError(f"smoothness is {smoothness!r}; give a number from 0 to {MAX_SMOOTHNESS}.")
        if rule not in get_args(Rule):
            raise InputError(f"rule is {rule!r}; choose 'likelihood' or 'posterior'.")
        if engine not in ("grid", "pymaxflow"):
            raise InputError(f"engine is {engine!r}; choose 'grid' or 'pymaxflow'.")
        pixels = self._pixels(image, mask, spacing, units)
        priors = np.log(self.weights)[:, None] * (rule == "posterior")
        if smoothness < 1e-6 or self.n_classes == 1:
            return judged(self, pixels, lambda logs: cheapest(-logs - priors)[None], 1, np.uint8, progress)[0]
        return smoothed(self, pixels, priors, float(smoothness), engine, progress)

    def probabilities(
        self, image: Any, only: int | None = None, *, mask: Any = None, progress: Progress = silent
    ) -> np.ndarray:
        """Return each pixel's posterior probabilities, unsmoothed, as float32 with the classes on a first axis.

        With `only`, return those of that one class, in the image's spatial shape.
        """
        require_whole("The class", only, 1, self.n_classes)
        wanted = list(range(self.n_classes)) if only is None else [only - 1]

        def posterior(logs: np.ndarray) -> np.ndarray:
            odds = np.exp(logs - logs.max(axis=0)) * self.weights[:, None]
            return (odds[wanted] / odds.sum(axis=0)).astype(np.float32)

        planes = judged(self, self._pixels(image, mask), posterior, len(wanted), np.float32, progress)
        return planes if only is None else planes[0]

    def log_likelihood(self, image: Any, *, mask: Any = None) -> float:
        """Return the mean log density of the image's pixels, in nats."""
        values, counts = self._pixels(image, mask).sample()
        return float(np.average(self.density.log_density(features(values, self.space).T), weights=counts))

    def rebuild(self, image: Any, labels: np.ndarray | None = None, *, keep_type: bool = False) -> np.ndarray:
        """Return the image with each pixel set to the mean of its class's pixels. A pixel of no class is kept.

        `labels` is what `predict` returned; None predicts with the defaults. The result is of floats, or with
        `keep_type` rounded to the image's type.
        """
        pixels = self._pixels(image, None)
        labels = self.predict(pixels.scan) if labels is None else self._checked(labels, pixels.scan.shape)
        data, axis, size = pixels.scan.data, pixels.scan.channel_axis, self.n_classes + 1
        dtype = np.dtype(data.dtype) if keep_type else np.result_type(data.dtype, np.float32)
        require_memory(math.prod(data.shape) * dtype.itemsize, "The rebuilt image", "crop the image")
        rebuilt = np.array(data, dtype)
        planes = rebuilt[None] if axis is None else np.moveaxis(rebuilt, axis, 0)
        slabs = pixels.slabs()
        counts = sum(np.bincount(labels[box].ravel(), minlength=size) for box in slabs)
        for plane in planes if self.space == "channels" else planes[:3]:
            sums = sum(np.bincount(labels[box].ravel(), plane[box].ravel().astype(float), size) for box in slabs)
            means = np.r_[0, np.divide(sums, np.maximum(counts, 1))[1:]]
            means = (means if dtype.kind == "f" else means.round()).astype(dtype)
            for box in slabs:
                np.copyto(plane[box], means.take(labels[box]), where=labels[box] > 0)
        return rebuilt

    def table(self, labels: np.ndarray | None = None, geometry: Geometry | None = None) -> "pd.DataFrame":
        """Return the parameters, a row a class. `labels` adds the number of pixels, and `geometry` their size.

        All other columns, `mean` and `sd` too, describe the fitted density. `segmentation` measures the pixels.
        """
        import pandas as pd

        columns: dict[str, Any] = {"class": np.arange(1, self.n_classes + 1), "weight": self.weights}
        if labels is not None:
            labels = self._checked(labels, np.shape(labels))
            columns["pixels"] = np.array([np.count_nonzero(labels == number) for number in columns["class"]])
            if geometry is not None:
                columns["area" if labels.ndim == 2 else "volume"] = columns["pixels"] * math.prod(geometry.spacing)
                columns["units"] = geometry.units
        mean, sd, skewness, kurtosis = self.density.moments()
        fitted = {name: getattr(self.density, name) for name in ("mu", "sigma", "r", "low", "high")}
        for name, values in {"mean": mean, "sd": sd, **fitted, "skewness": skewness, "kurtosis": kurtosis}.items():
            for channel, column in zip(self.channel_names, np.broadcast_to(values, mean.shape).T, strict=True):
                columns[f"{name}_{channel}".rstrip("_")] = column
        return pd.DataFrame(columns)

    def segmentation(self, image: Any, labels: np.ndarray) -> "Segmentation":
        """Return the classes as a result with an object a class, which can be measured and saved in any format."""
        from napari_kconvex.results.segmentation import Part, Segmentation

        scan = self._pixels(image, None).scan
        labels, parts = self._checked(labels, scan.shape), []
        for number in range(1, self.n_classes + 1):
            if (mask := labels == number).any():
                box, name = boxes.around_mask(mask), f"class {number}"
                parts.append(Part.of_pixels(number, (box, mask[box].copy()), name, name))
        return Segmentation(tuple(parts), scan.shape, scan.geometry, scan=scan)

    def summary(self, labels: np.ndarray, smoothness: float | None = None) -> str:
        """Return a sentence or two for the user on `labels`, which were predicted with `smoothness`."""
        smoothness = self.smoothness if smoothness is None else smoothness
        text = f"{self.n_classes} class{'es' * (self.n_classes > 1)}, smoothness {smoothness:g}."
        if empty := [str(number) for number in range(1, self.n_classes + 1) if not (labels == number).any()]:
            cure = "; a lower smoothness keeps more detail" if smoothness else ""
            text += f" No pixel has class {', '.join(empty)}{cure}."
        return text

    def plot(self, image: Any, *, mask: Any = None) -> "Figure":
        """Return a Matplotlib figure of the image's histogram with the fitted classes; `savefig` writes it."""
        from napari_kconvex.results.class_plot import plot_classes

        values, counts = self._pixels(image, mask).sample()
        return plot_classes(self, features(values, self.space), counts)

    def save(self, path: str | PathLike[str], **options: Any) -> None:
        """Write the mixture as JSON; `overwrite=True` replaces a file."""
        from napari_kconvex.io.mixtures import save

        save(self, path, **options)

    def _pixels(self, image: Any, mask: Any, spacing: Any = None, units: str | None = None) -> Pixels:
        """Return the pixels of an image that has this mixture's channels."""
        if isinstance(image, Scan) and (image.channel_axis is not None or self.channel_axis is None):
            scan = as_scan(replace(image, is_z_assumed=False), spacing, None, units)
        else:
            volume = self.channel_axis is None and self.ndim == 3 and spacing is None
            axis = self.channel_axis if np.ndim(image.data if isinstance(image, Scan) else image) > 2 else None
            # To a mixture of one channel, a few planes are slices.
            volume |= axis is None and np.ndim(image) == 3 and is_channel_like(np.shape(image), 0)
            scan = as_scan(image, spacing, axis, units, like=image if volume else None)
        pixels, needed = Pixels.of(scan, mask), len(self.density.low)
        if pixels.scan.n_channels not in {"channels": (needed,), "lab": (3, 4), "grey": (1, 3, 4)}[self.space]:
            fitted = f"{needed} channel{'s' * (needed > 1)}" if self.space == "channels" else "RGB colour"
            raise InputError(
                f"The mixture was fitted to {fitted}, and this image of shape {scan.data.shape} has "
                f"{pixels.scan.n_channels}; pass an image of the same kind, or fit a mixture to this one."
            )
        return pixels

    def _checked(self, labels: Any, shape: tuple[int, ...]) -> np.ndarray:
        labels = np.asarray(labels)
        whole = labels.shape == shape and labels.size and labels.dtype.kind in "ui"
        if not (whole and 0 <= labels.min() <= labels.max() <= self.n_classes):
            raise InputError(
                f"The labels must be whole numbers from 0 to {self.n_classes} of shape {shape}; use `predict`'s."
            )
        return labels.astype(np.uint8, copy=False)


def load_mixture(path: str | PathLike[str]) -> ImageMixture:
    """Read a mixture that `ImageMixture.save` wrote."""
    from napari_kconvex.io.mixtures import load

    model = load(path)
    return ImageMixture(*(getattr(model, field.name) for field in fields(model)))
