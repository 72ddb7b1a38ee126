"""Solving objects in one scan."""

import math
from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.morphology import eroded
from napari_kconvex.imageops.points import among, as_3d, same, without
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.roi import fit_object_model, pyramid
from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.progress import Progress, silent, ticking, within
from napari_kconvex.prompts import Correction, Prompts
from napari_kconvex.results.patching import beside, confined, flat_patch
from napari_kconvex.results.segmentation import Part, Segmentation, union_over
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Solution, Task
from napari_kconvex.solver.priors import prior_class
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.workflows.corrections import Corrector
from napari_kconvex.workflows.inputs import as_field, require_finite, with_seeds
from napari_kconvex.workflows.segmenter import Memo

DEFAULT_SMOOTHNESS = 1.0
MAX_PARTS = 100


class ObjectSegmenter:
    """Solves objects in one scan. It keeps the evidence of the last few seeds, which changes no result."""

    replays = True
    """As a seed, a dab would bend its part's field or shadow all behind it."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.ndim = scan, len(scan.shape)
        self._picture = Sampler(partial(_read, scan), scan.solid_shape, scan.solid_spacing)
        self._surveyed: deque[tuple[list[np.ndarray], list[int], ObjectModel]] = deque(maxlen=3)

    def basis(
        self, prompts: Prompts, before: Prompts, result: Segmentation, locked: frozenset[int], next_id: int
    ) -> Prompts:
        """Return the strokes and locked parts, or failing those the first inclusion, as seeds."""
        kept = {part.id: part.seeds for part in result.parts if part.id in locked and len(part.seeds)}
        first = next((c.points for c in prompts.corrections if c.include), None)
        if first is not None and not (kept or prompts.strokes or prompts.masks or len(prompts.around)):
            born = (
                part.id for part in result.parts if part.id not in before.strokes and among(first, part.seeds).any()
            )
            kept = {next(born, next_id): first}
        return with_seeds(prompts, kept | prompts.strokes, without(prompts.background, prompts.gathered(kept.values())))

    def correct(
        self,
        result: Segmentation,
        correction: Correction,
        prompts: Prompts,
        progress: Progress,
        *,
        locked: frozenset[int],
        new_id: int,
        memo: Memo,
    ) -> Segmentation:
        """See `Segmenter.correct`."""
        basis = self.basis(prompts, prompts, result, locked, new_id)
        corrector = Corrector(self, basis if basis.strokes else replace(basis, strokes={new_id: _core(result)}), memo)
        if not correction.include:
            return corrector.exclude(result, correction.points, progress, locked=locked)
        part = correction.part if correction.part in result.ids else None
        return corrector.include(result, correction.points, part, progress, locked=locked, new_id=new_id)

    @staticmethod
    def smoothness(settings: Settings) -> float:
        return DEFAULT_SMOOTHNESS if settings.smoothness is None else settings.smoothness

    def solve(
        self,
        seeds: Prompts,
        settings: Settings,
        progress: Progress = silent,
        *,
        name: str = "object",
        previous: Segmentation | None = None,
        locked: frozenset[int] = frozenset(),
        next_id: int = 1,
    ) -> Segmentation:
        """Return the best parts for the seeds. Those that are `locked` stay as they are in `previous`."""
        if not seeds.strokes:
            raise InputError("There are no seeds; draw a stroke or click a point inside the object.")
        if len(seeds.strokes) > MAX_PARTS:
            raise InputError(
                f"There are {len(seeds.strokes)} seeds, and an object has at most {MAX_PARTS} parts; give the pixels "
                "of a stroke one label, or use `segment_cells` for many things."
            )
        kept = [part for part in previous.parts if part.id in locked] if previous else []
        evidence = self.evidence(seeds, settings, within(progress, 0, 0.2))
        priors, models = self.priors(seeds, settings), dict(zip(seeds.strokes, _models(seeds, settings), strict=True))
        moving = [part_id for part_id in priors if part_id not in {part.id for part in kept}]
        weights = PRESETS[settings.energy]
        grids = pyramid(
            evidence, as_3d(np.concatenate(list(seeds.strokes.values()))), weights.whole_window, settings.exact
        )
        if kept:
            evidence = replace(evidence, covered=(grids[0].box, union_over(kept, grids[0].box)))
        parts, energy, notes = list(kept), previous.energy if previous else None, tuple[str, ...]()
        if moving:
            task = Task(
                self._picture.shape,
                self.ndim,
                [priors[part_id] for part_id in moving],
                [models[part_id] for part_id in moving],
                as_3d(seeds.background),
                partial(evidence.energy_on, smoothness=self.smoothness(settings), weights=weights),
                settings.model,
                settings.engine,
                settings.connected and not kept,
                moving,
            )
            outcome = solve(task, grids, within(progress, 0.2, 1))
            energy, notes = outcome.energy, (*outcome.notes, *_doubts(outcome, task, alone=not kept))
            for part_id, patch in zip(moving, outcome.patches(), strict=True):
                part = Part(part_id, *flat_patch(patch, self.ndim), seeds.strokes[part_id], name, prior=priors[part_id])
                parts.append(beside(confined(part, seeds), kept, settings))
        progress(1, "Done")
        scan, ordered = self.scan, tuple(sorted(parts, key=lambda part: part.id))
        return Segmentation(
            ordered, scan.shape, scan.geometry, "object", settings, energy, seeds.background, notes, scan
        )

    def evidence(self, seeds: Prompts, settings: Settings, progress: Progress = silent) -> ObjectModel:
        marks, models = [*seeds.strokes.values(), seeds.background], _models(seeds, settings)
        for their_marks, their_models, evidence in tuple(self._surveyed):
            if their_models == models and all(map(same, marks, their_marks)):
                return evidence
        if not self._surveyed and isinstance(self.scan.data, np.ndarray):
            require_finite(self.scan.data)
        *strokes, background = map(as_3d, marks)
        evidence = fit_object_model(
            self._picture, strokes, models, background, ticking(progress, "Measuring the object")
        )
        self._surveyed.append((marks, models, evidence))
        return evidence

    def priors(self, seeds: Prompts, settings: Settings) -> dict[int, ShapePrior]:
        """Return each part's prior, in (z, y, x)."""
        return {part_id: self.prior(part_id, points, settings, seeds) for part_id, points in seeds.strokes.items()}

    def prior(self, part_id: int, points: np.ndarray, settings: Settings, seeds: Prompts) -> ShapePrior:
        """Return the prior of a part that grows from `points`, in an object with `seeds`."""
        own, guide = settings.of_part(part_id), None
        if (kind := prior_class(own.prior or settings.prior)).needs_guide:
            evidence = self.evidence(seeds, settings)
            guide = evidence.grid, evidence.posterior
        usual = PRESETS[settings.energy].theta
        field = as_field(own.field, self.scan.shape, part_id)
        return kind(as_3d(points), usual if own.theta is None else own.theta, field, guide)


def _core(result: Segmentation) -> np.ndarray:
    """Return some hundred pixels that lie deep inside a result, to stand in for strokes."""
    box, mask = patches.union(part.pixels for part in result.parts)
    for _ in range(3):
        mask = inner if (inner := eroded(np.pad(mask, 1))[(slice(1, -1),) * mask.ndim]).any() else mask
    pixels = patches.pixels((box, mask))
    return pixels[:: -(-len(pixels) // 500)]


def _read(scan: Scan, box: Box) -> np.ndarray:
    pixels = scan.channels(box[-len(scan.shape) :])
    require_finite(pixels)
    return pixels if len(scan.shape) == 3 else pixels[:, None]


def _doubts(outcome: Solution, task: Task, alone: bool) -> list[str]:
    """Say why a result is next to nothing, or next to everything."""
    size = np.count_nonzero(outcome.union())
    if alone and size < 2 * sum(len(prior.seeds) for prior in task.priors):
        return ["The object is hardly larger than its seeds; draw longer strokes, lower smoothness or raise theta."]
    if size > 0.98 * math.prod(task.shape):
        return ["No outline was found, so the object fills the image; mark some background."]
    return []


def _models(seeds: Prompts, settings: Settings) -> list[int]:
    """Number the intensity models from 0, and return each part's."""
    owners = [part_id if settings.of_part(part_id).own_intensity else 0 for part_id in seeds.strokes]
    return np.unique(owners, return_inverse=True)[1].tolist()
