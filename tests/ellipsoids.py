"""Generated overlapping cells, and scores against their true masks."""

import numpy as np

from benchmarks.generated import ellipsoids
from benchmarks.report import dice

__all__ = ["dice", "ellipsoids", "mean_dice"]


def mean_dice(result, masks):
    return np.mean([dice(result.mask(i), mask) for i, mask in zip(result.ids, masks, strict=True)])
