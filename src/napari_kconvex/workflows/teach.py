"""Teaching a cell classifier from outlined examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid, regridded, resample
from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.io.geometry import factor, is_length
from napari_kconvex.models.cells.calibration.calibrate import TAUGHT_SIZES
from napari_kconvex.models.cells.calibration.scale import FINEST, SIZE
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.models.cells.network.examples import half_widths
from napari_kconvex.models.cells.network.inputs import SEED_REACH, bands, channel_groups, exposed
from napari_kconvex.models.cells.network.maps import MULTIPLE, Network, shipped
from napari_kconvex.models.cells.network.teaching import Example, taught
from napari_kconvex.models.cells.network.territories import to_outline
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.results.segmentation import Segmentation, solid_patch
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.cell_inputs import cell_image, channel_indices
from napari_kconvex.workflows.inputs import as_cell_labels, as_scan

CONTEXT = 24
"""How much of the image round a region the network is shown, in its pixels."""
PLANES = 12
"""The most slices that are taken from a volume along each axis."""
FEW = 4
"""Fewer cells than this say nothing of an image's magnification."""
LEARNT = 0.62
"""The soft Dice coefficient that a taught network reaches on examples that can be learnt."""


@dataclass(frozen=True, eq=False)
class _Lesson:
    """One image with its cells, in (z, y, x). `known` is where all that is unlabelled is background."""

    image: CellImage
    labels: np.ndarray
    cover: np.ndarray
    known: np.ndarray


def train_classifier(
    images: Any,
    labels: Any,
    regions: Any = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | float | None = None,
    *,
    units: str | None = None,
    channels: Any = None,
    progress: Progress | None = None,
) -> Classifier:
    """Teach the cell network what cells look like in your images. A few dozen cells take about three seconds.

    Parameters
    ----------
    images
        A list of 2D or 3D arrays, or of what `read` returned, with the same channels. One image needs no list.
    labels
        For each, a label image or a `Segmentation`, whose cells may overlap.
    regions
        For each, a mask within which all that is unlabelled is background, or None if that holds for the whole image.
        Nothing outside it is learnt from.
    channels
        The indices or names of the channels to look at; by default all.

    Returns
    -------
    Classifier
        To pass to `segment_cells`, or to `save`. To teach more, call this again with all the examples.
    """
    progress = progress or silent
    images, labels = _listed(images), _listed(labels)
    regions = [None] * len(images) if regions is None else _listed(regions)
    if not len(images) == len(labels) == len(regions):
        raise InputError(
            f"There are {len(images)} image(s), {len(labels)} of labels and {len(regions)} region(s); "
            "give lists of equal length."
        )
    scans = [
        as_scan(image, spacing, channel_axis, units, like=_like(own)) for image, own in zip(images, labels, strict=True)
    ]
    scans, lessons = _in_common_units(scans), []
    for number, (scan, own, region) in enumerate(zip(scans, labels, regions, strict=True), 1):
        progress(0, "Reading the examples")
        _require_like(scan, scans[0], number)
        lessons.append(_lesson(cell_image(scan, channel_indices(scans[0], channels)), scan, own, region, number))
    radii, widths = zip(*map(_sizes, lessons), strict=True)
    if not (count := sum(map(len, radii))):
        raise InputError(
            "There are no examples: no cell is labelled inside the regions. Outline about ten, and teach again."
        )
    zooms = np.ones(len(lessons)) if is_length(scans[0].units) else _zooms(radii)
    radius, width = (
        np.concatenate([own / zoom for own, zoom in zip(each, zooms, strict=True)]) for each in (radii, widths)
    )
    finest = min(Grid.native(each.image.box, each.image.pixel).finest for each in lessons)
    step = max(_typical(np.sqrt(radius * width), radius) / SIZE, FINEST * finest)
    groups = max((channel_groups(each.image.channels[:, *each.image.box]) for each in lessons), key=len)
    examples = [
        example
        for lesson, zoom in zip(lessons, zooms, strict=True)
        for example in _examples(lesson, groups, max(step * zoom, FINEST * finest))
    ]
    if not any((example.labels[example.known] > 0).any() for example in examples):
        raise InputError("The labelled cells are too small or too thin to learn from; outline whole cells.")
    network = taught(shipped(), examples, within(progress, 0.05, 0.95))
    _require_learnt(network, examples)
    progress(1, "Done")
    indices, total = channel_indices(scans[0], channels), len(channel_indices(scans[0], None))
    chosen = tuple(tuple(indices[i] for i in group) for group in groups)
    diameter = 2 * _typical(radius, radius)
    return Classifier(network, count, total, scans[0].channel_names, chosen, step, scans[0].units, diameter)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _like(labels: Any) -> Any:
    return np.broadcast_to(False, labels.shape) if isinstance(labels, Segmentation | Scan) else labels


def _in_common_units(scans: list[Scan]) -> list[Scan]:
    """Return the scans in the units of the first. If some state no pixel size, all are taken in pixels."""
    if not scans:
        raise InputError("There are no examples; give at least one image with some outlined cells.")
    units, converted = scans[0].units, []
    comparable = all(scan.units == units or (is_length(scan.units) and is_length(units)) for scan in scans)
    for scan in scans:
        scale = factor(scan.units, units) if comparable else 1 / min(scan.spacing)
        spacing = tuple(step * scale for step in scan.spacing)
        converted.append(
            replace(scan, geometry=replace(scan.geometry, spacing=spacing, units=units if comparable else "pixel"))
        )
    return converted


def _require_like(scan: Scan, first: Scan, number: int) -> None:
    own, usual = (len(channel_indices(each, None)) for each in (scan, first))
    if own != usual:
        raise InputError(f"Image {number} has {own} channel(s), but image 1 has {usual}; teach on images of one kind.")
    names, expected = ([name.casefold() for name in each.channel_names] for each in (scan, first))
    if names != expected and sorted(names) == sorted(expected):
        raise InputError(f"Image {number} has the channels of image 1 in another order; save them in one order.")


def _lesson(image: CellImage, scan: Scan, labels: Any, region: Any, number: int) -> _Lesson:
    shape = scan.solid_shape
    known = np.ones(shape, bool) if region is None else np.asarray(region.data if isinstance(region, Scan) else region)
    if region is not None and known.shape != scan.shape:
        raise InputError(f"Region {number} has shape {known.shape}; it needs its image's, {scan.shape}.")
    known = known.reshape(shape) != 0
    flat, cover = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
    deepest = np.zeros(shape, np.float32)
    for label, (box, mask) in enumerate(_cells(labels, scan, number), 1):
        if not known[box][mask].any():
            continue
        # A shared pixel goes to the cell in which it lies deepest.
        rim = [(int(n > 1),) * 2 for n in shape]
        depth = to_outline(np.pad(mask, rim), scan.solid_spacing)[
            tuple(slice(a, a + n) for (a, _), n in zip(rim, mask.shape, strict=True))
        ]
        depth /= depth.max()
        flat[box][depth > deepest[box]] = label
        deepest[box] = np.maximum(deepest[box], depth)
        cover[box] = np.minimum(cover[box] + mask, 2)
    return _Lesson(image, flat, cover, known if image.outside is None else known & ~image.outside)


def _cells(labels: Any, scan: Scan, number: int) -> Iterator[Patch]:
    if isinstance(labels, Segmentation):
        if labels.shape != scan.shape:
            raise InputError(
                f"The cells of example {number} lie in shape {labels.shape}, but its image has {scan.shape}."
            )
        yield from (solid_patch(part) for part in labels.parts)
        return
    picture = as_cell_labels(labels.data if isinstance(labels, Scan) else labels, scan.shape).reshape(scan.solid_shape)
    values = np.unique(picture[picture != 0])
    if len(values) and (values[0] < 0 or (values != np.rint(values)).any()):
        raise InputError(f"The labels of example {number} are not whole numbers from 0; give a label image.")
    picture = (np.searchsorted(values, picture) + 1) * (picture != 0)
    yield from ((box, picture[box] == label) for label, box in enumerate(ndimage.find_objects(picture), 1))


def _sizes(lesson: _Lesson) -> tuple[np.ndarray, np.ndarray]:
    """Return the radius and the half width of each cell in its largest slice."""
    area, width = np.zeros((2, lesson.labels.max() + 1))
    for plane in lesson.labels[lesson.labels.any(axis=(1, 2))]:
        count = plane.max() + 1
        area[:count] = np.maximum(area[:count], np.bincount(plane.ravel()))
        width[:count] = np.maximum(width[:count], half_widths(plane, to_outline(plane[None], lesson.image.pixel)))
    present = np.flatnonzero(area[1:]) + 1
    radius = ball_radius(area[present] * np.prod(lesson.image.pixel[1:]), 2)
    return radius, np.minimum(width[present], radius)


def _typical(values: np.ndarray, radii: np.ndarray) -> float:
    """Return a median in which slivers and specks count for little."""
    return float(np.quantile(values, 0.5, weights=radii, method="inverted_cdf"))


def _zooms(radii: Sequence[np.ndarray]) -> np.ndarray:
    """Return the magnification of each image, judged by its cells: 1 unless they are clearly of another size."""
    sizes = np.array([_typical(own, own) if len(own) >= FEW else np.nan for own in radii])
    known = np.sort(sizes[np.isfinite(sizes)])
    zooms = np.nan_to_num(sizes / (known[len(known) // 2] if len(known) else 1), nan=1)
    return np.where(np.abs(np.log(zooms)) > np.log(TAUGHT_SIZES), zooms, 1)


def _examples(lesson: _Lesson, groups: Sequence[Sequence[int]], step: float) -> Iterator[Example]:
    """Yield the planes of a lesson on the network's grid: of a volume, slices along each axis that is fine enough."""
    image = lesson.image
    if not lesson.known.any():
        return
    view, margin = exposed(image.channels[:, *image.box], groups, step), np.ceil(CONTEXT * step / np.array(image.pixel))
    tight = boxes.around_mask(lesson.known)
    box = boxes.grown(
        boxes.enclosing([tight, boxes.around_mask(lesson.cover > 0)] if lesson.cover.any() else [tight]),
        margin,
        lesson.known.shape,
    )
    native, grid = Grid.native(box, image.pixel), view.grid(box, image.pixel)
    mixed = resample(view.mixed(image.channels[:, *box]), native, grid)
    cover = resample(lesson.cover[box], native, grid)
    labels, known = (
        regridded(each[box], native, grid, boxes.whole(grid.shape)) for each in (lesson.labels, lesson.known)
    )
    deep = grid.spacing[0] < 1.5 * step and min(boxes.extent(tight)) >= MULTIPLE
    for axis in range(3 if deep else 1):
        used = np.flatnonzero(known.any(axis=tuple(a for a in range(3) if a != axis)))
        for at in used[np.unique(((np.arange(PLANES) + 0.5) * len(used) / PLANES).astype(int))] if len(used) else ():
            yield Example(mixed.take(at, axis + 1), *(each.take(at, axis) for each in (labels, cover, known)))


def _require_learnt(network: Network, examples: Sequence[Example]) -> None:
    shared = total = 0.0
    for example in examples[:: 1 + len(examples) // 8]:
        cells = np.argwhere((example.labels > 0) & example.known)
        middle = cells[len(cells) // 2] if len(cells) else np.argwhere(example.known)[0]
        box = boxes.grown(boxes.around_points(middle[None]), 128, example.known.shape)
        seen, known = bands(example.mixed[:, *box]), example.known[box]
        blank = np.zeros((len(SEED_REACH), *known.shape), np.float32)
        found, true = expit(network(np.concatenate([seen, blank])[None])[0, 0][known]), example.labels[box][known] > 0
        shared, total = shared + 2 * float(found @ true), total + float(found.sum() + true.sum())
    if shared < LEARNT * total:
        raise InputError(
            "The examples contradict each other: what is outlined as a cell in one place is left as background in "
            "another, or the outlines do not lie on the image's cells. Outline every cell in each region (without "
            "`regions`, in each image), and check that each image has its own labels."
        )
