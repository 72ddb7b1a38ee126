"""What an object's visible outline says of the rest: its ellipse, its rim and its mirrors."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.occlusion import Occlusion
from napari_kconvex.models.completion.outline import Outline, Sample, spread
from napari_kconvex.models.completion.rim import Rim, find_rim
from napari_kconvex.models.completion.symmetry import Mirror, Symmetry, axes_of
from napari_kconvex.models.completion.window import BACKGROUND, HIDDEN, MARGIN, SEEN, Scene, Window, padded

# An outline that strays less than this from its ellipse, in radii or in pixels, has no more to tell.
PLAIN, PLAIN_PIXELS = 0.025, 1.5
# One that strays more than this in both is no ellipse, and is completed only if it has a mirror or a wide rim.
IRREGULAR, IRREGULAR_PIXELS = 0.11, 2.8
# The length of outline, in tolerances, that a mirror must match; and how much more for each radius by which the
# mirrored outline departs from the expected contour. A surprising result needs more evidence.
EVIDENCE, EVIDENCE_PER_RADIUS = 45.0, 280.0
# A handle may speak against the best mirror. Next to nothing may speak against any other.
HANDLE, NO_CONFLICT = 0.25, 0.03


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """The expected contour of the outline, as an `ellipse` with waves; `trusted` unless the object is irregular."""

    ellipse: Ellipse
    misfit: float
    rim: Rim | None = None
    mirrors: tuple[Mirror, ...] = ()
    trusted: bool = True


def model_of(scene: Scene, number: int, box: Box, outline: Outline, occlusion: Occlusion, search: bool) -> ShapeModel:
    """Look for a rim and, if `search`, for mirrors, unless one ellipse explains the outline."""
    contour, pixel = occlusion.contour, scene.pixel
    if contour.misfit < PLAIN or contour.strays < PLAIN_PIXELS or len(contour.points) < 24:
        return ShapeModel(contour.continued() if occlusion.hiders else contour.ellipse, contour.misfit)
    sample = outline.smoothed(occlusion.own, pixel, 400 if len(box) == 2 else 2000)
    view = scene.view(number, padded(box, MARGIN + max(boxes.extent(box)) // 2), occlusion.behind, occlusion.seams)
    length = (np.count_nonzero(occlusion.own) / 4) ** (1 / (len(box) - 1)) * 4 * (len(box) - 1) * pixel
    body = _body(sample, view, contour.radius)
    handle = 1 - len(body.points) / len(sample.points)
    if 0.1 < handle < 0.7 and (plainer := contour.along(body.points)).strays < 0.6 * contour.strays:
        contour, sample, length = plainer, body, length * (1 - handle)
    ellipse = contour.continued() if occlusion.hiders else contour.ellipse
    rim = find_rim(sample, contour.ellipse, pixel)
    if not search:
        return ShapeModel(ellipse, contour.misfit, rim)
    tolerance = max(0.8 * pixel, 0.012 * contour.radius)
    symmetry = Symmetry(sample, view, tolerance)
    length /= tolerance
    axes = [symmetry.refined(axis) for axis in axes_of(rim.ellipse)] if rim else []

    mirrors: list[Mirror] = []
    for mirror in sorted(axes + symmetry.search(4), key=lambda mirror: -mirror.score):
        distinct = all(abs(other.normal @ mirror.normal) < 0.97 for other in mirrors)
        distinct &= not mirrors or mirror.score > 0.5 or abs(mirrors[0].normal @ mirror.normal) < 0.1
        if distinct and mirror.conflict <= (NO_CONFLICT if mirrors else HANDLE) and mirror.score * length > EVIDENCE:
            images = mirror.of(sample.points)
            departure = np.abs(ellipse.level(images[view.at(images) == HIDDEN]) - 1).sum() / len(images)
            if mirror.score * length > EVIDENCE + EVIDENCE_PER_RADIUS * departure:
                mirrors.append(mirror)
    if occlusion.hiders and contour.strays > IRREGULAR_PIXELS * 0.8:
        mirrors = _with_halving_axis(mirrors, axes, outline.points[~occlusion.own], view)
    regular = contour.misfit < IRREGULAR or contour.strays < IRREGULAR_PIXELS
    wide_rim = rim is not None and rim.certain
    return ShapeModel(ellipse, contour.misfit, rim, tuple(mirrors), regular or wide_rim or bool(mirrors))


def _body(sample: Sample, view: Window, radius: float) -> Sample:
    """Return the outline without handles and spouts: the points that have the object behind them for some way."""
    thick = np.ones(len(sample.points), bool)
    for depth in (0.2, 0.3, 0.45):
        thick &= view.at(sample.points - depth * radius * sample.normals) != BACKGROUND
    return Sample(sample.points[thick], sample.normals[thick])


def _with_halving_axis(mirrors: list[Mirror], axes: list[Mirror], cut: np.ndarray, view: Window) -> list[Mirror]:
    """Prefer an axis of the rim that runs along the `cut` to mirrors that do not reach behind it.

    With one half of an object hidden, little is left to match, and it is the rim that tells the axis.
    """
    cut = cut[spread(len(cut), 64)]

    def reach(mirror: Mirror) -> float:
        return float(np.mean(view.at(mirror.of(cut)) == SEEN))

    if all(reach(mirror) < 0.8 or mirror.score < 0.5 for mirror in mirrors):
        for axis in axes:
            if axis.conflict <= NO_CONFLICT and reach(axis) > 0.7:
                return [axis]
    return mirrors
