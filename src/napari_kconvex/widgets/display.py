"""How the result is drawn: outlines, the overlap count, and a smooth surface in 3D view."""

from magicgui.widgets import CheckBox
from napari.layers import Labels, Layer
from napari.utils.colormaps import Colormap

from napari_kconvex.progress import Progress
from napari_kconvex.results.meshes import merged, surfaces
from napari_kconvex.widgets.jobs import JobBar
from napari_kconvex.widgets.live import Live
from napari_kconvex.widgets.outputs import OutputLayers
from napari_kconvex.widgets.placement import LayerData, about, noted
from napari_kconvex.widgets.styles import direct_colours, object_colour


class Display:
    def __init__(self, live: Live) -> None:
        self._live, self._viewer = live, live.viewer
        self._hidden: list[Layer] = []
        self.bar, self.outputs = JobBar(), OutputLayers(live.viewer)
        self.outlines = CheckBox(text="Outlines", value=True, tooltip="Draw each part as an outline, not filled.")
        self.overlap = CheckBox(
            text="Overlap count", tooltip="Add a layer that holds the number of parts over each pixel."
        )
        self.surface = CheckBox(
            text="Smooth surface in 3D", value=True, tooltip="In 3D view, show a smooth surface in place of the voxels."
        )
        self.outlines.changed.connect(self._outline)
        for signal in (self.overlap.changed, self.surface.changed, live.shown):
            signal.connect(self._draw)
        live.wires.connect(live.viewer.dims.events.ndisplay, self._draw)
        live.wires.callback(self.bar.cancel)

    def _outline(self) -> None:
        width = int(self.outlines.value)
        for work in self._live.works:
            for layer in work.outputs.layers.values():
                if about(layer)["role"] == "parts" and layer.contour != width:
                    layer.contour, layer.opacity = width, 0.9 if width else 0.5

    def _draw(self) -> None:
        self._outline()
        work, overlap = self._live.work, self.overlap.value
        solid = self.surface.value and self._viewer.dims.ndisplay == 3
        if work is None or not work.result.parts or not (overlap or solid):
            self.bar.cancel()
            self._show([])
            return
        result, source = work.result, work.source

        def job(progress: Progress) -> list[LayerData]:
            layers = []
            if solid and len(result.shape) == 3:
                meshes = surfaces(result, progress)
                if result.kind == "cells" and meshes:
                    meshes = {"cells": merged(meshes.values())}
                for number, (name, mesh) in enumerate(meshes.items()):
                    colours = Colormap([object_colour(number)] * 2)
                    layers.append(
                        source.layer_data(tuple(mesh), "surface", f"{name} surface", shading="smooth", colormap=colours)
                    )
            if overlap:
                colours = direct_colours({1: "#2c5f9e", 2: "#f5d742", 3: "#f5862e"}, "#e03030")
                layers.append(
                    source.layer_data(result.overlap, "labels", "overlap count", opacity=0.5, colormap=colours)
                )
            return [(data, noted(meta, role="view"), kind) for data, meta, kind in layers]

        self.bar.run(job, self._show)

    def _show(self, layers: list[LayerData]) -> None:
        """A surface hides the image and the labels, which would wrap it in fog, until it goes."""
        if any(kind == "surface" for _, _, kind in layers):
            work = self._live.require()
            covering = [
                work.source.layer,
                *(layer for layer in self._viewer.layers if isinstance(layer, Labels) and about(layer).get("role")),
            ]
            for layer in covering:
                if layer.visible and layer not in self._hidden and layer not in self.outputs.layers.values():
                    layer.visible = False
                    self._hidden.append(layer)
        else:
            while self._hidden:
                self._hidden.pop().visible = True
        self.outputs.show(layers)
