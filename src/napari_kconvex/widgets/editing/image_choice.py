"""Choosing the image to work on: its layer, further channels, the meaning of its axes and its resolution."""

import numpy as np
from magicgui.widgets import ComboBox, LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.forms import Choices, choice, layer_choice
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.image_source import axes_of, channels_of, source_of, time_of
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.widgets.readers import missed_header


def image_list(viewer: ViewerModel, tooltip: str) -> ComboBox:
    """Return a list of the viewer's images, without those that this plugin has made."""
    return layer_choice(
        viewer, (Image,), accept=lambda layer: "role" not in about(layer), label="Image", tooltip=tooltip
    )


class ImageChoice:
    """Keeps `live` on the chosen image, as its layer is moved or rescaled and as the time slider moves."""

    def __init__(self, live: Controller) -> None:
        self._live, self._viewer = live, live.viewer
        self._layer_connections = live.connections.enter_context(Connections())
        self.image = image_list(live.viewer, "The image to segment.")
        self.channels = Choices(
            choices=self._alike, label="Channels", tooltip="The layers to take together, as channels of one image."
        )
        self.channels.max_height = 60
        self.axes = LineEdit(
            label="Axes",
            tooltip="A letter for each axis of the image: t for time, c for channels, and z, y, x. "
            "For a movie of flat pictures, type tyx and press Enter.",
        )
        self.level = choice(
            choices=self._levels, label="Resolution", tooltip="The level of a multiscale image to work on, in pixels."
        )
        self.details = [self.channels, self.axes, self.level]
        self.image.changed.connect(self.start)
        self.channels.changed.connect(self._choose)
        self.level.changed.connect(self._choose)
        self.axes.native.editingFinished.connect(self._choose)
        live.connections.connect(live.viewer.dims.events.point, self._on_slider)
        live.connections.connect(live.viewer.layers.events.inserted, self._on_inserted)
        live.connections.callback(self.image.changed.disconnect)

    def start(self) -> None:
        """Take the chosen layer, as it was last taken or else with the likeliest reading of it."""
        layer = self.image.value
        self._layer_connections.close()
        self._siblings: list[Layer] = []
        if layer is not None:
            for name in ("data", "scale", "translate", "rotate", "shear", "affine", "units"):
                self._layer_connections.connect(getattr(layer.events, name), self._choose)
            self._layer_connections.connect(layer.events.axis_labels, self._on_labels)
            last = next((work.source for work in reversed(self._live.works) if work.source.layer == layer), None)
            self.axes.value = last.axes if last else axes_of(layer)
            with self.level.changed.blocked():
                self.level.reset_choices()
                self.level.value = last.level if last and layer.multiscale else -1
            self.level.enabled = layer.multiscale
            self._siblings = channels_of(layer, self._viewer) if last else []
            self._tick(list(last.channels) if last else [layer])
        self._choose()

    def take_as(self, axes: str | None, level: int | None) -> None:
        """Take the layer with the axes and the level of a saved session, as far as it has those."""
        layer = self.image.value
        self.axes.value = axes if axes and len(axes) == layer.ndim else self.axes.value
        if layer.multiscale and level in self.level.choices:
            with self.level.changed.blocked():
                self.level.value = level
        self._choose()

    def _levels(self, _: object) -> list[tuple[str, int]]:
        layer = self.image.value
        shapes = layer.level_shapes[:, : layer.ndim] if layer is not None and layer.multiscale else []
        return [("automatic", -1), *((" x ".join(map(str, shape)), level) for level, shape in enumerate(shapes))]

    def _alike(self, _: object) -> list[tuple[str, Layer]]:
        layer = self.image.value
        images = [other for other in self._viewer.layers if isinstance(other, Image) and "role" not in about(other)]
        return [(o.name, o) for o in images if layer is not None and np.array_equal(o.level_shapes, layer.level_shapes)]

    def _tick(self, chosen: list[Layer]) -> None:
        """Choose these channels, and those of the same file that have been opened since."""
        siblings = channels_of(self.image.value, self._viewer)
        chosen, self._siblings = [*chosen, *(layer for layer in siblings if layer not in self._siblings)], siblings
        with self.channels.changed.blocked():
            self.channels.reset_choices()
            self.channels.value = [layer for layer in self.channels.choices if layer in chosen]

    def _choose(self) -> None:
        layer, source = self.image.value, None
        self._live.bar.say("")
        with self._live.bar.reporting():
            if layer is not None:
                level = None if self.level.value < 0 else self.level.value
                source = source_of(
                    layer, self._viewer, axes=self.axes.value.strip(), level=level, channels=self.channels.value
                )
                self._live.bar.say(missed_header(layer))
        self._live.use(source)

    def _on_labels(self) -> None:
        self.axes.value = axes_of(self.image.value)
        self._choose()

    def _on_inserted(self) -> None:
        if self.image.value is not None and self.image.value in self._viewer.layers:
            before = self.channels.value
            self._tick(before)
            if self.channels.value != before:
                self._choose()

    def _on_slider(self) -> None:
        source = self._live.work.source if self._live.work else None
        if source and source.time and source.time != time_of(source.layer, self._viewer, source.axes):
            self._choose()
