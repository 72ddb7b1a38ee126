"""Finding cells without clicks: sketch many candidates, give each a worth and a cost, and choose the best set."""

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.models.cells.detection.proposals import proposals
from napari_kconvex.models.cells.detection.scoring import appraise, clashes, worth
from napari_kconvex.models.cells.detection.selection import select
from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.models.cells.nuclei import FAINT_SPOT, nuclear_spots, onto_nuclei
from napari_kconvex.models.cells.polygons.fit import refined
from napari_kconvex.models.cells.polygons.polygon import Pins, Sketches, balls, rays_of
from napari_kconvex.models.cells.weights import candidate_model
from napari_kconvex.progress import Progress, silent, within


def detect(density: Density, progress: Progress) -> np.ndarray:
    """Return a pixel, (z, y, x), in each cell."""
    if density.nucleated:
        places = density.places(nuclear_spots(density.values[..., 0], density.scale, FAINT_SPOT))
        # The middle of a grid cell may lie between two pixels; the nucleus's own middle says which is nearer.
        places = onto_nuclei(density, places) if len(places) else places
    else:
        places = chosen(density, *proposals(density), progress)[0]
    return np.rint(places / density.pixel).astype(np.int64)


def chosen(
    density: Density, places: np.ndarray, radii: np.ndarray, progress: Progress = silent
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and radii of the best set of cells that the proposals lead to."""
    if not len(places):
        return places, radii
    pool = _candidates(density, balls(density, places, radii), progress)
    traits = appraise(density, pool)
    kept = select(worth(traits), *clashes(traits, pool, rays_of(density)))
    return traits.centre[kept], traits.radius[kept]


def _candidates(density: Density, pool: Sketches, progress: Progress) -> Sketches:
    """Sketch each proposal alone. Those that come to the same place and size go on as one."""
    rays = rays_of(density)
    for start in (0, 0.5):
        centres, _, radii = pool.moments(rays)
        doubles = KDTree(np.c_[centres, 0.8 * np.log(radii)]).query_pairs(0.15, output_type="ndarray")[:, 1]
        pool = pool.take(np.setdiff1d(np.arange(len(radii)), doubles))
        pins, model = Pins.none(len(pool.centre)), candidate_model(rays.ndim)
        pool = refined(density, pool, pins, model, 2, alone=True, progress=within(progress, start, start + 0.5))
    return pool
