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
    offset: float = 0.0
    """What is added to the log-odds of the foreground."""
    least_confidence: float = 0.35
    """A cell that nobody seeded is kept from this confidence up."""


INSTANCES = InstanceWeights()
CONFIDENCE = {
    "constant": -1.28,
    "misfit": 2.11,
    "doubt": -5.55,
    "peak": 0.57,
    "outline": 3.54,
    "seams": -1.17,
    "thin": 0.65,
}
"""The weight of each of `Instances.features` in the log-odds of a cell's confidence."""
SCALE = {"fit": 2.17, "cover": 1.14, "few": -8.3, "small": -3.72, "large": -3.91, "explained": 1.7, "clicked": 5.42}
"""The weight of each of `Trial.features` in the score of a scale."""
