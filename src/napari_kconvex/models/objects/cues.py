"""The network's input: the image in a window, measured against the marked tissue, and the marks themselves.

No cue depends on the image's unit, offset or polarity. Lengths are in voxels, so none depends on the object's size.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.filters import diffused
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.threads import in_parallel, side_by_side
from napari_kconvex.models.objects.marks import Marks, mask_on

NAMES = (
    *("contrast", "deviation", "density ratio", "geodesic from inside", "geodesic from outside"),
    *("inside mark", "near inside mark", "outside mark", "loop", "near loop", "earlier outline", "in image"),
)
SURE = 9.0
"""The log-odds that stand for certainty."""
_BINS = 40


class Belief(NamedTuple):
    """The log-odds that each voxel of `grid` belongs to the object."""

    grid: Grid
    odds: np.ndarray

    @property
    def volume(self) -> float:
        """The volume, or area, of the likely voxels."""
        return np.count_nonzero(self.odds > 0) * self.grid.voxel_volume

    def on(self, grid: Grid, beyond: float = 0) -> np.ndarray:
        """Return the log-odds on another grid, with `beyond` where this one does not reach."""
        odds = np.array(resample(self.odds, self.grid, grid))
        for axis, voxels in enumerate(self.grid.shape):
            at = grid.centres(axis, self.grid)
            np.moveaxis(odds, axis, 0)[(at < -0.5) | (at > voxels - 0.5)] = beyond
        return odds


def share_on(patch: Patch, grid: Grid, shape: tuple[int, ...]) -> np.ndarray:
    """Return the share of each voxel of `grid` that a patch covers, in an image of `shape`."""
    frame = boxes.shared(boxes.grown(patch[0], 1, shape), boxes.grown(grid.box, 1, shape))
    if not all(boxes.extent(frame)):
        return np.zeros(grid.shape, np.float32)
    source = Grid.native(frame, grid.pixel)
    source = Grid(
        frame, tuple(np.minimum(source.shape, 4 * np.ceil(source.shape / grid.stride)).astype(int).tolist()), grid.pixel
    )
    return Belief(source, mask_on(patch, source).astype(np.float32)).on(grid)


def cues(sampler: Sampler, grid: Grid, marks: Marks, earlier: np.ndarray | None = None) -> np.ndarray:
    """Return the cues of `NAMES`, (cues, *grid.shape). `earlier` runs from -1, outside an earlier outline, to 1."""
    out = np.zeros((len(NAMES), *grid.shape), np.float32)
    means, distances = side_by_side(
        lambda: sampler.relative_means(grid), lambda: [_distance(own, grid) for own in (marks.inside, marks.outside)]
    )
    to_inside, to_outside = distances
    depth, aside = _loops(marks, grid)
    in_slice = aside <= max(0.5, aside.min())
    inside, outside = to_inside < 0.5, (to_outside < 0.5) | (in_slice & (depth < -1))
    core = to_inside < 1.5
    if (looped := in_slice & (depth > 0)).any():
        core |= looped & (depth > 0.3 * depth[looped].max())
        inside |= looped & (depth > 0.6 * depth[looped].max())
    if earlier is not None and (held := earlier > max(0.6 * earlier.max(), 0)).any():
        core |= held
        if not inside.any():
            deep = ndi.uniform_filter(earlier, [min(n, 7) for n in grid.shape])
            inside = deep >= 0.9 * deep.max() if deep.max() > 0 else held
    if not core.any():
        core[tuple(n // 2 for n in grid.shape)] = True

    contrast, deviation = grey_levels(means, core)
    clipped = np.clip(deviation, -12, 12)[None]
    calm = diffused(clipped, clipped, 2.5, [1, 1, 1])
    out[0], out[1] = np.clip(np.arcsinh(1.5 * contrast) / 1.5, -2, 2), np.tanh(deviation / 3)
    out[2] = _density_ratio(calm[0], core)

    def nearness(sources: np.ndarray) -> np.ndarray | float:
        if not sources.any():
            return 0
        return 2 / (1 + geodesic_distance(np.where(sources, np.float32(0), FAR), calm, (0.08,) * 3) / 2)

    out[3], out[4] = in_parallel(nearness, (inside, outside))
    out[5], out[6], out[7] = 3 / (1 + to_inside**2), 2 / (1 + to_inside / 4), 3 / (1 + to_outside**2 / 2)
    if marks.loops:
        out[8], out[9] = 2 * np.tanh(depth / 1.5) / (1 + aside**4), 1.5 * np.tanh(depth / 4) / (1 + aside / 6)
    out[10], out[11] = 0 if earlier is None else earlier, 1
    return out


def grey_levels(values: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the difference from the core: in units of the window's usual contrast, and of the core's own spread.

    The core is made the brighter side. Several channels are projected on the direction that best tells it apart.
    """
    grey = values[0] if len(values) == 1 else np.tensordot(_discriminant(values, core), values, 1)
    own = grey[core]
    centre = np.float32(quantile(own))
    grey = grey - centre
    some = grey.ravel()[:: grey.size // 3001 | 1]
    usual, large = quantile(np.abs(some), (0.6, 0.98))
    large = large or np.abs(grey).max() or 1
    spread = max(1.4826 * quantile(np.abs(own - centre)), 0.05 * usual, 0.01 * large)
    usual = max(usual, 2 * spread, 0.08 * large)
    if np.tanh(some / usual).sum() > 0:
        grey = -grey
    return grey / np.float32(usual), grey / np.float32(spread)


def _discriminant(values: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Return the direction in which the window departs most from the core, relative to the core's own scatter."""
    flat = values.reshape(len(values), -1).astype(float)
    flat -= flat[:, core.ravel()].mean(axis=1, keepdims=True)
    within, overall = (part @ part.T / part.shape[1] for part in (flat[:, core.ravel()], flat))
    within += np.diag(0.3 * np.diag(within) + 0.01 * np.diag(overall) + 1e-9)
    whiten = np.linalg.inv(np.linalg.cholesky(within))
    return (np.linalg.eigh(whiten @ overall @ whiten.T)[1][:, -1] @ whiten).astype(np.float32)


def _density_ratio(deviation: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Return the squashed log ratio of the histograms of the core and of the rest."""
    bins = ((np.arcsinh(deviation) / 6.4 + 0.5) * _BINS).astype(np.intp)
    inner, everything = (np.bincount(part, minlength=_BINS) for part in (bins[core], bins.ravel()))
    inner, outer = (
        ndi.gaussian_filter1d(counts / max(counts.sum(), 1), 1.2) + 0.002 for counts in (inner, everything - inner)
    )
    return (1.5 * np.tanh(np.log(inner / outer) / 2.5)).astype(np.float32)[bins]


def _distance(points: np.ndarray, grid: Grid) -> np.ndarray:
    """Return each voxel's distance, in voxels, to the nearest of the pixels that lie in the grid."""
    voxels = grid.voxels(points)
    if not len(voxels):
        return np.full(grid.shape, 1e4, np.float32)
    return nearest_point(voxels, boxes.whole(grid.shape), (1, 1, 1))[0]


def _loops(marks: Marks, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return, in voxels, the depth in the loop of the nearest looped slice, and the distance from that slice."""
    depth, aside = np.zeros(grid.shape, np.float32), np.full(grid.shape, 1e4, np.float32)
    for loop in marks.loops:
        axis = loop.axis
        away = loop.distances(grid)
        if away.min() > 1:
            continue
        own = loop.depth_on(grid) / np.float32(np.delete(grid.spacing, axis).mean())
        away = away.reshape([-1 if a == axis else 1 for a in range(3)])
        np.copyto(depth, own, where=(away < aside) | ((away == aside) & (own > depth)))
        np.minimum(aside, away, out=aside)
    return depth, aside


def packed(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return (channels, *sides) values in the middle of zeros of `shape`, with each 2 x 2 (x 2) block as channels."""
    frame = values
    if values.shape[1:] != shape:
        frame = np.zeros((len(values), *shape), np.float32)
        frame[:, *_middle(values.shape[1:], shape)] = values
    n = len(shape)
    blocks = frame.reshape(len(values), *(size for side in shape for size in (side // 2, 2)))
    blocks = blocks.transpose(0, *range(2, 2 * n + 1, 2), *range(1, 2 * n, 2))
    return blocks.reshape(-1, *blocks.shape[-n:])


def unpacked(blocks: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    """Undo `packed` for one channel."""
    n = len(sides)
    frame = blocks.reshape(*[2] * n, *blocks.shape[1:]).transpose([a + k for a in range(n) for k in (n, 0)])
    frame = frame.reshape([2 * side for side in blocks.shape[1:]])
    return frame[_middle(sides, frame.shape)]


def _middle(sides: tuple[int, ...], shape: tuple[int, ...]) -> boxes.Box:
    start = np.subtract(shape, sides) // 2
    return boxes.between(start, start + sides)
