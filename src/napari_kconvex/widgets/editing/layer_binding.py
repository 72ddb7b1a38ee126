"""A layer that holds one kind of an object's prompts, kept equal to them in both directions."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points

from napari_kconvex.imageops.points import among, same_groups, without
from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.layers.edit_watch import EditWatch
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.shapes import Link, drawn, resampled, strays

Groups = dict[int, np.ndarray]


class LayerBinding:
    """Reads a Labels, Points or Shapes layer as numbered groups of pixels, and redraws it for undo and delete.

    Attributes
    ----------
    seen
        What the layer held when last read or written. It outlives the layer.
    merged
        Whether all that is drawn is one group, number 1, as for the background.
    swaps
        Each time that another layer was chosen: the old layer and what it held, and the new one and what that held.
    """

    def __init__(self, *, merged: bool) -> None:
        self.layer: Layer | None = None
        self.seen: Groups = {}
        self.merged = merged
        self.complaint = ""
        self.swaps: list[tuple[tuple[Layer | None, Groups], ...]] = []
        self.connections = EditWatch()
        self._shapes: dict[bytes, tuple[np.ndarray, np.ndarray, str]] = {}

    def watch(self, layer: Layer | None, viewer: ViewerModel, edited: Callable[[bool], None]) -> None:
        """Take another layer. `edited` is called when it may have changed, with whether that is part of a drag."""
        self.connections.close()
        self.layer = layer
        if layer is not None:
            self.connections.watch(layer, viewer, edited)

    def read(self, source: Source, free: int) -> bool:
        """Update `seen`, and return whether it changed. New points and shapes get numbers from `free`."""
        rows = self._rows(source)
        self.complaint = strays(self.layer, rows) if self.layer is not None else ""
        groups = {number: pixels for number, pixels in rows.items() if len(pixels)}
        if self.merged:
            groups = {1: np.concatenate(list(groups.values()))} if groups else {}
        elif not isinstance(self.layer, Labels) and (self.seen or free > 1):
            groups = _renumbered(groups, self.seen, free)
        changed, self.seen = not same_groups(groups, self.seen), groups
        return changed

    def write(self, source: Source, wanted: Groups) -> None:
        """Change just what it takes for the layer to read as `wanted`."""
        self.seen = wanted
        with self.connections.muted():
            if isinstance(self.layer, Labels):
                self._repaint(self.layer, source, wanted)
            elif self.layer is not None:
                self._rearrange(self.layer, source, wanted)

    def _rows(self, source: Source) -> Groups:
        rows = drawn(self.layer, source, filled=not self.merged, strict=False)
        if self.layer is not None and not isinstance(self.layer, Labels | Points):
            shapes, kinds = self.layer.data, self.layer.shape_type
            self._shapes |= {p.tobytes(): (p, shapes[row - 1].copy(), kinds[row - 1]) for row, p in rows.items()}
        return rows

    def _repaint(self, layer: Labels, source: Source, wanted: Groups) -> None:
        link, rows = Link.between(layer, source), self._rows(source)
        nowhere = np.empty((0, len(link.spatial)), np.int64)
        held = {1: np.concatenate([nowhere, *rows.values()])} if self.merged else rows
        make_room(layer, max(wanted, default=0))
        erase = [(0, without(pixels, wanted.get(number, nowhere))) for number, pixels in held.items()]
        paint = [(number, without(pixels, held.get(number, nowhere))) for number, pixels in wanted.items()]
        for value, pixels in (pair for pair in erase + paint if len(pair[1])):
            own = resampled(pixels, np.linalg.inv(link.matrix))
            own = own[((own >= 0) & (own < np.take(layer.data.shape, link.spatial))).all(axis=1)]
            index: list[Any] = [link.time.get(axis, slice(None)) for axis in range(layer.ndim)]
            for axis, along in zip(link.spatial, own.T, strict=True):
                index[axis] = along
            layer.data[tuple(index)] = value
        layer.refresh()

    def _rearrange(self, layer: Layer, source: Source, wanted: Groups) -> None:
        rows, groups = self._rows(source), list(wanted.values())
        if self.merged and groups and isinstance(layer, Points):
            groups = list(groups[0][:, None])
        elif self.merged and groups:
            groups = [
                pixels for pixels, _, _ in self._shapes.values() if len(pixels) and among(pixels, groups[0]).all()
            ]
        lacking, extra = Counter(pixels.tobytes() for pixels in groups), []
        for row, pixels in rows.items():
            if lacking[pixels.tobytes()]:
                lacking[pixels.tobytes()] -= 1
            elif len(pixels):
                extra.append(row - 1)
        if extra:
            layer.remove(extra)
        if isinstance(layer, Points) and lacking.total():
            link = Link.between(layer, source)
            pixels = np.frombuffer(b"".join(lacking.elements()), np.int64).reshape(-1, len(link.spatial))
            points = np.zeros((len(pixels), layer.ndim))
            points[:, list(link.time)] = list(link.time.values())
            points[:, link.spatial] = transformed(pixels, np.linalg.inv(link.matrix))
            layer.add(points)
        elif shapes := [self._shapes[key] for key in lacking.elements() if key in self._shapes]:
            layer.add([vertices for _, vertices, _ in shapes], shape_type=[kind for _, _, kind in shapes])
        layer.selected_data = set()


def make_room(layer: Labels, label: int) -> None:
    """Widen a layer's type if it cannot hold a label."""
    if label > np.iinfo(layer.data.dtype).max:
        layer.data = np.asarray(layer.data, np.uint32)


def _renumbered(rows: Groups, before: Groups, free: int) -> Groups:
    """Number points or shapes so that deleting or moving one leaves each with the number that it had."""
    waiting = defaultdict(list)
    for number, pixels in before.items():
        waiting[pixels.tobytes()].append(number)
    groups, new = {}, []
    for pixels in rows.values():
        if numbers := waiting[pixels.tobytes()]:
            groups[numbers.pop(0)] = pixels
        else:
            new.append(pixels)
    left = [number for number in before if number not in groups]
    return groups | dict(zip(left if len(left) == len(new) else count(free), new, strict=False))
