"""Cells that cannot touch, laid side by side in one array, so that one cut makes the EC-move of them all.

Python's share of a move is then paid once a batch, not once a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.morphology import eroded
from napari_kconvex.models.cells.energy import CellEnergy, fill_terms, shared_unary
from napari_kconvex.models.cells.sketches import Sketches, Slots
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.moves.expand_contract import best_mask
from napari_kconvex.solver.moves.part import PartState, Terms
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.elliptical import EllipticalHedgehog, mark_ellipses
from napari_kconvex.solver.priors.prior import ShapePrior


@dataclass(frozen=True, eq=False)
class BatchContext:
    """What all batches of one job share.

    Attributes
    ----------
    grid
        The image's own.
    cover, forbidden
        Over the image: the number of cells on each pixel, and the background seeds, if there are any.
    band
        How far an outline may move from its sketch, in radii of the cell.
    """

    grid: Grid
    sketches: Sketches
    energy: CellEnergy
    steps: np.ndarray
    cover: np.ndarray
    forbidden: np.ndarray | None
    band: float
    cut: Cutter


class Batch:
    """Cell i fills the corner of slot i of arrays of shape (cells, z, y, x); `state` holds all the slots.

    `frames[i]` is the start and the stop of a cell's box, whose rim it may not take, except at the image's edge.
    """

    def __init__(
        self,
        context: BatchContext,
        cells: np.ndarray,
        priors: Sequence[ShapePrior],
        frames: np.ndarray,
    ) -> None:
        self.context, self.levels = context, context.sketches.levels[cells]
        self.corners, self.extents = frames[:, 0].copy(), frames[:, 1] - frames[:, 0]
        self.shape = shape = (len(frames), *self.extents.max(axis=0).tolist())
        self.values, self.own = np.zeros(shape, np.float32), np.zeros(shape, np.int16)
        self.covered: np.ndarray | None = None
        initial, band, allowed, seeds = np.zeros((4, *shape), bool)
        rim = np.abs(context.steps).max(axis=0, initial=0)
        low, high = rim * (self.corners > 0), self.extents - rim * (self.corners + self.extents < context.grid.shape)
        slots = Slots(
            np.stack([self.corners, self.extents, low, high], axis=1), self.values, self.own, initial, band, allowed
        )
        context.sketches.draw(cells, context.band, context.energy.polygon, slots)
        edges = self._edges(priors, seeds)
        if context.forbidden is not None:
            for slot, (start, stop) in zip(allowed, frames.tolist(), strict=True):
                shut = context.forbidden[boxes.between(start, stop)]
                slot[boxes.whole(shut.shape)] &= ~shut
        initial, band, allowed, seeds = (
            mask.reshape(edges.edge_bits.shape) for mask in (initial, band, allowed, seeds)
        )
        room = edges.largest_within(allowed | seeds)
        if (stranded := seeds > room).any():
            # A seed that would force a background seed is held without what it forces.
            edges.edge_bits[stranded] = 0
            room = edges.largest_within(allowed | seeds)
        mask = edges.closure(initial & room | seeds)
        movable = (band | (mask != initial) | edges.convex) & allowed & ~seeds
        self.state = PartState(boxes.whole(mask.shape), mask, movable, edges)

    def _edges(self, priors: Sequence[ShapePrior], seeds: np.ndarray) -> Constraints:
        """Return the hard edges over all the slots, and mark in `seeds` what each cell must hold."""
        context, (cells, depth, *plane) = self.context, self.shape
        edges = Constraints.none((cells * depth, *plane), context.steps)
        edge_bits = edges.edge_bits.reshape(self.shape)
        mark_ellipses(priors, self.corners, self.extents, context.steps, edge_bits)
        held = [prior.seeds for prior in priors]
        for i, prior in enumerate(priors):
            if not isinstance(prior, EllipticalHedgehog):
                frame = boxes.between(self.corners[i], self.corners[i] + self.extents[i])
                own, held[i] = prior.constraints(context.grid, frame, context.steps)[0], prior.required(context.grid)
                edge_bits[i][boxes.whole(own.edge_bits.shape)] = own.edge_bits
                edges = replace(edges, convex=own.convex)
        owners = np.repeat(np.arange(cells), [len(points) for points in held])
        seeds[owners, *(np.concatenate(held) - self.corners[owners]).T] = True
        return edges

    @property
    def masks(self) -> np.ndarray:
        return self.state.mask.reshape(self.shape)

    def count(self, sign: int) -> None:
        """Add the cells to the cover, or with a `sign` of -1 take them out of it."""
        _count(self.masks, self.corners, self.extents, sign, self.context.cover)

    def move(self) -> bool:
        """Give its best mask to each cell whose surroundings have changed. Return whether any mask changed."""
        before, self.covered = self.covered, np.zeros(self.shape, bool)
        _mark_covered(self.masks, self.corners, self.extents, self.context.cover, self.covered)
        state = self.state
        free = state.movable
        if before is not None:
            movable = free.reshape(self.shape)
            changed = ((before != self.covered) & movable).any(axis=(1, 2, 3), keepdims=True)
            if not changed.any():
                return False
            free = (movable & changed).reshape(free.shape)
        pixels = state.open_pixels(free)
        mask = best_mask(state, pixels, self.terms(pixels), self.context.cut)
        if mask is state.mask:
            return False
        self.count(-1)
        state.mask = mask
        self.count(1)
        return True

    def terms(self, pixels: np.ndarray) -> Terms:
        energy = self.context.energy
        leave, enter = np.empty((2, len(pixels), len(energy.steps)), np.int32)
        terms = Terms(np.empty(len(pixels), np.int64), leave, enter)
        assert self.covered is not None
        fill_terms(energy, pixels, self.extents, self.levels, self.values, self.own, self.covered, *terms)
        return terms

    def total(self) -> float:
        """Return these cells' part of the energy. A shared unary term is divided among the cells on its pixel."""
        masks, energy = self.masks, self.context.energy
        pixels = np.flatnonzero(masks > eroded(masks, (0, 1, 1, 1)))
        beyond = pixels[:, None] + self.state.constraints.offsets[: len(energy.steps)]
        outline = self.terms(pixels).leave.sum(where=~masks.ravel().take(beyond, mode="clip"), dtype=np.int64)
        return outline - _unary_total(masks, self.corners, self.values, self.own, energy.shared, self.context.cover)

    def patches(self) -> list[tuple[Box, np.ndarray]]:
        """Return each cell's smallest box in the image, and its mask there."""
        masks = self.masks
        rows = np.asarray(masks.any(axis=3))
        used = rows.max(axis=2), rows.max(axis=1), masks.max(axis=(1, 2))
        low = np.stack([line.argmax(axis=1) for line in used], axis=1)
        high = np.stack([line.shape[1] - line[:, ::-1].argmax(axis=1) for line in used], axis=1)
        bounds = np.stack([low, high, low + self.corners, high + self.corners], axis=1).tolist()
        return [
            (tuple(map(slice, start, stop)), mask[tuple(map(slice, a, b))].copy())
            for mask, (a, b, start, stop) in zip(masks, bounds, strict=True)
        ]


@kernel
def _count(masks: np.ndarray, corners: np.ndarray, extents: np.ndarray, sign: int, cover: np.ndarray) -> None:
    for i in range(len(masks)):
        for a in range(extents[i, 0]):
            for b in range(extents[i, 1]):
                row, mask = cover[corners[i, 0] + a, corners[i, 1] + b, corners[i, 2] :], masks[i, a, b]
                for c in range(extents[i, 2]):
                    row[c] += sign * mask[c]


@kernel
def _mark_covered(
    masks: np.ndarray, corners: np.ndarray, extents: np.ndarray, cover: np.ndarray, covered: np.ndarray
) -> None:
    for i in range(len(masks)):
        for a in range(extents[i, 0]):
            for b in range(extents[i, 1]):
                row, mask = cover[corners[i, 0] + a, corners[i, 1] + b, corners[i, 2] :], masks[i, a, b]
                for c in range(extents[i, 2]):
                    covered[i, a, b, c] = row[c] > mask[c]


@kernel
def _unary_total(
    masks: np.ndarray, corners: np.ndarray, values: np.ndarray, own: np.ndarray, shared: np.ndarray, cover: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(masks)):
        for a in range(masks.shape[1]):
            for b in range(masks.shape[2]):
                for c in range(masks.shape[3]):
                    if masks[i, a, b, c]:
                        sharers = cover[corners[i, 0] + a, corners[i, 1] + b, corners[i, 2] + c]
                        total += own[i, a, b, c] + shared_unary(shared, values[i, a, b, c]) / sharers
    return total
