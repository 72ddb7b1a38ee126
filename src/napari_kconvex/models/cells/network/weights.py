"""The numbers that turn the network's maps into cells. `training/cells/fit.py` fits the two tables."""

from typing import NamedTuple


class InstanceWeights(NamedTuple):
    """How maps are divided among cells. Depths run from 0 at an outline to 1 in the middle of a cell."""

    least_peak: float = 0.45
    """The depth that the core of a cell must reach."""
    saddle: float = 0.6
    """Two cores are one if a way between them stays above this share of the lower peak."""
    core: float = 0.6
    """The share of its peak down to which a core reaches."""
    border: float = 20.0
    """The cost of a step across a sure border, in steps through the middle of a cell."""
    seeded: float = 0.7
    """The weight of the map of seeded cells, against that of all cells, in deciding what a seeded cell may take."""
    least_confidence: float = 0.35
    """A cell that nobody seeded is kept from this confidence up."""


INSTANCES = InstanceWeights()
CONFIDENCE = {
    "constant": -1.11,
    "misfit": -1.18,
    "doubt": -3.54,
    "peak": 1.59,
    "outline": 1.76,
    "seams": -1.52,
    "thin": 2.39,
}
"""The weight of each of `Instances.features` in the log-odds of a cell's confidence."""
SCALE = {"fit": 4.63, "cover": 0.4, "few": -8.5, "small": -5.98, "large": -5.85, "explained": 0.35, "clicked": 4.3}
"""The weight of each of `Trial.features` in the score of a scale."""
