"""One object of a session: what the user wants of it, and its result so far."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_kconvex.imageops import patches
from napari_kconvex.imageops.points import among, joined
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.cut import Cut
from napari_kconvex.results.segmentation import Colour, Segmentation, covering
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.segmenter import Memo


@dataclass(frozen=True, eq=False)
class ObjectState:
    """What the user wants of one object, or of all the cells, and the result so far.

    Attributes
    ----------
    key
        A number that stays when the name changes, and that no later object gets.
    solved_prompts, solved_settings
        What `result` was made from. Without the settings, it has to be made again.
    labels
        By part id, the label of a stroke that was drawn with a label whose id was taken.
    held
        The parts that were locked at the last solve, and so have edits to catch up with once they are free.
    parent
        The key of the object that always includes this one.
    parent_chosen
        Whether the user chose `parent`. If not, it is the object in which this one is started.
    found
        By id, the seeds that the solver found, as against those that the user gave.
    """

    key: int
    name: str
    prompts: Prompts
    settings: Settings
    result: Segmentation
    solved_prompts: Prompts
    solved_settings: Settings | None = None
    labels: dict[int, int] = field(default_factory=dict)
    held: frozenset[int] = frozenset()
    parent: int | None = None
    parent_chosen: bool = False
    colour: Colour | None = None
    cut: Cut | None = None
    found: dict[int, np.ndarray] = field(default_factory=dict)
    memo: Memo = field(default_factory=dict)

    @property
    def ids(self) -> set[int]:
        return {*self.prompts.ids, *self.result.ids}

    @property
    def drawn(self) -> dict[int, np.ndarray]:
        """The strokes by label."""
        return {self.labels.get(part_id, part_id): points for part_id, points in self.prompts.strokes.items()}

    @property
    def automatic(self) -> list[int]:
        """The ids of the parts that the solver added by itself, or seeded in a loop."""
        made = {*self.prompts.strokes, *self.solved_prompts.strokes, *self.prompts.masks}
        included = self.solved_prompts.corrected(include=True)
        solved = (part for part in self.result.parts if part.id not in made and len(part.seeds))
        return [part.id for part in solved if not among(part.seeds, included).all()]

    def without_parts(self, ids: set[int]) -> "ObjectState":
        """Return the object without some parts, their settings and the prompts that would bring them back."""
        if not ids:
            return self
        gone = [part for part in self.result.parts if part.id in ids]
        seeds = self.prompts.gathered(part.seeds for part in gone)
        prompts, solved = (each.without_parts(ids, seeds) for each in (self.prompts, self.solved_prompts))
        if self.result.kind == "cells":
            marks = prompts.gathered(part.seeds if len(part.seeds) else patches.middle(part.pixels) for part in gone)
            afresh = len(ids) > 1 and ids >= self.ids  # to delete all cells at once is to start again
            prompts = replace(prompts, deleted=seeds[:0] if afresh else joined(prompts.deleted, marks))
        elif not (self.ids - ids) and not prompts.strokes:
            prompts = replace(prompts, around=seeds[:0])
        settings = self.settings.replace(parts={i: own for i, own in self.settings.parts.items() if i not in ids})
        # The parts stay in the result, with strokes that the prompts lack: that makes the next solve drop them.
        solved = replace(solved, strokes=solved.strokes | {part.id: part.seeds for part in gone})
        return replace(self, prompts=prompts, settings=settings, solved_prompts=solved)

    def with_cells(self, found: Segmentation) -> "ObjectState":
        """Return the cells with a seed for each found one that is not outlined, excluded or deleted already."""
        prompts = self.prompts
        if not self.result.parts and prompts.blank and not len(prompts.deleted) and not prompts.erased:
            prompts = replace(prompts, strokes={part.id: part.seeds for part in found.parts})
            solved = replace(self, result=found, solved_prompts=prompts, solved_settings=self.settings)
            return replace(solved, prompts=prompts, labels={}, found=prompts.strokes)
        marks = [*(part.seeds for part in self.result.parts), prompts.corrected(include=False), prompts.deleted]
        known = covering(found.parts, prompts.gathered(marks)).keys()
        given = [part for part in self.result.parts if part.id in prompts.masks]
        fresh = (part.seeds for part in found.parts if part.id not in known and not covering(given, part.seeds))
        new = dict(enumerate(fresh, max(self.ids | self.drawn.keys(), default=0) + 1))
        prompts = replace(prompts, strokes=prompts.strokes | new)
        result = self.result if found.nuclear is None else replace(self.result, nuclear=found.nuclear)
        return replace(self, prompts=prompts, result=result, found=self.found | new)

    def started(self) -> "ObjectState":
        """Return an object that has nothing yet as up to date with its settings, and any other as it is."""
        if not self.prompts.blank or self.result.parts:
            return self
        return replace(self, result=replace(self.result, settings=self.settings), solved_settings=self.settings)

    def is_stale(self, locked: frozenset[int]) -> bool:
        """Return whether there are edits that the result does not show yet."""
        if self.prompts.blank and not self.result.parts:
            return False
        current = alike(self.settings, self.solved_settings) and self.held <= locked
        return not (current and self.wanted(locked).equals(self.solved_prompts))

    def wanted(self, locked: frozenset[int]) -> Prompts:
        """Return the prompts, in which a locked part keeps the stroke that it was made from."""
        kept = {i: stroke for i, stroke in self.solved_prompts.strokes.items() if i in locked}
        return replace(self.prompts, strokes=self.prompts.strokes | kept) if kept else self.prompts


def alike(a: Settings, b: Settings | None) -> bool:
    """Compare settings, which may hold vector fields: arrays have no single truth value."""

    def plain(settings: Settings) -> object:
        return settings.model_dump(), {part_id: id(own.field) for part_id, own in settings.parts.items()}

    return a is b or (b is not None and plain(a) == plain(b))
