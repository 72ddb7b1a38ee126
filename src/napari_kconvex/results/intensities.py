"""The intensities of parts: statistics over their regions, the background round them, and overlaps unmixed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.contacts import bounds_of
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.scan import Scan

STATISTICS = ("mean", "std", "min", "max", "sum", "median")

BLOCK_PIXELS = 2**22
"""The image is read in blocks of about this size."""
GAP = 2
"""Pixels this near a cell hold its blur, and are no background."""
SURROUND = 0.5
"""How far beyond its box a cell's background is read, as a share of the box's size."""
LEAST_BACKGROUND = 16
"""With fewer free pixels round it, a cell takes the background of its block."""


class Intensities:
    """Measures regions of patches in every channel. Arrays have a row a patch and a column a channel.

    Parameters
    ----------
    regions
        By name, a mask over the box of each patch, or None where it has no such region.
    cells
        Whether to find the `background`, and the mean logarithm "log" of each region.
    """

    def __init__(
        self, scan: Scan, patches: Sequence[Patch], regions: dict[str, Sequence[np.ndarray | None]], *, cells: bool
    ) -> None:
        shape = len(patches), scan.n_channels
        self.of = {name: {key: np.full(shape, np.nan) for key in (*STATISTICS, "log")} for name in regions}
        self.background = np.full(shape, np.nan)
        for members, surrounds, window, near in _blocks(patches, scan.shape, SURROUND if cells else 0):
            pixels = scan.channels(window)
            crops = [pixels[(slice(None), *boxes.inside(patches[i][0], window))] for i in members]
            for name, masks in regions.items():
                found = {i: crop[:, masks[i]] for i, crop in zip(members, crops, strict=True) if masks[i] is not None}
                self._summarise(self.of[name], {i: values for i, values in found.items() if values.size})
            if cells:
                free = ~dilated(boxes.painted((patches[i] for i in near), window), GAP)
                self._find_background(pixels, free, members, [boxes.inside(box, window) for box in surrounds])

    @staticmethod
    def _summarise(statistics: dict[str, np.ndarray], samples: dict[int, np.ndarray]) -> None:
        if not samples:
            return
        rows, counts = list(samples), np.array([values.shape[1] for values in samples.values()])
        starts = np.cumsum(counts) - counts
        ordered = np.concatenate([np.sort(values, axis=1) for values in samples.values()], axis=1)
        for channel, stored in enumerate(ordered):
            values = stored.astype(float)
            total = np.add.reduceat(values, starts)
            # NaN sorts last, and must spoil the order statistics as it does the sums.
            spoilt = np.where(np.isnan(total), np.nan, 0)
            found = {
                "sum": total,
                "mean": total / counts,
                "std": np.sqrt(np.add.reduceat((values - np.repeat(total / counts, counts)) ** 2, starts) / counts),
                "min": values[starts] + spoilt,
                "max": values[starts + counts - 1],
                "median": (values[starts + (counts - 1) // 2] + values[starts + counts // 2]) / 2 + spoilt,
                "log": np.add.reduceat(np.log(np.maximum(values, 0.01 * np.abs(values).mean() + 1e-300)), starts)
                / counts,
            }
            for key, column in found.items():
                statistics[key][rows, channel] = column

    def _find_background(self, pixels: np.ndarray, free: np.ndarray, members: list[int], surrounds: list[Box]) -> None:
        common = None
        for i, box in zip(members, surrounds, strict=True):
            values = pixels[(slice(None), *box)][:, free[box]]
            if values.shape[1] >= LEAST_BACKGROUND:
                self.background[i] = _median(values)
            elif free.any():
                self.background[i] = common = _median(pixels[:, free]) if common is None else common

    def unmixed(self, overlaps: sparse.csr_array) -> np.ndarray:
        """Return the mean that each cell would have alone. `overlaps` counts the pixels that each two cells share.

        Each cell adds a level of its own to the background, and the levels are fitted by least squares. In a channel
        whose cells are darker than the background they absorb light, so their optical densities add.
        """
        whole, alone, counts = self.of[""], self.of["_exclusive"], overlaps.diagonal()
        means = whole["mean"].copy()
        mixed = np.flatnonzero(overlaps.sum(axis=1) > counts)
        if not len(mixed):
            return means
        # The small ridge shares the light equally between cells that have the same outline.
        system = (overlaps[mixed][:, mixed] + sparse.diags_array(1e-9 * counts[mixed])).tocsc()
        for channel, background in enumerate(self.background.T):
            signal, under = means[:, channel] - background, background[mixed]
            if np.count_nonzero(signal < 0) > len(signal) / 2 and (under > 0).all():
                density = spsolve(system, counts[mixed] * (np.log(under) - whole["log"][mixed, channel]))
                texture = np.nan_to_num(alone["mean"][mixed, channel] / np.exp(alone["log"][mixed, channel]), nan=1)
                means[mixed, channel] = under * np.exp(-density) * texture
            else:
                means[mixed, channel] = under + spsolve(system, counts[mixed] * signal[mixed])
        return means


def _median(values: np.ndarray) -> np.ndarray:
    middle = values.shape[1] // 2
    return np.partition(values, middle, axis=1)[:, middle]


def _blocks(
    patches: Sequence[Patch], shape: tuple[int, ...], surround: float
) -> Iterator[tuple[list[int], list[Box], Box, list[int]]]:
    """Yield the patches of each block, their grown boxes, a window round those, and all the patches that meet it."""
    if not patches:
        return
    low, high = bounds_of([box for box, _ in patches]).swapaxes(0, 1)
    reach = np.ceil(surround * (high - low)).astype(int) + (GAP if surround else 0)
    start, stop = np.maximum(low - reach, 0), np.minimum(high + reach, shape)
    depth = min(shape[0], 64) if len(shape) == 3 else 1
    sides = (depth, *[round((BLOCK_PIXELS / depth) ** 0.5)] * 2)[-len(shape) :]
    groups = defaultdict(list)
    for i, block in enumerate((low // sides).tolist()):
        groups[tuple(block)].append(i)
    for members in groups.values():
        first, last = start[members].min(axis=0), stop[members].max(axis=0)
        near = np.flatnonzero(((low < last) & (high > first)).all(axis=1)).tolist()
        grown = [boxes.between(a, b) for a, b in zip(start[members].tolist(), stop[members].tolist(), strict=True)]
        yield members, grown, boxes.between(first, last), near
