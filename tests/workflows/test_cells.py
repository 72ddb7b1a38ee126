import numba
import numpy as np
import pytest
import tifffile
from ellipsoids import dice, ellipsoids, mean_dice
from scipy import ndimage
from skimage.data import cell
from skimage.io import imread

import napari_kconvex as kc
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.workflows.cells import calibrate
from napari_kconvex.workflows.inputs import as_scan

IMAGE, CLICKS, MASKS = ellipsoids()
Y, X = np.indices(IMAGE.shape)


def masks_of(result):
    return np.array([result.mask(i) for i in result.ids])


def discs(centres, radius, levels, shape=(128, 128), noise=0.01):
    y, x = np.indices(shape)
    masks = np.array([np.hypot(y - cy, x - cx) < radius for cy, cx in centres])
    image = ndimage.gaussian_filter(np.tensordot(np.array(levels, float), masks, 1), 0.8)
    return image + np.random.default_rng(0).normal(0, noise, shape), masks


@pytest.fixture(scope="module")
def plain():
    return kc.segment_cells(IMAGE, CLICKS)


def test_clicked_cells_get_their_whole_outlines(plain):
    assert mean_dice(plain, MASKS) > 0.96
    assert dice(plain.overlap > 1, MASKS.sum(axis=0) > 1) > 0.8
    assert plain.notes == ()


def test_overlapping_ellipsoids_are_recovered_from_noisy_thick_slices():
    image, clicks, masks = ellipsoids((20, 56, 56), 5, 11, (2, 1, 1), noise=0.25, rng=1)
    result = kc.segment_cells(image, clicks, spacing=(2, 1, 1))
    assert mean_dice(result, masks) > 0.93
    assert dice(result.overlap > 1, masks.sum(axis=0) > 1) > 0.6
    assert result.check()


@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic", "convex"])
def test_each_prior_holds_and_both_engines_agree(prior):
    results = [kc.segment_cells(IMAGE, CLICKS, settings={"prior": prior, "engine": e}) for e in ("grid", "pymaxflow")]
    assert np.array_equal(*map(masks_of, results))
    assert results[0].energy == results[1].energy
    assert mean_dice(results[0], MASKS) > 0.95
    assert results[0].check()
    assert not results[0].check().unchecked


def test_cells_can_each_have_their_own_prior():
    field = np.stack([Y - CLICKS[3, 0], X - CLICKS[3, 1]])
    parts = {1: {"prior": "convex"}, 2: {"prior": "star"}, 3: {"theta": 2}, 4: {"field": field}}
    result = kc.segment_cells(IMAGE, CLICKS, settings={"parts": parts})
    assert [result.part(i).prior.name for i in (1, 2)] == ["convex", "star"]
    assert result.part(3).prior.theta == 2
    assert result.check()
    assert mean_dice(result, MASKS) > 0.94


def test_the_papers_energy_gives_round_cells():
    image, masks = discs([(60, 50), (64, 72)], 15, [1, 1])
    result = kc.segment_cells(image, [(60, 50), (64, 72)], settings={"energy": "paper"})
    assert result.part(1).prior.theta == 5
    assert mean_dice(result, masks) > 0.88
    assert result.check()


def test_an_exact_solve_is_no_worse_than_one_in_a_band(plain):
    exact = kc.segment_cells(IMAGE, CLICKS, settings={"exact": True})
    assert exact.energy <= plain.energy + 1e-3 * abs(plain.energy)
    assert mean_dice(exact, masks_of(plain)) > 0.99


SAME_PICTURE = {
    "dark": lambda: kc.segment_cells(5 - IMAGE, CLICKS),
    "huge": lambda: kc.segment_cells(IMAGE * 1e300, CLICKS),
    "tiny": lambda: kc.segment_cells(IMAGE * 1e-200, CLICKS),
    "offset": lambda: kc.segment_cells(IMAGE + 1e9, CLICKS),
    "big-endian": lambda: kc.segment_cells((IMAGE * 1000 + 900).astype(">u2"), CLICKS),
    "half floats": lambda: kc.segment_cells(IMAGE.astype(np.float16), CLICKS),
    "strided and read-only": lambda: kc.segment_cells(np.broadcast_to(np.asfortranarray(IMAGE), IMAGE.shape), CLICKS),
    "micrometres": lambda: kc.segment_cells(IMAGE, CLICKS, spacing=0.013, units="um"),
    "colour": lambda: kc.segment_cells((220 - IMAGE[..., None] * [20, 60, 35]).astype(np.uint8), CLICKS),
    "one slice": lambda: kc.segment_cells(IMAGE[None], np.pad(CLICKS, ((0, 0), (1, 0)))),
    "one row of each slice": lambda: kc.segment_cells(IMAGE[:, None], np.insert(CLICKS, 1, 0, axis=1)),
}


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_the_same_picture_in_another_form_gives_the_same_cells(plain, form):
    assert dice(masks_of(SAME_PICTURE[form]()).reshape(MASKS.shape), masks_of(plain)) > 0.99


def turnable(kind):
    """Return an image, clicks and a spacing. The smear is read on a coarser grid that divides neither side."""
    if kind == "smear":
        image, centres, _ = smear()
        return image[:209, :229], np.array(centres), (1, 1)
    if kind == "volume":
        return *ellipsoids((14, 36, 40), 4, 8, (2, 1, 1), noise=0.4, rng=1)[:2], (2, 1, 1)
    return IMAGE, CLICKS, (1, 1)


@pytest.mark.parametrize("clicked", [True, False])
@pytest.mark.parametrize("kind", ["plain", "smear", "volume"])
def test_a_flipped_and_transposed_image_gives_the_matching_cells(kind, clicked):
    image, clicks, spacing = turnable(kind)
    result = kc.segment_cells(image, clicks if clicked else None, spacing=spacing)
    clicks = (np.subtract(image.shape, 1) - clicks)[:, ::-1]
    turned = kc.segment_cells(np.flip(image).T, clicks if clicked else None, spacing=spacing[::-1])
    back = np.array([np.flip(mask.T) for mask in masks_of(turned)])
    assert instance_scores(result, back)["mean_dice"] > 0.999


def test_the_number_of_threads_changes_nothing(monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(kc.segment_cells(np.tile(IMAGE, (2, 3))))
    assert np.array_equal(*map(masks_of, results))


def test_uneven_light_does_not_matter():
    light = 3 * np.exp(-((Y - 10) ** 2 + (X - 100) ** 2) / (2 * 110**2)) + X / 100
    assert mean_dice(kc.segment_cells(IMAGE + light, CLICKS), MASKS) > 0.94


@pytest.mark.parametrize("clicked", [True, False])
def test_a_dim_cell_beside_bright_ones_is_outlined(clicked):
    centres = [(30, 30), (30, 90), (64, 60), (64, 87), (100, 40)]
    image, masks = discs(centres, 13, [1, 1, 1, 0.1, 1])
    result = kc.segment_cells(image, centres if clicked else None)
    assert instance_scores(result, masks, 0.8)["f1"] == 1
    assert result.notes == ()


@pytest.mark.parametrize(("shape", "radius"), [((700, 900), 6), ((100, 100), 38)])
def test_one_cell_is_found_whether_the_field_is_nearly_empty_or_nearly_full(shape, radius):
    image, masks = discs([(50, 52)], radius, [1], shape, noise=0.05)
    for clicks in (None, [(50, 52)]):
        assert mean_dice(kc.segment_cells(image, clicks), masks) > 0.92


def test_the_size_of_cells_in_a_large_patchy_field_is_not_that_of_the_patches():
    patches = np.random.default_rng(0).uniform(0, 0.8, (12, 12)).repeat(256, axis=0).repeat(256, axis=1)
    field = np.tile(IMAGE.astype(np.float32), (24, 24)) + 0.3 * patches.astype(np.float32)
    assert calibrate(field).diameter == pytest.approx(28, rel=0.3)


def test_small_spots_on_a_steep_ramp_of_light_are_found():
    centres = [(y, x + y % 7) for y in range(10, 250, 22) for x in range(10, 240, 24)]
    image, masks = discs(centres, 3, [1] * len(centres), (256, 256), noise=0.05)
    image += 3 * np.exp(-np.square(np.indices(image.shape) - 150).sum(axis=0) / 150**2)
    assert instance_scores(kc.segment_cells(image), masks)["f1"] > 0.97


def test_the_dark_corners_of_a_vignette_are_not_taken_for_cells():
    centres = [(y, x + y % 11) for y in range(12, 240, 27) for x in range(12, 310, 27)]
    image = 1 - discs(centres, 10, [0.25] * len(centres), (240, 320))[0]
    y, x = np.indices(image.shape)
    image *= np.exp(-((np.hypot(y - 110, x - 170) / 200) ** 2))
    assert calibrate(as_scan(image)).diameter == pytest.approx(20, rel=0.25)


def test_the_background_round_a_dark_halo_is_no_cell():
    result = kc.segment_cells(cell())
    assert [part.patch.sum() for part in result.parts] == [pytest.approx(np.pi * 62**2, rel=0.15)]


def test_flat_nuclei_in_a_stack_are_found_whole():
    z, y, x = np.indices((18, 44, 80))
    masks = np.array([((z - 9) / 5) ** 2 + ((y - 22) / 13) ** 2 + ((x - at) / 16) ** 2 < 1 for at in (20, 60)])
    image = ndimage.gaussian_filter(masks.sum(axis=0, dtype=float), 1) + np.random.default_rng(0).normal(
        0, 0.05, z.shape
    )
    assert instance_scores(kc.segment_cells(image), masks, 0.75)["f1"] == 1


def test_a_cell_of_twice_the_usual_size_is_found_whole():
    small, masks = discs(
        [(20, x) for x in range(20, 200, 30)] + [(50, x) for x in range(20, 200, 30)], 9, [1] * 12, (128, 200)
    )
    large, mask = discs([(98, 90)], 19, [1], (128, 200))
    assert instance_scores(kc.segment_cells(small + large), np.r_[masks, mask], 0.8)["f1"] == 1


def test_clicked_cells_do_not_swallow_unclicked_neighbours():
    for click, mask in zip(CLICKS, MASKS, strict=True):
        assert dice(kc.segment_cells(IMAGE, [click]).mask(1), mask) > 0.85


def test_cells_are_found_without_clicks_and_their_seeds_give_them_again():
    found = kc.segment_cells(IMAGE)
    assert instance_scores(found, MASKS, 0.8)["f1"] == 1
    again = kc.segment_cells(IMAGE, [part.seeds[0] for part in found.parts])
    assert mean_dice(again, masks_of(found)) > 0.98


def smear():
    centres = [(70, 70), (80, 120), (125, 90), (150, 170)]
    pale, masks = discs(centres, 38, [0.25] * 4, (210, 230))
    return np.exp(-pale - discs(centres, 6, [0.9] * 4, (210, 230))[0]), centres, masks


def test_pale_cells_are_outlined_and_not_their_nuclei():
    image, centres, masks = smear()
    calibration = calibrate(as_scan(image))
    assert (calibration.polarity, calibration.nucleated) == ("dark", True)
    assert calibration.diameter == pytest.approx(76, rel=0.15)
    assert mean_dice(kc.segment_cells(image, centres), masks) > 0.95
    assert instance_scores(kc.segment_cells(image), masks, 0.85)["f1"] == 1


def test_what_is_worked_out_can_be_overridden():
    scan = as_scan(smear()[0], spacing=0.5)
    calibration = calibrate(scan, None, kc.Settings(polarity="bright", diameter=7, appearance="solid"))
    assert (calibration.polarity, calibration.diameter, calibration.nucleated) == ("bright", 7, False)


def test_a_nuclear_channel_seeds_the_cells():
    stain = discs(CLICKS, 4, [1] * len(CLICKS))[0]
    for result in (
        kc.segment_cells(np.stack([stain, IMAGE]), channel_axis=0, nuclei=0),
        kc.segment_cells(IMAGE, nuclei=stain),
    ):
        assert instance_scores(result, MASKS, 0.85)["f1"] == 1


def test_a_label_image_keeps_its_ids_and_pixels_and_grows_only_under_neighbours():
    gaps = np.hypot(Y - CLICKS[:, :1, None], X - CLICKS[:, 1:, None])
    labels = 10 * (np.where(MASKS, gaps, np.inf).argmin(axis=0) + 1) * MASKS.any(axis=0)
    result = kc.segment_cells(IMAGE, labels=labels)
    assert result.ids == [10, 20, 30, 40, 50, 60]
    assert np.array_equal(result.labels[labels > 0], labels[labels > 0])
    assert dice(result.union, labels > 0) > 0.995
    assert dice(result.overlap > 1, MASKS.sum(axis=0) > 1) > 0.8
    assert result.check()


@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic"])
def test_any_seeds_of_either_kind_are_obeyed(prior):
    rng = np.random.default_rng(0)
    for _ in range(4):
        marks = np.zeros(IMAGE.shape, int)
        marks[*rng.integers(40, 90, (2, 30))] = rng.integers(1, 6, 30)
        result = kc.segment_cells(IMAGE, marks * (marks < 5), marks == 5, settings={"prior": prior})
        assert result.check()


def test_duplicate_clicks_keep_their_ids_and_are_reported(plain):
    result = kc.segment_cells(IMAGE, [*CLICKS, CLICKS[1]])
    assert np.array_equal(result.mask(7), result.mask(2))
    assert dice(result.mask(2), plain.mask(2)) > 0.98
    assert "Cell 7 has the same seed" in result.notes[0]


def test_a_click_on_background_keeps_its_id_and_is_reported():
    empty = np.unravel_index(ndimage.distance_transform_edt(~MASKS.any(axis=0))[9:-9, 9:-9].argmax(), (110, 110))
    result = kc.segment_cells(IMAGE, [*CLICKS, np.add(empty, 9)])
    assert result.mask(7).any()
    assert not (result.mask(7) & MASKS.any(axis=0)).any()
    assert result.notes == ("Cell 7 seems to lie on empty background.",)


@pytest.mark.parametrize("shape", [(96, 96), (300, 400), (20, 40, 40)])
def test_an_image_with_no_cells_gives_none_and_says_so(shape):
    rng = np.random.default_rng(0)
    for image in (np.zeros(shape), rng.poisson(20, shape), rng.poisson(0.5, shape), rng.normal(size=shape)):
        result = kc.segment_cells(image)
        assert result.ids == []
        assert "No cells" in result.notes[0]


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 40), (40, 1), (2, 2), (3, 50), (1, 1, 9), (2, 9, 9), (9, 1, 9), (30, 30)]
)
def test_any_shape_and_spacing_gives_a_valid_result(shape):
    rng = np.random.default_rng(0)
    for image in (np.ones(shape, np.int8), rng.random(shape) < 0.5, rng.normal(size=shape) * 1e30):
        for clicks in (None, {1: rng.integers(shape)[None], 5: rng.integers(shape)[None]}):
            result = kc.segment_cells(image, clicks, spacing=rng.choice([0.2, 1, 150], len(shape)))
            assert clicks is None or result.ids == [1, 5]
            assert result.check()
            assert len(result.measure()) == len(result.ids)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seeds": [(5, 128)]}, "outside the image"),
        ({"seeds": CLICKS, "nuclei": 0}, "pass one"),
        ({"nuclei": 2}, "1 channel"),
        ({"nuclei": np.ones((5, 6))}, "nuclei has shape"),
        ({"labels": np.ones((5, 6))}, "label image has shape"),
        ({"settings": {"diameter": 0.01}}, "a pixel measures 1"),
        ({"calibration": "bright"}, "calibrate"),
        ({"image": np.full((9, 9), np.nan)}, "NaN"),
        ({"seeds": {1: [(9, 9), (9, 15)]}, "background": [(9, 12)], "settings": {"prior": "convex"}}, "between"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.segment_cells(**{"image": IMAGE, **options})


def test_progress_rises_to_one_and_can_cancel():
    shares = []
    kc.segment_cells(IMAGE, progress=lambda share, step: shares.append(share))
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(share, step):
        if share > 0.5:
            raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        kc.segment_cells(IMAGE, CLICKS, progress=cancel)


@pytest.mark.parametrize(("case", "least"), [("cervical/synth23", 0.9), ("nuclei2d/3f9fc8e63f", 0.93)])
def test_real_cells_are_outlined(real_data, case, least):
    truth = tifffile.imread(real_data / f"{case}_truth.tif")
    clicks = np.loadtxt(real_data / f"{case}_points.csv", delimiter=",", skiprows=1)[:, 1:]
    result = kc.segment_cells(imread(real_data / f"{case}_image.png"), clicks)
    assert instance_scores(result, truth, by_order=True)["mean_dice"] > least
