"""The robust fit of an ellipse, or an ellipsoid, to points of an outline.

An ellipse is a centre c and a matrix A: the points x with |A (x - c)| <= 1.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_kconvex.solver.completion.harmonics import harmonics
from napari_kconvex.solver.kernels import kernel


class Prior(NamedTuple):
    """What a fit believes before it sees the points.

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


LOOSE = Prior(roundness=12.0, larger=8.0, smaller=8.0, noise=2.0, independent=8.0, tails=3.0)


@dataclass(frozen=True, eq=False)
class Ellipse:
    """An ellipse or ellipsoid: the points x with |matrix (x - centre)| <= 1, in the order of the array's axes.

    Attributes
    ----------
    scatter
        The typical distance of the fitted points from it, pixel noise aside.
    doubt
        How far the points leave its outline open, as a share of its radius.
    waves
        How the outline departs from it, if that was fitted: its level is 1 plus these multiples of the `harmonics`.
    """

    centre: np.ndarray
    matrix: np.ndarray
    scatter: float = 0.0
    doubt: float = 0.0
    waves: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __repr__(self) -> str:
        return f"Ellipse(centre={self.centre.round(3).tolist()}, radii={self.radii.round(3).tolist()})"

    @cached_property
    def _principal(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.matrix.T @ self.matrix)
        return values**-0.5, vectors.T

    @property
    def radii(self) -> np.ndarray:
        """The semi-axes, longest first."""
        return self._principal[0]

    @property
    def axes(self) -> np.ndarray:
        """The unit vectors of the axes, one a row, longest first."""
        return self._principal[1]

    @cached_property
    def radius(self) -> float:
        """The radius of the disc or ball of the same size."""
        return float(_determinant(self.matrix) ** (-1 / len(self.centre)))

    @property
    def angle(self) -> float:
        """Degrees, from 0 to 180, by which the longest axis is turned from x toward y."""
        return float(np.degrees(np.arctan2(*self.axes[0, -2:])) % 180)

    @property
    def reach(self) -> np.ndarray:
        """Half the extent along each array axis."""
        return _reach(self.matrix)

    def level(self, points: np.ndarray) -> np.ndarray:
        """Return for each point 0 at the centre, 1 on the outline and more outside."""
        return np.sqrt(np.square((points - self.centre) @ self.matrix.T).sum(axis=-1))

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return the distance of each point from the outline, negative inside. It is exact to first order."""
        return _distances(points, self.centre, self.matrix)


def fit(points: np.ndarray, centre: np.ndarray, radius: float, pixel: float = 1.0) -> Ellipse:
    """Return `fit_ellipse` of equally weighted points as an `Ellipse`."""
    points, centre = np.ascontiguousarray(points, float), np.ascontiguousarray(centre, float)
    return Ellipse(*fit_ellipse(points, np.ones(len(points)), centre, float(radius), float(pixel)))


@kernel
def fit_ellipse(
    points: np.ndarray, weights: np.ndarray, inside: np.ndarray, radius: float, pixel: float
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the centre, matrix, scatter and doubt of the most probable ellipse through weighted (n, ndim) points.

    `inside` is a point in the object and `radius` a guess, good to about 40%, at its size; with no points, that circle
    is the answer. `pixel` is the pixel size. Where the points leave the ellipse open it stays round and near that size,
    so the result is always a true ellipse.
    """
    ndim = len(inside)
    centre, matrix = inside.copy(), np.zeros((ndim, ndim))
    for j in range(ndim):
        matrix[j, j] = 1 / radius
    _stretch(points, weights, centre, matrix)
    scatter, doubt = refine(points, weights, centre, matrix, np.empty(0), np.empty(0), radius, pixel, LOOSE)
    return centre, matrix, scatter, doubt


@kernel
def refine(
    points: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    matrix: np.ndarray,
    waves: np.ndarray,
    stiffness: np.ndarray,
    radius: float,
    pixel: float,
    prior: Prior,
) -> tuple[float, float]:
    """Move `centre`, `matrix` and `waves` to their most probable values, and return the scatter and the doubt.

    `stiffness` is the inverse of each wave's prior variance. Each Gauss-Newton step (e, E), with E symmetric, maps
    u = A (x - c) to (I + E) u - e.
    """
    ndim = len(centre)
    first = ndim + ndim * (ndim + 1) // 2
    count = first + len(waves)
    system, row, moved = np.empty((count, count + 1)), np.empty(count + 1), np.empty((ndim, ndim + 1))
    work, basis = np.empty((3, ndim)), np.empty(len(waves))
    direction, rounding = work[0], pixel * pixel / 16
    variance, excess, doubt = radius * radius, 0.0, 1.0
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
        _solve(system)
        length, doubt = 1e-12, 0.0
        for j in range(first):
            length, doubt = length + system[j, count] ** 2, doubt + abs(system[j, j])
        if not length < np.inf or _degenerate(matrix, radius):
            break
        share = min(1.0, 0.4 / np.sqrt(length))
        _step(system, share, centre, matrix, moved)
        for j in range(len(waves)):
            waves[j] -= share * system[first + j, count]
        if length < 5e-5 and abs(variance - before) < 0.1 * before:
            break
    return np.sqrt(excess), np.sqrt(doubt)


@kernel
def _degenerate(matrix: np.ndarray, radius: float) -> bool:
    """Whether an ellipse is on its way to a point, a line or a pair of lines, as for points that are no outline."""
    size, squares = _determinant(matrix) ** (-1 / len(matrix)), 0.0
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
def linearise(
    points: np.ndarray, i: int, centre: np.ndarray, matrix: np.ndarray, work: np.ndarray, row: np.ndarray
) -> tuple[float, float]:
    """Return the distance (|u| - 1) / |A' n| of point i, and 1 / |A' n|.

    `row` gets the distance's gradient, and the first two rows of `work` get n = u / |u| and A' n.
    """
    ndim = len(centre)
    level = slope = 1e-300
    for j in range(ndim):
        value = 0.0
        for k in range(ndim):
            value += matrix[j, k] * (points[i, k] - centre[k])
        work[0, j] = value
        level += value * value
    level = np.sqrt(level)
    if level < 1e-9:
        work[0, 0] = level = 1e-9
    for j in range(ndim):
        work[0, j] /= level
    for j in range(ndim):
        value = 0.0
        for k in range(ndim):
            value += matrix[k, j] * work[0, k]
        work[1, j] = value
        slope += value * value
    scale = 1 / np.sqrt(slope)
    for j in range(ndim):
        value = 0.0
        for k in range(ndim):
            value += matrix[j, k] * work[1, k]
        along = (level - 1) * (value / slope - work[0, j])
        row[j] = scale * (along / max(level, 0.3) - work[0, j])
        work[2, j] = scale * (work[0, j] - 2 * along)
    place = ndim
    for j in range(ndim):
        for k in range(j, ndim):
            # The unknown for an entry off the diagonal is sqrt(2) times it, so that no direction is favoured.
            row[place] = (work[2, j] * work[0, k] + work[2, k] * work[0, j]) * (0.5 if j == k else 0.5**0.5)
            place += 1
    return (level - 1) * scale, scale


@kernel
def _add_priors(system: np.ndarray, matrix: np.ndarray, radius: float, prior: Prior) -> None:
    """Add the penalties ndim / 2 log(trace A A') - log det A and log(size / radius)^2 / 2 to the normal equations."""
    ndim, count = len(matrix), len(system)
    trace = 0.0
    for j in range(ndim):
        system[j, j] += 1.0
        for k in range(ndim):
            trace += matrix[j, k] ** 2
    too_small = np.log(_determinant(matrix)) / ndim + np.log(radius)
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
def _solve(system: np.ndarray) -> None:
    """Turn [H b] into [inv(H) inv(H) b]. H is positive definite, and only its upper triangle is read."""
    count = len(system)
    for j in range(count):
        for k in range(j):
            system[j, k] = system[k, j]
    for j in range(count):
        pivot, system[j, j] = max(system[j, j], 1e-9), 1.0
        for k in range(count + 1):
            system[j, k] /= pivot
        for i in range(count):
            if i != j:
                factor, system[i, j] = system[i, j], 0.0
                for k in range(count + 1):
                    system[i, k] -= factor * system[j, k]


@kernel
def _reach(matrix: np.ndarray) -> np.ndarray:
    """Return the roots of the diagonal of inv(A' A)."""
    inverse, reach = np.empty((len(matrix), len(matrix) + 1)), np.empty(len(matrix))
    size = _metric(matrix, inverse)
    _solve(inverse)
    for j in range(len(matrix)):
        reach[j] = np.sqrt(size * inverse[j, j])
    return reach


@kernel
def _metric(matrix: np.ndarray, system: np.ndarray) -> float:
    """Write [s A' A, 0] into `system`, and return s, which makes the determinant 1."""
    size = _determinant(matrix) ** (-2 / len(matrix))
    system[:] = 0.0
    for j in range(len(matrix)):
        for m in range(len(matrix)):
            for k in range(len(matrix)):
                system[j, k] += size * matrix[m, j] * matrix[m, k]
    return size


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
    size = _metric(matrix, moved)
    for j in range(ndim):
        for m in range(ndim):
            moved[j, ndim] += size * matrix[m, j] * share * system[m, count]
    _solve(moved)
    for j in range(ndim):
        centre[j] -= moved[j, ndim]


@kernel
def _determinant(m: np.ndarray) -> float:
    if len(m) == 2:
        return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    total = 0.0
    for j in range(3):
        total += m[0, j] * (m[1, (j + 1) % 3] * m[2, (j + 2) % 3] - m[1, (j + 2) % 3] * m[2, (j + 1) % 3])
    return total


@kernel
def _distances(points: np.ndarray, centre: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    distances, work, row = np.empty(len(points)), np.empty((3, len(centre))), np.empty(10)
    for i in range(len(points)):
        distances[i] = linearise(points, i, centre, matrix, work, row)[0]
    return distances
