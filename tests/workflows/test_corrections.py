import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.workflows.corrections import Corrector
from napari_kconvex.workflows.inputs import as_scan, as_seeds
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

Y, X = np.indices((120, 200))
MODELS = ["k-convexity", "k-regions", "k-disjoint"]


def disc(y, x, radius):
    return np.hypot(Y - y, X - x) < radius


def dab(y, x):
    return np.argwhere(disc(y, x, 2))


def solved(clean, seeds, **settings):
    editor = ObjectSegmenter(as_scan(clean + np.random.default_rng(0).normal(0, 0.04, clean.shape)))
    seeds = as_seeds(seeds, [[3, 3]], clean.shape)
    return Corrector(editor, seeds), editor.solve(seeds, kc.Settings(**settings))


@pytest.mark.parametrize("model", MODELS)
def test_excluding_a_leak_removes_it_and_leaves_the_rest(model):
    body, leak = disc(60, 60, 40), disc(60, 117, 20)
    corrector, before = solved((body | leak) * 1.0, [[60, 60], [70, 80]], model=model)
    assert before.union[leak].mean() > 0.8
    after = corrector.exclude(before, dab(60, 118))
    assert after.union[leak].mean() < 0.1
    assert np.array_equal(after.union[:, :85], before.union[:, :85])
    assert not (after.union > before.union).any()
    assert after.check()


def test_an_excluded_spot_does_not_shadow_what_lies_behind_it():
    body, spot = disc(60, 80, 50), disc(60, 100, 7)
    corrector, before = solved(body - 0.4 * spot, [[60, 70]])
    assert before.union[spot].all()
    after = corrector.exclude(before, dab(60, 100))
    assert after.union[spot].mean() < 0.1
    assert after.union[body > disc(60, 100, 10)].mean() > 0.99
    assert after.check()


@pytest.mark.parametrize("model", MODELS[:2])
@pytest.mark.parametrize("prior", ["hedgehog", "geodesic"])
def test_including_a_darker_bump_adds_it_whole_to_the_part_beside_it(model, prior):
    body, bump = disc(60, 60, 40), disc(60, 105, 15)
    corrector, before = solved(np.maximum(body, 0.5 * bump), [[60, 45], [60, 75]], model=model, prior=prior)
    assert before.union[bump > body].mean() < 0.1
    after = corrector.include(before, dab(60, 110))
    assert after.ids == [1, 2]
    assert after.mask(2)[bump > body].mean() > 0.95
    assert (after.union > (before.union | disc(60, 105, 17))).sum() == 0
    assert np.array_equal(after.mask(1), before.mask(1))
    assert after.check()


@pytest.mark.parametrize("points", [dab(55, 155), np.array([[60, x] for x in range(145, 175)])], ids=["dab", "stroke"])
def test_including_a_separate_piece_makes_a_new_part(points):
    body, piece = disc(60, 60, 40), disc(60, 160, 25)
    corrector, before = solved((body | piece) * 1.0, [[60, 60]])
    after = corrector.include(before, points, new_id=7)
    assert after.ids == [1, 7]
    assert (after.mask(7) != piece).sum() < 0.03 * piece.sum()
    assert np.array_equal(after.mask(1), before.mask(1))
    assert after.check()


def test_any_sequence_of_corrections_takes_and_none_undoes_another():
    session = kc.Session(disc(60, 100, 45) * 1.0, [[60, 85], [60, 115]])
    rng, asked = np.random.default_rng(1), {}
    for point in rng.integers((10, 40), (110, 160), (25, 2)):
        asked[tuple(point)] = inside = bool(rng.integers(2))
        result = (session.add if inside else session.exclude)(point[None])
        union = result.union
        assert all(union[place] == wanted for place, wanted in asked.items())
        assert result.check()


def test_a_correction_overrules_a_seed_of_the_other_kind():
    corrector, result = solved(disc(60, 100, 45) * 1.0, {1: dab(60, 85), 2: dab(60, 115)})
    result = corrector.include(corrector.exclude(result, np.array([[60, 85]])), np.array([[3, 3]]))
    assert result.union[3, 3] and not result.union[60, 85]
    assert result.check()


def test_the_energy_of_a_corrected_result_returns_when_the_correction_is_reversed():
    corrector, before = solved(disc(60, 100, 45) - 0.4 * disc(60, 125, 5), [[60, 85]])
    holed = corrector.exclude(before, dab(60, 125))
    refilled = corrector.include(holed, dab(60, 125))
    assert np.array_equal(refilled.union, before.union)
    assert refilled.energy == pytest.approx(before.energy, rel=1e-4) != holed.energy


@pytest.mark.parametrize("model", MODELS)
def test_a_locked_part_stays_and_the_others_still_meet_it(model):
    body = disc(60, 70, 35) | disc(60, 120, 35)
    corrector, before = solved(body * 1.0, [[60, 70], [60, 120]], model=model)
    moved = as_seeds([[60, 70], [60, 140]], [[3, 3]], body.shape)
    after = ObjectSegmenter(before.scan).solve(moved, before.settings, previous=before, locked=frozenset([1]))
    assert np.array_equal(after.mask(1), before.mask(1))
    assert (after.union != body).sum() < 0.01 * body.sum()
    assert after.check()
    assert np.array_equal(corrector.exclude(after, dab(60, 50), locked=frozenset([1])).mask(1), before.mask(1))


@pytest.mark.parametrize("overhang", [1, 2])
def test_a_dab_that_overhangs_a_true_edge_takes_only_its_own_pixels(overhang):
    corrector, before = solved(disc(60, 100, 30) * 1.0, [[60, 100]])
    inner, outer = disc(60, 126 + overhang, 3.1), disc(60, 133 - overhang, 3.1)
    assert (inner > before.union).any() and (outer & before.union).any()
    assert np.array_equal(corrector.include(before, np.argwhere(inner)).union, before.union | inner)
    assert np.array_equal(corrector.exclude(before, np.argwhere(outer)).union, before.union > outer)


@pytest.mark.parametrize("level", [0.25, 0.5])
def test_a_dab_on_a_missed_bump_does_not_flood_what_its_rim_touches(level):
    body, bump, brush = disc(60, 60, 40), disc(60, 105, 15), disc(60, 117, 4.5)
    corrector, before = solved(np.maximum(body, level * bump), [[60, 60]])
    after = corrector.include(before, np.argwhere(brush))
    assert after.union[bump].mean() > 0.95
    assert (after.union > (before.union | bump | brush)).sum() < 30


@pytest.mark.parametrize("model", MODELS[1:])
def test_corrections_keep_parts_apart_and_locked_ones_whole(model):
    body = disc(60, 70, 35) | disc(60, 120, 35)
    corrector, before = solved(np.maximum(body, disc(60, 180, 15)), [[60, 70], [60, 120]], model=model)
    after = corrector.include(before, dab(60, 110), 1, locked=frozenset([2]))
    assert np.array_equal(after.mask(2), before.mask(2))
    assert after.overlap.max() == 1
    after = corrector.include(before, np.array([[60, x] for x in range(150, 190)]))
    assert after.union[60, 150:190].all()
    assert after.overlap.max() == 1


@pytest.mark.parametrize("x", [102, 106, 115, 150])
def test_a_dab_on_featureless_ground_takes_only_its_surroundings(x):
    corrector, before = solved(disc(60, 60, 40) * 1.0, [[60, 60]])
    added = corrector.include(before, dab(60, x)).union > before.union
    assert added[60, x]
    assert added.sum() < disc(60, 100, 0.3 * 40 + 3).sum()
    assert not (added > disc(60, x, 30)).any()


@pytest.mark.parametrize("points", [np.array([[60, 150]]), dab(60, 150)], ids=["click", "dab"])
def test_excluding_the_middle_of_an_island_removes_it(points):
    body, island = disc(60, 60, 30), disc(60, 150, 20)
    corrector, before = solved((body | island) * 1.0, [[60, 60], [60, 150]])
    assert np.array_equal(corrector.exclude(before, points).union, before.union & disc(60, 60, 50))
