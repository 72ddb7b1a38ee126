"""Parts that the solver adds, or seeds in a loop, are as lasting as drawn ones."""

import numpy as np
import pytest

import napari_kconvex as kc

Y, X = np.mgrid[:90, :90]
BEND = (Y >= 10) & (Y < 80) & (X >= 10) & (X < 80) & ((X < 24) | (X >= 66) | (Y >= 66))
DISC, BOX = np.hypot(Y - 45, X - 45) < 12, (abs(Y - 45) < 14) & (abs(X - 45) < 14)
NOISE = np.random.default_rng(0).normal(0, 0.05, Y.shape)


@pytest.fixture
def bent():
    session = kc.Session(BEND + NOISE, [[72, 45]])
    assert len(session.result.ids) > 1
    return session


def test_they_stay_beside_a_locked_part(bent):
    bent.lock(1)
    assert bent.update(background=[[2, 2]]).union[BEND].mean() > 0.95


def test_a_deleted_one_stays_out(bent):
    last = bent.result.ids[-1]
    own = bent.result.mask(last) & (bent.result.overlap == 1)
    assert last not in bent.remove(last).ids
    assert not bent.update(background=[[2, 2]]).union[own].any()


def test_a_box_outlasts_painting_and_keeps_its_id_and_name():
    session = kc.Session(DISC + NOISE, around=BOX)
    session.rename(1, "disc")
    session.paint((abs(Y - 58) < 3) & (abs(X - 45) < 3))
    session.paint((Y < 4) & (X > 80), 7)
    result = session.update(background=[[2, 2]])
    assert (result.ids, result.part(1).name) == ([1, 7], "disc")
    assert result.mask(1)[DISC].mean() > 0.95


def test_a_box_after_painting_is_solved():
    session = kc.Session(DISC + NOISE)
    session.paint(Y < 2)
    assert session.update(around=BOX).union[DISC].mean() > 0.95
