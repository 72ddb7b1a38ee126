"""Intensity classes without seeds: fitting a mixture to an image."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.models.mixture.histogram import Histogram, tabulate
from napari_kconvex.models.mixture.laplace import MAX_R
from napari_kconvex.models.mixture.mixture import Mixture, Start, fit_histogram
from napari_kconvex.models.mixture.model import MAX_CLASSES, Space, features, require_whole, unit_rgb
from napari_kconvex.models.mixture.n_classes import MAX_PEAKS, count_peaks, variety
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.workflows.image_mixture import ImageMixture
from napari_kconvex.workflows.inputs import as_scan
from napari_kconvex.workflows.pixels import Pixels, looks_coloured

MAX_CHANNELS = 64
LIGHT_SMOOTHNESS = {2: 4.0, 3: 2.5}
"""The default by the number of axes. A voxel has more neighbours to be outvoted by."""
_REGION_SMOOTHNESS = 0.56
"""What a fully varied picture adds to the default smoothness, for each pixel of its side."""
_FEW_VALUES = 8
"""An image of up to this many values is taken to be made of flat regions, one class a value."""
_SHOULDER = 0.015
"""The likelihood, in nats a pixel, that a class without a peak must add."""
_LEAST_COLOUR_DEVIATION = 0.5
_WINDOW, _BLOCK = 1024, 3


def fit_mixture(
    image: Any,
    n_classes: int | None = None,
    channel_axis: int | None = None,
    *,
    mask: Any = None,
    truncated: bool = True,
    start: Start = "k-means",
    r: int | None = None,
    colour: bool | None = None,
    spacing: Sequence[float] | float | None = None,
    units: str | None = None,
    progress: Progress = silent,
) -> ImageMixture:
    """Fit a mixture of truncated generalised Laplace densities (DTGLMM-K) to the pixels of an image.

    Parameters
    ----------
    image
        A 2D or 3D array of any real type, or what `read` returned. NaN and infinite pixels are left out.
    n_classes
        From 1 to 32. None counts the histogram's peaks; a picture of many blended colours, such as a photograph, then
        gets more classes and a default smoothness that merges them into regions.
    channel_axis
        By default a last axis of 3 or 4 holds channels if the image is 8-bit, or over 30 pixels high and wide.
    mask
        Of the image's spatial shape. Only its non-zero pixels are fitted.
    truncated, start
        False leaves the densities untruncated (GLMM-K); with "hierarchical" as well, it is GLMM-H.
    r
        The shape of every class, from 0 (Laplace) to 5. None chooses one for each class by likelihood.
    colour
        Whether the channels are red, green and blue, to be fitted in CIELAB. None decides from their number and type.
    spacing, units
        They do not change the fit, but three steps mark an array of shape (z, y, 3) as a volume.

    Examples
    --------
    >>> image = np.array([[10, 11, 90], [12, 91, 92]])
    >>> fit_mixture(image, 2).predict(image, smoothness=0).tolist()
    [[1, 1, 2], [1, 2, 2]]
    """
    require_whole("n_classes", n_classes, 1, MAX_CLASSES)
    require_whole("r", r, 0, MAX_R)
    if start not in get_args(Start):
        raise InputError(f"start is {start!r}; choose 'k-means' or 'hierarchical'.")
    if channel_axis is None and mask is None and looks_coloured(image, spacing):
        channel_axis = -1
    scan = as_scan(image, spacing, channel_axis, units, like=mask)
    pixels = Pixels.of(scan, mask)
    if pixels.n_channels > MAX_CHANNELS:
        raise InputError(f"The image has {pixels.n_channels} channels; check channel_axis, or keep {MAX_CHANNELS}.")
    values, counts = pixels.sample(within(progress, 0, 0.7))
    progress(0.7, "Fitting the classes")
    last = scan.channel_axis == scan.data.ndim - 1
    space = _space_of(values, colour, last)
    histogram = _histogram(features(values, space), counts, space, max(n_classes or 0, _FEW_VALUES))
    floors = np.full(len(histogram.axes), _LEAST_COLOUR_DEVIATION if space == "lab" else 0)
    distinct = len(histogram.counts)
    if n_classes is not None and n_classes > distinct:
        raise InputError(
            f"{n_classes} classes were asked for, but the image has only {distinct} distinct "
            f"value{'s' * (distinct > 1)} to tell apart; ask for {distinct} at most, or leave the number open."
        )

    def fit(count: int) -> Mixture:
        low, high = _range(histogram) if truncated else (-np.inf, np.inf)
        tolerance = 1e-6 if distinct < 2000 else 1e-4  # a step costs in proportion to the cells
        return fit_histogram(
            histogram, low, high, count, floors, r=r, start=start, same_units=space == "lab", tolerance=tolerance
        )

    count, smoothness = n_classes or distinct, LIGHT_SMOOTHNESS[max(2, sum(n > 1 for n in scan.shape))]
    if n_classes is None and distinct > _FEW_VALUES:
        count = count_peaks(histogram, floors / [axis.unit for axis in histogram.axes])
        if space == "lab":
            lab, valid = _thumbnail(pixels)
            varied = variety(lab, valid, histogram, max(count, 2))
            count += round(varied * (min(MAX_PEAKS, distinct) - count))
            smoothness += round(varied * _REGION_SMOOTHNESS * min(_BLOCK * np.sqrt(valid.sum()), 512))
    density = fit(count)
    if n_classes is None and distinct > _FEW_VALUES and (count == 1 or _has_spike(histogram, density)):
        density = _with_shoulders(histogram, density, fit)
    means = density.moments()[0]
    density = density.reordered(np.argsort(means[:, 0] if space == "lab" else means.sum(axis=1), kind="stable"))
    progress(1, "Fitting the classes")
    return ImageMixture(density, space, len(scan.shape), -1 if last else scan.channel_axis, smoothness)


def _space_of(values: np.ndarray, colour: bool | None, last_axis: bool) -> Space:
    if colour and len(values) not in (3, 4):
        raise InputError(f"Colour needs 3 or 4 channels and the image has {len(values)}; name its channel_axis.")
    if colour is None and len(values) in (3, 4):
        unit_floats = values.dtype.kind == "f" and last_axis and values.min() >= 0 and values.max() <= 1
        # A fourth channel is opacity if most pixels are opaque; otherwise it is data.
        opaque = len(values) == 3 or np.mean(values[3] == (1 if unit_floats else 255)) > 0.25
        colour = bool((unit_floats or values.dtype == np.uint8) and opaque)
    if not colour:
        return "channels"
    return "grey" if (values[1:3] == values[0]).all() else "lab"


def _histogram(values: np.ndarray, counts: np.ndarray | None, space: Space, few: int) -> Histogram:
    bins = 32 if space == "lab" else {1: 512, 2: 128}.get(len(values), 64)
    histogram = tabulate(values.T, bins, counts)
    if any(0 < axis.most - axis.least < 1e-100 for axis in histogram.axes):
        raise InputError("The image's values differ by less than 1e-100; rescale it.")
    if len(histogram.counts) > few:
        return histogram
    # The gaps between so few values are no quantisation noise.
    return histogram._replace(axes=tuple(axis._replace(step=min(axis.step, 1 / 512)) for axis in histogram.axes))


def _range(histogram: Histogram) -> tuple[np.ndarray, np.ndarray]:
    """Return the truncation: the image's range, and the half step that its end values stand for."""
    least, most, half = np.array([(axis.least, axis.most, axis.step * axis.unit / 2) for axis in histogram.axes]).T
    return least - half, most + half


def _with_shoulders(histogram: Histogram, density: Mixture, fit: Callable[[int], Mixture]) -> Mixture:
    """Add classes, up to three in all, while each adds much likelihood.

    Sparse bright objects make a shoulder or a tail on the background's peak, not a peak of their own.
    """
    values, total = histogram.values(), histogram.counts.sum()
    steps = [axis.step * axis.unit for axis in histogram.axes]
    needed = _SHOULDER + 2 * len(histogram.axes) * np.log(total) / total
    while len(density.weights) < 3:
        larger = fit(len(density.weights) + 1)
        if histogram.counts @ (larger.log_density(values, steps) - density.log_density(values, steps)) / total < needed:
            break
        density = larger
    return density


def _has_spike(histogram: Histogram, density: Mixture) -> bool:
    """Whether a class of a grey image went to a few levels, such as a clipped or flat background."""
    axis, *others = histogram.axes
    return not others and density.moments()[1].min() < 2 * axis.step * axis.unit


def _thumbnail(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """Return a middle window of the picture in CIELAB, averaged over blocks, and which blocks count throughout."""
    around = boxes.whole(pixels.scan.shape) if pixels.mask is None else boxes.around_mask(pixels.mask)
    extent = np.array(boxes.extent(around))
    size = np.minimum(extent, (1, _WINDOW, _WINDOW)[-len(extent) :])
    corner = boxes.corner(around) + (extent - size) // 2
    values, valid = pixels.read(boxes.between(corner, corner + size))
    fine = Grid.native(boxes.whole((1, *size[-2:])), (1.0, 1.0, 1.0))
    coarse = fine.coarsened(_BLOCK)
    valid = np.ones(fine.shape, bool) if valid is None else valid.reshape(fine.shape)
    rgb = resample(unit_rgb(values.reshape(-1, *fine.shape) * valid), fine, coarse)
    return np.moveaxis(features(rgb, "lab")[:, 0], 0, -1), resample(valid, fine, coarse)[0] > 0.999
