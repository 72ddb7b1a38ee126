"""How the axes of an array lie in the patient."""

import numpy as np

from napari_kconvex.scan import Geometry


def patient_axes(geometry: Geometry) -> tuple[list[int], list[bool]]:
    """Return the axes of a volume that run most nearly from head to foot, front to back and right to left.

    The second list says whether each runs backwards. Without a direction in the header, they are z, y and x.
    """
    order, backwards = [0, 1, 2], [False] * 3
    if len(geometry.direction or ()) == 9:
        towards = np.reshape(geometry.direction or (), (3, 3))[::-1, ::-1] * [[-1], [1], [1]]
        free = [0, 1, 2]
        for n, way in enumerate(towards):
            order[n] = free.pop(int(np.abs(way[free]).argmax()))
            backwards[n] = bool(way[order[n]] < 0)
    return order, backwards


def pixel_steps(geometry: Geometry) -> np.ndarray:
    """Return the physical step along each array axis, as rows. In a tilted stack they are not at right angles."""
    if len(geometry.spacing) == 3 and len(geometry.direction or ()) == 9:
        return np.reshape(geometry.direction or (), (3, 3)).T[::-1] * np.array(geometry.spacing)[:, None]
    return np.diag(geometry.spacing)
