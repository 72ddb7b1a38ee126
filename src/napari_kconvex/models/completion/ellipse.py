"""An ellipse, or an ellipsoid: a centre c and a matrix A, for the points x with |A (x - c)| <= 1."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_kconvex.imageops.kernels import kernel


@dataclass(frozen=True, eq=False)
class Ellipse:
    """An ellipse or ellipsoid: the points x with |matrix (x - centre)| <= 1, in the order of the array's axes.

    Attributes
    ----------
    scatter
        The typical distance of the fitted points from it, pixel noise aside.
    uncertainty
        How far the points leave its outline open, as a share of its radius.
    waves
        How the outline departs from it, if that was fitted: its level is 1 plus these multiples of the `harmonics`.
    """

    centre: np.ndarray
    matrix: np.ndarray
    scatter: float = 0.0
    uncertainty: float = 0.0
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
        return float(determinant(self.matrix) ** (-1 / len(self.centre)))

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
def _distances(points: np.ndarray, centre: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    distances, work, row = np.empty(len(points)), np.empty((3, len(centre))), np.empty(10)
    for i in range(len(points)):
        distances[i] = linearise(points, i, centre, matrix, work, row)[0]
    return distances


@kernel
def _reach(matrix: np.ndarray) -> np.ndarray:
    """Return the roots of the diagonal of inv(A' A)."""
    inverse, reach = np.empty((len(matrix), len(matrix) + 1)), np.empty(len(matrix))
    size = metric(matrix, inverse)
    invert(inverse)
    for j in range(len(matrix)):
        reach[j] = np.sqrt(size * inverse[j, j])
    return reach


@kernel
def metric(matrix: np.ndarray, system: np.ndarray) -> float:
    """Write [s A' A, 0] into `system`, and return s, which makes the determinant 1."""
    size = determinant(matrix) ** (-2 / len(matrix))
    system[:] = 0.0
    for j in range(len(matrix)):
        for m in range(len(matrix)):
            for k in range(len(matrix)):
                system[j, k] += size * matrix[m, j] * matrix[m, k]
    return size


@kernel
def invert(system: np.ndarray) -> None:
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
def determinant(m: np.ndarray) -> float:
    """Return the absolute determinant of a 2 x 2 or 3 x 3 matrix."""
    if len(m) == 2:
        return abs(m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0])
    total = 0.0
    for j in range(3):
        total += m[0, j] * (m[1, (j + 1) % 3] * m[2, (j + 2) % 3] - m[1, (j + 2) % 3] * m[2, (j + 1) % 3])
    return abs(total)
