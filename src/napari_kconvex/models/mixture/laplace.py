"""The doubly truncated generalised Laplace density.

With `z = (x - mu) / sigma` and a whole number r, it is proportional to `(r^2 + z^2)^r exp(-|z|)` on [low, high].
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polypow

from napari_kconvex.imageops.kernels import kernel

MAX_R = 5


def _polynomial(r: int, start: float = 0.0) -> np.ndarray:
    """Return the coefficients of `(r^2 + z^2)^r`, in rising powers of `z - start`."""
    return polypow([r * r + start * start, 2 * start, 1], r)


def _tail(polynomial: np.ndarray) -> np.ndarray:
    """Return the coefficients of T, where `polynomial(z) exp(-z)` integrates to `T(t) exp(-t)` from t to infinity."""
    terms = np.zeros(2 * MAX_R + 4)
    for power in range(len(polynomial) - 1, -1, -1):
        terms[power] = polynomial[power] + (power + 1) * terms[power + 1]
    return terms


_TAILS = np.array([_tail(_polynomial(r)) for r in range(MAX_R + 1)])
SPREAD = np.sqrt([_tail(np.r_[0, 0, _polynomial(r)])[0] / _TAILS[r, 0] for r in range(MAX_R + 1)])
"""For each r, the standard deviation of the untruncated density in units of sigma."""


@kernel
def log_shape(z: float, r: int, half: float) -> float:
    """Return the log of the density before it is normalised, its cusp averaged over `z - half` to `z + half`.

    A quantised value stands for such an interval. Taken as a point, it would reward a cusp placed exactly on it.
    """
    slope = abs(z) if abs(z) >= half else (z * z + half * half) / (2 * half)
    return r * math.log(r * r + z * z) - slope if r else -slope


@kernel
def _mass_beyond(t: float, origin: float, r: int) -> float:
    """Return the integral of the shape from t >= 0 to infinity, times exp(origin)."""
    if t - origin > 700:
        return 0.0
    total = 0.0
    for power in range(2 * r, -1, -1):
        total = total * t + _TAILS[r, power]
    return total * math.exp(origin - t)


@kernel
def log_normaliser(mu: float, sigma: float, r: int, low: float, high: float) -> float:
    """Return `log(sigma M_0)`. In a tail the common exponential is taken out, so that nothing underflows."""
    a, b = (low - mu) / sigma, (high - mu) / sigma
    if b < 0:
        a, b = -b, -a
    origin = max(a, 0.0)
    mass = _mass_beyond(origin, origin, r) - _mass_beyond(b, origin, r)
    if a < 0:
        mass += _TAILS[r, 0] - _mass_beyond(-a, origin, r)
    return math.log(sigma) + math.log(mass) - origin


@kernel
def add_log_density(
    x: np.ndarray, mu: float, sigma: float, r: int, low: float, high: float, step: float, out: np.ndarray
) -> None:
    """Add to `out` the log density at each x, clamped to [low, high] and known to within `step`."""
    normaliser, rate = log_normaliser(mu, sigma, r, low, high), 1 / sigma
    for i in range(len(x)):
        out[i] += log_shape((min(max(x[i], low), high) - mu) * rate, r, step * rate / 2) - normaliser


def moments(mu: float, sigma: float, r: int, low: float, high: float) -> tuple[float, float, float, float]:
    """Return the mean, standard deviation, skewness and kurtosis of the truncated density.

    Each side of the mode is expanded about the mode in powers with positive coefficients, so no terms cancel.
    """
    from scipy.special import gamma, gammainc

    mode = min(max(mu, low), high)
    terms = _polynomial(r, abs(mode - mu) / sigma)
    orders = np.arange(5)
    powers = orders[:, None] + np.arange(len(terms)) + 1
    right, left = (gamma(powers) * gammainc(powers, reach / sigma) @ terms for reach in (high - mode, mode - low))
    _, m1, m2, m3, m4 = (right + (-1) ** orders * left) / (right[0] + left[0])
    variance = m2 - m1**2
    third, fourth = m3 - 3 * m1 * m2 + 2 * m1**3, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return mode + sigma * m1, sigma * math.sqrt(variance), third / variance**1.5, fourth / variance**2
