import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.draw import polygon2mask
from skimage.measure import regionprops
from skimage.segmentation import clear_border

import napari_kconvex as kc

Y, X = np.indices((140, 160)).astype(float)


def turned(degrees, y=70.3, x=80.2):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (X - x) * cos + (Y - y) * sin, (Y - y) * cos - (X - x) * sin


def ellipse(a, b, degrees=0, **centre):
    u, v = turned(degrees, **centre)
    return np.hypot(u / a, v / b) < 1


def goblet(degrees):
    u, v = turned(degrees)
    bowl, foot = np.hypot(u / 40, (v + 28) / 20) < 1, (np.abs(u) < 24) & (np.abs(v - 38) < 5)
    return bowl | foot | ((np.abs(u) < 8) & (np.abs(v) < 36))


def iou(a, b):
    return np.count_nonzero(a & b) / np.count_nonzero(a | b)


@pytest.mark.parametrize("degrees", [0, 25, 80, 140])
@pytest.mark.parametrize(("edge", "least"), [(84, 0.94), (95, 0.98)])
def test_an_ellipse_is_rebuilt_with_its_axes(degrees, edge, least):
    truth, cover = ellipse(45, 28, degrees), edge < X
    whole = kc.complete(truth & ~cover, cover)
    assert (whole.status, whole.hidden_by, whole.image) == ("completed", ["occluder"], None)
    assert iou(whole.mask, truth) > least
    assert whole.visible_fraction == pytest.approx((truth & ~cover).sum() / truth.sum(), abs=0.03)
    assert abs((whole.ellipse.angle - degrees + 90) % 180 - 90) < 4
    assert whole.measures["aspect_ratio"] == pytest.approx(45 / 28, rel=0.06)
    assert (np.abs(whole.hidden_outline[:, 1] - edge) < 1).all()


def test_an_object_cut_by_the_border_is_measured_whole():
    truth = ellipse(40, 25, 30)
    whole = kc.complete(truth[:, :92], spacing=0.5, units="mm")
    assert (whole.hidden_by, whole.units) == (["border"], "mm")
    assert np.array_equal(whole.mask, truth[:, :92])
    assert whole.measures["area"] == pytest.approx(truth.sum() / 4, rel=0.03)
    assert whole.measures_before["area"] == truth[:, :92].sum() / 4
    assert whole.ellipse.radii == pytest.approx((20, 12.5), rel=0.03)
    assert whole.ellipse.centre == pytest.approx((35.15, 40.1), abs=0.5)


@pytest.mark.parametrize("degrees", [0, 35, 200])
def test_an_ellipse_that_is_only_a_part_gives_the_axis(degrees):
    truth, (u, _) = goblet(degrees), turned(degrees)
    whole = kc.complete(truth & (u < 5), u >= 5)
    assert iou(whole.mask, truth) > 0.9
    assert [abs(axis.normal @ whole.axes[0].normal) > 0.998 for axis in kc.complete(truth).axes] == [True]
    assert whole.ellipse.radii == pytest.approx((40, 20), rel=0.12)
    assert abs(whole.axes[0].normal @ (np.sin(np.radians(degrees)), np.cos(np.radians(degrees)))) > 0.998


def test_a_symmetric_shape_without_an_ellipse_is_mirrored():
    u, v = turned(20)
    star, cover = np.hypot(u, v) < 40 + 10 * np.cos(5 * np.arctan2(v, u)), np.hypot(Y - 20, X - 130) < 55
    assert iou(kc.complete(star & ~cover, cover).mask, star) > 0.97


@pytest.mark.parametrize("radii", [(45, 28), (35, 35)])
def test_hidden_pixels_are_mirrored_and_no_others_change(radii):
    (u, v), truth = turned(20), ellipse(*radii, 20)
    picture = np.stack([100 + 3 * v, 100 + 2 * np.abs(u), 50 + 0 * u], axis=-1).clip(0, 255).astype(np.uint8)
    cover = u > 12
    covered = np.where(cover[..., None], np.uint8(0), picture)
    whole = kc.complete(truth & ~cover, cover, covered)
    assert whole.image.dtype == np.uint8
    assert np.array_equal(whole.image[~whole.rebuilt], covered[~whole.rebuilt])
    assert np.abs(whole.image[whole.rebuilt].astype(int) - picture[whole.rebuilt]).mean() < 3
    first = kc.complete(truth & ~cover, cover, np.moveaxis(covered, -1, 0), channel_axis=0)
    assert np.array_equal(np.moveaxis(first.image, 0, -1), whole.image)


def test_an_ellipsoid_is_rebuilt_at_any_spacing():
    z, y, x = np.indices((24, 60, 60)) * np.array([2.5, 1, 1])[:, None, None, None] - 29.3
    truth = ((x + y) / 34) ** 2 + ((x - y) / 24) ** 2 + (z / 20) ** 2 < 1
    cover = x + 0.3 * z > 5
    whole = kc.complete(truth & ~cover, cover, np.abs(z), spacing=(2.5, 1, 1))
    assert iou(whole.mask, truth) > 0.94
    assert whole.ellipse.radii == pytest.approx((34 / 2**0.5, 20, 24 / 2**0.5), rel=0.06)
    assert whole.measures["volume"] == pytest.approx(2.5 * truth.sum(), rel=0.05)
    assert np.abs(whole.image - np.abs(z))[whole.rebuilt].mean() < 3


def test_an_object_split_by_a_bar_is_joined():
    truth, bar = ellipse(40, 30, 50), np.abs(X - 85) < 9
    assert iou(kc.complete(truth & ~bar, bar).mask, truth) > 0.98


@pytest.mark.parametrize("cover", [None, X > 150, ellipse(30, 30, x=130), ~ellipse(40, 25) & (X > 100)])
def test_a_fully_visible_object_is_unchanged(cover):
    whole = kc.complete(ellipse(40, 25), cover)
    assert (whole.status, whole.flagged, whole.visible_fraction, whole.confidence) == ("whole", False, 1, 1)
    assert np.array_equal(whole.mask, ellipse(40, 25))
    assert whole.measures == whole.measures_before


def test_a_disc_that_only_touches_a_straight_side_hides_nothing():
    u, v = turned(25)
    block = (np.abs(u) < 25) & (np.abs(v) < 40)
    assert kc.complete(block, np.hypot(u - 65, v) < 40).status == "whole"


JAGGED = polygon2mask(Y.shape, [(20, 30), (55, 60), (15, 95), (70, 130), (125, 110), (85, 75), (120, 20), (70, 48)])


@pytest.mark.parametrize(
    ("truth", "cover", "status"),
    [
        (ellipse(3, 3), X > 80, "too small"),
        (ellipse(50, 50), X > 39, "too hidden"),
        (ellipse(50, 50), X > 45, "too hidden"),
        (ellipse(20, 20), ~ellipse(10, 10), "too hidden"),
        (JAGGED, X > 100, "not symmetric"),
    ],
)
def test_what_cannot_be_rebuilt_is_unchanged_and_flagged(truth, cover, status):
    whole = kc.complete(truth & ~cover, cover, Y)
    assert (whole.status, whole.flagged, whole.confidence) == (status, True, 0)
    assert np.array_equal(whole.mask, truth & ~cover)
    assert np.array_equal(whole.image, Y)


def test_confidence_falls_as_more_is_hidden():
    confidences = [kc.complete(ellipse(30, 22) & (edge > X), edge <= X).confidence for edge in (100, 90, 80, 72)]
    assert confidences == sorted(confidences, reverse=True)
    assert 0.5 < confidences[-1] < confidences[0] < 1


@pytest.mark.parametrize("degrees", [0, 20, 45])
def test_measures_agree_with_geometry_and_scikit_image(degrees):
    mask = ellipse(48, 24, degrees)
    measures, region = kc.complete(mask).measures, regionprops(mask.view(np.uint8))[0]
    assert measures["perimeter"] == pytest.approx(232.52, rel=0.015)
    assert measures["major_axis"] == pytest.approx(region.axis_major_length, rel=1e-3)
    assert measures["aspect_ratio"] == pytest.approx(2, rel=0.01)
    assert measures["roundness"] == pytest.approx(0.5, rel=0.01)
    assert measures["form_factor"] == pytest.approx(0.841, rel=0.03)
    assert measures["surface_regularity"] == pytest.approx(1)
    u, v = np.abs(turned(degrees))
    cross = kc.complete((np.minimum(u, v) < 15) & (np.maximum(u, v) < 45)).measures
    assert cross["surface_regularity"] == pytest.approx((120 + 120 * 2**0.5) / 360, abs=0.025)


@pytest.mark.parametrize("seed", range(40))
def test_any_masks_keep_the_promises(seed):
    rng = np.random.default_rng(seed)
    shape = [(40, 50), (1, 60), (1, 30, 40), (12, 20, 18), (30, 1, 25), (2, 2), (1, 1, 9), (70, 60)][seed % 8]
    seen, cover = (ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 6), mode="wrap") for _ in range(2))
    seen, cover = seen >= np.quantile(seen, rng.uniform(0.5, 0.95)), cover > np.median(cover)
    kind = [bool, np.uint8, ">i2", np.float16, float][seed % 5]
    visible, spacing = np.asfortranarray(seen.astype(kind)), 10.0 ** rng.integers(-9, 9) * rng.uniform(1, 4, len(shape))
    visible.flags.writeable = False
    image = (100 * rng.random(shape)).astype(kind)
    whole = kc.complete(visible, cover, image, spacing)
    assert whole.mask[seen].all()
    assert not whole.mask[~seen & ~cover].any()
    assert np.array_equal(whole.image[~whole.rebuilt], image[~whole.rebuilt])
    assert np.isin(whole.image[whole.rebuilt], image[seen]).all()
    assert 0 < whole.visible_fraction <= 1
    assert 0 <= whole.confidence <= 1
    labels = ndimage.label(seen)[0] * 2 - seen * (np.indices(shape)[-1] % 23 < 9)
    found = kc.complete_labels(labels, cover, image, spacing)
    assert np.array_equal(found.labels[seen], labels[seen])
    assert not found.union[~seen & ~cover].any()
    assert np.isfinite(found.table().select_dtypes("number").to_numpy()).all()
    assert found.image.shape == shape


@pytest.mark.parametrize("change", [np.flipud, np.fliplr, np.transpose])
@pytest.mark.parametrize("degrees", [10, 75, 130, 250])
def test_a_flipped_input_gives_the_flipped_result_in_any_unit(change, degrees):
    truth, cover = goblet(degrees) | ellipse(22, 12, 40, x=60), np.hypot(Y - 110, X - 130) < 55
    plain, other = kc.complete(truth & ~cover, cover), kc.complete(change(truth & ~cover), change(cover), spacing=1e-6)
    assert np.array_equal(change(other.mask), plain.mask)
    assert other.confidence == pytest.approx(plain.confidence)
    assert other.ellipse.radii == pytest.approx(1e-6 * plain.ellipse.radii)


def tray(radius, rows):
    """Return rough round objects, of which the last is cut by the border, and its true area."""
    labels = np.zeros((150, 300), int)
    y, x = np.indices(labels.shape)
    for number, (row, column) in enumerate([(30, 30 + 60 * i) for i in range(5)] + [(110, 150)], 1):
        turn, size = np.arctan2(y - row, x - column), radius if number < 6 else 22
        labels[np.hypot(y - row, x - column) < size * (1 + 0.06 * np.sin(3 * turn) + 0.03 * np.cos(7 * turn))] = number
    return labels[: np.argwhere(labels == 6)[0, 0] + rows], np.count_nonzero(labels == 6)


def test_whole_objects_tell_the_size_of_a_cut_one():
    labels, area = tray(22, 15)
    alone = kc.complete(labels == 6).measures["area"]
    assert abs(kc.complete_labels(labels)[6].measures["area"] - area) < abs(alone - area) / 2


@pytest.mark.parametrize("radius", [12, 22, 45])
def test_rough_objects_are_flagged_when_a_tenth_is_visible_but_not_when_half_is(radius):
    rng, turn, flagged = np.random.default_rng(0), np.arctan2(Y - 70, X - 80), []
    for _ in range(20):
        waves = sum(0.3 / k**2 * np.cos(k * turn + rng.uniform(0, 7)) for k in range(2, 9))
        truth = np.hypot(Y - 70, X - 80) < radius * (1 + waves)
        covers = (np.quantile(X[truth], share) < X for share in (0.1, 0.5))
        flagged.append([kc.complete(truth & ~cover, cover).flagged for cover in covers])
    tenth, half = np.mean(flagged, axis=0)
    assert tenth >= 0.75
    assert half == 0


def test_a_sliver_is_flagged_alone_and_among_whole_objects():
    labels = tray(22, 7)[0]
    assert kc.complete(labels == 6).status == kc.complete_labels(labels)[6].status == "too hidden"


def test_whole_objects_of_another_kind_do_no_harm():
    labels = tray(6, 30)[0]
    assert kc.complete_labels(labels)[6].measures == kc.complete(labels == 6).measures


def pair(gap=0):
    behind, front = ellipse(36, 26, 30, x=60), ellipse(28, 28, x=104)
    return behind, np.where(front, 900_000_000, np.where(behind & ~ellipse(28 + gap, 28 + gap, x=104), 7, 0))


@pytest.mark.parametrize("gap", [0, 1])
def test_the_object_in_front_stays_and_the_one_behind_is_completed(gap):
    behind, labels = pair(gap)
    found = kc.complete_labels(labels)
    assert found.table()[["id", "status", "hidden_by"]].to_numpy().tolist() == [
        [7, "completed", "900000000"],
        [900_000_000, "whole", ""],
    ]
    assert iou(found.mask(7), behind & (labels > 0)) > 0.98
    assert found[7].measures["area"] == pytest.approx(behind.sum(), rel=0.02)
    assert np.array_equal(found.labels, labels)
    assert np.array_equal(found.rebuilt == 7, found[7].rebuilt)


def test_objects_split_along_a_straight_line_hide_each_other():
    left, right = ellipse(30, 30, x=58), ellipse(30, 30, x=102)
    found = kc.complete_labels((left | right) * (1 + (X > 80)))
    assert [one.hidden_by for one in found] == [[2], [1]]
    assert min(iou(found.mask(1), left), iou(found.mask(2), right)) > 0.98


def test_each_piece_of_a_binary_mask_is_an_object_and_an_empty_one_has_none():
    mask = ellipse(20, 20, x=10) | ellipse(15, 10, x=100)
    for binary in (mask, mask * 1, mask * np.uint8(255), mask * np.uint16(65535)):
        assert kc.complete_labels(binary).summary() == "2 objects: 1 completed, 1 whole"
    bar = np.abs(X - 100) < 3
    assert kc.complete_labels(1 * (mask & ~bar & (X > 50)), bar).summary() == "1 object: 1 completed"
    assert kc.complete_labels(mask * 0).table().empty


def test_a_callback_cancels():
    def cancel(share, step):
        raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        kc.complete_labels(pair()[1], progress=cancel)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kc.complete(Y < 0), "empty"),
        (lambda: kc.complete(pair()[1]), "complete_labels"),
        (lambda: kc.complete(np.ones(5)), "2D or 3D"),
        (lambda: kc.complete("mask.tif"), "2D or 3D"),
        (lambda: kc.complete(np.ones((40, 40, 3), np.uint8)), "colour picture"),
        (lambda: kc.complete(Y / 300), "no labels"),
        (lambda: kc.complete(Y * np.nan), "no labels"),
        (lambda: kc.complete(Y < 9, (Y < 9).T), "occluder has shape"),
        (lambda: kc.complete(Y < 9, image=Y.T), "image has shape"),
        (lambda: kc.complete(Y < 9, spacing=(1, 0)), "spacing"),
        (lambda: kc.complete_labels(-Y), "no labels"),
        (lambda: kc.complete_labels(np.random.default_rng(0).integers(256, size=(200, 200))), "photograph"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(kc.InputError, match=cause):
        call()


def test_real_nuclei_are_rebuilt_far_better_than_they_are_seen(real_data):
    labels, scores = tifffile.imread(real_data / "nuclei2d" / "449a9c32e5_truth.tif"), []
    for region in regionprops(clear_border(labels)):
        truth = np.pad(region.image, 30)
        cover = np.cumsum(truth.sum(axis=0)) > 0.6 * truth.sum() + np.zeros((len(truth), 1))
        scores.append(iou(kc.complete(truth & ~cover, cover).mask, truth))
    assert np.mean(scores) > 0.8
