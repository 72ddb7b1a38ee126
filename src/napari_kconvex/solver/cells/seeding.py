"""Sketching cells from their seeds, among background seeds and cells that are already outlined."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.progress import Progress
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cells.bystanders import bystanders
from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.nuclei import onto_nuclei
from napari_kconvex.solver.cells.sketch import Model, Pins, Sketches, balls, rays_of, refined
from napari_kconvex.solver.grids import eroded

ROUNDS = 5
MODEL = [
    Model(
        edge=3.321,
        slope=2.972,
        texture=0.52,
        aslant=0.98,
        claimed=0.94,
        crossing=-1.08,
        unseen=0.3,
        threshold=0.35,
        own_level=0.7,
        softness=0.101,
        matter=1.492,
        empty=5.967,
        shared=-2.6,
        nearer=0.5,
        deep=0.5,
        stacked=3,
        stack_level=0.5,
        size=0.1,
        typical=1.0,
        oval=-0.6,
        centred=0.9,
        stiffness=0.67,
        rounding=0.04,
        tether=0.3,
        vague=1.492,
        ends=0.0,
    ),
    Model(
        edge=3.897,
        slope=0.97,
        texture=1.48,
        aslant=0.02,
        claimed=0.991,
        crossing=-2.84,
        unseen=0.14,
        threshold=0.158,
        own_level=0.94,
        softness=0.244,
        matter=1.492,
        empty=44.091,
        shared=0.0,
        nearer=0.5,
        deep=0.5,
        stacked=-1.1,
        stack_level=0.26,
        size=0.74,
        typical=1.0,
        oval=1.0,
        centred=0.3,
        stiffness=0.67,
        rounding=0.36,
        tether=0.167,
        vague=0.615,
        ends=0.24,
    ),
]
MODEL.append(MODEL[0])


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
    still = traced(density, fixed)
    strangers = bystanders(density, centres, np.r_[centres, still.centre, places[inside]])
    start = balls(density, np.r_[centres, strangers[0]], np.r_[radii, strangers[1]])
    order = np.argsort(owners, kind="stable")
    pins = Pins(places[order], inside[order], np.searchsorted(owners[order], np.arange(len(start.centre) + 1)))
    start = Sketches(*map(np.concatenate, zip(start, still, strict=True)))
    model = MODEL[1 if density.nucleated else 0 if ndim == 2 else -1]
    return refined(density, start, pins, model, ROUNDS, progress=progress).take(np.arange(len(seeds)))


def traced(density: Density, cells: Sequence[tuple[Box, np.ndarray]]) -> Sketches:
    """Return the sketches of cells that have masks."""
    bodies = [(np.argwhere(patch) + boxes.corner(box)) * density.pixel for box, patch in cells]
    bodies = [pixels[:: len(pixels) // 2000 + 1] for pixels in bodies]
    sketches = balls(density, np.array([body.mean(axis=0) for body in bodies]).reshape(-1, 3), np.ones(len(bodies)))
    directions = rays_of(density).directions
    for body, centre, reach in zip(bodies, sketches.centre, sketches.reach, strict=True):
        # The hull's reach along each ray: the nearest of its supporting planes.
        planes = ((body - centre) @ directions.T).max(axis=0) + density.pixel.min() / 2
        reach[:] = (planes / np.maximum(directions @ directions.T, 1e-3)).min(axis=1)
    sketches.doubt[:] = 0.05
    return sketches
