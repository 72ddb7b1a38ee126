import numpy as np
import pytest

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.models.objects.cues import packed, share_on, unpacked
from napari_kconvex.models.objects.marks import drawn_round, mask_on

SHAPE, PIXEL = (30, 40, 50), (2.0, 1.0, 1.0)
WHOLE = Grid.native(boxes.whole(SHAPE), PIXEL)


def drawn(*places):
    mask = np.zeros(SHAPE, bool)
    for place in places:
        mask[place] = True
    return drawn_round(np.argwhere(mask), SHAPE, PIXEL)


def test_loops_that_cross_are_told_apart():
    marks = drawn(np.s_[15, 10:30, 10:40], np.s_[5:25, 20, 10:40], np.s_[20, 12:28, 15:35])
    assert sorted((loop.axis, loop.box[loop.axis].start) for loop in marks.loops) == [(0, 15), (0, 20), (1, 20)]
    assert not marks.within and not marks.others


def test_a_loop_rules_out_only_what_lies_well_outside_it_in_its_own_slice():
    out = drawn(np.s_[15, 10:30, 10:40]).ruled_out(WHOLE)
    assert np.flatnonzero(out.any(axis=(1, 2))).tolist() == [15]
    assert not out[15, 9:31, 9:41].any() and out[15, :6].all()


def test_a_thick_block_bounds_the_object_all_round_and_a_thin_one_only_in_its_slices():
    thick, thin = drawn(np.s_[10:20, 10:30, 10:40]), drawn(np.s_[14:17, 10:30, 10:40])
    assert [loop.box[0].start for loop in (*thick.loops, *thin.loops)] == [15, 15]
    assert thick.forbidden(WHOLE)[:10].all() and not thick.forbidden(WHOLE)[10:20, 10:30, 10:40].any()
    assert not thin.forbidden(WHOLE)[:14].any() and thin.forbidden(WHOLE)[14:17, :6].all()


def test_a_patch_is_sampled_as_its_full_mask_would_be():
    patch = np.s_[3:20, 7:30, 20:50], np.random.default_rng(0).random((17, 23, 30)) < 0.5
    full, grid = boxes.painted([patch], boxes.whole(SHAPE)), Grid(boxes.whole((30, 39, 48)), (10, 13, 16), PIXEL)
    assert np.array_equal(mask_on(patch, grid), full[1::3, 1:39:3, 1:48:3])
    means = full[:, :39, :48].reshape(10, 3, 13, 3, 16, 3).mean(axis=(1, 3, 5))
    assert np.abs(share_on(patch, grid, SHAPE) - means)[1:6, 3:9, 7:].max() < 1e-5


@pytest.mark.parametrize(("sides", "shape"), [((5, 8, 3), (8, 8, 8)), ((7, 16), (16, 16))])
def test_unpacking_undoes_packing(sides, shape):
    values = np.random.default_rng(0).random((1, *sides), np.float32)
    assert np.array_equal(unpacked(packed(values, shape), sides), values[0])
