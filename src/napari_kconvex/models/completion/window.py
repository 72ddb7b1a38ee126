"""What is known round one object: where it is seen, where it is seen not to be, and where it may be hidden."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.kernels import kernel

# Besides the objects' numbers from 1, a scene holds these.
BACKGROUND, OCCLUDER, BORDER = 0, -1, -2
# The states of a pixel in the view of one object, besides BACKGROUND.
SEEN, HIDDEN = 1, 2
# Watersheds leave a line of background between touching objects, at most this wide along an axis.
SEAM = 2
MARGIN = SEAM + 1
# Rounds a position to its pixel. Outline points lie midway between two, where the unit of length must not decide.
HALF = 0.5 + 1e-6


class Window:
    """The int32 `pixels` of `box`, which may reach beyond the image. A pixel's position is its index times `spacing`.

    Attributes
    ----------
    flat, grid, offsets
        For the kernels: the pixels in a row; the rows (position of the first pixel, spacing, shape); and what a step
        along each axis adds to a flat index.
    """

    def __init__(self, pixels: np.ndarray, box: Box, spacing: tuple[float, ...]) -> None:
        self.pixels, self.box, self.spacing, self.flat = pixels, box, spacing, pixels.ravel()
        self.grid = np.array([[s.start * step for s, step in zip(box, spacing, strict=True)], spacing, pixels.shape])
        self.offsets = np.array([stride // 4 for stride in pixels.strides])

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels nearest to some positions."""
        first, spacing, shape = self.grid
        return self.pixels[tuple(np.clip((points - first) / spacing + HALF, 0, shape - 1).astype(int).T)]

    def joined(self, starts: np.ndarray) -> np.ndarray:
        """Return the SEEN pixels that are connected to those of the flat mask `starts`, short of the margin."""
        inner = (slice(MARGIN, -MARGIN),) * len(self.box)
        passable = np.zeros(self.pixels.shape, bool)
        passable[inner] = self.pixels[inner] == SEEN
        return _flood(passable.ravel(), self.offsets, starts).reshape(passable.shape)

    def solid(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask that does not touch the frame, with its holes filled."""
        return _solid(mask.ravel(), self.offsets).reshape(mask.shape)


@dataclass(frozen=True, eq=False)
class Scene:
    """An image of the numbers of objects, BACKGROUND and OCCLUDER."""

    numbers: np.ndarray
    spacing: tuple[float, ...]

    @cached_property
    def pixel(self) -> float:
        """One length for the size of a pixel."""
        return math.hypot(*self.spacing) / len(self.spacing) ** 0.5

    def window(self, box: Box) -> Window:
        """Return the numbers in `box`, with BORDER beyond the image."""
        shape = [s.stop - s.start for s in box]
        require_memory(16 * math.prod(shape), "Completing the largest object", "scale the image down")
        known = self.numbers[tuple([slice(max(s.start, 0), s.stop) for s in box])]
        if list(known.shape) == shape:
            return Window(known.astype(np.int32, order="C"), box, self.spacing)
        pixels, starts = np.full(shape, BORDER, np.int32), [max(-s.start, 0) for s in box]
        pixels[tuple([slice(start, start + n) for start, n in zip(starts, known.shape, strict=True)])] = known
        return Window(pixels, box, self.spacing)

    def view(self, number: int, box: Box, behind: list[int], seams: bool) -> Window:
        """Return the states in `box` for one object. Whatever is not `behind` it may hide it, as may `seams`."""
        view = self.window(box)
        if seams:
            view.pixels[_seams(view.pixels)] = OCCLUDER
        _to_states(view.flat, number, np.array(behind, np.int64))
        return view


def padded(box: Box, margin: int = MARGIN) -> Box:
    return tuple([slice(s.start - margin, s.stop + margin) for s in box])


def _seams(numbers: np.ndarray) -> np.ndarray:
    """Return the background pixels that lie in a narrow gap between two different objects."""
    seams = np.zeros(numbers.shape, bool)
    for axis in range(numbers.ndim):
        lines, marks = np.moveaxis(numbers, axis, 0), np.moveaxis(seams, axis, 0)
        for span in range(2, SEAM + 2):
            before, after = lines[:-span], lines[span:]
            across = (before > 0) & (after > 0) & (before != after)
            for step in range(1, span):
                marks[step : step - span] |= across
    return seams & (numbers == BACKGROUND)


@kernel
def flat_index(point: np.ndarray, grid: np.ndarray) -> int:
    """Return the flat index of the pixel of `grid` that is nearest to a position."""
    index = 0
    for k in range(len(point)):
        place = min(max((point[k] - grid[0, k]) / grid[1, k] + HALF, 0.0), grid[2, k] - 1)
        index = index * int(grid[2, k]) + int(place)
    return index


@kernel
def locate(index: int, grid: np.ndarray, point: np.ndarray) -> None:
    """Write into `point` the position of the pixel with a flat index."""
    for k in range(len(point) - 1, -1, -1):
        # Dividing floats is faster than dividing integers, and as exact at these sizes.
        rest = int(index / grid[2, k])
        point[k], index = grid[0, k] + (index - rest * grid[2, k]) * grid[1, k], rest


@kernel
def _to_states(numbers: np.ndarray, number: int, behind: np.ndarray) -> None:
    for p in range(len(numbers)):
        if numbers[p] != BACKGROUND:
            state = SEEN if numbers[p] == number else HIDDEN
            for other in behind:
                if numbers[p] == other:
                    state = BACKGROUND
            numbers[p] = state


@kernel
def _solid(mask: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    outside, corner = np.empty(len(mask), np.bool_), np.zeros(len(mask), np.bool_)
    corner[0] = True
    for p in range(len(mask)):
        outside[p] = not mask[p]
    solid = _flood(outside, offsets, corner)
    for p in range(len(mask)):
        solid[p] = not solid[p]
    return solid


@kernel
def _flood(passable: np.ndarray, offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the pixels joined by passable ones to `starts`. The frame must be passable everywhere or nowhere."""
    reached, stack, top = starts.copy(), np.empty(len(passable), np.int64), 0
    for p in range(len(starts)):
        if starts[p]:
            stack[top] = p
            top += 1
    while top:
        top -= 1
        p = stack[top]
        for offset in offsets:
            for q in (p - offset, p + offset):
                if 0 <= q < len(passable) and passable[q] and not reached[q]:
                    reached[q], stack[top] = True, q
                    top += 1
    return reached
