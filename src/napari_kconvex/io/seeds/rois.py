"""Seeds from ImageJ's ROIs. Each point is a part, and so is each line or area.

Areas are filled by ImageJ's rule, with their splines and rounded corners. A line's width is ignored. In a stack each
ROI needs a slice.
"""

import zipfile
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.io.seeds import roi_shapes
from napari_kconvex.io.seeds.marks import Marks, Target, shape_pixels

_TO_CENTRES = (1e-8 - 0.5, 1e-5 - 0.5)
"""The vertices of an area count from a pixel's corner, and a centre on its right or lower edge lies inside it."""


def read(target: Target) -> Marks:
    found: list[tuple[float | None, np.ndarray]] = []
    for roi in read_rois(target.path):
        name, rings = f"ROI {roi.name!r}", [ring[:, ::-1] for ring in roi_shapes.rings(roi)]
        if roi.roitype == ROI_TYPE.POINT:
            numbers = np.zeros(len(rings[0]), int) if roi.counter_positions is None else roi.counter_positions
            for point, number in zip(rings[0], numbers, strict=True):
                z, time = _plane(target, roi, int(number))
                found.append((time, target.pixels(np.array([[z, *point]]), name)))
            continue
        z, time = _plane(target, roi, 0)
        filled = roi.roitype not in roi_shapes.LINES
        rings = [np.insert(ring + (_TO_CENTRES if filled else 0), 0, z, axis=1) for ring in rings]
        found.append((time, shape_pixels(target, rings, name, filled=filled)))
    now = iter(target.is_now(np.array([time for time, _ in found if time is not None])))
    return {number: pixels for number, (time, pixels) in enumerate(found, 1) if time is None or next(now)}


def read_rois(path: Path) -> list[ImagejRoi]:
    """Read a ROI or a set. Other files that an archiver has put into the set are passed over."""
    if path.suffix.lower() == ".roi":
        return [ImagejRoi.frombytes(path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.lower().endswith(".roi")]
        entries = [entry for entry in entries if not Path(entry.filename).name.startswith("._")]
        if archive.infolist() and not entries:
            raise ValueError("it holds no .roi file")
        require_memory(4 * sum(entry.file_size for entry in entries), f"Unpacking {path}", "save fewer ROIs")
        return [ImagejRoi.frombytes(archive.read(entry)) for entry in entries]


def _plane(target: Target, roi: ImagejRoi, number: int) -> tuple[float, float | None]:
    """Return a ROI's z, and its time point if it has one."""
    if not number and (roi.z_position or (roi.t_position and target.volume[0] == 1)):
        return max(roi.z_position - 1, 0), roi.t_position - 1 if roi.t_position else None
    if number or roi.position:
        z, time = target.from_stack(np.array(number or roi.position))
        return float(z), float(time)
    if target.volume[0] > 1:
        raise InputError(f"{target.path}: ROI {roi.name!r} belongs to no slice; set its position in the ROI Manager.")
    return 0, None
