"""DICOM SEG through highdicom. It names the study and the slices of its source, as the standard demands.

If an anonymiser has blanked the study or series UID, a written SEG gets new ones. It keeps the spacing of its slices,
even if the result was made with another. A SEG that is read marks only the slices for which it has frames, and needs
its image's grid if it leaves slices out and states no step.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lazy_loader
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_kconvex import __version__
from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import patches
from napari_kconvex.io import records
from napari_kconvex.io.formats import dicom, dicom_rtstruct
from napari_kconvex.io.formats.dicom_frames import Frame, quietly, read_dataset
from napari_kconvex.io.formats.dicom_pixels import stored_values
from napari_kconvex.io.formats.raw_image import require_room
from napari_kconvex.io.geometry import affine_of, geometry_from, require_same_space, transformed, versions
from napari_kconvex.io.labels import Grid
from napari_kconvex.io.seeds.marks import lps_positions
from napari_kconvex.results.anatomy import is_lesion, meaning_of
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry, Scan

hd: Any = lazy_loader.load("highdicom")
"""Reading does not need it."""

_ALGORITHM_FAMILY = Code("123101", "DCM", "Neighborhood Analysis")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "SliceThickness"),
)
_STORED_UID = "MediaStorageSOPInstanceUID"
_PRIVATE_GROUP = 0x0099
_MOST_GAP, _LONG_RUN = 1.35, 8
"""Where nothing states the step, frames are neighbours if under so many thicknesses apart, or so often equally far."""


def source_slices(scan: Scan, shape: tuple[int, ...]) -> list[Frame]:
    """Return the source's slices in the order of the array, having checked that a SEG can refer to them."""
    if find_spec("highdicom") is None:
        raise InputError("Writing DICOM SEG needs highdicom; install it with: pip install 'napari-kconvex[dicom-seg]'")
    with quietly():
        stacks = dicom.stacks_of(list(scan.sources))
        volumes, _ = dicom.arranged(scan.sources[0].parent, stacks[0]) if len(stacks) == 1 else ([], None)
    if len(volumes) != 1 or (len(volumes[0]), *volumes[0][0].shape) != (1, *shape)[-3:]:
        raise InputError(
            "DICOM SEG needs a result on the whole of one DICOM volume without time points; write .seg.nrrd."
        )
    frames = volumes[0]
    if frames[0].tile or (len(frames) > 1 and not frames[0].position.size):
        raise InputError("DICOM SEG cannot refer to a mosaic, or to slices without positions; write .seg.nrrd.")
    if not all(frame.header.get("SOPInstanceUID") or frame.header.file_meta.get(_STORED_UID) for frame in frames):
        raise InputError("The DICOM slices have no identifiers for a SEG to refer to; write .seg.nrrd.")
    return frames


def write(path: Path, result: Segmentation) -> None:
    assert result.scan is not None
    frames = source_slices(result.scan, result.shape)
    # The frames lie where the slices do, whatever spacing the result was given, and `read` finds them by the record.
    _, stated = dicom.arranged(path, frames)
    if not np.allclose(affine_of(result.geometry, stated.units), affine_of(stated)):
        result = replace(result, geometry=stated)
    if not 0 < len(result.parts) < 2**16:
        raise InputError(f"DICOM SEG holds 1 to 65535 segments, not {len(result.parts)}; write .seg.nrrd.")
    size = (len(result.parts), len(frames), *result.shape[-2:])
    require_memory(3.0 * np.prod(size, dtype=float), f"DICOM SEG of {size[0]} segments", "write .seg.nrrd")
    masks = np.zeros(size, np.uint8)
    for mask, part in zip(masks, result.parts, strict=True):
        mask.reshape(result.shape)[part.box] = part.patch
    if any(frame.index for frame in frames):
        masks = masks[:, np.argsort([frame.index for frame in frames])]
    parents = {each.name: each.parent for each in result.objects}
    with quietly():
        try:
            segmentation = hd.seg.Segmentation(
                source_images=_sources(frames, stated),
                pixel_array=np.moveaxis(masks, 0, -1),
                segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
                segment_descriptions=[
                    _segment(n, part, parents.get(part.object)) for n, part in enumerate(result.parts, 1)
                ],
                series_instance_uid=hd.UID(),
                series_number=900,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer=records.SOFTWARE,
                manufacturer_model_name=records.SOFTWARE,
                software_versions=__version__,
                device_serial_number="0",
                series_description="k-convexity segmentation",
            )
        except (ValueError, AttributeError, KeyError) as error:
            raise InputError(f"DICOM SEG cannot refer to this source ({error}); write .seg.nrrd.") from error
        segmentation.SpecificCharacterSet = "ISO_IR 192"
        block = segmentation.private_block(_PRIVATE_GROUP, records.SOFTWARE, create=True)
        block.add_new(1, "UT", records.to_text(records.describe(result)))
        segmentation.save_as(path)


def _sources(frames: list[Frame], geometry: Geometry) -> list[pydicom.Dataset]:
    """Return the header of each file as highdicom needs it, which copies the SEG's geometry from them."""
    first, headers = frames[0], list({frame.path: frame.header for frame in frames}.values())
    _complete(headers)
    step = geometry.spacing[0] if len(frames) > 1 else None
    thickness = abs(first.measure("SliceThickness")) or step
    measures = {"PixelSpacing": first.pixel_size, "SliceThickness": thickness, "SpacingBetweenSlices": step}
    orientation = {"ImageOrientationPatient": first.orientation}
    space = geometry.frame_of_reference or hd.UID()
    for header in headers:
        header.update(_item(measures) if first.pixel_size is not None else {})
        if step is None:
            header.pop("SpacingBetweenSlices", None)
        if first.position.size:
            header.update(_item(orientation))
            header.FrameOfReferenceUID = space
    if len(headers) == 1:
        first.header.setdefault("NumberOfFrames", 1)
        shared = {"PixelMeasuresSequence": [_item(measures)], "PlaneOrientationSequence": [_item(orientation)]}
        own = [_item({"ImagePositionPatient": frame.position}) for frame in sorted(frames, key=lambda one: one.index)]
        first.header.SharedFunctionalGroupsSequence = [_item(shared)]
        first.header.PerFrameFunctionalGroupsSequence = [_item({"PlanePositionSequence": [one]}) for one in own]
    return headers


def _item(values: dict[str, Any]) -> pydicom.Dataset:
    """Return a data set of sequences and of decimal numbers, which have at most 16 characters."""
    item = pydicom.Dataset()
    for keyword, value in values.items():
        if value is not None and (isinstance(value, list) or np.size(value)):
            setattr(item, keyword, value if isinstance(value, list) else [f"{one:.9g}" for one in np.ravel(value)])
    return item


def _complete(headers: list[pydicom.Dataset]) -> None:
    """Put back what an anonymiser has removed: empty, or as a new identifier."""
    study, series = hd.UID(), hd.UID()
    for header in headers:
        header.decode()
        header.SpecificCharacterSet = "ISO_IR 192"
        stand_ins = {
            "StudyInstanceUID": study,
            "SeriesInstanceUID": series,
            "SOPClassUID": header.file_meta.get("MediaStorageSOPClassUID"),
            "SOPInstanceUID": header.file_meta.get(_STORED_UID),
        }
        for keyword, uid in stand_ins.items():
            setattr(header, keyword, header.get(keyword) or uid)
        for keyword in _MAY_BE_EMPTY:
            header.setdefault(keyword, None)
        if header.PatientSex not in ("M", "F", "O"):
            header.PatientSex = None


def _concepts(name: str, parent: str | None) -> tuple[Code, hd.sr.CodedConcept, list[hd.sr.CodedConcept]]:
    """Return the category and the type of an object, and for a lesion the organ in which it lies, by their names."""
    own = meaning_of(name)
    site = own if own.anatomy or parent is None else meaning_of(parent)
    lesion = own.lesion or ("Lesion" if parent is not None and is_lesion(name) else "")

    def concept(keyword: str, modifier: str = "") -> hd.sr.CodedConcept:
        made = hd.sr.CodedConcept.from_code(getattr(codes.SCT, keyword))
        if modifier and site.side:
            setattr(made, modifier, [concept(site.side)])
        return made

    if lesion:
        regions = [concept(site.anatomy, "AnatomicRegionModifierSequence")] if site.anatomy else []
        return codes.SCT.MorphologicallyAbnormalStructure, concept(lesion), regions
    if own.anatomy:
        return codes.SCT.AnatomicalStructure, concept(own.anatomy, "SegmentedPropertyTypeModifierCodeSequence"), []
    return codes.SCT.Tissue, concept("Tissue"), []


def _segment(number: int, part: Part, parent: str | None) -> hd.seg.SegmentDescription:
    category, kind, regions = _concepts(part.object, parent)
    # A label has at most 64 bytes, and a backslash would split it in two.
    label = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in part.title)
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=label.encode()[:64].decode(errors="ignore").strip() or str(part.id),
        segmented_property_category=category,
        segmented_property_type=kind,
        anatomic_regions=regions or None,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=records.SOFTWARE, family=_ALGORITHM_FAMILY, version=__version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*colour_bytes(part)),
    )


def read(path: Path, like: Grid | None = None) -> Segmentation:
    """Read a SEG or an RTSTRUCT. `like` is the image that it belongs to, if that is known."""
    grid = None if like is None else (like.shape, versions(like.geometry)[-1])
    with quietly():
        dataset = read_dataset(path)
        if dataset.get("Modality") == "RTSTRUCT":
            return dicom_rtstruct.read(path, dataset, grid)
        if dataset.get("Modality") != "SEG":
            cure = "open it with `read`" if dicom.stacks_of([path]) else "name a SEG or an RTSTRUCT"
            raise InputError(f"{path} is DICOM {dataset.get('Modality', 'data')}, not a segmentation; {cure}.")
        space = dataset.get("FrameOfReferenceUID") or None
        if grid:
            require_same_space(path, space, grid[1])
        require_room(path, (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns), 2)
        pixels = stored_values(dataset)
        frames = [Frame(path, dataset, index) for index in range(len(pixels))]
        record = _record(dataset) or _foreign_record(dataset, *_foreign_grid(frames, grid))
        ids = dict(zip((item.SegmentNumber for item in _segments(dataset)), record["parts"]["id"], strict=True))
        geometry, pieces = records.recorded_geometry(record), defaultdict(list)
        for frame, labels in zip(frames, pixels, strict=True):
            number = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            if dataset.SegmentationType == "FRACTIONAL":
                labels = (labels > dataset.MaximumFractionalValue / 2).view(np.uint8)
            for value, (box, patch) in masks_of(labels).items():
                if len(record["shape"]) == 3:
                    z = round(lps_positions(frame.position[None], "mm", geometry)[0, 0])
                    box, patch = (slice(z, z + 1), *box), patch[None]
                pieces[ids[number or value]].append((box, patch))
    result = records.restore(record, {label: patches.union(group) for label, group in pieces.items()})
    return replace(result, geometry=replace(result.geometry, frame_of_reference=space))


def _segments(dataset: pydicom.Dataset) -> list[pydicom.Dataset]:
    """In a label map, segment 0 is the background."""
    return [item for item in dataset.SegmentSequence if item.SegmentNumber]


def _record(dataset: pydicom.Dataset) -> records.Record | None:
    if records.SOFTWARE not in dataset.private_creators(_PRIVATE_GROUP):
        return None
    return records.from_text(dataset.get_private_item(_PRIVATE_GROUP, 1, records.SOFTWARE).value)


def _foreign_record(dataset: pydicom.Dataset, shape: tuple[int, ...], geometry: Geometry) -> records.Record:
    """Describe another program's SEG."""
    names = [str(item.SegmentLabel) for item in _segments(dataset)]
    ids = [int(item.SegmentNumber) for item in _segments(dataset)]
    return {**records.blank(shape, geometry), "parts": {"id": ids, "object": names, "name": names}}


def _foreign_grid(
    frames: list[Frame], image: tuple[tuple[int, ...], Geometry] | None
) -> tuple[tuple[int, ...], Geometry]:
    """Return the shape and geometry of the grid that the frames span. Empty slices are usually left out of a SEG."""
    first, path = frames[0], frames[0].path
    if "TotalPixelMatrixRows" in first.header:
        raise InputError(f"{path} is a SEG of a whole-slide image, in tiles; export it as a label image.")
    flat = dicom.flat_geometry(path, frames)
    if not first.position.size:
        numbers = [frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames]
        if len(set(numbers)) < len(numbers):
            raise InputError(f"{path} has several frames a segment and no positions; export the SEG of one frame.")
        return first.shape, flat
    if not all(dicom.are_parallel(first, frame) for frame in frames):
        raise InputError(f"The frames of {path} are not parallel; export it as a label image.")
    across, down = first.orientation.reshape(2, 3)
    normal, positions = np.cross(across, down), np.array([frame.position for frame in frames])
    positions = positions[np.argsort(positions @ normal)]
    heights = (positions - positions[0]) @ normal
    step, affine = _slice_step(first, heights, normal, image), np.eye(4)
    affine[:3] = np.stack([across * flat.spacing[1], down * flat.spacing[0], normal * step, positions[0]], axis=1)
    if steps := round(heights[-1] / step):
        affine = dicom.stacked(affine, positions[-1], steps)
    if np.abs(transformed(positions, np.linalg.inv(affine))[:, :2]).max() > 0.5:
        raise InputError(f"The frames of {path} do not lie above one another; export it as a label image.")
    require_room(path, shape := (steps + 1, *first.shape), 0.25)
    return shape, geometry_from(affine, 3, "mm")


def _slice_step(
    frame: Frame, heights: np.ndarray, normal: np.ndarray, image: tuple[tuple[int, ...], Geometry] | None
) -> float:
    """Return the distance between a SEG's slices. The gaps between its frames, at `heights`, are multiples of it."""
    gaps = np.diff(heights)
    gaps = gaps[gaps > dicom.same_place(frame)]
    stated, thickness = (abs(frame.measure(keyword)) for keyword in ("SpacingBetweenSlices", "SliceThickness"))

    def fits(step: float) -> bool:
        return step > 0 and bool((np.abs(gaps / step - np.maximum(1, np.round(gaps / step))) < 0.05).all())

    def step_of(grid: tuple[tuple[int, ...], Geometry] | None) -> float:
        """Return the step of an image whose slices are parallel to the frames, or 0."""
        if grid is None or grid[1].direction is None or len(grid[0]) < 3:
            return 0.0
        steps = np.abs(normal @ affine_of(grid[1], "mm")[:3, :3])
        return float(steps.max()) if np.sort(steps)[1] < 1e-2 * steps.max() else 0.0

    own = step_of(image)
    if fits(stated) and gaps.size and gaps.min() < 1.5 * stated:
        return stated
    if not fits(own):
        own = step_of(dicom.referenced_grid(frame.path, frame.header))
    # A stated step that no gap bears out may be a wrong tag, copied from the source.
    for step in (own, stated, thickness):
        if fits(step):
            return step
    if not gaps.size:
        return 1.0
    if fits(gaps.min()) and (gaps.min() < _MOST_GAP * thickness or (gaps < 1.5 * gaps.min()).sum() >= _LONG_RUN):
        return float(gaps.min())
    raise InputError(
        f"{frame.path} does not say how far apart its slices are; put its series in the same folder, give the file as "
        "seeds or labels of that image, or pass the image to `load` as like=."
    )
