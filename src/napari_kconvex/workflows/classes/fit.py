"""Intensity classes without seeds: fitting a mixture to an image."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, get_args

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.models.mixture.histogram import Histogram, tabulate
from napari_kconvex.models.mixture.laplace import MAX_R
from napari_kconvex.models.mixture.mixture import Start, fit_histogram
from napari_kconvex.models.mixture.model import MAX_CLASSES, Space, features, require_whole
from napari_kconvex.models.mixture.n_classes import count_peaks
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.workflows.classes.count import Windows, count_with_detail, count_with_tails, count_without_empty
from napari_kconvex.workflows.classes.mixture import ImageMixture
from napari_kconvex.workflows.classes.reader import Pixels
from napari_kconvex.workflows.inputs import as_scan

MAX_CHANNELS = 64
LIGHT_SMOOTHNESS = {2: 4.0, 3: 2.5}
"""The default by the number of axes. A voxel has more neighbours to be outvoted by."""
REGION_CLASSES = 12
REGION_SMOOTHNESS = 0.56
"""What `regions` adds to the default smoothness, for each pixel of the image's side."""
MAX_REGION_SIDE = 512
_FEW_VALUES = 8
"""An image of up to this many values is taken to be made of flat regions, one class a value."""
_LEAST_COLOUR_DEVIATION = 0.5


def fit_mixture(
    image: Any,
    n_classes: int | None = None,
    channel_axis: int | None = None,
    *,
    regions: bool = False,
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
        From 1 to 32. None counts the histogram's peaks, adds classes while those present mix regions of different
        value, and leaves none empty.
    channel_axis
        By default a last axis of 3 or 4 holds channels if the image is 8-bit, or over 30 pixels high and wide.
    regions
        Aim at the few large regions that suit a photograph: 12 classes unless `n_classes` is given, and a default
        smoothness that erases small objects, and with them some classes.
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
    scan = as_scan(image, spacing, channel_axis, units, like=mask)
    pixels = Pixels.of(scan, mask)
    if pixels.scan.n_channels > MAX_CHANNELS:
        raise InputError(
            f"The image has {pixels.scan.n_channels} channels; check channel_axis, or keep {MAX_CHANNELS}."
        )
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

    smoothness = _default_smoothness(pixels, regions)

    @cache
    def fit(count: int) -> ImageMixture:
        progress(0.7, "Fitting the classes")
        low, high = _range(histogram) if truncated else (-np.inf, np.inf)
        tolerance = 1e-6 if distinct < 2000 else 1e-4  # a step costs in proportion to the cells
        density = fit_histogram(
            histogram, low, high, count, floors, r=r, start=start, same_units=space == "lab", tolerance=tolerance
        )
        means = density.moments()[0]
        density = density.reordered(np.argsort(means[:, 0] if space == "lab" else means.sum(axis=1), kind="stable"))
        return ImageMixture(density, space, len(scan.shape), -1 if last else scan.channel_axis, smoothness)

    if n_classes is None and regions:
        n_classes = min(REGION_CLASSES, distinct)
    elif n_classes is None:
        n_classes, windows = distinct, Windows(pixels, space, histogram)
        if distinct > _FEW_VALUES:
            n_classes = count_peaks(histogram, floors / [axis.unit for axis in histogram.axes])
            n_classes = count_with_detail(count_with_tails(n_classes, fit, histogram), fit, windows)
        n_classes = count_without_empty(n_classes, fit, windows)
    mixture = fit(n_classes)
    progress(1, "Fitting the classes")
    return mixture


def _default_smoothness(pixels: Pixels, regions: bool) -> float:
    """For regions it grows with the image, so that a picture gives the same ones at any resolution."""
    ndim = max(2, sum(n > 1 for n in pixels.scan.shape))
    if not regions:
        return LIGHT_SMOOTHNESS[ndim]
    size = math.prod(pixels.scan.shape) if pixels.mask is None else np.count_nonzero(pixels.mask)
    return LIGHT_SMOOTHNESS[ndim] + round(REGION_SMOOTHNESS * min(size ** (1 / ndim), MAX_REGION_SIDE))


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
