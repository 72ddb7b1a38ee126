"""The log-likelihood that a cell ends in each radial bin of each of its rays.

Arrays are (bins, rays), and the inner loops run over the rays without branching, so that they are vectorised.
"""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.points import matvec
from napari_kconvex.models.cells.normalise import NormalisedImage, interpolate
from napari_kconvex.models.cells.polygons.polygon import HardPoints, Polygons
from napari_kconvex.models.cells.polygons.rays import Rays, nearest_ray
from napari_kconvex.models.cells.weights import RayWeights

RATIO = 1.05
BINS = 0.4 * RATIO ** np.arange(34)
"""The distances along a ray at which a cell may end, in radii of its ellipse."""
_LOG_BINS = np.log(BINS)


@kernel
def sample_rays(
    image: NormalisedImage,
    directions: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    inverse: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Fill `samples`, (3, bins, rays), with the intensity, its fall along the ellipse's normal, and its slope.

    The slope is -1 outside the image.
    """
    scale, shift, count = image.scale, image.shift, len(directions)
    nz, ny, nx, _ = image.values.shape
    strides, normals = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for k in range(count):
        dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        uz, uy, ux = matvec(inverse, directions[k, 0], directions[k, 1], directions[k, 2])
        unit = -1 / np.sqrt(uz * uz + uy * uy + ux * ux)
        strides[0, k], strides[1, k], strides[2, k] = dz * scale[0], dy * scale[1], dx * scale[2]
        normals[0, k], normals[1, k], normals[2, k] = uz * unit, uy * unit, ux * unit
    voxels, found = np.empty((3, len(BINS), count)), np.empty(4 * len(BINS) * count, np.float32)
    for axis in range(3):
        middle = centre[axis] * scale[axis] + shift[axis]
        for j in range(len(BINS)):
            for k in range(count):
                voxels[axis, j, k] = middle + BINS[j] * strides[axis, k]
    interpolate(image.values, voxels.reshape(3, -1), found)
    for j in range(len(BINS)):
        for k in range(count):
            n = 4 * (j * count + k)
            f, gz, gy, gx = (
                found[np.uint64(n)],
                found[np.uint64(n + 1)],
                found[np.uint64(n + 2)],
                found[np.uint64(n + 3)],
            )
            samples[0, j, k], samples[2, j, k] = f, np.sqrt(gz * gz + gy * gy + gx * gx)
            samples[1, j, k] = gz * normals[0, k] + gy * normals[1, k] + gx * normals[2, k]
        for k in range(count):
            z, y, x = voxels[0, j, k], voxels[1, j, k], voxels[2, j, k]
            within = (min(z, y, x) >= -0.5) & (max(z - nz, y - ny, x - nx) <= -0.5)
            samples[2, j, k] = samples[2, j, k] if within else np.float32(-1)


@kernel
def sample_neighbours(
    rays: Rays,
    blur: float,
    old: Polygons,
    near: np.ndarray,
    anchors: np.ndarray,
    i: int,
    centre: np.ndarray,
    axes: np.ndarray,
    others: np.ndarray,
) -> None:
    """Fill `others`, (4, bins, rays), from the cells `near` cell i.

    These are the number of cells there, their summed levels, the depth in them, and whether one's seed is nearer.
    """
    others[:] = 0
    directions, table = rays.directions, rays.table
    for other in near:
        if other >= len(anchors):
            break
        inverse, lengths, iqr, level = old.inverse[other], old.lengths[other], old.iqr[other], old.level[other]
        there = old.centre[other]
        oz, oy, ox = matvec(inverse, centre[0] - there[0], centre[1] - there[1], centre[2] - there[2])
        limit = 0.0
        for k in range(len(lengths)):
            limit = max(limit, (lengths[k] + blur * iqr[k] + 0.03) ** 2)
        az, ay, ax = (
            anchors[other, 0] - anchors[i, 0],
            anchors[other, 1] - anchors[i, 1],
            anchors[other, 2] - anchors[i, 2],
        )
        gap = az * az + ay * ay + ax * ax + 1e-9
        offset = (centre[0] - anchors[i, 0]) * az + (centre[1] - anchors[i, 1]) * ay + (centre[2] - anchors[i, 2]) * ax
        for k in range(len(directions)):
            dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
            vz, vy, vx = matvec(inverse, dz, dy, dx)
            # In the other cell's frame, the squared distance from its centre at t along the ray is c + 2 b t + a t^2.
            a, b, c = vz * vz + vy * vy + vx * vx, oz * vz + oy * vy + ox * vx, oz * oz + oy * oy + ox * ox
            nearest = min(max(-b / a, BINS[0]), BINS[-1])
            if c + nearest * (2 * b + nearest * a) > limit:
                continue
            toward = dz * az + dy * ay + dx * ax
            for j in range(len(BINS)):
                t = BINS[j]
                square = c + t * (2 * b + t * a)
                if square > limit:
                    continue
                ray, distance = nearest_ray(table, oz + t * vz, oy + t * vy, ox + t * vx), np.sqrt(abs(square))
                cover = min(max(0.5 + 0.5 * (lengths[ray] - distance) / (blur * iqr[ray] + 0.03), 0.0), 1.0)
                others[0, j, k] += cover
                others[1, j, k] += cover * level
                others[2, j, k] = max(others[2, j, k], 1 - distance / lengths[ray])
                others[3, j, k] = max(
                    others[3, j, k], cover * min(max(8 * ((offset + t * toward) / gap) - 3.5, 0.0), 1.0)
                )


@kernel
def log_likelihood(
    rays: Rays,
    weights: RayWeights,
    noise: float,
    new: Polygons,
    i: int,
    anchor: np.ndarray,
    samples: np.ndarray,
    others: np.ndarray,
    edges: np.ndarray,
    belief: np.ndarray,
) -> None:
    """Fill `belief` with the log-likelihoods, and `edges` with the edge strengths. See `RayWeights`."""
    level, centre, axes, directions = new.level[i], new.centre[i], new.axes[i], rays.directions
    count, last = len(directions), len(BINS) - 1
    az, ay, ax = centre[0] - anchor[0], centre[1] - anchor[1], centre[2] - anchor[2]
    square, along, off = np.empty(count), np.empty(count), az * az + ay * ay + ax * ax
    total, interior, boundary = np.zeros(count), np.empty(count), np.empty(count)
    for j in range(0, 16, 2):
        for k in range(count):
            total[k] += np.sqrt(abs(samples[2, j, k]))
    texture = radius = 0.0
    for k in range(count):
        dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        square[k], along[k] = dz * dz + dy * dy + dx * dx, dz * az + dy * ay + dx * ax
        radius += np.sqrt(square[k]) / count
        texture += total[k] / (8 * count)
        total[k] = 0
    # The cap keeps a very dim cell from being judged by the standard of the bright ones.
    height = min(level**weights.level_power, 1.4 * level)
    half_slope = weights.edge_slope * height / radius + weights.texture * texture**2
    threshold, per_level, per_radius = weights.threshold * height, 1 / level, 1 / radius
    sharp, oversize = 1 / (weights.softness * threshold + noise), np.log(radius / weights.typical_radius)
    for j in range(len(BINS)):
        t, before, after = BINS[j], max(j - 1, 0), min(j + 1, last)
        for k in range(count):
            fall, slope = samples[1, j, k], abs(samples[2, j, k]) + 1e-9
            facing = (1 - weights.oblique) * slope + weights.oblique * abs(fall)
            edges[j, k] = fall * facing / (slope * (slope + half_slope)) * (samples[2, j, k] >= 0)
        for k in range(count):
            f, edge, cover, seen = samples[0, j, k], edges[j, k], min(others[0, j, k], 1.0), samples[2, j, k] >= 0
            foreground = min(max((f - threshold) * sharp, -1.0), 1.0)
            uncovered = max(foreground, 0.0) * (1 - cover)
            residual = min(max((f - others[1, j, k]) * per_level - weights.residual_level, -1.0), 1.0)
            region = (
                weights.background * min(foreground, 0.0)
                + weights.foreground * uncovered
                + weights.inner_edges * max(edge, 0.0) ** 2
                + cover * (weights.overlap + weights.residual * residual)
                - weights.other_depth * others[2, j, k]
                - weights.other_seed * others[3, j, k]
            )
            interior[k] = region * t * (RATIO - 1) * seen
            boundary[k] = -weights.early_end * uncovered * min(f * per_level, 1.0) if seen else weights.off_image
        for k in range(count):
            leaving = min(max(others[0, before, k] - others[0, after, k], 0.0), 1.0)
            edges[j, k] *= 1 - weights.shared_edge * leaving * (edges[j, k] > 0)
        shape = weights.size * (_LOG_BINS[j] + oversize) ** 2 + weights.ellipse * _LOG_BINS[j] ** 2
        for k in range(count):
            from_seed = np.sqrt(abs(off + t * (2 * along[k] + t * square[k]))) * per_radius
            ending = weights.edge * (edges[j, k] + boundary[k]) - shape - weights.ball * (from_seed - 1) ** 2
            belief[j, k] = total[k] + interior[k] / 2 + ending
            total[k] += interior[k]


@kernel
def apply_hard_points(table: np.ndarray, points: HardPoints, new: Polygons, i: int, belief: np.ndarray) -> None:
    """Lower `belief` where a ray would end short of a seed or beyond a background seed. A click lies well inside."""
    count, centre = belief.shape[1], new.centre[i]
    least, most = np.zeros(count), np.full(count, np.inf)
    first, end = points.starts[i], points.starts[i + 1]
    margin = 1.3 if end - first < 2 or not points.inside[first + 1] else 1.0
    for row in range(first, end):
        position = points.positions[row]
        z, y, x = matvec(new.inverse[i], position[0] - centre[0], position[1] - centre[1], position[2] - centre[2])
        k, distance = nearest_ray(table, z, y, x), np.sqrt(z * z + y * y + x * x)
        if points.inside[row]:
            least[k] = max(least[k], distance * margin)
        else:
            most[k] = min(most[k], distance)
    for j in range(len(BINS)):
        for k in range(count):
            # The cap lets a polygon pass a seed that its edges contradict; the cut then makes only a dent or a spur.
            belief[j, k] -= min(100 * (max(least[k] - BINS[j], 0.0) + max(BINS[j] - most[k], 0.0)), 10.0)
