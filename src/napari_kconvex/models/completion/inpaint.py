"""Inpainting: the visible pixel from which each hidden one takes its value."""

from itertools import combinations

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.outline import spread
from napari_kconvex.models.completion.symmetry import Mirror
from napari_kconvex.models.completion.window import Window, flat_index, locate

# Up to this aspect ratio an ellipse's axes are arbitrary, and the pixels choose among all its diameters.
ROUND = 1.08
DIAMETERS = 36
# A mirror image may miss the visible part by this many pixels, as real outlines are not quite symmetric.
SLACK = 2.0


def rebuilt_pixels(
    channels: np.ndarray, seen: np.ndarray, hidden: np.ndarray, view: Window, mirrors: list[Mirror], ellipse: Ellipse
) -> np.ndarray:
    """Return `channels`, of shape (channels, *seen.shape), with the `hidden` pixels copied from `seen` ones.

    A pixel takes its image in the mirror that best fits the visible pixels and reaches it, or in two mirrors; failing
    that in another diameter of the ellipse, the farthest-reaching first; and failing that the nearest visible pixel.
    """
    values = channels.reshape(len(channels), -1)
    diameters = _diameters(ellipse)
    maps = np.array([mirror.transform for mirror in mirrors])
    if seen.ndim == 2 and not mirrors[0].match and ellipse.radii[0] < ROUND * ellipse.radii[-1]:
        maps = diameters
    probes = np.flatnonzero(seen)
    probes = probes[spread(len(probes), 150)]
    images = _images(probes, maps, view.grid)
    both = seen.ravel()[images]
    # Scaled down, so that the sums cannot overflow.
    differences = np.abs(values[:, images] / np.float64(2**30) - values[:, None, probes] / np.float64(2**30))
    differences = differences.sum(axis=0) * both
    counts = both.sum(axis=1)
    errors = np.where(counts > len(probes) / 10, differences.sum(axis=1) / np.maximum(counts, 1), np.inf)
    targets = np.flatnonzero(hidden)
    reached = seen.ravel()[_images(targets[spread(len(targets), 50)], diameters, view.grid)].sum(axis=1)
    diameters = diameters[np.argsort(-reached, kind="stable")]
    best = maps[np.argsort(errors, kind="stable")[: seen.ndim + 1]]
    maps = np.concatenate([maps if len(maps) == 1 else best, *([a @ b] for a, b in combinations(best, 2)), diameters])

    gaps, nearest = ndimage.distance_transform_edt(~seen, return_indices=True)
    sources = _sources(targets, maps, view.grid, gaps.ravel())
    result = values.copy()
    result[:, targets] = values[:, view.offsets @ nearest.reshape(seen.ndim, -1)[:, sources]]
    return result.reshape(channels.shape)


def _diameters(ellipse: Ellipse) -> np.ndarray:
    """Return the mirrors of the unit circle or sphere, carried over to the ellipse: each maps it onto itself."""
    ndim = len(ellipse.centre)
    normals = _NORMALS[ndim]
    turns = np.eye(ndim) - 2 * normals[:, :, None] * normals[:, None]
    stretch = ellipse.axes.T * ellipse.radii
    maps = np.zeros((len(normals), ndim + 1, ndim + 1))
    maps[:, :ndim, :ndim] = stretch @ turns @ (ellipse.axes / ellipse.radii[:, None])
    maps[:, :ndim, ndim], maps[:, ndim, ndim] = ellipse.centre - maps[:, :ndim, :ndim] @ ellipse.centre, 1
    return maps


_TURNS, _HEIGHTS = np.arange(DIAMETERS) * np.pi / DIAMETERS, np.linspace(0, 1, DIAMETERS)
_NORMALS = {
    2: np.c_[np.cos(_TURNS), np.sin(_TURNS)],
    3: np.c_[np.c_[np.cos(27.5 * _TURNS), np.sin(27.5 * _TURNS)] * np.sqrt(1 - _HEIGHTS**2)[:, None], _HEIGHTS],
}


@kernel
def _mapped(place: np.ndarray, maps: np.ndarray, m: int, grid: np.ndarray, image: np.ndarray) -> int:
    for j in range(len(place)):
        image[j] = maps[m, j, len(place)]
        for k in range(len(place)):
            image[j] += maps[m, j, k] * place[k]
    return flat_index(image, grid)


@kernel
def _images(pixels: np.ndarray, maps: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the flat index of each pixel's image under each map."""
    images, place, image = np.empty((len(maps), len(pixels)), np.int64), np.empty(len(grid[0])), np.empty(len(grid[0]))
    for i in range(len(pixels)):
        locate(pixels[i], grid, place)
        for m in range(len(maps)):
            images[m, i] = _mapped(place, maps, m, grid, image)
    return images


@kernel
def _sources(pixels: np.ndarray, maps: np.ndarray, grid: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return each pixel's first image that is within SLACK of the visible part, or else the pixel itself."""
    sources, place, image = pixels.copy(), np.empty(len(grid[0])), np.empty(len(grid[0]))
    for i in range(len(pixels)):
        locate(pixels[i], grid, place)
        for m in range(len(maps)):
            source = _mapped(place, maps, m, grid, image)
            if gaps[source] <= SLACK:
                sources[i] = source
                break
    return sources
