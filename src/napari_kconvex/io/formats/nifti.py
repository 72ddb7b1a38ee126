"""NIfTI-1 and NIfTI-2 through nibabel.

Units are mm unless the header says micrometres or metres, and slope and intercept are applied. Where the qform and the
sform differ, the qform places the image, as in ITK and 3D Slicer, unless the sform is the scanner's or only adds a
gantry's tilt. Labels saved by either matrix stay in place, and a result gets both, with their codes. For a tilted scan
the sform is exact, and the qform stacks the slices upright.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from napari_kconvex.io import records
from napari_kconvex.io.formats.raw_image import RawImage, Series, require_room, rescaled
from napari_kconvex.io.geometry import affine_of, factor, geometry_from, is_length, unit_name, untilted
from napari_kconvex.scan import Geometry

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SCANNER, _COMMENT = 1, 6
_IDENTITY = tuple(np.eye(4).ravel().tolist())
_USUAL = ((_SCANNER, _IDENTITY),) * 2
_UNITS = {1: "m", 3: "um"}
_UNHEARD = logging.Logger(__name__, logging.CRITICAL + 1)
"""nibabel would print each fault of a header before it raises it."""


def series(path: Path) -> list[Series]:
    return [Series((), path.name, lambda: _read(path))]


def _read(path: Path) -> RawImage:
    """The stream is opened here, as `nib.load` unpacks half as fast and stops short of gzip's checksum."""
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(file.read(540)) else nib.Nifti1Header
        file.seek(0)
        header: Any = kind.from_fileobj(file, check=False)
        header.check_fix(_UNHEARD)
        proxy = ArrayProxy(file, header, mmap=False)
        if proxy.ndim < 2 or min(proxy.shape) < 1 or proxy.offset < header.single_vox_offset:
            raise ValueError("it holds no 2D or 3D image")
        require_room(path, proxy.shape[::-1], proxy.dtype.itemsize * (2 if proxy.slope == 1 else 3))
        data, axes = proxy.get_unscaled().T, "QQCTZYX"[-proxy.ndim :]
        file.read(1)
    if data.dtype.names:
        data, axes = structured_to_unstructured(data), axes + "S"
    else:
        data = rescaled(data.astype(data.dtype.newbyteorder("="), copy=False), proxy.slope, proxy.inter)
    comments = (one.content.decode(errors="replace") for one in header.extensions if one.get_code() == _COMMENT)
    record = next(filter(None, map(records.from_text, comments)), None)
    return RawImage(
        data, axes, _geometry(header, min(proxy.ndim, 3)), (path,), record, label_names=_label_names(header)
    )


def _label_names(header: Any) -> dict[int, str]:
    """Read Caret's table of labels, which TotalSegmentator and MITK put in an extension."""
    tables = (one.content.rstrip(b"\0") for one in header.extensions if b"<CaretExtension>" in one.content[:200])
    labels = (label for table in tables for label in ElementTree.fromstring(table).iter("Label"))
    return {int(label.attrib["Key"]): name for label in labels if (name := (label.text or "").strip())}


def _geometry(header: Any, ndim: int) -> Geometry:
    """Place the image by one of the header's two matrices, and keep both for writing."""
    units = _UNITS.get(int(header["xyzt_units"]) % 8, "mm")
    sform, scode = header.get_sform(coded=True)
    if scode and not abs(np.linalg.det(sform)) > 0:
        sform, scode = None, 0
    try:
        qform, qcode = header.get_qform(coded=True)
    except ValueError:  # its quaternion is no rotation
        if not scode:
            raise
        qform, qcode = None, 0
    if not (qcode or scode):
        unplaced = geometry_from(np.diag([*header["pixdim"][1:4], 1.0]), ndim, units)
        return replace(unplaced, origin=None, direction=None, xforms=((0, _IDENTITY),) * 2)
    # A quaternion is rounded more coarsely than a matrix, and cannot state a tilt.
    if qcode and scode and _is_rigid_version(qform, sform):
        qform = sform
    # ITK, and so 3D Slicer, choose like this.
    affine = sform if scode == _SCANNER or not qcode else qform
    to_lps = np.diag([factor(units, "mm")] * 3 + [1]) @ _RAS_TO_LPS
    xforms = tuple(
        (int(code), _IDENTITY)
        if not code or form is affine
        else (int(code), tuple((to_lps @ form @ np.linalg.inv(to_lps @ affine)).ravel().tolist()))
        for form, code in ((qform, qcode), (sform, scode))
    )
    return replace(geometry_from(_RAS_TO_LPS @ affine, ndim, units), xforms=None if xforms == _USUAL else xforms)


def _is_rigid_version(qform: np.ndarray, sform: np.ndarray) -> bool:
    """Whether the qform is the sform without its shear, as this program or as nibabel removes it."""
    stripped = nib.Nifti1Header()
    stripped.set_qform(sform)
    tolerance = 1e-3 * np.linalg.norm(qform[:3, 0])
    return any(np.allclose(qform, one, atol=tolerance) for one in (untilted(sform), stripped.get_qform()))


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    """Write NIfTI-1. Channels go on the fourth axis, where viewers show them as a series of volumes."""
    if axes[-1] == "S":
        pixels, axes = np.moveaxis(pixels, -1, 0), "C" + axes[:-1]
    if "Z" not in axes and (axes[0] == "C" or geometry.origin is not None):
        pixels = np.expand_dims(pixels, -3)
    units = "um" if factor(geometry.units, "um") <= 1 and is_length(geometry.units) else "mm"
    image, from_lps = nib.Nifti1Image(pixels.T, None, dtype=pixels.dtype), _RAS_TO_LPS.copy()
    from_lps[:3] *= factor("mm", units)
    (qform, qcode), (sform, scode) = (
        (from_lps @ np.reshape(matrix, (4, 4)) @ affine_of(geometry, "mm"), code)
        for code, matrix in geometry.xforms or _USUAL
    )
    # ITK refuses a sheared sform unless there is a qform to use instead.
    is_sheared = not np.allclose(sform, untilted(sform), atol=1e-5 * np.linalg.norm(sform[:3, 2]))
    image.set_qform(untilted(qform), qcode or (scode if is_sheared else 0))
    image.set_sform(sform, scode)
    if unit_name(geometry.units) != "pixel":
        image.header.set_xyzt_units("micron" if units == "um" else "mm")
    image.header.extensions.append(nib.nifti1.Nifti1Extension(_COMMENT, records.to_text(record).encode()))
    with ImageOpener(str(path), "wb") as file:
        image.to_stream(file.fobj)
