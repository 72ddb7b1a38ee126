"""The robust fit of an ellipse, or an ellipsoid, to points of an outline."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import determinant, invert, linearise, metric
from napari_kconvex.models.completion.harmonics import harmonics


class FitWeights(NamedTuple):
    """The priors of an ellipse fit.

    Attributes
    ----------
    roundness, larger, smaller
        The weights against elongation, and against the logarithm of the radius being above and below the guess.
    noise, independent
        The weight of the pixel noise; and, as larger errors come in runs, how many points the outline counts as.
    tails
        Degrees of freedom of the Student distribution of the distances. Up to 1 / (tails + 1) of them may be strays.
    """

    roundness: float
    larger: float
    smaller: float
    noise: float
    independent: float
    tails: float


LOOSE = FitWeights(roundness=12.0, larger=8.0, smaller=8.0, noise=2.0, independent=8.0, tails=3.0)


@kernel
def fit_ellipse(
    points: np.ndarray, weights: np.ndarray, inside: np.ndarray, radius: float, pixel: float
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the centre, matrix, scatter and uncertainty of the best ellipse through weighted (n, ndim) points.

    `inside` is a point in the object and `radius` a guess, good to about 40%, at its size; with no points, that circle
    is the answer. `pixel` is the pixel size. Where the points leave the ellipse open it stays round and near that size,
    so the result is always a true ellipse.
    """
    ndim = len(inside)
    centre, matrix = inside.copy(), np.zeros((ndim, ndim))
    for j in range(ndim):
        matrix[j, j] = 1 / radius
    _stretch(points, weights, centre, matrix)
    scatter, uncertainty = refine_ellipse(
        points, weights, centre, matrix, np.empty(0), np.empty(0), radius, pixel, LOOSE
    )
    return centre, matrix, scatter, uncertainty


@kernel
def refine_ellipse(
    points: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    matrix: np.ndarray,
    waves: np.ndarray,
    stiffness: np.ndarray,
    radius: float,
    pixel: float,
    prior: FitWeights,
) -> tuple[float, float]:
    """Move `centre`, `matrix` and `waves` to their most probable values, and return the scatter and the uncertainty.

    `stiffness` is the inverse of each wave's prior variance. Each Gauss-Newton step (e, E), with E symmetric, maps
    u = A (x - c) to (I + E) u - e.
    """
    ndim = len(centre)
    first = ndim + ndim * (ndim + 1) // 2
    count = first + len(waves)
    system, row, moved = np.empty((count, count + 1)), np.empty(count + 1), np.empty((ndim, ndim + 1))
    work, basis = np.empty((3, ndim)), np.empty(len(waves))
    direction, rounding = work[0], pixel * pixel / 16
    variance, excess, uncertainty = radius * radius, 0.0, 1.0
    for _ in range(40):
        system[:] = 0.0
        total = squares = used = 0.0
        for i in range(len(points)):
            if weights[i] > 0:
                distance, scale = linearise(points, i, centre, matrix, work, row)
                if len(waves):
                    harmonics(direction, basis)
                for j in range(len(waves)):
                    row[first + j] = -scale * basis[j]
                    distance -= scale * basis[j] * waves[j]
                row[count] = distance
                weight = weights[i] * (prior.tails + 1) / (prior.tails + distance * distance / variance)
                total, squares, used = total + weights[i], squares + weight * distance * distance, used + 1
                for j in range(count):
                    factor = weight * row[j]
                    for k in range(j, count + 1):
                        system[j, k] += factor * row[k]
        if used == 0:
            break
        before, variance = variance, max(squares / total, rounding / 2)
        excess = max(variance - rounding, 0.0)
        trust = 1 / (total * (prior.noise * rounding / used + excess / prior.independent))
        for j in range(count):
            for k in range(j, count + 1):
                system[j, k] *= trust
        _add_priors(system, matrix, radius, prior)
        for j in range(len(waves)):
            system[first + j, first + j] += stiffness[j]
            system[first + j, count] += stiffness[j] * waves[j]
        invert(system)
        length, uncertainty = 1e-12, 0.0
        for j in range(first):
            length, uncertainty = length + system[j, count] ** 2, uncertainty + abs(system[j, j])
        if not length < np.inf or _degenerate(matrix, radius):
            break
        share = min(1.0, 0.4 / np.sqrt(length))
        _step(system, share, centre, matrix, moved)
        for j in range(len(waves)):
            waves[j] -= share * system[first + j, count]
        if length < 5e-5 and abs(variance - before) < 0.1 * before:
            break
    return np.sqrt(excess), np.sqrt(uncertainty)


@kernel
def _degenerate(matrix: np.ndarray, radius: float) -> bool:
    """Whether an ellipse is on its way to a point, a line or a pair of lines, as for points that are no outline."""
    size, squares = determinant(matrix) ** (-1 / len(matrix)), 0.0
    for j in range(len(matrix)):
        for k in range(len(matrix)):
            squares += (size * matrix[j, k]) ** 2
    return not (squares < 100 and radius / 100 < size < 100 * radius)


@kernel
def _stretch(points: np.ndarray, weights: np.ndarray, centre: np.ndarray, matrix: np.ndarray) -> None:
    """Stretch a circle toward the spread of the points, since a fit cannot find a thin ellipse from a round one."""
    ndim = len(centre)
    count = ndim + ndim * (ndim + 1) // 2
    system, work, row = np.zeros((count, count + 1)), np.empty((3, ndim)), np.empty(count)
    for _ in range(2):
        system[:] = 0.0
        for i in range(len(points)):
            linearise(points, i, centre, matrix, work, row)
            place = ndim
            for j in range(ndim):
                for k in range(j, ndim):
                    moment = ndim * work[0, j] * work[0, k]
                    system[place, count] += weights[i] * (moment - 1 if j == k else moment * 2**0.5)
                    place += 1
            system[0, 0] += weights[i]
        for j in range(ndim, count):
            system[j, count] /= max(system[0, 0], 1e-300)
        _step(system, 0.9 / ndim, centre, matrix, np.empty((ndim, ndim + 1)))


@kernel
def _add_priors(system: np.ndarray, matrix: np.ndarray, radius: float, prior: FitWeights) -> None:
    """Add the penalties ndim / 2 log(trace A A') - log det A and log(size / radius)^2 / 2 to the normal equations."""
    ndim, count = len(matrix), len(system)
    trace = 0.0
    for j in range(ndim):
        system[j, j] += 1.0
        for k in range(ndim):
            trace += matrix[j, k] ** 2
    too_small = np.log(determinant(matrix)) / ndim + np.log(radius)
    size = prior.smaller if too_small > 0 else prior.larger
    place = ndim
    for j in range(ndim):
        for k in range(j, ndim):
            value = 0.0
            for m in range(ndim):
                value += ndim * matrix[j, m] * matrix[k, m] / trace
            system[place, place] += 2 * prior.roundness
            if j == k:
                system[place, count] += prior.roundness * (value - 1) + size * too_small / ndim
                other = place
                for m in range(j, ndim):
                    system[place, other] += (size / ndim - 2 * prior.roundness) / ndim
                    other += ndim - m
            else:
                system[place, count] += prior.roundness * value * 2**0.5
            place += 1


@kernel
def _step(system: np.ndarray, share: float, centre: np.ndarray, matrix: np.ndarray, moved: np.ndarray) -> None:
    """Go `share` of the way against the solution in the last column of `system`."""
    ndim, count = len(centre), len(system)
    for j in range(ndim):
        for k in range(ndim):
            moved[j, k] = matrix[j, k]
    place = ndim
    for j in range(ndim):
        for k in range(j, ndim):
            change = share * system[place, count] * (0.5 if j == k else 0.5**0.5)
            for m in range(ndim):
                matrix[j, m] -= change * moved[k, m]
                matrix[k, m] -= change * moved[j, m]
            place += 1
    # The centre moves by inv(A) e, which is the solution of A' A x = A' e.
    size = metric(matrix, moved)
    for j in range(ndim):
        for m in range(ndim):
            moved[j, ndim] += size * matrix[m, j] * share * system[m, count]
    invert(moved)
    for j in range(ndim):
        centre[j] -= moved[j, ndim]
