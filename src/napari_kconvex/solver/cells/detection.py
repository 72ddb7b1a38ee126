"""Finding cells without clicks: sketch many candidates, give each a worth and a cost, and choose the best set."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.progress import Progress, within
from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.nuclei import nuclear_spots
from napari_kconvex.solver.cells.proposals import proposals
from napari_kconvex.solver.cells.rays import Rays, nearest_ray
from napari_kconvex.solver.cells.selection import select
from napari_kconvex.solver.cells.sketch import Model, Pins, Sketches, balls, mapped, moments, rays_of, refined
from napari_kconvex.solver.kernels import kernel

_DEPTHS = np.sqrt((np.arange(4) + 0.5) / 4)
CANDIDATE = Model(edge=2.681, slope=2.5, texture=1.0, aslant=0.9, claimed=0.3, crossing=0.14, unseen=0.3, threshold=0.35, own_level=0.8, softness=0.2, matter=1.113, empty=5, shared=0.0, nearer=0.5, deep=0.5, stacked=0.5, stack_level=0.5, size=0.1, typical=1.0, oval=1.5, centred=0, stiffness=1.0, rounding=0.1, tether=0, vague=1.0, ends=0.0)


class Prices(NamedTuple):
    cell: float = 0.03
    outline: float = 0.1
    matter: float = 0.3
    gaps: float = 1.36
    rough: float = 1.6
    long: float = -0.424
    large: float = 4.739
    small: float = 0.06
    dim: float = 0.2
    uneven: float = 0.7
    clash: float = 0.183
    nested: float = 0.659
    power: float = 0.8
    cut: float = 0.74
    hollow: float = 2.432
    lobes: float = 0.568
    notch: float = 2.1
    context: float = 0.0
    edge: float = 1.0
    norm: float = 1.0


def detect(density: Density, progress: Progress) -> np.ndarray:
    """Return a pixel, (z, y, x), in each cell."""
    if density.nucleated:
        places = (nuclear_spots(density.values[..., 0], density.scale, 0.45) - density.shift) / density.scale
    else:
        pool = candidates(density, CANDIDATE, within(progress, 0, 0.9))
        places = choose(describe(density, pool), Prices())[1] if len(pool.centre) else pool.centre
    return np.rint(places / density.pixel).astype(np.int64)


def candidates(density: Density, model: Model, progress: Progress) -> Sketches:
    pool = balls(density, *proposals(density))
    for stage in range(2):
        count = len(pool.centre)
        if not count:
            break
        # Candidates that have come to the same place and size go on as one.
        centres, _, radii = moments(pool, rays_of(density))
        pairs = KDTree(np.c_[centres, 0.8 * np.log(radii)]).query_pairs(0.15, output_type="ndarray")
        pool = pool.take(np.setdiff1d(np.arange(count), pairs[:, 1]))
        free = Pins(np.empty((0, 3)), np.empty(0, bool), np.zeros(len(pool.centre) + 1, np.int64))
        pool = refined(density, pool, free, model, 2, alone=True, progress=within(progress, stage / 2, (stage + 1) / 2))
    return pool


def describe(density: Density, pool: Sketches) -> dict:
    rays = rays_of(density)
    d = rays.ndim
    centres, covariance, radii = moments(pool, rays)
    spokes = (pool.reach[..., None] * rays.directions) @ pool.axes
    points = pool.centre[:, None, None] + spokes[:, :, None] * (_DEPTHS ** (2 / d))[:, None]
    where = points * density.scale + density.shift
    seen = ((where >= -0.5) & (where <= np.array(density.values.shape[:3]) - 0.5)).all(axis=3)
    values = ndimage.map_coordinates(density.values[..., 0], np.moveaxis(where, 3, 0), order=1, mode="nearest")
    cones = pool.reach**d * rays.shares
    cones /= cones.sum(axis=1, keepdims=True)
    weights = cones[..., None] * seen / len(_DEPTHS)
    visible = weights.sum(axis=(1, 2)) + 1e-9
    rim = seen[..., -1] * rays.shares
    shown = rim.sum(axis=1) + 1e-9
    values /= pool.level[:, None, None]
    rings = (values * weights).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-9)
    axes = np.linalg.eigvalsh(covariance)[:, -d:]
    stretch = np.log(pool.reach)
    found = KDTree(centres).query_ball_point(centres, 2.4 * radii)
    a, b = (
        np.repeat(np.arange(len(found)), [len(near) for near in found]),
        np.concatenate([[], *found]).astype(np.int64),
    )
    pairs = np.stack([b, a], axis=1)[(radii[b] < radii[a]) | ((radii[b] == radii[a]) & (b < a))]
    covered = np.empty(len(pairs))
    _covered(pool, rays, points, weights, pairs, covered)
    return dict(
        d=d,
        noise=density.noise,
        blur=density.blur,
        radii=radii,
        visible=visible,
        shown=shown,
        level=pool.level,
        centres=(points * weights[..., None]).sum(axis=(1, 2)) / visible[:, None],
        support=(pool.support * rim).sum(axis=1) / shown,
        gaps=(np.clip(1 - pool.support / 0.25, 0, 1) * rim).sum(axis=1) / shown,
        rough=np.sqrt((np.square(stretch - (stretch @ rays.shares)[:, None]) * rim).sum(axis=1) / shown),
        long=np.log(axes[:, -1] / axes[:, 0]) / 2,
        uneven=(np.abs(values - rings) * weights).sum(axis=(1, 2)) / visible,
        hollow=(np.clip(1 - values / 0.6, 0, 1) * weights).sum(axis=(1, 2)) / visible,
        joint=np.zeros(len(radii)),
        lobes=np.linalg.norm(((values - rings) * weights)[..., :2].sum(axis=2) @ (rays.directions[:, :, None] * rays.directions[:, None]).reshape(-1, 9), axis=1) * 4 / visible,
        notch=np.sqrt((np.minimum(stretch - (stretch @ rays.shares)[:, None], 0) ** 4 * rim).sum(axis=1) / shown) ** 0.5,
        pairs=pairs[covered > 0],
        covered=(covered / visible[pairs[:, 0]])[covered > 0],
    )


def choose(t: dict, p: Prices):
    radii, size = t["radii"], np.log(t["radii"])
    volume = radii ** t["d"] * t["visible"]
    flaws = p.gaps * t["gaps"] + p.rough * t["rough"] + p.long * t["long"] ** 2 + p.uneven * t["uneven"]
    flaws += p.dim * np.maximum(-np.log(t["level"]), 0) + p.large * np.maximum(size - np.log(p.norm), 0) ** 2 + p.hollow * t["hollow"]
    flaws += p.lobes * t["lobes"] + p.notch * t["notch"] + p.context * t["joint"]
    strength = np.minimum(t["level"], 1)
    evidence = p.edge * (t["support"] - p.outline) * radii ** (p.power * (t["d"] - 1)) * t["shown"] + p.matter * volume * strength
    worth = evidence * np.exp(-flaws) - (p.cell + p.small * np.minimum(size, 0) ** 2) * (1 - p.cut * (1 - t["visible"]))
    worth[t["level"] * np.maximum(radii / (2 * t["blur"]), 1) ** (t["d"] / 2) * np.sqrt(t["visible"]) < 8 * t["noise"]] = -1
    small = t["pairs"][:, 0]
    clashes = t["covered"] * (p.clash * volume[small] + p.nested * t["covered"] * radii[small] ** (t["d"] - 1))
    chosen = select(worth, t["pairs"], clashes)
    return chosen, t["centres"][chosen]


@kernel
def _covered(
    pool: Sketches, rays: Rays, points: np.ndarray, weights: np.ndarray, pairs: np.ndarray, covered: np.ndarray
) -> None:
    """For each pair, add up the weights of the first's points that lie inside the second."""
    for n in range(len(pairs)):
        a, b = pairs[n, 0], pairs[n, 1]
        centre, inverse, total = pool.centre[b], pool.inverse[b], 0.0
        for k in range(points.shape[1]):
            for j in range(points.shape[2]):
                z, y, x = points[a, k, j, 0] - centre[0], points[a, k, j, 1] - centre[1], points[a, k, j, 2] - centre[2]
                z, y, x = mapped(inverse, z, y, x)
                total += weights[a, k, j] * (
                    z * z + y * y + x * x < pool.reach[b, nearest_ray(rays.table, z, y, x)] ** 2
                )
        covered[n] = total
