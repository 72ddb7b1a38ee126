"""From the pixels that a user has changed on a result layer to edits of the session."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.workflows.session import nesting
from napari_kconvex.workflows.session.session import Session


class Repaint(NamedTuple):
    """A box of a layer, before and after. Its values are part ids or, on a union layer, count `objects` from 1."""

    box: Box
    before: np.ndarray
    after: np.ndarray
    objects: Sequence[str] | None

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray, objects: Sequence[str] | None) -> "Repaint | None":
        box = boxes.around_mask(before != after)
        return cls(box, before[box], after[box].copy(), objects) if before[box].size else None

    def by_value(self, values: np.ndarray) -> Iterator[tuple[int, Patch]]:
        """Yield the changed pixels at which `before` or `after` has each of its values."""
        changed = self.before != self.after
        for value in np.unique(values[changed]).tolist():
            yield value, boxes.cropped(self.box, changed & (values == value))


def record_repaint(session: Session, repaint: Repaint) -> None:
    """Make the edits after which the session's result is what the layer shows."""
    if repaint.after.min() < 0:
        raise InputError("A result layer holds negative labels; use 0 for background and 1, 2, ... for parts.")
    if repaint.objects is not None:
        _record_objects(session, repaint, repaint.objects)
        return
    for part_id, patch in repaint.by_value(repaint.after):
        if part_id:
            session.paint(patch, part_id)
    for part_id, patch in repaint.by_value(repaint.before):
        if part_id in session.state.ids:
            session.erase(patch, part_id)


def _record_objects(session: Session, repaint: Repaint, names: Sequence[str]) -> None:
    """A pixel goes to the object that it now shows, and leaves all others but its ancestors. Locked ones stay."""
    current = session.object
    for number, patch in repaint.by_value(repaint.after):
        keeping = []
        if number:
            _open_or_start(session, names[number - 1] if number <= len(names) else None)
            if not session.state.current.result.parts and not session.state.current.parent_chosen:
                session.set_parent(_shown_most(repaint, patch, names))
            state = session.state
            keeping = [each.name for each in (state.current, *nesting.ancestors(state.current, state.objects))]
        locked = (part for part in session.result.parts if part.id in session.locked and part.object not in keeping[1:])
        if not (patch := patches.difference(patch, (part.pixels for part in locked)))[1].size:
            continue
        if number:
            session.paint(patch)
        for each in session.state.objects:
            if each.name not in keeping and any(patches.meet(patch, part.pixels) for part in each.result.parts):
                session.open_object(each.name)
                session.erase(patch)
    session.open_object(current)


def _shown_most(repaint: Repaint, patch: Patch, names: Sequence[str]) -> str | None:
    """Return the object that most of a patch was painted over, if there is one."""
    number = int(np.bincount(repaint.before[boxes.inside(patch[0], repaint.box)][patch[1]]).argmax())
    return names[number - 1] if 0 < number <= len(names) else None


def _open_or_start(session: Session, name: str | None) -> None:
    if name not in session.objects:
        state = session.state
        name = next((each.name for each in (state.current, *state.objects) if each.prompts.blank), None)
    if name is None:
        session.new_object(free_name(session))
    else:
        session.open_object(name)


def free_name(session: Session) -> str:
    names = (f"object {number}" for number in count(len(session.objects) + 1))
    return next(name for name in names if name not in session.objects)
