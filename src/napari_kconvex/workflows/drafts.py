"""One object of a session, and how its result catches up with its marks at the least cost."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_kconvex.progress import Progress, within
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cells import CellEditor
from napari_kconvex.workflows.inputs import Seeds, as_seeds
from napari_kconvex.workflows.marks import (
    ANY_PART,
    OUTSIDE,
    Correction,
    Marks,
    among,
    joined,
    same,
    same_groups,
    without,
)
from napari_kconvex.workflows.object_editor import ObjectEditor

Editor = ObjectEditor | CellEditor


@dataclass(frozen=True, eq=False)
class Draft:
    """What the user wants of one object, or of all the cells, and the result so far.

    Attributes
    ----------
    key
        A number that stays when the name changes, and that no later object gets.
    labels
        By part id, the label of a stroke that was drawn with a label whose id was taken.
    solved_marks, solved_settings
        What `result` was made from. Without the settings, it has to be made again.
    """

    key: int
    name: str
    marks: Marks
    settings: Settings
    result: Segmentation
    solved_marks: Marks
    solved_settings: Settings | None = None
    labels: dict[int, int] = field(default_factory=dict)

    @property
    def ids(self) -> set[int]:
        return {*self.marks.strokes, *self.result.ids}

    @property
    def drawn(self) -> dict[int, np.ndarray]:
        """The strokes by label."""
        return {self.labels.get(part_id, part_id): points for part_id, points in self.marks.strokes.items()}

    def lacking(self, ids: set[int]) -> "Draft":
        """Return the draft without some parts, their settings and the corrections that would bring them back."""
        if not ids:
            return self
        gone = [part for part in self.result.parts if part.id in ids]
        marks, solved = (
            m.lacking(ids, m.gathered(part.seeds for part in gone)) for m in (self.marks, self.solved_marks)
        )
        settings = self.settings.replace(parts={i: own for i, own in self.settings.parts.items() if i not in ids})
        # The parts stay in the result, with strokes that the marks lack: that is what makes the next solve drop them.
        solved = replace(solved, strokes=solved.strokes | {part.id: part.seeds for part in gone})
        return replace(self, marks=marks, settings=settings, solved_marks=solved)

    def with_cells(self, found: Segmentation) -> "Draft":
        """Return the draft with a seed for each found cell that is neither outlined nor excluded already."""
        if not self.result.parts and not self.marks.corrections:
            marks = replace(self.marks, strokes={part.id: part.seeds for part in found.parts})
            return replace(
                self, marks=marks, result=found, solved_marks=marks, solved_settings=self.settings, labels={}
            )
        marked = self.marks.gathered([*(part.seeds for part in self.result.parts), self.marks.corrected(inside=False)])
        known = covering(found.parts, marked) if len(marked) else {}
        first = max(self.ids | self.drawn.keys(), default=0) + 1
        new = dict(enumerate((part.seeds for part in found.parts if part.id not in known), first))
        return replace(self, marks=replace(self.marks, strokes=self.marks.strokes | new))

    def is_stale(self, locked: frozenset[int]) -> bool:
        if not self.marks.strokes and not self.marks.corrections and not self.result.parts:
            return False
        return not (alike(self.settings, self.solved_settings) and self._wanted(locked).equals(self.solved_marks))

    def solved(self, editor: Editor, locked: frozenset[int], next_id: int, progress: Progress) -> "Draft":
        """Return the draft with its result up to date. New corrections alone change the result only near them.

        After any other edit an object is solved from its strokes, and its corrections are made again in turn: as seeds,
        a dab would bend its part's field or shadow all behind it. Cells keep theirs as seeds, and so stay local.
        """
        old, new, result = self.solved_marks, self._wanted(locked), self.result
        locked = locked & set(result.ids)
        every = new.gathered(correction.points for correction in new.corrections)
        withdrawn = without(old.gathered(correction.points for correction in old.corrections), every)
        again = bool(len(withdrawn)) or not (
            alike(self.settings, self.solved_settings)
            and same_groups(new.strokes, old.strokes)
            and same(new.background, old.background)
        )
        replay, first = again and result.kind == "object", again / (1 + 0.2 * len(new.corrections))
        if again:
            seeds = self._strokes(new, locked) if replay else self._corrected_seeds(new, withdrawn, locked)
            result = self._anew(editor, seeds, locked, within(progress, 0, first))
        made, steps = old.by_target(), np.linspace(first, 1, len(new.corrections) + 1)
        for correction, start, stop in zip(new.corrections, steps, steps[1:], strict=False):
            fresh = len(without(correction.points, made.get(correction.target, every[:0])))
            if (
                replay or fresh or (again and not _holds(result, correction, locked))
            ) and correction.target not in locked:
                new_id = self._former_id(correction, result) or max(next_id, max(result.ids, default=0) + 1)
                result = self._corrected(editor, result, correction, locked, new_id, within(progress, start, stop))
        return replace(self, result=result, solved_marks=new, solved_settings=self.settings)

    def _anew(self, editor: Editor, seeds: Seeds, locked: frozenset[int], progress: Progress) -> Segmentation:
        if not seeds.parts:
            return replace(
                self.result, parts=(), settings=self.settings, energy=None, background=seeds.background, notes=()
            )
        previous = self.result if self.result.parts else None
        return editor.solve(seeds, self.settings, progress, name=self.name, previous=previous, locked=locked)

    def _former_id(self, correction: Correction, result: Segmentation) -> int | None:
        """Return the id of the part that a correction made last time, if that is free."""
        taken = {*result.ids, *self.marks.strokes, *self.solved_marks.strokes}
        born = (part for part in self.result.parts if part.id not in taken)
        return next((part.id for part in born if among(correction.points, part.seeds).any()), None)

    def _strokes(self, new: Marks, locked: frozenset[int]) -> Seeds:
        kept = {part.id: part.seeds for part in self.result.parts if part.id in locked}
        outside = without(new.background, new.gathered(kept.values()))
        return _checked(kept | new.strokes, outside, self.result.shape)

    def _wanted(self, locked: frozenset[int]) -> Marks:
        """Return the marks, in which a locked part keeps the stroke that it was made from."""
        kept = {i: stroke for i, stroke in self.solved_marks.strokes.items() if i in locked}
        return replace(self.marks, strokes=self.marks.strokes | kept) if kept else self.marks

    def _corrected_seeds(self, new: Marks, withdrawn: np.ndarray, locked: frozenset[int]) -> Seeds:
        """Return the strokes, with what the corrections that still stand have added to them and taken from them."""
        old, nowhere = self.solved_marks, withdrawn[:0]
        included, excluded = (without(old.corrected(inside=kind), withdrawn) for kind in (True, False))
        parts = dict(new.strokes)
        for part in self.result.parts:
            before, now = old.strokes.get(part.id), new.strokes.get(part.id)
            unchanged = before is not None and now is not None and same(before, now)
            if part.id in locked or (unchanged and not len(withdrawn)):
                parts[part.id] = part.seeds
            elif now is not None or before is None:
                added = without(without(part.seeds, nowhere if before is None else before), withdrawn)
                added = without(added, without(new.background, included))
                parts[part.id] = added if now is None else joined(without(now, excluded), added)
        for part_id in parts.keys() - set(self.result.ids):
            parts[part_id] = without(parts[part_id], excluded)
        added = without(nowhere if self.result.background is None else self.result.background, old.background)
        added = without(without(added, withdrawn), new.gathered(parts.values())) if len(excluded) else nowhere
        return _checked(parts, joined(without(new.background, included), added), self.result.shape)

    def _corrected(
        self,
        editor: Editor,
        result: Segmentation,
        correction: Correction,
        locked: frozenset[int],
        new_id: int,
        progress: Progress,
    ) -> Segmentation:
        points = correction.points
        if correction.target == OUTSIDE:
            return editor.exclude(result, points, progress, locked=locked) if result.parts else result
        if not result.parts:
            seeds = Seeds({new_id: points}, without(self.marks.background, points))
            return editor.solve(seeds, self.settings, progress, name=self.name)
        part = correction.target if correction.target in result.ids else None
        return editor.include(result, points, part, progress, locked=locked, new_id=new_id)


def covering(parts: tuple[Part, ...], points: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each part that covers any of the pixels, which ones it covers."""
    low, high = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    found = {}
    for part in parts:
        near = all(s.start <= b and a < s.stop for s, a, b in zip(part.box, low, high, strict=True))
        if near and (covered := part.covers(points)).any():
            found[part.id] = covered
    return found


def _checked(parts: dict[int, np.ndarray], background: np.ndarray, shape: tuple[int, ...]) -> Seeds:
    if among(np.concatenate([background[:0], *parts.values()]), background).any():
        return as_seeds(parts, background, shape)  # which says where
    return Seeds({part_id: parts[part_id] for part_id in sorted(parts) if len(parts[part_id])}, background)


def _holds(result: Segmentation, correction: Correction, locked: frozenset[int]) -> bool:
    found = covering(result.parts, correction.points)
    if correction.target == OUTSIDE:
        return found.keys() <= locked
    if correction.target != ANY_PART and correction.target in result.ids:
        found = {part_id: covered for part_id, covered in found.items() if part_id == correction.target}
    return bool(found) and bool(np.any(list(found.values()), axis=0).all())


def alike(a: Settings, b: Settings | None) -> bool:
    """Compare settings, which may hold vector fields: arrays have no single truth value."""

    def plain(settings: Settings) -> object:
        return settings.model_dump(), {part_id: id(own.field) for part_id, own in settings.parts.items()}

    return a is b or (b is not None and plain(a) == plain(b))
