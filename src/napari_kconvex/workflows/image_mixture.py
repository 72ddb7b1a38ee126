"""A fitted mixture, and what it can say about an image."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.progress import Progress, silent
from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.intensity.model import MAX_SMOOTHNESS, ClassModel, features, require_whole
from napari_kconvex.solver.intensity.smoothing import cheapest, smooth
from napari_kconvex.workflows.inputs import as_scan
from napari_kconvex.workflows.pixels import Pixels, over

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from napari_kconvex.results.segmentation import Segmentation

Rule = Literal["likelihood", "posterior"]

_MOST_EVIDENCE = 4.0
"""The most that one pixel can hold against a class when smoothing, in nats: no odd pixel outweighs its surroundings."""
_TILE = {2: 1536, 3: 112}
_WIDEST_MARGIN = {2: 256, 3: 16}
_CHUNK = 2**16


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

    @cached_property
    def _moments(self) -> np.ndarray:
        return self.density.moments()

    @property
    def means(self) -> np.ndarray:
        """Each class's mean: shape (classes,) for grey, else (classes, channels), colours being in CIELAB."""
        means = self._moments[0].copy()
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
            return self._map(pixels, lambda logs: cheapest(-logs - priors)[None], 1, np.uint8, progress)[0]
        return self._smoothed(pixels, priors, float(smoothness), engine, progress)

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

        planes = self._map(self._pixels(image, mask), posterior, len(wanted), np.float32, progress)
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
        """Return the parameters, a row a class. `labels` adds the number of pixels, and `geometry` their size."""
        import pandas as pd

        columns: dict[str, Any] = {"class": np.arange(1, self.n_classes + 1), "weight": self.weights}
        if labels is not None:
            labels = self._checked(labels, np.shape(labels))
            columns["pixels"] = np.array([np.count_nonzero(labels == number) for number in columns["class"]])
            if geometry is not None:
                columns["area" if labels.ndim == 2 else "volume"] = columns["pixels"] * math.prod(geometry.spacing)
                columns["units"] = geometry.units
        mean, sd, skewness, kurtosis = self._moments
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
                parts.append(Part(number, box, mask[box].copy(), np.empty((0, mask.ndim), int), name, name))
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
            scan = as_scan(image, spacing, None, units)
        else:
            volume = self.channel_axis is None and self.ndim == 3 and spacing is None
            axis = self.channel_axis if np.ndim(image.data if isinstance(image, Scan) else image) > 2 else None
            scan = as_scan(image, 1.0, axis, units, like=image) if volume else as_scan(image, spacing, axis, units)
        pixels, needed = Pixels.of(scan, mask), len(self.density.low)
        if pixels.n_channels not in {"channels": (needed,), "lab": (3, 4), "grey": (1, 3, 4)}[self.space]:
            fitted = f"{needed} channel{'s' * (needed > 1)}" if self.space == "channels" else "RGB colour"
            raise InputError(
                f"The mixture was fitted to {fitted}, and this image of shape {scan.data.shape} has "
                f"{pixels.n_channels}; pass an image of the same kind, or fit a mixture to this one."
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

    def _reader(
        self, pixels: Pixels, judge: Callable[[np.ndarray], np.ndarray]
    ) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """Return a function from a tile's features to `judge` of their log densities; 0 where a pixel is not valid."""
        levels = pixels.levels if self.space == "channels" else None
        table = None if levels is None else judge(self.density.log_components(levels))

        def read(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
            if table is not None:
                verdicts = table.take(pixels.codes(values), axis=1)
            else:
                rows = values.reshape(len(values), -1).T
                chunks = [judge(self.density.log_components(rows[i : i + _CHUNK])) for i in range(0, len(rows), _CHUNK)]
                verdicts = np.concatenate(chunks, axis=1).reshape(-1, *values.shape[1:])
            return verdicts if valid is None else verdicts * valid

        return read

    def _map(
        self, pixels: Pixels, judge: Callable[[np.ndarray], np.ndarray], depth: int, dtype: type, progress: Progress
    ) -> np.ndarray:
        """Return the `depth` numbers that `judge` gives each pixel."""
        planes, read = _blank((depth, *pixels.scan.shape), dtype), self._reader(pixels, judge)

        def fill(box: Box) -> None:
            values, valid = pixels.read(box)
            planes[:, *box] = read(features(values, self.space), valid)

        over(pixels.slabs(), fill, progress, "Labelling the pixels")
        return planes

    def _smoothed(
        self, pixels: Pixels, priors: np.ndarray, smoothness: float, engine: str, progress: Progress
    ) -> np.ndarray:
        """Smooth each tile together with a margin, which hides the seams."""

        def evidence(logs: np.ndarray) -> np.ndarray:
            logs += priors
            return np.minimum(logs.max(axis=0) - logs, _MOST_EVIDENCE).astype(np.float32)

        shape, step = pixels.scan.shape, "Smoothing the classes"
        labels, read = _blank(shape, np.uint8), self._reader(pixels, evidence)
        ndim = max(2, sum(n > 1 for n in shape))
        tiles = pixels.tiles([_TILE[ndim]] * len(shape))
        margin = min(math.ceil(smoothness) + (16 if ndim == 2 else 2), _WIDEST_MARGIN[ndim])
        cut = cutter(engine, lambda: progress(0, step)) if len(tiles) == 1 else cutter(engine)
        spacing = (1.0, *pixels.scan.spacing)[-3:]

        def fill(tile: Box) -> None:
            box = boxes.grown(tile, margin, shape)
            values, valid = pixels.read(box)
            if valid is not None and not valid.any():
                return
            values, solid = features(values, self.space), (1, *boxes.extent(box))[-3:]
            costs = read(values, valid).reshape(-1, *solid)
            best = cheapest(costs) if valid is None else cheapest(costs) * valid.reshape(solid)
            smoothed = smooth(costs, best, self._guide(values.reshape(-1, *solid)), spacing, smoothness, cut)
            labels[tile] = smoothed.reshape(boxes.extent(box))[boxes.inside(tile, box)]

        over(tiles, fill, progress, step)
        return labels

    def _guide(self, values: np.ndarray) -> np.ndarray:
        """Return the image in units in which the contrast factor is `exp(-dI^2 / 2 sd^2)`, sd being within classes.

        Each of n channels counts `1 / sqrt(n)`: their noise adds up, but an outline seldom shows in all of them.
        """
        means, deviations = self._moments[:2]
        scales = np.sqrt(self.weights @ deviations**2 * 2 * math.sqrt(len(values)))
        guide = np.empty(values.shape, np.float32)
        for plane, channel, middle, scale in zip(guide, values, means[len(means) // 2], scales, strict=True):
            plane[:] = (np.clip(channel, middle - 1e6 * scale, middle + 1e6 * scale) - middle) / scale
        return guide


def load_mixture(path: str | PathLike[str]) -> ImageMixture:
    """Read a mixture that `ImageMixture.save` wrote."""
    from napari_kconvex.io.mixtures import load

    model = load(path)
    return ImageMixture(*(getattr(model, field.name) for field in fields(model)))


def _blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, "The result", "crop the image or use a coarser level")
    return np.zeros(shape, dtype)
