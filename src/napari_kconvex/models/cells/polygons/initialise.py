"""Sketching cells from their seeds, among background seeds and cells that are already outlined."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.morphology import eroded
from napari_kconvex.models.cells.calibration.subsample import thinned
from napari_kconvex.models.cells.detection.detect import chosen
from napari_kconvex.models.cells.detection.proposals import proposals, widest_balls
from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.models.cells.nuclei import CLEAR_SPOT, nuclear_spots, onto_nuclei
from napari_kconvex.models.cells.polygons.fit import refined
from napari_kconvex.models.cells.polygons.polygon import Pins, Sketches, balls, rays_of
from napari_kconvex.models.cells.weights import model_for
from napari_kconvex.progress import Progress

ROUNDS = 5


def sketched(
    density: Density,
    seeds: Sequence[np.ndarray],
    fixed: Sequence[tuple[Box, np.ndarray]],
    forbidden: np.ndarray | None,
    progress: Progress,
) -> Sketches:
    """Return a sketch for each array of seed pixels."""
    counts = np.array([len(points) for points in seeds])
    places, owners = np.concatenate(seeds) * density.pixel, np.repeat(np.arange(len(seeds)), counts)
    starts = np.cumsum(counts) - counts
    centres = np.add.reduceat(places, starts) / counts[:, None]
    radii = np.maximum(0.8 * np.maximum.reduceat(np.linalg.norm(places - centres[owners], axis=1), starts), 0.9)
    if density.nucleated:
        # The first step may see only the near side of a nucleus.
        centres = np.where(counts[:, None] == 1, onto_nuclei(density, onto_nuclei(density, centres)), centres)
    still = _traced(density, fixed)
    strangers, sizes = bystanders(density, centres, np.r_[centres, still.centre, places])
    moving = balls(density, np.r_[centres, strangers], np.r_[radii, sizes])
    if forbidden is not None:
        fence = np.argwhere(forbidden > eroded(forbidden)) * density.pixel
        near = KDTree(fence).query_ball_point(centres, 2.2 * radii)
        owners = np.r_[owners, np.repeat(np.arange(len(seeds)), [len(rows) for rows in near])]
        places = np.r_[places, fence[np.concatenate(list(near)).astype(int)]]
    order = np.argsort(owners, kind="stable")
    pins = Pins(places[order], order < counts.sum(), np.searchsorted(owners[order], np.arange(len(moving.centre) + 1)))
    start = Sketches(*map(np.concatenate, zip(moving, still, strict=True)))
    model = model_for(rays_of(density).ndim, density.nucleated)
    return refined(density, start, pins, model, ROUNDS, progress=progress).take(np.arange(len(seeds)))


def _traced(density: Density, cells: Sequence[tuple[Box, np.ndarray]]) -> Sketches:
    """Return the sketches of cells that have masks: their convex hulls."""
    bodies = [
        (np.stack(np.unravel_index(thinned(np.flatnonzero(patch), 2000), patch.shape), 1) + boxes.corner(box))
        * density.pixel
        for box, patch in cells
    ]
    sketches = balls(density, np.reshape([body.mean(axis=0) for body in bodies], (-1, 3)), np.ones(len(bodies)))
    directions = rays_of(density).directions
    cosines = np.maximum(directions @ directions.T, 1e-3)
    for i, body in enumerate(bodies):
        planes = ((body - sketches.centre[i]) @ directions.T).max(axis=0) + density.pixel.min() / 2
        sketches.reach[i], sketches.level[i] = (planes / cosines).min(axis=1), np.quantile(density.at(body), 0.4)
    sketches.doubt[:] = 0.05
    return sketches


NEIGHBOURHOOD = 3.0
"""Cells whose centres are more radii apart than this do not matter to each other."""
FEW_CELLS = 3
"""Round this many cells a full search is quick. Round more, only what bulges out of the foreground is found."""


def bystanders(density: Density, moving: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and radii of cells near the places `moving` that are at none of the places `known`."""
    whole, density = density, density.around(moving, NEIGHBOURHOOD + 1.5)
    if density.nucleated:
        places = density.places(nuclear_spots(density.values[..., 0], density.scale, CLEAR_SPOT))
        radii, apart = np.full(len(places), 0.9), np.full(len(places), 0.55)
    elif len(moving) <= FEW_CELLS and rays_of(density).ndim == 2:
        places, radii = proposals(density)
        near = KDTree(moving).query(places)[0] < 2.2
        places, radii = chosen(whole, places[near], radii[near])
        apart = np.maximum(radii, 0.5)
    else:
        places, radii = widest_balls(density, 0.35)
        apart = np.maximum(1.5 * radii, 1.1)
    unclicked = (KDTree(known).query(places)[0] > apart) & (KDTree(moving).query(places)[0] < NEIGHBOURHOOD)
    places, radii = places[unclicked], radii[unclicked]
    a, b = KDTree(places).query_pairs(0.5, output_type="ndarray").T
    doubles = np.where(radii[a] < radii[b], a, b)
    return np.delete(places, doubles, axis=0), np.delete(radii, doubles)
