"""The weights of the object model, other than the network's.

Lengths are in object radii R, and intensities in standard deviations within the object. A triple is for images of 1,
2 and 3 axes. Unary terms are potentials: positive favours the object.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

FITTED_FILE = Path(__file__).with_name("fitted.json")
FITTED: dict[str, dict[str, float]] = json.loads(FITTED_FILE.read_text())
"""What `training/objects/fit.py` has fitted: groups of weights, each by the name of its term."""


def fitted_sum(group: str, terms: Mapping[str, Any]) -> Any:
    """Return the sum of the named terms, each times its fitted weight."""
    return sum(FITTED[group][name] * term for name, term in terms.items())


class ObjectWeights(NamedTuple):
    """The energy is `outline * weighted area of the outline - sum over the object of the unary term`, where

    unary = log_odds * appearance + learnt * (the network's log-odds + the weighted terms of `geodesic_terms`).
    """

    log_odds: float = FITTED["cut"]["appearance"]
    """The weight of the appearance's log odds."""
    learnt: float = 1.0
    """The weight of all that rests on the network. At 0 the mixtures are fitted to the strokes, not to its belief."""
    unseen: float = 0.2
    """The share of the background that its samples do not represent."""

    outline: tuple[float, ...] = (FITTED["cut"]["outline"],) * 3
    """The cost of an outline of area R^2 with no edge under it, at a smoothness of 1."""
    edge: float = 0.9
    """The change of intensity between neighbours that is an edge; see `Contrast`."""
    edge_per_length: float = 1.0
    """The power of a step's length by which that change is divided: 1 for slopes, 0 for differences."""
    lorentzian: bool = True
    """Whether edge weights fall as a Lorentzian, and not as a Gaussian."""
    blur: float = 0.012
    """The least blur of the image, without which an outline follows every jag that noise makes."""
    sharpening: int = 3
    """The most voxels over which a blurred edge is turned into a step. Within that, it is R / 50."""

    theta: float = 70.0
    """The default angle of a hedgehog, in degrees."""


PRESETS = {
    "tuned": ObjectWeights(),
    # The outline's weights equal the paper's lambda of 1 at pixels of R / 24.
    "paper": ObjectWeights(
        log_odds=1.0,
        learnt=0.0,
        unseen=0.05,
        outline=(0.1, 0.1, 0.25),
        edge=1.5 * 2**0.5,
        edge_per_length=0.0,
        lorentzian=False,
        blur=0.0,
        sharpening=0,
        theta=20.0,
    ),
}
"""By the `energy` setting."""


class CorrectionWeights(NamedTuple):
    """How a correction is kept to the error that it marks. The mark's `depth` is its distance from the outline."""

    window: float = 8.0
    """The side of the first window, in depths."""
    least_window: float = 0.45
    """Its least side, as a share of the window that holds the whole object."""
    doubt: float = 2.0
    """Within about this many depths of the mark, the network is not told the present outline, or it would repeat it."""
    reluctance: float = 1.0
    """The cost of changing a voxel, for each `reach` that it lies from the mark, up to `farthest` of them."""
    reach: float = 6.0
    """In depths, and at most the object's radius."""
    farthest: float = 2.0
    smoothness: float = 0.6
    """The share of the object's smoothness that is kept. Errors are often the thin things that smoothing lost."""


CORRECTION = CorrectionWeights()
