"""The normalised image: background subtracted, and scaled so that a typical cell's intensity is 1."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.lanes import load, store
from napari_kconvex.imageops.threads import in_parallel

STEPS_PER_RADIUS = {1: 20, 2: 20, 3: 10}
"""Larger cells than this are read on a coarser grid."""
PROPOSAL_STEPS = {1: 7, 2: 7, 3: 5}
"""The same, for the search for positions where a cell may be."""
_WINDOW_STEPS = 24
BACKGROUND_WINDOW = 7
"""In radii. Whatever is wider than this in every direction is uneven light."""


@dataclass(frozen=True)
class RayCalibration:
    """What the ray model estimates from an image as a whole.

    Attributes
    ----------
    weights
        Each channel's weight in the grey image, in which cells are bright.
    diameter, blur
        Of a typical cell, and of the Gaussian that quiets the noise, in the image's units.
    floor, level
        The height of the background, and of a typical cell above that, over the grey image's lower envelope.
    noise
        The deviation of the background after the blur, as a share of `level`.
    nucleated
        Whether the cells are pale cytoplasm round a dense nucleus, as in a smear, and not solid bodies.
    """

    weights: tuple[float, ...]
    diameter: float
    blur: float
    floor: float
    level: float
    noise: float
    nucleated: bool

    @property
    def polarity(self) -> Literal["bright", "dark"]:
        return "bright" if sum(self.weights) >= 0 else "dark"


class NormalisedImage(NamedTuple):
    """The intensity on a grid. A *position* is a position in typical radii from the centre of the image's first pixel.

    Attributes
    ----------
    values
        float32, (z, y, x, 4): the intensity, then its slope per radius along z, y and x.
    scale, shift
        A position x lies at `x * scale + shift` on the grid.
    pixel
        The size of an image pixel, in radii.
    blur, noise, nucleated
        Those of the calibration, the blur in radii.
    """

    values: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    pixel: np.ndarray
    blur: float
    noise: float
    nucleated: bool

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the intensity at positions, whose last axis is (z, y, x)."""
        voxels = positions.reshape(-1, 3).T.copy() * self.scale[:, None] + self.shift[:, None]
        found = np.empty(4 * voxels.shape[1], np.float32)
        interpolate(self.values, voxels, found)
        return found[::4].reshape(positions.shape[:-1])

    def positions(self, voxels: np.ndarray) -> np.ndarray:
        """Return the positions of positions on the grid."""
        return (voxels - self.shift) / self.scale

    def coarse_grid(self) -> Grid:
        """Return the grid on which cells are looked for. Its pixels are this image's voxels, measured in radii."""
        own = Grid.native(boxes.whole(self.values.shape[:3]), tuple(1 / self.scale))
        return in_blocks(own, 1 / PROPOSAL_STEPS[own.ndim])

    def around(self, positions: np.ndarray, margin: float) -> "NormalisedImage":
        """Return the box that reaches `margin` beyond the positions."""
        voxels = np.clip(positions * self.scale + self.shift, 0, np.array(self.values.shape[:3]) - 1).astype(int)
        box = boxes.grown(boxes.around_points(voxels), np.ceil(margin * self.scale), self.values.shape[:3])
        box = aligned(box, self.coarse_grid().stride.astype(int), self.values.shape[:3])
        return self._replace(values=np.ascontiguousarray(self.values[box]), shift=self.shift - boxes.corner(box))


def grey_image(channels: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    """Return the weighted sum of `channels`, shape (c, z, y, x), as float32."""
    grey = np.zeros(channels.shape[1:], np.float32)

    def add(rows: slice) -> None:
        for channel, weight in zip(channels, weights, strict=True):
            if channel.dtype.itemsize <= 2:
                grey[:, rows] += channel[:, rows] * np.float32(weight)
                continue
            # Wide values are scaled and brought near zero before they are narrowed. Any constant will do.
            for plane, out in zip(channel[:, rows], grey[:, rows], strict=True):
                out += plane * np.float64(weight) - float(channel[0, 0, 0]) * weight

    in_parallel(add, _bands(channels.shape[2], grey.size))
    return grey


def in_blocks(grid: Grid, size: float) -> Grid:
    """Return a grid of voxels of about `size`, each as large as a whole block of those of `grid`.

    It overhangs both ends alike, so a flipped image is sampled as the image is, and so is an `aligned` crop. Where it
    does overhang, its box may end at half a pixel and is no index.
    """
    most = np.maximum(np.array(grid.shape) // 3, 1)
    block = np.clip(np.floor(size / np.array(grid.spacing) + 0.6), 1, most).astype(int)
    shape = -(-np.array(grid.shape) // block)
    overhang = [more or 0 for more in ((shape * block - grid.shape) * grid.stride / 2).tolist()]
    box = tuple(slice(side.start - more, side.stop + more) for side, more in zip(grid.box, overhang, strict=True))
    return Grid(box, tuple(shape.tolist()), grid.pixel)


def aligned(box: Box, steps: np.ndarray, shape: tuple[int, ...]) -> Box:
    """Return `box`, grown until it leaves out whole `steps` at each end of an array of `shape`."""
    start = boxes.corner(box)
    return boxes.between(start // steps * steps, shape - (shape - start - boxes.extent(box)) // steps * steps)


def working_grid(shape: tuple[int, ...], spacing: tuple[float, ...], radius: float) -> Grid:
    """Return the grid on which cells of this `radius` are read."""
    native = Grid.native(boxes.whole(shape), spacing)
    return in_blocks(native, radius / STEPS_PER_RADIUS[native.ndim])


def period(calibration: RayCalibration, shape: tuple[int, ...], spacing: tuple[float, ...]) -> np.ndarray:
    """Return the pixels along (z, y, x) whose multiples a crop may leave out and be sampled as the image is."""
    radius = calibration.diameter / 2
    grid = working_grid(shape, spacing, radius)
    sizes = BACKGROUND_WINDOW * radius / _WINDOW_STEPS, radius / PROPOSAL_STEPS[grid.ndim]
    return np.lcm(*(np.rint(in_blocks(grid, size).stride).astype(int) for size in sizes))


def top_hat(grey: np.ndarray, grid: Grid, blur: float, window: float, *, corners: bool = True) -> np.ndarray:
    """Return the white top-hat of the blurred image on `grid`: the image less its opening by a box of side `window`.

    Without `corners`, the box may lie mostly off a flat image. The shade of a vignette, which rises toward the corners,
    then belongs to the envelope and cannot pass for huge cells; but a cell that covers a corner is lost with it.
    """
    heights, grid = sampled(grey, grid, blur), Grid.native(boxes.whole(grid.shape), grid.spacing)
    coarse = in_blocks(grid, window / _WINDOW_STEPS)

    def flatten(rows: slice) -> None:
        heights[:, rows] -= resample(envelope, coarse, _part(grid, rows))

    half = np.minimum(np.round(window / 2 / np.array(coarse.spacing)).astype(int), np.array(coarse.shape) - 1)
    rim = half * (not corners and grid.ndim < 3)
    opened = ndimage.grey_opening(np.pad(sampled(heights, coarse), np.c_[rim, rim], "edge"), 2 * half + 1)
    envelope = resample(opened[boxes.between(rim, rim + coarse.shape)], coarse, coarse, window / 16)
    in_parallel(flatten, _bands(grid.shape[1], grid.size))
    return heights


def sampled(values: np.ndarray, grid: Grid, blur: float = 0) -> np.ndarray:
    """Return an image resampled on `grid`, and blurred, a band to a thread."""
    result, (nz, ny, nx) = np.empty(grid.shape, np.float32), values.shape
    reach = math.ceil(3 * blur / grid.pixel[1]) + 2

    def fill(rows: slice) -> None:
        band = _part(grid, rows)
        seen = slice(max(int(band.box[1].start) - reach, 0), min(int(band.box[1].stop) + reach, ny))
        source = Grid.native((slice(0, nz), seen, slice(0, nx)), grid.pixel)
        result[:, rows] = resample(values[:, seen], source, band, blur)

    in_parallel(fill, _bands(grid.shape[1], values.size))
    return result


def _bands(rows: int, pixels: int) -> list[slice]:
    """Cut the rows of a job that reads many pixels into bands, for threads."""
    count = max(min(pixels // 400_000, rows // 32, 8) // 2 * 2, 1)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def _part(grid: Grid, rows: slice) -> Grid:
    (z, y, x), step = grid.box, float(grid.stride[1])
    box = z, slice(y.start + rows.start * step, y.start + rows.stop * step), x
    return Grid(box, (grid.shape[0], rows.stop - rows.start, grid.shape[2]), grid.pixel)


def normalise(grey: np.ndarray, spacing: tuple[float, ...], calibration: RayCalibration) -> NormalisedImage:
    """Return the normalised image of a grey one, shape (z, y, x), in which cells are bright."""
    radius = calibration.diameter / 2
    grid = working_grid(grey.shape, spacing, radius)
    heights = top_hat(grey, grid, calibration.blur, BACKGROUND_WINDOW * radius)
    scale = radius / np.array(grid.spacing)
    values = np.empty((*grid.shape, 4), np.float32)
    floor, factor = calibration.floor, 1 / calibration.level
    bands = _bands(grid.shape[1], grid.size)
    in_parallel(lambda rows: _differentiate(heights, floor, factor, scale, rows.start, rows.stop, values), bands)
    return NormalisedImage(
        values,
        scale,
        (0.5 - boxes.corner(grid.box)) / grid.stride - 0.5,
        np.array(spacing) / radius,
        calibration.blur / radius,
        calibration.noise,
        calibration.nucleated,
    )


@kernel
def _differentiate(
    heights: np.ndarray, floor: float, factor: float, scale: np.ndarray, start: int, stop: int, values: np.ndarray
) -> None:
    """Fill in the rows of `values` from y = `start` to `stop`."""
    nz, ny, nx = heights.shape
    gz, gy, gx = factor * scale[0] / 2, factor * scale[1] / 2, factor * scale[2] / 2
    for z in range(nz):
        for y in range(start, stop):
            row, out = heights[z, y], values[z, y]
            above, below = heights[max(z - 1, 0), y], heights[min(z + 1, nz - 1), y]
            before, after = heights[z, max(y - 1, 0)], heights[z, min(y + 1, ny - 1)]
            for x in range(nx):
                out[x, 0] = (row[x] - floor) * factor
                out[x, 1] = (below[x] - above[x]) * gz
                out[x, 2] = (after[x] - before[x]) * gy
                out[x, 3] = (row[min(x + 1, nx - 1)] - row[max(x - 1, 0)]) * gx


@kernel
def interpolate(values: np.ndarray, voxels: np.ndarray, found: np.ndarray) -> None:
    """Fill the flat `found` with the four `values` at each of the `voxels`, (3, n), interpolated linearly.

    Beyond the edge, the edge holds.
    """
    (nz, ny, nx, _), count = values.shape, voxels.shape[1]
    flat, starts, shares = values.reshape(-1), np.zeros(count, np.uint64), np.empty((3, count), np.float32)
    for axis, (length, stride) in enumerate(((nz, 4 * ny * nx), (ny, 4 * nx), (nx, 4))):
        for n in range(count):
            at = min(voxels[axis, n], length - 1.0) if voxels[axis, n] > 0 else 0.0  # not even NaN may index beyond
            below = np.int32(min(at, max(length - 2.0, 0.0)))
            starts[n] += np.uint64(below * stride)
            shares[axis, n] = at - below
    right, down, deeper = np.uint64(4 * (nx > 1)), np.uint64(4 * nx * (ny > 1)), np.uint64(4 * ny * nx)
    for n in range(count):
        here = _bilinear(flat, starts[n], right, down, shares[2, n], shares[1, n])
        if nz > 1:
            here = (
                here
                + (_bilinear(flat, starts[n] + deeper, right, down, shares[2, n], shares[1, n]) - here) * shares[0, n]
            )
        store(found, 4 * n, here)


@kernel
def _bilinear(flat: np.ndarray, start: Any, right: Any, down: Any, across: np.float32, along: np.float32) -> Any:
    a, c = load(flat, start, 4), load(flat, start + down, 4)
    a, c = a + (load(flat, start + right, 4) - a) * across, c + (load(flat, start + down + right, 4) - c) * across
    return a + (c - a) * along
