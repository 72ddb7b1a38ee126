import numpy as np
import pytest
from ellipsoids import dice, ellipsoids, mean_dice
from micrographs import discs, epithelium, lattice, recorded, two_kinds, worms
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.workflows.inputs import as_scan

CENTRES = lattice(6, 30)
MASKS = discs(CENTRES, 9, (180, 180))
IMAGE = 100 + 100 * recorded(MASKS.any(axis=0))


def f1(image, masks=MASKS, **options):
    return kc.instance_scores(kc.segment_cells(image, **options), masks)["f1"]


def marked(where, value, image=IMAGE):
    image = image.copy()
    image[where] = value
    return image


@pytest.mark.parametrize(
    "image",
    [
        marked(np.s_[57:63, 100:160], 4000),
        marked(tuple(np.random.default_rng(0).integers(180, size=(2, 30))), np.linspace(3000, 4000, 30)),
        marked(np.s_[58:63, 58:63], 65535),
        IMAGE + 3900 * ndimage.gaussian_filter(MASKS[14] * 1.0, 0.8),
    ],
    ids=["scale bar", "hot pixels", "saturated speck", "one disc 40 times as bright"],
)
def test_marks_and_outliers_cost_no_cells(image):
    assert f1(image) > 0.97


@pytest.mark.parametrize("value", [0, 5000])
def test_padding_and_frames_change_nothing(value):
    plain, padded = (kc.segment_cells(image) for image in (IMAGE + 900, np.pad(IMAGE + 900, 40, constant_values=value)))
    assert len(plain.ids) == 36
    assert np.array_equal(np.pad(plain.labels, 40), padded.labels)


def test_the_empty_corners_of_a_mosaic_are_no_background():
    image = marked(np.s_[:60, :60], 0, marked(np.s_[120:, 120:], 0, IMAGE + 900))
    assert f1(image, MASKS[image[*CENTRES.T] > 0]) > 0.97


def test_the_field_of_an_eyepiece_is_no_cell():
    away = np.hypot(*(np.indices((280, 280)) - 140))
    image = np.pad(400 - IMAGE, 50, constant_values=300) * np.clip((134 - away) / 3, 0, 1)
    image += np.random.default_rng(0).normal(0, 3, image.shape)
    assert f1(image, np.pad(MASKS, ((0, 0), (50, 50), (50, 50)))) > 0.97


def test_patches_of_background_are_no_cells():
    patches = np.random.default_rng(0).uniform(0, 0.2, (6, 6)).repeat(100, axis=0).repeat(100, axis=1)
    masks = discs([(130, 160), (250, 420), (440, 140), (480, 470)], 11, patches.shape)
    assert f1(recorded(patches + masks.any(axis=0)), masks) == 1
    assert kc.segment_cells(recorded(patches)).ids == []


def test_grainy_nuclei_of_very_different_brightness_are_each_one_cell():
    grain = 1 + 1.2 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=IMAGE.shape), 1)
    levels = np.where(np.arange(36) % 5 == 0, 6, 1)
    assert f1(recorded(np.tensordot(levels, MASKS, 1) * grain, 0.1)) > 0.95


def test_a_cell_six_times_as_wide_as_the_others_is_found_and_outlined():
    centres = [*((20, x) for x in range(20, 240, 24)), (130, 120)]
    masks = discs(centres, [7] * 10 + [42], (220, 250))
    result = kc.segment_cells(recorded(masks.any(axis=0)), centres)
    assert f1(recorded(masks.any(axis=0)), masks) == 1
    assert dice(result.mask(11), masks[-1]) > 0.9
    assert result.notes == ()
    assert result.check()


def test_a_well_that_holds_a_few_cells_is_no_cell():
    masks = discs([(y, x) for y in (130, 200, 270) for x in (135, 205, 265)], 8, (400, 400))
    well = discs([(200, 200)], 130, (400, 400))[0]
    assert f1(recorded(0.5 * well + masks.any(axis=0)), masks) == 1


def test_a_regular_grid_of_balls_is_found():
    centres = np.argwhere(np.ones((4, 6, 6))) * 14 + 7
    seeds = np.ones((56, 84, 84), bool)
    seeds[*centres.T] = False
    assert len(kc.segment_cells(recorded(ndimage.distance_transform_edt(seeds) < 5)).ids) == 144


def test_a_channel_and_its_negative_show_the_same_cells():
    p = ndimage.gaussian_filter(MASKS.any(axis=0) * 1.0, 1)
    assert kc.instance_scores(kc.segment_cells(np.dstack([p, 1 - p])), MASKS, 0.85)["f1"] == 1


def test_cells_that_show_only_their_borders_are_found_and_outlined():
    image, centres, masks = epithelium()
    assert kc.calibrate(as_scan(image)).appearance == "network"
    assert f1(image, masks) > 0.95
    for step in (1, 5):
        result = kc.segment_cells(image, centres[::step])
        assert mean_dice(result, masks[::step]) > 0.9
        assert result.check()


def test_a_polarity_chooses_between_bright_and_dark_things_and_does_not_rule_out_the_network():
    image = recorded(MASKS[::2].any(axis=0) * 1.0 - MASKS[1::2].any(axis=0))
    assert f1(image, MASKS[::2], settings={"polarity": "bright"}) == 1
    assert f1(image, MASKS[1::2], settings={"polarity": "dark"}) == 1
    image, _, masks = epithelium()
    assert all(f1(image, masks, settings={"polarity": polarity}) > 0.95 for polarity in ("bright", "dark"))


def test_found_seeds_passed_back_give_the_same_cells_under_the_network():
    image = epithelium()[0]
    found = kc.segment_cells(image)
    assert np.array_equal(kc.segment_cells(image, [part.seeds[0] for part in found.parts]).labels, found.labels)


@pytest.mark.parametrize("prior", ["star", "geodesic", "convex"])
def test_a_chosen_prior_holds_under_the_network(prior):
    image, centres, masks = epithelium(3)
    result = kc.segment_cells(image, centres, settings={"prior": prior, "appearance": "network"})
    assert {part.prior.name for part in result.parts} == {prior}
    assert result.check()
    assert mean_dice(result, masks) > 0.85


def test_crossing_worms_are_whole_from_a_stroke_each():
    image, strokes, masks = worms()
    result = kc.segment_cells(image, strokes)
    assert mean_dice(result, masks) > 0.9
    assert dice(result.overlap > 1, masks.sum(axis=0) > 1) > 0.6
    assert result.check()


def test_a_bent_worm_is_whole_from_a_click():
    image, strokes, masks = worms()
    result = kc.segment_cells(image, [strokes[3][-1]])
    assert dice(result.mask(1), masks[2]) > 0.85
    assert result.check()


def test_the_network_reads_a_volume():
    image, clicks, masks = ellipsoids((20, 56, 56), 3, 10, (2, 1, 1), noise=0.1, rng=1)
    result = kc.segment_cells(image, clicks, spacing=(2, 1, 1), settings={"appearance": "network"})
    assert mean_dice(result, masks) > 0.75
    assert result.check()


def test_channels_are_chosen_by_index_or_name():
    other = discs([(90, 90)], 40, IMAGE.shape)
    scan = kc.Scan(np.stack([recorded(other[0]), IMAGE]), kc.Geometry((1.0, 1.0)), 0, channel_names=("actin", "DAPI"))
    assert f1(scan, channels=["dapi"]) == f1(scan, channels=1) == f1(scan, other, channels=[0]) == 1
    with pytest.raises(kc.InputError, match=r"no channel 'GFP'.*actin, DAPI"):
        kc.segment_cells(scan, channels=["GFP"])


def test_a_probability_map_is_the_appearance():
    masks = np.r_[MASKS[:12], discs([(130, 80), (130, 96)], 9, IMAGE.shape)]
    probability = ndimage.gaussian_filter(masks.any(axis=0) * 1.0, 1).clip(0, 1)
    result = kc.segment_cells(IMAGE, probability=probability)
    assert kc.instance_scores(result, masks, 0.8)["f1"] == 1
    assert result.check()
    image, labels = two_kinds(1)
    assert f1(image, labels, probability=0.98 * (labels > 0)) == 1
    tiled = kc.segment_tiled(IMAGE, probability=probability, tile=90)
    assert kc.instance_scores(tiled, masks, 0.8)["f1"] == 1
    for wrong, message in ((255 * probability, "between 0 and 1"), (probability[:50], "shape")):
        with pytest.raises(kc.InputError, match=message):
            kc.segment_cells(IMAGE, probability=wrong)


def test_tiles_give_the_cells_of_the_whole_image_under_the_network():
    image = epithelium(10)[0]
    assert kc.instance_scores(kc.segment_tiled(image, tile=110), kc.segment_cells(image))["f1"] > 0.97


def test_confidence_is_high_for_clear_cells_and_a_poor_fit_offers_teach():
    clear = kc.segment_cells(IMAGE, CENTRES)
    assert min(part.confidence for part in clear.parts) > 0.7
    assert clear.notes == ()
    clouds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=IMAGE.shape), 2)
    assert any("Teach" in note for note in kc.segment_cells(clouds, CENTRES[::3]).notes)
