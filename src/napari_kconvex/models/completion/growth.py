"""Growing an object into hiding as its model says: first by its mirrors, then by an ellipse."""

from dataclasses import dataclass, replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.completion import rebuild
from napari_kconvex.models.completion.extrapolation import ContourFit
from napari_kconvex.models.completion.measures import radius_of
from napari_kconvex.models.completion.model import ShapeModel
from napari_kconvex.models.completion.occlusion import Occlusion
from napari_kconvex.models.completion.outline import Outline, spread
from napari_kconvex.models.completion.window import HIDDEN, MARGIN, SEEN, Scene, Window


@dataclass(frozen=True, eq=False)
class Growth:
    """The visible and the whole object over `view`, and the whole without holes.

    Attributes
    ----------
    known
        How many of its pixels are seen or mirrored.
    spills
        Whether the ellipse ran into visible background far from the visible outline.
    """

    view: Window
    seen: np.ndarray
    mask: np.ndarray
    solid: np.ndarray
    known: int
    spills: bool


def grown(scene: Scene, number: int, box: Box, model: ShapeModel, occlusion: Occlusion) -> Growth:
    """Decide the hidden pixels round the object whose visible pixels have `number` and lie in `box`."""
    view = scene.view(number, _room(box, model, scene.spacing), occlusion.behind, occlusion.seams)
    seen, hidden, ellipse, pixel = view.pixels == SEEN, view.pixels == HIDDEN, model.ellipse, scene.pixel
    known = seen
    if model.mirrors:
        for mirror in model.mirrors + model.mirrors[:-1]:
            rebuild.mirror_into_hiding(view, mirror)
        known = view.joined(seen.ravel())
    ends, count, spills = rebuild.loose_ends(view), int(np.count_nonzero(known)), False
    if len(ends):
        if model.rim and model.rim.certain and np.abs(model.rim.ellipse.distance(ends)).max() < 2 * pixel:
            ellipse = model.rim.ellipse
        elif count > 1.1 * np.count_nonzero(seen):
            outline = Outline.of(view.solid(known), view)
            contour = ContourFit.of(outline, outline.beyond != HIDDEN, ellipse.centre, radius_of(known, view), pixel)
            ellipse = replace(contour, expected=max(contour.radius, min(contour.expected, ellipse.radius))).continued()
        rebuild.fill(view, ellipse, ends)
        if len(after := rebuild.loose_ends(view)):
            gaps = np.square(after[spread(len(after), 64), None] - ends).sum(axis=2).min(axis=1)
            spills = gaps.max() > (ellipse.radius / 2) ** 2
    mask = view.joined(seen.ravel())
    solid = view.solid(mask)
    return Growth(view, seen, mask | (solid & hidden), solid, count, spills)


def _room(box: Box, model: ShapeModel, spacing: tuple[float, ...]) -> Box:
    """Return a box that holds whatever the model can add to the object in `box`."""
    places = [(model.ellipse.centre, model.ellipse.reach * (1.06 + min(0.3, sum(map(abs, model.ellipse.waves)))))]
    if model.rim and model.rim.certain:
        places.append((model.rim.ellipse.centre, 1.1 * model.rim.ellipse.reach))
    if model.mirrors:
        reach = np.multiply(boxes.extent(box), spacing) / 2
        images = [(boxes.corner(box) * spacing + reach, reach)]
        for mirror in model.mirrors[:2]:
            images += [
                (mirror.of(middle[None])[0], np.abs(mirror.transform[:-1, :-1]) @ half) for middle, half in images
            ]
        places += images
    longest = 4 * max([(s.stop - s.start) * step for s, step in zip(box, spacing, strict=True)])
    room = []
    for axis, (span, step) in enumerate(zip(box, spacing, strict=True)):
        low = max(min([middle[axis] - half[axis] for middle, half in places]), span.start * step - longest)
        high = min(max([middle[axis] + half[axis] for middle, half in places]), span.stop * step + longest)
        room.append(slice(min(int(low // step), span.start) - MARGIN, max(int(high // step) + 1, span.stop) + MARGIN))
    return tuple(room)
