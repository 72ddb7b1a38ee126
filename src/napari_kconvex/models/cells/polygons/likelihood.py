"""The likelihood that a cell ends at each stop along each of its rays."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.points import mapped
from napari_kconvex.models.cells.normalise import Density, read
from napari_kconvex.models.cells.polygons.polygon import Pins, Sketches
from napari_kconvex.models.cells.polygons.rays import Rays, nearest_ray
from napari_kconvex.models.cells.weights import Model

RATIO = 1.05
STOPS = 0.4 * RATIO ** np.arange(34)
"""The distances along a ray at which a cell may end, in radii of its ellipse."""
_LOG_STOPS = np.log(STOPS)


@kernel
def sample(
    density: Density,
    directions: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    inverse: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Fill `seen` with the density, its fall along the ellipse's normal, and its slope, or -1 off the image."""
    values, scale, shift = density.values, density.scale, density.shift
    cz, cy, cx = centre[0] * scale[0] + shift[0], centre[1] * scale[1] + shift[1], centre[2] * scale[2] + shift[2]
    nz, ny, nx, _ = values.shape
    for k in range(len(directions)):
        dz, dy, dx = mapped(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        uz, uy, ux = mapped(inverse, directions[k, 0], directions[k, 1], directions[k, 2])
        unit = -1 / np.sqrt(uz * uz + uy * uy + ux * ux)
        for j in range(len(STOPS)):
            z, y, x = cz + STOPS[j] * dz * scale[0], cy + STOPS[j] * dy * scale[1], cx + STOPS[j] * dx * scale[2]
            f, gz, gy, gx = read(values, z, y, x)
            within = -0.5 <= z <= nz - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= x <= nx - 0.5
            seen[0, k, j], seen[1, k, j] = f, (gz * uz + gy * uy + gx * ux) * unit
            seen[2, k, j] = np.sqrt(gz * gz + gy * gy + gx * gx) if within else -1.0


@kernel
def survey(
    rays: Rays,
    vague: float,
    old: Sketches,
    near: np.ndarray,
    anchors: np.ndarray,
    i: int,
    centre: np.ndarray,
    axes: np.ndarray,
    others: np.ndarray,
) -> None:
    """Fill `others` with the number of other cells, their density, the depth in them, and whether one is nearer."""
    others[:] = 0
    directions, table = rays.directions, rays.table
    for other in near:
        if other >= len(anchors):
            break
        inverse, reach, doubt, level = old.inverse[other], old.reach[other], old.doubt[other], old.level[other]
        there = old.centre[other]
        oz, oy, ox = mapped(inverse, centre[0] - there[0], centre[1] - there[1], centre[2] - there[2])
        limit = 0.0
        for k in range(len(reach)):
            limit = max(limit, (reach[k] + vague * doubt[k] + 0.03) ** 2)
        az, ay, ax = (
            anchors[other, 0] - anchors[i, 0],
            anchors[other, 1] - anchors[i, 1],
            anchors[other, 2] - anchors[i, 2],
        )
        gap = az * az + ay * ay + ax * ax + 1e-9
        offset = (centre[0] - anchors[i, 0]) * az + (centre[1] - anchors[i, 1]) * ay + (centre[2] - anchors[i, 2]) * ax
        for k in range(len(directions)):
            dz, dy, dx = mapped(axes, directions[k, 0], directions[k, 1], directions[k, 2])
            vz, vy, vx = mapped(inverse, dz, dy, dx)
            # In the other cell's frame, the squared distance from its centre at t along the ray is c + 2 b t + a t^2.
            a, b, c = vz * vz + vy * vy + vx * vx, oz * vz + oy * vy + ox * vx, oz * oz + oy * oy + ox * ox
            nearest = min(max(-b / a, STOPS[0]), STOPS[-1])
            if c + nearest * (2 * b + nearest * a) > limit:
                continue
            toward = dz * az + dy * ay + dx * ax
            for j in range(len(STOPS)):
                t = STOPS[j]
                square = c + t * (2 * b + t * a)
                if square > limit:
                    continue
                ray, distance = nearest_ray(table, oz + t * vz, oy + t * vy, ox + t * vx), np.sqrt(abs(square))
                cover = min(max(0.5 + 0.5 * (reach[ray] - distance) / (vague * doubt[ray] + 0.03), 0.0), 1.0)
                others[0, k, j] += cover
                others[1, k, j] += cover * level
                others[2, k, j] = max(others[2, k, j], 1 - distance / reach[ray])
                others[3, k, j] = max(
                    others[3, k, j], cover * min(max(8 * ((offset + t * toward) / gap) - 3.5, 0.0), 1.0)
                )


@kernel
def weigh(
    rays: Rays,
    model: Model,
    noise: float,
    new: Sketches,
    i: int,
    anchor: np.ndarray,
    seen: np.ndarray,
    others: np.ndarray,
    edges: np.ndarray,
    belief: np.ndarray,
) -> None:
    """Set `belief` to the log-likelihoods, and `edges` to how clear a fall, from -1 to 1, there is at each stop."""
    level, centre, axes, directions = new.level[i], new.centre[i], new.axes[i], rays.directions
    texture, radius, last = 0.0, 0.0, len(STOPS) - 1
    for k in range(len(belief)):
        dz, dy, dx = mapped(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        radius += np.sqrt(dz * dz + dy * dy + dx * dx) / len(belief)
        for j in range(0, 16, 2):
            texture += np.sqrt(abs(seen[2, k, j])) / (8 * len(belief))
    # The cap keeps a very dim cell from being judged by the standard of the bright ones.
    height = min(level**model.own_level, 1.4 * level)
    faint = model.slope * height / radius + model.texture * texture**2
    threshold = model.threshold * height
    sharp, oversize = 1 / (model.softness * threshold + noise), np.log(radius / model.typical)
    az, ay, ax = centre[0] - anchor[0], centre[1] - anchor[1], centre[2] - anchor[2]
    for k in range(len(belief)):
        dz, dy, dx = mapped(axes, directions[k, 0], directions[k, 1], directions[k, 2])
        square, along, off = dz * dz + dy * dy + dx * dx, dz * az + dy * ay + dx * ax, az * az + ay * ay + ax * ax
        total = 0.0
        for j in range(len(STOPS)):
            f, fall, slope, t = seen[0, k, j], seen[1, k, j], seen[2, k, j], STOPS[j]
            ending, gain, edge = model.unseen, 0.0, 0.0
            if slope >= 0:
                edge = fall * (1 - model.aslant + model.aslant * abs(fall) / (slope + 1e-9)) / (slope + faint)
                cover = min(others[0, k, j], 1.0)
                matter = min(max((f - threshold) * sharp, -1.0), 1.0)
                bare = max(matter, 0.0) * (1 - cover)
                spare = min(max((f - others[1, k, j]) / level - model.stack_level, -1.0), 1.0)
                gain = model.empty * min(matter, 0.0) + model.matter * bare + model.ridges * max(edge, 0.0) ** 2
                gain += cover * (model.shared + model.stacked * spare)
                gain -= model.deep * others[2, k, j] + model.nearer * others[3, k, j]
                gain *= t * (RATIO - 1)
                leaving = others[0, k, max(j - 1, 0)] - others[0, k, min(j + 1, last)]
                edge *= 1 - model.claimed * min(max(leaving, 0.0), 1.0) * (edge > 0)
                ending = edge - model.early * bare * min(f / level, 1.0)
            from_seed = np.sqrt(abs(off + t * (2 * along + t * square))) / radius
            shape = model.size * (_LOG_STOPS[j] + oversize) ** 2 + model.oval * _LOG_STOPS[j] ** 2
            belief[k, j] = total + gain / 2 + model.edge * ending - shape - model.centred * (from_seed - 1) ** 2
            edges[k, j] = edge
            total += gain


@kernel
def pin(table: np.ndarray, pins: Pins, new: Sketches, i: int, belief: np.ndarray) -> None:
    """Make it unlikely that a ray ends short of a seed, or beyond a background seed. A lone click lies well inside."""
    least, most, centre = np.zeros(len(belief)), np.full(len(belief), np.inf), new.centre[i]
    first, end = pins.starts[i], pins.starts[i + 1]
    margin = 1.3 if end - first < 2 or not pins.inside[first + 1] else 1.0
    for row in range(first, end):
        place = pins.places[row]
        z, y, x = mapped(new.inverse[i], place[0] - centre[0], place[1] - centre[1], place[2] - centre[2])
        k, distance = nearest_ray(table, z, y, x), np.sqrt(z * z + y * y + x * x)
        if pins.inside[row]:
            least[k] = max(least[k], distance * margin)
        else:
            most[k] = min(most[k], distance)
    for k in range(len(belief)):
        for j in range(len(STOPS)):
            # The cap lets a sketch pass a seed that its edges contradict; the cut then makes only a dent or a spur.
            belief[k, j] -= min(100 * (max(least[k] - STOPS[j], 0.0) + max(STOPS[j] - most[k], 0.0)), 10.0)
