"""Cells that nobody clicked. They are sketched along with their clicked neighbours, which then do not swallow them."""

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.detection import chosen
from napari_kconvex.solver.cells.nuclei import CLEAR_SPOT, nuclear_spots
from napari_kconvex.solver.cells.proposals import proposals, widest_balls
from napari_kconvex.solver.cells.sketch import rays_of

REACH = 3.0
"""Cells whose centres are more radii apart than this do not matter to each other."""
FEW = 3
"""Round this many cells a full search is quick. Round more, only what bulges out of the foreground is found."""


def bystanders(density: Density, moving: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and radii of cells near the places `moving` that are at none of the places `known`."""
    whole, density = density, density.around(moving, REACH + 1.5)
    if density.nucleated:
        places = density.places(nuclear_spots(density.values[..., 0], density.scale, CLEAR_SPOT))
        radii, apart = np.full(len(places), 0.9), np.full(len(places), 0.55)
    elif len(moving) <= FEW and rays_of(density).ndim == 2:
        places, radii = proposals(density)
        near = KDTree(moving).query(places)[0] < 2.2
        places, radii = chosen(whole, places[near], radii[near])
        apart = np.maximum(radii, 0.5)
    else:
        places, radii = widest_balls(density, 0.35)
        apart = np.maximum(1.5 * radii, 1.1)
    unclicked = (KDTree(known).query(places)[0] > apart) & (KDTree(moving).query(places)[0] < REACH)
    places, radii = places[unclicked], radii[unclicked]
    a, b = KDTree(places).query_pairs(0.5, output_type="ndarray").T
    doubles = np.where(radii[a] < radii[b], a, b)
    return np.delete(places, doubles, axis=0), np.delete(radii, doubles)
