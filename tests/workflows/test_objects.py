import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_kconvex as kc
from napari_kconvex.results.scores import mask_scores
from napari_kconvex.workflows.phantom import ct_phantom


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def lobes(shape=(24, 56, 64), spacing=(2.0, 1.0, 1.0), noise=0.1):
    """Two overlapping balls, a stroke in each, and a background stroke."""
    at = np.moveaxis(np.indices(shape), 0, -1) * spacing
    centres = np.array([[23, 22, 22], [25, 33, 41]])[:, -len(shape) :]
    truth = (np.linalg.norm(at[..., None, :] - centres, axis=-1) < [16, 14]).any(axis=-1)
    seeds, background = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    for part, (*row, x) in enumerate((centres / spacing).astype(int), 1):
        seeds[(*row, slice(x - 5, x + 5))] = part
    background[(*(centres[0] / spacing).astype(int)[:-2], 52, slice(4, 30))] = True
    return truth + np.random.default_rng(0).normal(0, noise, shape), seeds, background, truth


def flat_lobes(noise=0.1):
    return lobes((56, 64), (1.0, 1.0), noise)


@pytest.fixture(scope="module")
def phantom():
    made = ct_phantom()
    return made, kc.segment(made.scan, made.seeds, made.background)


def test_the_phantoms_organ_is_told_from_neighbours_of_the_same_brightness(phantom):
    made, result = phantom
    assert dice(result.union, made.truth) > 0.98
    assert result.check()


def test_labels_partition_the_union_into_parts_that_are_neither_slivers_nor_the_whole(phantom):
    _, result = phantom
    labels, union = result.labels, result.union
    assert np.array_equal(labels > 0, union)
    for part in result.ids:
        assert not ((labels == part) > result.mask(part)).any()
        assert 0.03 < (labels == part).sum() / union.sum() <= result.mask(part).sum() / union.sum() < 0.7


def test_a_real_liver_is_outlined(real_data):
    image, seeds, background, truth = (
        kc.read(real_data / "liver" / f"btcv0002_{kind}.nii.gz") for kind in ("image", "seeds", "background", "truth")
    )
    result = kc.segment(image, seeds, background)
    assert mask_scores(result.union, truth.data)["dice"] > 0.95
    assert result.check()


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("radius", [7, 60])
def test_one_click_and_no_background_gives_a_disc_of_any_size(radius, noise):
    truth = np.hypot(*(np.indices((180, 200)) - 90)) < radius
    image = truth + np.random.default_rng(1).normal(0, noise, truth.shape)
    assert dice(kc.segment(image, [[91, 88]]).union, truth) > 0.95


def test_the_outline_of_a_blurred_edge_lies_at_its_half_way_level():
    truth = np.hypot(*(np.indices((120, 120)) - 60)) < 35
    image = ndi.gaussian_filter(truth * 1.0, 1.2) + np.random.default_rng(2).normal(0, 0.03, truth.shape)
    radius = np.sqrt(kc.segment(image, [[60, 60]], [[3, 3]]).union.sum() / np.pi)
    assert radius == pytest.approx(35, abs=0.7)


def test_a_long_tube_that_stands_out_is_followed_to_its_end():
    truth = np.zeros((60, 400), bool)
    truth[25:35, 10:390] = True
    image = truth + np.random.default_rng(3).normal(0, 0.05, truth.shape)
    assert dice(kc.segment(image, [[30, 20]], settings={"prior": "star"}).union, truth) > 0.97


def test_an_object_that_differs_only_in_hue_is_found():
    _, seeds, background, truth = flat_lobes()
    image = np.where(truth[..., None], [160, 100, 100], [100, 160, 100])
    image = (image + np.random.default_rng(4).normal(0, 8, image.shape)).astype(np.uint8)
    assert dice(kc.segment(image, seeds, background).union, truth) > 0.98


def test_parts_of_different_brightness_make_one_object():
    image, seeds, background, truth = flat_lobes(0.05)
    image[:, 32:] += truth[:, 32:]
    for settings in ({}, {"parts": {2: {"own_intensity": True}}}):
        assert dice(kc.segment(image, seeds, background, settings=settings).union, truth) > 0.97


@pytest.mark.parametrize(
    "change",
    [lambda a: a[::-1, :, ::-1], lambda a: a.transpose(2, 0, 1)],
    ids=["flipped", "transposed"],
)
def test_a_turned_image_gives_the_turned_result(phantom, change):
    made, result = phantom
    spacing = np.array(made.scan.spacing)[np.argsort(np.abs(change(made.seeds).strides))[::-1].argsort()]
    turned = kc.segment(change(made.scan.data), change(made.seeds), change(made.background), spacing)
    assert dice(turned.union, change(result.union)) >= 0.99


@pytest.mark.parametrize(("gain", "offset", "unit"), [(1e-30, 0, 1e-6), (-3, 1e9, 1), (1e200, 0, 1e6)])
def test_exposure_and_units_do_not_matter(gain, offset, unit):
    image, seeds, background, _ = lobes()
    expected = kc.segment(image, seeds, background, (2, 1, 1))
    result = kc.segment(image * gain + offset, seeds, background, np.multiply((2, 1, 1), unit))
    assert dice(result.union, expected.union) >= 0.999
    assert result.energy == pytest.approx(expected.energy, rel=0.02)


def test_a_finer_image_gives_the_same_outline_and_energy():
    image, seeds, background, _ = lobes(noise=0)
    coarse = kc.segment(image, seeds, background, (2, 1, 1))
    fine = kc.segment(*(a.repeat(2, axis=0) for a in (image, seeds, background)), (1, 1, 1))
    assert dice(fine.union, coarse.union.repeat(2, axis=0)) > 0.98
    assert fine.energy == pytest.approx(coarse.energy, rel=0.1)


def test_exact_and_either_engine_give_the_default_result():
    image, seeds, background, truth = lobes(noise=0.25)
    grid, other, exact = (
        kc.segment(image, seeds, background, (2, 1, 1), settings=settings)
        for settings in ({}, {"engine": "pymaxflow"}, {"exact": True})
    )
    assert dice(grid.union, truth) > 0.97
    assert all(np.array_equal(grid.mask(part), other.mask(part)) for part in grid.ids)
    assert dice(grid.union, exact.union) >= 0.99


def test_the_number_of_threads_does_not_matter(phantom, monkeypatch):
    made, result = phantom
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    alone = kc.segment(made.scan, made.seeds, made.background)
    assert all(np.array_equal(alone.mask(part), result.mask(part)) for part in result.ids)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "u4", "i8", "f2", ">f4", "f8"])
def test_any_numeric_type_and_memory_layout_will_do(dtype):
    _, seeds, background, truth = flat_lobes()
    image = np.asfortranarray((truth * 100).astype(dtype).repeat(2, axis=1))[:, ::2]
    image.flags.writeable = False
    assert dice(kc.segment(image, seeds, background).union, truth) > 0.99


@pytest.mark.parametrize("seed", range(40))
def test_random_input_gives_a_valid_result_or_an_input_error(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 9, 30], rng.integers(2, 4)))
    image = ndi.gaussian_filter(rng.normal(size=shape), rng.choice([0, 2])) * rng.choice([1e-300, 1, 1e300])
    if rng.random() < 0.3:
        image.flat[rng.integers(image.size)] = rng.choice([-1, 1]) * np.finfo(float).max
    seeds, background = (rng.integers(0, shape, (n, len(shape))) for n in (rng.integers(1, 5), rng.integers(0, 4)))
    settings = {
        "prior": rng.choice(["hedgehog", "star", "geodesic", "convex"]),
        "model": rng.choice(["k-convexity", "k-convexity", "k-regions", "k-disjoint"]),
        "energy": rng.choice(["tuned", "paper"]),
        "theta": rng.choice([0, 20, 60, 90]),
        "smoothness": rng.choice([0, 1, 1000]),
        "exact": rng.random() < 0.3,
    }
    try:
        result = kc.segment(image, seeds, background, rng.choice([0.05, 1, 7], len(shape)), settings=settings)
    except kc.InputError as error:
        assert any(cause in str(error) for cause in ("marked as both", "constant", "convex", "cannot overlap"))
        return
    assert result.ids == list(range(1, len(seeds) + 1))
    assert result.check(), result.check()
    assert np.isfinite(result.energy)


@pytest.mark.parametrize(
    ("image", "seeds", "background", "cause"),
    [
        (np.eye(9), np.zeros((9, 9)), None, "no seeds"),
        (np.eye(9), None, None, "no seeds"),
        (np.eye(9), [[4, 9]], None, r"outside the image of shape \(9, 9\)"),
        (np.eye(9), np.ones((8, 9)), None, r"image's shape \(9, 9\)"),
        (np.eye(9), [[4, 4]], [[4, 4]], "both part 1 and background"),
        (np.eye(9), np.full((9, 9), 0.5), None, "whole numbers"),
        (np.pad(np.eye(300), (0, 1), constant_values=np.nan), [[4, 4]], None, "NaN"),
        (np.full((90, 90), 7), [[4, 4]], None, "constant"),
        (np.eye(9) * 1j, [[4, 4]], None, "complex"),
        (np.arange(9), [[4]], None, "2 or 3 spatial axes"),
        (np.eye(20), np.arange(400).reshape(20, 20), None, "at most 100 parts"),
    ],
)
def test_bad_input_gets_its_cause(image, seeds, background, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.segment(image, seeds, background)


def test_a_result_that_is_only_its_seeds_or_the_whole_image_says_why():
    image, seeds, background, _ = flat_lobes()
    assert not kc.segment(image, seeds, background).notes
    assert "hardly larger" in kc.segment(image, [[22, 22]], [[22, 24]], settings={"theta": 0}).notes[0]
    assert "fills the image" in kc.segment(image, [[22, 22]], probability=np.ones(image.shape)).notes[0]


def test_a_job_too_large_for_memory_is_refused_before_it_is_allocated():
    profile = (np.abs(np.arange(20_000) - 10_000) < 5_000).astype(np.uint8)
    image = np.broadcast_to(profile, (20_000,) * 3)
    with pytest.raises(kc.InputError, match="GB of memory"):
        kc.segment(image, [[5_000, 5_000, 10_000], [15_000, 15_000, 10_000]], settings={"exact": True})


def test_progress_rises_to_one_and_can_cancel():
    image, seeds, background, _ = lobes()
    shares = []
    kc.segment(image, seeds, background, progress=lambda share, step: shares.append(share))
    assert shares == sorted(shares) and shares[0] == 0 and shares[-1] == 1

    def cancel(share, step):
        if share > 0.5:
            raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        kc.segment(image, seeds, background, progress=cancel)


@pytest.mark.parametrize(
    ("shape", "radius", "off", "noise"), [((160, 160), 45, 40, 0.25), ((160, 160), 20, 6, 0.5), ((48,) * 3, 12, 4, 0.5)]
)
def test_one_click_finds_a_ball_in_heavy_noise(shape, radius, off, noise):
    middle = np.array(shape) // 2
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - middle, axis=-1) < radius
    for seed in range(5):
        image = ball + np.random.default_rng(seed).normal(0, noise, shape)
        found = kc.segment(image, [[*middle[:-1], middle[-1] - off]]).union
        assert (found != ball).sum() < 0.1 * ball.sum()


def test_a_few_slices_give_what_one_of_them_does():
    y, x = np.indices((200, 200))
    clean = (np.hypot(y - 100, x - 80) < 60) + 0.5 * (np.hypot(y - 100, x - 150) < 30)
    image = np.minimum(clean, 1) + np.random.default_rng(0).normal(0, 0.3, (3, 200, 200))
    found = kc.segment(image, [[1, 100, 80]]).union
    assert (found != (clean >= 1)).sum() < 0.02 * found.sum()


def test_part_ids_may_be_the_digits_that_json_gives():
    image, _, background, _ = flat_lobes()
    assert kc.segment(image, {"10": [[22, 22]], "9": [[22, 26]]}, background).ids == [9, 10]


def test_a_masked_array_is_refused_rather_than_unmasked():
    with pytest.raises(kc.InputError, match="masked"):
        kc.segment(np.ma.masked_equal(np.eye(9), 1), [[1, 2]])


def test_a_path_in_place_of_an_array_is_told_to_be_read_first():
    for image, seeds in (("ct.nii.gz", [[1, 1]]), (np.eye(9), "seeds.csv")):
        with pytest.raises(kc.InputError, match="`read`"):
            kc.segment(image, seeds)
