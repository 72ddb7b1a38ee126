"""Choosing the movie to work on: its layer, further channels and the meaning of its axes."""

import re
from dataclasses import dataclass, replace

import numpy as np
from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_kconvex.errors import InputError
from napari_kconvex.io.movies import Movie
from napari_kconvex.widgets.controls.forms import layer_choice
from napari_kconvex.widgets.layers.image_source import Source, axes_of, source_of, time_of
from napari_kconvex.widgets.layers.transforms import about


@dataclass(frozen=True, eq=False)
class MovieSource:
    """A layer as a movie. `source` is its first frame."""

    source: Source

    @property
    def axis(self) -> int:
        return self.source.axes.index("t")

    @property
    def frames(self) -> Movie:
        source = self.source
        return Movie(source.extent[self.axis], lambda time: source.at([time]).scan, source.scan.sources)

    def beside(self, layer: Layer | None) -> Movie | None:
        """Return the frames of another layer of the same shape, which may lack the channels."""
        if layer is None:
            return None
        axes = self.source.axes if layer.ndim == len(self.source.axes) else self.source.axes.replace("c", "")
        other = source_of(layer, axes=axes, level=self.source.level if layer.multiscale else 0, channels=[])
        return replace(self, source=other).frames

    def time(self, viewer: ViewerModel) -> int:
        return time_of(self.source.layer, viewer, self.source.axes)[self.axis]

    def go_to(self, viewer: ViewerModel, time: int, pixel: np.ndarray) -> None:
        """Show a frame, and the slice that holds a pixel."""
        source, place = self.source, np.zeros(len(self.source.axes))
        place[self.axis] = time
        world = np.array(source.layer.data_to_world(place))
        world[source.spatial] = (source.matrix @ [*np.rint(pixel), 1])[:-1]
        axes = [self.axis, *source.spatial]
        viewer.dims.set_point([viewer.dims.ndim - len(place) + axis for axis in axes], world[axes].tolist())


class MovieChoice:
    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self.image = layer_choice(
            viewer,
            (Image,),
            accept=lambda layer: "role" not in about(layer) and layer.ndim > 2,
            label="Movie",
            tooltip="The movie. The other channels of its file are taken with it.",
        )
        self.axes = LineEdit(
            label="Axes", tooltip="A letter for each axis of the movie: t for time, c for channels, and z, y, x."
        )

    def suggest_axes(self) -> None:
        """If no axis is named time, take the first that is not channels."""
        axes = axes_of(self.image.value).replace("?", "t") if self.image.value is not None else ""
        self.axes.value = axes if "t" in axes else re.sub("[?z]", "t", axes, count=1)

    def movie(self) -> MovieSource:
        layer, axes = self.image.value, self.axes.value.strip().lower()
        if layer is None:
            raise InputError("There is no movie; open one with File > Open, or try File > Open Sample.")
        if axes.count("t") != 1:
            raise InputError(f"The axes '{axes}' need exactly one t, for time; for a movie of flat pictures, type tyx.")
        return MovieSource(source_of(layer, self._viewer, axes=axes, time={axes.index("t"): 0}))
