"""Finding cells without clicks: fit a polygon to each of many candidates, score them, and select the best set."""

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.models.cells.detection.proposals import proposals
from napari_kconvex.models.cells.detection.scoring import measure_features, overlap_penalties, score
from napari_kconvex.models.cells.detection.selection import select
from napari_kconvex.models.cells.normalise import NormalisedImage
from napari_kconvex.models.cells.nuclei import FAINT_SPOT, nuclear_spots, onto_nuclei
from napari_kconvex.models.cells.polygons.fit import fit_polygons
from napari_kconvex.models.cells.polygons.polygon import HardPoints, Polygons, balls, rays_of
from napari_kconvex.models.cells.weights import DETECTION, candidate_weights
from napari_kconvex.progress import Progress, silent, within

ROUNDS = 4


def detect(image: NormalisedImage, progress: Progress) -> np.ndarray:
    """Return a pixel, (z, y, x), in each cell."""
    if image.nucleated:
        positions = image.positions(nuclear_spots(image.values[..., 0], image.scale, FAINT_SPOT))
        # The middle of a voxel may lie between two pixels; the nucleus's own middle says which is nearer.
        positions = onto_nuclei(image, positions) if len(positions) else positions
    else:
        positions = select_cells(image, *proposals(image), progress)[0]
    return np.rint(positions / image.pixel).astype(np.int64)


def select_cells(
    image: NormalisedImage, positions: np.ndarray, radii: np.ndarray, progress: Progress = silent
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and radii of the best set of cells that the proposals lead to."""
    if not len(positions):
        return positions, radii
    candidates = _candidates(image, balls(image, positions, radii), progress)
    features = measure_features(image, candidates)
    kept = select(score(features, DETECTION), *overlap_penalties(features, candidates, rays_of(image), DETECTION))
    return features.centre[kept], features.radius[kept]


def _candidates(image: NormalisedImage, candidates: Polygons, progress: Progress) -> Polygons:
    """Return each proposal's polygon, fitted alone. Those that reach the same position and size are merged."""
    rays = rays_of(image)
    for done in range(ROUNDS):
        centres, _, radii = candidates.moments(rays)
        doubles = KDTree(np.c_[centres, 0.8 * np.log(radii)]).query_pairs(0.15, output_type="ndarray")[:, 1]
        candidates = candidates.take(np.bincount(doubles, minlength=len(radii)) == 0)
        points, weights = HardPoints.none(len(candidates.centre)), candidate_weights(rays.ndim)
        share = within(progress, done / ROUNDS, (done + 1) / ROUNDS)
        candidates = fit_polygons(image, candidates, points, weights, 1, alone=True, progress=share)
    return candidates
