from dataclasses import replace

import numpy as np
import pytest
from ellipsoids import dice, ellipsoids

import napari_kconvex as kc
from napari_kconvex.workflows.cell_segmenter import CellSegmenter
from napari_kconvex.workflows.inputs import as_scan, as_seeds, seeds_of

IMAGE, CLICKS, MASKS = ellipsoids((200, 200), 16, rng=3)


@pytest.fixture
def editor():
    return CellSegmenter(as_scan(IMAGE))


@pytest.fixture
def result(editor):
    """All cells but the last."""
    return editor.solve(as_seeds(CLICKS[:-1], None, IMAGE.shape), kc.Settings())


def changed(before, after):
    return [part.id for part in after.parts if part not in before.parts]


def stroke(start, step, length):
    return start + np.outer(np.arange(length), step)


def test_a_click_adds_a_cell_and_leaves_far_ones_alone(editor, result):
    edited = editor.include(result, CLICKS[-1:], new_id=40)
    assert dice(edited.mask(40), MASKS[-1]) > 0.93
    assert all(np.linalg.norm(CLICKS[i - 1] - CLICKS[-1]) < 50 for i in changed(result, edited) if i != 40)


def test_a_stroke_out_of_a_cell_extends_that_cell_in_one_piece(editor, result):
    points = stroke(CLICKS[0], (0, 1 if CLICKS[0, 1] < 100 else -1), 24)
    named = replace(result, parts=(replace(result.parts[0], name="first"), *result.parts[1:]))
    edited = editor.include(named, points, part=1)
    assert changed(named, edited) == [1]
    assert edited.mask(1)[*points.T].all()
    assert dice(edited.mask(1), MASKS[0]) > 0.8
    assert edited.part(1).name == "first"
    assert edited.check()


def test_a_stroke_with_no_cell_named_goes_to_the_cell_that_holds_it(editor, result):
    assert editor.include(result, stroke(CLICKS[2], (1, 0), 4)).ids == result.ids


def test_excluded_pixels_leave_every_cell_and_can_be_included_again(editor, result):
    points = stroke(CLICKS[0] + (8, -4), (0, 1), 9)
    edited = editor.exclude(result, points)
    assert not edited.union[*points.T].any()
    assert dice(edited.mask(1), MASKS[0]) > 0.75
    assert all(result.mask(i)[*points.T].any() for i in changed(result, edited))
    restored = editor.include(edited, points, part=1)
    assert dice(restored.mask(1), result.mask(1)) > 0.97
    assert edited.check()
    assert restored.check()


def test_a_cell_whose_seed_is_excluded_is_removed_with_a_note(editor, result):
    edited = editor.exclude(result, CLICKS[:1])
    assert edited.ids == result.ids[1:]
    assert "Cell 1 lost its seed" in edited.notes[-1]


def test_a_locked_cell_never_changes(editor, result):
    locked = frozenset({1})
    assert editor.exclude(result, CLICKS[:1], locked=locked).part(1) is result.part(1)
    assert editor.include(result, CLICKS[:1] + 3, locked=locked).part(1) is result.part(1)
    for seeds in (seeds_of(result), as_seeds(None, None, IMAGE.shape)):
        assert editor.solve(seeds, kc.Settings(prior="star"), previous=result, locked=locked).part(1) is result.part(1)
    with pytest.raises(kc.InputError, match="locked"):
        editor.include(result, CLICKS[:1] + 3, part=1, locked=locked)


def test_solving_again_redoes_only_what_the_change_touches(editor, result):
    seeds = seeds_of(result)
    assert changed(result, editor.solve(seeds, kc.Settings(), previous=result)) == []
    one = editor.solve(seeds, kc.Settings(parts={4: {"prior": "star"}}), previous=result)
    assert one.part(4).prior.name == "star"
    assert len(changed(result, one)) < 8
    assert changed(result, editor.solve(seeds, kc.Settings(theta=30), previous=result)) == result.ids
    del seeds.strokes[4]
    assert 4 not in editor.solve(seeds, kc.Settings(), previous=result).ids


def test_cells_that_came_without_seeds_can_be_corrected(editor, result):
    bare = replace(result, parts=tuple(replace(part, seeds=part.seeds[:0], prior=None) for part in result.parts))
    edited = editor.exclude(bare, np.add(CLICKS[:1], (9, 0)))
    assert edited.ids == result.ids
    assert dice(edited.mask(1), MASKS[0]) > 0.8
