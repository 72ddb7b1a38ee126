"""Solving objects in one scan."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.points import among, as_3d, without
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.appearance.probability_map import ProbabilityMap
from napari_kconvex.models.objects.confidence import confidence, doubtful_places
from napari_kconvex.models.objects.cues import Belief
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.fit import fit_object_model
from napari_kconvex.models.objects.marks import NO_POINTS, Marks
from napari_kconvex.models.objects.parts import added_seeds, central_seed
from napari_kconvex.models.objects.search import Found, Search
from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.progress import Progress, silent, ticking, within
from napari_kconvex.prompts import Correction, Prompts
from napari_kconvex.results.patching import beside, confined, flat_patch
from napari_kconvex.results.segmentation import Part, Segmentation, outline_3d
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Solution, Task
from napari_kconvex.solver.priors import prior_class
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.workflows.corrections import Corrector
from napari_kconvex.workflows.inputs import as_field, as_probability, require_finite, with_seeds
from napari_kconvex.workflows.object_marks import marks_in, marks_of, require_room
from napari_kconvex.workflows.segmenter import Memo

DEFAULT_SMOOTHNESS = 1.0
MAX_PARTS = 100
DOUBTFUL_PLACES = 8


@dataclass(frozen=True, eq=False)
class Located:
    """What was `found` from some `prompts`. Of their strokes, those in `lassos` were taken as loops."""

    prompts: Prompts
    marks: Marks
    lassos: frozenset[int]
    found: Found
    models: dict[tuple[str, tuple[int, ...]], ObjectModel] = field(default_factory=dict)


class ObjectSegmenter:
    """Solves objects in one scan. It keeps what it found from the last few prompts, which changes no result.

    `probability` is another tool's map, from 0 to 1 and of the scan's shape, to use as the appearance.
    """

    replays = True
    """As a seed, a dab would bend its part's field or shadow all behind it."""

    def __init__(self, scan: Scan, probability: Any = None) -> None:
        self.scan, self.ndim = scan, len(scan.shape)
        self._given = None if probability is None else _probability_map(probability, scan)
        self._recent: deque[Located] = deque(maxlen=3)

    @cached_property
    def sampler(self) -> Sampler:
        if isinstance(self.scan.data, np.ndarray):
            require_finite(self.scan.data)
        return Sampler(partial(_read, self.scan), self.scan.solid_shape, self.scan.solid_spacing)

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
        corrector = Corrector(self, self.basis(prompts, prompts, result, locked, new_id), memo)
        if not correction.include:
            return corrector.exclude(result, correction.points, progress, locked=locked)
        part = correction.part if correction.part in result.ids else None
        return corrector.include(result, correction.points, part, progress, locked=locked, new_id=new_id)

    def doubt(self, result: Segmentation, prompts: Prompts) -> np.ndarray:
        """Return a few pixels, (n, ndim), at which correcting one object's `result` would help most, best first."""
        if not result.parts:
            return NO_POINTS[:, -self.ndim :]
        places = doubtful_places(
            self.sampler, marks_in(result, prompts, self.sampler), outline_3d(result.parts), DOUBTFUL_PLACES
        )
        return places[:, -self.ndim :]

    @staticmethod
    def smoothness(settings: Settings) -> float:
        return DEFAULT_SMOOTHNESS if settings.smoothness is None else settings.smoothness

    def solve(
        self,
        prompts: Prompts,
        settings: Settings,
        progress: Progress = silent,
        *,
        name: str = "object",
        previous: Segmentation | None = None,
        locked: frozenset[int] = frozenset(),
        next_id: int = 1,
    ) -> Segmentation:
        """See `Segmenter.solve`."""
        if not (prompts.strokes or len(prompts.around)):
            raise InputError("There are no seeds; click or draw a stroke inside the object, or draw a loop round it.")
        if len(prompts.strokes) > MAX_PARTS:
            raise InputError(
                f"There are {len(prompts.strokes)} seeds, and an object has at most {MAX_PARTS} parts; give the pixels "
                "of a stroke one label, or use `segment_cells` for many things."
            )
        kept = [part for part in previous.parts if part.id in locked] if previous else []
        located = self.located(prompts, within(progress, 0, 0.2))
        model = self.model(prompts, settings)
        if kept:
            model = replace(model, covered=outline_3d(kept))
        free_ids = count(max(next_id, 1 + max([0, *prompts.strokes, *locked])))
        priors = self._moving_priors(located, model, settings, {part.id for part in kept}, free_ids)
        parts, energy, notes = list(kept), previous.energy if previous else None, tuple[str, ...]()
        if priors:
            models = _intensity_models(located, settings)
            task = Task(
                self.sampler.shape,
                self.ndim,
                list(priors.values()),
                [models.get(part_id, 0) for part_id in priors],
                as_3d(prompts.background),
                partial(model.energy_on, smoothness=self.smoothness(settings)),
                settings.model,
                settings.engine,
                settings.connected and not kept,
                list(priors),
            )
            solution = solve(task, model.pyramid(task.priors, settings.exact), within(progress, 0.2, 1))
            energy, notes = solution.energy, (*solution.notes, *_doubts(solution, task, alone=not kept))
            for (part_id, prior), patch in zip(priors.items(), solution.patches(), strict=True):
                part = Part(part_id, *flat_patch(patch, self.ndim), prior.seeds[:, -self.ndim :], name, prior=prior)
                parts.append(beside(confined(part, prompts), kept, settings))
        sure = confidence(located.found, model, outline_3d(parts))
        progress(1, "Done")
        scan, ordered = self.scan, tuple(replace(p, confidence=sure) for p in sorted(parts, key=lambda part: part.id))
        return Segmentation(
            ordered, scan.shape, scan.geometry, "object", settings, energy, prompts.background, notes, scan
        )

    def model(self, prompts: Prompts, settings: Settings, progress: Progress = silent) -> ObjectModel:
        """Return the model of the object that the prompts' strokes or loops point to."""
        located, weights = self.located(prompts, progress), PRESETS[settings.energy]
        numbers = _intensity_models(located, settings)
        if (key := (settings.energy, tuple(numbers.values()))) not in located.models:
            strokes: list[list[np.ndarray]] = [[] for _ in range(1 + max(numbers.values(), default=0))]
            for part_id, number in numbers.items():
                if not weights.learnt or settings.of_part(part_id).own_intensity:
                    strokes[number].append(as_3d(prompts.strokes[part_id]))
            belief = located.found.belief
            located.models[key] = fit_object_model(self.sampler, located.marks, belief, weights, strokes, self._given)
        return located.models[key]

    def priors(self, prompts: Prompts, settings: Settings) -> dict[int, ShapePrior]:
        """Return the prior of each stroke's part, in (z, y, x)."""
        return {
            part_id: self.prior(part_id, as_3d(points), settings, partial(self.model, prompts, settings))
            for part_id, points in prompts.strokes.items()
        }

    def prior(
        self, part_id: int, seeds: np.ndarray, settings: Settings, model: Callable[[], ObjectModel]
    ) -> ShapePrior:
        """Return the prior of a part that grows from `seeds`, (n, 3). `model` returns its object's model."""
        own = settings.of_part(part_id)
        kind = prior_class(own.prior or settings.prior)
        guide = (model().grid, model().posterior) if kind.needs_guide else None
        theta = PRESETS[settings.energy].theta if own.theta is None else own.theta
        return kind(seeds, theta, as_field(own.field, self.scan.shape, part_id), guide)

    def _moving_priors(
        self, located: Located, model: ObjectModel, settings: Settings, locked: set[int], free_ids: Iterator[int]
    ) -> dict[int, ShapePrior]:
        """Return the prior of each stroke's or lasso's part, or of a lone loop's, and of any parts that are added."""

        def prior(part_id: int, seeds: np.ndarray) -> ShapePrior:
            return self.prior(part_id, seeds, settings, lambda: model)

        strokes, loops = located.prompts.strokes, iter(located.marks.loops)
        seeds = {i: central_seed(model, next(loops)) if i in located.lassos else as_3d(s) for i, s in strokes.items()}
        if seeds.keys() <= locked and (loop := next(loops, None)) is not None:
            seed = central_seed(model, loop)
            seeds |= {} if model.covered and patches.covers(model.covered, seed).all() else {next(free_ids): seed}
        priors = {part_id: prior(part_id, own) for part_id, own in seeds.items() if part_id not in locked}
        if adds_parts(settings):
            more = added_seeds(model, list(priors.values()), partial(prior, 0))
            priors |= {part_id: prior(0, seed) for seed, part_id in zip(more, free_ids, strict=False)}
        return priors

    def located(self, prompts: Prompts, progress: Progress = silent) -> Located:
        """Return what the network finds from the prompts."""
        for located in tuple(self._recent):
            if prompts.same_basis(located.prompts) and _same_others(prompts, located.prompts):
                return located
        (marks, lassos), given = marks_of(prompts, self.sampler), self._given
        require_room(marks)
        search = Search(self.sampler, marks, ticking(progress, "Finding the object"))
        if given is not None:
            search = replace(search, predict=lambda sampler, grid, *_: Belief(grid, given.odds_on(grid)))
        found = search.run()
        if given is None and not np.ptp(self.sampler.relative_means(found.belief.grid), axis=(1, 2, 3)).any():
            raise InputError(
                "The image is constant round the seeds, so there is no outline to find; "
                "draw a longer stroke or a lasso round the object, or check the image."
            )
        self._recent.append(located := Located(prompts, marks, lassos, found))
        return located


def adds_parts(settings: Settings) -> bool:
    """Return whether parts are added as needed. They are not if the user has said what shape the parts must have."""
    chosen = any(own.prior or own.theta is not None or own.field is not None for own in settings.parts.values())
    return not chosen and (settings.prior, settings.theta, settings.energy) == ("hedgehog", None, "tuned")


def _same_others(a: Prompts, b: Prompts) -> bool:
    return len(a.others) == len(b.others) and all(
        own[0] == other[0] and np.array_equal(own[1], other[1]) for own, other in zip(a.others, b.others, strict=True)
    )


def _probability_map(probability: Any, scan: Scan) -> ProbabilityMap:
    values = as_probability(probability, scan.shape).reshape(scan.solid_shape)
    return ProbabilityMap(Sampler(lambda box: values[box][None], scan.solid_shape, scan.solid_spacing))


def _read(scan: Scan, box: Box) -> np.ndarray:
    pixels = scan.channels(box[-len(scan.shape) :])
    require_finite(pixels)
    return pixels if len(scan.shape) == 3 else pixels[:, None]


def _doubts(solution: Solution, task: Task, alone: bool) -> list[str]:
    """Say why a result is next to nothing, or next to everything."""
    size = np.count_nonzero(solution.union())
    if alone and size <= max(2 * sum(len(prior.seeds) for prior in task.priors), 4**task.ndim):
        return ["The object is hardly larger than its seeds; draw longer strokes, lower smoothness or raise theta."]
    if size > 0.98 * math.prod(task.shape):
        return ["No outline was found, so the object fills the image; mark some background."]
    return []


def _intensity_models(located: Located, settings: Settings) -> Mapping[int, int]:
    """Number the intensity models from 0, and return that of each stroke's part."""
    ids = [part_id for part_id in located.prompts.strokes if part_id not in located.lassos]
    owners = [part_id if settings.of_part(part_id).own_intensity else 0 for part_id in ids]
    return dict(zip(ids, np.unique(owners, return_inverse=True)[1].tolist(), strict=True))
