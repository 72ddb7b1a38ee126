import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data
from small_cases import dice

import napari_kconvex as kc
from napari_kconvex.workflows.classes import reader


def bands(shape=(48, 60), means=(40, 110, 200), noise=6, seed=0):
    """Return an image of upright bands, and their numbers."""
    truth = np.broadcast_to(np.arange(shape[-1]) * len(means) // shape[-1], shape)
    image = np.array(means, float)[truth]
    return (image + np.random.default_rng(seed).normal(0, noise, image.shape)).round().clip(0, 255), truth + 1


def assert_sound(mixture):
    table = mixture.table()
    assert np.isfinite(table.to_numpy(float)).all()
    assert (table.filter(regex="^(sd|sigma|weight)") > 0).all(axis=None)
    assert mixture.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "<i2", ">i2", "i4", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("shape", [(48, 60), (1, 900), (1, 30, 60), (9, 12, 30)])
def test_classes_are_counted_and_numbered_by_rising_mean(dtype, shape):
    image, truth = bands(shape)
    image = image.astype(dtype)[..., ::-1]
    image.flags.writeable = False
    mixture = kc.fit_mixture(image)
    assert mixture.means == pytest.approx([40, 110, 200], abs=1.5)
    for smoothness in (0, None):
        assert np.array_equal(mixture.predict(image, smoothness), truth[..., ::-1])


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1 / 255, 0), (3, -1000), (1e60, 1e62)])
def test_scaled_flipped_and_transposed_images_give_the_matching_classes(scale, offset):
    image = data.coins()[::3, ::3]
    moved = (image.T[::-1] * float(scale)) + offset
    ours, theirs = kc.fit_mixture(image), kc.fit_mixture(moved)
    assert np.array_equal(ours.predict(image, 0).T[::-1], theirs.predict(moved, 0))
    assert np.mean(ours.predict(image).T[::-1] == theirs.predict(moved)) > 0.995


@pytest.mark.parametrize("options", [{"truncated": False}, {"truncated": False, "start": "hierarchical"}, {"r": 1}])
def test_the_rivals_are_options(options):
    image, truth = bands()
    mixture = kc.fit_mixture(image, 3, **options)
    assert np.array_equal(mixture.predict(image, 0), truth)
    assert np.isfinite(mixture.density.low).all() == options.get("truncated", True)
    assert "r" not in options or (mixture.density.r == 1).all()


COLOURS = [(20, 30, 160), (190, 60, 50), (70, 160, 70)]


@pytest.mark.parametrize(
    ("convert", "axis", "space"),
    [
        (lambda rgb: rgb.astype(np.uint8), None, "lab"),
        (lambda rgb: np.dstack([rgb, np.full(rgb.shape[:2], 255)]).astype(np.uint8), None, "lab"),
        (lambda rgb: np.moveaxis(rgb, -1, 0).astype(np.uint8), 0, "lab"),
        (lambda rgb: rgb / 255, None, "lab"),
        (lambda rgb: (rgb * [1, 0.02, 90]).astype(np.float32), 2, "channels"),
        (lambda rgb: np.dstack([rgb[..., :2], 0 * rgb]).astype(np.uint16), 2, "channels"),
    ],
)
def test_colours_and_channels_are_told_apart(convert, axis, space):
    rgb, truth = bands(means=COLOURS)
    image = convert(rgb)
    mixture = kc.fit_mixture(image, channel_axis=axis)
    labels = mixture.predict(image)
    assert (mixture.space, mixture.n_classes, mixture.smoothness) == (space, 3, 4)
    assert len(np.unique(labels * 4 + truth)) == len(np.unique(labels)) == 3
    assert mixture.rebuild(image, labels).shape == image.shape


def test_a_fourth_channel_that_is_not_opacity_is_fitted():
    image, truth = bands(means=[(50, 50, 50, 20), (50, 50, 50, 120)])
    assert np.array_equal(kc.fit_mixture(image.astype(np.uint8)).predict(image), truth)


def test_grey_saved_as_rgb_gives_the_classes_of_the_grey():
    grey = data.coins()[::2, ::2]
    rgb = np.dstack([grey] * 3)
    mixture = kc.fit_mixture(rgb)
    assert np.array_equal(mixture.predict(rgb), kc.fit_mixture(grey).predict(grey))
    assert np.array_equal(mixture.predict(rgb), mixture.predict(grey))


def n_pieces(labels):
    return sum(ndimage.label(labels == number, np.ones((3, 3)))[1] for number in np.unique(labels))


@pytest.mark.parametrize("channels", [slice(None), 1])
@pytest.mark.parametrize("n_classes", [None, 6])
def test_a_photograph_becomes_regions_only_on_request(channels, n_classes):
    photograph = data.astronaut()[::3, ::3, channels]
    coarse, fine = (kc.fit_mixture(photograph, n_classes, regions=regions) for regions in (True, False))
    assert n_pieces(coarse.predict(photograph)) < 60 < n_pieces(fine.predict(photograph))
    assert coarse.n_classes == (n_classes or 12)


def test_stained_tissue_keeps_its_nuclei_stain_and_background():
    image = data.immunohistochemistry()
    mixture = kc.fit_mixture(image)
    labels = mixture.predict(image)
    assert np.unique(labels).tolist() == list(range(1, mixture.n_classes + 1))
    lightness, _, yellowness = np.moveaxis(color.rgb2lab(image), -1, 0)
    things = nuclei, _, _ = yellowness < -12, yellowness > 25, lightness > 90
    commonest = [np.bincount(labels[thing]).argmax() for thing in things]
    assert len(set(commonest)) == 3
    assert np.mean(labels[nuclei] == commonest[0]) > 0.9


def spots(brightness, blur, noise):
    """Return discs of radius 10 on a camera offset, and their mask."""
    rng, centres = np.random.default_rng(0), np.ones((252, 252), bool)
    centres[21::42, 21::42] = False
    truth = ndimage.distance_transform_edt(centres) <= 10
    signal = truth * np.kron(rng.uniform(*brightness, (6, 6)), np.ones((42, 42)))
    return 500 + blur(signal) + rng.normal(0, noise, truth.shape), truth


def test_objects_of_varied_brightness_are_told_from_their_glow():
    def glowing(signal):
        return ndimage.gaussian_filter(0.6 * signal + 0.4 * ndimage.gaussian_filter(signal, 3), 1)

    image, truth = spots((100, 200), glowing, 2)
    labels = kc.fit_mixture(image).predict(image)
    assert max(dice(labels >= number, truth) for number in np.unique(labels)) > 0.88


@pytest.mark.parametrize(("sigma", "noise"), [(0, 15), (1, 15), (1, 80)])
def test_neither_blurred_edges_nor_noise_add_classes_to_flat_objects(sigma, noise):
    image, _ = spots((200, 200), lambda signal: ndimage.gaussian_filter(signal, sigma), noise)
    assert kc.fit_mixture(image).n_classes == 2


@pytest.mark.parametrize("shape", [(60, 90), (700, 600), (20, 80, 80)])
@pytest.mark.parametrize("noise", [0, 4])
def test_no_class_is_left_empty(shape, noise):
    rng, right = np.random.default_rng(0), np.broadcast_to(np.arange(shape[-1]) >= shape[-1] // 2, shape)
    specks = (np.indices(shape) % 5 == 2).all(axis=0)
    image = np.where(specks, 70, 40 + 60 * right) + rng.normal(0, noise, shape)
    mixture = kc.fit_mixture(image)
    labels = mixture.predict(image)
    assert np.unique(labels).tolist() == list(range(1, mixture.n_classes + 1))
    assert max(dice(labels >= number, right) for number in np.unique(labels)) > 0.95


def test_a_class_that_lies_between_the_windows_of_a_large_image_is_kept():
    image = np.random.default_rng(0).normal(50, 4, (900, 900))
    image[270:330, 270:330] += 100
    assert np.array_equal(kc.fit_mixture(image).predict(image) == 2, image > 100)


def test_small_stained_objects_survive_the_default_smoothing():
    rng = np.random.default_rng(0)
    spots = np.zeros((200, 200), bool)
    spots[10::20, 10::20] = True
    spots = ndimage.distance_transform_edt(~spots) <= 3
    glow = ndimage.gaussian_filter(spots * rng.uniform(0.6, 1, spots.shape), 0.6)
    image = (glow[..., None] * [30, 90, 220] + rng.normal(15, 3, (200, 200, 3))).clip(0, 255).astype(np.uint8)
    found = kc.fit_mixture(image).predict(image) > 1
    assert found[spots].all()
    assert len(np.unique(ndimage.label(found)[0][spots])) == 100


def test_sparse_objects_without_a_peak_get_a_class_and_noise_does_not():
    rng = np.random.default_rng(0)
    noise = rng.normal(100, 5, (200, 200))
    assert kc.fit_mixture(noise).n_classes == kc.fit_mixture(noise.round()).n_classes == 1
    noise[:10] += rng.exponential(80, (10, 200))
    assert kc.fit_mixture(noise).n_classes > 1


@pytest.mark.parametrize(
    "values", [[7], [0], [-1e30], [False, True], [0, 255], [0.0, 1e-9], [0, 1, 2, 3, 4, 5], [0, 1, 900]]
)
@pytest.mark.parametrize("channels", [1, 2])
def test_each_of_a_few_values_is_a_class(values, channels):
    truth = np.repeat(np.arange(len(values)), 6)[None].repeat(8, axis=0)
    image = np.stack([np.array(values)[truth]] * channels)
    mixture = kc.fit_mixture(image, channel_axis=0)
    assert_sound(mixture)
    assert np.array_equal(mixture.predict(image), truth + 1)
    assert np.allclose(mixture.rebuild(image, keep_type=True), image, rtol=1e-12, atol=0)
    with pytest.raises(kc.InputError, match=f"only {len(values)} distinct"):
        kc.fit_mixture(image, len(values) + 1, 0)


def test_as_many_classes_as_values_gives_each_its_own():
    image = np.repeat(np.arange(20), np.arange(20) ** 2 + 1)[None]
    assert np.array_equal(kc.fit_mixture(image, 20).predict(image, 0), image + 1)


@pytest.mark.parametrize("hot", [65535, 1e9, -1e30])
def test_a_hot_pixel_changes_nothing(hot):
    image, truth = bands()
    image[3, 55 if hot > 0 else 3] = hot
    mixture = kc.fit_mixture(image)
    assert mixture.means == pytest.approx([40, 110, 200], abs=1.5)
    assert np.array_equal(mixture.predict(image), truth)


@pytest.mark.parametrize("padding", [-3024, -32768, float(np.finfo(np.float32).min)])
def test_padding_takes_one_class_and_leaves_the_others(padding):
    image, truth = bands()
    image[:15] = padding
    mixture = kc.fit_mixture(image)
    assert_sound(mixture)
    assert mixture.means == pytest.approx([padding, 40, 110, 200], abs=1.5, rel=1e-6)
    assert np.array_equal(mixture.predict(image), np.where(image == padding, 1, truth + 1))


@pytest.mark.parametrize("count", [None, 3, 6])
def test_saturated_pixels_collapse_no_class(count):
    image, truth = bands(means=(2, 120, 258), noise=10)
    mixture = kc.fit_mixture(image.astype(np.uint8), count)
    assert_sound(mixture)
    assert mixture.table()["sd"].min() > 0.25
    assert count != 3 or np.array_equal(mixture.predict(image), truth)


def test_nan_and_masked_pixels_have_no_class_and_no_say():
    image, truth = bands()
    image[5:9], image[20, 20] = np.nan, np.inf
    mask = truth < 3
    mixture = kc.fit_mixture(image, mask=mask)
    assert mixture.means == pytest.approx([40, 110], abs=1)
    for smoothness in (0, None):
        assert np.array_equal(mixture.predict(image, smoothness, mask=mask), truth * (mask & np.isfinite(image)))


def test_a_flipped_or_transposed_large_image_gives_the_same_sample(monkeypatch):
    monkeypatch.setattr(reader, "_SAMPLES", 3000)
    image = data.astronaut()[:201, :150]
    assert np.array_equal(kc.fit_mixture(image, 5).means, kc.fit_mixture(image[::-1].swapaxes(0, 1), 5).means)


def test_a_transposed_volume_is_smoothed_alike():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(size=(30, 30, 30)), 1.5) + rng.normal(0, 0.04, (30, 30, 30))
    mixture = kc.fit_mixture(image, 3)
    assert np.mean(mixture.predict(image, 1) == mixture.predict(image.T, 1).T) > 0.995


def test_large_and_lazy_images_are_sampled(monkeypatch):
    monkeypatch.setattr(reader, "_SAMPLES", 3000)
    image, truth = bands((300, 300))
    lazy = da.from_array(image, (100, 128))
    assert np.array_equal(kc.fit_mixture(lazy).predict(lazy), truth)
    image[3:] = np.nan
    assert kc.fit_mixture(image).means == pytest.approx([40, 110, 200], abs=1.5)


@pytest.mark.parametrize("seed", range(40))
def test_odd_images_give_a_sound_fit_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 5, 17], rng.integers(2, 4)), rng.choice([1, 2, 3, 4, 7]))
    image = [rng.standard_cauchy, rng.random, lambda size: rng.poisson(0.3, size)][seed % 3](size=shape)
    image = np.abs(image).clip(0, 255).astype(np.uint8) if seed % 4 == 0 else image * 10.0 ** rng.integers(-9, 9)
    try:
        mixture = kc.fit_mixture(image, [None, 2, 5][rng.integers(3)], -1)
    except kc.InputError as error:
        assert "distinct" in str(error)
        return
    assert_sound(mixture)
    labels = mixture.predict(image, spacing=rng.uniform(0.1, 9, len(shape) - 1))
    assert labels.shape == shape[:-1]
    assert 1 <= labels.min() <= labels.max() <= mixture.n_classes
    assert mixture.probabilities(image).sum(axis=0) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.full((4, 4), np.nan), {}, "NaN"),
        (np.eye(4), {"mask": np.zeros((4, 4))}, "mask is empty"),
        (np.eye(4), {"mask": np.ones((4, 5))}, "mask has shape"),
        (np.eye(4) * 1e200, {}, "rescale"),
        (np.eye(4) * 1e-200, {}, "rescale"),
        (np.eye(4), {"n_classes": 0}, "n_classes"),
        (np.eye(4), {"n_classes": 2.5}, "n_classes"),
        (np.eye(4), {"n_classes": 33}, "n_classes"),
        (np.eye(4), {"r": 9}, "r is"),
        (np.eye(4), {"start": "random"}, "start"),
        (np.eye(4), {"colour": True}, "3 or 4 channels"),
        (np.arange(48.0).reshape(4, 4, 3), {"colour": True, "channel_axis": 2}, "from 0 to 1"),
        (np.ones((2, 2, 99)), {"channel_axis": 2}, "99 channels"),
        (np.ones(5), {}, "axes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, options, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.fit_mixture(image, **options)
