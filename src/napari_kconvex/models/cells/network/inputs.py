"""What the cell network is shown: three bands of brightness, and two that say how near a seed is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.imageops.threads import in_runs
from napari_kconvex.models.cells.calibration.subsample import thinned

COPY = 0.9995
"""A channel that correlates this well with another shows nothing new."""
SPARSE = 0.002
"""The least spread, as a share of the greatest deviation."""
THICK = 4
"""Slices further apart than this many of the network's pixels are too coarse to be looked at from the side."""
SEED_REACH = (3.0, 16.0)
"""The distances, in the network's pixels, over which its two seed bands fade."""


def exposure(values: np.ndarray) -> tuple[float, float]:
    """Return the middle of some pixel values and their spread, which a few outliers leave as they are."""
    low, middle, high = quantile(values, [0.02, 0.5, 0.98])
    # In a sparse image without noise, the extremes are all that there is.
    spread = max(high - middle, middle - low, float(np.abs(values - middle).max()) * (SPARSE if high > low else 1))
    return float(middle), float(spread) / 2 or 1.0


def bands(channels: np.ndarray) -> np.ndarray:
    """Return three bands from one to three channels of unit spread. What is far brighter than the rest is subdued."""
    seen = np.arcsinh(channels)
    return np.stack([seen[0], seen[min(1, len(seen) - 1)], seen[2] if len(seen) > 2 else (seen[0] + seen[-1]) / 2])


def seed_bands(seeds: np.ndarray) -> np.ndarray:
    """Return the nearness of each pixel of a plane to the mask `seeds`."""
    if not seeds.any():
        return np.zeros((len(SEED_REACH), *seeds.shape), np.float32)
    distance = nearest_point(np.argwhere(seeds[None]), boxes.whole((1, *seeds.shape)), (1, 1, 1))[0][0]
    return np.stack([2 * np.exp(distance / -reach) for reach in SEED_REACH])


@dataclass(frozen=True)
class View:
    """How an image is shown to the network.

    Attributes
    ----------
    mixing, offsets
        Band i is the sum of the channels weighted by `mixing[i]`, less `offsets[i]`.
    step
        The size of the network's pixel, in the image's units.
    """

    mixing: tuple[tuple[float, ...], ...]
    offsets: tuple[float, ...]
    step: float

    def mixed(self, channels: np.ndarray) -> np.ndarray:
        """Return the one to three mixtures of `channels`, (c, z, y, x), each with a spread of about 1."""
        mixed = np.zeros((len(self.mixing), *channels.shape[1:]), np.float32)
        wide = np.float64 if channels.dtype.itemsize > 4 else np.float32

        def mix(rows: slice) -> None:
            for out, weights, offset in zip(mixed[:, :, rows], self.mixing, self.offsets, strict=True):
                out += sum(own * wide(w) for own, w in zip(channels[:, :, rows], weights, strict=True) if w) - offset

        # A few rows at a time stay in the cache.
        in_runs(mix, mixed.shape[2], 1 + 400_000 // mixed[0, :, 0].size)
        return mixed

    def grid(self, box: Box, pixel: tuple[float, ...]) -> Grid:
        """Return the network's grid over `box` of an image. Thick slices stay as they are."""
        extent = np.array(boxes.extent(box))
        shape = np.where(extent > 1, np.maximum(np.rint(extent * np.array(pixel) / self.step), 2), 1).astype(int)
        shape[0] = extent[0] if pixel[0] > THICK * self.step else shape[0]
        return Grid(box, tuple(shape.tolist()), pixel)


def channel_groups(channels: np.ndarray) -> list[list[int]]:
    """Return up to three groups of channels, each to be shown as one band.

    Blank channels are left out, and so are copies and negatives of an earlier one. The most alike share a band.
    """
    sample = np.array([thinned(channel, 20_000) for channel in channels], float)
    sample /= np.maximum(np.abs(sample).max(axis=1, keepdims=True), 1e-300)
    varied = np.flatnonzero(np.ptp(sample, axis=1) > 0)
    if len(varied) < 2:
        return [varied.tolist() or [int(np.argmax([channel.min() < channel.max() for channel in channels]))]]
    alike = np.corrcoef(sample[varied])
    groups = [[i] for i in range(len(varied)) if not (np.abs(alike[i, :i]) > COPY).any()]
    while len(groups) > 3:
        a, b = max(combinations(range(len(groups)), 2), key=lambda ab: alike[np.ix_(*(groups[i] for i in ab))].mean())
        groups[a] += groups.pop(b)
    return [varied[group].tolist() for group in groups]


def exposed(channels: np.ndarray, groups: Sequence[Sequence[int]], step: float) -> View:
    """Return the view in which each group of `channels` has its middle at 0 and a spread of 1."""
    mixing, offsets = np.zeros((len(groups), len(channels))), np.zeros(len(groups))
    for band, group in enumerate(groups):
        for index in group:
            sample = thinned(channels[index], 30_000).astype(float)
            middle, spread = exposure(np.r_[sample, channels[index].min(), channels[index].max()])
            mixing[band, index] = 1 / spread / len(group)
            offsets[band] += middle * mixing[band, index]
    return View(tuple(map(tuple, mixing.tolist())), tuple(offsets.tolist()), step)
