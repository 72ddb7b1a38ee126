"""Whole outlines of overlapping cells, from one click each or from none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.models.cells.calibration.calibrate import Calibration
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.nuclei import Nuclei
from napari_kconvex.results.segmentation import Object, Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cell_inputs import channel_indices, require_one_source
from napari_kconvex.workflows.cell_segmenter import CellSegmenter
from napari_kconvex.workflows.inputs import as_cell_labels, as_scan, as_seeds, as_settings, require_parts

_STAIN = Settings()
"""The user's polarity and diameter are those of the cells; the nuclei's are worked out."""


def segment_cells(
    image: Any,
    seeds: Any = None,
    background: Any = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    units: str | None = None,
    nuclei: Any = None,
    labels: Any = None,
    channels: Any = None,
    classifier: Classifier | None = None,
    probability: Any = None,
    calibration: Calibration | None = None,
    progress: Progress | None = None,
) -> Segmentation:
    """Give each cell its whole outline, also where it lies under others.

    Parameters
    ----------
    image
        A 2D or 3D array, or what `read` returned.
    seeds
        Points in pixels, row i for cell i + 1, a label array, or a binary mask with a piece for each cell. With no
        `seeds`, `nuclei` or `labels`, the cells are found.
    background
        A mask or points that no cell may take.
    nuclei
        The name or index of a nuclear channel, or an image of the nuclei. Each is outlined, and seeds a cell.
    labels
        Another tool's label image. Each cell keeps its id and its pixels, and is extended under its neighbours.
    channels
        The indices or names of the channels that show the cells; by default all.
    classifier
        What `train_classifier` or `load_classifier` returned, as the appearance.
    probability
        Another tool's map of the foreground, from 0 to 1, as the appearance.
    calibration
        What `calibrate` returned, to treat several images or tiles alike.

    Examples
    --------
    >>> y, x = np.mgrid[:60, :80]
    >>> image = 1.0 * (np.hypot(y - 30, x - 30) < 14) + (np.hypot(y - 30, x - 50) < 14)
    >>> int(segment_cells(image, [(30, 30), (30, 50)]).overlap.max())
    2
    """
    require_one_source(seeds, nuclei, labels)
    hints = seeds, labels, nuclei, probability
    like = next((hint for hint in hints if isinstance(hint, Mapping | Sequence) or np.ndim(hint)), None)
    scan = as_scan(image, spacing, channel_axis, units, like=like)
    chosen, progress = as_settings(settings), progress or silent
    appearance = {"channels": channels, "classifier": classifier, "probability": probability}
    if labels is not None:
        return _extended(CellSegmenter(scan, calibration, **appearance), labels, background, chosen, progress)
    marks = as_seeds(seeds, background, scan.shape, cells=True)
    require_parts(chosen, marks.strokes)
    if nuclei is None:
        return CellSegmenter(scan, calibration, **appearance).solve(marks, chosen, progress)
    stain = _stain(scan, nuclei)
    found = CellSegmenter(stain, getattr(calibration, "stain", None)).solve(marks, _STAIN, within(progress, 0, 0.4))
    if found.parts:
        marks = replace(marks, strokes={part.id: part.seeds for part in found.parts})
        result = CellSegmenter(scan, calibration, **beside_nuclei(scan, nuclei, appearance)).solve(
            marks, chosen, within(progress, 0.4, 1)
        )
    else:
        result = _nothing(scan, marks, chosen, "No nuclei were found, so there are no cells.")
    return replace(result, nuclear=Nuclei(tuple(part.pixels for part in found.parts)))


def with_nuclei(cells: Segmentation, nuclei: Any, *, progress: Progress | None = None) -> Segmentation:
    """Return the same cells with the nuclei of a channel, given by its name or index, or of an image of their own."""
    if cells.kind != "cells" or cells.scan is None:
        raise InputError("Only cells that know their image can be given nuclei; pass cells=True and the image.")
    stain = CellSegmenter(_stain(cells.scan, nuclei))
    found = stain.solve(Prompts.none(len(cells.shape)), _STAIN, progress or silent)
    return replace(cells, nuclear=Nuclei(tuple(part.pixels for part in found.parts)))


def calibrate(
    scan: Any,
    seeds: Prompts | None = None,
    settings: Settings | None = None,
    nuclei: int | None = None,
    *,
    channels: Any = None,
    classifier: Classifier | None = None,
    probability: Any = None,
) -> Calibration:
    """Return all that `segment_cells` estimates from the image as a whole."""
    scan = as_scan(scan)
    seeds, chosen = seeds or as_seeds(None, None, scan.shape), as_settings(settings)
    appearance = {"channels": channels, "classifier": classifier, "probability": probability}
    if nuclei is None:
        return CellSegmenter(scan, **appearance).calibrate(seeds, chosen)
    stain = _stain(scan, nuclei)
    of_stain = CellSegmenter(stain).calibrate(replace(seeds, strokes={}), _STAIN)
    seeds = replace(seeds, strokes=CellSegmenter(stain, of_stain).find(seeds.background, _STAIN))
    return replace(
        CellSegmenter(scan, **beside_nuclei(scan, nuclei, appearance)).calibrate(seeds, chosen), stain=of_stain
    )


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache, on a tiny problem."""
    y, x = np.mgrid[:32, :32]
    for appearance in ("solid", "network"):
        segment_cells(np.hypot(y - 16, x - 16) < 7, settings={"appearance": appearance})


def _nothing(scan: Scan, seeds: Prompts, settings: Settings, note: str) -> Segmentation:
    return Segmentation((), scan.shape, scan.geometry, "cells", settings, 0.0, seeds.background, (note,), scan)


def _stain(scan: Scan, nuclei: Any) -> Scan:
    """Return the image of the nuclei."""
    nuclei = channel_indices(scan, nuclei)[0] if isinstance(nuclei, str) else nuclei
    if np.ndim(nuclei) or isinstance(nuclei, Scan):
        stain = as_scan(nuclei, scan.spacing, units=scan.units, like=np.broadcast_to(False, scan.shape))
        if stain.shape != scan.shape:
            raise InputError(f"The image of the nuclei has shape {stain.shape}; it needs the cells' {scan.shape}.")
        return replace(stain, geometry=scan.geometry)
    channels = scan.channels()
    if not isinstance(nuclei, int | np.integer) or not -len(channels) <= nuclei < len(channels):
        raise InputError(
            f"nuclei is {nuclei!r}, but the image has {len(channels)} channel(s); "
            "give a channel's index, from 0, or an image of the nuclei, and name any channel_axis."
        )
    return Scan(channels[nuclei], scan.geometry)


def beside_nuclei(scan: Scan, nuclei: Any, appearance: dict[str, Any]) -> dict[str, Any]:
    """Return the appearance of cells that are seeded from `nuclei`: unless the user chose one, the other channels."""
    if (
        isinstance(nuclei, Scan)
        or np.ndim(nuclei)
        or any(appearance.get(name) is not None for name in ("channels", "classifier", "probability"))
    ):
        return appearance
    others = [i for i in channel_indices(scan, None) if [i] != channel_indices(scan, nuclei)]
    return appearance | {"channels": others or None}


def _extended(
    segmenter: CellSegmenter, labels: Any, background: Any, settings: Settings, progress: Progress
) -> Segmentation:
    scan = segmenter.scan
    prompts = extending(labels, background, scan.shape)
    require_parts(settings, prompts.strokes)
    if not prompts.strokes:
        return _nothing(scan, prompts, settings, "The label image is empty, so there are no cells.")
    result = segmenter.solve(prompts, settings, progress)
    return replace(result, records=(Object("cells", settings, prompts),))


def extending(labels: Any, background: Any, shape: tuple[int, ...]) -> Prompts:
    """Return the prompts under which the cells of a label image keep their pixels, and grow only under each other."""
    labels = as_cell_labels(labels, shape)
    # Closing lets a cell cross the line of background that some tools leave between neighbours.
    room = patches.of_mask(eroded(dilated(labels != 0)) | (labels != 0))
    return replace(as_seeds(labels, background, shape), within=room)
