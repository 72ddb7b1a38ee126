"""The cells of one calibrated image: finding them, and outlining them from seeds."""

from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.cells.calibration.calibrate import Calibration
from napari_kconvex.models.cells.calibration.scale import FINEST
from napari_kconvex.models.cells.detection.detect import detect
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.network.inputs import View
from napari_kconvex.models.cells.network.instances import seeded_cells
from napari_kconvex.models.cells.network.sketches import MapSketches
from napari_kconvex.models.cells.network.territories import to_outline
from napari_kconvex.models.cells.network.weights import INSTANCES
from napari_kconvex.models.cells.outlines import CellOutline, outline_cells
from napari_kconvex.models.cells.polygons.initialise import fit_from_seeds
from napari_kconvex.models.cells.polygons.sketches import PolygonSketches
from napari_kconvex.models.cells.sketches import CellTask, Sketches
from napari_kconvex.progress import Progress, within

CONTEXT = 64
"""The least margin that the network sees round seeds, in its pixels."""
DOUBTFUL, CONVINCING, MOST_RETRIES = 0.3, 0.7, 4
"""A few cells of less than the first confidence are tried at other scales, and taken from one that has the second."""
OTHER_SCALES = (3.0, 9.0, 1 / 3)


class CellModel:
    """An image with its calibration. The appearance is the ray model's if that holds, and otherwise the network's."""

    def __init__(self, image: CellImage, calibration: Calibration) -> None:
        self.image, self.calibration = image.without_surround() if calibration.surrounded else image, calibration

    def find(self, progress: Progress) -> np.ndarray:
        """Return a pixel, (z, y, x), in each cell."""
        image, calibration = self.image, self.calibration
        if calibration.rays is not None:
            points = detect(image.normalised(calibration.rays)[1], progress)
        else:
            cells = image.found(calibration.view, image.box, lambda: progress(0, "Finding the cells"))
            voxels = cells.middles()[cells.confidence >= INSTANCES.least_confidence]
            points = ((voxels + 0.5) * cells.maps.grid.stride).astype(np.int64) + boxes.corner(image.box)
        start = boxes.corner(image.box)
        points = np.unique(np.clip(points, start, start + boxes.extent(image.box) - 1), axis=0)
        return points[~image.is_outside(points)]

    def outline(self, task: CellTask, progress: Progress) -> tuple[list[CellOutline], float]:
        """Return the cells of a task, and their energy."""
        task = self._within_specimen(task)
        sketches = self.sketch(task, within(progress, 0, 0.5))
        outlines, energy = outline_cells(task, sketches, progress)
        for i in np.argsort(sketches.confidence, kind="stable")[:MOST_RETRIES]:
            if sketches.confidence[i] < DOUBTFUL and task.weights.elliptical:
                outlines[i] = self._retried(task, i, progress) or outlines[i]
        return outlines, energy

    def sketch(self, task: CellTask, progress: Progress) -> Sketches:
        if self.calibration.rays is None:
            return self._from_maps(task, self.calibration.view, progress)
        grid, image = self.image.normalised(self.calibration.rays)
        seeds = [prior.seeds for prior in task.priors]
        return PolygonSketches(image, grid, fit_from_seeds(image, seeds, task.fixed, task.forbidden, progress))

    def _within_specimen(self, task: CellTask) -> CellTask:
        outside = self.image.outside
        if outside is None:
            return task
        return replace(task, forbidden=outside if task.forbidden is None else outside | task.forbidden)

    def _from_maps(self, task: CellTask, view: View, progress: Progress) -> MapSketches:
        """Sketch the cells in a window round them, so that a click costs the same in an image of any size."""
        zoom, moving = view.step / self.calibration.view.step, [prior.seeds for prior in task.priors]
        box = self._window(
            np.concatenate(moving), max(1.5 * zoom * self.calibration.length, CONTEXT * view.step * self._flat)
        )
        seeds = [*moving, *(own[held] for own in task.fixed_seeds if (held := boxes.holds(box, own)).any())]
        shown = np.concatenate([_thinned(own, self.image.pixel) for own in seeds])
        maps = self.image.maps(view, box, shown, lambda: progress(0, "Reading the cells"))
        voxels = [maps.grid.containing(own) if len(own) == 1 else maps.grid.voxels(own) for own in seeds]
        return MapSketches(task, seeded_cells(maps, voxels), zoom * self.calibration.diameter / 2)

    @property
    def _flat(self) -> float:
        """In a volume, half the margin: it costs eight times as much."""
        return 1 if min(self.image.channels.shape[1:]) == 1 else 0.4

    def _window(self, points: np.ndarray, margin: float) -> Box:
        shape, tight = self.image.channels.shape[1:], boxes.around_points(points)
        box = boxes.grown(tight, np.ceil(margin / np.array(self.image.pixel)), shape)
        return boxes.enclosing([boxes.shared(box, self.image.box), tight])

    def _retried(self, task: CellTask, cell: int, progress: Progress) -> CellOutline | None:
        """Return a cell as the network sees it at another scale, if one is convincing: it may be of an odd size."""
        view, others = self.calibration.view, [p.seeds for i, p in enumerate(task.priors) if i != cell]
        alone = replace(task, priors=[task.priors[cell]], fixed_seeds=[*task.fixed_seeds, *others])
        span = max(np.multiply(task.grid.shape, task.grid.pixel))
        for step in view.step * np.array(OTHER_SCALES):
            if FINEST * task.grid.finest <= step <= span / 24:
                sketches = self._from_maps(alone, replace(view, step=float(step)), within(progress, 1, 1))
                if sketches.confidence[0] >= CONVINCING:
                    return outline_cells(alone, sketches, within(progress, 1, 1))[0][0]
        return None


def _thinned(seeds: np.ndarray, pixel: tuple[float, ...]) -> np.ndarray:
    """Return the middle of a broad stroke or a mask, since the network has learnt from clicks and thin strokes."""
    if len(seeds) < 9:
        return seeds
    rim = np.ptp(seeds, axis=0) > 0
    local = seeds - seeds.min(axis=0) + rim
    depth = to_outline(boxes.marked(local, boxes.whole(local.max(axis=0) + 1 + rim)), pixel)[*local.T]
    return seeds[depth >= min(0.8 * depth.max(), depth.max() - min(pixel))]
