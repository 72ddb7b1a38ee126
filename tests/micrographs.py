"""Generated images of cells that are not plain bright bodies, with their true masks."""

import numpy as np
from scipy import ndimage


def recorded(image, noise=0.03, seed=0):
    return ndimage.gaussian_filter(image.astype(float), 0.8) + np.random.default_rng(seed).normal(0, noise, image.shape)


def discs(centres, radius, shape):
    y, x = np.indices(shape)
    radii = np.broadcast_to(radius, len(centres))
    return np.array([np.hypot(y - cy, x - cx) < r for (cy, cx), r in zip(centres, radii, strict=True)])


def lattice(count, step, seed=0):
    """Return count x count points, a little out of line."""
    points = (np.argwhere(np.ones((count, count))) + 0.5) * step
    return np.rint(points + np.random.default_rng(seed).uniform(-0.15, 0.15, points.shape) * step).astype(int)


def epithelium(count=6, step=22, seed=0):
    """Return cells that fill the image and show only their borders, their centres and their masks."""
    centres = lattice(count, step, seed)
    pixels = np.moveaxis(np.indices((count * step,) * 2), 0, -1)
    labels = np.linalg.norm(pixels[:, :, None] - centres, axis=-1).argmin(axis=-1)
    borders = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
    return recorded(borders, 0.08, seed), centres, labels == np.arange(len(centres))[:, None, None]


def worms():
    """Return three dark, bent tubes, of which two cross, a stroke along each and their masks."""
    t = np.linspace(-1, 1, 300)
    curves = [
        (50 + 14 * np.sin(3 * t), 65 + 50 * t),
        (60 + 45 * t, 70 + 12 * t**2),
        (135 + 22 * np.cos(2 * t), 110 + 35 * np.sin(2 * t)),
    ]
    masks, strokes = [], {}
    for i, curve in enumerate(curves, 1):
        line = np.rint(np.transpose(curve)).astype(int)
        away = np.ones((176, 176), bool)
        away[*line.T] = False
        masks.append(ndimage.distance_transform_edt(away) < 4.6)
        strokes[i] = np.unique(line[12:-12], axis=0)
    return recorded(0.5 ** np.sum(masks, axis=0), 0.02), strokes, np.array(masks)


def two_kinds(seed, zoom=1):
    """Return rings among filled discs, and a label image of the rings alone."""
    centres, shape = lattice(5, 32, seed) * zoom, (160 * zoom,) * 2
    masks, wanted = discs(centres, 9 * zoom, shape), np.random.default_rng(seed).permutation(25) < 13
    image = masks.any(axis=0) - 0.8 * discs(centres[wanted], 6 * zoom, shape).any(axis=0)
    return recorded(image, 0.05, seed), np.tensordot(np.arange(1, 14), masks[wanted], 1)
