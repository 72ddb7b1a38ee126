"""The layers that follow a session's result: made ahead of the solve, and then changed only where the result is."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets.arrangement import MOST_LAYERS, Content, arranged, difference, stamped, union_of
from napari_kconvex.widgets.outputs import add_quietly, set_aside
from napari_kconvex.widgets.placement import about, move, noted
from napari_kconvex.widgets.scans import Source
from napari_kconvex.widgets.segmentations import label_type, layer_title
from napari_kconvex.widgets.styles import result_style

SHARED_LAYERS = 4
"""How many layers are made ready for cells, or for more parts than get one each."""
_MOST_PIXELS_PAINTED = 20_000
"""A change up to this size is made as by a brush, which redraws only its box but is kept in the layer's history."""


@dataclass(eq=False)
class _Slot:
    """A layer, whose `data` is a view of `labels`, which lie on the scan's grid and show `content`."""

    layer: Labels
    labels: np.ndarray
    data: np.ndarray
    source: Source
    title: str
    content: Content = field(default_factory=dict)
    painted: bool = False

    def on_paint(self) -> None:
        self.painted = True

    def edited(self) -> bool:
        shown = stamped(self.content, boxes.whole(self.labels.shape), self.labels.dtype)
        return self.layer.data is not self.data or not np.array_equal(self.labels, shown)


@dataclass(frozen=True)
class _Change:
    """What a layer is to show. If that takes other pixels: their box, and what it holds before and after."""

    content: Content
    pixels: tuple[Box, np.ndarray, np.ndarray] | None

    @classmethod
    def between(cls, before: Content, after: Content, dtype: np.dtype) -> "_Change":
        box = difference(before, after)
        return cls(after, (box, stamped(before, box, dtype), stamped(after, box, dtype)) if box else None)


@dataclass(frozen=True)
class Plan:
    """The changes to the union, if there is one, and to the parts' layers, as these were at `version`."""

    result: Segmentation
    spread: bool
    version: int
    union: _Change | None
    parts: list[_Change]


class ResultLayers:
    """A union layer and layers of parts, which are never removed and are added only if the parts cannot do without.

    napari freezes for tenths of a second to add or remove a layer, and drops a stroke that is drawn meanwhile.
    """

    def __init__(self, viewer: ViewerModel, added: Callable[[], None]) -> None:
        self._viewer, self._added = viewer, added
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

    def edited(self, layer: Labels | None = None) -> bool:
        """Return whether a layer, or else any, has been edited by hand."""
        return any(slot.edited() for slot in (self._union, *self._slots) if slot and layer in (None, slot.layer))

    def reserve(self, result: Segmentation, source: Source, count: int) -> None:
        """Add the empty layers that `count` parts will need."""
        if result.kind == "object" and self._union is None:
            self._union = self._new(result, source, None)
        if count > MOST_LAYERS:
            count = min(max(SHARED_LAYERS, 1 + sum(bool(slot.content) for slot in self._slots)), MOST_LAYERS)
        while len(self._slots) < count:
            self._slots.append(self._new(result, source, len(self._slots) + 1))
        self._added()

    def plan(self, result: Segmentation, *, spread: bool) -> Plan:
        """Work out the changes that show a result. This may run on any thread. For `spread`, see `arranged`."""
        version, whole, slots = self._version, self._union, list(self._slots)
        dtype = np.result_type(label_type(result), *(slot.labels.dtype for slot in slots))
        before = [slot.content for slot in slots]
        after = arranged(result.parts, before, spread=spread)
        union = None
        if result.kind == "object" and (whole or result.parts):
            union = _Change.between(whole.content if whole else {}, union_of(result), dtype)
        before += [{}] * (len(after) - len(before))
        changes = [_Change.between(old, new, dtype) for old, new in zip(before, after, strict=True)]
        return Plan(result, spread, version, union, changes)

    def showing(self, plan: Plan, source: Source) -> Iterator[str]:
        """Carry out a plan, yielding after each layer a sentence if it was kept for its edits, or else "".

        It may be abandoned at any yield.
        """
        numbers = [None] * (plan.union is not None) + list(range(1, len(plan.parts) + 1))
        version, result = plan.version, plan.result
        for number, change in zip(numbers, filter(None, [plan.union, *plan.parts]), strict=True):
            if version != self._version:  # a layer has come or gone
                yield from self.showing(self.plan(result, spread=plan.spread), source)
                return
            note = self._update(number, change, result, source)
            version = self._version = self._version + 1
            yield note

    def _update(self, number: int | None, change: _Change, result: Segmentation, source: Source) -> str:
        """Change the union, or the parts' layer with this number."""
        note = ""
        slot = self._union if number is None else self._slots[number - 1] if number <= len(self._slots) else None
        if slot and change.pixels:
            box, before, _ = change.pixels
            suspect = slot.painted or slot.layer.data is not slot.data or not np.array_equal(slot.labels[box], before)
            if suspect and slot.edited():
                note, slot = set_aside(slot.layer), None
                change = _Change.between({}, change.content, label_type(result))
        if slot is None:
            slot = self._new(result, source, number)
            if number is None:
                self._union = slot
            else:
                self._slots[number - 1 : number] = [slot]
            self._added()
        layer = slot.layer
        if change.pixels:
            self._write(slot, change.pixels[0], change.pixels[2])
        if number is not None and _colours(slot.content) != _colours(change.content):
            layer.colormap = result_style(change.content)["colormap"]
        if source is not slot.source:
            move(layer, source.layer_data(slot.labels, "labels", "")[1])
        slot.content, slot.source = change.content, source
        about(layer).update(result=result, geometry=result.geometry, ids=list(change.content) if number else [])
        if (title := layer_title(change.content, result, _name(result, source), number)) != slot.title:
            layer.name = slot.title = title
        return note

    def _write(self, slot: _Slot, box: Box, block: np.ndarray) -> None:
        layer = slot.layer
        if block.itemsize > slot.labels.itemsize:
            slot.labels = slot.labels.astype(block.dtype)
            layer.data = slot.source.layer_data(slot.labels, "labels", "")[0]
            slot.data = layer.data
        brush = slot.content and layer.ndim == 2 and layer.visible and layer.loaded
        if brush and np.count_nonzero(changed := slot.labels[box] != block) <= _MOST_PIXELS_PAINTED:
            layer.data_setitem(tuple((np.argwhere(changed) + boxes.corner(box)).T), block[changed])
        else:
            slot.labels[box] = block
            on_show = slot.source.slice_of(self._viewer).items()
            if all(box[at].start - 1 <= index <= box[at].stop for at, index in on_show):
                layer.refresh(extent=False)
        slot.painted = False

    def _new(self, result: Segmentation, source: Source, number: int | None) -> _Slot:
        """Add an empty layer, beneath the widget's marks and highlights."""
        labels = np.zeros(result.shape, label_type(result))
        title = layer_title({}, result, _name(result, source), number)
        data, meta, kind = source.layer_data(labels, "labels", title, **result_style({} if number else None))
        meta = noted(meta, role="parts" if number else "union", ids=[], result=result)
        notes = enumerate(map(about, self._viewer.layers))
        beneath = max((at for at, on in notes if not on.get("own") and on.get("role") != "view"), default=-1)
        layer = add_quietly(self._viewer, (data, meta, kind), beneath + 1)
        slot = _Slot(layer, labels, layer.data, source, title)
        layer.events.paint.connect(slot.on_paint)
        self._version += 1
        return slot

    def _forget(self, event: Any) -> None:
        if event.value in self.layers.values():
            self._union = None if self._union and self._union.layer == event.value else self._union
            self._slots = [slot for slot in self._slots if slot.layer != event.value]
            self._version += 1


def _name(result: Segmentation, source: Source) -> str:
    times = "".join(f" t={index}" for index in source.time.values())
    return f"{source.name}{times} {'cells' if result.kind == 'cells' else 'result'}"


def _colours(content: Content) -> dict[int, Any]:
    """Return what a layer's colour map depends on."""
    colours = {part_id: part.colour for part_id, (part, _) in content.items()}
    return colours if any(colours.values()) else {}
