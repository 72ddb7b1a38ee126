"""Result layers that follow one result after another."""

from dataclasses import replace

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.widgets.editing.result_layers import ResultLayers
from napari_kconvex.widgets.layers.image_source import source_of
from napari_kconvex.widgets.layers.transforms import about


class Stage:
    def __init__(self, shape, kind="object"):
        self.model = ViewerModel()
        self.source = source_of(self.model.add_image(np.zeros(shape), name="scan"), self.model)
        self.empty = Segmentation((), shape, self.source.scan.geometry, kind)
        self.outputs, self.rng = ResultLayers(self.model), np.random.default_rng(0)
        self.repaints = []
        self.outputs.repainted = self.repaints.append

    def part(self, part_id):
        start = self.rng.integers(0, np.subtract(self.empty.shape, 4))
        patch = self.rng.random((5,) * len(start)) < 0.8
        return Part(part_id, boxes.between(start, start + 5), patch, start[None], "ab"[part_id % 2])

    def showing(self, parts, spread=False):
        self.result = replace(self.empty, parts=tuple(sorted(parts, key=lambda part: part.id)))
        return self.outputs.showing(self.outputs.plan(self.result, spread=spread), self.source)

    def show(self, parts, spread=False):
        list(self.showing(parts, spread))

    def check(self):
        layers = self.outputs.layers
        if "union" in layers:
            assert np.array_equal(layers.pop("union").data > 0, self.result.union)
        assert sorted(i for layer in layers.values() for i in about(layer)["ids"]) == self.result.ids
        for layer in layers.values():
            assert np.array_equal(
                layer.data, sum((i * self.result.mask(i) for i in about(layer)["ids"]), 0 * layer.data)
            )
        count = len(self.repaints)
        self.outputs.flush(thorough=True)
        assert len(self.repaints) == count


@pytest.mark.parametrize(("shape", "kind"), [((24, 30), "cells"), ((9, 14, 16), "object")])
def test_the_layers_hold_each_part_whole_after_any_edits_and_abandoned_updates(shape, kind):
    stage, parts = Stage(shape, kind), {}
    for step in range(40):
        for part_id in stage.rng.integers(1, 20, 3).tolist() + [300] * (step == 30):
            parts[part_id] = stage.part(part_id)
        for part_id in stage.rng.integers(1, 20, 1 if step < 20 else 9).tolist():
            parts.pop(part_id, None)
        if step % 4 == 1:
            next(stage.showing(parts.values()))
            continue
        steps = stage.showing(parts.values())
        if step % 9 == 8:
            stage.model.layers.pop(2)
        list(steps)
        stage.check()


def test_few_parts_share_the_layers_that_there_are_until_more_are_asked_for():
    stage = Stage((300, 300), "cells")
    list(stage.outputs.reserving(stage.empty, stage.source, 2))
    parts = [stage.part(part_id) for part_id in range(1, 5)]
    stage.show(parts)
    assert len(stage.outputs.layers) == 2
    stage.show(parts, spread=True)
    assert list(stage.outputs.layers) == [1, 2, 3, 4]
    stage.check()


@pytest.mark.parametrize("how", ["brush", "array", "in place"])
def test_a_layer_that_was_edited_reports_that_before_it_is_overwritten(how, qapp):
    stage = Stage((300, 300), "cells")
    stage.show([part := stage.part(1)])
    layer = stage.outputs.layers[1]
    if how == "brush":
        layer.paint(part.seeds[0], 1)
    elif how == "array":
        layer.data = layer.data[::-1].copy()
    else:
        layer.data[part.box] = 7
    kept = layer.data.copy()
    stage.show([stage.part(1)])
    (repaint,) = stage.repaints
    shown = boxes.painted([part.pixels], boxes.whole(kept.shape)).astype(int)
    shown[repaint.box] = repaint.after
    assert np.array_equal(shown, kept)
    stage.check()
