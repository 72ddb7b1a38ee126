"""The outline of an object, as the faces between its pixels and others."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.window import BACKGROUND, SEAM, Window, locate


@dataclass(frozen=True, eq=False)
class Outline:
    """Faces, in the order of their pixels.

    Attributes
    ----------
    points, sizes, normals
        The middle of each face, its size, and its outward normal times its size.
    beyond
        The value of the pixel on its other side.
    across
        If that is background, the object, if any, on the far side of a seam.
    """

    points: np.ndarray
    sizes: np.ndarray
    normals: np.ndarray
    beyond: np.ndarray
    across: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, view: Window) -> "Outline":
        """Return the outline of a mask over `view` that keeps MARGIN pixels from its frame."""
        return cls(*_faces(mask.ravel(), view.flat, view.offsets, view.grid))

    def bulge(self, stretch: np.ndarray) -> float:
        """Return the mean curvature of some faces: 1 / r on a disc of radius r, and -1 / r on a bite out of one.

        It is the slope of the normal against the position. The staircase of pixels averages out in that.
        """
        return _bulge(self.points, self.normals, self.sizes, stretch)

    def smoothed(self, stretch: np.ndarray, pixel: float, limit: int) -> "Sample":
        """Return at most `limit` points of some faces, with unit normals that are free of the staircase."""
        points, normals = self.points[stretch], self.normals[stretch]
        chosen = spread(len(points), limit)
        reach = 2.6 * pixel * max(1.0, (len(points) / limit) ** (1 / (points.shape[1] - 1)) / 2)
        return Sample(points[chosen], _mean_normals(points, normals, chosen, reach))


@dataclass(frozen=True, eq=False)
class Sample:
    """Points of an outline and their outward unit normals."""

    points: np.ndarray
    normals: np.ndarray


@kernel
def spread(count: int, limit: int) -> np.ndarray:
    """Return at most `limit` rising indices below `count`. The golden ratio keeps them out of step with the rows."""
    chosen = np.empty(min(count, limit), np.int64)
    for i in range(len(chosen)):
        chosen[i] = i if count <= limit else int((i + i * 0.6180339887 % 1) * count / limit)
    return chosen


@kernel
def _faces(
    mask: np.ndarray, values: np.ndarray, offsets: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    ndim, count, volume = len(offsets), 0, 1.0
    for k in range(ndim):
        volume *= grid[1, k]
        for p in range(len(mask) - offsets[k]):
            count += mask[p] != mask[p + offsets[k]]
    points, sizes, normals = np.empty((count, ndim)), np.empty(count), np.zeros((count, ndim))
    beyond, across = np.empty(count, np.int32), np.zeros(count, np.int32)
    face = 0
    for p in range(len(mask)):
        if not mask[p]:
            continue
        for k in range(ndim):
            for sign in (-1, 1):
                step = sign * offsets[k]
                if mask[p + step]:
                    continue
                locate(p, grid, points[face])
                points[face, k] += sign * grid[1, k] / 2
                sizes[face] = volume / grid[1, k]
                normals[face, k] = sign * sizes[face]
                beyond[face] = values[p + step]
                far = 1
                while far <= SEAM and values[p + far * step] == BACKGROUND:
                    far += 1
                if far > 1 and not mask[p + far * step]:
                    across[face] = max(values[p + far * step], 0)
                face += 1
    return points, sizes, normals, beyond, across


@kernel
def _bulge(points: np.ndarray, normals: np.ndarray, sizes: np.ndarray, stretch: np.ndarray) -> float:
    leaning, squares = 0.0, 1e-300
    for k in range(points.shape[1]):
        middle = total = 0.0
        for i in range(len(points)):
            if stretch[i]:
                middle, total = middle + sizes[i] * points[i, k], total + sizes[i]
        for i in range(len(points)):
            if stretch[i]:
                offset = points[i, k] - middle / total
                leaning, squares = leaning + normals[i, k] * offset, squares + sizes[i] * offset * offset
    return leaning / squares


@kernel
def _mean_normals(points: np.ndarray, normals: np.ndarray, chosen: np.ndarray, reach: float) -> np.ndarray:
    """Average the normals within `reach`. The points are sorted along the first axis, to within a pixel."""
    ndim = points.shape[1]
    means = np.zeros((len(chosen), ndim))
    for row in range(len(chosen)):
        i = j = chosen[row]
        while j > 0 and points[j - 1, 0] > points[i, 0] - 2 * reach:
            j -= 1
        while j < len(points) and points[j, 0] < points[i, 0] + 2 * reach:
            gap = facing = 0.0
            for k in range(ndim):
                gap += ((points[j, k] - points[i, k]) / reach) ** 2
                facing += normals[j, k] * normals[i, k]
            if gap < 2 and facing >= 0:
                for k in range(ndim):
                    means[row, k] += (2 - gap) * normals[j, k]
            j += 1
        length = 0.0
        for k in range(ndim):
            length += means[row, k] ** 2
        for k in range(ndim):
            means[row, k] /= np.sqrt(length)
    return means
