"""How likely an outline is, for each kind of cell. `benchmarks/cells.py` measures any change to these constants."""

import math
from typing import NamedTuple


class RayWeights(NamedTuple):
    """The weights in the log-likelihood that a cell ends at some distance along a ray.

    Attributes
    ----------
    edge
        The reward for ending where the intensity falls outward.
    slope, texture
        A fall counts half at `slope` levels per typical radius, plus `texture` times the cell's own mean slope.
    aslant
        How far a fall is discounted for not facing outward.
    claimed
        How far it is discounted where another cell ends.
    unseen
        What stands for the fall beyond the image.
    early
        What is taken off the fall for ending in matter that no other cell covers.
    threshold, own_level, softness
        Matter is intensity above `threshold * level ** own_level`, over a ramp of `softness` times that.
    matter, empty
        The gain, for each radius of ray, of matter that no other cell covers, and the loss of background.
    ridges
        The gain of falls that the ray passes over.
    shared, stacked, stack_level
        Under other cells the gain is `shared`, plus `stacked` times the intensity that they leave over, in this cell's
        levels and less `stack_level`.
    nearer, deep
        The losses of lying nearer to another cell's seed, and deep inside that cell.
    size, typical, oval, centred
        The pulls toward `typical` typical radii, toward the cell's ellipse, and toward a ball round its seed.
    stiffness
        The cost of each stop by which neighbouring rays differ.
    rounding, tether
        How far each new ellipse is drawn toward a ball, and its centre toward the seed.
    vague
        How far the doubt in other cells' outlines blurs them.
    """

    edge: float = 3.3
    slope: float = 3.0
    texture: float = 0.0
    aslant: float = 0.98
    claimed: float = 0.94
    unseen: float = 0.3
    early: float = 0.0
    threshold: float = 0.35
    own_level: float = 0.7
    softness: float = 0.1
    matter: float = 1.5
    empty: float = 6.0
    ridges: float = 6.2
    shared: float = -2.6
    stacked: float = 3.0
    stack_level: float = 0.5
    nearer: float = 0.0
    deep: float = 0.0
    size: float = 0.1
    typical: float = 1.08
    oval: float = -0.6
    centred: float = 0.9
    stiffness: float = 0.67
    rounding: float = 0.04
    tether: float = 0.3
    vague: float = 1.5


SOLID = RayWeights()
"""Bodies of fairly even intensity in a plane, such as nuclei and red cells."""
SOLID_3D = RayWeights(
    slope=1.3,
    unseen=0.1,
    ridges=5.4,
    stacked=6.0,
    size=0.0,
    typical=1.24,
    oval=0.5,
    centred=0.5,
    stiffness=0.17,
    tether=0.1,
)
"""The same in a volume, where a ray has six neighbours and not two."""
NUCLEATED = RayWeights(
    edge=3.9,
    slope=0.97,
    texture=1.5,
    aslant=0.02,
    claimed=0.99,
    unseen=0.06,
    early=0.24,
    threshold=0.16,
    own_level=0.94,
    softness=0.27,
    empty=44.0,
    ridges=14.0,
    shared=0.0,
    stacked=-0.3,
    stack_level=0.26,
    nearer=0.5,
    deep=0.5,
    size=0.98,
    typical=1.05,
    oval=0.5,
    centred=0.15,
    rounding=0.52,
    tether=0.17,
    vague=0.53,
)
"""Pale, folded sheets round a dense nucleus, which often lie half over each other."""
CANDIDATE = RayWeights(
    edge=2.7,
    slope=2.5,
    texture=1.0,
    aslant=0.9,
    threshold=0.3,
    own_level=0.8,
    softness=0.2,
    empty=5.0,
    ridges=-0.7,
    size=0.0,
    typical=1.0,
    oval=1.5,
    centred=0.0,
    stiffness=1.4,
    rounding=0.0,
    tether=0.0,
)
"""A cell that may be there, sketched with no seed and no neighbours."""


def ray_weights(ndim: int, nucleated: bool) -> RayWeights:
    if ndim == 2:
        return NUCLEATED if nucleated else SOLID
    return NUCLEATED._replace(stiffness=SOLID_3D.stiffness) if nucleated else SOLID_3D


def candidate_model(ndim: int) -> RayWeights:
    return CANDIDATE if ndim == 2 else CANDIDATE._replace(stiffness=SOLID_3D.stiffness)


class OutlineWeights(NamedTuple):
    """The energy that EC-moves lower, pixel by pixel. Intensities are normalised, and lengths are in typical radii."""

    union: float = 0.3
    """The reward for a foreground pixel that any cell covers."""
    union_threshold: float = 0.35
    """That reward rises from 0 at this intensity, and is full at twice this."""
    log_odds: float = 0.0
    """The weight, for such a pixel, of the log-likelihood ratio of Gaussian models of cells and background."""
    polygon: float = 0.7
    """The reward for each interquartile range, up to 3, by which a pixel lies inside the cell's polygon."""
    background: float = 0.3
    """The cost of a pixel that is far dimmer than the cell."""
    outline: float = 0.035
    """The cost of a unit of outline, at a smoothness of 1."""
    outline_per_pixel: float = 0.2
    """What is added for each radius that a pixel measures. It smooths the steps of pixels, however large the cell."""
    edge: float = 0.8
    """The most by which that cost is lowered where the intensity falls outward, and raised where it rises."""
    contrast: str = "directed"
    """The form of the pairwise term, a key of `energy.CONTRASTS`. "gaussian" reads none of the three weights above."""
    band: float = 0.2
    """How far the moves may take an outline from its polygon, in radii of the cell."""
    elliptical: bool = True
    """Whether a hedgehog points out of the cell's ellipse, and not away from its seeds."""
    theta: float = 55.0
    """The default angle of a hedgehog, in degrees."""


PRESETS = {
    "tuned": OutlineWeights(),
    "paper": OutlineWeights(
        union=0, log_odds=1, polygon=0, background=0, contrast="gaussian", band=math.inf, elliptical=False, theta=5.0
    ),
}
"""By the `energy` setting."""
