"""Objects as wholes: a parent includes its children, and the parts of an object can be merged."""

from dataclasses import replace

from napari_kconvex.imageops import patches
from napari_kconvex.results.colours import object_colours
from napari_kconvex.results.patching import grown_by, nearest_part
from napari_kconvex.results.segmentation import Part, Segmentation, under


def with_children(result: Segmentation) -> Segmentation:
    """Return `result` with each parent grown by whatever its children hold beyond it."""
    parents = {each.name: each.parent for each in result.records if each.parent and result.parts_of(each.parent)}
    if not parents:
        return result
    parts = {part.id: part for part in result.parts}
    for inner in reversed(result.stacked):  # children come before their parents
        if inner.object in parents:
            outer = [parts[part.id] for part in result.parts_of(parents[inner.object])]
            if (missed := patches.difference(parts[inner.id].pixels, (part.pixels for part in outer)))[1].size:
                host = nearest_part(outer, missed)
                parts[host.id] = grown_by(host, missed)
    background = None if result.background is None else result.background[~under(parts.values(), result.background)]
    return replace(result, parts=tuple(parts.values()), background=background)


def object_ids(result: Segmentation) -> dict[str, int]:
    """Return the label of each object in an export: from 1, in their order. Objects of one part each keep its id."""
    if len(result.objects) == len(result.parts):
        return {part.object: part.id for part in result.parts}
    return {each.name: number for number, each in enumerate(result.objects, 1)}


def merged_objects(result: Segmentation) -> Segmentation:
    """Return the result with one part for each object, of its name and colour, and with its label as the id."""
    if result.kind == "cells":
        return result
    colours, ids = object_colours(result), object_ids(result)
    if len(ids) == len(result.parts):
        return replace(result, parts=tuple(replace(p, name=p.object, colour=colours[p.object]) for p in result.parts))
    # No seed gives the union of several parts, so each object is now a mask, as if it had been imported.
    merged = tuple(
        Part(i, *result.outline(name), first.seeds[:0], name, name, colours[name], confidence=first.confidence)
        for name, i in ids.items()
        for first in result.parts_of(name)[:1]
    )
    described = (replace(each, settings=each.settings.replace(parts={}), prompts=None) for each in result.objects)
    settings = result.settings.replace(parts={})
    return replace(result, parts=merged, settings=settings, energy=None, records=tuple(described))
