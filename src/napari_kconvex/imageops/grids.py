"""Regular grids over a box of the image, and resampling. A pixel is the image's element, and a voxel a grid's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.lanes import load, store

BLUR_REACH = 2.5
"""How many of its widths a blur reaches."""
_BLOCK = 32
"""How many values a filter works on at once."""


@dataclass(frozen=True)
class Grid:
    """`shape` equal voxels that tile `box` of an image whose pixels measure `pixel`.

    A voxel need not be a whole number of pixels, so a flipped image gets the flipped grid.
    """

    box: Box
    shape: tuple[int, ...]
    pixel: tuple[float, ...]

    @classmethod
    def native(cls, box: Box, pixel: tuple[float, ...]) -> "Grid":
        """Return the grid whose voxels are the pixels of `box`."""
        return cls(box, boxes.extent(box), pixel)

    def coarsened(self, size: float) -> "Grid":
        """Return the grid over the same box whose voxels measure about `size`, and are no finer than a pixel."""
        extent = np.array(boxes.extent(self.box))
        stretch = size / np.array(self.pixel)
        voxels = np.where(stretch < 1.2, extent, np.maximum(np.round(extent / stretch), np.minimum(extent, 3)))
        return Grid(self.box, tuple(map(int, voxels)), self.pixel)

    @cached_property
    def stride(self) -> np.ndarray:
        """The size of a voxel in pixels."""
        return np.divide(boxes.extent(self.box), self.shape)

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        return tuple((self.stride * self.pixel).tolist())

    @property
    def finest(self) -> float:
        """The shortest step along the axes that the grid spans."""
        return min((step for step, n in zip(self.spacing, self.shape, strict=True) if n > 1), default=min(self.spacing))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return max(1, sum(n > 1 for n in self.shape))

    @property
    def voxel_volume(self) -> float:
        return math.prod(step for step, n in zip(self.spacing, self.shape, strict=True) if n > 1)

    @property
    def side(self) -> float:
        """That of a cube, or a square, as large as a voxel."""
        return self.voxel_volume ** (1 / self.ndim)

    def voxels(self, points: np.ndarray) -> np.ndarray:
        """Return the distinct voxels that hold the image pixels `points`; those outside the box are left out."""
        found = self.containing(points[boxes.holds(self.box, points)])
        # Sorting is several times as fast as the hashing of `np.unique`.
        flat = np.sort(np.ravel_multi_index(tuple(found.T), self.shape))
        return np.stack(np.unravel_index(flat[np.diff(flat, prepend=-1) > 0], self.shape), 1)

    def containing(self, points: np.ndarray) -> np.ndarray:
        """Return the voxel that holds each of the image pixels `points`, or the nearest one."""
        found = ((points - boxes.corner(self.box) + 0.5) / self.stride).astype(np.int64)
        return np.clip(found, 0, np.array(self.shape) - 1)

    def pixels(self, voxels: Box) -> Box:
        """Return the box of the image that a box of `voxels` covers."""
        start = boxes.corner(self.box) + boxes.corner(voxels) * self.stride
        return boxes.between(np.floor(start + 1e-6), np.ceil(start + boxes.extent(voxels) * self.stride - 1e-6))

    def middles(self, voxels: np.ndarray) -> np.ndarray:
        """Return the pixel of the image in the middle of each of the (n, 3) voxels."""
        return ((voxels + 0.5) * self.stride).astype(np.int64) + boxes.corner(self.box)

    def centres(self, axis: int, other: "Grid") -> np.ndarray:
        """Return where the voxel centres along `axis` lie in the voxel coordinates of `other`."""
        pixels = self.box[axis].start - other.box[axis].start + (np.arange(self.shape[axis]) + 0.5) * self.stride[axis]
        return pixels / other.stride[axis] - 0.5


def resample(
    values: np.ndarray, source: Grid, target: Grid, blur: float = 0, axes: Iterable[int] = (0, 1, 2)
) -> np.ndarray:
    """Return `values`, whose last three axes lie on `source`, on `target`, as float32.

    Larger voxels average and smaller ones interpolate linearly; `blur` adds a Gaussian of that physical width. Beyond
    the source the nearest value holds. Only the given `axes` are resampled.
    """
    values = np.ascontiguousarray(values, np.float32)
    # Shrink first and grow last; the last axis, which is slowest to filter, goes where the array is smallest.
    for axis in sorted(axes, key=lambda a: (1, -a) if target.shape[a] > source.shape[a] else (0, a)):
        if source.shape[axis] == target.shape[axis] == 1:
            continue
        width = max(1.0, target.stride[axis] / source.stride[axis])
        starts, taps = _taps(target.centres(axis, source), source.shape[axis], width, blur / source.spacing[axis])
        if taps.shape == (source.shape[axis], 1) and np.array_equal(starts, np.arange(len(starts))):
            continue
        before, after = values.shape[: values.ndim - 3 + axis], values.shape[values.ndim - 2 + axis :]
        lines = values.reshape(math.prod(before), -1, math.prod(after))
        filtered = np.empty((lines.shape[0], len(starts), lines.shape[2]), np.float32)
        if lines.shape[2] > 1:
            _filter_lines(lines, starts, taps, filtered)
        else:
            _filter_rows(lines.reshape(lines.shape[:2]), starts, taps.T.copy(), filtered.reshape(len(lines), -1))
        values = filtered.reshape(*before, len(starts), *after)
    return values


def resample_over(box: Box, grid: Grid, source: Grid, values: np.ndarray) -> np.ndarray:
    """Return `values`, whose last three axes lie on `source`, over `box` of `grid`."""
    leading = (slice(None),) * (values.ndim - 3)
    if (grid.stride != 1).any():
        return np.ascontiguousarray(resample(values, source, grid)[leading + box])
    wanted = boxes.shifted(box, grid.box)
    if (source.stride == 1).all() and boxes.shared(wanted, source.box) == wanted:
        return np.ascontiguousarray(values[leading + boxes.inside(wanted, source.box)], np.float32)
    return resample(values, source, Grid.native(wanted, grid.pixel))


def regridded(mask: np.ndarray, source: Grid, target: Grid, box: Box, start: Iterable[int] = (0, 0, 0)) -> np.ndarray:
    """Return `box` of the grid `target`, each voxel taking the value of the `source` voxel that its centre is in.

    The mask's corner is the voxel `start` of the source.
    """
    nearest = [
        np.clip(np.floor(target.centres(axis, source)[box[axis]] + 0.5).astype(np.intp) - first, 0, length - 1)
        for axis, (length, first) in enumerate(zip(mask.shape, start, strict=True))
    ]
    if not all(map(len, nearest)):
        return np.zeros(boxes.extent(box), mask.dtype)
    mask = mask[tuple(slice(rows[0], rows[-1] + 1) for rows in nearest)]
    for axis in (2, 1, 0):
        mask = mask.take(nearest[axis] - nearest[axis][0], axis, mode="clip")
    return mask


@kernel
def _taps(centres: np.ndarray, length: int, width: float, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each output's first input and its weights: the overlap of a voxel of `width` with each input, blurred."""
    reach, aligned = math.ceil(BLUR_REACH * sigma) if sigma > 0.3 else 0, width == 1
    bell = np.empty(2 * reach + 1)
    for s in range(len(bell)):
        bell[s] = math.exp(-0.5 * ((s - reach) / max(sigma, 0.3)) ** 2)
    for centre in centres:
        aligned &= min(max(centre, 0.0), length - 1.0) % 1 == 0
    count = min(length, 2 * reach + (1 if aligned else math.ceil(width) + 1))
    starts, taps, weights = (
        np.empty(len(centres), np.int64),
        np.empty((len(centres), count), np.float32),
        np.empty(count),
    )
    for i in range(len(centres)):
        centre, total = min(max(centres[i], 0.0), length - 1.0), 0.0
        starts[i] = min(max(math.floor(centre - width / 2 + 0.5) - reach, 0), length - count)
        for t in range(count):
            gap, weight = starts[i] + t - centre - reach, 0.0
            for s in range(max(math.floor(-gap - width / 2), 0), min(math.ceil(width / 2 - gap) + 1, len(bell))):
                weight += min(max(width / 2 + 0.5 - abs(gap + s), 0.0), 1.0) * bell[s]
            weights[t] = weight
            total += weight
        for t in range(count):
            taps[i, t] = weights[t] / total
    return starts, taps


@kernel
def _filter_lines(lines: np.ndarray, starts: np.ndarray, taps: np.ndarray, filtered: np.ndarray) -> None:
    """Along the middle axis, `filtered[i]` is the sum of `taps[i, t] * lines[starts[i] + t]`."""
    (_, length, width), source, out = lines.shape, lines.reshape(-1), filtered.reshape(-1)
    for a in range(len(lines)):
        for i in range(len(starts)):
            first, place = (a * length + starts[i]) * width, (a * len(starts) + i) * width
            # The last block overlaps the one before it.
            for block in range(0, width * (width >= _BLOCK), _BLOCK):
                b = min(block, width - _BLOCK)
                lanes = load(source, first + b, _BLOCK) * taps[i, 0]
                for t in range(1, taps.shape[1]):
                    lanes = lanes + load(source, first + t * width + b, _BLOCK) * taps[i, np.uint64(t)]
                store(out, place + b, lanes)
            for b in range(width * (width < _BLOCK)):
                total = np.float32(0)
                for t in range(taps.shape[1]):
                    total += taps[i, t] * source[np.uint64(first + t * width + b)]
                out[place + b] = total


@kernel
def _filter_rows(rows: np.ndarray, starts: np.ndarray, taps: np.ndarray, filtered: np.ndarray) -> None:
    """Likewise along the last axis, with `taps[t, i]`. Where the starts rise by one, a block is done at once."""
    low = high = len(starts) // 2
    while low > 0 and starts[low - 1] == starts[low] - 1:
        low -= 1
    while high < len(starts) and starts[high] == starts[low] + high - low:
        high += 1
    low, high = (low, high) if high - low >= _BLOCK else (0, 0)
    source, weights, out, count = rows.reshape(-1), taps.reshape(-1), filtered.reshape(-1), len(starts)
    for a in range(len(rows)):
        for block in range(low, high, _BLOCK):
            i = min(block, high - _BLOCK)
            first = a * rows.shape[1] + starts[i]
            lanes = load(source, first, _BLOCK) * load(weights, i, _BLOCK)
            for t in range(1, len(taps)):
                lanes = lanes + load(source, first + t, _BLOCK) * load(weights, t * count + i, _BLOCK)
            store(out, a * count + i, lanes)
    # Elsewhere, four rows share each look-up. The last rows are done more than once.
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, len(rows) - 1), min(a + 2, len(rows) - 1), min(a + 3, len(rows) - 1)
        for n in range(count - (high - low)):
            at = np.uint64(n if n < low else n + high - low)
            p = q = r = s = np.float32(0)
            for t in range(len(taps)):
                w, x = taps[t, at], np.uint64(starts[at] + t)
                p, q, r, s = p + w * rows[a, x], q + w * rows[b, x], r + w * rows[c, x], s + w * rows[d, x]
            filtered[a, at], filtered[b, at], filtered[c, at], filtered[d, at] = p, q, r, s
