"""DICOM SEG through highdicom. It names the study and the slices of its source, as the standard demands."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.coding import Code

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.io import records
from napari_kconvex.io.formats import dicom
from napari_kconvex.io.formats.stored import require_room
from napari_kconvex.io.layering import joined, masks_of
from napari_kconvex.io.space import affine_of, geometry_from, transformed
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan

_TISSUE = Code("85756007", "SCT", "Tissue")
_ALGORITHM_FAMILY = Code("123101", "DCM", "Neighborhood Analysis")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_STORED_UID = "MediaStorageSOPInstanceUID"
_PRIVATE_GROUP = 0x0099


def source_slices(scan: Scan, shape: tuple[int, ...]) -> list[dicom.Plane]:
    """Return the source's slices in the order of the array, having checked that a SEG can refer to them."""
    with dicom.quietly():
        stacks = dicom.stacks_of(list(scan.sources))
        volumes, _ = dicom.arranged(scan.sources[0].parent, stacks[0]) if len(stacks) == 1 else ([], None)
    if (
        len(volumes) != 1
        or (len(volumes[0]), volumes[0][0].header.Rows, volumes[0][0].header.Columns) != (1, *shape)[-3:]
    ):
        raise InputError(
            "DICOM SEG needs a result on the whole of one DICOM volume without time points; write .seg.nrrd."
        )
    if not all(plane.header.get("SOPInstanceUID") or plane.header.file_meta.get(_STORED_UID) for plane in volumes[0]):
        raise InputError("The DICOM slices have no identifiers for a SEG to refer to; write .seg.nrrd.")
    return volumes[0]


def write(path: Path, result: Segmentation) -> None:
    assert result.scan is not None
    planes = source_slices(result.scan, result.shape)
    # The frames lie where the slices do, whatever spacing the result was given, and `read` finds them by the record.
    _, stated = dicom.arranged(path, planes)
    if not np.allclose(affine_of(result.geometry, stated.units), affine_of(stated)):
        result = replace(result, geometry=stated)
    if not 0 < len(result.parts) < 2**16:
        raise InputError(f"DICOM SEG holds 1 to 65535 segments, not {len(result.parts)}; write .seg.nrrd.")
    size = (len(result.parts), len(planes), *result.shape[-2:])
    require_memory(3.0 * np.prod(size, dtype=float), f"DICOM SEG of {size[0]} parts", "write the union or .seg.nrrd")
    masks = np.zeros(size, np.uint8)
    for mask, part in zip(masks, result.parts, strict=True):
        mask.reshape(result.shape)[part.box] = part.patch
    if planes[0].header.get("NumberOfFrames"):
        masks = masks[:, np.argsort([plane.frame for plane in planes])]
    with dicom.quietly():
        try:
            segmentation = hd.seg.Segmentation(
                source_images=_completed(planes),
                pixel_array=np.moveaxis(masks, 0, -1),
                segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
                segment_descriptions=[_segment(number, part) for number, part in enumerate(result.parts, 1)],
                series_instance_uid=hd.UID(),
                series_number=900,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer=records.SOFTWARE,
                manufacturer_model_name=records.SOFTWARE,
                software_versions=records.software_version(),
                device_serial_number="0",
                series_description="k-convexity segmentation",
            )
        except (ValueError, AttributeError, KeyError) as error:
            raise InputError(f"DICOM SEG cannot refer to this source ({error}); write .seg.nrrd.") from error
        segmentation.SpecificCharacterSet = "ISO_IR 192"
        block = segmentation.private_block(_PRIVATE_GROUP, records.SOFTWARE, create=True)
        block.add_new(1, "UT", records.to_text(records.describe(result)))
        segmentation.save_as(path)


def _completed(planes: list[dicom.Plane]) -> list[pydicom.Dataset]:
    """Return the header of each file, with what an anonymiser has removed put back: empty, or as a new identifier."""
    headers, study, series = list({plane.path: plane.header for plane in planes}.values()), hd.UID(), hd.UID()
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
    return headers


def _segment(number: int, part: Part) -> hd.seg.SegmentDescription:
    # A label has at most 64 bytes, and a backslash would split it in two.
    label = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in part.title)
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=label.encode()[:64].decode(errors="ignore").strip() or str(part.id),
        segmented_property_category=_TISSUE,
        segmented_property_type=_TISSUE,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=records.SOFTWARE, family=_ALGORITHM_FAMILY, version=records.software_version()
        ),
        display_color=hd.color.CIELabColor.from_rgb(*colour_bytes(part)),
    )


def read(path: Path) -> Segmentation:
    """Read a SEG on the grid that its frames span, which for this program's own files is that of the source."""
    with dicom.quietly():
        dataset = pydicom.dcmread(path)
        if dataset.get("Modality") != "SEG":
            raise InputError(f"{path} is a DICOM image, not a segmentation; open it with `read`.")
        require_room(path, (int(dataset.NumberOfFrames), dataset.Rows, dataset.Columns), 2)
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        planes = [dicom.Plane(path, dataset, frame) for frame in range(len(frames))]
        record = _record(dataset) or _foreign_record(dataset)
        to_index = np.linalg.inv(affine_of(records.recorded_geometry(record), "mm"))
        slices = np.round(transformed(np.array([plane.position for plane in planes]), to_index)[:, 2]).astype(int)
        ids = dict(zip((item.SegmentNumber for item in _segments(dataset)), record["parts"]["id"], strict=True))
        pieces = defaultdict(list)
        for plane, z, frame in zip(planes, slices, frames, strict=True):
            number = plane.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            if dataset.SegmentationType == "FRACTIONAL":
                frame = (frame > dataset.MaximumFractionalValue / 2).view(np.uint8)
            for value, (box, patch) in masks_of(frame).items():
                piece = (box, patch) if len(record["shape"]) == 2 else ((slice(int(z), int(z) + 1), *box), patch[None])
                pieces[ids[number or value]].append(piece)
    return records.restore(record, {label: joined(group) for label, group in pieces.items()})


def _segments(dataset: pydicom.Dataset) -> list[pydicom.Dataset]:
    """In a label map, segment 0 is the background."""
    return [item for item in dataset.SegmentSequence if item.SegmentNumber]


def _record(dataset: pydicom.Dataset) -> records.Record | None:
    if records.SOFTWARE not in dataset.private_creators(_PRIVATE_GROUP):
        return None
    return records.from_text(dataset.get_private_item(_PRIVATE_GROUP, 1, records.SOFTWARE).value)


def _foreign_record(dataset: pydicom.Dataset) -> records.Record:
    """Describe another program's SEG."""
    volume = hd.seg.Segmentation.from_dataset(dataset).get_volume_geometry()
    if volume is None:
        raise ValueError("its frames do not lie on a regular grid")
    names = [str(item.SegmentLabel) for item in _segments(dataset)]
    ids = [int(item.SegmentNumber) for item in _segments(dataset)]
    record = records.blank(volume.spatial_shape, geometry_from(volume.affine[:, [2, 1, 0, 3]], 3, "mm"))
    parts = {"id": ids, "object": names, "name": names}
    return {**record, "parts": parts}
