"""Smooth surfaces round the objects of a 3D result."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.segmentation import Part, Segmentation, union_over

_MOST_CELLS = 3e6
"""A larger object is averaged down first: more triangles would only be slower to draw."""


class Mesh(NamedTuple):
    """Closed triangles. Vertices are (z, y, x) in pixels; in that order, faces turn anticlockwise seen from outside."""

    vertices: np.ndarray
    faces: np.ndarray


def surfaces(result: Segmentation, progress: Progress = silent) -> dict[str, Mesh]:
    """Return the surface of each object, or of each cell, by name. It encloses about the volume of its voxels."""
    if len(result.shape) != 3:
        raise InputError("Only a 3D result has a surface; save outlines as .zip or .geojson instead.")
    groups = (
        {part.object: (part,) for part in result.parts}
        if result.kind == "cells"
        else {each.name: result.parts_of(each.name) for each in result.objects}
    )
    objects = {name: parts for name, parts in groups.items() if any(part.patch.any() for part in parts)}
    meshes: dict[str, Mesh] = {}
    for name, parts in objects.items():
        progress(len(meshes) / len(objects), "Making surfaces")
        meshes[name] = _surface(parts, np.array(result.spacing))
    return meshes


def merged(meshes: Iterable[Mesh]) -> Mesh:
    vertices, faces = zip(*meshes, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])
    return Mesh(np.concatenate(vertices), np.concatenate([f + start for f, start in zip(faces, starts, strict=False)]))


def _surface(parts: Sequence[Part], spacing: np.ndarray) -> Mesh:
    frame = boxes.enclosing(part.box for part in parts)
    extent = np.array(boxes.extent(frame))
    steps = np.maximum(np.round((np.prod(extent * spacing) / _MOST_CELLS) ** (1 / 3) / spacing), 1).astype(int)
    # Blur by about half the coarsest step, which rounds off the stairs of thick slices.
    sigma = np.clip(0.6 * (spacing * steps).max() / (spacing * steps), 0.7, 3)
    margin = np.ceil(2 * sigma).astype(int) + 1
    start, cells = boxes.corner(frame) - margin * steps, -(-extent // steps) + 2 * margin
    box = boxes.between(start, start + cells * steps)
    mask = union_over(parts, box)
    share = mask.reshape(np.stack([cells, steps], axis=1).ravel()).mean(axis=(1, 3, 5), dtype=np.float32)
    smooth = ndimage.gaussian_filter(share, sigma, mode="constant", truncate=2)
    # Blurring shrinks what is convex, so the level is not 1/2 but the one that keeps the volume.
    count = max(1, round(float(share.sum())))
    level = np.partition(smooth.ravel(), [-count - 1, -count])[[-count - 1, -count]].mean()
    vertices, faces, _, _ = marching_cubes(smooth, 0.999 * level, gradient_direction="ascent")
    return Mesh(vertices * steps + (steps - 1) / 2 + start, faces)
