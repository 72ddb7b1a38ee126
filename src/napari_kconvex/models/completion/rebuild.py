"""Filling in the hidden pixels of a window, by a mirror and by an ellipse."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.harmonics import harmonics
from napari_kconvex.models.completion.outline import spread
from napari_kconvex.models.completion.symmetry import Mirror
from napari_kconvex.models.completion.window import BACKGROUND, HIDDEN, SEEN, Window, flat_index, locate

# Over how many radii an outline that goes into hiding off the ellipse finds its way back to it.
BEND = 0.5


def mirror_into_hiding(view: Window, mirror: Mirror) -> None:
    """Give each hidden pixel the state of its mirror image, in place."""
    _mirror(view.flat, view.grid, mirror.point, mirror.normal)


def loose_ends(view: Window) -> np.ndarray:
    """Return the points at which the object's outline goes into hiding."""
    return _loose_ends(view.flat, view.offsets, view.grid)


def fill(view: Window, ellipse: Ellipse, ends: np.ndarray) -> None:
    """Give the object the hidden pixels inside an ellipse that is bent to pass through `ends`, in place."""
    if len(ends) > 64:
        ends = ends[spread(len(ends), 64)]
    shape = ellipse.centre, ellipse.matrix, ellipse.waves
    _fill(view.flat, view.grid, shape, ends, BEND * ellipse.radius)


@kernel
def _mirror(states: np.ndarray, grid: np.ndarray, point: np.ndarray, normal: np.ndarray) -> None:
    known, place = states.copy(), np.empty(len(point))
    for p in range(len(states)):
        if known[p] == HIDDEN:
            locate(p, grid, place)
            height = 0.0
            for k in range(len(point)):
                height += 2 * (place[k] - point[k]) * normal[k]
            for k in range(len(point)):
                place[k] -= height * normal[k]
            states[p] = known[flat_index(place, grid)]


@kernel
def _loose_ends(states: np.ndarray, offsets: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the middles of the faces between object and background that have a hidden pixel beside them."""
    ndim, count = len(offsets), 0
    ends = np.empty((0, ndim))
    for writing in range(2):
        ends, count = np.empty((count, ndim)), 0
        for p in range(2 * offsets[0], len(states) - 2 * offsets[0]):
            if states[p] != SEEN:
                continue
            for k in range(ndim):
                for sign in (-1, 1):
                    q, loose = p + sign * offsets[k], False
                    if states[q] == BACKGROUND:
                        for m in range(ndim):
                            for side in (-offsets[m], offsets[m]):
                                loose |= m != k and (states[p + side] == HIDDEN or states[q + side] == HIDDEN)
                    if loose and writing:
                        locate(p, grid, ends[count])
                        ends[count, k] += sign * grid[1, k] / 2
                    count += loose
    return ends


@kernel
def _fill(states: np.ndarray, grid: np.ndarray, shape: tuple, ends: np.ndarray, bend: float) -> None:
    """The outline lies where the excess is that of the nearest ends, which fades with the distance from them."""
    ndim, widest = grid.shape[1], 0.0
    place, ray, basis, excesses = np.empty(ndim), np.empty(ndim), np.empty(len(shape[2])), np.empty(len(ends))
    for i in range(len(ends)):
        excesses[i] = min(max(_excess(ends[i], shape, ray, basis), -0.4), 0.4)
        widest = max(widest, abs(excesses[i]))
    for p in range(len(states)):
        if states[p] != HIDDEN:
            continue
        locate(p, grid, place)
        excess = _excess(place, shape, ray, basis)
        if abs(excess) < widest:
            total, shift, nearest = 0.0, 0.0, np.inf
            for i in range(len(ends)):
                gap = 1e-4
                for k in range(ndim):
                    gap += ((place[k] - ends[i, k]) / bend) ** 2
                total, shift, nearest = total + 1 / gap**2, shift + excesses[i] / gap**2, min(nearest, gap)
            excess -= shift / total * np.exp(-np.sqrt(nearest))
        if excess <= 0:
            states[p] = SEEN


@kernel
def _excess(point: np.ndarray, shape: tuple, ray: np.ndarray, basis: np.ndarray) -> float:
    """Return by how many radii a point lies outside the outline with `shape`: a centre, a matrix and waves."""
    centre, matrix, waves = shape
    level = 1e-18
    for j in range(len(point)):
        ray[j] = 0.0
        for k in range(len(point)):
            ray[j] += matrix[j, k] * (point[k] - centre[k])
        level += ray[j] ** 2
    level, height = np.sqrt(level), 0.0
    if len(waves) and abs(level - 1) < 0.4:
        for j in range(len(point)):
            ray[j] /= level
        harmonics(ray, basis)
        for j in range(len(waves)):
            height += waves[j] * basis[j]
    return level - 1 - height
