import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.ndimage import maximum_filter

from napari_kconvex.imageops.filters import LEAK, diffused, sharpened
from napari_kconvex.imageops.morphology import dilated


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_diffusion_along_a_line_solves_the_implicit_equation(axis):
    values, guide = np.random.default_rng(0).normal(size=(2, 12)).astype(np.float32)
    links = 3.0**2 * (LEAK + 1 / (1 + (np.diff(guide) / 0.8) ** 2) ** 2)
    differences = np.diff(np.eye(12), axis=0)
    expected = np.linalg.solve(np.eye(12) + differences.T @ np.diag(links) @ differences, values)
    shape = (1, *np.roll([12, 1, 1], axis))
    assert diffused(values.reshape(shape), guide.reshape(shape), 0.8, (3, 3, 3)).ravel() == pytest.approx(
        expected, abs=1e-4
    )


def test_diffusion_keeps_the_total_and_an_edge_and_removes_noise():
    step = np.zeros((1, 10, 12, 14), np.float32)
    step[..., 7:] = 20
    noisy = step + np.random.default_rng(1).normal(size=step.shape).astype(np.float32)
    denoised = diffused(noisy, noisy, 2.5, (2, 2, 2), rounds=2)
    assert denoised.sum() == pytest.approx(noisy.sum(), rel=1e-5)
    assert np.abs(denoised - step).max() < 1.5 and (denoised - step).std() < 0.3


def test_sharpening_picks_the_nearer_extreme_of_the_neighbours_along_the_axes():
    values = np.random.default_rng(2).normal(size=(2, 5, 6, 7)).astype(np.float32)
    cross = np.zeros((1, 3, 5, 7), bool)
    cross[0, :, 2, 3] = cross[0, 1, :, 3] = cross[0, 1, 2, :] = True
    low, high = (pick(values, footprint=cross, mode="nearest") for pick in (ndi.minimum_filter, ndi.maximum_filter))
    assert np.array_equal(sharpened(values, (1, 2, 3)), np.where(high - values < values - low, high, low))


@pytest.mark.parametrize("seed", range(30))
def test_dilation_is_a_maximum_filter(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, 1 + seed % 4)
    values, reach = rng.random(shape[::-1], np.float32).T, rng.integers(0, 10, len(shape))
    for each in (values, values > 0.9):
        grown = dilated(each, reach)
        assert np.array_equal(grown, maximum_filter(each, 2 * reach + 1, mode="nearest"))
        assert grown.dtype == each.dtype and not np.shares_memory(grown, each)
