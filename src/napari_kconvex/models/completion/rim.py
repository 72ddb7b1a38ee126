"""The ellipse that is only a part of an outline, like the rim of a cup or the body of a pan."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse, linearise
from napari_kconvex.models.completion.fitting import fit_ellipse
from napari_kconvex.models.completion.outline import Sample, spread

STARTS = 6
MAX_ASPECT = 8.0


@dataclass(frozen=True, eq=False)
class Rim:
    """An ellipse, the `share` of an outline that lies on it, and how much of it they `cover`, from 0 to 1."""

    ellipse: Ellipse
    share: float
    cover: float

    @property
    def certain(self) -> bool:
        """Whether enough of the ellipse is seen to draw the rest."""
        return self.cover >= 0.5 and self.share >= 0.3 and self.ellipse.uncertainty < 0.08


def find_rim(sample: Sample, whole: Ellipse, pixel: float) -> Rim | None:
    """Return the ellipse with the longest and widest arc on the outline. `whole` is the fit to all of it.

    From each of a few starts the arc grows: fit it, take the points that lie on the fit, and fit again.
    """
    ndim = sample.points.shape[1]
    chosen = spread(len(sample.points), 96 * (ndim - 1) ** 2)
    points, normals = sample.points[chosen], sample.normals[chosen]
    tolerance = max(0.8 * pixel, 0.012 * whole.radius)
    span = np.linalg.norm(np.ptp(points, axis=0))
    best, taken = None, np.zeros(len(points), bool)
    apart = np.square(points - points.mean(axis=0)).sum(axis=1)
    arc = np.abs(whole.distance(points)) < max(tolerance, whole.scatter)
    for attempt in range(STARTS + 1):
        if attempt:
            start = (apart * ~taken).argmax()
            gaps = np.square(points - points[start]).sum(axis=1)
            apart = gaps if attempt == 1 else np.minimum(apart, gaps)
            arc = (gaps <= np.sort(gaps)[len(gaps) // 4]) & (normals @ normals[start] > -0.3)
        weights = arc.astype(float)
        fitted, share, cover = _grow(points, normals, weights, whole.radius, tolerance, pixel, _DIRECTIONS[ndim])
        if cover < 0.25 or share < 0.2:
            continue
        rim = Rim(Ellipse(*fitted), share, cover)
        if rim.ellipse.radii[0] > min(span, MAX_ASPECT * rim.ellipse.radii[-1]):
            continue
        taken |= weights > 0
        if best is None or share * cover > best.share * best.cover:
            best = rim
        if np.count_nonzero(taken) > 0.75 * len(taken):
            break
    return best


@kernel
def _grow(
    points: np.ndarray,
    normals: np.ndarray,
    arc: np.ndarray,
    radius: float,
    tolerance: float,
    pixel: float,
    directions: np.ndarray,
) -> tuple[tuple[np.ndarray, np.ndarray, float, float], float, float]:
    """Grow `arc`, which is 1 or 0 for each point, in place. Return its ellipse, its share and its cover."""
    ndim, count = points.shape[1], 0.0
    work, row, covered = np.empty((3, ndim)), np.empty(9), np.zeros(len(directions))
    for _ in range(4):
        inside, before = np.zeros(ndim), 1e-9
        for i in range(len(points)):
            before += arc[i]
            for k in range(ndim):
                inside[k] += arc[i] * (points[i, k] - normals[i, k] * radius / 2)
        for k in range(ndim):
            inside[k] /= before
        centre, matrix, scatter, uncertainty = fit_ellipse(points, arc, inside, radius, pixel)
        count = 0.0
        for i in range(len(points)):
            distance, scale = linearise(points, i, centre, matrix, work, row)
            facing = 0.0
            for k in range(ndim):
                facing += work[1, k] * scale * normals[i, k]
            arc[i] = abs(distance) < tolerance and facing > 0.93
            count += arc[i]
        if count <= max(before + 1, 10):
            break
    cover = 0.0
    for i in range(len(points)):
        if arc[i]:
            linearise(points, i, centre, matrix, work, row)
            for j in range(len(directions)):
                facing = 0.0
                for k in range(ndim):
                    facing += work[0, k] * directions[j, k]
                if facing > (0.995 if ndim == 2 else 0.97) and not covered[j]:
                    covered[j], cover = 1.0, cover + 1 / len(directions)
    return (centre, matrix, scatter, uncertainty), count / len(points), cover


# Directions spread evenly over the circle and the sphere, by the golden angle.
_TURNS, _HEIGHTS = np.arange(89) * np.pi * (3 - np.sqrt(5)), np.linspace(-1, 1, 89)
_DIRECTIONS = {
    2: np.c_[np.cos(_TURNS), np.sin(_TURNS)],
    3: np.c_[np.c_[np.cos(_TURNS), np.sin(_TURNS)] * np.sqrt(1 - _HEIGHTS**2)[:, None], _HEIGHTS],
}
