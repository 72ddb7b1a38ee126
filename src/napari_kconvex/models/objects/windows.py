"""Where the network looks: windows that are scaled to a gesture, or to what has been found so far."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.cues import Belief
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.roi import extent_of

SIDE = {2: 64, 3: 32}
"""The voxels along each side of a window, by the number of axes."""
LEAST_PIXELS = 10
"""No window is narrower than this many of the finest pixels."""
LOOP_SPAN, STROKE_SPAN, FOUND_SPAN = 1.7, 2.2, 1.45
"""A window's side, in lengths of the loop, of the strokes, or of the object found."""
GROWTH = 0.5
"""Where an object reaches a window's side, it is taken to go on for this share of its length."""
MOST_STRETCH = 2.5
"""The greatest ratio of a window's sides."""


class Window(NamedTuple):
    """A box by its `centre` and `sides`, in physical units. It may reach beyond the image."""

    centre: np.ndarray
    sides: np.ndarray

    def scaled(self, factor: float | np.ndarray) -> "Window":
        return Window(self.centre, self.sides * factor)

    def grid(self, sampler: Sampler, voxels: int | np.ndarray | None = None) -> Grid:
        """Return the grid over the part that lies in the image, where the whole has `voxels` along each side."""
        pixel, shape = np.array(sampler.pixel), np.array(sampler.shape)
        count = SIDE[axes_of(sampler)] if voxels is None else voxels
        sides = np.maximum(self.sides, LEAST_PIXELS * finest(sampler))
        start = np.clip(np.floor((self.centre - sides / 2) / pixel + 0.499), 0, shape - 1)
        stop = np.clip(np.ceil((self.centre + sides / 2) / pixel - 0.499), start + 1, shape)
        held = np.clip(np.round((stop - start) * pixel / sides * count), np.minimum(stop - start, 3), count)
        return Grid(boxes.between(start, stop), tuple(np.where(shape > 1, held, 1).astype(int).tolist()), sampler.pixel)


def axes_of(sampler: Sampler) -> int:
    """Return 3 for a volume, and 2 for anything flatter."""
    return 3 if min(sampler.shape) > 1 else 2


def finest(sampler: Sampler) -> float:
    """Return the shortest side of a pixel along the axes that the image spans."""
    return sampler.grid(boxes.whole(sampler.shape)).finest


def over(box: Box, pixel: tuple[float, ...]) -> Window:
    """Return the window that is exactly `box`."""
    sides = np.multiply(boxes.extent(box), pixel)
    return Window(boxes.corner(box) * pixel + sides / 2, sides)


def round_marks(marks: Marks, sampler: Sampler) -> Window:
    """Return a cube that would hold the object if the marks spanned it."""
    assert marks.box is not None
    centre, sides = over(marks.box, sampler.pixel)
    spanned = sides[np.array(boxes.extent(marks.box)) > 1].max(initial=finest(sampler))
    return Window(centre, np.full(3, spanned * (LOOP_SPAN if marks.loops else STROKE_SPAN)))


def open_sides(found: np.ndarray, grid: Grid, shape: tuple[int, ...]) -> np.ndarray:
    """Return, (2, 3), the low and high sides of `grid` that `found` reaches and that have image beyond them."""
    held, start = boxes.around_mask(found), boxes.corner(grid.box)
    low = (boxes.corner(held) == 0) & (start > 0)
    high = (boxes.corner(held) + boxes.extent(held) == grid.shape) & (start + boxes.extent(grid.box) < shape)
    return np.stack([low, high]) & found.any()


def round_box(box: Box, sampler: Sampler, open_at: np.ndarray | None = None) -> Window:
    """Return a window that holds an object in `box`, with more room at those of its sides that are `open_at`."""
    centre, sides = over(box, sampler.pixel)
    below, above = GROWTH * sides * (np.zeros((2, 3)) if open_at is None else open_at)
    sides = sides + below + above
    longest = sides[np.array(sampler.shape) > 1].max(initial=0)
    sides = np.maximum(sides**0.7 * longest**0.3, longest / MOST_STRETCH)
    return Window(centre + (above - below) / 2, FOUND_SPAN * sides)


def round_found(found: np.ndarray, grid: Grid, marks: Marks, sampler: Sampler) -> Window:
    """Return a window that holds the marks and a mask on `grid`, with more room where the mask may go on."""
    return round_box(extent_of(found, grid, marks.box), sampler, open_sides(found, grid, sampler.shape))


def attached(belief: Belief, marks: Marks) -> np.ndarray:
    """Return the likely voxels that hang together with a mark or, where none does, the largest piece of them."""
    labels, count = ndi.label(belief.odds > 0)
    if count < 2:
        return labels > 0
    kept = np.zeros(count + 1, bool)
    kept[labels[*belief.grid.voxels(marks.inside).T]] = True
    for loop in marks.loops:
        some = patches.pixels((loop.box, loop.mask))[:: loop.mask.size // 997 | 1]
        votes = np.bincount(labels[*belief.grid.voxels(some).T], minlength=count + 1)[1:]
        kept[1:] |= votes > 0.3 * votes.max()
    if not kept[1:].any():
        kept[1 + np.bincount(labels.ravel())[1:].argmax()] = True
    kept[0] = False
    return kept[labels]
