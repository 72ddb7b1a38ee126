import json

import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.workflows.classes.mixture import load_mixture

VERSION_1 = """{
  "format": "napari-kconvex mixture", "version": 1,
  "space": "channels", "ndim": 2, "channel_axis": null, "smoothness": 4.0, "low": [-0.5], "high": [null],
  "classes": [
    {"weight": 0.75, "mu": [20.0], "sigma": [4.0], "r": [0]},
    {"weight": 0.25, "mu": [90.0], "sigma": [3.0], "r": [2]}
  ]
}"""


def test_a_file_of_version_1_opens_also_as_notepad_saves_it(tmp_path):
    path = tmp_path / "old.json"
    path.write_text(VERSION_1, "utf-8-sig", newline="\r\n")
    mixture = load_mixture(path)
    assert mixture.means == pytest.approx([20, 90], abs=0.1)
    assert mixture.predict([[15, 30, 80, 120]], 0).tolist() == [[1, 1, 2, 2]]


@pytest.mark.parametrize("truncated", [True, False])
@pytest.mark.parametrize(("shape", "axis"), [((20, 20), None), ((20, 20, 3), None), ((2, 5, 9, 9), 0), ((1, 1), None)])
def test_a_saved_mixture_is_the_same_mixture(tmp_path, shape, axis, truncated):
    image = np.random.default_rng(0).integers(255, size=shape, dtype=np.uint8)
    mixture = kc.fit_mixture(image, min(3, image.size), axis, truncated=truncated)
    mixture.save(tmp_path / "a.json")
    again = load_mixture(tmp_path / "a.json")
    assert again.table().equals(mixture.table())
    assert np.array_equal(again.predict(image), mixture.predict(image))
    with pytest.raises(kc.InputError, match="exists"):
        mixture.save(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (VERSION_1[:90], "no valid mixture"),
        ("[1, 2]", "no valid mixture"),
        (json.dumps({"images": []}), "not a mixture"),
        (VERSION_1.replace('"version": 1', '"version": 2'), "upgrade"),
        (VERSION_1.replace("[4.0]", "[0]"), "classes.0.sigma"),
        (VERSION_1.replace("[90.0]", "[NaN]"), "classes.1.mu"),
        (VERSION_1.replace("[2]", "[6]"), "classes.1.r"),
        (VERSION_1.replace("[20.0]", "[20, 1]"), "one a channel"),
        (VERSION_1.replace("[null]", "[-3]"), "no density"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(kc.InputError, match=cause):
        load_mixture(tmp_path / "bad.json")
