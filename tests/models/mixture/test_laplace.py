import math

import numpy as np
import pytest
from scipy.integrate import quad

from napari_kconvex.models.mixture.laplace import MAX_R, SPREAD, add_log_density, moments

RANGES = [(-np.inf, np.inf), (0, 255), (90, 104), (100, 130), (140, 141), (-60, 20), (4100, 4200), (-9e4, -8.99e4)]


def density(x, r, low, high):
    out = np.zeros(1)
    add_log_density(np.array([x], float), 100.0, 4.0, r, float(low), float(high), 0.0, out)
    return math.exp(out[0])


def integral(function, low, high):
    low, high = (-400, 600) if math.isinf(low) else (low, high)
    return quad(function, low, high, points=[100] if low < 100 < high else None, epsabs=1e-13, limit=200)[0]


@pytest.mark.parametrize("r", range(MAX_R + 1))
@pytest.mark.parametrize(("low", "high"), RANGES)
def test_density_integrates_to_one_and_has_the_moments_of_quadrature(r, low, high):
    mean, sd, skewness, kurtosis = moments(100, 4, r, low, high)
    found = [integral(lambda x, n=n: ((x - mean) / sd) ** n * density(x, r, low, high), low, high) for n in range(5)]
    assert found == pytest.approx([1, 0, 1, skewness, kurtosis], abs=1e-7)


@pytest.mark.parametrize(
    ("r", "half_mass", "variance", "kurtosis"),
    [(0, 1, 2, 6), (1, 3, 8.667, 3.302), (2, 56, 16.857, 2.920), (3, 2583, 25.958, 2.821)],
)
def test_untruncated_density_is_the_published_one(r, half_mass, variance, kurtosis):
    assert density(106, r, -np.inf, np.inf) == pytest.approx((r * r + 1.5**2) ** r * math.exp(-1.5) / (8 * half_mass))
    assert (SPREAD[r] ** 2, moments(0, 1, r, -np.inf, np.inf)[3]) == pytest.approx((variance, kurtosis), abs=1e-3)


def test_values_beyond_the_range_count_as_its_ends():
    assert density(1e30, 2, 90, 104) == density(104, 2, 90, 104) != density(-1e30, 2, 90, 104) > 0
