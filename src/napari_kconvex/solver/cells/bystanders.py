"""Cells that nobody clicked. They are sketched along with their clicked neighbours, which then do not swallow them."""

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.nuclei import nuclear_spots
from napari_kconvex.solver.cells.proposals import widest_balls

REACH = 3.0
"""Cells whose centres are more radii apart than this do not matter to each other."""
B = dict(contrast=0.7, apart=0.55, height=0.7, depth=0.35, gap=1.5, least=1.1)


def bystanders(density: Density, moving: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and radii of cells near the places `moving` that are at none of the places `known`."""
    density = density.around(moving, REACH + 1.5)
    if density.nucleated:
        places = (nuclear_spots(density.values[..., 0], density.scale, B["contrast"]) - density.shift) / density.scale
        radii, own = np.full(len(places), 0.9), B["apart"]
    else:
        places, radii = widest_balls(density, B["height"], B["depth"])
        own = np.maximum(B["gap"] * radii, B["least"])
    unclicked = (KDTree(known).query(places)[0] > own) & (KDTree(moving).query(places)[0] < REACH)
    places, radii = places[unclicked], radii[unclicked]
    pairs = KDTree(places).query_pairs(0.5, output_type="ndarray")
    doubles = np.where(radii[pairs[:, 0]] < radii[pairs[:, 1]], pairs[:, 0], pairs[:, 1])
    return np.delete(places, doubles, axis=0), np.delete(radii, doubles)
