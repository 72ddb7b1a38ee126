from functools import partial

import numpy as np

from benchmarks.report import dice
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import resample
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.appearance.protocol import Appearance
from napari_kconvex.models.objects.roi import fit_object_model, pyramid
from napari_kconvex.progress import silent
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Task
from napari_kconvex.solver.priors.star import Star


def test_an_appearance_can_find_an_object_that_the_image_does_not_show():
    _, y, x = np.indices((1, 90, 100))
    truth = np.hypot((y - 40) / 18, (x - 55) / 27) < 1
    noise = np.random.default_rng(0).normal(size=(1, *truth.shape))
    sampler = Sampler(lambda box: noise[:, *box], truth.shape, (1.0, 1.0, 1.0))
    seeds, nowhere = np.array([[0, 40, x] for x in range(48, 62)]), np.empty((0, 3), int)

    class Given(Appearance):
        def log_odds(self, values, grid, model, unseen):
            return resample(np.where(truth, 4, -4), sampler.grid(boxes.whole(truth.shape)), grid)

        def features(self, values, grid):
            return self.log_odds(values, grid, 0, 0)[None] - 4

    def score(**appearance):
        model = fit_object_model(sampler, [seeds], [0], nowhere, lambda: None, **appearance)
        task = Task(truth.shape, 2, [Star(seeds)], [0], nowhere, partial(model.energy_on, smoothness=1))
        found = solve(task, pyramid(model, seeds), silent).patches()
        return dice(boxes.painted(found, boxes.whole(truth.shape)), truth)

    assert score(fit_appearance=lambda inside, outside, scale: Given()) > 0.97
    assert score() < 0.8
