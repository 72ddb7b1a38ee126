import numpy as np
import pytest

from napari_kconvex.imageops.quantiles import quantile, weighted_median


@pytest.mark.parametrize("count", [1, 2, 7, 500])
def test_quantiles_are_those_of_numpy(count):
    rng = np.random.default_rng(count)
    values, weights, shares = rng.integers(-128, 128, count, np.int8), rng.random(count), [0, 0.02, 0.5, 0.999, 1]
    np.testing.assert_allclose(quantile(values, shares), np.quantile(values.astype(float), shares))
    assert quantile(values) == np.median(values.astype(float))
    assert weighted_median(values, weights) == np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
