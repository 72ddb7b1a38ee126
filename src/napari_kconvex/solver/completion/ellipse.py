"""The robust fit of an ellipse, or an ellipsoid, to points of an outline.

An ellipse is a centre c and a matrix A: the points x with |A (x - c)| <= 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_kconvex.solver.kernels import kernel

# Real outlines stray from an ellipse in slow waves, so however many points there are, they count as only this many.
INDEPENDENT_POINTS = 8.0
# The weights of the two priors: on the elongation, and on the logarithm of the radius.
ROUNDNESS = 12.0
SIZE = 8.0
# Degrees of freedom of the Student distribution of the distances. Up to 1 / (TAILS + 1) of the points may be strays.
TAILS = 3.0


@dataclass(frozen=True, eq=False)
class Ellipse:
    """An ellipse or ellipsoid: the points x with |matrix (x - centre)| <= 1, in the order of the array's axes.

    Attributes
    ----------
    scatter
        The typical distance of the fitted points from it, pixel noise aside.
    doubt
        How far the points leave its outline open, as a share of its radius.
    """

    centre: np.ndarray
    matrix: np.ndarray
    scatter: float = 0.0
    doubt: float = 0.0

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
        return np.sqrt(self.radii**2 @ self.axes**2)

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

    Each Gauss-Newton step (e, E), with E symmetric, maps u = A (x - c) to (I + E) u - e.
    """
    ndim = len(inside)
    count = ndim + ndim * (ndim + 1) // 2
    centre, matrix = inside.copy(), np.zeros((ndim, ndim))
    for j in range(ndim):
        matrix[j, j] = 1 / radius
    system, row, moved = np.empty((count, count + 1)), np.empty(count + 1), np.empty((ndim, ndim + 1))
    work = np.empty((3, ndim))
    rounding = pixel * pixel / 16
    variance, excess, doubt = radius * radius, 0.0, 1.0
    for _ in range(40):
        system[:] = 0.0
        total = squares = used = 0.0
        for i in range(len(points)):
            if weights[i] > 0:
                distance = _linearise(points, i, centre, matrix, work, row)
                weight = weights[i] * (TAILS + 1) / (TAILS + distance * distance / variance)
                total, squares, used = total + weights[i], squares + weight * distance * distance, used + 1
                for j in range(count):
                    for k in range(j, count + 1):
                        system[j, k] += weight * row[j] * row[k]
        if used == 0:
            break
        before, variance = variance, max(squares / total, rounding / 2)
        excess = max(variance - rounding, 0.0)
        trust = 1 / (total * (2 * rounding / used + excess / INDEPENDENT_POINTS))
        for j in range(count):
            for k in range(j, count + 1):
                system[j, k] *= trust
        _add_priors(system, matrix, radius)
        doubt = _solve(system)
        length = 1e-12
        for j in range(count):
            length += system[j, count] ** 2
        _step(system, min(1.0, 0.4 / np.sqrt(length)), centre, matrix, moved)
        if length < 1e-5 and abs(variance - before) < 0.05 * before:
            break
    return centre, matrix, np.sqrt(excess), doubt


@kernel
def _linearise(
    points: np.ndarray, i: int, centre: np.ndarray, matrix: np.ndarray, work: np.ndarray, row: np.ndarray
) -> float:
    """Return the distance (|u| - 1) / |A' n| of point i, with n = u / |u|. `row` gets its gradient, and then itself."""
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
    row[place] = (level - 1) * scale
    return row[place]


@kernel
def _add_priors(system: np.ndarray, matrix: np.ndarray, radius: float) -> None:
    """Add ROUNDNESS (ndim / 2 log(trace A A') - log det A) + SIZE / 2 log(size / radius)^2 to the normal equations."""
    ndim, count = len(matrix), len(system)
    trace = 0.0
    for j in range(ndim):
        system[j, j] += 1.0
        for k in range(ndim):
            trace += matrix[j, k] ** 2
    too_small = np.log(_determinant(matrix)) / ndim + np.log(radius)
    place = ndim
    for j in range(ndim):
        for k in range(j, ndim):
            value = 0.0
            for m in range(ndim):
                value += ndim * matrix[j, m] * matrix[k, m] / trace
            system[place, place] += 2 * ROUNDNESS
            if j == k:
                system[place, count] += ROUNDNESS * (value - 1) + SIZE * too_small / ndim
                other = place
                for m in range(j, ndim):
                    system[place, other] += (SIZE / ndim - 2 * ROUNDNESS) / ndim
                    other += ndim - m
            else:
                system[place, count] += ROUNDNESS * value * 2**0.5
            place += 1


@kernel
def _solve(system: np.ndarray) -> float:
    """Overwrite the last column b of [H b] with inv(H) b, and return the root of the trace of inv(H).

    H is positive definite and only its upper triangle is read.
    """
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
    trace = 0.0
    for j in range(count):
        trace += system[j, j]
    return np.sqrt(abs(trace))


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
    moved[:] = 0.0
    size = _determinant(matrix) ** (-2 / ndim)
    for j in range(ndim):
        for m in range(ndim):
            moved[j, ndim] += size * matrix[m, j] * share * system[m, count]
            for k in range(ndim):
                moved[j, k] += size * matrix[m, j] * matrix[m, k]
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
        distances[i] = _linearise(points, i, centre, matrix, work, row)
    return distances
