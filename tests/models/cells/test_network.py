import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex.models.cells.network.gradients import Pass, from_graph
from napari_kconvex.models.cells.network.maps import GRAPH, WEIGHTS, shipped
from napari_kconvex.models.cells.network.territories import cores, territories, to_outline

BANDS = np.random.default_rng(0).normal(size=(2, 32, 48, 5)).astype(np.float32)


def test_the_network_in_numpy_is_the_one_that_onnxruntime_runs():
    plain = Pass(from_graph(shipped().weights)).maps(BANDS)[0]
    np.testing.assert_allclose(plain.transpose(0, 3, 1, 2), shipped()(BANDS.transpose(0, 3, 1, 2)), atol=1e-3)
    assert GRAPH.stat().st_size + WEIGHTS.stat().st_size < 2e6


@pytest.mark.parametrize("name", ["down.0.0.weight", "down.2.0.weight", "down.3.3.first.weight", "narrow.1.bias"])
def test_gradients_agree_with_finite_differences(name):
    weights = from_graph(shipped().weights)
    one = Pass(weights)
    maps, backward = one.maps(BANDS)
    backward(maps)
    slope = np.linalg.norm(one.gradients[name])
    ends = (Pass(weights | {name: weights[name] + h * one.gradients[name] / slope}) for h in (1e-3, -1e-3))
    after, before = (np.square(each.maps(BANDS)[0], dtype=float).sum() / 2 for each in ends)
    assert (after - before) / 2e-3 == pytest.approx(slope, rel=0.03)


def test_hills_are_one_core_unless_a_low_saddle_parts_them():
    depth = np.array([[[0, 0.9, 0.8, 1, 0.2, 0.7, 0, 0.3, 0]]], np.float32)
    assert cores(depth, 0.45, 0.6, 0.6).ravel().tolist() == [0, 1, 1, 1, 0, 2, 0, 0, 0]


def test_a_shared_pixel_has_two_owners_and_a_wall_none():
    markers, cost = np.array([[[1, 0, 0, 0, 0, 2, 0, 0]]]), np.array([[[1, 1, 1, 1, 1, 1, np.inf, 1]]], np.float32)
    owners = territories(markers, cost, np.isin(np.arange(8), (2, 3))[None, None], (1.0, 1.0, 1.0))
    assert owners.reshape(2, -1).tolist() == [[1, 1, 1, 2, 2, 2, 0, 0], [0, 0, 2, 1, 0, 0, 0, 0]]


def test_the_distance_to_the_outline_is_nearly_euclidean():
    mask = np.hypot(*(np.indices((41, 41)) - 20)) < 17
    np.testing.assert_allclose(
        to_outline(mask[None])[0][mask], ndimage.distance_transform_edt(mask)[mask] - 0.5, atol=0.8
    )
