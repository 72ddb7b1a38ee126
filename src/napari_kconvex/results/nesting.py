"""Objects as wholes: a parent includes its children, and the parts of an object can be merged."""

from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import patches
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
    """Return the result with the parts of each object merged into one."""
    if result.kind == "cells":
        return result
    groups = {each.name: result.parts_of(each.name) for each in result.objects}
    merged = tuple(
        Part(
            number,
            *result.outline(name),
            np.concatenate([part.seeds for part in parts]),
            name,
            name,
            parts[0].colour,
            confidence=parts[0].confidence,
        )
        for number, (name, parts) in enumerate(groups.items(), 1)
    )
    described = (replace(each, settings=each.settings.replace(parts={}), prompts=None) for each in result.objects)
    settings = result.settings.replace(parts={})
    return replace(result, parts=merged, settings=settings, energy=None, records=tuple(described))
