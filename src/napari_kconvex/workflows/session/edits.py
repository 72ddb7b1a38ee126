"""The edits of a session that reach across objects, each from one state to the next."""

from dataclasses import replace

from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.prompts import ANY_PART, Correction
from napari_kconvex.results.segmentation import under
from napari_kconvex.workflows.session import hand_edits, nesting
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.state import State


def corrected(state: State, owner: ObjectState, correction: Correction) -> State:
    """Return the state with a correction of one object. What that includes, its unlocked neighbours give up."""
    pixels = correction.points
    for other in nesting.neighbours(owner, state.objects) if correction.include and owner.result.parts else ():
        if not other.ids & state.locked and (taken := under(other.result.parts, pixels)).any():
            released = other.prompts.with_correction(Correction(pixels[taken], False))
            state = state.with_object(replace(other, prompts=released))
    return state.with_object(replace(owner, prompts=owner.prompts.with_correction(correction)))


def erased(state: State, patch: Patch, part_id: int) -> State:
    """Return the state with a patch erased from a part, or for `ANY_PART` from the current object."""
    owner = state.current if part_id == ANY_PART else state.owner(part_id)
    guarded = [*nesting.descendants(owner, state.objects), *([owner] if part_id == ANY_PART else [])]
    locked = (part.pixels for each in guarded for part in each.result.parts if part.id in state.locked)
    patch = patches.difference(patch, locked)
    state = state.with_object(owner := hand_edits.erased(owner, patch, part_id))
    gone = patches.difference(patch, (part.pixels for part in owner.result.parts))
    for child in nesting.descendants(owner, state.objects) if gone[1].size else ():
        state = state.with_object(hand_edits.erased(child, gone))  # or the parent would get the pixels back
    return state.tidied()


def with_parent(state: State, parent: int | None) -> State:
    """Return the state with another parent of the current object, by its key.

    That object, and each that lies in it, is due to be solved again if it now has other neighbours to keep out of.
    """

    def beside(each: ObjectState, state: State) -> set[int]:
        return {other.key for other in nesting.neighbours(each, state.objects) if other.result.parts}

    moved = state.with_object(replace(state.current, parent=parent, parent_chosen=True))
    family = {state.current.key, *(each.key for each in nesting.descendants(state.current, state.objects))}
    objects = (
        replace(new, solved_settings=None)
        if new.key in family and new.result.parts and beside(old, state) != beside(new, moved)
        else new
        for old, new in zip(state.objects, moved.objects, strict=True)
    )
    return replace(moved, objects=tuple(objects))


def without_parts(state: State, ids: set[int]) -> State:
    """The solver would add an automatic part again, so that is erased, unless its whole object goes."""
    for owner in state.objects:
        automatic = set() if ids >= owner.ids else ids & set(owner.automatic)
        for part in [owner.result.part(i) for i in automatic]:
            owner = hand_edits.erased(owner, part.pixels, part.id)
        state = state.with_object(owner.without_parts((ids & owner.ids) - automatic))
    return state.tidied()


def without_object(state: State, gone: ObjectState) -> State:
    """Return the state without one of several objects, whose children pass to its parent."""
    others = (each for each in state.objects if each is not gone)
    rest = tuple(replace(each, parent=gone.parent) if each.parent == gone.key else each for each in others)
    index = next((at for at, each in enumerate(rest) if each.key == state.current.key), len(rest) - 1)
    return replace(state, objects=rest, index=index).tidied()
