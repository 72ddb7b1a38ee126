"""Adding another tool's objects or cells to a session, as masks that no solve changes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count

from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.state import State


def importing(state: State, given: Segmentation, another: Callable[[State, str], State]) -> State:
    """Return the state with the parts of `given` too. Ids and names that are taken are replaced.

    `another` returns a state with one more object, which is empty and current.
    """
    taken = state.ids
    free = count(max(taken | {*given.ids}) + 1)
    ids = {i: next(free) if i in taken else i for i in given.ids}
    state = replace(state, names=state.names | {ids[part.id]: part.name for part in given.parts if part.name})
    if given.kind == "cells":
        cells = [replace(part, id=ids[part.id], object=cell_name(ids[part.id])) for part in given.parts]
        target = _with_masks(state.current, cells)
        nuclear = given.nuclear or target.result.nuclear
        return state.with_object(replace(target, result=replace(target.result, nuclear=nuclear)))
    keys: dict[str | None, int] = {}
    unmarked = (each for each in state.objects if not len(each.prompts.background) and each.prompts.within is None)
    blank = {each.key for each in unmarked if each.prompts.blank and not each.result.parts}
    for record in given.objects:
        used = {each.name for each in state.objects if each.key not in blank}
        names = chain([record.name], (f"{record.name} {number}" for number in count(2)))
        state = another(state, next(name for name in names if name not in used))
        parts = [replace(part, id=ids[part.id]) for part in given.parts_of(record.name)]
        colour = record.colour or parts[0].colour or state.current.colour
        state = state.with_object(replace(_with_masks(state.current, parts), parent_chosen=True, colour=colour))
        keys[record.name] = state.current.key
    parents = {keys[record.name]: keys.get(record.parent) for record in given.objects}
    objects = tuple(
        replace(each, parent=parents.get(each.key, each.parent)) for each in state.objects if each.key not in blank
    )
    return replace(state, objects=objects, index=len(objects) - len(keys))


def _with_masks(target: ObjectState, parts: list[Part]) -> ObjectState:
    target, masks = target.started(), {part.id: part.pixels for part in parts}
    prompts, solved = (replace(each, masks=each.masks | masks) for each in (target.prompts, target.solved_prompts))
    bare = (replace(part, seeds=part.seeds[:0], prior=None) for part in parts)
    result = replace(target.result, parts=tuple(sorted([*target.result.parts, *bare], key=lambda part: part.id)))
    return replace(target, prompts=prompts, solved_prompts=solved, result=replace(result, energy=None))
