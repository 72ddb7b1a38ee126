"""The cells of one calibrated image: finding them, and outlining them from seeds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import regridded
from napari_kconvex.imageops.threads import side_by_side
from napari_kconvex.models.cells.calibration.calibrate import SURE, Calibration
from napari_kconvex.models.cells.calibration.scale import FINEST, SMALLEST
from napari_kconvex.models.cells.detection.detect import detect
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.network.inputs import View
from napari_kconvex.models.cells.network.instances import Instances, seeded_cells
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
DOUBTFUL, CONVINCING, MOST_RETRIES = 0.3, 0.62, 4
"""A few cells of less than the first confidence are tried at other scales, and taken from one that has the second."""
OTHER_SCALES = (3.0, 8.0, 1 / 3)
SAME = 0.8
"""A cell that covers this share of one at a coarser scale is that cell."""
LARGE, UNEXPLAINED = 5.0, 0.3
"""A cell of a coarser scale counts from this half width, if the usual scale has less confidence over it."""


class CellModel:
    """An image with its calibration. The appearance is the ray model's if that holds, and otherwise the network's."""

    def __init__(self, image: CellImage, calibration: Calibration) -> None:
        self.image, self.calibration = image.without_surround() if calibration.surrounded else image, calibration
        self._found_large: list[Instances] | None = None

    def find(self, progress: Progress) -> np.ndarray:
        """Return a pixel, (z, y, x), in each cell."""
        image, calibration = self.image, self.calibration
        if calibration.rays is not None:
            normalised = image.normalised(calibration.rays)[1]
            points, _ = side_by_side(lambda: detect(normalised, progress), lambda: self._large(progress))
        else:
            cells = image.found(calibration.view, image.box, lambda: progress(0, "Finding the cells"))
            least = INSTANCES.least_confidence if calibration.convincing else SURE
            kept = cells.confidence >= least
            if calibration.mixed:
                contrasts = image.contrasts(cells) * (1 if calibration.polarity == "bright" else -1)
                kept &= contrasts > -contrasts.max(initial=0) / 2
            voxels = cells.middles()[kept]
            points = cells.maps.grid.middles(voxels)
        start = boxes.corner(image.box)
        points = np.unique(np.clip(points, start, start + boxes.extent(image.box) - 1), axis=0)
        for large in self._large(progress):
            points = points[large.owners[0][*large.maps.grid.containing(points).T] == 0]
            points = np.unique(np.r_[points, large.maps.grid.middles(large.middles())], axis=0)
        return points[~image.is_outside(points)]

    def _large(self, progress: Progress) -> list[Instances]:
        """Return the cells of a plane that show only at each coarser scale. They are sought once."""
        if self._found_large is None:
            self._found_large = self._seek_large(lambda: progress(0, "Reading the cells"))
        return self._found_large

    def _seek_large(self, check_cancelled: Callable[[], None]) -> list[Instances]:
        image, view, extent = self.image, self.calibration.view, boxes.extent(self.image.box)
        if extent[0] > 1 or image.classifier is not None:
            return []
        steps = [view.step * zoom for zoom in OTHER_SCALES if zoom > 1]
        side = min(np.multiply(extent, image.pixel)[1:])
        found = (
            self._unexplained(replace(view, step=step), check_cancelled) for step in steps if SMALLEST * step <= side
        )
        return [cells for cells in found if cells.count]

    def _unexplained(self, coarse: View, check_cancelled: Callable[[], None]) -> Instances:
        """Return the sure cells of a coarse view that are no clumps of the usual cells, nor wells that hold any."""
        image, view = self.image, self.calibration.view
        cells = image.found(coarse, image.box, check_cancelled)
        kept, grid = (cells.confidence >= SURE) & (cells.half_width >= LARGE), cells.maps.grid
        places = ndimage.find_objects(cells.owners[0], cells.count) if kept.any() else []
        for i in np.flatnonzero(kept):
            usual = image.found(view, self._window(grid.pixels(places[i]), view.step * CONTEXT / 4))
            inner = regridded(cells.owners[0], grid, usual.maps.grid, boxes.whole(usual.inside.shape)) == i + 1
            beneath = usual.owners[0][inner]
            shared = np.bincount(beneath, minlength=usual.count + 1)[1:]
            # Polygons cannot grow so large, so under the ray model this same cell explains nothing at the usual scale.
            sure = usual.confidence * ((self.calibration.rays is None) | (shared < SAME * len(beneath)))
            kept[i] = np.r_[0, sure][beneath].mean() < UNEXPLAINED and (shared > usual.volume / 2) @ sure**3 < 0.5
        return cells.only(kept)

    def outline(self, task: CellTask, progress: Progress) -> tuple[list[CellOutline], float]:
        """Return the cells of a task, and their energy."""
        task = self._within_specimen(task)
        sketches, _ = side_by_side(lambda: self.sketch(task, within(progress, 0, 0.5)), lambda: self._large(progress))
        outlines, energy = outline_cells(task, sketches, progress)
        doubtful = np.argsort(sketches.confidence, kind="stable")[:MOST_RETRIES]
        # The ray model's outlines mirror with the image and the network's do not, so any that it sees are kept.
        failed = sketches.confidence < DOUBTFUL if self.calibration.rays is None else sketches.empty
        odd = {*doubtful[failed[doubtful]].tolist(), *self._alone_in_large(task, progress)}
        for i in sorted(odd) if task.weights.elliptical else ():
            outlines[i] = self._retried(task, i, progress) or outlines[i]
        return outlines, energy

    def sketch(self, task: CellTask, progress: Progress) -> Sketches:
        if self.calibration.rays is None:
            return self._from_maps(task, self.calibration.view, progress)
        grid, image = self.image.normalised(self.calibration.rays)
        seeds = [prior.seeds for prior in task.priors]
        return PolygonSketches(image, grid, fit_from_seeds(image, seeds, task.fixed, task.forbidden, progress))

    def _alone_in_large(self, task: CellTask, progress: Progress) -> list[int]:
        """Return the cells whose seed is the only one in a cell of a coarser scale."""
        firsts = np.array([seeds[0] for seeds in (*(prior.seeds for prior in task.priors), *task.fixed_seeds)])
        alone = np.zeros(len(firsts), bool)
        for large in self._large(progress):
            labels = large.owners[0][*large.maps.grid.containing(firsts).T]
            alone |= (labels > 0) & (np.bincount(labels)[labels] == 1)
        return np.flatnonzero(alone[: len(task.priors)]).tolist()

    def _within_specimen(self, task: CellTask) -> CellTask:
        outside = self.image.outside
        if outside is None:
            return task
        return replace(task, forbidden=outside if task.forbidden is None else outside | task.forbidden)

    def _from_maps(self, task: CellTask, view: View, progress: Progress) -> MapSketches:
        """Sketch the cells in a window round them, so that a click costs the same in an image of any size."""
        zoom, moving = view.step / self.calibration.view.step, [prior.seeds for prior in task.priors]
        # In a volume a margin costs far more, and seeds are not shown to the network.
        context = CONTEXT * view.step * (1 if min(task.grid.shape) == 1 else 0.4)
        box = self._window(
            boxes.around_points(np.concatenate(moving)), max(1.5 * zoom * self.calibration.length, context)
        )
        seeds = [*moving, *(own[held] for own in task.fixed_seeds if (held := boxes.holds(box, own)).any())]
        shown = np.concatenate([_thinned(own, self.image.pixel) for own in seeds])
        maps = self.image.maps(view, box, shown, lambda: progress(0, "Reading the cells"))
        voxels = [maps.grid.containing(own) if len(own) == 1 else maps.grid.voxels(own) for own in seeds]
        cells = seeded_cells(maps, voxels)
        confidence = cells.confidence
        if min(maps.grid.shape) == 1:
            # The network believes any seed, so half of the confidence is that with which it saw the cell unprompted.
            confidence = (confidence + cells.support(self.image.found(view, box))) / 2
        return MapSketches(task, cells, confidence, zoom * self.calibration.diameter / 2)

    def _window(self, tight: Box, margin: float) -> Box:
        shape = self.image.channels.shape[1:]
        box = boxes.grown(tight, np.ceil(margin / np.array(self.image.pixel)), shape)
        return boxes.enclosing([boxes.shared(box, self.image.box), tight])

    def _retried(self, task: CellTask, cell: int, progress: Progress) -> CellOutline | None:
        """Return a cell as the network sees it at another scale, if one is convincing: it may be of an odd size."""
        view, others = self.calibration.view, [p.seeds for i, p in enumerate(task.priors) if i != cell]
        alone = replace(task, priors=[task.priors[cell]], fixed_seeds=[*task.fixed_seeds, *others])
        span = max(np.multiply(task.grid.shape, task.grid.pixel))
        for step in view.step * np.array(OTHER_SCALES):
            if FINEST * task.grid.finest <= step <= span / SMALLEST:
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
