"""Quantiles by sorting, which NumPy does several times as fast as it partitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def quantile(values: np.ndarray, shares: ArrayLike = 0.5) -> Any:
    """Return `np.quantile(values, shares)` of finite values as float64; by default, the median."""
    ordered = np.sort(values, axis=None)
    below, beyond = np.divmod(np.multiply(shares, len(ordered) - 1.0), 1)
    low, high = (ordered[np.minimum(below + n, len(ordered) - 1).astype(int)].astype(float) for n in (0, 1))
    return low + (high - low) * beyond


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the least of the values up to which lies half of the weight."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, total[-1] / 2)]])
