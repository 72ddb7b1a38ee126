"""Completing the objects of a scene."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.extrapolation import FIRM, ContourFit
from napari_kconvex.models.completion.growth import grown
from napari_kconvex.models.completion.measures import radius_of, shape_measures
from napari_kconvex.models.completion.model import ShapeModel, model_of
from napari_kconvex.models.completion.occlusion import Occlusion, read_outline
from napari_kconvex.models.completion.orientation import Pose, standard_poses
from napari_kconvex.models.completion.outline import Outline
from napari_kconvex.models.completion.sizes import Sizes
from napari_kconvex.models.completion.window import BACKGROUND, Scene, padded
from napari_kconvex.progress import Progress, silent

Status = Literal["whole", "completed", "too small", "too hidden", "not symmetric"]

MIN_PIXELS = 25
MIN_VISIBLE = 0.16
# Where the own outline leaves the ellipse this open, the whole is taken too small, so more of it must seem visible.
UNCERTAIN, MIN_VISIBLE_IF_UNCERTAIN = 0.25, 0.24
MIN_OWN_OUTLINE = 0.25
# Above this share of own outline, an object may be whole; below the second, it may be a sliver.
WHOLE_OWN_OUTLINE, SLIVER_OWN_OUTLINE = 0.85, 0.62
# The chord over the length of the own outline; this is an arc of about 75 degrees.
MAX_FLATNESS = 0.93
# An arc under about 125 degrees cannot tell the size, unless it fixes its ellipse to within this uncertainty.
MAX_FLATNESS_IN_DOUBT, MAX_ARC_UNCERTAINTY = 0.82, 0.15
# An arc of so many points, and within so many pixels of its ellipse, is taken to be exact.
EXACT_POINTS, EXACT_PIXELS = 60, 0.15
# Most completions of a lower confidence, of which less than this share seems visible, are slivers and far too small.
MIN_CONFIDENCE, SLIVER_VISIBLE = 0.6, 0.5
# The expected error from coarse pixels and from the ellipse's uncertainty, in full from this share filled in.
PIXEL_ERROR, UNCERTAINTY_ERROR, FULL_UNCERTAINTY_SHARE = 1.4, 0.65, 0.2
# The expected error of mirrored pixels: always, for outline that the mirror does not match, and for conflict.
MIRROR_ERROR, MISMATCH_ERROR, CONFLICT_ERROR = 0.05, 0.2, 2.0
LEAST_CONFIDENCE = 0.05
_STEP = "Completing the objects"


@dataclass(frozen=True, eq=False)
class Whole:
    """One object after completion.

    Attributes
    ----------
    box, seen, mask
        The visible and the whole object, over a box that may reach beyond the image.
    hiders
        The numbers, in the scene, of what hides it.
    hidden_outline
        The points of the visible outline that lie along those.
    before, after
        The measures of the visible and of the whole object.
    """

    status: Status
    box: Box
    seen: np.ndarray
    mask: np.ndarray
    model: ShapeModel
    hiders: list[int]
    hidden_outline: np.ndarray
    visible_fraction: float
    confidence: float
    before: dict[str, float]
    after: dict[str, float]

    @property
    def rebuilt(self) -> np.ndarray:
        """The pixels of `mask` that were not seen."""
        return self.mask > self.seen

    @property
    def ellipse(self) -> Ellipse:
        """The ellipse of the rim if there is one, and else that of the whole outline."""
        return self.model.rim.ellipse if self.model.rim else self.model.ellipse


class _Sight(NamedTuple):
    """What is seen of one object, in its standard pose. With its holes, which hold `inside`, it has `solid` pixels."""

    pose: Pose
    number: int
    box: Box
    seen: np.ndarray
    solid: int
    inside: list[int]
    measures: dict[str, float]
    outline: Outline
    occlusion: Occlusion


def complete_objects(
    scene: Scene, objects: list[tuple[int, Box]], progress: Progress = silent, *, mirrors: bool = False
) -> list[Whole]:
    """Complete the objects, each given by the number of its visible pixels and the box round them.

    Those that nothing hides tell how large the others may be. They are searched for `mirrors` only on request.
    """
    wholes: dict[int, Whole] = {}
    waiting: list[_Sight] = []
    radii = []
    for pose, (number, box) in zip(standard_poses(scene, objects), objects, strict=True):
        progress((len(wholes) + len(waiting) / 2) / len(objects), _STEP)
        sight = _sighted(pose, number, pose.posed(box))
        if sight.occlusion.hiders:
            waiting.append(sight)
            continue
        wholes[number] = _completed(sight, sight.occlusion, mirrors)
        if sight.solid >= MIN_PIXELS:
            radii.append(sight.occlusion.contour.radius)
    sizes = Sizes(radii)
    while waiting:
        progress((len(wholes) + len(waiting) / 2) / len(objects), _STEP)
        sight = waiting.pop()
        informed = replace(sight.occlusion, contour=sizes.informed(sight.occlusion.contour))
        wholes[sight.number] = _completed(sight, informed, True)
    return [wholes[number] for number, _ in objects]


def _sighted(pose: Pose, number: int, box: Box) -> _Sight:
    view = pose.scene.window(padded(box))
    seen = view.pixels == number
    solid = view.solid(seen)
    measures, centroid = shape_measures(seen, solid, view)
    outline = Outline.of(solid, view)
    occlusion = read_outline(outline, centroid, radius_of(solid, view), pose.scene.pixel)
    inside = list(set(view.pixels[solid ^ seen].tolist()) - {BACKGROUND})
    return _Sight(pose, number, box, seen, int(np.count_nonzero(solid)), inside, measures, outline, occlusion)


def _completed(sight: _Sight, occlusion: Occlusion, mirrors: bool) -> Whole:
    pose, number, box, seen, solid, inside, before, outline, _ = sight
    scene, frame, count = pose.scene, padded(box), int(np.count_nonzero(seen))
    hiders, contour = sorted({*occlusion.hiders, *inside}), occlusion.contour
    if count < MIN_PIXELS:
        model = ShapeModel(contour.ellipse, 0.0)
    else:
        model = model_of(scene, number, box, outline, occlusion, mirrors)
    status: Status = "whole"
    mask, after, fraction, confidence = seen, before, 1.0, 1.0
    if hiders:
        growth = grown(scene, number, box, model, occlusion)
        if growth.spills and not model.mirrors:
            # The object is seen not to come out behind the occluder, so it is smaller than expected.
            smaller = replace(model, ellipse=replace(contour, expected=contour.radius).continued())
            if not (second := grown(scene, number, box, smaller, occlusion)).spills:
                model, growth = smaller, second
        total = int(np.count_nonzero(growth.mask))
        status, fraction, confidence = _status(count, solid, total, outline, occlusion, model), count / total, 0.0
        if status == "whole":
            hiders, confidence = [], 1.0
        elif status == "completed":
            confidence = _confidence(model, contour, fraction, growth.known / total)
            if confidence < MIN_CONFIDENCE and fraction < SLIVER_VISIBLE:
                status, confidence = "too hidden", 0.0
        if status == "completed":
            frame, seen, mask = growth.view.box, growth.seen, growth.mask
            after = shape_measures(mask, growth.solid, growth.view)[0]
            if occlusion.seams:
                mask &= scene.window(frame).pixels != BACKGROUND
    cut = pose.points(outline.points[~occlusion.own]) if hiders else np.empty((0, seen.ndim))
    seen = pose.mask(seen)
    mask = pose.mask(mask) if status == "completed" else seen
    return Whole(
        status, pose.box(frame), seen, mask, pose.model(model), hiders, cut, fraction, confidence, before, after
    )


def _status(seen: int, solid: int, total: int, outline: Outline, occlusion: Occlusion, model: ShapeModel) -> Status:
    """Judge a completion that took an object from `seen` pixels, or `solid` with its holes, to `total`."""
    own = np.count_nonzero(occlusion.own) / len(occlusion.own)
    cut, ndim = np.count_nonzero(~occlusion.own), outline.points.shape[1]
    if own > WHOLE_OWN_OUTLINE and model.trusted and total - seen <= cut / 3:
        return "whole"
    if seen < MIN_PIXELS:
        return "too small"
    least = MIN_VISIBLE_IF_UNCERTAIN if occlusion.contour.ellipse.uncertainty > UNCERTAIN else MIN_VISIBLE
    if own < MIN_OWN_OUTLINE or seen < least * total or _is_sliver(outline, occlusion, model):
        return "too hidden"
    # A part that is far larger than the gap that it would hang from, like a second handle, is an invention.
    if occlusion.hiders and (not model.trusted or total - solid > cut ** (ndim / (ndim - 1))):
        return "not symmetric"
    return "too hidden" if total == seen else "completed"


def _is_sliver(outline: Outline, occlusion: Occlusion, model: ShapeModel) -> bool:
    """Whether the own outline is too flat to tell the size, or is a clean arc of a far larger ellipse."""
    contour, ndim = occlusion.contour, outline.normals.shape[1]
    # Faces overstate a smooth outline by 4 / pi in 2D and by 3 / 2 in 3D.
    length = occlusion.own @ outline.sizes / (4 / math.pi if ndim == 2 else 1.5)
    flatness = math.hypot(*(occlusion.own @ outline.normals)) / length
    size_is_open = contour.ellipse.uncertainty > MAX_ARC_UNCERTAINTY and contour.prior is FIRM and not model.mirrors
    if size_is_open and flatness > MAX_FLATNESS_IN_DOUBT:
        return True
    if occlusion.own.mean() >= SLIVER_OWN_OUTLINE:
        return False
    if flatness > MAX_FLATNESS:
        return True
    clean = contour.strays < EXACT_PIXELS and len(contour.points) >= EXACT_POINTS
    return clean and (contour.radius / contour.ellipse.radius) ** ndim < MIN_VISIBLE


def _confidence(model: ShapeModel, contour: ContourFit, seen: float, known: float) -> float:
    """Return the expected IoU with the true object, from the shares of the result that are seen, and also mirrored.

    The coefficients are rounded from a regression on real cells and generated shapes, 7% to 90% of them visible.
    """
    filled = 1 - known
    error = PIXEL_ERROR * filled * contour.pixel / contour.radius
    error += UNCERTAINTY_ERROR * model.ellipse.uncertainty * min(1.0, filled / FULL_UNCERTAINTY_SHARE)
    if model.mirrors:
        best = model.mirrors[0]
        error += (known - seen) * (MIRROR_ERROR + MISMATCH_ERROR * (1 - best.match) + CONFLICT_ERROR * best.conflict)
    return max(1 - error, LEAST_CONFIDENCE)
