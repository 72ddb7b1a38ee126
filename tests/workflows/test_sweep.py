import numpy as np
import pytest
from PIL import Image

import napari_kconvex as kc
from napari_kconvex.workflows import object_segmenter
from napari_kconvex.workflows.phantom import cell_phantom

Y, X = np.indices((50, 80))
TRUTH = ((Y - 25) / 9) ** 2 + ((X - 40) / 24) ** 2 < 1
IMAGE = TRUTH + np.random.default_rng(0).normal(0, 0.1, TRUTH.shape)
SEED = [[25, 40]]


def test_each_row_scores_what_segment_gives_and_the_best_is_returned():
    swept = kc.sweep(IMAGE, SEED, TRUTH, theta=[70, 0], smoothness=[0.5, 1])
    assert swept.table[["theta", "smoothness"]].to_numpy().tolist() == [[0, 0.5], [0, 1], [70, 0.5], [70, 1]]
    for row in swept.table.itertuples():
        union = kc.segment(IMAGE, SEED, settings={"theta": row.theta, "smoothness": row.smoothness}).union
        both = (union & TRUTH).sum()
        assert (row.precision, row.recall, row.pieces) == (both / union.sum(), both / TRUTH.sum(), 1)
        assert row.dice == 2 * both / (union.sum() + TRUTH.sum())
    assert swept.best.theta == 70
    assert np.array_equal(swept.result.union, kc.segment(IMAGE, SEED, settings=swept.best).union)


def test_the_image_is_surveyed_once_and_progress_runs_forward(monkeypatch):
    survey, calls, shares = object_segmenter.fit_object_model, [], []
    monkeypatch.setattr(
        object_segmenter, "fit_object_model", lambda *given, **named: calls.append(1) or survey(*given, **named)
    )
    kc.sweep(IMAGE, SEED, TRUTH, theta=[20, 40], smoothness=[1, 2], progress=lambda share, step: shares.append(share))
    assert len(calls) == 1
    assert np.diff(shares).min() > -1e-9
    assert shares[-1] == pytest.approx(1)


@pytest.mark.parametrize("settings", [{"prior": "star"}, {"parts": {1: {"theta": 50}}}])
def test_theta_is_not_varied_where_no_part_would_use_it(settings):
    swept = kc.sweep(IMAGE, SEED, TRUTH, settings=settings, smoothness=[1, 2])
    assert swept.table.theta.isna().tolist() == [True, True]
    assert "theta" not in repr(swept)
    assert swept.plot().axes[0].get_xlabel() == "smoothness"


def test_the_plot_has_a_line_a_smoothness_and_replaces_no_file_unasked(tmp_path):
    swept = kc.sweep(IMAGE, SEED, TRUTH, theta=[0, 70], smoothness=[0.5, 1])
    lines = swept.plot(tmp_path / "sweep.png").axes[0].lines
    assert list(lines[1].get_ydata()) == swept.table.dice[swept.table.smoothness == 1].tolist()
    with Image.open(tmp_path / "sweep.png") as picture:
        assert picture.width > 600
    for name in ("sweep.png", "sweep.txt"):
        with pytest.raises(kc.InputError):
            swept.plot(tmp_path / name)


def test_cells_are_scored_one_by_one():
    phantom = cell_phantom(n_cells=3, shape=(140, 140))
    stack = np.array([phantom.truth.mask(i) for i in phantom.truth.ids])
    first, second = (
        kc.sweep(phantom.scan, phantom.clicks, truth, theta=[20, 40], smoothness=1, cells=True).table
        for truth in (phantom.truth, stack)
    )
    assert first.equals(second)
    assert first.dice.min() > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth": TRUTH.T}, "The truth has shape"),
        ({"truth": None}, "The truth has shape"),
        ({"truth": TRUTH * 0}, "marks no pixel"),
        ({"theta": []}, "one or more numbers"),
        ({"theta": "tight"}, "one or more numbers"),
        ({"smoothness": [1, np.nan]}, "one or more numbers"),
        ({"theta": [20, 120]}, "theta"),
        ({"smoothness": np.linspace(0, 9, 500)}, "over 1000 runs"),
        ({"seeds": None}, "no seeds"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(kc.InputError, match=message):
        kc.sweep(**{"image": IMAGE, "seeds": SEED, "truth": TRUTH, **change})


def test_each_piece_of_a_mask_seeds_a_cell_as_in_segment_cells():
    phantom = cell_phantom(n_cells=4, shape=(200, 200))
    clicks = np.zeros(phantom.scan.shape, bool)
    clicks[*phantom.clicks.astype(int).T] = True
    swept = kc.sweep(phantom.scan, clicks, phantom.truth, cells=True, theta=45, smoothness=1)
    assert swept.result.ids == [1, 2, 3, 4]
    assert np.array_equal(swept.result.labels, kc.segment_cells(phantom.scan, clicks, settings=swept.best).labels)
