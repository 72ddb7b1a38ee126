import numba
import numpy as np
import pytest

from napari_kconvex.imageops.lanes import load, slid, store, summed


@numba.njit
def _mixed(values, start, out):
    lanes = load(values, start, 8)
    store(out, 1, (slid(lanes, 3) - slid(lanes, -2) * np.float32(2) + lanes * lanes) / summed(lanes))


@pytest.mark.parametrize("start", [0, 3, 12])
def test_lanes_reckon_as_arrays_do(start):
    values, out = np.random.default_rng(start).random(20, np.float32), np.zeros(10, np.float32)
    _mixed(values, start, out)
    own = values[start : start + 8]
    wanted = (np.r_[0, 0, 0, own[:-3]] - 2 * np.r_[own[2:], 0, 0] + own**2) / own.sum()
    np.testing.assert_allclose(out, np.r_[0, wanted, 0], atol=1e-6)


def test_only_flat_float32_arrays_are_read():
    for values in (np.zeros(20), np.zeros(40, np.float32)[::2]):
        with pytest.raises(numba.TypingError):
            _mixed(values, 0, np.zeros(10, np.float32))


def test_lanes_past_the_end_are_caught_when_bounds_are_checked(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked = numba.njit(lambda values, start: summed(load(values, start, 4)))
    assert checked(np.ones(8, np.float32), 4) == 4
    with pytest.raises(IndexError):
        checked(np.ones(8, np.float32), 5)
