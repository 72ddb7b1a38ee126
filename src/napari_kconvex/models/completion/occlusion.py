"""Which stretches of an object's outline are its own, and what hides the others."""

import math
from dataclasses import dataclass

import numpy as np

from napari_kconvex.models.completion.extrapolation import ContourFit
from napari_kconvex.models.completion.outline import Outline
from napari_kconvex.models.completion.window import BACKGROUND

# A stretch along a neighbour is the object's own if it curves at least this much as its equivalent disc does.
IN_FRONT = 0.3
# Outlines that stray less than these shares of the radius from their ellipse follow it roughly, and exactly.
ELLIPTIC, EXACT = 0.1, 0.02
# A short stretch only grazes if it, and four pixels more of the outline each way, lie in a band this many pixels wide.
GRAZE = 2.6


@dataclass(frozen=True, eq=False)
class Occlusion:
    """Which neighbours hide an object, and the fit to the rest of its outline.

    Attributes
    ----------
    own
        Which faces are the object's own edge.
    hiders, behind
        The neighbours that hide some of the object, and those that only touch it.
    seams
        Whether a seam of background parts it from a neighbour that hides it.
    contour
        The fit to the own faces.
    """

    own: np.ndarray
    hiders: list[int]
    behind: list[int]
    seams: bool
    contour: ContourFit


def read_outline(outline: Outline, centroid: np.ndarray, radius: float, pixel: float) -> Occlusion:
    """Sort the neighbours of an object whose visible part has `centroid` and the size of a disc of `radius`.

    Of two objects the one in front bulges into the other. Along a straight cut each may hide the other. What is left
    hides the object unless the stretch along it only grazes, or lies on the ellipse of the free outline.
    """
    beyond = outline.beyond
    touching = set(beyond.tolist())
    parted = set(outline.across.tolist()) - touching - {BACKGROUND}
    if parted:
        beyond = np.where(np.isin(outline.across, list(parted)), outline.across, beyond)
    own = beyond == BACKGROUND
    hiders, behind = {}, []
    for other in sorted((touching | parted) - {BACKGROUND}):
        stretch = beyond == other
        count = np.count_nonzero(stretch)
        in_front = other > 0 and outline.bulge(stretch) * radius > IN_FRONT
        if count < 3 or in_front or (count < 0.2 * len(own) and _grazes(outline, stretch, pixel)):
            behind.append(other)
            own |= stretch
        else:
            hiders[other] = stretch
    contour = ContourFit.of(outline, own, centroid, radius, pixel)
    for other, stretch in list(hiders.items()) if contour.ellipse.uncertainty < 0.1 else ():
        depths = (contour.ellipse.distance(outline.points[stretch]) / -pixel).tolist()
        shallow = max(depths) < 1.5 and sum(depths) < len(depths) * (1.2 if other in parted else 0.5)
        if shallow and contour.misfit < (ELLIPTIC if len(depths) < 0.15 * len(own) else EXACT):
            behind.append(other)
            own |= hiders.pop(other)
    return Occlusion(own, list(hiders), behind, bool(parted & set(hiders)), contour)


def _grazes(outline: Outline, stretch: np.ndarray, pixel: float) -> bool:
    """Whether a stretch is no bite, and the outline runs on from both its ends without a corner."""
    normal = stretch @ outline.normals
    length = math.hypot(*normal)
    if length == 0:
        return False
    offsets = (outline.points - outline.points[stretch].mean(axis=0)) / pixel
    heights, squares = offsets @ (normal / length), np.square(offsets).sum(axis=1)
    near = squares < (squares[stretch].max() ** 0.5 + 4) ** 2
    return bool(np.ptp(heights[near]) < GRAZE)
