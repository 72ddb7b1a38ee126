"""A case of balls on oblique, anisotropic voxels, whose measures have closed forms."""

import numpy as np
from scipy.spatial.transform import Rotation

import napari_kconvex as kc

SHAPE, SPACING = (44, 100, 150), np.array([2.0, 0.9, 0.7])
OBLIQUE = Rotation.from_euler("xyz", [12, -9, 25], degrees=True).as_matrix()
PLACES = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING
# Centres in mm along the array's axes, radii, and brightness.
BALLS = {
    "liver": ((43.3, 44.1, 42.2), 38, 100),
    "tumour": ((40.7, 50.2, 61.9), 10, 40),
    "cyst": ((50.4, 36.3, 24.1), 7, 5),
    "spleen": ((43.0, 45.0, 93.0), 9, 120),
}
CENTRE = np.array(BALLS["liver"][0])


def ball(name):
    centre, radius, _ = BALLS[name]
    return np.linalg.norm(PLACES - centre, axis=-1) < radius


def case(scan=None):
    """Return a session whose liver has two overlapping parts and two lesions, and is the current object."""
    image = np.full(SHAPE, -100, np.int16)
    for name, (_, _, value) in BALLS.items():
        image[ball(name)] = value
    geometry = kc.Geometry(tuple(SPACING.tolist()), "mm", (5.0, -7.0, 30.0), tuple(OBLIQUE.ravel().tolist()))
    session = kc.Session(scan or kc.Scan(image, geometry), name="liver")
    session.paint(ball("liver") & (PLACES[..., 1] < 50), 1)
    session.paint(ball("liver") & (PLACES[..., 1] > 40), 2)
    for name in ("tumour", "cyst", "spleen"):
        session.new_object(name)
        session.paint(ball(name))
        session.set_parent(None if name == "spleen" else "liver")
    session.open_object("liver")
    return session
