"""The layers that follow a session's result: made ahead of the solve, and then changed only where the result is."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from time import monotonic
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtGui import QGuiApplication

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets.layers.arrangement import (
    MOST_LAYERS,
    Content,
    arranged,
    difference,
    objects_of,
    stamped,
    union_of,
)
from napari_kconvex.widgets.layers.edit_watch import EditWatch
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.outputs import add_quietly
from napari_kconvex.widgets.layers.repaints import Repaint
from napari_kconvex.widgets.layers.results import flat_labels, label_type, layer_title
from napari_kconvex.widgets.layers.styles import Look, colour_map, content_colours, union_colours
from napari_kconvex.widgets.layers.transforms import about, move, noted

SHARED_LAYERS = 4
"""How many layers are made ready for more parts than get one each."""
_LONGEST_STROKE = 10
"""In seconds."""
_MOST_PIXELS_PAINTED = 20_000
"""A change up to this size is made as by a brush, which redraws only its box but is kept in the layer's history."""


@dataclass(eq=False)
class _Slot:
    """A layer, whose `data` is a view of `labels`, which lie on the scan's grid and show `content`.

    `repainted` is a box with the labels that the user has put there, which the session has been told of.
    """

    layer: Labels
    labels: np.ndarray
    data: np.ndarray
    source: Source
    title: str
    watch: EditWatch = field(default_factory=EditWatch)
    content: Content = field(default_factory=dict)
    colours: dict[int | None, Any] = field(default_factory=dict)
    objects: list[str] | None = None
    repainted: tuple[Box, np.ndarray] | None = None

    def known(self, box: Box) -> np.ndarray:
        """Return what a box of the layer holds, unless it has hand edits that are still to be reported."""
        labels = stamped(self.content, box, self.labels.dtype)
        if self.repainted is not None:
            common = boxes.shared(box, self.repainted[0])
            labels[boxes.inside(common, box)] = self.repainted[1][boxes.inside(common, self.repainted[0])]
        return labels

    def hold(self, labels: np.ndarray) -> None:
        """Show another array."""
        with self.watch.muted():
            self.labels, self.layer.data = labels, self.source.layer_data(labels, "labels", "")[0]
        self.data = self.layer.data

    def new_repaint(self) -> Repaint | None:
        """Return what has been changed by hand since the last call."""
        if self.layer.data is not self.data:
            self.hold(np.array(flat_labels(*self.layer.as_layer_data_tuple()[:2])))
        repaint = Repaint.between(self.known(boxes.whole(self.labels.shape)), self.labels, self.objects)
        if repaint is not None:
            box = boxes.enclosing([repaint.box, self.repainted[0]]) if self.repainted else repaint.box
            self.repainted = box, self.labels[box].copy()
        return repaint


@dataclass(frozen=True)
class _Change:
    """What a layer is to show. If that takes other pixels: their box, and what it holds before and after."""

    content: Content
    pixels: tuple[Box, np.ndarray, np.ndarray] | None

    @classmethod
    def of(cls, slot: _Slot | None, after: Content, dtype: np.dtype) -> "_Change":
        repainted = slot.repainted if slot else None
        changed = list(filter(None, [difference(slot.content if slot else {}, after), repainted and repainted[0]]))
        if not changed:
            return cls(after, None)
        block = stamped(after, box := boxes.enclosing(changed), dtype)
        return cls(after, (box, slot.known(box) if slot else np.zeros_like(block), block))


@dataclass(frozen=True)
class Plan:
    """The changes to the union, if there is one, and to the parts' layers, as these were at `version`."""

    result: Segmentation
    spread: bool
    look: Look | None
    version: int
    union: _Change | None
    parts: list[_Change]


class ResultLayers:
    """A union layer and layers of parts, which stay until `prune` and are added only if the parts cannot do without.

    napari freezes for tenths of a second to add or remove a layer, and drops a stroke that is drawn meanwhile.

    Attributes
    ----------
    added, repainted
        Called when there may be new layers, and with each hand edit. While `repainted` is None, edits wait.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self.added: Callable[[], None] = lambda: None
        self.repainted: Callable[[Repaint], None] | None = None
        self._union: _Slot | None = None
        self._slots: list[_Slot] = []
        self._version = 0
        viewer.layers.events.removed.connect(self._forget)

    @property
    def layers(self) -> dict[Hashable, Labels]:
        """The layers, as "union", by the id of a part that is alone on one, or else as "shared 1" and so on."""
        layers: dict[Hashable, Labels] = {"union": self._union.layer} if self._union else {}
        for number, slot in enumerate(self._slots, 1):
            layers[min(slot.content) if len(slot.content) == 1 else f"shared {number}"] = slot.layer
        return layers

    def flush(self, *, thorough: bool = False) -> None:
        """Report waiting hand edits now. With `thorough`, also look for changes that no event has told of."""
        for slot in filter(None, (self._union, *self._slots)):
            self._report(slot) if thorough else slot.watch.flush()

    def reserving(self, result: Segmentation, source: Source, count: int) -> Iterator[None]:
        """Add the empty layers that `count` parts will need, yielding after each."""
        if count > MOST_LAYERS:
            count = min(max(SHARED_LAYERS, 1 + sum(bool(slot.content) for slot in self._slots)), MOST_LAYERS)
        while len(self._slots) < count or (result.kind == "object" and self._union is None):
            yield from after_the_stroke()
            if result.kind == "object" and self._union is None:
                self.union(result, source)
            elif len(self._slots) < count:
                self._slots.append(slot := self._new(result, source, len(self._slots) + 1))
                self._announce(slot)
            yield

    def union(self, result: Segmentation, source: Source) -> Labels:
        """Return the layer of all objects, which is made if there is none."""
        if self._union is None:
            self._union = self._new(result, source, None)
            self._announce(self._union)
        return self._union.layer

    def prune(self) -> None:
        """Remove the layers of parts that are empty, unless the user has one in hand."""
        self.flush()
        active = self._viewer.layers.selection.active
        if empty := [s.layer for s in self._slots if not (s.content or s.repainted or s.layer == active)]:
            with self._viewer.layers.batched_update():
                for layer in empty:
                    self._viewer.layers.remove(layer)

    def plan(self, result: Segmentation, *, spread: bool, look: Look | None = None) -> Plan:
        """Work out the changes that show a result. It may run on any thread.

        For `spread`, see `arranged`. With `look`, finished objects show in the union alone.
        """
        version, whole, slots = self._version, self._union, list(self._slots)
        dtype = np.result_type(label_type(result), *(slot.labels.dtype for slot in slots))
        before = [slot.content for slot in slots]
        after = arranged(result.parts_of(look.current) if look else result.parts, before, spread=spread)
        shows_union = result.kind == "object" and (whole or result.parts)
        union = _Change.of(whole, union_of(result), dtype) if shows_union else None
        changes = [_Change.of(slot, content, dtype) for slot, content in zip_longest(slots, after)]
        return Plan(result, spread, look, version, union, changes)

    def showing(self, plan: Plan, source: Source) -> Iterator[None]:
        """Carry out a plan, yielding after each layer. It may be abandoned at any yield."""
        numbers = [None] * (plan.union is not None) + list(range(1, len(plan.parts) + 1))
        version, result = plan.version, plan.result
        for number, change in zip(numbers, filter(None, [plan.union, *plan.parts]), strict=True):
            slot = self._union if number is None else self._slots[number - 1] if number <= len(self._slots) else None
            if slot is None:
                yield from after_the_stroke()
            if slot and change.pixels and version == self._version:
                box, before, _ = change.pixels
                if slot.layer.data is not slot.data or not np.array_equal(slot.labels[box], before):
                    self._report(slot)
            if version != self._version:  # a layer has come, gone or been painted on
                yield
                yield from self.showing(self.plan(result, spread=plan.spread, look=plan.look), source)
                return
            self._update(slot, number, change, plan, source)
            version = self._version = self._version + 1
            yield

    def _report(self, slot: _Slot) -> None:
        if self.repainted is None:
            return
        if slot.layer.data.shape != slot.data.shape:  # it is no picture of this scan any more
            self._drop(slot.layer)
        elif repaint := slot.new_repaint():
            self._version += 1
            self.repainted(repaint)

    def _update(self, slot: _Slot | None, number: int | None, change: _Change, plan: Plan, source: Source) -> None:
        """Change the union, or the parts' layer with this number."""
        result, look = plan.result, plan.look
        colours = (
            union_colours(objects_of(result), look) if look and not number else content_colours(change.content, look)
        )
        if slot is None:
            slot = self._new(result, source, number)
            if number is None:
                self._union = slot
            else:
                self._slots[number - 1 : number] = [slot]
            self._announce(slot)
        layer = slot.layer
        with slot.watch.muted():
            if change.pixels:
                self._write(slot, change.pixels[0], change.pixels[2])
            if colours != slot.colours:
                layer.colormap, slot.colours = colour_map(colours), colours
            if source is not slot.source:
                move(layer, source.layer_data(slot.labels, "labels", "")[1])
        if number is not None and len(change.content) == 1 and slot.content.keys() != change.content.keys():
            layer.selected_label = min(change.content)  # so that the brush paints this part
        slot.content, slot.source, slot.repainted = change.content, source, None
        slot.objects = objects_of(result) if number is None else None
        about(layer).update(result=result, geometry=result.geometry, ids=list(change.content) if number else [])
        if (title := layer_title(change.content, result, _name(result, source), number)) != slot.title:
            layer.name = slot.title = title

    def _write(self, slot: _Slot, box: Box, block: np.ndarray) -> None:
        layer = slot.layer
        if block.itemsize > slot.labels.itemsize:
            slot.hold(slot.labels.astype(block.dtype))
        brush = slot.content and layer.ndim == 2 and layer.visible and layer.loaded
        if brush and np.count_nonzero(changed := slot.labels[box] != block) <= _MOST_PIXELS_PAINTED:
            layer.data_setitem(tuple((np.argwhere(changed) + boxes.corner(box)).T), block[changed])
        else:
            slot.labels[box] = block
            on_show = slot.source.slice_of(self._viewer).items()
            if all(box[at].start - 1 <= index <= box[at].stop for at, index in on_show):
                layer.refresh(extent=False)

    def _new(self, result: Segmentation, source: Source, number: int | None) -> _Slot:
        """Add an empty layer, beneath the widget's marks and highlights."""
        labels = np.zeros(result.shape, label_type(result))
        title = layer_title({}, result, _name(result, source), number)
        data, meta, kind = source.layer_data(labels, "labels", title, opacity=0.5, colormap=colour_map({}))
        meta = noted(meta, role="parts" if number else "union", live=True, ids=[], result=replace(result, parts=()))
        notes = enumerate(map(about, self._viewer.layers))
        beneath = max((at for at, on in notes if not on.get("own") and on.get("role") != "view"), default=-1)
        layer = add_quietly(self._viewer, (data, meta, kind), beneath + 1)
        slot = _Slot(layer, labels, layer.data, source, title, objects=None if number else [])
        slot.watch.watch(layer, self._viewer, lambda dragging: self._report(slot))
        self._version += 1
        return slot

    def _announce(self, slot: _Slot) -> None:
        """A new layer is then styled, and each redraw of it would be searched for edits."""
        with slot.watch.muted():
            self.added()

    def _forget(self, event: Any) -> None:
        self._drop(event.value)

    def _drop(self, layer: Labels) -> None:
        for slot in filter(None, (self._union, *self._slots)):
            if slot.layer == layer:
                slot.watch.close()
                self._union = None if slot is self._union else self._union
                self._slots = [other for other in self._slots if other is not slot]
                self._version += 1


def after_the_stroke() -> Iterator[None]:
    """Yield while a mouse button is down, but not for ever: its release may have gone to another program."""
    end = monotonic() + _LONGEST_STROKE
    while QGuiApplication.mouseButtons() != Qt.MouseButton.NoButton and monotonic() < end:
        yield


def _name(result: Segmentation, source: Source) -> str:
    times = "".join(f" t={index}" for index in source.time.values())
    return f"{source.name}{times} {'cells' if result.kind == 'cells' else 'result'}"
