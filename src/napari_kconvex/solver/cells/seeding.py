"""Sketching cells from their seeds, among background seeds and cells that are already outlined."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.progress import Progress
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.sketch import Model, Pins, Sketches, balls, rays_of, refined
from napari_kconvex.solver.grids import eroded

ROUNDS = 5
MODEL = [
    Model(
        edge=3.5,
        slope=1.5,
        aslant=0.3,
        claimed=0.8,
        crossing=-0.5,
        softness=0.2,
        matter=1.5,
        empty=10,
        threshold=0.3,
        stacked=2,
        shared=-1,
        vague=0.5,
    )
]


def sketched(
    density: Density,
    seeds: Sequence[np.ndarray],
    fixed: Sequence[tuple[Box, np.ndarray]],
    forbidden: np.ndarray | None,
    progress: Progress,
) -> Sketches:
    """Return a sketch for each array of seed pixels."""
    pixel, ndim = density.pixel, rays_of(density).ndim
    counts = np.array([len(points) for points in seeds])
    places = np.concatenate(seeds) * pixel
    owners = np.repeat(np.arange(len(seeds)), counts)
    starts = np.cumsum(counts) - counts
    centres = np.add.reduceat(places, starts) / counts[:, None]
    farthest = np.maximum.reduceat(np.linalg.norm(places - centres[owners], axis=1), starts)
    radii = np.maximum(0.8 * farthest, 0.9)
    inside = np.ones(len(places), bool)
    if forbidden is not None and len(fence := np.argwhere(forbidden > eroded(forbidden)) * pixel):
        near = KDTree(fence).query_ball_point(centres, radii * (2.2 if ndim == 2 else 1.8))
        owners = np.r_[owners, np.repeat(np.arange(len(seeds)), [len(rows) for rows in near])]
        places = np.r_[places, fence[np.concatenate(list(near)).astype(int)]]
        inside = np.arange(len(places)) < len(inside)
    order = np.argsort(owners, kind="stable")
    pins = Pins(places[order], inside[order], np.searchsorted(owners[order], np.arange(len(seeds) + 1)))
    start = balls(density, centres, radii)
    if fixed:
        start = Sketches(*map(np.concatenate, zip(start, traced(density, fixed), strict=True)))
    return refined(density, start, pins, MODEL[0], ROUNDS, progress=progress).take(np.arange(len(seeds)))


def traced(density: Density, cells: Sequence[tuple[Box, np.ndarray]]) -> Sketches:
    """Return the sketches of cells that have masks."""
    bodies = [(np.argwhere(patch) + boxes.corner(box)) * density.pixel for box, patch in cells]
    bodies = [pixels[:: len(pixels) // 2000 + 1] for pixels in bodies]
    sketches = balls(density, np.array([body.mean(axis=0) for body in bodies]), np.ones(len(bodies)))
    directions = rays_of(density).directions
    for body, centre, reach in zip(bodies, sketches.centre, sketches.reach, strict=True):
        # The hull's reach along each ray: the nearest of its supporting planes.
        planes = ((body - centre) @ directions.T).max(axis=0) + density.pixel.min() / 2
        reach[:] = (planes / np.maximum(directions @ directions.T, 1e-3)).min(axis=1)
    sketches.doubt[:] = 0.05
    return sketches
