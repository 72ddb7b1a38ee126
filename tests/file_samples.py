"""Small results and DICOM series for the tests of files."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy.spatial.transform import Rotation

from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry
from napari_kconvex.settings import Settings

DIRECTIONS = {
    "plain": np.eye(3),
    "flipped": np.diag([1.0, -1, 1]),
    "permuted": np.array([[0.0, 0, 1], [1, 0, 0], [0, -1, 0]]),
    "oblique": Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix(),
}
AWKWARD_NAME = '=A1 "Zellkern \u00e4\u809d" <b>&amp; \\n\n\nencoding: raw\nx:=y'


def turned(direction="oblique"):
    return Geometry((2.5, 0.8, 0.6), "mm", (-31.5, 12.25, 100.0), tuple(DIRECTIONS[direction].ravel().tolist()))


def lps_matrix(geometry):
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(geometry.direction, (3, 3)) * geometry.spacing[::-1]
    matrix[:3, 3] = geometry.origin
    return matrix


def itk_image(array, geometry):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(geometry.spacing[::-1])
    image.SetOrigin(geometry.origin)
    image.SetDirection(geometry.direction)
    return image


def ragged(shape=(6, 20, 27), geometry=None, ids=(1, 2, 7), kind="object", seed=0):
    """Return overlapping parts of random pixels, which have holes, islands and pixels that meet at corners."""
    rng, parts = np.random.default_rng(seed), []
    for number, label in enumerate(ids):
        box = tuple(slice(min(number, n - 1), max(n - 2 + number % 3, min(number, n - 1) + 1)) for n in shape)
        patch = rng.random(boxes.extent(box)) < 0.6
        patch.flat[0] = True
        seeds = rng.permutation(np.argwhere(patch))[:4] + boxes.corner(box)
        name, colour = (AWKWARD_NAME, (1.0, 0.5, 0.25)) if number == 1 else ("", None)
        parts.append(Part(label, box, patch, seeds, "liver" if number < 2 else "spleen", name, colour))
    return Segmentation(
        tuple(parts),
        shape,
        geometry or Geometry((2.0, 0.5, 0.25)[-len(shape) :], "um"),
        kind,
        Settings(theta=30, parts={2: {"theta": 10}}),
        -12.5,
        np.array([[n - 1 for n in shape], [0] * len(shape)]),
        ("A note.",),
    )


def write_series(folder, stored, geometry, *, number=1, intercept=-1024, edit=lambda dataset, z: None):
    """Write CT slices whose names and instance numbers run against their positions."""
    folder.mkdir(exist_ok=True)
    study, series, frame, matrix = generate_uid(), generate_uid(), generate_uid(), lps_matrix(geometry)
    for z, pixels in enumerate(stored):
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.Modality = CTImageStorage, generate_uid(), "CT"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.FrameOfReferenceUID = study, series, frame
        dataset.PatientName, dataset.PatientID = "Secret^Name", "SECRET42"
        dataset.SeriesNumber, dataset.SeriesDescription, dataset.InstanceNumber = number, f"phase {number}", 50 - z
        dataset.ImagePositionPatient = [f"{value:.6f}" for value in (matrix @ [0, 0, z, 1])[:3]]
        dataset.ImageOrientationPatient = [f"{v:.9f}" for v in np.reshape(geometry.direction, (3, 3)).T[:2].ravel()]
        dataset.PixelSpacing, dataset.SliceThickness = list(geometry.spacing[1:]), 7
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, intercept
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        edit(dataset, z)
        dataset.save_as(folder / f"IM{number}_{50 - z}", enforce_file_format=True)
    return folder


def dicom_item(**tags):
    item = pydicom.Dataset()
    item.update(tags)
    return item


def write_frames(path, pixels, kind=pydicom.uid.SecondaryCaptureImageStorage, **tags):
    """Write one DICOM file of one or more frames."""
    uids = {keyword: generate_uid() for keyword in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")}
    dataset = dicom_item(SOPClassUID=kind, Modality="OT", **uids)
    dataset.set_pixel_data(pixels, "RGB" if pixels.ndim == 4 else "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path
