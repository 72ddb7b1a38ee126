"""How objects lie in and beside each other: which is whose parent, and what each must keep out of."""

from collections.abc import Sequence

from napari_kconvex.results.segmentation import under
from napari_kconvex.workflows.session.object_state import ObjectState


def ancestors(target: ObjectState, objects: Sequence[ObjectState]) -> list[ObjectState]:
    """Return an object's parent, that one's parent, and so on."""
    parent = next((other for other in objects if other.key == target.parent), None)
    return [] if parent is None else [parent, *ancestors(parent, objects)]


def descendants(target: ObjectState, objects: Sequence[ObjectState]) -> list[ObjectState]:
    return [other for other in objects if any(above.key == target.key for above in ancestors(other, objects))]


def surrounding(target: ObjectState, objects: Sequence[ObjectState]) -> int | None:
    """Return the key of the innermost object in which most of an object's prompt lies, if there is one."""
    barred = {target.key, *(other.key for other in descendants(target, objects))}
    hosts = [other for other in objects if other.key not in barred and _starts_in(target, other)]
    return max(hosts, key=lambda host: len(ancestors(host, objects))).key if hosts else None


def neighbours(target: ObjectState, objects: Sequence[ObjectState]) -> list[ObjectState]:
    """Return the objects that one must keep out of: those that neither hold it nor lie in it."""
    related = {target.key, *(other.key for other in (*ancestors(target, objects), *descendants(target, objects)))}
    return [
        other
        for other in objects
        if other.key not in related and not _starts_in(target, other) and not _starts_in(other, target)
    ]


def _starts_in(inner: ObjectState, outer: ObjectState) -> bool:
    """A mask is where it is: an inclusion beside it is no start."""
    points = inner.prompts.inside[: 0 if inner.prompts.masks and not inner.prompts.strokes else None]
    return bool(2 * under(outer.result.parts, points).sum() > len(points))
