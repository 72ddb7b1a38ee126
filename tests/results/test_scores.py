import itertools

import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.results.scores import image_scores, instance_scores, mask_scores, match_instances, partition_scores
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry


def test_mask_scores_match_a_case_worked_on_paper():
    # The surfaces are {0, 3} and {2, 7}: distances of 2, 1, 1 and 4 pixels, each 0.5 long.
    scores = mask_scores([[1, 1, 1, 1, 0, 0, 0, 0]], [[0, 0, 1, 1, 1, 1, 1, 1]], (9, 0.5))
    overlap = {"dice": 0.4, "iou": 0.25, "precision": 0.5, "recall": 1 / 3}
    distances = {"mean_surface_distance": 1, "hausdorff_95": 1.85, "hausdorff": 2}
    assert scores == pytest.approx(overlap | distances)


def test_surface_distances_match_a_distance_transform():
    a, b = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 9, 20, 22)), (0, 2, 2, 2)) > 0
    spacing = (2.5, 0.7, 1)
    edges = [mask & ~ndimage.binary_erosion(mask) for mask in (a, b)]
    both = np.concatenate([ndimage.distance_transform_edt(~x, spacing)[y] for x, y in (edges, edges[::-1])])
    scores = mask_scores(a, b, spacing)
    assert (scores["mean_surface_distance"], scores["hausdorff"]) == pytest.approx((both.mean(), both.max()))


def test_empty_masks_agree_only_with_each_other():
    empty, full = np.zeros((3, 3)), np.ones((3, 3))
    assert [mask_scores(empty, empty)[name] for name in ("dice", "iou", "hausdorff")] == [1, 1, 0]
    assert [mask_scores(empty, full)[name] for name in ("dice", "precision", "hausdorff")] == [0, 0, np.inf]
    assert instance_scores(empty, empty)["f1"] == 1
    assert instance_scores(empty, full)["mean_dice"] == instance_scores(full, empty)["f1"] == 0


def test_instance_scores_match_a_case_worked_on_paper():
    result, truth = np.array([[[7, 7, 7, 0, 3, 0, 0, 0, 0, 0]], [[1, 1, 1, 1, 2, 2, 2, 0, 5, 5]]])
    expected = {"found": 2, "true": 3, "matched": 1, "precision": 1 / 2, "recall": 1 / 3, "f1": 0.4}
    assert instance_scores(result, truth) == pytest.approx(expected | {"mean_dice": (6 / 7 + 1 / 2 + 0) / 3})
    assert match_instances(result, truth).partner.tolist() == [7, 3, 0]


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_instances_are_paired_as_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.random((5, 3, 4)) < 0.5, rng.random((4, 3, 4)) < 0.5
    table = np.array([[(a & b).sum() / (a | b).sum() for a in ours] for b in theirs])
    pairings = (table[range(4), order] for order in itertools.permutations(range(5), 4))
    best = max(((pairs >= 0.4).sum(), pairs.sum()) for pairs in pairings)
    frames = [boxes.around_mask(mask) for mask in ours]
    parts = tuple(Part(i + 1, box, ours[i][box], np.empty((0, 2)), "cell") for i, box in enumerate(frames))
    for result in ours, Segmentation(parts, (3, 4), Geometry((1, 1))):
        found = match_instances(result, theirs, 0.4).iou
        assert ((found >= 0.4).sum(), found.sum()) == pytest.approx(best)
    assert match_instances(ours[:4], theirs, by_order=True).iou == pytest.approx(table.diagonal())


def test_partition_scores_match_a_case_worked_on_paper():
    # Against the first truth 3 of 6 pairs agree, and refining either way loses 1 or 4/3 of 4 pixels.
    labels, truths = [[0, 0, 9, 9]], [[[1, 1, 1, 2]], [[-5, -5, 4, 4]]]
    voi = 0.5 + 0.75 * (np.log2(3) - 2 / 3)
    assert partition_scores(labels, truths[0]) == pytest.approx({"pri": 0.5, "gce": 0.25, "voi": voi})
    assert partition_scores(labels, truths) == pytest.approx({"pri": 0.75, "gce": 0.125, "voi": voi / 2})


def test_image_scores_match_a_case_worked_on_paper():
    # Variances 5 and 4, covariance 4, equal means; the original's squares add up to 84.
    original, rebuilt = np.array([[1, 3, 5, 7]], np.uint8), np.array([[2, 2, 6, 6]], np.uint8)
    expected = pytest.approx({"fidelity": 20 / 21, "mse": 1, "snr": 10 * np.log10(21), "quality_index": 8 / 9})
    assert image_scores(rebuilt, original) == expected
    assert image_scores(np.c_[rebuilt, np.nan], np.c_[original, 200]) == expected
    assert image_scores(np.dstack([rebuilt] * 3), np.dstack([original] * 3), channel_axis=-1) == expected
    assert image_scores(0 * original, 0 * original) == {"fidelity": 1, "mse": 0, "snr": np.inf, "quality_index": 1}


@pytest.mark.parametrize("score", [mask_scores, instance_scores, partition_scores, image_scores])
def test_arrays_that_cannot_be_compared_are_refused(score):
    with pytest.raises(InputError, match="same grid"):
        score(np.ones((3, 4)), np.ones((4, 3)))
    with pytest.raises(InputError):
        score(np.full((3, 4), np.nan), np.ones((3, 4)))
