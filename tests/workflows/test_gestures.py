"""One object from a click, a stroke, a box or a lasso: in generated images that once made it run away."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage.draw import circle_perimeter, line

import napari_kconvex as kc
from benchmarks.report import dice
from napari_kconvex.workflows.inputs import as_scan, as_seeds
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

SHAPE, SPACING = (40, 90, 100), (2.0, 1.0, 1.0)
Y, X = np.indices((160, 200))


def ball(centre, radii):
    return np.linalg.norm((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * SPACING / radii, axis=-1) < 1


def disc(y, x, radius):
    return np.hypot(Y - y, X - x) < radius


def noisy(clean, noise=0.05):
    return ndi.gaussian_filter(clean * 1.0, 0.6) + np.random.default_rng(0).normal(0, noise, clean.shape)


ORGAN, LESION = ball((20, 45, 50), (34, 38, 44)), ball((22, 40, 60), (9, 10, 11))
SCAN = noisy(ORGAN - 0.3 * LESION, 0.1)


def gesture(kind, axis, mask=LESION):
    index = (slice(None),) * axis + (int(np.argwhere(mask)[:, axis].mean()),)
    drawn, points = np.zeros(SHAPE, bool), np.argwhere(mask[index])
    (top, left), (bottom, right), (row, column) = points.min(0), points.max(0), points.mean(0).astype(int)
    if kind == "lasso":
        drawn[index] = ndi.binary_dilation(mask[index], iterations=2)
    else:
        where = {"box": np.s_[top - 1 : bottom + 2, left - 1 : right + 2], "stroke": np.s_[row, left + 3 : right - 2]}
        drawn[index][where.get(kind, (row, column))] = True
    return {"around" if kind in ("box", "lasso") else "seeds": drawn}


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("kind", ["click", "stroke", "box", "lasso"])
def test_any_gesture_along_any_axis_gives_a_faint_lesion_and_not_its_organ(kind, axis):
    result = kc.segment(SCAN, spacing=SPACING, **gesture(kind, axis))
    assert dice(result.union, LESION) > 0.85
    assert result.check()


@pytest.mark.parametrize("seeds", [[[20, 55, 35]], {1: [[20, 55, x] for x in range(30, 38)]}], ids=["click", "dab"])
def test_a_small_mark_in_the_organ_gives_the_organ(seeds):
    assert dice(kc.segment(SCAN, seeds, spacing=SPACING).union, ORGAN) > 0.96


def test_a_loop_is_used_together_with_strokes_and_background():
    result = kc.segment(SCAN, gesture("stroke", 0)["seeds"] * 4, [[22, 40, 74]], SPACING, **gesture("box", 1))
    assert result.ids == [4]
    assert dice(result.union, LESION) > 0.85


def test_a_stroke_beyond_a_box_extends_the_object():
    truth, box = disc(80, 70, 30) | disc(80, 115, 25), np.maximum(np.abs(Y - 80), np.abs(X - 70)) < 33
    result = kc.segment(noisy(truth), {1: [[80, x] for x in range(110, 130)]}, around=box)
    assert dice(result.union, truth) > 0.97


def test_a_second_stroke_through_an_organs_dark_core_does_not_take_the_fat_round_it():
    kidney, sinus = ball((20, 45, 50), (30, 20, 24)), ball((20, 45, 54), (12, 6, 10))
    strokes = {1: [[20, y, 34] for y in range(36, 54)], 2: [[20, 45, x] for x in range(36, 68)]}
    assert dice(kc.segment(noisy(kidney > sinus), strokes, spacing=SPACING).union, kidney) > 0.9


@pytest.mark.parametrize("outline", ["edge", "loose", "open", "box"])
def test_a_stroke_that_closes_is_a_lasso(outline):
    truth, stroke = disc(80, 100, 30), np.transpose(circle_perimeter(80, 100, 30 if outline == "edge" else 36))
    if outline == "open":
        stroke = stroke[(np.abs(stroke[:, 0] - 80) > 4) | (stroke[:, 1] < 100)]
    elif outline == "box":
        stroke = np.argwhere(np.maximum(np.abs(Y - 80), np.abs(X - 100)) == 34)
    result = kc.segment(noisy(truth), {3: stroke})
    assert result.ids == [3]
    assert dice(result.union, truth) > 0.97
    assert result.check()


def test_a_closed_stroke_in_even_tissue_stays_a_stroke():
    truth = disc(80, 100, 55)
    assert dice(kc.segment(noisy(truth), {1: np.transpose(circle_perimeter(80, 100, 18))}).union, truth) > 0.97


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_stroke_along_a_ring_or_a_band_gives_just_that(noise):
    ring, band = disc(80, 100, 45) > disc(80, 100, 36), np.abs(Y - X + 20) < 6.4
    for truth, stroke in ((ring, circle_perimeter(80, 100, 40)), (band, line(20, 40, 140, 160))):
        image = truth + np.random.default_rng(0).normal(0, noise, truth.shape)
        assert dice(kc.segment(image, {1: np.transpose(stroke)}).union, truth) > 0.9


def test_an_eroded_mask_as_the_seed_gives_the_object():
    seeds = ndi.binary_erosion(ORGAN, iterations=3)
    assert dice(kc.segment(SCAN, seeds, spacing=SPACING).union, ORGAN) > 0.97


def test_parts_are_added_round_a_bend_unless_the_user_chose_the_shape():
    hook = (disc(80, 100, 55) > disc(80, 100, 30)) & (Y < 100)
    image, seeds = noisy(hook), {1: [[y, 58] for y in range(66, 94)]}
    free, held = kc.segment(image, seeds), kc.segment(image, seeds, settings={"theta": 70})
    assert len(free.parts) > 1 and dice(free.union, hook) > 0.95 and free.check()
    assert held.ids == [1] and dice(held.union, hook) < 0.9


def test_the_object_stays_within_a_region_and_fills_its_share_of_it():
    truth, region = disc(80, 100, 40), X < 115
    result = kc.segment(noisy(truth), [[80, 90]], within=region)
    assert not (result.union > region).any()
    assert dice(result.union, truth & region) > 0.98
    assert result.check()


def test_a_probability_map_finds_the_marked_one_of_objects_that_the_image_does_not_show():
    marked, other = disc(70, 60, 25), disc(90, 140, 30)
    probability = ndi.gaussian_filter(0.9 * (marked | other) + 0.05, 1.5)
    noise = np.random.default_rng(0).normal(size=marked.shape)
    for given in ({"seeds": [[70, 65]]}, {"around": disc(70, 60, 32)}):
        assert dice(kc.segment(noise, probability=probability, **given).union, marked) > 0.98


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"around": np.zeros(Y.shape, bool)}, "holds no pixel"),
        ({"around": np.ones((9, 9), bool)}, "image's shape"),
        ({"seeds": [[80, 100]], "within": X < 20}, "outside `within`"),
        ({"seeds": [[80, 100]], "probability": np.ones((9, 9))}, "one number for each pixel"),
        ({"seeds": [[80, 100]], "probability": X}, "between 0 and 1"),
        ({"seeds": [[80, 100]], "probability": np.full(X.shape, np.nan)}, "between 0 and 1"),
    ],
)
def test_a_bad_loop_region_or_map_gets_its_cause(given, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.segment(disc(80, 100, 40), **given)


def test_confidence_falls_as_an_object_fades():
    truth = disc(80, 100, 25)
    clear, faint, absent = (
        kc.segment(noisy(level * truth, 0.2), [[80, 100]]).parts[0].confidence for level in (2, 0.15, 0)
    )
    assert 1 > clear > 0.85 and clear > faint > absent > 0


def test_the_most_doubtful_place_is_where_the_outline_is_wrong():
    truth = disc(80, 100, 40)
    image, bitten = noisy(truth), truth > disc(80, 135, 20)
    prompts = as_seeds([[80, 90]], None, truth.shape)
    places = ObjectSegmenter(as_scan(image)).doubt(kc.from_labels(bitten, image), prompts)
    assert (truth > bitten)[*places[0]]


def test_including_a_spot_beside_a_small_lesion_does_not_take_the_organ():
    session = kc.Session(SCAN, gesture("stroke", 0)["seeds"], spacing=SPACING)
    session.solve()
    session.add([[22, 40 + dy, 74 + dx] for dy in (-1, 0, 1) for dx in (-1, 0, 1)])
    session.solve()
    assert session.result.union[22, 40, 74]
    assert session.result.union.sum() < 1.5 * LESION.sum()
