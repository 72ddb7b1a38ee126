"""How the result is drawn: outlines, the overlap count, and a smooth surface in 3D view."""

import warnings
from collections.abc import Hashable

import numpy as np
from magicgui.widgets import CheckBox, Label
from napari.layers import Labels, Layer, Points, Shapes, Surface

from napari_kconvex.progress import Progress
from napari_kconvex.results.colours import colour_of, object_colours
from napari_kconvex.results.meshes import merged, surfaces
from napari_kconvex.widgets.controls.forms import delayed
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.lighting import light, surface_layer
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.styles import direct_colours
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted

_RELIGHT_MS = 120
_COUNTS = {"1": "#4f8fe0", "2": "#f5d742", "3": "#f5862e", "4 or more": "#e03030"}
_PART_TINT = 0.1
_THIN_OUTLINES = 600
"""On an image with more pixels a side, an outline of one pixel breaks up when the whole is on the screen."""


class Display:
    def __init__(self, live: Controller) -> None:
        self._live, self._viewer = live, live.viewer
        self._hidden: list[Layer] = []
        self._outlined: set[Hashable] = set()
        self.bar, self.outputs = JobBar(), OutputLayers(live.viewer)
        self.outlines = CheckBox(
            text="Outlines", value=True, tooltip="Draw each object or cell as an outline, not filled."
        )
        self.overlap = CheckBox(text="Overlap count", tooltip="Add a layer with the number of parts over each pixel.")
        self.legend = Label(value="  ".join(f'<font color="{c}">&#9632;</font> {n}' for n, c in _COUNTS.items()))
        self.legend.visible = False
        self.overlap.changed.connect(lambda shown: setattr(self.legend, "visible", shown))
        self.surface = CheckBox(
            text="Smooth surface in 3D", value=True, tooltip="In 3D view, show a smooth surface in place of the voxels."
        )
        self.outlines.changed.connect(self._on_outlines)
        live.added.connect(self._outline)
        for signal in (self.overlap.changed, self.surface.changed, live.shown):
            signal.connect(self._draw)
        self._resting = delayed(self.bar.native, self.relight)
        live.connections.connect(live.viewer.scene.camera.events.angles, lambda _: self._resting.start(_RELIGHT_MS))
        live.connections.connect(live.viewer.dims.events.order, lambda _: self._resting.start(_RELIGHT_MS))
        live.connections.connect(live.viewer.dims.events.ndisplay, self._draw)
        live.undocked.connect(self._uncover)
        live.connections.callback(self.bar.cancel)
        # The outlines are this widget's choice, not the user's, and napari would warn of them at each turn to 3D.
        warnings.filterwarnings("ignore", "Contours are not displayed during 3D rendering")

    def relight(self) -> None:
        for layer in self.outputs.layers.values():
            if isinstance(layer, Surface) and self._viewer.dims.ndisplay == 3:
                light(layer, self._viewer)

    def _on_outlines(self) -> None:
        self._outlined = set()
        self._outline()

    def _outline(self) -> None:
        """Style each layer once, so that what the user then sets in its own controls stays."""
        layers = [layer for work in self._live.works for layer in work.outputs.layers.values()]
        for layer in layers:
            if layer.unique_id in self._outlined:
                continue
            if self._live.cells or about(layer)["role"] == "union":
                width = self.outlines.value * (1 + (max(layer.data.shape) > _THIN_OUTLINES))
                layer.contour, layer.opacity = width, 1 if width else 0.4
            else:  # borders between parts would look like anatomy
                layer.opacity = _PART_TINT
        self._outlined = {layer.unique_id for layer in layers}

    def _draw(self) -> None:
        work, overlap = self._live.work, self.overlap.value
        solid = self.surface.value and self._viewer.dims.ndisplay == 3
        if work is None or not work.result.parts or not (overlap or solid):
            self.bar.cancel()
            self._show([])
            return
        result, source, look = work.result, work.source, work.look(work.session)

        cut = any(each.cut and look and look.colours.get(each.name) for each in result.objects)

        def job(progress: Progress) -> list[LayerData]:
            shown = result.split() if solid and cut else result
            meshes = surfaces(shown, progress) if solid and len(result.shape) == 3 else {}
            tints = {}
            if result.kind == "cells" and meshes:
                own = {part.object: colour_of(part) for part in result.parts}
                sizes = [len(mesh.vertices) for mesh in meshes.values()]
                tints = {"cells": np.repeat(np.array([own[name] for name in meshes], np.float32), sizes, axis=0)}
                meshes = {"cells": merged(meshes.values())}
            colours = {**object_colours(shown), **(look.colours if look else {})}
            sides = {each.name for each in shown.objects} - {each.name for each in result.objects}
            parents = {each.parent for each in result.objects} | sides
            layers = [  # a parent is drawn last, so that its children show through it
                surface_layer(
                    meshes[name],
                    source,
                    f"{name} surface",
                    tints.get(name, colours.get(name)),
                    translucent=name in parents,
                )
                for name in sorted(meshes, key=lambda name: name in parents)
                if name in tints or colours.get(name)
            ]
            if overlap:
                counts = direct_colours(dict(enumerate(_COUNTS.values(), 1)), _COUNTS["4 or more"])
                layers.append(
                    source.layer_data(result.overlap, "labels", "overlap count", opacity=0.5, colormap=counts)
                )
            return [(data, noted(meta, role="view"), kind) for data, meta, kind in layers]

        self.bar.run(job, self._show)

    def _show(self, layers: list[LayerData]) -> None:
        if any(kind == "surface" for _, _, kind in layers):
            self._cover()
        else:
            self._uncover()
        self.outputs.show(layers)
        self.relight()

    def _cover(self) -> None:
        """Hide the image and this plugin's flat layers, which would wrap a surface in fog."""
        ours = [
            layer
            for layer in self._viewer.layers
            if isinstance(layer, Labels | Points | Shapes) and about(layer).get("role")
        ]
        for layer in (*self._live.require().source.channels, *ours):
            if layer.visible and layer not in self._hidden and layer not in self.outputs.layers.values():
                layer.visible = False
                self._hidden.append(layer)

    def _uncover(self) -> None:
        while self._hidden:
            self._hidden.pop().visible = True
