"""Segmenting one object, such as a liver, from a few strokes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.grids import Grid
from napari_kconvex.solver.intensity.evidence import Evidence
from napari_kconvex.solver.intensity.picture import Picture
from napari_kconvex.solver.moves.levels import Task, solve
from napari_kconvex.solver.priors.prior import Prior
from napari_kconvex.workflows.inputs import Seeds, as_scan, as_seeds, as_settings, require_finite
from napari_kconvex.workflows.survey import extent_of, survey

DEFAULT_THETA, DEFAULT_SMOOTHNESS = 60.0, 1.0
PAPER_THETA = 20.0
MAX_PARTS = 200


def segment(
    image: Any,
    seeds: Any,
    background: Any = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    units: str | None = None,
    name: str = "object",
    progress: Progress = silent,
) -> Segmentation:
    """Outline one object as the union of parts, one a seed."""
    scan = as_scan(image, spacing, channel_axis, units, like=seeds)
    checked = as_seeds(seeds, background, scan.shape)
    return ObjectEditor(scan).solve(checked, as_settings(settings), progress or silent, name=name)


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, on a tiny problem."""
    image = np.zeros((24, 24), np.uint8)
    image[6:18, 6:18] = 1
    segment(image, [[10, 10], [13, 13]], [[1, 1]])


def _solid(points: np.ndarray) -> np.ndarray:
    return np.pad(points, ((0, 0), (3 - points.shape[1], 0)))


class ObjectEditor:
    """Solves and corrects objects in one scan."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        missing = 3 - len(scan.shape)
        self.picture = Picture(self._read, (1,) * missing + scan.shape, (min(scan.spacing),) * missing + scan.spacing)
        self._gathered: tuple[object, Evidence] | None = None

    def _read(self, box: Box) -> np.ndarray:
        pixels = self.scan.channels(box[-len(self.scan.shape) :])
        require_finite(pixels)
        return pixels if pixels.ndim == 4 else pixels[:, None]

    def evidence(self, seeds: Seeds, settings: Settings, progress: Progress = silent) -> Evidence:
        strokes, background = [_solid(points) for points in seeds.parts.values()], _solid(seeds.background)
        models = _models(seeds, settings)
        key = ([points.tobytes() for points in (*strokes, background)], models)
        if self._gathered is None or self._gathered[0] != key:
            evidence = survey(self.picture, strokes, models, background, lambda: progress(0, "Measuring the object"))
            self._gathered = key, evidence
        return self._gathered[1]

    def priors(self, seeds: Seeds, settings: Settings) -> dict[int, Prior]:
        """Return each part's prior, in (z, y, x)."""
        priors = {}
        for part_id, points in seeds.parts.items():
            own = settings.of_part(part_id)
            assert own.prior is not None
            theta = own.theta if own.theta is not None else PAPER_THETA if settings.energy == "paper" else DEFAULT_THETA
            guide = None
            if own.prior == "geodesic":
                evidence = self.evidence(seeds, settings)
                guide = evidence.grid, evidence.posterior()
            priors[part_id] = Prior(_solid(points), own.prior, theta, self._field(own.field, part_id), guide)
        return priors

    def _field(self, field: Any, part_id: int) -> np.ndarray | None:
        if field is None:
            return None
        field, shape = np.asarray(field), self.scan.shape
        if field.shape != (len(shape), *shape) or field.dtype.kind not in "uif" or not np.isfinite(field).all():
            raise InputError(f"The field of part {part_id} must be finite numbers of shape {(len(shape), *shape)}.")
        return field if len(shape) == 3 else np.concatenate([np.zeros((1, *shape)), field])[:, None]

    def solve(
        self,
        seeds: Seeds,
        settings: Settings,
        progress: Progress = silent,
        *,
        name: str = "object",
        previous: Segmentation | None = None,
        locked: frozenset[int] = frozenset(),
    ) -> Segmentation:
        if not seeds.parts:
            raise InputError("There are no seeds; draw a stroke or click a point inside the object.")
        evidence = self.evidence(seeds, settings, within(progress, 0, 0.3))
        smoothness = DEFAULT_SMOOTHNESS if settings.smoothness is None else settings.smoothness
        task = Task(
            self.picture.shape,
            list(self.priors(seeds, settings).values()),
            _models(seeds, settings),
            _solid(seeds.background),
            partial(evidence.energy_on, smoothness=smoothness, plain=settings.energy == "paper"),
            settings.model,
            settings.engine,
            settings.connected,
            list(seeds.parts),
            len(self.scan.shape),
        )
        outcome = solve(
            task,
            _ladder(evidence, np.concatenate([prior.seeds for prior in task.priors]), settings),
            within(progress, 0.3, 1),
        )
        ndim = len(self.scan.shape)
        parts = tuple(
            Part(
                i,
                boxes.shifted(box, outcome.grid.box)[-ndim:],
                patch if ndim == 3 else patch[0],
                points,
                name,
                prior=prior,
            )
            for (i, points), (box, patch), prior in zip(seeds.parts.items(), outcome.parts, task.priors, strict=True)
        )
        progress(1, "Done")
        scan = self.scan
        return Segmentation(
            parts, scan.shape, scan.geometry, "object", settings, outcome.energy, seeds.background, outcome.notes, scan
        )

    def include(
        self,
        result: Segmentation,
        points: np.ndarray,
        part: int | None = None,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
        new_id: int | None = None,
    ) -> Segmentation:
        from napari_kconvex.workflows.inputs import seeds_of

        seeds = seeds_of(result)
        part = part or new_id or max(result.ids) + 1
        parts = {**seeds.parts, part: np.concatenate([seeds.parts.get(part, points[:0]), points])}
        return self.solve(replace(seeds, parts=parts), result.settings, progress, name=result.parts[0].object)

    def exclude(
        self,
        result: Segmentation,
        points: np.ndarray,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
    ) -> Segmentation:
        from napari_kconvex.workflows.inputs import seeds_of

        seeds = seeds_of(result)
        seeds = replace(seeds, background=np.concatenate([seeds.background, points]))
        return self.solve(seeds, result.settings, progress, name=result.parts[0].object)


def _models(seeds: Seeds, settings: Settings) -> list[int]:
    """Number the intensity models from 0, and return each part's."""
    owners = [part_id if settings.of_part(part_id).own_intensity else 0 for part_id in seeds.parts]
    return np.unique(owners, return_inverse=True)[1].tolist()


def _ladder(evidence: Evidence, seeds: np.ndarray, settings: Settings) -> list[Grid]:
    """Return the grids to solve on, coarsest first. They cover all that can gain anything, and a margin."""
    box, ndim = evidence.grid.box, evidence.grid.ndim
    size = min(evidence.grid.spacing[-ndim:])
    if settings.energy == "tuned":
        box = boxes.enclosing([extent_of(evidence.gain() > 0, evidence.grid), boxes.around_points(seeds)])
    # The parts cannot take the outermost cell of the coarsest grid, or in 2D the outermost three.
    native = evidence.picture.grid(box, (4 if ndim == 3 else 9) * size)
    if settings.exact:
        return [native]
    grids = [native.coarsened(2 * size), native.coarsened(size)]
    while (size := size / 2) > 1.5 * min(native.pixel):
        grids.append(native.coarsened(size))
    return list({grid.shape: grid for grid in (*grids, native)}.values())
