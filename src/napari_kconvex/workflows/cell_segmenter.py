"""Solving the cells of one scan, and correcting them one neighbourhood at a time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.points import as_3d, joined, same, without
from napari_kconvex.models.cells.calibration.calibrate import Calibration, estimate
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.model import CellModel
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.prompts import ANY_PART, Correction, Prompts
from napari_kconvex.results.patching import mended
from napari_kconvex.results.segmentation import Segmentation, covering, under
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cell_inputs import cell_image, require_one_appearance
from napari_kconvex.workflows.cell_outlines import Outliner, meeting, noted
from napari_kconvex.workflows.inputs import seeds_of, with_seeds
from napari_kconvex.workflows.segmenter import Memo


@dataclass(frozen=True, eq=False)
class _Reading(Outliner):
    """With the settings and the number of clicks that the model was calibrated from."""

    asked: tuple[object, ...]
    clicks: int


class CellSegmenter:
    """Solves and corrects the cells of one scan.

    Parameters
    ----------
    calibration
        Used in place of an estimate from the scan.
    channels, classifier, probability
        As for `segment_cells`.
    """

    replays = False
    """Corrections become seeds, so that a solve stays local."""

    def __init__(
        self,
        scan: Scan,
        calibration: Calibration | None = None,
        *,
        channels: Any = None,
        classifier: Classifier | None = None,
        probability: Any = None,
    ) -> None:
        require_one_appearance(channels, classifier, probability)
        self._appearance = channels, classifier, probability
        self.scan, self._given = scan, calibration
        self._reading: _Reading | None = None

    @property
    def calibration(self) -> Calibration | None:
        """The last one used, if any."""
        return None if self._reading is None else self._reading.model.calibration

    @cached_property
    def _image(self) -> CellImage:
        return cell_image(self.scan, *self._appearance)

    def calibrate(self, seeds: Prompts, settings: Settings) -> Calibration:
        if self._given is not None:
            if not isinstance(self._given, Calibration) or len(self._given.view.mixing[0]) != len(self._image.channels):
                raise InputError("The calibration is not one of an image with these channels; call `calibrate` again.")
            return self._given
        span, pixel = max(np.multiply(self.scan.shape, self.scan.spacing)), min(self.scan.spacing)
        if settings.diameter is not None and not 2 * pixel <= settings.diameter <= 4 * max(span, 8 * pixel):
            raise InputError(
                f"diameter is {settings.diameter:g}, but a pixel measures {pixel:g} and the image {span:g} "
                f"({self.scan.units}); give it in those units, or leave it unset."
            )
        middles = [_middle(points) for points in seeds.strokes.values()]
        clicks = as_3d(np.array(middles, np.int64).reshape(-1, len(self.scan.shape)))
        return estimate(self._image, clicks, settings)

    def _read(self, seeds: Prompts, settings: Settings) -> _Reading:
        model = CellModel(self._image, self.calibrate(seeds, settings))
        self._reading = _Reading(self.scan, model, _asked(settings), len(seeds.strokes))
        return self._reading

    def _recall(self, seeds: Prompts, settings: Settings) -> _Reading:
        """Return the last reading, unless it rests on other settings, or on a few clicks that have since doubled."""
        last = self._reading
        if last is None or last.asked != _asked(settings):
            return self._read(seeds, settings)
        return self._read(seeds, settings) if 0 < last.clicks <= min(8, len(seeds.strokes) // 2) else last

    def prepare(self, seeds: Prompts, settings: Settings) -> None:
        """Read the image now, as the first correction of cells that were solved elsewhere would."""
        self._recall(seeds, settings)

    def find(self, background: np.ndarray, settings: Settings, progress: Progress = silent) -> dict[int, np.ndarray]:
        """Return one seed pixel for each cell that the image shows, by id, in raster order."""
        points = self._read(Prompts({}, background), settings).model.find(progress)[:, -len(self.scan.shape) :]
        return dict(enumerate(without(points, background)[:, None], 1))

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
        """Outline the seeded cells, or with no seeds find them. Cells of `previous` far from any change are kept."""
        progress(0, "Measuring the image")
        old = {} if previous is None else {part.id: part for part in previous.parts}
        locks = {i: part for i, part in old.items() if i in locked}
        if not seeds.strokes:
            found = self.find(seeds.background, settings, within(progress, 0.1, 0.5))
            fresh = [point for point in found.values() if not covering(locks.values(), point)]
            seeds = replace(seeds, strokes=dict(enumerate(fresh, max(locks, default=0) + 1)))
            # Measured again as from clicks, so that the found seeds give the same cells when they are passed back.
            return self._read(seeds, settings).solve(seeds, settings, locks, {}, within(progress, 0.5, 1))
        if previous is None:
            return self._read(seeds, settings).solve(seeds, settings, {}, {}, within(progress, 0.1, 1))
        last, reading = self._reading, self._recall(seeds, settings)
        kept = locks
        if reading is last and previous.settings.replace(parts={}) == settings.replace(parts={}):
            stirred = self._stirred(previous, seeds, settings, reading)
            kept = {i: part for i, part in old.items() if i in seeds.strokes and i not in stirred} | locks
        return reading.solve(seeds, settings, kept, old, within(progress, 0.1, 1))

    def basis(
        self, prompts: Prompts, before: Prompts, result: Segmentation, locked: frozenset[int], next_id: int
    ) -> Prompts:
        """Return the strokes, with what the corrections that still stand have added to them and taken from them."""
        nowhere = prompts.background[:0]
        withdrawn = without(*(each.gathered(c.points for c in each.corrections) for each in (before, prompts)))
        included = without(before.corrected(include=True), withdrawn)
        excluded = without(before.grouped_corrections().get((False, ANY_PART), nowhere), withdrawn)
        strokes = dict(prompts.strokes)
        for part in result.parts:
            old, new = before.strokes.get(part.id), prompts.strokes.get(part.id)
            if part.id in locked or (old is not None and new is not None and same(old, new) and not len(withdrawn)):
                strokes[part.id] = part.seeds
            elif (new is not None or old is None) and part.id not in prompts.masks:
                added = without(without(part.seeds, nowhere if old is None else old), withdrawn)
                added = without(added, without(prompts.background, included))
                strokes[part.id] = added if new is None else joined(without(new, excluded), added)
        for part_id in strokes.keys() - set(result.ids):
            strokes[part_id] = without(strokes[part_id], excluded)
        added = without(nowhere if result.background is None else result.background, before.background)
        added = without(without(added, withdrawn), prompts.gathered(strokes.values())) if len(excluded) else nowhere
        return with_seeds(prompts, strokes, joined(without(prompts.background, included), added))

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
        """See `Segmenter.correct`. A cell that was given as a mask changes only where the mark is."""
        points, include, named = correction
        part = named if named in result.ids else None
        if include:
            edited = self.include(result, points, part, progress, locked=locked, new_id=new_id)
        else:
            edited = result if named else self.exclude(result, points, None, progress, locked=locked)
        # What is excluded from one cell is no background, so any solve of that cell may take it again.
        for (kind, i), own in prompts.grouped_corrections().items():
            if not kind and i in edited.ids and i not in locked and edited.part(i).covers(own).any():
                edited = self.exclude(edited, own, i, locked=locked)
        parts = (
            mended(result.part(cell.id), cell, points, include) if cell.id in prompts.masks else cell
            for cell in edited.parts
        )
        return replace(edited, parts=tuple(parts))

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
        """Make `points` seeds of cell `part`.

        With none named, a stroke extends the cell that holds most of it; a click, or one outside all, is a new cell.
        """
        if not len(points):
            return result
        old = {cell.id: cell for cell in result.parts}
        if part is None:
            near = covering(old.values(), points) if len(points) > 1 else {}
            held = {i: int(covered.sum()) for i, covered in near.items() if i not in locked}
            part = max(held, key=held.__getitem__) if held else new_id or max(old, default=0) + 1
        if part in locked:
            raise InputError(f"Cell {part} is locked; unlock it to change it.")
        seeds = self._seeds(result)
        own = seeds.strokes.get(part, points[:0])
        parts = {**seeds.strokes, part: joined(own, points)}
        seeds = Prompts(dict(sorted(parts.items())), without(seeds.background, points))
        reading = self._recall(seeds, result.settings)
        stirred = {part} if part in old else set(meeting(old.values(), [reading.around(points)])) - locked
        kept = {i: cell for i, cell in old.items() if i not in stirred}
        return reading.solve(seeds, result.settings, kept, old, progress)

    def exclude(
        self,
        result: Segmentation,
        points: np.ndarray,
        part: int | None = None,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
    ) -> Segmentation:
        """Take `points` out of cell `part`, or of all that are not locked. One that so loses its seeds is removed."""
        if not len(points):
            return result
        old = {cell.id: cell for cell in result.parts}
        if part is None:
            points = points[~under((cell for cell in result.parts if cell.id in locked), points)]
        seeds, hit = self._seeds(result), covering(result.parts if part is None else [old[part]], points)
        parts = {i: without(own, points) if i in hit else own for i, own in seeds.strokes.items()}
        lost = [i for i, own in parts.items() if not len(own)]
        seeds = Prompts({i: own for i, own in parts.items() if len(own)}, np.concatenate([seeds.background, points]))
        kept = {i: cell for i, cell in old.items() if i not in hit}
        edited = self._recall(seeds, result.settings).solve(seeds, result.settings, kept, old, progress)
        notes = (*edited.notes, *noted(lost, "lost its seed to the background, and is removed"))
        return replace(edited, notes=notes, background=edited.background if part is None else result.background)

    def _stirred(self, previous: Segmentation, seeds: Prompts, settings: Settings, reading: _Reading) -> set[int]:
        """Return the cells whose seeds or own settings differ from those of `previous`, and those next to a change."""
        before = seeds_of(previous)
        ids = {*previous.ids, *seeds.strokes} - seeds.masks.keys()
        changed = {i for i in ids if not np.array_equal(before.strokes.get(i, ()), seeds.strokes.get(i, ()))}
        changed.update(_reset(previous.settings, settings))
        places = [part.box for part in previous.parts if part.id in changed]
        places += [reading.around(seeds.strokes[i]) for i in changed if i in seeds.strokes]
        for a, b in ((before.background, seeds.background), (seeds.background, before.background)):
            if len(moved := without(a, b)):
                places.append(boxes.grown(boxes.around_points(moved), 1, self.scan.shape))
        return {*changed, *meeting(previous.parts, places)}

    def _seeds(self, result: Segmentation) -> Prompts:
        """Return the result's seeds. A cell from a file that keeps none gets its most central pixel."""
        seeds = seeds_of(result)
        for part in result.parts:
            if not len(part.seeds) and len(pixels := np.argwhere(part.patch) + boxes.corner(part.box)):
                seeds.strokes[part.id] = _middle(pixels)[None]
        return seeds


def _asked(settings: Settings) -> tuple[object, ...]:
    """Return the settings that a calibration depends on."""
    return settings.polarity, settings.appearance, settings.diameter, settings.energy


def _reset(a: Settings, b: Settings) -> list[int]:
    """Return the ids of the cells whose own settings differ."""
    pairs = {i: (a.of_part(i), b.of_part(i)) for i in {*a.parts, *b.parts}}
    return [i for i, (x, y) in pairs.items() if (x.prior, x.theta) != (y.prior, y.theta) or x.field is not y.field]


def _middle(points: np.ndarray) -> np.ndarray:
    return points[np.argmin(np.square(points - points.mean(axis=0)).sum(axis=1)) if len(points) > 1 else 0]
