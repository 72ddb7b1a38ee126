"""Seeing a part's prior: the way out from its seeds, and what one more pixel would force in."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.points import as_3d
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.convex import hull_points
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.workflows.inputs import as_points
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter


class PriorView:
    """The prior that `settings` give the part `part_id`, whose pixels `seeds` are (n, ndim).

    With a `result` that has the part, it shows the very field that the part was solved under, such as a cell's ellipse.
    """

    def __init__(
        self, scan: Scan, seeds: ArrayLike, settings: Settings, part_id: int, result: Segmentation | None = None
    ) -> None:
        self._scan, self._settings, self._id, self._result = scan, settings, part_id, result
        self._seeds = as_points(seeds, scan.shape, "A seed")
        if not len(self._seeds):
            raise InputError(f"Part {part_id} has no seeds, so it has no prior to show; draw a stroke in it.")
        self._part = result.part(part_id) if result is not None and part_id in result.ids else None
        self._missing = 3 - len(scan.shape)
        self._shape, self._pixel = scan.solid_shape, scan.solid_spacing
        self._laid: tuple[Box, Constraints] | None = None

    def vectors(self, plane: tuple[int, int] | None = None, count: int = 600) -> np.ndarray:
        """Return about `count` outward arrows round the part, as (n, 2, ndim) starts and extents in pixels.

        `plane`, an axis and an index along it, keeps them to one slice.
        """
        box = list(self._surroundings)
        if plane is not None:
            box[plane[0] + self._missing] = slice(plane[1], plane[1] + 1)
        extent = np.array(boxes.extent(tuple(box)))
        sides = (extent * self._pixel)[extent > 1]
        pitch = max((sides.prod() / count) ** (1 / max(1, len(sides))), 2 * min(self._pixel))
        strides = np.clip(np.round(pitch / np.array(self._pixel)), 1, extent).astype(int)
        axes = [np.arange(side.start + step // 2, side.stop, step) for side, step in zip(box, strides, strict=True)]
        starts = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        outward = self._rule.outward(starts, Grid.native(boxes.whole(self._shape), self._pixel), self._edges)
        lengths = np.linalg.norm(outward * self._pixel, axis=1)
        shown = lengths > 0
        arrows = np.stack([starts[shown], outward[shown] * (0.7 * pitch / lengths[shown, None])], axis=1)
        return arrows[:, :, self._missing :]

    def forced(self, point: ArrayLike) -> tuple[Box, np.ndarray]:
        """Return, as a box and a mask over it, all that the part must hold if it holds the pixel `point`."""
        held = np.concatenate([self._rule.seeds, as_3d(as_points(point, self._scan.shape, "The point"))])
        if self._rule.convex:
            box = boxes.around_points(held)
            mask = boxes.marked(hull_points(held), box)
        else:
            box, mask = self._closure(held)
        tight = boxes.around_mask(mask)
        return boxes.shifted(tight, box)[self._missing :], mask[tight][(0,) * self._missing].copy()

    @cached_property
    def _rule(self) -> ShapePrior:
        own, solved = self._settings.of_part(self._id), self._part and self._part.prior
        if isinstance(solved, ShapePrior) and solved.name == own.prior and own.field is None:
            return replace(solved, seeds=as_3d(self._seeds), theta=solved.theta if own.theta is None else own.theta)
        background = None if self._result is None else self._result.background
        seeds = Prompts({self._id: self._seeds}, self._seeds[:0] if background is None else background)
        return ObjectSegmenter(self._scan).priors(seeds, self._settings)[self._id]

    @cached_property
    def _surroundings(self) -> Box:
        if self._part is None:
            return boxes.whole(self._shape)
        own = (slice(0, 1),) * self._missing + self._part.box
        box = boxes.enclosing([own, boxes.around_points(self._rule.seeds)])
        margin = 0.25 * max(np.multiply(boxes.extent(box), self._pixel))
        return boxes.grown(box, np.ceil(margin / np.array(self._pixel)) + 3, self._shape)

    def _closure(self, held: np.ndarray) -> tuple[Box, np.ndarray]:
        """Return what `held` forces, over a box that is widened until that stays clear of its sides."""
        wanted = boxes.around_points(held)
        while True:
            box, edges = self._edges(wanted)
            mask = edges.closure(boxes.marked(held, box))
            reached = boxes.grown(boxes.shifted(boxes.around_mask(mask), box), 3, self._shape)
            if boxes.shared(reached, box) == reached:
                return box, mask
            wanted = reached

    def _edges(self, wanted: Box) -> tuple[Box, Constraints]:
        """Return the hard edges over a box that holds `wanted`, with room to spare for the next call."""
        if self._laid is None or boxes.shared(wanted, self._laid[0]) != wanted:
            box = boxes.enclosing([wanted, self._surroundings if self._laid is None else self._laid[0]])
            box = box if self._laid is None else boxes.grown(box, np.array(boxes.extent(box)) // 4 + 3, self._shape)
            grid = Grid.native(box, self._pixel)
            require_memory(32 * grid.size, "Showing the prior this far out", "point nearer to the part")
            self._laid = box, self._rule.pixel_constraints(box, self._pixel)
        return self._laid
