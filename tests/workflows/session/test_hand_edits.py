"""What is painted and erased holds exactly, through every later edit and file."""

import numpy as np
import pytest

import napari_kconvex as kc

Y, X = np.mgrid[:80, :130]


def disc(y, x, radius):
    return np.hypot(Y - y, X - x) <= radius


IMAGE = 100.0 * (disc(30, 28, 17) | disc(48, 44, 16) | disc(40, 100, 18)) + np.random.default_rng(0).normal(
    20, 4, Y.shape
)
BITE, BUMP = disc(22, 20, 7), disc(66, 50, 6)


@pytest.fixture(params=[False, True], ids=["object", "cells"])
def session(request):
    return kc.Session(IMAGE, [[30, 28], [48, 44]], [[2, 72], [78, 72]], cells=request.param)


def test_only_those_pixels_change_and_the_table_follows(session):
    before = session.result
    result = session.erase(BITE)
    assert np.array_equal(result.union, before.union & ~BITE)
    assert result.measure()["pixels"].sum() == before.measure()["pixels"].sum() - (before.union & BITE).sum()
    assert np.array_equal(session.paint(BUMP, 2).mask(2), before.mask(2) | BUMP)
    assert session.result.check()
    session.undo()
    assert np.array_equal(session.undo().overlap, before.overlap)


def test_they_outlast_dabs_settings_strokes_and_both_kinds_of_file(session, tmp_path):
    session.erase(BITE)
    session.paint(BUMP, 2)
    session.save(tmp_path / "work.kconvex")
    session.result.save(tmp_path / "result.seg.nrrd")
    reopened = kc.Session.open(tmp_path / "work.kconvex", IMAGE)
    for each in (session, reopened, kc.Session.resume(kc.load(tmp_path / "result.seg.nrrd"), IMAGE)):
        for result in (
            each.add([[30, 14]], 1),
            each.update(settings={"theta": 30}),
            each.update([[31, 29], [47, 43], [40, 100]]),
        ):
            assert not result.union[BITE].any()
            assert result.mask(2)[BUMP].all()
            assert result.check()


def test_a_newer_dab_overrules_them_on_its_own_pixels(session):
    session.erase(BITE)
    session.paint(BUMP, 2)
    assert session.add([[24, 22]], 1).union[24, 22]
    assert not session.exclude([[68, 50]]).union[68, 50]
    assert not session.erase([[24, 22]]).union[24, 22]
    assert session.add([[24, 22]], 1).union[24, 22]


def test_they_take_effect_without_a_solve(session):
    session.live = False
    assert not session.erase(BITE).union[BITE].any()
    assert not session.stale


def test_a_part_drawn_whole_stays_exactly_until_it_is_erased(session):
    drawn = disc(10, 110, 6)
    session.paint(drawn, 9)
    for result in (session.update(settings={"theta": 20}), session.remove(1), session.remove(2)):
        assert np.array_equal(result.mask(9), drawn)
    assert session.erase(drawn).ids == []
    assert session.add([[30, 28]]).union[30, 28]
    assert not session.result.union[drawn].any()


def test_erasing_from_one_cell_leaves_its_neighbour():
    session = kc.Session(IMAGE, [[30, 28], [48, 44]], cells=True)
    before = session.paint(disc(39, 36, 5), 1)
    before = session.paint(disc(39, 36, 5), 2)
    after = session.erase(disc(39, 36, 3), 1)
    assert np.array_equal(after.mask(2), before.mask(2))
    assert np.array_equal(after.mask(1), before.mask(1) & ~disc(39, 36, 3))


def test_an_empty_or_misshapen_mask_is_refused(session):
    for pixels in (np.zeros(IMAGE.shape, bool), np.ones((4, 5), bool)):
        with pytest.raises(kc.InputError):
            session.paint(pixels)


def test_a_cell_that_was_erased_whole_comes_back_whole_with_a_click():
    session = kc.Session(IMAGE, [[30, 28], [40, 100]], cells=True)
    cell = session.result.mask(2)
    assert session.erase(cell).ids == [1]
    assert session.add([[40, 100]]).union[cell].mean() > 0.95


def test_a_deleted_mask_is_not_found_again_and_no_cells_can_be_resumed():
    session = kc.Session(IMAGE, [[30, 28]], cells=True)
    session.take(disc(40, 100, 18))
    session.remove(2)
    result = session.detect()
    assert not result.union[40, 100]
    assert kc.Session.resume(session.remove(result.ids)).result.ids == []
