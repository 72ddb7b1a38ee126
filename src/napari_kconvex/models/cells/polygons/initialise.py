"""The first polygons of seeded cells, among background seeds, finished cells and cells that nobody clicked."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.morphology import eroded
from napari_kconvex.models.cells.calibration.subsample import thinned
from napari_kconvex.models.cells.detection.detect import select_cells
from napari_kconvex.models.cells.detection.proposals import proposals, widest_balls
from napari_kconvex.models.cells.normalise import NormalisedImage
from napari_kconvex.models.cells.nuclei import CLEAR_SPOT, nuclear_spots, onto_nuclei
from napari_kconvex.models.cells.polygons.fit import fit_polygons
from napari_kconvex.models.cells.polygons.polygon import HardPoints, Polygons, balls, rays_of
from napari_kconvex.models.cells.weights import ray_weights
from napari_kconvex.progress import Progress

ROUNDS = 5


def fit_from_seeds(
    image: NormalisedImage,
    seeds: Sequence[np.ndarray],
    fixed: Sequence[tuple[Box, np.ndarray]],
    forbidden: np.ndarray | None,
    progress: Progress,
) -> Polygons:
    """Return a polygon for each array of seed pixels."""
    counts = np.array([len(own) for own in seeds])
    positions, owners = np.concatenate(seeds) * image.pixel, np.repeat(np.arange(len(seeds)), counts)
    starts = np.cumsum(counts) - counts
    centres = np.add.reduceat(positions, starts) / counts[:, None]
    radii = np.maximum(0.8 * np.maximum.reduceat(np.linalg.norm(positions - centres[owners], axis=1), starts), 0.9)
    if image.nucleated:
        # The first step may see only the near side of a nucleus.
        centres = np.where(counts[:, None] == 1, onto_nuclei(image, onto_nuclei(image, centres)), centres)
    still = _traced(image, fixed)
    unseeded, sizes = unseeded_neighbours(image, centres, np.r_[centres, still.centre, positions])
    moving = balls(image, np.r_[centres, unseeded], np.r_[radii, sizes])
    if forbidden is not None:
        fence = np.argwhere(forbidden > eroded(forbidden)) * image.pixel
        near = KDTree(fence).query_ball_point(centres, 2.2 * radii)
        owners = np.r_[owners, np.repeat(np.arange(len(seeds)), [len(rows) for rows in near])]
        positions = np.r_[positions, fence[np.concatenate(list(near)).astype(int)]]
    order = np.argsort(owners, kind="stable")
    points = HardPoints(
        positions[order], order < counts.sum(), np.searchsorted(owners[order], np.arange(len(moving.centre) + 1))
    )
    start = Polygons(*map(np.concatenate, zip(moving, still, strict=True)))
    weights = ray_weights(rays_of(image).ndim, image.nucleated)
    return fit_polygons(image, start, points, weights, ROUNDS, progress=progress).take(np.arange(len(seeds)))


def _traced(image: NormalisedImage, cells: Sequence[tuple[Box, np.ndarray]]) -> Polygons:
    """Return the polygons of cells that have masks: their convex hulls."""
    bodies = [
        (np.stack(np.unravel_index(thinned(np.flatnonzero(patch), 2000), patch.shape), 1) + boxes.corner(box))
        * image.pixel
        for box, patch in cells
    ]
    polygons = balls(image, np.reshape([body.mean(axis=0) for body in bodies], (-1, 3)), np.ones(len(bodies)))
    directions = rays_of(image).directions
    cosines = np.maximum(directions @ directions.T, 1e-3)
    for i, body in enumerate(bodies):
        planes = ((body - polygons.centre[i]) @ directions.T).max(axis=0) + image.pixel.min() / 2
        polygons.lengths[i], polygons.level[i] = (planes / cosines).min(axis=1), np.quantile(image.at(body), 0.4)
    polygons.iqr[:] = 0.05
    return polygons


NEIGHBOURHOOD = 3.0
"""Cells whose centres are more radii apart than this do not matter to each other."""
FEW_CELLS = 3
"""Round this many cells a full search is quick. Round more, only what bulges out of the foreground is found."""


def unseeded_neighbours(image: NormalisedImage, moving: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and radii of cells near the positions `moving` that are at none of the positions `known`.

    They are fitted along with their clicked neighbours, which then do not swallow them.
    """
    whole, image = image, image.around(moving, NEIGHBOURHOOD + 1.5)
    if image.nucleated:
        positions = image.positions(nuclear_spots(image.values[..., 0], image.scale, CLEAR_SPOT))
        radii, apart = np.full(len(positions), 0.9), np.full(len(positions), 0.55)
    elif len(moving) <= FEW_CELLS and rays_of(image).ndim == 2:
        positions, radii = proposals(image)
        near = KDTree(moving).query(positions)[0] < 2.2
        positions, radii = select_cells(whole, positions[near], radii[near])
        apart = np.maximum(radii, 0.5)
    else:
        positions, radii = widest_balls(image, 0.35)
        apart = np.maximum(1.5 * radii, 1.1)
    unclicked = (KDTree(known).query(positions)[0] > apart) & (KDTree(moving).query(positions)[0] < NEIGHBOURHOOD)
    positions, radii = positions[unclicked], radii[unclicked]
    a, b = KDTree(positions).query_pairs(0.5, output_type="ndarray").T
    doubles = np.where(radii[a] < radii[b], a, b)
    return np.delete(positions, doubles, axis=0), np.delete(radii, doubles)
