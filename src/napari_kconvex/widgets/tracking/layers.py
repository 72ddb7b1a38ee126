"""Tracks in the viewer: a Tracks layer, and the cells of all frames on a few layers that are drawn as they are seen."""

from functools import lru_cache
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_kconvex.results.layers import pack
from napari_kconvex.results.tracks import Tracks
from napari_kconvex.widgets.layers.outputs import add_quietly
from napari_kconvex.widgets.layers.styles import part_colours
from napari_kconvex.widgets.layers.transforms import move, noted
from napari_kconvex.widgets.tracking.movie import MovieSource

MOST_LAYERS = 4
"""Where more cells than this lie over each other, the last layer shows the rest as far as it can."""
MOST_NUMBERED = 100
"""With more cells than this in a frame, their ids are not written on them at first."""


def label_movies(tracks: Tracks, count: int) -> list[da.Array]:
    """Return `count` lazy label movies, in each of which no cells overlap."""

    @lru_cache(2)
    def packed(time: int) -> list[Any]:
        return pack(tracks.outlines(time).parts, tracks.shape)

    def frame(level: int, block_id: tuple[int, ...] = ()) -> np.ndarray:
        labels = np.zeros(tracks.shape, tracks.label_type)
        for parts in packed(block_id[0])[level : level + 1 if level < count - 1 else None]:
            for part in parts:
                labels[part.box][part.patch] = part.id
        return labels[None]

    chunks, meta = (
        ((1,) * len(tracks), *((n,) for n in tracks.shape)),
        np.empty((0,) * (1 + len(tracks.shape)), tracks.label_type),
    )
    return [
        da.map_blocks(frame, level, chunks=chunks, dtype=meta.dtype, meta=meta, name=f"tracks-{uuid4().hex}")
        for level in range(count)
    ]


class TrackLayers:
    """The layers of one movie's tracks. They are reused, and one that the user deletes comes back at the next edit."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._layers: dict[str, Layer] = {}

    @property
    def layers(self) -> dict[str, Layer]:
        return {key: layer for key, layer in self._layers.items() if layer in self._viewer.layers}

    def show(self, tracks: Tracks, movie: MovieSource, depth: int) -> None:
        """Show tracks in which cells lie up to `depth` deep."""
        shape, _ = movie.source.canvas()
        axes = movie.source.axes[-len(shape) :]
        count = max(
            min(depth, MOST_LAYERS), 1, *(level + 1 for level in range(MOST_LAYERS) if _cells(level) in self.layers)
        )
        for level, labels in enumerate(label_movies(tracks, count)):
            labels = da.moveaxis(labels, 0, axes.replace("c", "").index("t"))
            labels = da.broadcast_to(da.expand_dims(labels, axes.index("c")), shape) if "c" in axes else labels
            layer = self._put(_cells(level), movie, labels, "labels", opacity=0.45, colormap=part_colours())
            layer.editable = False
        if axes[0] == "t" and len(axes) <= 4 and len(tracks.points):  # napari's Tracks layer takes no other axes
            points = np.c_[tracks.points[:, :1], self._placed(tracks.points[:, 1:], axes)]
            style = {
                "tail_length": 15,
                "blending": "translucent_no_depth",
                "colormaps_dict": {"track_id": part_colours()},
            }
            is_new = "tracks" not in self.layers
            layer = self._put("tracks", movie, points, "tracks", **style)
            layer.display_id = len(tracks.points) <= MOST_NUMBERED * len(tracks) if is_new else layer.display_id
            layer.graph = {child: [parent] for child, parent in tracks.parents.items()}
        elif "tracks" in self.layers:
            self._viewer.layers.remove(self._layers["tracks"])

    def mark(self, tracks: Tracks, movie: MovieSource, track: int | None) -> None:
        """Put a dot on one track's cell in each of its frames."""
        if track is not None or "selected" in self.layers:
            axes = movie.source.axes[-len(movie.source.canvas()[0]) :]
            points = self._placed(tracks.points[tracks.points[:, 0] == track, 1:], axes).round()
            size = min(max(5, min(tracks.shape[-2:]) / 50), 14)
            layer = self._put("selected", movie, points, "points", size=size, face_color="white", border_color="black")
            layer.editable = False

    def _placed(self, points: np.ndarray, axes: str) -> np.ndarray:
        """Return rows of time and position with a column for each of `axes`."""
        columns = dict(zip("t" + "zyx"[1 - points.shape[1] :], points.T, strict=True))
        return np.column_stack([columns.get(axis, np.zeros(len(points))) for axis in axes])

    def _put(self, key: str, movie: MovieSource, data: Any, kind: str, **style: Any) -> Layer:
        shape, place = movie.source.canvas()
        layer = self.layers.get(key)
        if layer is not None and layer.ndim == len(shape):
            layer.data = data
            move(layer, place)
            return layer
        if layer is not None:
            self._viewer.layers.remove(layer)
        meta = noted({"name": f"{movie.source.name} {key}", **place, **style}, role="tracks", own=True)
        self._layers[key] = add_quietly(self._viewer, (data, meta, kind))
        return self._layers[key]


def _cells(level: int) -> str:
    return f"cells {level + 1}" if level else "cells"
