"""What the network is asked to learn from a plane of labelled cells."""

import numpy as np

from napari_kconvex.models.cells.network.territories import greatest

LOSS_WEIGHTS = (1.0, 3.0, 1.0, 1.5, 1.0)
"""How much the cross-entropy of each of the `Maps` counts."""


def half_widths(labels: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Return, for each label, the greatest `distance` to its outline."""
    return greatest(distance.ravel(), labels.ravel(), int(labels.max()))


def border_map(labels: np.ndarray, distance: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return 1 outside the cells and on their outlines, falling to 0 within a quarter of their half width."""
    reach = np.clip(0.25 * half_widths(labels, distance), 1.2, 3)[labels]
    return np.maximum(np.clip(1.3 - distance / reach, 0, 1) * (labels > 0), 1 - inside)


def clicks(labels: np.ndarray, distance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of one pixel in each cell, as a user might click: well inside, and not quite in the middle."""
    width, flat = half_widths(labels, distance), labels.ravel()
    area, depth = np.maximum(np.bincount(flat), 1), distance / width[labels]
    slips = rng.normal(0, rng.uniform(0.05, 0.4), (2, len(area))) * width
    y, x = (
        (np.bincount(flat, at.ravel()) / area + slip).astype(np.float32)[labels] - at
        for at, slip in zip(np.indices(labels.shape, np.float32), slips, strict=True)
    )
    off = np.minimum(np.hypot(y, x) / width[labels], 40)
    merit = (50 + depth - rng.choice([0.05, 0.3, 1]) * off - 5 * (depth < 0.4)).astype(np.float32)
    merit += 0.01 * rng.random(merit.shape, np.float32)
    return (merit == greatest(merit.ravel(), flat, len(area) - 1)[labels]) & (labels > 0)


def seeded_share(rng: np.random.Generator) -> float:
    """Return the share of an example's cells that have seeds: mostly none, or all."""
    return float(rng.choice([0, 1, rng.uniform(0.05, 0.7)], p=[0.5, 0.3, 0.2]))
