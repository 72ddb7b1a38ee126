import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex.imageops import boxes, sampler, slabs
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.scale import Scale


@pytest.mark.parametrize("shape", [(61, 9, 8), (1, 70, 11)])
def test_a_filter_gives_the_same_in_slabs_as_whole(shape, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_PIXELS", 100)
    image, calls = np.random.default_rng(0).random(np.add(shape, 3)), []
    grid = Grid.native(boxes.between((3, 3, 3), image.shape), (1, 1, 1))

    def job(slab):
        calls.append(slab)
        assert np.array_equal(image[slab.grid.box], image[grid.box][slab.place])
        return ndimage.maximum_filter(image[slab.seen.box], 5)[None, *slab.kept]

    assert np.array_equal(slabs.in_slabs(job, grid, np.full(3, 2))[0], ndimage.maximum_filter(image[grid.box], 5))
    assert len(calls) > 3


@pytest.mark.parametrize("shape", [(4, 5, 6), (30, 40, 44), (17, 21, 60)])
def test_means_are_the_same_when_read_a_few_slices_at_a_time(shape, monkeypatch):
    image = np.random.default_rng(0).integers(1000, size=(2, 30, 40, 44)).astype(np.int16)
    reader = sampler.Sampler(lambda box: image[:, *box], image.shape[1:], (2, 1, 1))
    grid, scale = Grid(boxes.whole(reader.shape), shape, reader.pixel), Scale(*np.outer((500, 100, -4, 4), (1, 1)))
    whole = reader.means(grid, scale, 1.5)
    monkeypatch.setattr(sampler, "_AT_ONCE", 2000)
    np.testing.assert_allclose(reader.means(grid, scale, 1.5), whole, atol=1e-5)
