"""Another tool's masks with their names: a label image, a segmentation, or a folder with a mask a structure."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.io import images
from napari_kconvex.io.cells import placed
from napari_kconvex.io.labels import grid_mapping, read_labels
from napari_kconvex.io.masks import is_binary
from napari_kconvex.io.names import stem
from napari_kconvex.io.read_errors import PathLike, as_path
from napari_kconvex.io.results import load
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan


def read_masks(path: PathLike, like: Scan | None = None) -> Segmentation:
    """Return the masks of a file or folder; with `like`, on that image's grid."""
    path = as_path(path)
    if path.is_dir() and images.format_of(path) != "ome_zarr":
        return _of_folder(path, like)
    result = load(path, like)
    if like is None or (result.shape == like.shape and grid_mapping(path, result, like) is None):
        return result
    # Segments may overlap, so each is placed alone. `read_labels` also refuses what lies wholly outside the image.
    segments = placed(result, path, like).parts if images.is_segmentation(path) else ()
    masks = {part.id: boxes.cropped(*part.pixels) for part in segments if part.patch.any()}
    no_seeds = np.empty((0, len(like.shape)), np.int64)
    parts = (
        replace(result.part(i), box=box, patch=patch, seeds=no_seeds, prior=None)
        for i, (box, patch) in sorted((masks or masks_of(read_labels(path, like))).items())
    )
    records = tuple(replace(each, prompts=None, cut=None) for each in result.records)
    return Segmentation(tuple(parts), like.shape, like.geometry, result.kind, records=records)


def _of_folder(folder: Path, like: Scan | None) -> Segmentation:
    """Each file is one object, under the file's name. Empty masks, of structures that the scan lacks, are left out."""
    files = [path for path in images.images_in(folder) if path.is_file()]
    if not files:
        raise InputError(f"{folder} holds no masks; name a label image, or a folder with a mask for each structure.")
    like, parts = like or images.read(files[0]), list[Part]()
    for file in files:
        if (mask := read_labels(file, like)).any():
            if not is_binary(mask):
                raise InputError(f"{file} holds several labels, but in a folder each file is one mask; name that file.")
            parts.append(Part.of_pixels(len(parts) + 1, patches.of_mask(mask != 0), stem(file)))
    return Segmentation(tuple(parts), like.shape, like.geometry)
