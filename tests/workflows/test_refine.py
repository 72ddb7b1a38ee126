import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_kconvex as kc
from benchmarks.report import dice

SHAPE, SPACING = (36, 80, 110), (2.0, 1.0, 1.0)


def ball(centre, radius):
    return np.linalg.norm((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * SPACING, axis=-1) < radius


LARGE, SMALL = ball((18, 40, 38), 26), ball((18, 40, 82), 16)
IMAGE = ndi.gaussian_filter(LARGE + 0.6 * SMALL, 0.6) + np.random.default_rng(0).normal(0, 0.08, SHAPE)


@pytest.mark.parametrize(
    "rough",
    [ball((18, 40, 38), 22), ball((18, 40, 38), 30), ball((19, 43, 35), 26), LARGE | ball((18, 66, 38), 12), LARGE],
    ids=["small", "large", "shifted", "leaking", "right"],
)
def test_a_rough_mask_moves_to_the_edges(rough):
    result = kc.refine(IMAGE, rough, SPACING)
    assert dice(result.union, LARGE) > 0.97
    assert result.check()


def test_objects_keep_their_labels_and_names_and_stay_apart():
    labels = np.where(ball((18, 40, 80), 19), 7, 3 * ball((18, 42, 40), 27))
    result = kc.refine(IMAGE, kc.from_labels(labels, names={3: "liver", 7: "spleen"}), SPACING)
    assert [(part.id, part.object) for part in result.parts] == [(3, "liver"), (7, "spleen")]
    assert dice(result.mask(3), LARGE) > 0.97 and dice(result.mask(7), SMALL) > 0.95
    assert result.overlap.max() == 1
    assert all(0.7 < part.confidence <= 1 for part in result.parts)


def test_each_piece_of_a_mask_is_refined_and_specks_are_kept():
    speck = ball((3, 5, 5), 2)
    result = kc.refine(IMAGE, ball((18, 40, 38), 23) | ball((18, 40, 83), 14) | speck, SPACING)
    assert dice(result.union, LARGE | SMALL) > 0.96 and result.union[speck].all()


def test_a_mask_too_thin_to_judge_is_kept_and_named():
    wire = np.zeros(SHAPE, bool)
    wire[5, 10, 5:100] = wire[5, 10:70, 5] = True
    result = kc.refine(IMAGE, wire, SPACING)
    assert np.array_equal(result.union, wire)
    assert "label 1" in result.notes[0]


def test_a_flat_image_will_do():
    assert dice(kc.refine(IMAGE[18], ball((18, 43, 36), 29)[18]).union, LARGE[18]) > 0.97


@pytest.mark.parametrize(("labels", "cause"), [(np.zeros(SHAPE, int), "no object"), (LARGE[1:], "shape")])
def test_bad_labels_get_their_cause(labels, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.refine(IMAGE, labels)


def test_an_object_keeps_its_colour():
    session = kc.Session.resume(kc.from_labels(LARGE[18], IMAGE[18]))
    assert kc.refine(IMAGE[18], session.recolour("red")).objects[0].colour == (1, 0, 0)
