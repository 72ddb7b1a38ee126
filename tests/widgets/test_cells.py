"""The cells widget, driven in a real viewer."""

import numpy as np
import pytest
from napari.layers import Layer

from napari_kconvex.widgets.cells import CellsWidget
from napari_kconvex.widgets.layers.results import result_of
from napari_kconvex.workflows.phantom import cell_phantom


@pytest.fixture(scope="module")
def phantom():
    return cell_phantom(n_cells=16, shape=(320, 320))


def on_show(widget):
    return result_of([layer.as_layer_data_tuple() for layer in widget.live.work.outputs.layers.values()])


def test_found_cells_are_corrected_by_deleting_adding_and_moving_points(viewer, dock, mouse, finish, phantom):
    viewer.add_image(phantom.scan.data)
    widget = dock(CellsWidget)
    mouse.key("Shift+F")
    finish(widget)
    points, found = widget.marks.seeds.value, on_show(widget)
    count = len(found.ids)
    assert len(points.data) == len(widget.parts.table.frame) == count > 11
    assert len(widget.live.work.outputs.layers) < 5

    viewer.layers.selection.active, points.mode = points, "select"
    spot = points.data[2].copy()
    mouse.click(spot)
    assert widget.parts.table.selected == 3
    mouse.key("Delete")
    finish(widget)
    assert on_show(widget).ids == [1, 2, *range(4, count + 1)]
    mouse.key("Shift+N")
    mouse.click(spot)
    finish(widget)
    assert on_show(widget).mask(count + 1)[tuple(spot.astype(int))]

    points.mode = "select"
    mouse.drag([spot, spot + 1, spot + 3, spot + 5])
    finish(widget)
    assert np.abs(on_show(widget).part(count + 1).seeds[0] - spot).max() > 1
    while widget.session.result.ids != found.ids:
        assert widget.undo_button.enabled
        mouse.key("Ctrl+Z")
    finish(widget)
    assert np.array_equal(on_show(widget).overlap, found.overlap)
    assert sorted(points.data.tolist()) == sorted(part.seeds[0].tolist() for part in found.parts)

    widget.display.overlap.value = True
    points.add([-20, 5])
    finish(widget)
    assert f"Point {count + 1}" in widget.hint.value
    assert np.array_equal(viewer.layers["overlap count"].data, found.overlap)


def test_the_sample_runs_from_the_plugin_menu_and_a_cell_grows_under_its_neighbour(viewer, mouse, finish):
    from napari_kconvex.widgets.samples import cell_layers

    docked, widget = viewer.window.add_plugin_dock_widget("napari-kconvex", "Cells")
    for layer in cell_layers():
        viewer.add_layer(Layer.create(*layer))
    assert "Press Run" in widget.hint.value
    mouse.key("Shift+R")
    finish(widget)
    result, truth = widget.session.result, cell_phantom().truth
    assert (
        np.mean([(result.mask(i) & truth.mask(i)).sum() / (result.mask(i) | truth.mask(i)).sum() for i in truth.ids])
        > 0.8
    )

    target = np.rint(0.25 * result.part(1).seeds[0] + 0.75 * result.part(2).seeds[0]).astype(int)
    assert not result.mask(1)[tuple(target)]
    widget.parts.table.view.selectRow(0)
    mouse.key("Shift+I")
    mouse.click(0.5 * target)
    finish(widget)
    assert widget.session.result.mask(1)[tuple(target)]
    assert widget.session.result.mask(2)[tuple(target)]
    viewer.window.remove_dock_widget(docked)


def test_nuclei_on_another_layer_seed_the_cells(viewer, dock, finish, phantom):
    y, x = np.mgrid[:320, :320]
    viewer.add_image(phantom.scan.data)
    widget = dock(CellsWidget)
    widget.nuclei.value = viewer.add_image(sum(1.0 * (np.hypot(y - a, x - b) < 7) for a, b in phantom.clicks))
    widget.find_button.native.click()
    finish(widget)
    apart = np.linalg.norm(widget.marks.seeds.value.data[:, None] - phantom.clicks, axis=-1)
    assert apart.shape == (16, 16)
    assert apart.min(axis=0).max() < 4
