"""The selected part, which is the same in the table, the layer list and the canvas."""

import numpy as np
from napari.layers import Points
from psygnal import Signal

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.rasterise import nearest
from napari_kconvex.io.geometry import transformed
from napari_kconvex.results.segmentation import Part, covering
from napari_kconvex.widgets.controls.clicks import on_click, only_looking
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.shapes import Link
from napari_kconvex.widgets.layers.styles import direct_colours
from napari_kconvex.widgets.layers.transforms import about, noted


class Selection:
    """A click on the canvas selects the part under it, and a highlight layer shows which that is."""

    changed = Signal()

    def __init__(self, live: Controller) -> None:
        self._live, self._viewer = live, live.viewer
        self._highlight = OutputLayers(live.viewer)
        self._lit: Part | None = None
        self.id: int | None = None
        live.switched.connect(self.clear)
        live.shown.connect(self._refresh)
        live.connections.append(live.viewer.mouse_drag_callbacks, on_click(self._on_click))
        live.connections.connect(live.viewer.layers.selection.events.active, self._on_active)

    @property
    def part(self) -> Part | None:
        result = self._live.work.result if self._live.work else None
        return result.part(self.id) if result and self.id in result.ids else None

    def clear(self) -> None:
        self._lit = None
        self._highlight.show([])
        self.select(None)

    def select(self, part_id: int | None, *, activate: bool = True) -> None:
        """Select a part, and with `activate` the layer that holds it."""
        self.id = part_id
        self._refresh()
        if self.part is None:
            return
        work = self._live.require()
        name = next(
            (target.name for target in work.session.state.objects if part_id in target.ids), work.session.object
        )
        if name != work.session.object:
            self._live.edit(lambda session: session.open_object(name))
        for layer in work.outputs.layers.values():
            if activate and part_id in about(layer)["ids"]:
                self._viewer.layers.selection.active, layer.selected_label = layer, part_id

    def reveal(self) -> None:
        """Move the sliders to the selected part, if the slice on show misses it."""
        part, dims = self.part, self._viewer.dims
        if part is None or not len(part.seeds):
            return
        source = self._live.require().source
        world = transformed(part.seeds[len(part.seeds) // 2], source.matrix)
        for at, index in source.slice_of(self._viewer).items():
            if not part.box[at].start <= index < part.box[at].stop:
                dims.set_point(dims.ndim - len(source.axes) + source.spatial[at], world[at])

    def _refresh(self) -> None:
        part = self.part
        self.id = part.id if part else None
        if (part and id(part.patch)) != (self._lit and id(self._lit.patch)):
            # With nothing selected the layer is emptied, which is far quicker than removing it.
            lit, self._lit = part or self._lit, part
            assert lit is not None
            patch = (lit.patch & (part is not None)).astype(np.uint8)
            style = {"opacity": 0.35, "colormap": direct_colours({}, "#00c8ff")}
            data, meta, kind = self._live.require().source.layer_data(
                patch, "labels", "selected part", boxes.corner(lit.box), **style
            )
            self._highlight.show([(data, noted(meta, role="view"), kind)])
        self.changed.emit()

    def _on_active(self) -> None:
        active, work = self._viewer.layers.selection.active, self._live.work
        if work and active is not None and active in work.outputs.layers.values():
            ids = about(active)["ids"]
            if len(ids) == 1 and ids[0] != self.id:
                self.select(ids[0], activate=False)

    def _on_click(self, position: tuple[float, ...]) -> None:
        work, active = self._live.work, self._viewer.layers.selection.active
        if work is None:
            return
        if isinstance(active, Points) and active.mode == "select" and len(active.selected_data) == 1:
            with self._live.bar.reporting():
                link = Link.between(active, work.source)
                self._pick(
                    nearest(transformed(active.data[min(active.selected_data)][link.spatial], link.matrix)), False
                )
        elif only_looking(self._viewer):
            self._pick(work.source.pixel_at(position), True)

    def _pick(self, pixel: np.ndarray, activate: bool) -> None:
        """Select the part over a pixel whose seed is nearest."""
        result = self._live.require().result

        def distance(part_id: int) -> float:
            return np.linalg.norm((result.part(part_id).seeds - pixel) * result.spacing, axis=1).min(initial=np.inf)

        self.select(min(covering(result.parts, pixel[None]), key=distance, default=None), activate=activate)
