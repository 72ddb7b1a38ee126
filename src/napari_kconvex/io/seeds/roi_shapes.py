"""The curves that ImageJ draws for a ROI, of which its file holds only the control points."""

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from napari_kconvex.imageops.rasterise import ellipse

LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.ANGLE)

_MOVE, _CLOSE = 0, 4
"""Two steps of a Java path. Those between them, 1 to 3, are Bezier curves of that degree."""

_CURVE_POINTS = 32


def rings(roi: ImagejRoi) -> list[np.ndarray]:
    """Return the (x, y) vertices of a ROI's points, its line, or each ring of its area."""
    if roi.multi_coordinates is not None:
        return _path(roi.multi_coordinates.astype(float))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return [_rounded_box(roi)]
    vertices = np.asarray(roi.coordinates(), float)
    if roi.options & ROI_OPTIONS.SPLINE_FIT and len(vertices) > 2:
        return [_spline(vertices, closed=roi.roitype not in LINES)]
    return [vertices]


def _rounded_box(roi: ImagejRoi) -> np.ndarray:
    """Return a rectangle whose corners are quarters of an ellipse. Those of an oval meet."""
    low, high = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
    size = high - low
    radii = (size if roi.roitype == ROI_TYPE.OVAL else np.minimum(roi.rounded_rect_arc_size, size)) / 2
    arcs = ellipse(np.zeros(2), np.diag(radii))
    quadrants = np.repeat([[1, 1], [-1, 1], [-1, -1], [1, -1]], len(arcs) // 4, axis=0)
    return (low + high) / 2 + quadrants * (size / 2 - radii) + arcs


def _spline(knots: np.ndarray, *, closed: bool) -> np.ndarray:
    """Return a centripetal cubic spline, sampled as ImageJ does: every two pixels, and at 100 points or more."""
    from scipy.interpolate import CubicSpline

    knots = np.concatenate([knots, knots[:1]]) if closed else knots
    chords = np.linalg.norm(np.diff(knots, axis=0), axis=1)
    places = np.concatenate([[0], np.cumsum(np.maximum(np.sqrt(chords), 1e-3))])
    curve = CubicSpline(places, knots, bc_type="periodic" if closed else "natural")
    return curve(np.linspace(0, places[-1], int(np.clip(chords.sum() / 2, 100, 1e6))))


def _path(steps: np.ndarray) -> list[np.ndarray]:
    """Return the rings of a composite ROI. roifile refuses those with curves, as ovals that were combined."""
    from scipy.interpolate import BPoly

    found: list[list[np.ndarray]] = []
    at = 0
    while at < len(steps):
        step = int(steps[at])
        if not _MOVE <= step <= _CLOSE:
            raise ValueError(f"a composite ROI has the unknown step {step}")
        count = 0 if step == _CLOSE else max(step, 1)
        points, at = steps[at + 1 : at + 1 + 2 * count].reshape(count, 2), at + 1 + 2 * count
        if step == _MOVE:
            found.append([])
        elif count > 1:
            controls = np.concatenate([found[-1][-1][-1:], points])
            points = BPoly(controls[:, None], [0, 1])(np.linspace(0, 1, _CURVE_POINTS))
        if count:
            found[-1].append(points)
    return [np.concatenate(ring) for ring in found]
