import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.imageops.neighbours import flat_offsets, neighbour_steps, surface_weights

NATIVE = Grid.native(boxes.whole((8, 12, 18)), (3.0, 1.5, 1.0))


def test_larger_cells_hold_the_mean_of_their_pixels():
    values = np.random.default_rng(0).random(NATIVE.shape)
    expected = values.reshape(8, 6, 2, 6, 3).mean(axis=(2, 4))
    assert resample(values, NATIVE, NATIVE.coarsened(3)) == pytest.approx(expected, abs=1e-6)


def test_smaller_cells_interpolate_linearly():
    coarse = NATIVE.coarsened(3)
    values = np.random.default_rng(1).random(coarse.shape)
    expected = ndi.zoom(values, (1, 2, 3), order=1, mode="nearest", grid_mode=True)
    assert resample(values, coarse, NATIVE) == pytest.approx(expected, abs=1e-6)


def test_a_flipped_image_gives_the_flipped_cells():
    values, grid = np.random.default_rng(2).random(NATIVE.shape), NATIVE.coarsened(4.3)
    assert resample(np.flip(values), NATIVE, grid, 2) == pytest.approx(
        np.flip(resample(values, NATIVE, grid, 2)), abs=1e-6
    )


@pytest.mark.parametrize("reach", [(0, 1, 2), (5, 3, 30)])
def test_dilation_and_erosion_equal_scipys(reach):
    mask, size = np.random.default_rng(3).random((8, 20, 70)) < 0.003, 2 * np.array(reach) + 1
    assert np.array_equal(dilated(mask, reach), ndi.maximum_filter(mask, size, mode="nearest"))
    assert np.array_equal(eroded(~mask, reach), ndi.minimum_filter(~mask, size, mode="nearest"))


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 1.0), (3.0, 0.8, 0.8)])
def test_the_cut_edges_of_a_ball_add_up_to_its_area(spacing):
    shape = tuple(int(60 / step) for step in spacing)
    ball = (np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) * spacing - 30, axis=-1) < 22).ravel()
    cuts = [(ball > np.roll(ball, offset)).sum() for offset in flat_offsets(neighbour_steps(shape), shape)]
    assert surface_weights(shape, spacing) @ cuts == pytest.approx(4 * np.pi * 22**2, rel=0.02)
