"""The weights of the cell model. `benchmarks/ablation.py` shows what each term earns."""

import math
from typing import NamedTuple


class RayWeights(NamedTuple):
    """The log-likelihood that a cell ends at some distance along a ray.

    It is a boundary term at that distance, plus a region term summed up to it, less a shape term. Intensities are
    normalised, a cell's *level* is its own intensity, and lengths are in typical radii. Region terms are per radius.
    """

    edge: float = 3.3
    """Boundary: the weight of the edge strength, from -1 to 1, which is the outward fall of intensity, saturated."""
    edge_slope: float = 3.0
    """The slope, in levels per radius of the cell, at which that strength is a half."""
    texture: float = 0.0
    """The multiple of the mean slope inside the cell that is added to `edge_slope`."""
    oblique: float = 0.98
    """The share by which an edge is discounted for not facing outward."""
    shared_edge: float = 0.94
    """The share by which it is discounted where another cell ends."""
    off_image: float = 0.3
    """The edge strength that is assumed beyond the image."""
    early_end: float = 0.0
    """What is taken off the strength within foreground that no other cell covers."""

    threshold: float = 0.35
    """Region: foreground is intensity above `threshold * level ** level_power`."""
    level_power: float = 0.7
    """How closely the threshold follows the cell's level: 0 not at all, 1 in proportion."""
    softness: float = 0.1
    """The half-width of the ramp from background to foreground, as a share of the threshold."""
    foreground: float = 1.5
    """The reward for foreground that no other cell covers."""
    background: float = 6.0
    """The cost of background."""
    inner_edges: float = 6.2
    """The reward for edges that the ray passes, which favours the outermost one. A negative value favours the first."""
    overlap: float = -2.6
    """The reward, or if negative the cost, for lying under other cells."""
    residual: float = 3.0
    """There, the weight of the intensity that the others leave unexplained, in levels and less `residual_level`."""
    residual_level: float = 0.5
    """The unexplained intensity that speaks neither for nor against this cell."""
    other_seed: float = 0.0
    """The cost of lying in another cell and nearer to its seed."""
    other_depth: float = 0.0
    """The cost of depth inside another cell, which is 1 at its centre."""

    size: float = 0.1
    """Shape: the cost of the squared log ratio of the ray's length to `typical_radius`."""
    typical_radius: float = 1.08
    """The radius that `size` favours."""
    ellipse: float = -0.6
    """The cost of the squared log ratio to the last round's ellipse. A negative value helps an outline to leave it."""
    ball: float = 0.9
    """The cost of the squared departure from a ball round the seed."""
    smoothness: float = 0.67
    """The cost of each bin by which neighbouring rays differ."""

    rounding: float = 0.04
    """Between rounds: the share by which each new ellipse is drawn toward a ball."""
    anchoring: float = 0.3
    """The share by which its centre is drawn toward the seed."""
    neighbour_blur: float = 1.5
    """The blur of other cells' outlines, in their interquartile ranges."""


SOLID = RayWeights()
"""Bodies of fairly even intensity in a plane, such as nuclei and red cells."""
SOLID_3D = RayWeights(
    edge_slope=1.3,
    off_image=0.1,
    inner_edges=5.4,
    residual=6.0,
    size=0.0,
    typical_radius=1.24,
    ellipse=0.5,
    ball=0.5,
    smoothness=0.17,
    anchoring=0.1,
)
"""The same in a volume, where a ray has six neighbours and not two."""
NUCLEATED = RayWeights(
    edge=3.9,
    edge_slope=0.97,
    texture=1.5,
    oblique=0.02,
    shared_edge=0.99,
    off_image=0.06,
    early_end=0.24,
    threshold=0.16,
    level_power=0.94,
    softness=0.27,
    background=44.0,
    inner_edges=14.0,
    overlap=0.0,
    residual=-0.3,
    residual_level=0.26,
    other_seed=0.5,
    other_depth=0.5,
    size=0.98,
    typical_radius=1.05,
    ellipse=0.5,
    ball=0.15,
    rounding=0.52,
    anchoring=0.17,
    neighbour_blur=0.53,
)
"""Pale, folded cytoplasm round a dense nucleus, which often lie half over each other."""
CANDIDATE = RayWeights(
    edge=2.7,
    edge_slope=2.5,
    texture=1.0,
    oblique=0.9,
    threshold=0.3,
    level_power=0.8,
    softness=0.2,
    background=5.0,
    inner_edges=-0.7,
    size=0.0,
    typical_radius=1.0,
    ellipse=1.5,
    ball=0.0,
    smoothness=1.4,
    rounding=0.0,
    anchoring=0.0,
)
"""A cell that may be there, fitted with no seed and no neighbours."""


def ray_weights(ndim: int, nucleated: bool) -> RayWeights:
    """Return the weights for seeded cells."""
    if ndim == 2:
        return NUCLEATED if nucleated else SOLID
    return NUCLEATED._replace(smoothness=SOLID_3D.smoothness) if nucleated else SOLID_3D


def candidate_weights(ndim: int) -> RayWeights:
    """Return the weights for candidates in detection."""
    return CANDIDATE if ndim == 2 else CANDIDATE._replace(smoothness=SOLID_3D.smoothness)


class DetectionWeights(NamedTuple):
    """A candidate's score is `evidence * exp(-flaws) - cost`, from its `Features`.

    Flaws only discount, so an odd cell loses to better explanations of its pixels, but not to leaving them empty.
    """

    edge_floor: float = 0.06
    """Evidence: the edge strength above which a unit of outline counts, with a weight of 1."""
    radius_power: float = -0.17
    """The power of the radius by which that is multiplied."""
    volume: float = 0.3
    """The weight of the volume, times the level up to 1."""

    gaps: float = 1.7
    """Flaws: the weight of the share of the outline with no edge."""
    notch: float = 3.1
    """The weight of the outline's worst inward departure from its ellipse."""
    lobes: float = 1.1
    """The weight of intensity that forms two lobes."""
    uneven: float = 0.8
    """The weight of any variation of intensity round the centre."""
    hollow: float = 2.6
    """The weight of the share of the body that is far below its level."""
    dim: float = 0.4
    """The weight of the log level, below a typical cell's."""
    large: float = 5.2
    """The weight of the squared log radius, above a typical cell's. The term is at most 4."""

    cost: float = 0.038
    """Cost: that of any cell."""
    small: float = 0.065
    """That of the squared log radius, below a typical cell's."""
    off_image: float = 0.85
    """The share of the cost that is waived for the part outside the image."""
    significance: float = 9.0
    """The deviations of noise by which a cell's mean intensity must stand out to be scored at all."""

    overlap: float = 0.15
    """Pairs: the penalty on the volume that two candidates share."""
    engulfed: float = 0.78
    """The penalty on the squared share of the smaller that is covered, times its surface."""


DETECTION = DetectionWeights()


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
        union=0, log_odds=1, polygon=0, contrast="gaussian", band=math.inf, elliptical=False, theta=5.0
    ),
}
"""By the `energy` setting."""

RAY_CONFIDENCE = {"constant": 1.13, "edges": 4.54, "spread": -3.55, "ragged": -7.87, "small": 0.79, "nucleated": 0.4}
"""The weight of each feature of a polygon in the log-odds of its confidence. `training/cells/fit.py` fits them."""
