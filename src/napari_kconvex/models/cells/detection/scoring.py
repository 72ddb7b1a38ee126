"""The features and scores of candidate cells, and the penalties for their overlaps."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.points import matvec
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.normalise import NormalisedImage, interpolate
from napari_kconvex.models.cells.polygons.polygon import Polygons, rays_of
from napari_kconvex.models.cells.polygons.rays import Rays, nearest_ray
from napari_kconvex.models.cells.weights import DetectionWeights

_SHELLS = (np.arange(4) + 0.5) / 4
"""A candidate is sampled on the shells that enclose these shares of its volume."""


class Features(NamedTuple):
    """The features of n candidates, as far as they lie in the image. Lengths are in typical radii.

    Attributes
    ----------
    volume, surface
        As multiples of a typical cell's.
    visible
        The share of it that is in the image.
    edge_support, gaps
        The mean strength of the edge under its outline, and the share of the outline that has none.
    notch
        How far the outline lies inside its ellipse, at its worst.
    uneven, lobes, hollow
        How much its intensity varies round each shell, how much of that is two lobes, and how much is far below level.
    significance
        Its level over the noise that is left in a mean over so many pixels.
    """

    centre: np.ndarray
    radius: np.ndarray
    volume: np.ndarray
    surface: np.ndarray
    visible: np.ndarray
    level: np.ndarray
    edge_support: np.ndarray
    gaps: np.ndarray
    notch: np.ndarray
    uneven: np.ndarray
    lobes: np.ndarray
    hollow: np.ndarray
    significance: np.ndarray


def score(features: Features, w: DetectionWeights) -> np.ndarray:
    """Return each candidate's score, which is positive if it is better kept than left out."""
    f, size = features, np.log(features.radius)
    evidence = (f.edge_support - w.edge_floor) * f.surface * f.radius**w.radius_power
    evidence += w.volume * f.volume * np.minimum(f.level, 1)
    body = w.lobes * f.lobes + w.uneven * f.uneven + w.hollow * f.hollow - w.dim * np.minimum(np.log(f.level), 0)
    flaws = w.gaps * f.gaps + w.notch * f.notch + body + np.minimum(w.large * np.maximum(size, 0) ** 2, 4)
    cost = (w.cost + w.small * np.minimum(size, 0) ** 2) * (1 - w.off_image + w.off_image * f.visible)
    return np.where(f.significance > w.significance, evidence * np.exp(-flaws) - cost, -1)


def overlap_penalties(
    features: Features, polygons: Polygons, rays: Rays, w: DetectionWeights
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of candidates that overlap, (n, 2), and the penalty for keeping both of each."""
    radius = features.radius
    found = KDTree(polygons.centre).query_ball_point(polygons.centre, 2.4 * radius)
    large, small = np.repeat(np.arange(len(found)), [len(near) for near in found]), np.concatenate(list(found))
    pairs = np.c_[small, large][(radius[small] < radius[large]) | ((radius[small] == radius[large]) & (small < large))]
    fractions = _SHELLS ** (1 / rays.ndim)
    batches = np.array_split(pairs, len(pairs) // 4096 + 1)
    covered = np.concatenate(in_parallel(lambda batch: _covered(polygons, rays, fractions, batch), batches))
    pairs, covered = pairs[covered > 0], covered[covered > 0]
    small = pairs[:, 0]
    surface = radius[small] ** (rays.ndim - 1)
    return pairs, covered * (w.overlap * features.volume[small] + w.engulfed * covered * surface)


def measure_features(image: NormalisedImage, polygons: Polygons) -> Features:
    """Return the features of the candidates."""
    batches = np.array_split(np.arange(len(polygons.centre)), len(polygons.centre) // 256 + 1)
    features = in_parallel(lambda rows: _measure_features(image, polygons.take(rows)), batches)
    return Features(*map(np.concatenate, zip(*features, strict=True)))


def _measure_features(image: NormalisedImage, polygons: Polygons) -> Features:
    rays = rays_of(image)
    d, radius = rays.ndim, polygons.moments(rays)[2]
    centre, rim, body = np.empty_like(polygons.centre), np.empty_like(polygons.lengths), np.empty((4, len(radius)))
    _measure_bodies(image, polygons, rays, _SHELLS ** (1 / d), centre, rim, body)
    visible, uneven, lobes, hollow = body
    departure = np.log(polygons.lengths)
    departure -= (departure * rays.shares).sum(axis=1, keepdims=True)
    samples = np.maximum(radius / (2 * image.blur), 1) ** d * visible
    return Features(
        centre=centre,
        radius=radius,
        volume=radius**d * visible,
        surface=radius ** (d - 1) * rim.sum(axis=1),
        visible=visible,
        level=polygons.level,
        edge_support=np.average(polygons.edge_support, 1, rim),
        gaps=np.average(np.clip(1 - polygons.edge_support / 0.25, 0, 1), 1, rim),
        notch=np.average(np.square(np.square(np.minimum(departure, 0))), 1, rim) ** 0.25,
        uneven=uneven,
        lobes=lobes,
        hollow=hollow,
        significance=polygons.level * np.sqrt(samples) / max(image.noise, 0.002),
    )


@kernel
def _measure_bodies(
    image: NormalisedImage,
    polygons: Polygons,
    rays: Rays,
    fractions: np.ndarray,
    centre: np.ndarray,
    rim: np.ndarray,
    body: np.ndarray,
) -> None:
    """Fill in each centroid, each ray's share of the visible `rim`, and in `body` visible, uneven, lobes and hollow."""
    count, shells, u, shape = len(rays.shares), len(fractions), rays.directions, image.values.shape
    voxels, weights = np.empty((3, shells * count)), np.empty(shells * count)
    found, moment = np.empty(4 * shells * count, np.float32), np.empty((3, 3))
    for i in range(len(centre)):
        volume = visible = uneven = hollow = 0.0
        centre[i], moment[:] = 0, 0
        for k in range(count):
            r = polygons.lengths[i, k]
            cone, vertex = (
                rays.shares[k] * r**rays.ndim,
                matvec(polygons.axes[i], r * u[k, 0], r * u[k, 1], r * u[k, 2]),
            )
            volume += shells * cone
            for s in range(shells):
                n, seen = s * count + k, True
                for a in range(3):
                    voxels[a, n] = (polygons.centre[i, a] + fractions[s] * vertex[a]) * image.scale[a] + image.shift[a]
                    seen &= -0.5 <= voxels[a, n] <= shape[a] - 0.5
                weights[n], rim[i, k] = cone * (seen + 1e-9), rays.shares[k] * (seen + 1e-9)
                visible += weights[n]
                for a in range(3):
                    centre[i, a] += weights[n] * fractions[s] * vertex[a]
        interpolate(image.values, voxels, found)
        for s in range(shells):
            mean = weight = 0.0
            for n in range(s * count, (s + 1) * count):
                mean, weight = mean + weights[n] * found[4 * n], weight + weights[n]
            for k in range(count):
                n = s * count + k
                excess = weights[n] * (found[4 * n] - mean / weight) / polygons.level[i]
                uneven += abs(excess)
                hollow += weights[n] * min(max(1 - found[4 * n] / polygons.level[i] / 0.6, 0.0), 1.0)
                for a in range(3 * (s < 2)):
                    for b in range(3):
                        moment[a, b] += excess * u[k, a] * u[k, b]
        lobes = 0.0
        for a in range(3):
            centre[i, a] = polygons.centre[i, a] + centre[i, a] / visible
            lobes += moment[a, 0] ** 2 + moment[a, 1] ** 2 + moment[a, 2] ** 2
        body[0, i], body[1, i] = visible / volume, uneven / visible
        body[2, i], body[3, i] = 4 * np.sqrt(lobes) / visible, hollow / visible


@kernel
def _covered(polygons: Polygons, rays: Rays, fractions: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return, for each pair, the share of the first that lies inside the second."""
    covered, directions = np.empty(len(pairs)), rays.directions
    for n in range(len(pairs)):
        a, b = pairs[n, 0], pairs[n, 1]
        axes, inverse, here, there = (polygons.axes[a], polygons.inverse[b], polygons.centre[a], polygons.centre[b])
        oz, oy, ox = matvec(inverse, here[0] - there[0], here[1] - there[1], here[2] - there[2])
        inside = total = 0.0
        for k in range(len(directions)):
            r = polygons.lengths[a, k]
            dz, dy, dx = matvec(axes, r * directions[k, 0], r * directions[k, 1], r * directions[k, 2])
            dz, dy, dx = matvec(inverse, dz, dy, dx)
            cone = rays.shares[k] * r * r * (r if rays.ndim == 3 else 1.0)
            for t in fractions:
                z, y, x = oz + t * dz, oy + t * dy, ox + t * dx
                inside += cone * (z * z + y * y + x * x < polygons.lengths[b, nearest_ray(rays.table, z, y, x)] ** 2)
                total += cone
        covered[n] = inside / total
    return covered
