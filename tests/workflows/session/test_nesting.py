"""Objects in and beside each other."""

import numpy as np
import pytest

import napari_kconvex as kc

Y, X = np.mgrid[:100, :170]
LIVER, TUMOUR = np.hypot(Y - 50, X - 55) < 42, np.hypot(Y - 50, X - 68) < 13
SPLEEN = (np.hypot(Y - 50, X - 122) < 30) & ~LIVER
NOISE = np.random.default_rng(0).normal(0, 3, Y.shape)
OUTSIDE = [[2, 2], [97, 2], [2, 167], [97, 167]]
STROKE = [[50, x] for x in range(25, 52)]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture
def session():
    session = kc.Session(100.0 * LIVER - 35 * TUMOUR + NOISE, STROKE, OUTSIDE, name="liver")
    session.paint(LIVER)
    session.new_object("tumour", [[50, x] for x in range(62, 75)])
    return session


def sizes(result):
    return result.measure().groupby("object")["pixels"].sum().to_dict()


def test_a_lesion_and_its_organ_each_measure_their_own_outline(session):
    result = session.result
    assert session.parent == "liver"
    assert dice(result.object_mask("tumour"), TUMOUR) > 0.9
    assert sizes(result) == {name: result.object_mask(name).sum() for name in ("liver", "tumour")}
    assert np.array_equal(
        np.isin(result.labels, [p.id for p in result.parts_of("tumour")]), result.object_mask("tumour")
    )


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nii.gz", "a.tif"])
def test_a_file_gives_the_same_sizes_and_parents(session, tmp_path, name):
    session.result.save(tmp_path / name)
    loaded = kc.load(tmp_path / name)
    assert sizes(loaded) == sizes(session.result)
    assert [each.parent for each in loaded.objects] == [None, "liver"]


def test_a_parent_includes_its_child_until_the_user_says_otherwise(session):
    bulge = np.hypot(Y - 50, X - 97) < 8
    assert session.paint(bulge).object_mask("liver")[bulge].all()
    assert not session.set_parent(None).object_mask("liver")[bulge].all()
    session.set_parent("liver")
    session.open_object("liver")
    with pytest.raises(kc.InputError, match="lies in it"):
        session.set_parent("tumour")
    assert not session.erase(bulge).union[bulge].any()
    assert [each.parent for each in session.remove_object("liver").objects] == [None]


def test_a_new_object_keeps_out_of_a_finished_one_of_like_brightness():
    session = kc.Session(100.0 * (LIVER | SPLEEN) + NOISE, name="liver")
    session.paint(LIVER)
    session.lock(1)
    result = session.new_object("spleen", [[50, x] for x in range(110, 135)], OUTSIDE)
    assert session.parent is None
    for result in (session.result, session.add([[50, 99]]), session.update(settings={"theta": 85})):
        assert np.array_equal(result.object_mask("liver"), LIVER)
        assert not result.object_mask("spleen")[LIVER].any()
        assert dice(result.object_mask("spleen"), SPLEEN) > 0.9
        assert result.check()


def test_erasing_a_parent_leaves_a_locked_child(session):
    tumour = session.lock_object("tumour").object_mask("tumour")
    session.open_object("liver")
    assert np.array_equal(session.erase(X > 50).union, (LIVER & (X <= 50)) | tumour)


def test_a_lesion_that_was_kept_out_of_its_organ_is_solved_again_once_that_is_its_parent():
    lesion, dot, speck = np.hypot(Y - 50, X - 98) < 16, np.hypot(Y - 8, X - 160) < 3, (Y == 50) & (X == 110)
    session = kc.Session(np.where(lesion, 200, 100.0 * LIVER) + NOISE, name="liver")
    session.paint(LIVER)
    session.new_object("lesion", [[y, 104] for y in range(45, 56)], OUTSIDE)
    session.paint(dot)
    clipped = session.erase(speck).object_mask("lesion")
    assert session.parent is None and not clipped[LIVER].any()
    whole = session.set_parent("liver").object_mask("lesion")
    assert dice(whole, lesion | dot) > 0.95 and whole[dot].all() and not whole[speck].any()
    assert np.array_equal(session.undo().object_mask("lesion"), clipped)
    session.lock_object("lesion")
    assert np.array_equal(session.set_parent("liver").object_mask("lesion"), clipped)
