import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.cues import Belief
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.search import Search


def test_a_belief_that_collapses_is_followed_until_it_settles():
    shape, radii = (1, 400, 400), [120, 80, 50, 48, 10]
    sampler = Sampler(lambda box: np.zeros((1, *boxes.extent(box)), np.float32), shape, (1, 1, 1))
    whole = sampler.grid(boxes.whole(shape))
    distance = np.hypot(*(np.indices(shape, np.float32)[1:] - 200))

    def predict(sampler, grid, marks, earlier, turn):
        return Belief(grid, Belief(whole, radii[turn] - distance).on(grid, -9))

    search = Search(sampler, Marks(np.array([[0, 200, 200]])), predict=predict)
    assert round(np.sqrt(search.followed(search.look(whole)).volume / np.pi)) == 48
