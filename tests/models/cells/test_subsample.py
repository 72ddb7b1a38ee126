import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.models.cells.calibration.subsample import busiest, clicked_voxels, thinned

PIXEL = (1.0, 1.0, 1.0)


def test_a_turned_image_is_sampled_at_the_same_pixels():
    rng = np.random.default_rng(0)
    for shape in ((1, 200, 301), (31, 40, 57)):
        values, clicks = rng.random(shape), rng.integers(shape, size=(30, 3))
        turned = np.flip(values).T
        assert 300 < len(thinned(values, 500)) < 800
        assert sorted(thinned(values, 500)) == sorted(thinned(turned, 500))
        for count in (0, 30):
            box = busiest(values, PIXEL, clicks[:count], 24)
            other = busiest(turned, PIXEL, (np.subtract(shape, 1) - clicks[:count])[:, ::-1], 24)
            assert np.array_equal(np.flip(values[box]).T, turned[other])


def test_a_click_between_two_cells_takes_the_inner_one_and_one_beyond_the_box_none():
    grid = Grid(boxes.between((0, 0, 10), (1, 1, 28)), (1, 1, 4), PIXEL)
    assert clicked_voxels(grid, np.array([(0, 0, x) for x in (9, 14, 23, 28)]))[:, 2].tolist() == [1, 2]
