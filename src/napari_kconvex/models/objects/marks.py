"""What the user drew, in the form that the object model reads. Everything is in (z, y, x) pixels."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.points import among

NO_POINTS = np.zeros((0, 3), np.int64)
SLACK = 0.15
"""How far an object may reach beyond a loop, in radii of the largest circle that the loop holds."""
SOLID = 0.4
"""A block of looped slices is a box round the whole object if it is this thick, as a share of its width."""
_MOST_PIXELS = 160
"""A loop's depths are measured on a copy with at most this many pixels a side."""


@dataclass(frozen=True, eq=False)
class Loop:
    """A box or lasso round the object, in one slice across `axis`: a filled `mask` over `box`."""

    axis: int
    box: Box
    mask: np.ndarray
    pixel: tuple[float, ...]

    def distances(self, grid: Grid) -> np.ndarray:
        """Return how many voxels each of the grid's slices lies from the loop's."""
        return np.abs(grid.centres(self.axis, self._depth[0]) / grid.stride[self.axis]).astype(np.float32)

    def depth_on(self, grid: Grid) -> np.ndarray:
        """Return the physical distance to the loop, positive inside it, over one slice of `grid`."""
        axis, (source, depth) = self.axis, self._depth
        box = (*grid.box[:axis], self.box[axis], *grid.box[axis + 1 :])
        return resample(depth, source, Grid(box, (*grid.shape[:axis], 1, *grid.shape[axis + 1 :]), grid.pixel))

    def outgrown_by(self, pixels: np.ndarray) -> bool:
        """Return whether some of the pixels lie in the loop's slice and further outside it than an object may."""
        own = pixels[pixels[:, self.axis] == self.box[self.axis].start]
        grid, depth = self._depth
        return bool(not boxes.holds(grid.box, own).all() or (depth[*grid.voxels(own).T] < -self.slack).any())

    def core(self) -> np.ndarray:
        """Return the pixels, (n, 3), that lie deepest in the loop."""
        grid, depth = self._depth
        return grid.middles(np.argwhere(depth >= 0.8 * depth.max()))

    @cached_property
    def slack(self) -> float:
        """How far beyond the loop the object may reach, since a hand cuts corners."""
        return SLACK * float(self._depth[1].max()) + min(np.delete(self.pixel, self.axis))

    @cached_property
    def _depth(self) -> tuple[Grid, np.ndarray]:
        """A grid that reaches well beyond the loop, and on it the distance to the loop, which is positive inside."""
        extent = np.array(boxes.extent(self.box))
        margin = (extent // 2 + 2) * (np.arange(3) != self.axis)
        box = boxes.between(boxes.corner(self.box) - margin, boxes.corner(self.box) + extent + margin)
        grid = Grid(box, tuple(np.minimum(boxes.extent(box), 2 * _MOST_PIXELS).tolist()), self.pixel)
        centres = (((np.arange(n) + 0.5) * step).astype(int) for n, step in zip(grid.shape, grid.stride, strict=True))
        mask = boxes.reframed(self.mask, self.box, box)[np.ix_(*centres)].squeeze(self.axis)
        steps = np.delete(grid.spacing, self.axis)
        inner, outer = (ndi.distance_transform_edt(side, sampling=steps) for side in (mask, ~mask))
        depth = np.where(mask, inner - steps.min() / 2, steps.min() / 2 - outer)
        return grid, np.expand_dims(depth, self.axis).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Marks:
    """Pixels `inside` and `outside` one object, each (n, 3), and the `loops` round it.

    The object may not leave any region `within`, nor enter any of the `others`.
    """

    inside: np.ndarray = field(default_factory=lambda: NO_POINTS)
    outside: np.ndarray = field(default_factory=lambda: NO_POINTS)
    loops: tuple[Loop, ...] = ()
    within: tuple[Patch, ...] = ()
    others: tuple[Patch, ...] = ()

    def forbidden(self, grid: Grid) -> np.ndarray:
        """Return the voxels whose middle lies outside a region `within`, or in one of the `others`."""
        taken = np.zeros(grid.shape, bool)
        for region in self.within:
            taken |= ~mask_on(region, grid)
        for other in self.others:
            taken |= mask_on(other, grid)
        return taken

    def overruled_at(self, pixels: np.ndarray) -> "Marks":
        """Return the marks without the loops that would keep these pixels out."""

        def holds(loop: Loop) -> bool:
            in_slice = pixels[pixels[:, loop.axis] == loop.box[loop.axis].start]
            return bool(patches.covers((loop.box, loop.mask), in_slice).all())

        return replace(self, loops=tuple(filter(holds, self.loops)))

    def allows(self, pixels: np.ndarray) -> np.ndarray:
        """Return which of the pixels are neither forbidden nor marked as outside."""
        inside = [patches.covers(region, pixels) for region in self.within]
        outside = [~patches.covers(other, pixels) for other in self.others]
        return np.all([~among(pixels, self.outside), *inside, *outside], axis=0)

    def ruled_out(self, grid: Grid) -> np.ndarray:
        """Return the voxels that are forbidden, or that lie in a looped slice and well outside its loops."""
        looped, held = np.zeros(grid.shape, bool), np.zeros(grid.shape, bool)
        for loop in self.loops:
            in_slice = loop.distances(grid) < 0.5 * max(1, 1 / grid.stride[loop.axis])
            index = (slice(None),) * loop.axis + (in_slice,)
            looped[index] = True
            held[index] |= loop.depth_on(grid) > -loop.slack
        return (looped > held) | self.forbidden(grid)

    @cached_property
    def box(self) -> Box | None:
        """The box that holds the loops and the inside pixels, if there are any."""
        held = [loop.box for loop in self.loops] + ([boxes.around_points(self.inside)] if len(self.inside) else [])
        return boxes.enclosing(held) if held else None

    def slice_axis(self, pixel: tuple[float, ...]) -> int:
        """Return the axis across the slices that were drawn in; of equals, that with the thickest slices."""
        if self.loops:
            return self.loops[0].axis
        return min(range(3), key=lambda axis: (len(np.unique(self.inside[:, axis])), -pixel[axis]))


def mask_on(patch: Patch, grid: Grid) -> np.ndarray:
    """Return the voxels of `grid` whose middle lies in a patch."""
    (box, mask), out = patch, np.zeros(grid.shape, bool)
    at = [
        ((np.arange(n) + 0.5) * step).astype(np.intp) + own.start - side.start
        for n, step, own, side in zip(grid.shape, grid.stride, grid.box, box, strict=True)
    ]
    held = tuple(slice(*np.searchsorted(pixels, (0, n))) for pixels, n in zip(at, mask.shape, strict=True))
    for axis, (pixels, part) in enumerate(zip(at, held, strict=True)):
        mask = mask.take(pixels[part], axis)
    out[held] = mask
    return out


def drawn_round(pixels: np.ndarray, shape: tuple[int, ...], pixel: tuple[float, ...]) -> Marks:
    """Return what the pixels of filled boxes or loops say, in an image of `shape`.

    Each slice that is marked, and whose neighbours are not, is a loop. A block of slices gives a loop in its widest
    slice, and bounds the object in the others. A block that is about as thick as it is wide bounds it all round.
    """
    if not len(pixels):
        return Marks()
    (box, mask), loops = patches.of_points(pixels), list[Loop]()
    rest = mask.copy()

    def loop(axis: int, index: int, drawn: np.ndarray) -> Loop:
        plane = (*box[:axis], slice(box[axis].start + index, box[axis].start + index + 1), *box[axis + 1 :])
        filled = np.expand_dims(ndi.binary_fill_holes(drawn.take(index, axis)), axis)
        return Loop(axis, *boxes.cropped(plane, filled), pixel)

    for axis in sorted(range(3), key=lambda a: (shape[a] > 1, mask.shape[a], -pixel[a])):
        slices, left = np.moveaxis(mask, axis, 0), np.moveaxis(rest, axis, 0)
        beside = np.pad(slices, ((1, 1), (0, 0), (0, 0)))
        alone = (left > (beside[2:] | beside[:-2])).sum(axis=(1, 2))
        for index in np.flatnonzero(2 * alone > slices.sum(axis=(1, 2))):
            loops.append(loop(axis, int(index), mask))
            left[index] = False
    if not rest.any():
        return Marks(loops=tuple(loops))
    sides = np.multiply(boxes.extent(boxes.around_mask(rest)), pixel)
    thick = sides.min() > SOLID * np.median(sides)
    axis = int(np.argmax(pixel) if thick else np.argmin(sides))
    areas = rest.sum(axis=tuple(a for a in range(3) if a != axis))
    widest = np.flatnonzero(areas == areas.max())
    loops.append(loop(axis, int(widest[len(widest) // 2]), rest))
    reach = np.ceil(loops[-1].slack / np.array(pixel)).astype(int) * (np.arange(3) != axis)
    frame = boxes.grown(box, reach, shape)
    room = frame, dilated(boxes.reframed(mask, box, frame), reach)
    if thick:
        return Marks(loops=tuple(loops), within=(room,))
    slab = (*boxes.whole(shape)[:axis], box[axis], *boxes.whole(shape)[axis + 1 :])
    drawn_in = np.expand_dims(areas > 0, tuple(a for a in range(3) if a != axis))
    return Marks(loops=tuple(loops), others=((slab, drawn_in > boxes.painted([room], slab)),))
