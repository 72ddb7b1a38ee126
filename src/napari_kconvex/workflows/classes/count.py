"""The default number of intensity classes: enough to describe the image, and none that stays empty."""

import itertools
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.mixture.histogram import Histogram
from napari_kconvex.models.mixture.mixture import Mixture
from napari_kconvex.models.mixture.model import ClassModel, Space, features
from napari_kconvex.progress import silent
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.classes.predict import smoothed
from napari_kconvex.workflows.classes.reader import Pixels

Fit = Callable[[int], ClassModel]
"""From a number of classes to the model that has them."""

MAX_TAIL_CLASSES = 3
MIN_TAIL_GAIN = 0.015
"""The log-likelihood, in nats a pixel, that a class without a peak must add."""
SPIKE_STEPS = 2
"""A class whose standard deviation is less than this many histogram steps is a spike."""
MAX_DETAIL_CLASSES = 5
FLAT_UNEXPLAINED = 0.02
"""If the classes of the peaks leave no more than this share of the variance unexplained, they are all there are."""
MAX_UNEXPLAINED = 0.005
"""Otherwise classes are added until they leave no more than this."""
LAG = 4
"""The distance in pixels at which residuals are compared: beyond the usual reach of noise and of blur at edges."""
STANDARD_ERRORS = 3
"""By how many of these a covariance is lowered, so that a small sample of noise shows no structure."""
WINDOW_SIDE = {2: 172, 3: 22}
"""By the number of axes. Three windows lie along each axis."""
MIN_WINDOW_SHARE = 0.5
"""The windows are evidence about a class if they hold at least this much of its share of the image."""


def count_with_tails(count: int, fit: Fit, histogram: Histogram) -> int:
    """Add classes to a single peak, or beside a spike, while each adds much likelihood.

    Sparse bright objects make a shoulder or a tail on the background's peak, not a peak of their own.
    """
    if count > 1 and not _has_spike(histogram, fit(count).density):
        return count
    values, total = histogram.values(), histogram.counts.sum()
    steps = [axis.step * axis.unit for axis in histogram.axes]
    needed = MIN_TAIL_GAIN + 2 * len(histogram.axes) * np.log(total) / total
    while count < MAX_TAIL_CLASSES:
        gains = fit(count + 1).density.log_density(values, steps) - fit(count).density.log_density(values, steps)
        if histogram.counts @ gains / total < needed:
            break
        count += 1
    return count


def count_with_detail(count: int, fit: Fit, windows: "Windows") -> int:
    """Add classes while those present mix regions of different value, such as nuclei and their glow."""
    limit = FLAT_UNEXPLAINED
    while count < MAX_DETAIL_CLASSES and windows.unexplained(fit(count)) > limit:
        count, limit = count + 1, MAX_UNEXPLAINED
    return count


def count_without_empty(count: int, fit: Fit, windows: "Windows") -> int:
    """Lower the count until every class keeps some pixel at the default smoothness."""
    while count > 1 and windows.has_empty_class(fit(count)):
        count -= 1
    return count


def _has_spike(histogram: Histogram, density: Mixture) -> bool:
    """Whether a class of a grey image went to a few levels, such as a clipped or flat background."""
    axis, *others = histogram.axes
    return not others and density.moments()[1].min() < SPIKE_STEPS * axis.step * axis.unit


class Windows:
    """The whole of a small image, or boxes spread evenly over a large one, alike if it is flipped or transposed."""

    def __init__(self, pixels: Pixels, space: Space, histogram: Histogram) -> None:
        self.space, self.histogram = space, histogram
        frame = boxes.whole(pixels.scan.shape) if pixels.mask is None else boxes.around_mask(pixels.mask != 0)
        side = WINDOW_SIDE[max(2, sum(n > 1 for n in boxes.extent(frame)))]
        places = list(itertools.product(*(_spans(span, side) for span in frame)))
        self.cover_all = len(places) == 1
        self.windows = [
            Pixels(Scan(values, pixels.scan.geometry, channel_axis=0), valid)
            for values, valid in map(pixels.read, places)
        ]
        self.labels = cache(self._labels)

    def _labels(self, model: ClassModel) -> list[np.ndarray]:
        """Return the classes of each window at the default smoothness."""
        priors = np.zeros((len(model.density.weights), 1))
        return in_parallel(lambda one: smoothed(model, one, priors, model.smoothness, "grid", silent), self.windows)

    @cached_property
    def _features(self) -> np.ndarray:
        """Shape (channels, windows, ...), without stray values."""
        values = features(np.stack([window.scan.data for window in self.windows], axis=1), self.space)
        axes = self.histogram.axes
        return np.stack([plane.astype(float).clip(a.least, a.most) for plane, a in zip(values, axes, strict=True)])

    def unexplained(self, model: ClassModel) -> float:
        """Return the covariance of nearby pixels' differences from their classes' means, as a share of the variance.

        Noise adds nothing to it, so it is near 0 when every class is of one value.
        """
        labels = np.stack(self.labels(model))
        known, sizes = labels > 0, np.maximum(np.bincount(labels.ravel()), 1)
        if not (pairs := _lagged_sum(known)):
            return 0.0
        covariance = variance = 0.0
        for plane, axis in zip(self._features, self.histogram.axes, strict=True):
            plane = (plane - axis.origin) / (1 if self.space == "lab" else axis.unit)
            residuals = (plane - (np.bincount(labels.ravel(), plane.ravel()) / sizes)[labels]) * known
            covariance += _lagged_sum(residuals) / pairs - STANDARD_ERRORS * residuals[known].var() / np.sqrt(pairs)
            variance += plane[known].var()
        return covariance / variance if variance else 0.0

    def has_empty_class(self, model: ClassModel) -> bool:
        """Whether some class is the likeliest at no value, or smoothing takes all its pixels."""
        labels, density = np.stack(self.labels(model)), model.density
        count = len(density.weights)
        absent = np.bincount(labels.ravel(), minlength=count + 1)[1:] == 0
        if self.cover_all or not absent.any():
            return bool(absent.any())
        anywhere = _shares(density, self.histogram.values(), self.histogram.counts)
        here = _shares(density, self._features[:, labels > 0].T)
        return bool((absent & (here >= MIN_WINDOW_SHARE * anywhere)).any())


def _shares(density: Mixture, samples: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Return the share of the samples at which each class is the likeliest."""
    sizes = np.bincount(density.log_components(samples).argmax(axis=0), counts, len(density.weights))
    return sizes / max(sizes.sum(), 1)


def _lagged_sum(windows: np.ndarray) -> float:
    """Return the sum of the products of all pairs of pixels that lie `LAG` apart along an axis of one window."""
    turned = (np.moveaxis(windows, axis, 0) for axis in range(1, windows.ndim))
    return float(sum((along[LAG:] * along[:-LAG]).sum() for along in turned))


def _spans(span: slice, side: int) -> list[slice]:
    """Return a short `span` itself, or else a span of about `side` in the middle of each of its thirds."""
    length = span.stop - span.start
    if length <= 3 * side:
        return [span]
    side += (length - side) % 2  # so that the middle span is centred exactly
    margin = max(length // 3 - side, 0) // 2
    starts = (margin, (length - side) // 2, length - side - margin)
    return [slice(span.start + start, span.start + start + side) for start in starts]
