import pytest

import napari_kconvex as kc


def test_a_part_inherits_what_it_does_not_set():
    settings = kc.Settings(prior="star", theta=30, parts={3: {"theta": 10}})
    assert (settings.of_part(3).prior, settings.of_part(3).theta, settings.of_part(1).theta) == ("star", 10, 30)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"theta": 91}, "theta"),
        ({"smoothness": float("nan")}, "smoothness"),
        ({"thetta": 3}, "thetta"),
        ({"parts": {2: {"prior": "round"}}}, "parts.2.prior"),
        ({"prior": "convex", "model": "k-regions"}, "hard edges"),
    ],
)
def test_a_bad_setting_is_named(values, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.Settings(**values)
