"""Mirror axes, or planes, and how well the visible outline bears them out."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.outline import Sample, spread
from napari_kconvex.models.completion.window import HIDDEN, Window, flat_index, locate

# How many tolerances from the outline a mirrored point may fall before it speaks fully against the mirror.
MISS = 1.5


@dataclass(frozen=True, eq=False)
class Mirror:
    """The line or plane through `point` with the unit vector `normal`.

    Attributes
    ----------
    match, conflict
        The shares of the visible outline that it maps onto that outline, and to where the outline is seen not to be.
        The rest is mapped into hiding.
    score
        The match, less for each miss by its square.
    """

    point: np.ndarray
    normal: np.ndarray
    score: float = 0.0
    match: float = 0.0
    conflict: float = 0.0

    def of(self, points: np.ndarray) -> np.ndarray:
        """Return the mirror images of (n, ndim) points."""
        return points - 2 * np.outer((points - self.point) @ self.normal, self.normal)

    @property
    def transform(self) -> np.ndarray:
        """The matrix that mirrors homogeneous column vectors."""
        ndim = len(self.point)
        matrix = np.eye(ndim + 1)
        matrix[:ndim] -= 2 * np.outer(self.normal, np.append(self.normal, -self.normal @ self.point))
        return matrix


def axes_of(ellipse: Ellipse) -> list[Mirror]:
    return [Mirror(ellipse.centre, axis) for axis in ellipse.axes]


class Symmetry:
    """Judges mirrors by the visible outline `sample` of the object in `view`, to within `tolerance`."""

    def __init__(self, sample: Sample, view: Window, tolerance: float) -> None:
        self._sample = sample
        ndim = sample.points.shape[1]
        low, high = sample.points.min(axis=0), sample.points.max(axis=0)
        self._size = float(np.linalg.norm(high - low)) / 2 + tolerance
        step = max(tolerance, self._size / (60 if ndim == 2 else 12))
        lookup = np.array([low - 4 * step, np.full(ndim, step), np.ceil((high - low) / step) + 9])
        nearest = _nearest_points(sample.points, lookup, int(lookup[2].prod()))
        self._evidence = (sample.points, sample.normals, view.flat, view.grid, nearest, lookup, tolerance)
        self._probes = spread(len(sample.points), 48 * ndim)

    def refined(self, mirror: Mirror) -> Mirror:
        """Return the best mirror near a given one."""
        centre = self._sample.points.mean(axis=0)
        plane = np.array([centre - (centre - mirror.point) @ mirror.normal * mirror.normal, mirror.normal])
        _climb(plane, self._size, self._probes, self._evidence)
        return Mirror(plane[0], plane[1], *_agreement(plane, self._probes, self._evidence, np.empty_like(plane)))

    def search(self, count: int) -> list[Mirror]:
        """Return up to `count` distinct mirrors, each the best near one that swaps two points of the outline."""
        points = self._sample.points
        few = spread(len(points), 24)
        planes, scores = _swaps(spread(len(points), 48 * (points.shape[1] - 1) ** 2), few, self._evidence)
        found: list[Mirror] = []
        while len(found) < count and scores.max(initial=0) > 0:
            plane = planes[scores.argmax()]
            found.append(self.refined(Mirror(*plane)))
            scores[np.abs(planes[:, 1] @ plane[1]) > 0.97] = 0
        return found


@kernel
def _nearest_points(points: np.ndarray, lookup: np.ndarray, count: int) -> np.ndarray:
    """Return for each voxel the nearest point within two voxels along every axis, or -1."""
    ndim = points.shape[1]
    nearest, best, place = np.full(count, -1, np.int64), np.full(count, np.inf), np.empty(ndim)
    for i in range(len(points)):
        for code in range(5**ndim):
            for k in range(ndim):
                place[k] = points[i, k] + (code % 5 - 2) * lookup[1, k]
                code //= 5
            step, gap = flat_index(place, lookup), 0.0
            locate(step, lookup, place)
            for k in range(ndim):
                gap += (place[k] - points[i, k]) ** 2
            if gap < 0.999999 * best[step]:  # of equally near points the first, in any unit of length
                best[step], nearest[step] = gap, i
    return nearest


@kernel
def _agreement(plane: np.ndarray, probes: np.ndarray, evidence: tuple, work: np.ndarray) -> tuple[float, float, float]:
    """Return the score, match and conflict of the mirror with the rows (point, normal). `work` has its shape."""
    points, normals, states, grid, nearest, lookup, tolerance = evidence
    ndim = points.shape[1]
    score = match = conflict = 0.0
    image = work[0]
    for i in probes:
        height = lean = 0.0
        for k in range(ndim):
            height += 2 * (points[i, k] - plane[0, k]) * plane[1, k]
            lean += 2 * normals[i, k] * plane[1, k]
        for k in range(ndim):
            image[k] = points[i, k] - height * plane[1, k]
        if states[flat_index(image, grid)] == HIDDEN:
            continue
        j, miss = nearest[flat_index(image, lookup)], MISS
        if j >= 0:
            gap = facing = 0.0
            for k in range(ndim):
                gap += (image[k] - points[j, k]) * normals[j, k]
                facing += (normals[i, k] - lean * plane[1, k]) * normals[j, k]
            if facing > 0.7:
                miss = min(abs(gap) / tolerance, MISS)
        score += 1 - miss * miss
        match += miss <= 1
        conflict += miss >= MISS
    return score / len(probes), match / len(probes), conflict / len(probes)


@kernel
def _swaps(ends: np.ndarray, probes: np.ndarray, evidence: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Return the mirrors that swap two of the points `ends` and their normals, and their scores."""
    points, normals, tolerance = evidence[0], evidence[1], evidence[6]
    ndim, limit = points.shape[1], len(ends) * len(ends) // 2
    planes, scores, work, count = np.empty((limit + 1, 2, ndim)), np.empty(limit), np.empty((2, ndim)), 0
    for a in range(len(ends)):
        for b in range(a):
            i, j = ends[a], ends[b]
            length = lean = facing = 0.0
            for k in range(ndim):
                length += (points[i, k] - points[j, k]) ** 2
            length = np.sqrt(length)
            if length < 4.999 * tolerance:
                continue
            for k in range(ndim):
                planes[count, 0, k] = (points[i, k] + points[j, k]) / 2
                planes[count, 1, k] = (points[i, k] - points[j, k]) / length
                lean += 2 * normals[i, k] * planes[count, 1, k]
            for k in range(ndim):
                facing += (normals[i, k] - lean * planes[count, 1, k]) * normals[j, k]
            if facing > 0.98:
                scores[count] = _agreement(planes[count], probes, evidence, work)[0]
                count += 1
    return planes[:count], scores[:count]


@kernel
def _climb(plane: np.ndarray, size: float, probes: np.ndarray, evidence: tuple) -> None:
    """Shift and tilt a mirror in place, by ever smaller steps, while its score rises. `size` is the object's radius."""
    ndim, tolerance = plane.shape[1], evidence[6]
    trial, work = np.empty((2, ndim)), np.empty((2, ndim))
    best, step = _agreement(plane, probes, evidence, work)[0], tolerance
    for _ in range(24):
        before = best
        for move in range(2 * ndim + 2):
            change, length = step if move % 2 else -step, 0.0
            for k in range(ndim):
                trial[0, k] = plane[0, k] + (change * plane[1, k] if move // 2 == ndim else 0.0)
                trial[1, k] = plane[1, k] + (1.5 * change / size if move // 2 == k else 0.0)
                length += trial[1, k] ** 2
            for k in range(ndim):
                trial[1, k] /= np.sqrt(length)
            score = _agreement(trial, probes, evidence, work)[0]
            if score > best + 1e-9:
                best = score
                for k in range(ndim):
                    plane[0, k], plane[1, k] = trial[0, k], trial[1, k]
        if best == before:
            step /= 2
            if step < tolerance / 7:
                break
