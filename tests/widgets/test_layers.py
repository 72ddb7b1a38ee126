"""Scans, seeds and results on their way to layers and back."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes

from napari_kconvex.errors import InputError
from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.widgets.layers import image_source
from napari_kconvex.widgets.layers.image_source import scan_layers, source_of
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.results import result_layers, result_of
from napari_kconvex.widgets.layers.shapes import drawn, drawn_mask
from napari_kconvex.widgets.layers.transforms import about, placed
from napari_kconvex.workflows.phantom import cell_phantom

LAS = Geometry((3.0, 1.5, 1.25), "mm", (-20.0, 31.0, 7.0), (1, 0, 0, 0, -1, 0, 0, 0, 1))


def shown(layers):
    model = ViewerModel()
    for layer in layers:
        model.add_layer(Layer.create(*layer))
    return model


def saved(model):
    return [layer.as_layer_data_tuple() for layer in model.layers]


@pytest.fixture(scope="module")
def cells():
    return cell_phantom(n_cells=14, shape=(300, 300)).truth


@pytest.fixture
def organ(cells):
    return replace(cells, kind="object", parts=tuple(replace(p, object="organ") for p in cells.parts[:3]))


@pytest.mark.parametrize(
    ("shape", "channel_axis", "time_axis"),
    [
        ((4, 5, 6), None, None),
        ((4, 5, 3), None, None),
        ((2, 4, 5, 6), 0, None),
        ((3, 2, 4, 5, 6), 1, 0),
        ((4, 5, 6, 3), 3, None),
    ],
)
def test_a_scan_comes_back_from_its_layers_with_its_header(shape, channel_axis, time_axis):
    data = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    model = shown(scan_layers(Scan(data, LAS, channel_axis, time_axis), "scan"))
    model.dims.set_current_step(0, 2)
    scan = source_of(model.layers[0], model).scan
    expected = Scan(data[2], LAS, 0) if time_axis == 0 else Scan(data, LAS, channel_axis)
    assert scan.geometry == LAS
    assert np.array_equal(scan.channels(), expected.channels())


def test_spacing_comes_from_an_affine_and_units_from_the_layer():
    turn = np.array([[0.6 * 2, -0.8 * 0.5, 4], [0.8 * 2, 0.6 * 0.5, 9], [0, 0, 1]])
    scan = source_of(Image(np.eye(8), affine=turn, units=("micrometer",) * 2)).scan
    assert scan.spacing == pytest.approx((2, 0.5))
    assert scan.units == "um"


def test_a_multiscale_image_gives_its_finest_level_that_is_small_enough(monkeypatch):
    fine = da.zeros((64, 64), chunks=16)
    layer = Image([fine, fine[::2, ::2], fine[::4, ::4]], scale=(0.5, 0.5), contrast_limits=(0, 1))
    assert source_of(layer).scan.shape == (64, 64)
    monkeypatch.setattr(image_source, "LARGEST_LEVEL", 40**2)
    source = source_of(layer)
    assert (source.scan.shape, source.scan.spacing) == ((32, 32), (1, 1))
    assert drawn(Points([[20.2, 41]], scale=(0.5, 0.5)), source)[1].tolist() == [[10, 20]]


@pytest.mark.parametrize("axes", ["tyx", "cyx", "tcyx", "zcyx", "tczyx"])
def test_a_result_lies_on_its_image_at_its_time_point(axes):
    ndim = len(axes)
    model = shown([(np.zeros((5,) * ndim), {"scale": np.arange(1.0, ndim + 1), "translate": [7] * ndim}, "image")])
    model.dims.current_step = (3,) * ndim
    source = source_of(model.layers[0], model, axes=axes)
    labels = np.zeros(source.scan.shape, np.uint8)
    labels[(3,) * labels.ndim] = 9
    layer = model.add_layer(Layer.create(*source.layer_data(labels, "labels", "result")))
    assert layer.data[tuple(np.rint(layer.world_to_data(model.layers[0].data_to_world([3] * ndim))).astype(int))] == 9
    assert np.array_equal(drawn_mask(layer, source), labels > 0)


def test_axes_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="letter for each"):
        source_of(Image(np.zeros((4, 5, 6))), axes="yx")


def test_seeds_on_a_coarser_shifted_layer_cover_what_they_cover_on_screen():
    source = source_of(Image(np.zeros((40, 40)), units=("um", "um")))
    coarse = np.zeros((10, 10), np.uint8)
    coarse[2, 3:5] = 7
    layer = Labels(coarse, scale=(0.003, 0.003), translate=(0.001, 0.004), units=("mm", "mm"))
    expected = np.zeros((40, 40), bool)
    expected[6:9, 12:18] = True
    assert list(drawn(layer, source)) == [7]
    assert np.array_equal(drawn_mask(layer, source), expected)


def test_seeds_from_a_file_that_is_stored_flipped_are_placed_by_the_headers():
    source = source_of(Layer.create(*scan_layers(Scan(np.zeros((4, 5, 6)), LAS), "scan")[0]))
    lps = replace(LAS, origin=(-20.0, 31.0 - 4 * 1.5, 7.0), direction=(1, 0, 0, 0, 1, 0, 0, 0, 1))
    assert drawn(Points([[1, 0, 2]], **placed(lps, "seeds")), source)[1].tolist() == [[1, 4, 2]]


def test_a_cropped_file_lines_up_with_the_whole():
    source = source_of(Layer.create(*scan_layers(Scan(np.zeros((4, 5, 6)), LAS), "scan")[0]))
    crop = replace(LAS, origin=(-20 + 3 * 1.25, 31 - 2 * 1.5, 7 + 3.0))
    assert drawn(Points([[0, 0, 0]], **placed(crop, "seeds")), source)[1].tolist() == [[1, 2, 3]]


def test_shapes_are_filled_as_seeds_and_outlined_as_background():
    source = source_of(Image(np.zeros((3, 40, 40))), axes="zyx")
    box = [[1, 5, 5], [1, 5, 25], [1, 25, 25], [1, 25, 5]]
    layer = Shapes([box, box, [[2, 3, 3], [2, 3, 60]]], shape_type=["rectangle", "ellipse", "line"])
    filled, outlined = drawn(layer, source), drawn(layer, source, filled=False)
    assert (len(filled[1]), len(outlined[1]), len(filled[3])) == (21 * 21, 80, 37)
    assert len(filled[2]) == pytest.approx(np.pi * 10**2, rel=0.02)


def test_seeds_that_miss_the_image_are_refused():
    source = source_of(Image(np.zeros((3, 9, 9))))
    with pytest.raises(InputError, match=r"Point 2 .* outside the image"):
        drawn(Points([[1, 1, 1], [1, 1, 20]]), source)
    with pytest.raises(InputError, match="2 axes"):
        drawn(Points([[1, 1]]), source)


def test_many_cells_share_few_layers_and_come_back_whole(cells):
    model = shown(result_layers(cells, "cells"))
    assert 1 < len(model.layers) < 5
    back = result_of(saved(model))
    assert back.ids == cells.ids
    assert all(np.array_equal(back.mask(i), cells.mask(i)) for i in cells.ids)


def test_an_object_has_its_union_and_a_layer_a_part(organ):
    union, *parts = shown(result_layers(organ, "organ")).layers
    assert np.array_equal(union.data, organ.union)
    assert all(np.array_equal(layer.data, i * organ.mask(i)) for i, layer in zip(organ.ids, parts, strict=True))


def test_hand_edits_to_a_part_or_to_the_union_are_saved(organ):
    model = shown(result_layers(organ, "organ"))
    seed = tuple(organ.parts[0].seeds[0])
    assert not organ.union[0, :2].any()
    model.layers[0].data[seed], model.layers[0].data[0, 0], model.layers[2].data[0, 1] = 0, 1, 2
    expected = organ.union
    expected[seed], expected[0, :2] = False, True
    back = result_of(saved(model))
    assert np.array_equal(back.union, expected)
    assert back.mask(2)[0, 1]
    assert back.ids == organ.ids


def test_plain_layers_with_the_same_label_stay_apart():
    first, second = np.zeros((2, 6, 6), np.int32)
    first[:3], second[2:] = 5, 5
    back = result_of([Labels(data, scale=(2, 3)).as_layer_data_tuple() for data in (first, second)])
    assert (back.ids, back.spacing, back.overlap.max()) == ([5, 6], (2, 3), 2)


def test_a_second_result_reuses_layers_but_never_an_edited_one(organ):
    model = shown([(np.zeros(organ.shape), {"name": "organ"}, "image")])
    outputs = OutputLayers(model)
    outputs.show(result_layers(organ, "organ"))
    image, union, first, second, _ = model.layers
    first.data[0, 0] = 1
    edited = first.data.copy()
    assert not outputs.show(result_layers(organ, "organ"))
    fewer = replace(organ, parts=(replace(organ.parts[2], id=1), organ.parts[1]))
    (note,) = outputs.show(result_layers(fewer, "organ"))
    assert first.name in note
    assert np.array_equal(first.data, edited)
    assert list(model.layers[:4]) == [image, union, first, second]
    assert about(model.layers[4])["ids"] == [1]
    assert len(model.layers) == 5
    assert np.array_equal(union.data, fewer.union)
    assert model.layers.selection.active is image


@pytest.mark.parametrize("label", [2, 254, 70_000])
def test_a_part_keeps_the_colour_that_it_was_given(organ, label):
    part = replace(organ.parts[0], id=label, colour=(0.0, 0.0, 1.0))
    layer = Layer.create(*result_layers(replace(organ, parts=(part,)), "organ")[1])
    assert layer.get_color(label).tolist() == [0, 0, 1, 1]
