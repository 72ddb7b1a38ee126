import numpy as np
import pytest

import napari_kconvex as kc

Y, X = np.mgrid[:70, :150]
IMAGE = sum(1.0 * (np.hypot(Y - 35, X - at) < radius) for at, radius in ((25, 14), (47, 14), (90, 14), (128, 11)))


@pytest.fixture
def session():
    return kc.Session(IMAGE, [(35, 25), (35, 47), (35, 90), (35, 128)], cells=True)


def test_merged_split_and_drawn_cells_outlast_solves_and_finding(session):
    before = session.result
    session.merge([2, 1])
    session.split([(22, 90), (47, 90)])  # it stops short of the edge
    edited = session.draw([(2, 60), (2, 70), (12, 70), (12, 60)])
    assert edited.ids == [1, 3, 4, 5, 6] and edited.mask(6).sum() == 121
    assert (edited.mask(1) >= (before.mask(1) | before.mask(2))).all()
    assert np.array_equal(edited.mask(3) ^ edited.mask(5), before.mask(3))
    assert abs(edited.mask(3).sum() - edited.mask(5).sum()) < 40
    session.update(settings={"smoothness": 3})
    after = session.detect()
    assert after.ids == edited.ids
    assert all(np.array_equal(after.mask(i), edited.mask(i)) for i in (1, 3, 5, 6))


def test_many_cells_are_deleted_in_one_step_and_bad_edits_change_nothing(session):
    assert session.remove([1, 3]).ids == [2, 4]
    assert session.undo().ids == [1, 2, 3, 4]
    session.lock(2)
    for edit, cause in (
        (lambda: session.remove([1, 9]), "no part 9"),
        (lambda: session.merge([1, 2]), "locked"),
        (lambda: session.merge([1]), "two cells"),
        (lambda: session.split([(2, 2), (2, 60)]), "divides no cell"),
        (lambda: session.draw([(2, 2), (9, 9)]), "three corners"),
        (lambda: session.filter({"size": (1, 2)}), "no such measurement"),
    ):
        with pytest.raises(kc.InputError, match=cause):
            edit()
    assert session.result.ids == [1, 2, 3, 4]


def test_a_line_in_one_slice_splits_a_cell_through_all():
    session = kc.Session(np.zeros((9, 40, 40)), spacing=(1, 1, 1), cells=True, live=False)
    session.paint(np.pad(np.ones((5, 20, 20), bool), ((2, 2), (10, 10), (10, 10))))
    halves = session.split([(4, 5, 18), (4, 35, 18)])
    assert [part.patch.shape[:2] for part in halves.parts] == [(5, 20)] * 2 and halves.union.sum() == 2000


def test_filters_hold_through_edits_and_files_and_can_be_loosened(session, tmp_path):
    assert session.filter({"area_px2": (480, None)}).ids == [1, 2, 3]
    assert session.split([(15, 90), (55, 90)]).ids == [1, 2]
    assert len(session.state.current.result.parts) == 5
    session.save(tmp_path / "a.kconvex")
    session.result.save(tmp_path / "a.seg.nrrd")
    reopened = (
        kc.Session.open(tmp_path / "a.kconvex", IMAGE),
        kc.Session.resume(kc.load(tmp_path / "a.seg.nrrd"), IMAGE),
    )
    for each in reopened:
        assert each.result.ids == [1, 2] and each.filter(None).ids == [1, 2, 3, 4, 5]


def test_finding_afresh_drops_only_the_cells_that_nobody_touched():
    session = kc.Session(IMAGE, cells=True)
    first = session.result
    session.rename(first.ids[0], "mine")
    session.remove(first.ids[-1])
    again = session.detect(afresh=True)
    assert again.part(first.ids[0]).name == "mine" and len(again.ids) == len(first.ids) - 1
    assert not again.union[tuple(first.parts[-1].seeds[0])]
