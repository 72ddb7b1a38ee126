"""Reading an object's prompts as the marks that its model takes."""

from dataclasses import replace

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.points import among, as_3d, without
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.closed_strokes import as_loop
from napari_kconvex.models.objects.marks import Loop, Marks, drawn_round
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Segmentation, under


def marks_of(prompts: Prompts, sampler: Sampler) -> tuple[Marks, frozenset[int]]:
    """Return what the strokes, loops, background and regions say, and the ids of the strokes that are lassos."""
    outside = as_3d(prompts.background)
    lassos: dict[int, Loop] = {}
    for part_id, points in prompts.strokes.items():
        loop = as_loop(as_3d(points), sampler)
        if loop is not None and not patches.covers((loop.box, loop.mask), outside).any():
            lassos[part_id] = loop
    around = drawn_round(as_3d(prompts.gathered([prompts.around])), sampler.shape, sampler.pixel)
    inside = as_3d(prompts.gathered(points for part_id, points in prompts.strokes.items() if part_id not in lassos))
    # A stroke beyond a loop extends the object, so that loop only says where some of the object is.
    outgrown = [loop for loop in around.loops if loop.outgrown_by(inside)]
    marks = Marks(
        np.concatenate([inside, *(without(loop.core(), outside) for loop in outgrown)]),
        outside,
        (*lassos.values(), *(loop for loop in around.loops if loop not in outgrown)),
        (*around.within, *(patches.as_3d(own) for own in [prompts.within] if own is not None)),
        (*around.others, *map(patches.as_3d, prompts.others)),
    )
    return marks, frozenset(lassos)


def marks_in(result: Segmentation, prompts: Prompts, sampler: Sampler) -> Marks:
    """Return the marks that have gone into `result`: its prompts, and those of their corrections made so far."""
    marks, included = marks_of(prompts, sampler)[0], prompts.corrected(include=True)
    made = included[among(included, prompts.gathered(part.seeds for part in result.parts))]
    inside = np.concatenate([marks.inside[:, -len(result.shape) :], made])
    outside = prompts.background if result.background is None else result.background
    return replace(marks, inside=as_3d(inside[under(result.parts, inside)]), outside=as_3d(outside))


def require_room(marks: Marks) -> None:
    """Refuse marks of which none lies where the object may be."""
    drawn = [marks.inside, *(patches.pixels((loop.box, loop.mask)) for loop in marks.loops)]
    if marks.within and not Marks(within=marks.within).allows(np.concatenate(drawn)).any():
        raise InputError("The seeds or the loop lie wholly outside `within`; draw them in that region, or widen it.")
