"""The log-likelihood that a cell ends in each radial bin of each of its rays."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.points import matvec
from napari_kconvex.models.cells.normalise import NormalisedImage, read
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
    """Fill `samples`, (3, rays, bins), with the intensity, its fall along the ellipse's normal, and its slope.

    The slope is -1 outside the image.
    """
    values, scale, shift = image.values, image.scale, image.shift
    cz, cy, cx = centre[0] * scale[0] + shift[0], centre[1] * scale[1] + shift[1], centre[2] * scale[2] + shift[2]
    nz, ny, nx, _ = values.shape
    for k in range(len(directions)):
        dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        uz, uy, ux = matvec(inverse, directions[k, 0], directions[k, 1], directions[k, 2])
        unit = -1 / np.sqrt(uz * uz + uy * uy + ux * ux)
        for j in range(len(BINS)):
            z, y, x = cz + BINS[j] * dz * scale[0], cy + BINS[j] * dy * scale[1], cx + BINS[j] * dx * scale[2]
            f, gz, gy, gx = read(values, z, y, x)
            within = -0.5 <= z <= nz - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= x <= nx - 0.5
            samples[0, k, j], samples[1, k, j] = f, (gz * uz + gy * uy + gx * ux) * unit
            samples[2, k, j] = np.sqrt(gz * gz + gy * gy + gx * gx) if within else -1.0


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
    """Fill `others`, (4, rays, bins), from the cells `near` cell i.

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
                others[0, k, j] += cover
                others[1, k, j] += cover * level
                others[2, k, j] = max(others[2, k, j], 1 - distance / lengths[ray])
                others[3, k, j] = max(
                    others[3, k, j], cover * min(max(8 * ((offset + t * toward) / gap) - 3.5, 0.0), 1.0)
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
    texture, radius, last = 0.0, 0.0, len(BINS) - 1
    for k in range(len(belief)):
        dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        radius += np.sqrt(dz * dz + dy * dy + dx * dx) / len(belief)
        for j in range(0, 16, 2):
            texture += np.sqrt(abs(samples[2, k, j])) / (8 * len(belief))
    # The cap keeps a very dim cell from being judged by the standard of the bright ones.
    height = min(level**weights.level_power, 1.4 * level)
    half_slope = weights.edge_slope * height / radius + weights.texture * texture**2
    threshold = weights.threshold * height
    sharp, oversize = 1 / (weights.softness * threshold + noise), np.log(radius / weights.typical_radius)
    az, ay, ax = centre[0] - anchor[0], centre[1] - anchor[1], centre[2] - anchor[2]
    for k in range(len(belief)):
        dz, dy, dx = matvec(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        square, along, off = dz * dz + dy * dy + dx * dx, dz * az + dy * ay + dx * ax, az * az + ay * ay + ax * ax
        total = 0.0
        for j in range(len(BINS)):
            f, fall, slope, t = samples[0, k, j], samples[1, k, j], samples[2, k, j], BINS[j]
            boundary, interior, edge = weights.off_image, 0.0, 0.0
            if slope >= 0:
                edge = (
                    fall * (1 - weights.oblique + weights.oblique * abs(fall) / (slope + 1e-9)) / (slope + half_slope)
                )
                cover = min(others[0, k, j], 1.0)
                foreground = min(max((f - threshold) * sharp, -1.0), 1.0)
                uncovered = max(foreground, 0.0) * (1 - cover)
                residual = min(max((f - others[1, k, j]) / level - weights.residual_level, -1.0), 1.0)
                interior = (
                    weights.background * min(foreground, 0.0)
                    + weights.foreground * uncovered
                    + weights.inner_edges * max(edge, 0.0) ** 2
                )
                interior += cover * (weights.overlap + weights.residual * residual)
                interior -= weights.other_depth * others[2, k, j] + weights.other_seed * others[3, k, j]
                interior *= t * (RATIO - 1)
                leaving = others[0, k, max(j - 1, 0)] - others[0, k, min(j + 1, last)]
                edge *= 1 - weights.shared_edge * min(max(leaving, 0.0), 1.0) * (edge > 0)
                boundary = edge - weights.early_end * uncovered * min(f / level, 1.0)
            from_seed = np.sqrt(abs(off + t * (2 * along + t * square))) / radius
            shape = weights.size * (_LOG_BINS[j] + oversize) ** 2 + weights.ellipse * _LOG_BINS[j] ** 2
            belief[k, j] = total + interior / 2 + weights.edge * boundary - shape - weights.ball * (from_seed - 1) ** 2
            edges[k, j] = edge
            total += interior


@kernel
def apply_hard_points(table: np.ndarray, points: HardPoints, new: Polygons, i: int, belief: np.ndarray) -> None:
    """Lower `belief` where a ray would end short of a seed or beyond a background seed. A click lies well inside."""
    least, most, centre = np.zeros(len(belief)), np.full(len(belief), np.inf), new.centre[i]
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
    for k in range(len(belief)):
        for j in range(len(BINS)):
            # The cap lets a polygon pass a seed that its edges contradict; the cut then makes only a dent or a spur.
            belief[k, j] -= min(100 * (max(least[k] - BINS[j], 0.0) + max(BINS[j] - most[k], 0.0)), 10.0)
