import json
from pathlib import Path

import numpy as np
import pytest

import napari_kconvex as kc

Y, X = np.indices((110, 110)) - 55.0
KINDS = ["disc", "rod", "square"]


def thing(kind, rng):
    turn, size = rng.uniform(0, np.pi), rng.uniform(16, 26)
    u, v = np.abs([X * np.cos(turn) + Y * np.sin(turn), Y * np.cos(turn) - X * np.sin(turn)]) / size
    return {"disc": np.hypot(u, v), "rod": np.hypot(u / 1.8, v * 1.5), "square": np.maximum(u, v)}[kind] < 1


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    return [kc.complete(thing(kind, rng)) for kind in KINDS * 3]


@pytest.fixture(scope="module")
def recogniser(examples):
    return kc.train_recogniser(examples, KINDS * 3)


def test_three_examples_a_class_recognise_other_objects_that_are_partly_hidden(recogniser):
    rng = np.random.default_rng(1)
    hidden = [kc.complete(thing(kind, rng) & (X < 5), X >= 5) for kind in KINDS * 10]
    assert np.mean(np.array(recogniser.predict(hidden)) == KINDS * 10) >= 0.9
    assert recogniser.predict(hidden[1]) == "rod"
    assert (recogniser.classes, recogniser.accuracy) == (KINDS, 1)


def test_one_example_a_class_is_enough_and_the_rules_are_readable(examples):
    recogniser = kc.train_recogniser(examples[:3], ["disc", "rod", None], copies=0)
    question, first, otherwise, second = str(recogniser).splitlines()
    _, measure, _, threshold = question.rstrip(":").split()
    low, high = sorted(examples[:2], key=lambda one: one.measures[measure])
    assert low.measures[measure] < float(threshold) < high.measures[measure]
    assert [first, otherwise, second] == [
        f"  {KINDS[examples.index(low)]} (100%)",
        "else:",
        f"  {KINDS[examples.index(high)]} (100%)",
    ]
    assert recogniser.accuracy is None


def test_training_is_repeatable_and_survives_saving(recogniser, examples, tmp_path):
    recogniser.save(tmp_path / "tree.json")
    assert kc.load_recogniser(tmp_path / "tree.json") == recogniser == kc.train_recogniser(examples, KINDS * 3)
    with pytest.raises(kc.InputError, match="overwrite"):
        recogniser.save(tmp_path / "tree.json")


def test_a_file_of_version_1_opens(examples):
    assert kc.load_recogniser(Path(__file__).with_name("tree_v1.json")).predict(examples) == KINDS * 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "other"}, "not a decision tree"),
        ({"version": 2}, "upgrade"),
        ({"ndim": 7}, "2 or 3"),
        ({"root": {"measure": "roundness"}}, "no valid"),
        (
            {
                "root": {
                    "measure": "x",
                    "threshold": 1,
                    "low": {"name": "a", "probability": 1},
                    "high": {"name": "b", "probability": 1},
                }
            },
            "one of",
        ),
    ],
)
def test_a_damaged_file_is_refused(change, cause, tmp_path):
    content = json.loads(Path(__file__).with_name("tree_v1.json").read_text())
    (tmp_path / "tree.json").write_text(json.dumps(content | change))
    with pytest.raises(kc.InputError, match=cause):
        kc.load_recogniser(tmp_path / "tree.json")


def test_size_counts_only_on_request_and_in_its_units():
    disc = np.hypot(Y, X) < 20
    discs = [kc.complete(disc, spacing=step, units="m") for step in (1e-6, 1.1e-6, 2e-6, 2.1e-6)]
    names = ["small", "small", "large", "large"]
    assert len(kc.train_recogniser(discs, names, copies=0).classes) == 1
    recogniser = kc.train_recogniser(discs, names, size=True, copies=3)
    assert recogniser.predict(discs) == names
    with pytest.raises(kc.InputError, match="those units"):
        recogniser.predict(kc.complete(disc))


def test_intensity_tells_pale_centres_at_any_exposure():
    radius = np.hypot(Y, X)
    plain, pale = 100 + 0 * radius, 100 + 60 * (radius < 9)
    cells = [kc.complete(radius < 20, image=image) for image in (plain, pale)]
    recogniser = kc.train_recogniser(cells, ["plain", "pale"], intensity=True, copies=4)
    assert recogniser.predict(kc.complete((radius < 20) & (X < 8), X >= 8, 7 * pale)) == "pale"
    with pytest.raises(kc.InputError, match="give the image"):
        recogniser.predict(kc.complete(radius < 20))


def test_volumes_are_recognised_but_not_by_a_tree_for_planes(recogniser):
    z, y, x = np.indices((30, 30, 30)) - 14.5
    solids = [kc.complete(z * z + y * y * flat + x * x < 100) for flat in (1, 5)]
    assert kc.train_recogniser(solids, ["ball", "lens"], copies=3).predict(solids) == ["ball", "lens"]
    with pytest.raises(kc.InputError, match="3D"):
        recogniser.predict(solids)


@pytest.mark.parametrize(
    ("classes", "options", "cause"),
    [
        (["a"] * 9, {}, "two classes"),
        (["a", "b"], {}, "9 objects"),
        ({1: "a"}, {}, "same id"),
        (KINDS * 3, {"copies": -1}, "copies"),
        (KINDS * 3, {"max_depth": 0}, "max_depth"),
    ],
)
def test_bad_examples_are_refused(examples, classes, options, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.train_recogniser(examples, classes, **options)
