"""How far the priors on a grid are from their exact geometry."""

import numpy as np
from scipy.spatial import ConvexHull

from napari_kconvex.imageops import boxes
from napari_kconvex.solver.priors import prior_class
from napari_kconvex.solver.priors.convex import filled

GRIDS = {
    "2D": ((1, 131, 131), (1.0, 1.0, 1.0)),
    "2D, pixels 2:1": ((1, 67, 131), (1.0, 2.0, 1.0)),
    "3D": ((67, 67, 67), (1.0, 1.0, 1.0)),
    "3D, voxels 3:1:1": ((23, 67, 67), (3.0, 1.0, 1.0)),
}


def edges_on(prior, shape, pixel=(1.0, 1.0, 1.0)):
    return prior.pixel_constraints(boxes.whole(shape), pixel)


def forced_by(edges, pixel):
    mask = np.zeros(edges.edge_bits.shape, bool)
    mask[tuple(pixel)] = True
    return edges.closure(mask)


def directions(shape, count):
    vectors = np.random.default_rng(0).normal(size=(count, 3)) * (np.array(shape) > 1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def probes(shape, pixel, count, name="hedgehog", **prior):
    """Yield what a pixel forces, its place, and every pixel's place. It lies 60 (2D) or 30 (3D) from a central seed."""
    centre = np.array(shape) // 2
    edges = edges_on(prior_class(name)(centre[None], **prior), shape, pixel)
    places = (np.moveaxis(np.indices(shape), 0, -1) - centre) * pixel
    for direction in directions(shape, count):
        probe = centre + np.rint(direction * (60 if shape[0] == 1 else 30) / pixel).astype(int)
        yield forced_by(edges, probe), places[tuple(probe)], places


def hedgehog_errors(shape, pixel, theta, count=40, **prior):
    """Return, for each direction, the share of the exact region that is forced, and how far the excess reaches.

    An outline whose normal is theta off the radius is a logarithmic spiral: r = R exp(-angle tan(theta)).
    """
    shares, beyond = [], []
    for forced, probe, places in probes(shape, pixel, count, theta=theta, **prior):
        radii, reach = np.linalg.norm(places, axis=-1), np.linalg.norm(probe)
        angles = np.arccos(np.clip(places @ probe / np.maximum(radii * reach, 1e-9), -1, 1))
        spiral = reach * np.exp(-angles * np.tan(np.radians(theta)))
        exact = radii <= spiral
        shares.append((forced & exact).sum() / exact.sum())
        beyond.append((radii - spiral)[forced].max() * np.cos(np.radians(theta)) / max(pixel))
    return np.array(shares), np.array(beyond)


def star_error(shape, pixel, count=100, **prior):
    """Return the greatest distance, in pixels, of a forced pixel from the straight line to the seed."""
    worst = 0
    for forced, probe, places in probes(shape, pixel, count, **(prior or {"name": "star"})):
        line, path = probe / pixel, places[forced] / pixel
        assert len(path) > np.abs(line).max()
        worst = max(worst, np.linalg.norm(np.cross(path, line), axis=1).max() / np.linalg.norm(line))
    return worst


def hull_shortfall(shape, pixel, count=20):
    """Return, for two touching balls in each direction, the share of their hull that a convex part may leave out."""
    radius, shares = shape[2] / 4.4, []
    places = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * pixel
    for direction in directions(shape, count):
        balls = [np.linalg.norm(places + way * radius * direction, axis=-1) <= radius for way in (1, -1)]
        mask = filled(balls[0] | balls[1])
        flat = mask.squeeze()
        faces = ConvexHull(np.argwhere(flat)).equations
        rest = np.argwhere(~flat)
        for face in faces:
            rest = rest[rest @ face[:-1] + face[-1] < 1e-9]
        shares.append(len(rest) / (len(rest) + flat.sum()))
    return np.array(shares)
