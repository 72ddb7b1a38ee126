"""How good an outline is likely to be, and where it is most likely wrong."""

import numpy as np
from scipy.special import expit, logit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import resample
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.objects import windows
from napari_kconvex.models.objects.cues import SURE, Belief, share_on
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.network import predict
from napari_kconvex.models.objects.roi import coarseness
from napari_kconvex.models.objects.search import Found, agreement, expected_dice
from napari_kconvex.models.objects.weights import fitted_sum

ERROR_WIDTH, PLACES_APART = 1.2, 5
"""In voxels of the window: errors thinner than the first hardly count, and doubtful places lie the second apart."""


def confidence_terms(found: Found, model: ObjectModel, outline: Patch) -> dict[str, float]:
    """Return what tells a good outline from a bad one, as log-odds.

    certainty
        The Dice that the network expects of itself.
    stability
        How well the outline agrees with the network's first belief, which was in another window.
    cut
        How well it agrees with the last belief; it does not if the image's edges lie elsewhere.
    coarseness
        How large the pixels are beside the object.
    """
    grid = found.belief.grid
    final = Belief(grid, share_on(outline, grid, model.sampler.shape) - 0.5)
    scores = {
        "certainty": expected_dice(found.belief.odds),
        "stability": agreement(final, found.first),
        "cut": agreement(final, found.belief),
    }
    return {"bias": 1.0, "coarseness": coarseness(model.sampler, model.radius)} | {
        name: float(logit(np.clip(score, 0.02, 0.99))) for name, score in scores.items()
    }


def confidence(found: Found, model: ObjectModel, outline: Patch) -> float:
    """Return the Dice with an expert's outline that is to be expected."""
    return float(expit(fitted_sum("confidence", confidence_terms(found, model, outline))))


def doubtful_places(sampler: Sampler, marks: Marks, outline: Patch, count: int) -> np.ndarray:
    """Return up to `count` pixels, (n, 3), in the middle of the thickest likely errors, the worst first.

    The network looks afresh, in two windows and two poses, so that it does not merely repeat the outline.
    """
    window = windows.round_box(outline[0], sampler)
    grid = window.grid(sampler)

    def probability(turn: int) -> np.ndarray:
        own = window.scaled(1 + 0.3 * turn).grid(sampler)
        earlier = None if marks.box else 2 * share_on(outline, own, sampler.shape) - 1
        return expit(predict(sampler, own, marks, earlier, turn).on(grid, -SURE))

    likely = np.mean(in_parallel(probability, range(2)), axis=0) * ~marks.forbidden(grid)
    width = ERROR_WIDTH * grid.side
    error = np.abs(resample(likely - share_on(outline, grid, sampler.shape), grid, grid, width))
    for said in (marks.inside, marks.outside):
        error[*grid.voxels(said).T] = 0
    places: list[np.ndarray] = []
    while len(places) < count and error.max() > 0:
        voxel = np.array(np.unravel_index(error.argmax(), grid.shape))
        places.append(grid.middles(voxel))
        error[boxes.grown(boxes.around_points(voxel[None]), PLACES_APART, grid.shape)] = 0
    return np.array(places, np.int64).reshape(-1, 3)
