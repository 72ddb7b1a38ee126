"""Generated overlapping cells whose light adds up, with their true masks."""

import numpy as np
from scipy import ndimage


def ellipsoids(shape=(128, 128), count=6, radius=14.0, spacing=None, noise=0.08, rng=0):
    """Return an image of clumped ellipses or ellipsoids, their centres in pixels, and a stack of their masks."""
    rng, ndim = np.random.default_rng(rng), len(shape)
    spacing = np.ones(ndim) if spacing is None else np.array(spacing, float)
    extent, centres = shape * spacing, []
    while len(centres) < count:
        centre = rng.uniform(radius, extent - radius)
        if centres and rng.random() < 0.7:
            way = rng.normal(size=ndim)
            centre = centres[rng.integers(len(centres))] + way / np.linalg.norm(way) * radius * rng.uniform(1.2, 1.8)
        clear = all(np.linalg.norm(centre - other) > 1.2 * radius for other in centres)
        if clear and ((radius < centre) & (centre < extent - radius)).all():
            centres.append(centre)
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    turns = np.linalg.qr(rng.normal(size=(count, ndim, ndim)))[0] / (radius * rng.uniform(0.8, 1.2, (count, 1, ndim)))
    masks = np.array([np.square((places - c) @ turn).sum(axis=-1) < 1 for c, turn in zip(centres, turns, strict=True)])
    image = ndimage.gaussian_filter(np.tensordot(rng.uniform(0.6, 1.3, count), masks, 1), 0.8 * spacing.min() / spacing)
    return image + rng.normal(0, noise, shape), np.round(centres / spacing).astype(int), masks
