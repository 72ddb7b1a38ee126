import json
import pickle
from pathlib import Path

import numba
import numpy as np
import pytest
from micrographs import two_kinds

import napari_kconvex as kc
from napari_kconvex.models.cells.network import teaching

IMAGE, LABELS = two_kinds(0)
OTHER, TRUTH = two_kinds(1)


def scan_of(*channels, names=(), spacing=0.5, units="um"):
    return kc.Scan(np.stack(channels), kc.Geometry((spacing,) * 2, units), 0, channel_names=names)


def f1(image, truth, classifier):
    return kc.instance_scores(kc.segment_cells(image, classifier=classifier), truth)["f1"]


@pytest.fixture(scope="module")
def classifier():
    """Taught on the upper part only. The labels below it are wrong, and must not be read."""
    region = np.indices(IMAGE.shape)[0] < 128
    return kc.train_classifier([scan_of(IMAGE, names=("GFP",))], [np.where(region, LABELS, 99)], [region])


def test_it_learns_which_things_are_cells(classifier):
    assert f1(OTHER, TRUTH, None) < 0.75
    result = kc.segment_cells(scan_of(OTHER), classifier=classifier)
    assert kc.instance_scores(result, TRUTH, 0.75)["f1"] == 1
    assert result.check()


def test_it_adapts_to_exposure_and_pixel_size(classifier):
    image, truth = two_kinds(2, zoom=2)
    assert f1(scan_of(300 * image + 1000, spacing=250, units="nm"), truth, classifier) > 0.9
    assert f1(image, truth, classifier) > 0.9


def test_it_finds_its_channel_by_name_and_refuses_others(classifier):
    assert f1(scan_of(IMAGE, OTHER, names=("DAPI", "gfp")), TRUTH, classifier) == 1
    with pytest.raises(kc.InputError, match=r"1 channel.*has 2"):
        kc.segment_cells(scan_of(IMAGE, OTHER), classifier=classifier)
    with pytest.raises(kc.InputError, match=r"GFP.*DAPI"):
        kc.segment_cells(scan_of(OTHER, names=("DAPI",)), classifier=classifier)


def test_a_saved_or_pickled_classifier_gives_the_same_cells(classifier, tmp_path):
    classifier.save(tmp_path / "rings.npz")
    expected = kc.segment_cells(scan_of(OTHER), classifier=classifier).labels
    for copy in (kc.load_classifier(tmp_path / "rings.npz"), pickle.loads(pickle.dumps(classifier))):
        assert np.array_equal(kc.segment_cells(scan_of(OTHER), classifier=copy).labels, expected)
    with pytest.raises(kc.InputError, match="exists"):
        classifier.save(tmp_path / "rings.npz")


def test_a_file_of_version_1_opens_and_means_the_same():
    """Its weights are zero but for one path, which takes what is bright after a blur of 4 pixels for cells."""
    old = kc.load_classifier(Path(__file__).parents[1] / "io/saved/version1-classifier.npz")
    assert (old.cells, old.channel_names, old.step, old.units) == (13, ("GFP",), 0.5, "um")
    bright = (LABELS > 0) * 1.0
    assert f1(scan_of(bright), LABELS, old) == 1


def test_damaged_and_foreign_files_are_named(classifier, tmp_path):
    path, bad = tmp_path / "good.npz", tmp_path / "bad.npz"
    classifier.save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"]))
    for changes, message in (
        ({"header": json.dumps(header | {"version": 99})}, "version 99"),
        ({"header": json.dumps(header | {"step": -1})}, "damaged.*step"),
        ({"header": json.dumps(header | {"groups": [[4]]})}, "damaged"),
        ({"header": "{}"}, "not a cell classifier"),
        ({"head.bias": np.full(5, np.nan)}, "damaged"),
        ({"head.bias": np.array([print], object)}, "cannot be read"),
    ):
        np.savez(bad, **(arrays | changes))
        with pytest.raises(kc.InputError, match=message):
            kc.load_classifier(bad)
    bad.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(kc.InputError, match="cut short"):
        kc.load_classifier(bad)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "no examples"),
        (([IMAGE], [0 * LABELS]), "no examples"),
        (([IMAGE], [LABELS], [LABELS < 0]), "no examples"),
        (([IMAGE, OTHER], [LABELS]), "equal length"),
        (([IMAGE], [LABELS[:50]]), "shape"),
        (([IMAGE], [LABELS], [LABELS[:50] > 0]), "Region 1"),
        (([IMAGE], [LABELS / 7]), "whole numbers"),
        (([IMAGE, np.dstack([IMAGE, OTHER])], [LABELS, LABELS]), "2 channel"),
        (([IMAGE, IMAGE], [LABELS, 0 * LABELS]), "contradict"),
    ],
)
def test_bad_examples_are_refused_with_the_cause(arguments, message):
    with pytest.raises(kc.InputError, match=message):
        kc.train_classifier(*arguments)


def test_teaching_on_a_volume_does_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(teaching, "STEPS", 3)
    monkeypatch.setattr(teaching, "MOST_STEPS", 3)
    z, y, x = np.indices((24, 32, 56))
    labels = sum(i * (np.sqrt((z - 12) ** 2 + (y - 16) ** 2 + (x - at) ** 2) < 9) for i, at in ((1, 14), (2, 40)))
    image, taught = (labels > 0) + np.random.default_rng(0).normal(0, 0.1, labels.shape), []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        taught.append(kc.train_classifier(image, labels))
    assert all(
        np.array_equal(array, taught[1].network.weights[name]) for name, array in taught[0].network.weights.items()
    )
    assert f1(image, labels, taught[0]) == 1
