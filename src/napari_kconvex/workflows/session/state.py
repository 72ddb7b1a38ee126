"""What a session holds at one moment: its objects, the names of their parts, and which are locked."""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.colours import free_colours, object_colours
from napari_kconvex.results.filters import Filters, unfiltered
from napari_kconvex.results.nesting import with_children
from napari_kconvex.results.segmentation import Object, Part, Segmentation, under
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.segmenter import Segmenter
from napari_kconvex.workflows.session import nesting
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.update import updated


@dataclass(frozen=True, eq=False)
class State:
    """It never changes. `index` is that of the object that is being edited."""

    objects: tuple[ObjectState, ...]
    index: int = 0
    names: dict[int, str] = field(default_factory=dict)
    locked: frozenset[int] = frozenset()
    filters: Filters = field(default_factory=dict)

    @classmethod
    def of(cls, result: Segmentation) -> "State":
        """Return the state that gives a result. If that keeps no prompts, its seeds and seedless parts are those."""
        filters, result = result.filters, unfiltered(result)
        records = result.objects or (Object(result.kind, result.settings),)
        keys, objects = {record.name: key for key, record in enumerate(records)}, []
        colours = object_colours(result)
        for key, record in enumerate(records):
            parts = result.parts_of(record.name)
            prompts = record.prompts or _prompts_of(result, parts)
            own = replace(result, parts=parts, settings=record.settings, records=())
            if len(records) > 1:
                background = prompts.gathered([prompts.background, prompts.corrected(include=False)])
                own = replace(own, energy=None, background=background[~under(parts, background)])
            parent = keys.get(record.parent or "")
            settings = record.settings
            each = ObjectState(key, record.name, prompts, settings, own, prompts, settings, parent=parent)
            objects.append(replace(each, colour=colours.get(record.name), cut=record.cut))
        names = {part.id: part.name for part in result.parts if part.name}
        return cls(tuple(objects), names=names, filters=filters).coloured()

    @property
    def current(self) -> ObjectState:
        return self.objects[self.index]

    @property
    def ids(self) -> set[int]:
        return set().union(*(each.ids for each in self.objects))

    @property
    def free_id(self) -> int:
        """An id that no part has, and no stroke of the current object as its label."""
        return max(self.ids | self.current.drawn.keys(), default=0) + 1

    def same_work(self, other: "State") -> bool:
        """Return whether the two differ at most in what has been solved and in which object is current."""

        def work(state: State) -> object:
            own = ("name", "prompts", "colour", "cut", "parent_chosen")
            objects = [(id(each.settings), *(getattr(each, name) for name in own)) for each in state.objects]
            parents = [each.parent for each in state.objects if each.parent_chosen]
            return objects, parents, state.names, state.locked, state.filters

        return work(self) == work(other)

    def named(self, name: str) -> ObjectState:
        for each in self.objects:
            if each.name == name:
                return each
        raise InputError(f"There is no object '{name}'; there are: {', '.join(each.name for each in self.objects)}.")

    def owner(self, part_id: int) -> ObjectState:
        for each in self.objects:
            if part_id in each.ids:
                return each
        raise InputError(f"There is no part {part_id}; `result.ids` lists those that there are.")

    def with_object(self, new: ObjectState) -> "State":
        """Return the state with a new version of one of its objects."""
        return replace(self, objects=tuple(new if old.key == new.key else old for old in self.objects))

    def with_prompts(self, prompts: Prompts) -> "State":
        return self.with_object(replace(self.current, prompts=prompts))

    def with_part(self, part_id: int, stroke: np.ndarray) -> "State":
        """Return the state whose current object has a stroke for a new part. Its label is its id, if that is free."""
        current = self.current
        label = {part_id: self.free_id} if part_id in current.drawn else {}
        prompts = current.prompts.with_strokes(current.prompts.strokes | {part_id: stroke})
        return self.with_object(replace(current, prompts=prompts, labels=current.labels | label))

    def with_strokes(self, drawn: dict[int, np.ndarray]) -> "State":
        """Return the state whose current object has these strokes, by label. A label is the id unless that is taken."""
        current = self.current
        kept = self.locked & current.solved_prompts.strokes.keys()
        ids = {current.labels.get(part_id, part_id): part_id for part_id in {*current.prompts.strokes, *kept}}
        taken = self.ids
        free = count(max(taken | drawn.keys(), default=0) + 1)
        ids |= {label: next(free) if label in taken else label for label in drawn if label not in ids}
        strokes = {ids[label]: points for label, points in drawn.items()}
        around = current.prompts.around
        current = current.without_parts(current.prompts.strokes.keys() - strokes.keys() - self.locked)
        labels = {part_id: label for label, part_id in ids.items() if label != part_id}
        prompts = replace(current.prompts.with_strokes(strokes), around=around)
        return self.with_object(replace(current, prompts=prompts, labels=labels)).tidied()

    def coloured(self) -> "State":
        """Return the state with a colour of its own for each object that has none."""
        free = free_colours(each.colour for each in self.objects)
        return replace(self, objects=tuple(e if e.colour else replace(e, colour=next(free)) for e in self.objects))

    def tidied(self) -> "State":
        """Return the state without the names and locks of parts that are gone, which a new part must not inherit."""
        ids = self.ids
        return replace(self, names={i: name for i, name in self.names.items() if i in ids}, locked=self.locked & ids)

    def solved(self, segmenter: Segmenter, progress: Progress) -> "State":
        """Return the state with every result up to date."""
        state = self
        for each in sorted(self.objects, key=lambda each: each is self.current):  # others may make way for it
            if not each.is_stale(self.locked):
                continue
            if not each.parent_chosen and not each.result.parts:
                each = replace(each, parent=nesting.surrounding(each, state.objects))
            beside = nesting.neighbours(each, state.with_object(each).objects)
            others = tuple(part.pixels for other in beside for part in other.result.parts)
            taken = state.ids | each.drawn.keys()
            state = state.with_object(updated(each, segmenter, others, self.locked, max({0, *taken}) + 1, progress))
        return state if state is self else state.tidied()

    def on(self, scan: Scan, *, solved: bool) -> "State":
        """Return the state on another image of the same shape, for which its results hold if `solved`."""
        objects = (
            replace(
                each,
                result=replace(each.result, scan=scan, geometry=scan.geometry),
                solved_settings=each.solved_settings if solved else None,
                memo={},
            )
            for each in self.objects
        )
        return replace(self, objects=tuple(objects))

    def combined(self) -> Segmentation:
        """Return all objects, under their present names, as one result. Each parent includes its children."""
        shown = [each for each in self.objects if each.result.parts] or [self.current]
        parts = (self._titled(part, each) for each in shown for part in each.result.parts)
        ordered, results = tuple(sorted(parts, key=lambda part: part.id)), [each.result for each in shown]
        records = tuple(
            Object(
                each.name,
                each.result.settings,
                each.solved_prompts,
                next((above.name for above in nesting.ancestors(each, self.objects) if above in shown), None),
                each.colour,
                each.cut,
            )
            for each in shown
        )
        if len(results) == 1:
            return replace(results[0], parts=ordered, records=records)
        # One object's background may lie in another.
        background = np.concatenate([each.prompts.background for each in shown])
        own = {i: part for result in results for i, part in result.settings.parts.items()}
        energies = [result.energy for result in results if result.energy is not None]
        together = replace(
            results[0],
            parts=ordered,
            settings=results[0].settings.model_copy(update={"parts": own}),
            energy=sum(energies) if len(energies) == len(results) else None,
            background=background[~under(ordered, background)],
            notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
            records=records,
        )
        return with_children(together)

    def _titled(self, part: Part, owner: ObjectState) -> Part:
        name, title = self.names.get(part.id, ""), part.object if owner.result.kind == "cells" else owner.name
        return part if (part.name, part.object) == (name, title) else replace(part, name=name, object=title)


def _prompts_of(result: Segmentation, parts: tuple[Part, ...]) -> Prompts:
    """Return the seeds of some parts as strokes, and those parts that have none as masks."""
    nothing, own = Prompts.none(len(result.shape)), {part.id for part in parts}
    # A result keeps no background that lies in another object, whose seeds stand in for it.
    outside = [part.seeds for part in result.parts if part.id not in own]
    background = nothing.gathered(outside if result.background is None else [result.background, *outside])
    return Prompts(
        {part.id: part.seeds for part in parts if len(part.seeds)},
        background[~under(parts, background)] if outside else background,
        masks={part.id: part.pixels for part in parts if not len(part.seeds)},
    )
