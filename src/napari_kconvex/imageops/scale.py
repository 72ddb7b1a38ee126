"""Robust normalisation of intensities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops.kernels import kernel

LIMIT = 24
"""Intensities are clipped this many deviations beyond the seeded ones: air is no more unlike liver than fat is."""
WIDEST = 1e4
"""No scale reaches further than this many standard deviations, which keeps squares well within float32."""
HUGE = 1e305
"""Samples are clipped to this, so that sums of a few cannot overflow."""


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps each channel to `clip((value - centre) / spread, low, high)`."""

    centre: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Return pixels of any type, channels first, as float32 on this scale."""
        narrow = pixels.dtype.itemsize <= 2 or pixels.dtype == np.float32
        values = np.empty(pixels.shape, np.float32)
        for c, (centre, spread, low, high) in enumerate(
            zip(self.centre, self.spread, self.low, self.high, strict=True)
        ):
            if narrow:
                values[c] = pixels[c]
                _rescale(values[c].reshape(-1), *np.array([centre, spread, low, high], np.float32))
                continue
            # Wide values are scaled before they are narrowed. A plane at a time stays in the cache.
            for plane, out in zip(pixels[c], values[c], strict=True):
                with np.errstate(over="ignore"):
                    np.clip(np.subtract(plane, centre, dtype=float) / spread, low, high, out=out, casting="same_kind")
        return values

    def of(self, samples: np.ndarray) -> np.ndarray:
        """Return a few samples, channels last, on this scale."""
        with np.errstate(over="ignore"):
            return np.clip((samples - self.centre) / self.spread, self.low, self.high)

    def then(self, other: "Scale") -> "Scale":
        """Return the scale that applies this one and then `other`."""
        low, high = other.of(self.low), other.of(self.high)
        return Scale(self.centre + other.centre * self.spread, self.spread * other.spread, low, high)


@kernel
def _rescale(values: np.ndarray, centre: float, spread: float, low: float, high: float) -> None:
    for i in range(len(values)):
        values[i] = min(max((values[i] - centre) / spread, low), high)


def as_samples(pixels: np.ndarray) -> np.ndarray:
    return np.clip(pixels.astype(float), -HUGE, HUGE)


def measure_scale(
    strokes: Sequence[np.ndarray], nearby: Sequence[np.ndarray], everything: np.ndarray, rounding: float
) -> Scale:
    """Return the scale whose spread is the robust deviation within strokes. All samples are (channels, n).

    Parameters
    ----------
    strokes, nearby
        For each stroke, the values on it, and those on and beside it. The latter are more, but may miss a thin object.
    everything
        A sample of the surroundings. Where there is little noise, the spread is a twelfth of their lesser contrasts.
    rounding
        Differences up to this are no contrast.
    """
    seeded = np.concatenate(strokes, axis=1)
    centre, spread = np.median(seeded, axis=1), _deviation(nearby)
    if seeded.shape[1] >= 12 * len(strokes):
        spread = np.minimum(spread, 1.5 * _deviation(strokes))
    for c, gaps in enumerate(np.abs(everything - centre[:, None])):
        gaps = gaps[gaps > max(3 * spread[c], rounding)]
        # In a clean image the tails of blurred edges are no contrast either.
        gaps = gaps[gaps > 1e-3 * np.median(gaps)] if len(gaps) and not spread[c] else gaps
        spread[c] = max(spread[c], np.percentile(gaps, 25) / 12 if len(gaps) else 0) or 1
    low, high = Scale(centre, spread, *np.outer((-WIDEST, WIDEST), np.ones(len(centre)))).of(
        np.percentile(seeded, (2, 98), axis=1)
    )
    return Scale(centre, spread, low - LIMIT, high + LIMIT)


def _deviation(groups: Sequence[np.ndarray]) -> np.ndarray:
    gaps = np.concatenate([np.abs(group - np.median(group, axis=1, keepdims=True)) for group in groups], axis=1)
    return 1.4826 * np.median(gaps, axis=1)
