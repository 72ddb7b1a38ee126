import json

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from small_cases import dice, kconvex, refusal, two_discs

import napari_kconvex as kc
from napari_kconvex.workflows.phantom import cell_phantom


@pytest.fixture
def scores(here, capsys):
    def run(options="", result="result.tif", truth="truth.tif"):
        assert kconvex(f"score {result} {truth} --json {options}") == 0
        return json.loads(capsys.readouterr().out)

    return run


def write(result, truth):
    for name, array in (("result.tif", result), ("truth.tif", truth)):
        tifffile.imwrite(name, np.array(array, np.uint8), photometric="minisblack")


def test_the_parts_of_an_object_are_scored_as_one_mask(scores, capsys):
    write([[1, 1, 2, 0], [0, 0, 0, 0]], [[0, 255, 255, 255], [0, 0, 0, 0]])
    assert (scores()["scored_as"], scores()["dice"]) == ("mask", pytest.approx(2 / 3))
    assert kconvex("score result.tif truth.tif --table scores.csv") == 0
    assert ["iou", "0.5000"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    assert pd.read_csv("scores.csv")["iou"].tolist() == [0.5]


def test_two_label_images_are_scored_as_instances(scores):
    write([[7, 7, 0, 3], [0, 0, 0, 0]], [[1, 1, 0, 0], [0, 0, 2, 2]])
    assert scores().items() >= {"scored_as": "instances", "f1": 0.5, "matched": 1}.items()


def test_overlapping_cells_are_scored_whole_against_a_stack(scores):
    truth = cell_phantom(n_cells=4, shape=(160, 160)).truth
    truth.save("result.seg.nrrd")
    write(truth.labels, [truth.mask(i) for i in truth.ids[::-1]])
    assert scores(result="result.seg.nrrd")["mean_dice"] == 1
    assert scores()["mean_dice"] < 0.99


def test_classes_are_scored_against_several_annotators(scores):
    write([[1, 1], [2, 2]], [[[1, 1], [2, 2]], [[1, 2], [1, 2]]])
    assert (scores()["scored_as"], scores()["pri"]) == ("partition", pytest.approx((1 + 1 / 3) / 2))


def test_images_are_scored_on_request(scores):
    write([[1, 2], [3, 6]], [[1, 2], [3, 4]])
    assert scores("--as image")["mse"] == 1


def test_a_truth_with_several_organs_needs_the_label(scores, capsys):
    image, seeds, truth = two_discs()
    result = kc.segment(image, seeds)
    result.save("result.seg.nrrd")
    write(truth, np.where(truth, 6, np.arange(64) < 3))
    assert "1, 6" in refusal("score result.seg.nrrd truth.tif", capsys)
    assert "no label 4" in refusal("score result.seg.nrrd truth.tif --label 4", capsys)
    assert scores("--label 6", "result.seg.nrrd")["dice"] == pytest.approx(dice(result.union, truth))


def test_a_flipped_truth_is_placed_by_its_header(scores):
    mask = np.zeros((6, 5, 4), np.uint8)
    mask[:2, 1:3, 1:] = 1
    image = nibabel.Nifti1Image(mask, np.diag([2.0, 2, 3, 1]))
    nibabel.save(image, "result.nii.gz")
    nibabel.save(image.slicer[::-1], "truth.nii.gz")
    assert scores("", "result.nii.gz", "truth.nii.gz").items() >= {"dice": 1, "units": "mm"}.items()


def test_an_empty_result_gives_valid_json(scores):
    write([[0, 0], [0, 0]], [[1, 0], [0, 0]])
    assert (scores()["dice"], scores()["hausdorff"]) == (0, None)


def test_another_shape_is_refused(here, capsys):
    write(np.ones((4, 6)), np.ones((6, 4)))
    assert "another order" in refusal("score result.tif truth.tif", capsys)
