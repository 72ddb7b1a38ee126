import numpy as np
import pytest

from napari_kconvex.results.saved_priors import prior_from_json, prior_to_json
from napari_kconvex.solver.priors import PRIORS, prior_class

SEEDS = np.array([[0, 4, 5], [0, 4, 6]])


@pytest.mark.parametrize("name", PRIORS)
def test_a_prior_is_saved_under_the_name_that_the_registry_gives_it(name):
    kind = prior_class(name)
    assert kind.name == name
    restored = prior_from_json(prior_to_json(kind(SEEDS, 33), SEEDS[:, 1:]), SEEDS[:, 1:])
    assert restored is None if kind.needs_guide else (type(restored), restored.theta) == (kind, 33)


def test_a_prior_of_another_installation_is_left_unchecked():
    assert prior_from_json({"name": "spiral", "theta": 10}, SEEDS) is None
