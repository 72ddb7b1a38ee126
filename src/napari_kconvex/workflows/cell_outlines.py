"""Outlining seeded cells among those that stay as they are."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import bounds_of
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.points import as_3d
from napari_kconvex.models.cells.model import CellModel
from napari_kconvex.models.cells.sketches import CellTask
from napari_kconvex.models.cells.weights import PRESETS
from napari_kconvex.progress import Progress, silent
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name, solid_patch
from napari_kconvex.scan import Scan
from napari_kconvex.settings import PartSettings, Settings
from napari_kconvex.solver.priors import prior_class
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.workflows.inputs import as_field

POOR_FIT = 0.65
"""Below this mean confidence the image as a whole is not one that the model knows."""


@dataclass(frozen=True, eq=False)
class Outliner:
    """A scan with its calibrated model."""

    scan: Scan
    model: CellModel

    def solve(
        self,
        seeds: Prompts,
        settings: Settings,
        kept: Mapping[int, Part],
        old: Mapping[int, Part],
        progress: Progress,
    ) -> Segmentation:
        """Return the cells `kept` as they are, and all other seeded ones solved, with their names from `old`."""
        scan, ndim = self.scan, len(self.scan.shape)
        moving = {i: points for i, points in seeds.strokes.items() if i not in kept}
        if free := [i for i in moving if seeds.within and not patches.covers(seeds.within, moving[i]).all()]:
            # A cell that is seeded beyond the region is not bound by it.
            bound = replace(seeds, strokes={i: points for i, points in moving.items() if i not in free})
            kept = {part.id: part for part in self.solve(bound, settings, kept, old, silent).parts}
            return self.solve(replace(seeds, within=None), settings, kept, old, progress)
        # Equal seeds are one cell under several ids: as rivals they would push each other off it.
        first: dict[bytes, int] = {}
        twins = {i: first.setdefault(points.tobytes(), i) for i, points in moving.items()}
        distinct = replace(seeds, strokes={i: moving[i] for i in first.values()})
        outlines, energy = self.model.outline(self._task(distinct, settings, kept), progress) if moving else ([], 0.0)
        cells, parts = dict(zip(distinct.strokes, outlines, strict=True)), dict(kept)
        for i, points in moving.items():
            box, patch, prior, confidence, _ = cells[twins[i]]
            parts[i] = Part(
                i,
                box[-ndim:],
                patch if ndim == 3 else patch[0],
                points,
                cell_name(i),
                prior=prior,
                confidence=confidence,
            )
            if i in old:
                parts[i] = replace(parts[i], object=old[i].object, name=old[i].name, colour=old[i].colour)
        faint = [i for i in moving if cells[twins[i]].empty]
        notes = noted([i for i in moving if twins[i] != i], "has the same seed as an earlier cell, and so its outline")
        notes += noted(faint, "seems to lie on empty background")
        if fits_poorly(parts.values()):
            cure = "correct the cells in a small region and use Teach (`train_classifier`)"
            notes += (f"The model fits this image poorly; {cure}.",)
        if not parts:
            notes = ("No cells were found; if there are some, click one or two, or outline a few and use Teach.",)
        progress(1, "Done")
        ordered, total = tuple(parts[i] for i in sorted(parts)), None if kept else energy
        return Segmentation(ordered, scan.shape, scan.geometry, "cells", settings, total, seeds.background, notes, scan)

    def around(self, points: np.ndarray, radii: float = 1) -> Box:
        """Return the box within some cell radii of the pixels."""
        reach = np.ceil(radii * self.model.calibration.length / 2 / np.array(self.scan.spacing))
        return boxes.grown(boxes.around_points(points), reach, self.scan.shape)

    def _task(self, seeds: Prompts, settings: Settings, kept: Mapping[int, Part]) -> CellTask:
        """Return the job of outlining the seeded cells among those of `kept` that are near them."""
        background = as_3d(seeds.background)
        grid = Grid.native(boxes.whole(self.scan.solid_shape), self.scan.solid_spacing)
        forbidden = boxes.marked(background, grid.box) if len(background) else None
        if seeds.within is not None:
            outside = seeds.forbidden(boxes.whole(self.scan.shape)).reshape(grid.shape)
            forbidden = outside if forbidden is None else outside | forbidden
        places = (self.around(points, 3) for points in seeds.strokes.values())
        near = [kept[i] for i in meeting(kept.values(), places) if kept[i].patch.any()]
        return CellTask(
            grid,
            self._priors(seeds.strokes, background, settings),
            [solid_patch(part) for part in near],
            [as_3d(part.seeds) for part in near if len(part.seeds)],
            all(_is_open(settings.of_part(i)) for i in {0, *settings.parts}) and settings.energy != "paper",
            forbidden,
            1.0 if settings.smoothness is None else settings.smoothness,
            PRESETS[settings.energy],
            settings.exact,
            settings.engine,
        )

    def _priors(self, seeds: Mapping[int, np.ndarray], background: np.ndarray, settings: Settings) -> list[ShapePrior]:
        common, priors, shape = settings.of_part(0), [], self.scan.shape
        pixels, start = as_3d(np.concatenate(list(seeds.values()))), 0
        for i, points in seeds.items():
            own = settings.of_part(i) if i in settings.parts else common
            assert own.prior is not None
            theta = PRESETS[settings.energy].theta if own.theta is None else own.theta
            field, stop = as_field(own.field, shape, i), start + len(points)
            priors.append(prior_class(own.prior)(pixels[start:stop], theta, field))
            priors[-1].require_clear_of(background, f"Cell {i}", len(shape))
            start = stop
        return priors


def _is_open(own: PartSettings) -> bool:
    """Whether a cell's prior is the default, which may give way to one that fits the cell."""
    return own.prior == "hedgehog" and own.theta is None and own.field is None


def fits_poorly(cells: Iterable[Part]) -> bool:
    """Return whether the confidences of cells say that the image is not one that the model knows."""
    confidences = [cell.confidence for cell in cells if cell.confidence is not None]
    return len(confidences) >= 3 and float(np.mean(confidences)) < POOR_FIT


def meeting(parts: Collection[Part], places: Iterable[Box]) -> list[int]:
    """Return the ids of the parts whose boxes meet any of `places`."""
    if not parts:
        return []
    low, high = bounds_of([part.box for part in parts]).swapaxes(0, 1)
    met = np.zeros(len(parts), bool)
    for box in places:
        start = boxes.corner(box)
        met |= ((low < start + boxes.extent(box)) & (high > start)).all(axis=1)
    return [part.id for part in compress(parts, met.tolist())]


def noted(ids: list[int], fault: str) -> tuple[str, ...]:
    if len(ids) < 2:
        return tuple(f"Cell {i} {fault}." for i in ids)
    listed = ", ".join(map(str, ids[:10])) + (f" and {len(ids) - 10} more" if len(ids) > 10 else "")
    return (f"Each of cells {listed} {fault}.",)
