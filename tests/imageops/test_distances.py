import itertools

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy import sparse
from scipy.ndimage import distance_transform_edt

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import depth_in, nearest_point
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance


@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 12, 9), (7, 8, 9)])
@pytest.mark.parametrize("count", [1, 12])
def test_distances_to_points_equal_scipys(shape, count):
    rng, spacing = np.random.default_rng(0), (2.5, 1.0, 0.7)
    points = rng.integers(0, shape, (count, 3))
    expected = ndi.distance_transform_edt(~boxes.marked(points, boxes.whole(shape)), spacing)
    box = (slice(0, shape[0]), slice(0, shape[1]), slice(3, 7))
    distance, rows = nearest_point(points, box, spacing)
    assert distance == pytest.approx(expected[box], rel=1e-5)
    voxels = np.moveaxis(np.mgrid[box], 0, -1)
    assert np.linalg.norm((points[rows] - voxels) * spacing, axis=-1) == pytest.approx(distance, rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 9, 10), (4, 5, 6)])
def test_geodesic_distances_equal_dijkstras(shape):
    rng, spacing = np.random.default_rng(1), (0.5, 0.2, 0.3)
    values, path_cost = rng.normal(size=(2, *shape)).astype(np.float32), rng.random(shape, np.float32)
    voxels = list(np.ndindex(shape))
    costs = np.zeros((len(voxels),) * 2)
    for (i, p), (j, q) in itertools.permutations(enumerate(voxels), 2):
        if np.abs(np.subtract(p, q)).max() == 1:
            length = np.linalg.norm(np.subtract(p, q) * spacing)
            costs[i, j] = np.hypot(length, np.linalg.norm(values[:, *p] - values[:, *q])) + length * path_cost[q]
    start = np.full(shape, FAR)
    start.flat[17] = 0
    expected = sparse.csgraph.dijkstra(costs, indices=17)
    assert geodesic_distance(start, values, spacing, path_cost, rounds=20).ravel() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("spacing", [(0.3, 0.7), (2.5, 1.0, 1.1)])
def test_depth_is_the_distance_transform(spacing):
    mask = np.random.default_rng(0).random((9, 30, 21)[-len(spacing) :]) > 0.02
    np.testing.assert_allclose(depth_in(mask, spacing), distance_transform_edt(mask, spacing), rtol=1e-6)
