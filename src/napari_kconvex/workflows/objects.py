"""Segmenting one object, an organ or a lesion, from a click, strokes, a box or a lasso."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from napari_kconvex.imageops import patches
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.segmentation import Object, Segmentation
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.inputs import as_patch, as_scan, as_seeds, as_settings, require_parts
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter


def segment(
    image: Any,
    seeds: Any = None,
    background: Any = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    around: Any = None,
    within: Any = None,
    probability: Any = None,
    units: str | None = None,
    name: str = "object",
    progress: Progress | None = None,
) -> Segmentation:
    """Outline one object as the union of parts, each of which grows from one seed under a shape prior.

    Unless `settings` say what shape the parts must have, more are added where these cannot hold the object.

    Parameters
    ----------
    image
        A 2D or 3D array, or what `read` returned.
    seeds
        A label array whose values are part ids; an (n, ndim) array of points in pixels, row i for part i + 1; or a
        mapping from part id to such points.
    background
        A mask or points that lie outside the object.
    around
        A mask of a filled box or loop that was drawn round the object, in one slice or several, along any axis. It
        needs no seeds.
    within
        A mask that the object may not leave.
    probability
        Another tool's map, from 0 to 1, to use as the appearance.
    spacing, units
        The size of a pixel along each axis. By default the file's, or else 1 pixel.
    channel_axis
        The axis of the channels. A last axis of 3 or 4 on an 8-bit array is taken for colour.
    name
        What the object is called in tables and files.
    progress
        Called with the share done and the present step. It may raise `Cancelled`.

    Examples
    --------
    >>> image = np.zeros((40, 40)); image[10:30, 10:30] = 1
    >>> int(segment(image, [[20, 20]]).union.sum())
    400
    """
    scan = as_scan(image, spacing, channel_axis, units, like=around if seeds is None else seeds)
    prompts, chosen = as_seeds(seeds, background, scan.shape), as_settings(settings)
    require_parts(chosen, prompts.strokes or [1])
    if around is not None:
        prompts = replace(prompts, around=patches.pixels(as_patch(around, scan.shape, "`around`")))
    if within is not None:
        prompts = replace(prompts, within=as_patch(within, scan.shape, "`within`"))
    result = ObjectSegmenter(scan, probability).solve(prompts, chosen, progress or silent, name=name)
    return replace(result, records=(Object(name, chosen, prompts),))


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache, on a tiny problem."""
    for ndim in (2, 3):
        image = np.pad(np.ones((12,) * ndim, np.uint8), 6)
        segment(image, [[10] * ndim, [13] * ndim], [[1] * ndim])
