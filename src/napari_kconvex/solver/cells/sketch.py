"""A first outline of each cell: how far it reaches along rays from its centre, and how sure that is.

Each ray has a likelihood over the distance at which the cell ends. Belief propagation between neighbouring rays gives
the marginals, so where the image is silent the outline is the median of the plausible ones, not one guess. An ellipse
is fitted to the outline and the rays are cast again from it. All cells move at once, each seeing the others' last
sketch, so the result depends on neither their order nor the number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.progress import Progress, silent
from napari_kconvex.solver.cells.density import Density, read
from napari_kconvex.solver.cells.rays import Rays, nearest_ray, rays_along, spanned_axes
from napari_kconvex.solver.kernels import kernel
from napari_kconvex.solver.threads import in_parallel

RATIO = 1.05
STOPS = 0.4 * RATIO ** np.arange(34)
"""The distances along a ray at which a cell may end, in radii of its ellipse."""
NEIGHBOURS = 10


class Model(NamedTuple):
    """The log-likelihood of an outline, for each ray. Lengths are in the cell's own radii."""

    edge: float = 1.0
    slope: float = 0.6
    texture: float = 1.0
    aslant: float = 0.5
    claimed: float = 0.3
    crossing: float = 0.2
    unseen: float = 0.3
    threshold: float = 0.35
    own_level: float = 0.7
    softness: float = 0.5
    matter: float = 1.0
    empty: float = 4.0
    shared: float = 0.0
    nearer: float = 0.5
    deep: float = 0.5
    stacked: float = 0.5
    stack_level: float = 0.5
    size: float = 0.5
    typical: float = 1.0
    oval: float = 1.0
    centred: float = 0.3
    stiffness: float = 1.0
    rounding: float = 0.2
    tether: float = 0.1
    vague: float = 1.0
    ends: float = 0.0


class Sketches(NamedTuple):
    """n outlines. Cell i ends at the place `centre[i] + axes[i] @ (reach[i, k] * directions[k])` on ray k.

    Attributes
    ----------
    axes, inverse
        (n, 3, 3), symmetric: the map from the unit ball to the cell's ellipse, and back.
    doubt
        (n, K): the interquartile range of the reach.
    level
        (n,): the cell's own density.
    support
        (n, K): how clear an edge the outline lies on, from -1 to 1.
    """

    centre: np.ndarray
    axes: np.ndarray
    inverse: np.ndarray
    reach: np.ndarray
    doubt: np.ndarray
    level: np.ndarray
    support: np.ndarray

    def take(self, rows: np.ndarray) -> "Sketches":
        return Sketches(*(array[rows] for array in self))


class Pins(NamedTuple):
    """Places that cell i must hold, or must not, as `inside` says: the rows from `starts[i]` to `starts[i + 1]`."""

    places: np.ndarray
    inside: np.ndarray
    starts: np.ndarray


def rays_of(density: Density) -> Rays:
    return rays_along(spanned_axes(density.values.shape[:3]))


def balls(density: Density, places: np.ndarray, radii: np.ndarray) -> Sketches:
    """Return round sketches, as a start."""
    shape = (len(places), len(rays_of(density).shares))
    cells = np.clip(np.rint(places * density.scale + density.shift), 0, np.array(density.values.shape[:3]) - 1)
    level = np.clip(density.values[*cells.astype(int).T, 0], 0.3, 1).astype(float)
    axes, inverse = np.eye(3) * radii[:, None, None], np.eye(3) / radii[:, None, None]
    return Sketches(places.astype(float), axes, inverse, np.ones(shape), np.full(shape, 0.4), level, np.zeros(shape))


def refined(
    density: Density,
    sketches: Sketches,
    pins: Pins,
    model: Model,
    rounds: int,
    *,
    alone: bool = False,
    progress: Progress = silent,
) -> Sketches:
    """Return the sketches after some rounds. Only those that `pins` lists move. With `alone`, each ignores the others."""
    rays, count, moving = rays_of(density), len(sketches.centre), len(pins.starts) - 1
    anchors = sketches.centre
    near = np.empty((count, 0), np.int64)
    if not alone and count > 1:
        ranks = list(range(2, min(count, NEIGHBOURS * (rays.ndim - 1) + 1) + 1))
        near = np.ascontiguousarray(KDTree(anchors).query(anchors, ranks, distance_upper_bound=5)[1])
    batch = int(np.clip(moving // 8, 8, 256))
    for done in range(rounds):
        progress(done / rounds, "Sketching the cells")
        old, new = sketches, _refitted(sketches, rays, anchors, model)
        for kept, blank in zip(old, new, strict=True):
            blank[moving:] = kept[moving:]
        job = (density, rays, model, pins, anchors, near, old, new)
        in_parallel(lambda start, job=job: _cast(*job, start, min(start + batch, moving)), range(0, moving, batch))  # type: ignore[misc]
        sketches = new
    return sketches


def moments(sketches: Sketches, rays: Rays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each outline's centroid, its covariance, and the radius of the ball of its volume."""
    d, reach, u = rays.ndim, sketches.reach, rays.directions
    cones = reach**d * rays.shares
    volume = cones.sum(axis=1)
    cones *= reach / volume[:, None]
    mean = cones @ u * d / (d + 1)
    second = ((cones * reach) @ (u[:, :, None] * u[:, None]).reshape(-1, 9)).reshape(-1, 3, 3) * d / (d + 2)
    covariance = sketches.axes @ (second - mean[:, :, None] * mean[:, None]) @ sketches.axes
    spanned = np.flatnonzero(u.any(axis=0))
    scale = np.linalg.det(sketches.axes[:, spanned][:, :, spanned])
    return sketches.centre + (sketches.axes @ mean[..., None])[..., 0], covariance, (volume * scale) ** (1 / d)


def _refitted(sketches: Sketches, rays: Rays, anchors: np.ndarray, model: Model) -> Sketches:
    """Return blank sketches on the ellipses of the present outlines, drawn a little toward round and the anchors."""
    centre, covariance, radius = moments(sketches, rays)
    flat = np.diag(~rays.directions.any(axis=0)).astype(float)
    mean = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / rays.ndim
    variances, vectors = np.linalg.eigh(covariance / mean + flat)
    lengths = np.maximum(variances, 0.02) ** (0.5 - model.rounding / 2)
    lengths *= (np.clip(radius, 0.1, 3) / lengths.prod(axis=1) ** (1 / rays.ndim))[:, None]
    axes, inverse = ((vectors * scale[:, None]) @ vectors.mT for scale in (lengths, 1 / lengths))
    centre += model.tether * (anchors - centre)
    reach, doubt, support = (np.empty_like(sketches.reach) for _ in range(3))
    return Sketches(centre, axes, inverse, reach, doubt, sketches.level.copy(), support)


@kernel
def mapped(matrix: np.ndarray, z: float, y: float, x: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * z + matrix[0, 1] * y + matrix[0, 2] * x,
        matrix[1, 0] * z + matrix[1, 1] * y + matrix[1, 2] * x,
        matrix[2, 0] * z + matrix[2, 1] * y + matrix[2, 2] * x,
    )


@kernel
def _cast(
    density: Density,
    rays: Rays,
    model: Model,
    pins: Pins,
    anchors: np.ndarray,
    near: np.ndarray,
    old: Sketches,
    new: Sketches,
    start: int,
    stop: int,
) -> None:
    """Fill in the cells of `new` from `start` to `stop`."""
    shape = (len(rays.shares), len(STOPS))
    seen, others = np.empty((3, *shape)), np.empty((4, *shape))
    belief, edges = np.empty(shape), np.empty(shape)
    messages = np.empty((shape[0], rays.links.shape[1], shape[1]))
    for i in range(start, stop):
        _sample(density, rays.directions, new.centre[i], new.axes[i], new.inverse[i], seen)
        _survey(rays, model.vague, old, near[i], anchors, i, new.centre[i], new.axes[i], others)
        _weigh(rays, model, density.noise, new, i, anchors[i], seen, others, edges, belief)
        _pin(rays.table, pins, new, i, belief)
        _propagate(rays, np.exp(-model.stiffness), belief, messages)
        _summarise(belief, seen, others, edges, new, i)


@kernel
def _sample(
    density: Density,
    directions: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    inverse: np.ndarray,
    seen: np.ndarray,
) -> None:
    """At each stop of each ray: the density, its fall along the ellipse's normal, and its slope, or -1 off the image."""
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
def _survey(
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
    """At each stop of each ray: the number of other cells, their density, the depth in them, and if one is nearer."""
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
def _weigh(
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
    """Set `belief` to the log-likelihood that the cell ends at each stop of each ray."""
    level, centre, count = new.level[i], new.centre[i], len(STOPS)
    texture, radius = 0.0, 0.0
    for k in range(len(belief)):
        dz, dy, dx = mapped(new.axes[i], rays.directions[k, 0], rays.directions[k, 1], rays.directions[k, 2])
        radius += np.sqrt(dz * dz + dy * dy + dx * dx) / len(belief)
        for j in range(0, 15, 2):
            texture += np.sqrt(abs(seen[2, k, j])) / (8 * len(belief))
    mixed = level**model.own_level
    faint = model.slope * mixed / radius + model.texture * texture**2
    threshold = model.threshold * mixed
    sharp = 1 / (model.softness * threshold + noise)
    for k in range(len(belief)):
        dz, dy, dx = mapped(new.axes[i], rays.directions[k, 0], rays.directions[k, 1], rays.directions[k, 2])
        az, ay, ax = centre[0] - anchor[0], centre[1] - anchor[1], centre[2] - anchor[2]
        square, along, off = dz * dz + dy * dy + dx * dx, dz * az + dy * ay + dx * ax, az * az + ay * ay + ax * ax
        oversize = np.log(radius / model.typical)
        total = 0.0
        for j in range(count):
            f, fall, slope = seen[0, k, j], seen[1, k, j], seen[2, k, j]
            edge, gain = model.unseen, 0.0
            if slope >= 0:
                edge = fall * (1 - model.aslant + model.aslant * abs(fall) / (slope + 1e-9)) / (slope + faint)
                cover = min(others[0, k, j], 1.0)
                leaving = others[0, k, max(j - 1, 0)] - others[0, k, min(j + 1, count - 1)]
                matter = min(max((f - threshold) * sharp, -1.0), 1.0)
                spare = min(max((f - others[1, k, j]) / level - model.stack_level, -1.0), 1.0)
                gain = model.empty * min(matter, 0.0) + max(matter, 0.0) * (model.matter * (1 - cover))
                gain += cover * (model.shared + model.stacked * spare) - model.deep * others[2, k, j]
                gain -= model.nearer * others[3, k, j] + model.crossing * max(edge, 0.0) ** 2 * 5
                edge *= 1 - model.claimed * min(max(leaving, 0.0), 1.0) * (edge > 0)
                edges[k, j] = edge
                edge -= model.ends * max(matter, 0.0) * (1 - cover) * min(f / level, 1.0)
            else:
                edges[k, j] = 0
            t, stretch = STOPS[j], np.log(STOPS[0]) + j * np.log(RATIO)
            gain *= t * (RATIO - 1)
            belief[k, j] = total + gain / 2 + model.edge * edge
            belief[k, j] -= model.size * (stretch + oversize) ** 2 + model.oval * stretch**2
            belief[k, j] -= model.centred * (np.sqrt(abs(off + t * (2 * along + t * square))) / radius - 1) ** 2
            total += gain


@kernel
def _pin(table: np.ndarray, pins: Pins, new: Sketches, i: int, belief: np.ndarray) -> None:
    """Make it unlikely that a ray ends short of a seed, or beyond a background seed. A lone click lies well inside."""
    least, most, centre = np.zeros(len(belief)), np.full(len(belief), np.inf), new.centre[i]
    first, end = pins.starts[i], pins.starts[i + 1]
    margin = 1.3 if end - first == 1 or not pins.inside[first + 1] else 1.0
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
            belief[k, j] -= 20 * (max(least[k] - STOPS[j], 0.0) + max(STOPS[j] - most[k], 0.0)) * 5


@kernel
def _propagate(rays: Rays, decay: float, belief: np.ndarray, messages: np.ndarray) -> None:
    """Turn log-likelihoods into marginals. Each stop of difference between neighbouring rays costs a factor `decay`."""
    count, stops = belief.shape
    links, replies = rays.links, rays.replies
    for k in range(count):
        top = -np.inf
        for j in range(stops):
            top = max(top, belief[k, j])
        for j in range(stops):
            belief[k, j] = np.exp(np.float32(max(belief[k, j] - top, -40.0)))
    messages[:] = 1
    product = np.empty(stops)
    # Round a circle, the quarter of a lap more carries the end's message past the start.
    for sweep in range(2 if rays.ndim == 2 else 4):
        for step in range(count + count // 4 * (rays.ndim == 2)):
            k = count - 1 - step % count if sweep % 2 else step % count
            for slot in range(links.shape[1]):
                if links[k, slot] < 0 or ((links[k, slot] - k) % count < count // 2) == sweep % 2:
                    continue
                for j in range(stops):
                    product[j] = belief[k, j]
                for other in range(links.shape[1]):
                    if other != slot:
                        for j in range(stops):
                            product[j] *= messages[k, other, j]
                to, reply = links[k, slot], replies[k, slot]
                up = down = total = 0.0
                for j in range(stops):
                    up = up * decay + product[j]
                    messages[to, reply, j] = up
                    total += product[j]
                total = 1 / total
                for j in range(stops - 1, -1, -1):
                    messages[to, reply, j] = (messages[to, reply, j] + down) * total + 1e-20
                    down = (down + product[j]) * decay
    for k in range(count):
        for slot in range(links.shape[1]):
            for j in range(stops):
                belief[k, j] *= messages[k, slot, j]


@kernel
def _summarise(
    belief: np.ndarray, seen: np.ndarray, others: np.ndarray, edges: np.ndarray, new: Sketches, i: int
) -> None:
    """Store each ray's median and doubt, and the cell's density where it lies alone."""
    quartiles = np.empty(3)
    mass, weight = 1e-3 * new.level[i], 1e-3
    for k in range(len(belief)):
        total = 0.0
        for j in range(len(STOPS)):
            total += belief[k, j]
        below, found, support = 0.0, 0, 0.0
        for j in range(len(STOPS)):
            share = belief[k, j] / total
            while found < 3 and below + share > 0.25 * (found + 1):
                quartiles[found] = STOPS[j] * (1 + (RATIO - 1) * ((0.25 * (found + 1) - below) / share - 0.5))
                found += 1
            below += share
            support += share * edges[k, j]
            count = 1 + others[0, k, j]
            here = (1 - below) * STOPS[j] * (seen[2, k, j] >= 0) / count**3
            mass += here * max(seen[0, k, j] - others[1, k, j], seen[0, k, j] / count)
            weight += here
        new.reach[i, k], new.doubt[i, k], new.support[i, k] = quartiles[1], quartiles[2] - quartiles[0], support
    new.level[i] = max(mass / weight, 0.05)


@kernel
def depths(
    sketches: Sketches, i: int, table: np.ndarray, corner: np.ndarray, pixel: np.ndarray, depth: np.ndarray
) -> None:
    """Set `depth`, a box of pixels from `corner`, to how far each lies inside sketch i, in radii of its ellipse."""
    centre, inverse, reach = sketches.centre[i], sketches.inverse[i], sketches.reach[i]
    for a in range(depth.shape[0]):
        for b in range(depth.shape[1]):
            for c in range(depth.shape[2]):
                z, y, x = (a + corner[0]) * pixel[0], (b + corner[1]) * pixel[1], (c + corner[2]) * pixel[2]
                z, y, x = mapped(inverse, z - centre[0], y - centre[1], x - centre[2])
                depth[a, b, c] = reach[nearest_ray(table, z, y, x)] - np.sqrt(z * z + y * y + x * x)
