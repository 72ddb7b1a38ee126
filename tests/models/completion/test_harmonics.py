import numpy as np
import pytest
from scipy.integrate import lebedev_rule

from napari_kconvex.models.completion.harmonics import DEGREES, harmonics

TURNS = np.arange(32) * np.pi / 16


@pytest.mark.parametrize(("directions", "weights"), [([np.cos(TURNS), np.sin(TURNS)], np.ones(32)), lebedev_rule(11)])
def test_the_waves_are_orthogonal_to_each_other_and_to_every_ellipse(directions, weights):
    directions = np.ascontiguousarray(np.transpose(directions))
    waves = np.empty((len(weights), len(DEGREES[directions.shape[1]])))
    for direction, values in zip(directions, waves, strict=True):
        harmonics(direction, values)
    means = waves.T * weights / weights.sum()
    assert means @ waves == pytest.approx(np.eye(len(means)) / 2)
    assert means @ np.c_[directions, directions**2, directions * directions[:, :1]] == pytest.approx(0)
