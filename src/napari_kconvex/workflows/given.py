"""Taking another tool's masks as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.cells import OUTLINE_SUFFIXES, read_cells
from napari_kconvex.io.names import ending
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.inputs import as_cell_labels, as_id, as_scan


def from_labels(
    labels: Any,
    image: Any = None,
    spacing: Sequence[float] | float | None = None,
    cells: bool = False,
    *,
    units: str | None = None,
    channel_axis: int | None = None,
    names: Mapping[int, str] | None = None,
) -> Segmentation:
    """Return a segmentation with exactly the pixels of a label image, to measure, save or edit in a `Session`.

    Parameters
    ----------
    labels
        A label array or mask; a `Segmentation`; or the path of a label image, of a segmentation, or of a folder with
        a mask for each structure. A file brings its names, and is placed on `image` by its header.
        With `image`, ImageJ ROIs and GeoJSON are read too, as cells.
    image
        The image that was labelled, for its intensities and geometry.
    cells
        Whether each label is a cell. Each connected piece of a binary mask is then one.
    names
        The name of each label. Labels of one name are parts of one object.

    Examples
    --------
    >>> labels = np.zeros((20, 20), int); labels[2:6, 2:7] = 5
    >>> from_labels(labels, names={5: "liver"}).measure()[["object", "pixels"]].values.tolist()
    [['liver', 20]]
    """
    if isinstance(labels, str | PathLike) and image is not None and ending(Path(labels), OUTLINE_SUFFIXES):
        labels = read_cells(labels, as_scan(image, spacing, channel_axis, units))
    elif isinstance(labels, str | PathLike):
        from napari_kconvex.io.named_masks import read_masks

        labels = read_masks(labels, None if image is None else as_scan(image, channel_axis=channel_axis))
    known = getattr(labels, "geometry", None)
    like = np.broadcast_to(False, labels.shape if isinstance(labels, Segmentation | Scan) else np.shape(labels))
    source = image if image is not None else like if known is None else Scan(like, known)
    scan = as_scan(source, spacing, channel_axis, units, like=like)
    if scan.shape != like.shape:
        raise InputError(f"The labels have shape {like.shape}; they need the image's, {scan.shape}.")
    geometry = known if known and not isinstance(source, Scan) and spacing is None else scan.geometry
    if isinstance(labels, Segmentation) and cells and labels.kind == "object" and len(labels.parts) == 1:
        labels = labels.labels  # it may be a binary mask of many cells
    if not isinstance(labels, Segmentation):
        labels = Segmentation(_parts(labels, scan.shape, cells), scan.shape, geometry)
    named = {as_id(i): str(name).strip() for i, name in (names or {}).items() if i != 0}
    cells = cells or labels.kind == "cells"
    parts = tuple(_titled(part, named.get(part.id), cells and labels.kind != "cells") for part in labels.parts)
    return replace(
        labels,
        parts=parts,
        geometry=geometry,
        kind="cells" if cells else "object",
        scan=labels.scan if image is None else replace(scan, geometry=geometry),
    )


def _parts(labels: Any, shape: tuple[int, ...], cells: bool) -> tuple[Part, ...]:
    array = np.asarray(labels.data if isinstance(labels, Scan) else labels)
    if array.dtype.kind not in "buif" or not 0 <= array.min() <= array.max() < 2**31 or (array != array // 1).any():
        raise InputError("The labels are not all whole numbers from 0; for a probability map, pass it above 0.5.")
    array = as_cell_labels(array, shape) if cells else array
    masks = masks_of(array.astype(np.min_scalar_type(int(array.max())), copy=False))
    return tuple(Part.of_pixels(i, patch, f"label {i}") for i, patch in masks.items())


def _titled(part: Part, name: str | None, as_cell: bool) -> Part:
    if as_cell:
        return replace(part, object=cell_name(part.id), name=name or part.name)
    return replace(part, object=name) if name else part
