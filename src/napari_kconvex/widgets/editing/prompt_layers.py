"""The layers that the user draws on: seeds, background and corrections, for each object."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Labels, Layer, Points

from napari_kconvex.errors import InputError
from napari_kconvex.imageops.points import same_groups
from napari_kconvex.io import masks
from napari_kconvex.widgets.controls.forms import layer_choice
from napari_kconvex.widgets.editing.controller import Controller, Work
from napari_kconvex.widgets.editing.layer_binding import Groups, LayerBinding, make_room
from napari_kconvex.widgets.editing.roles import ROLES, follow_image, groups_of, mark_layer, record
from napari_kconvex.widgets.layers.outputs import add_quietly
from napari_kconvex.widgets.layers.shapes import DRAWABLE
from napari_kconvex.widgets.layers.styles import direct_colours
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.inputs import as_seeds
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.session import Session


class PromptLayers:
    """Passes what is drawn to the session, and redraws the layers when the session's marks change otherwise."""

    def __init__(self, live: Controller, keys: dict[str, Callable[[], Any]]) -> None:
        self._live, self._viewer, self._keys = live, live.viewer, keys
        self._last: Work | None = None
        self._shown_key = 0
        self.seeds = self._choice(
            "seeds", "A Labels, Points or Shapes layer. Each label, point or shape seeds one part."
        )
        self.background = self._choice("background", "A Labels, Points or Shapes layer that marks what lies outside.")
        live.switched.connect(self._on_switched)
        live.changed.connect(self._redraw)
        live.connections.connect(self._viewer.layers.events.removed, self._on_removed)
        live.connections.connect(self._viewer.layers.events.inserted, self._offer)
        live.connections.callback(self._close)

    @property
    def complaint(self) -> str:
        """What is wrong with the current object's layers, if anything."""
        return " ".join(filter(None, (self.binding(role).complaint for role in ROLES))) if self._live.work else ""

    @property
    def free_label(self) -> int:
        return self._live.session.state.free_id

    def binding(self, role: str, key: int | None = None) -> LayerBinding:
        key = self._live.session.state.current.key if key is None else key
        bindings = self._live.require().bindings
        if (key, role) not in bindings:
            bindings[key, role] = LayerBinding(merged=role == "background")
        return bindings[key, role]

    def layer(self, role: str, target: ObjectState | None = None, *, select: bool = False) -> Layer:
        """Return an object's layer for one kind of marks, which is made if there is none, and then may be selected."""
        work, target = self._live.require(), target or self._live.session.state.current
        binding, wanted = self.binding(role, target.key), groups_of(target, role)
        if binding.layer is None:
            clicks = self._live.cells and role == "seeds" and all(len(pixels) == 1 for pixels in wanted.values())
            new = mark_layer(work.source, role, points=clicks)
            layer = self._viewer.add_layer(Layer.create(*new)) if select else add_quietly(self._viewer, new)
            self._watch(target.key, role, layer)
            binding.seen = wanted
            if wanted:
                binding.write(work.source, wanted)
            self._colour(target)
            self._show_choices()
        assert binding.layer is not None
        return binding.layer

    def read(self, session: Session) -> None:
        """Record in the session whatever has changed on the current object's layers."""
        for role in ROLES:
            binding = self.binding(role)
            if binding.layer is not None and binding.read(self._live.require().source, self.free_label):
                record(session, role, binding.seen)

    def let_go(self, role: str) -> None:
        """Leave a layer as it is. Its marks stay in force, and go to a new layer when they next change."""
        self._watch(self._live.session.state.current.key, role, None)
        self._show_choices()

    def _choice(self, role: str, tooltip: str) -> ComboBox:
        def accept(layer: Layer) -> bool:
            return about(layer).get("role") in (None, role)

        box = layer_choice(self._viewer, DRAWABLE, optional=True, accept=accept, label=role.title(), tooltip=tooltip)
        box.changed.connect(lambda layer: self._on_chosen(role, layer, reserve=True))
        return box

    def _watch(self, key: int, role: str, layer: Layer | None) -> None:
        binding = self.binding(role, key)
        binding.watch(layer, self._viewer, partial(self._on_drawn, key, role))
        if layer is not None:
            binding.connections.bind(layer, self._keys)
        if isinstance(layer, Labels) and about(layer).pop("fresh", False):
            side = min(self._live.session.scan.shape[-2:])
            layer.brush_size = max(2, round(side / (50 if role == "corrections" else 90)))

    def _on_drawn(self, key: int, role: str, dragging: bool) -> None:
        live = self._live
        names = {target.key: target.name for target in live.session.state.objects}
        binding = self.binding(role, key)
        with live.bar.reporting():
            complaint = binding.complaint
            if key in names and binding.read(live.require().source, self.free_label):
                live.session.open_object(names[key])
                live.edit(lambda session: record(session, role, binding.seen), drag=binding if dragging else None)
            elif binding.complaint != complaint:
                live.changed.emit()

    def _on_chosen(self, role: str, layer: Layer | None, *, reserve: bool = False) -> None:
        live = self._live
        old = self.binding(role).layer if live.work else None
        if live.work is None or layer == old or (old is not None and old not in self._viewer.layers):
            return

        def take(session: Session) -> None:
            if layer is not None and any(binding.layer == layer for binding in live.require().bindings.values()):
                raise InputError(f"Layer '{layer.name}' is in use already; seeds and background each need their own.")
            binding, trial = self.binding(role), LayerBinding(merged=role == "background")
            trial.layer = layer
            trial.read(live.require().source, 1)  # a layer that does not fit is refused before anything changes
            if live.cells and role == "seeds" and (pieces := _pieces(layer, trial.seen, session.scan.shape)):
                self.let_go(role)  # the mask cannot number its pieces, so they go to a layer that can
                record(session, role, pieces)
                return
            if not same_groups(trial.seen, binding.seen):
                record(session, role, trial.seen)
                binding.swaps.append(((old, binding.seen), (layer, trial.seen)))
            self._watch(session.state.current.key, role, layer)
            binding.seen, binding.complaint = trial.seen, trial.complaint
            if reserve:
                live.reserve()

        live.edit(take, solve=live.automatic and bool(live.session.result.parts))

    def _on_switched(self) -> None:
        live, last = self._live, self._last
        inherited = last.bindings if last else {}
        for binding in inherited.values():
            binding.connections.close()
        self._last = work = live.work
        if work is None:
            return
        session, key = work.session, work.session.state.current.key
        same_image = last is not None and last.source.layer == work.source.layer
        if same_image and not work.bindings:
            for role in ROLES:  # another time point or resolution is drawn on the same layers
                old = inherited.get((self._shown_key, role))
                if old and old.layer is not None and (about(old.layer).get("own") or not work.restored):
                    self.binding(role).layer = old.layer
        for (own_key, role), binding in work.bindings.items():
            self._watch(own_key, role, binding.layer if binding.layer in self._viewer.layers else None)
            if binding.layer is not None and about(binding.layer).get("own"):
                follow_image(binding.layer, work.source)
        self._shown_key = key
        with live.bar.reporting():
            state = session.state
            if not work.restored:
                self.read(session)
            if session.state is not state:
                session.clear_history()  # or undo would erase what the layers already held
        self._offer()

    def _token(self, work: Work) -> tuple[Hashable, bool]:
        return about(work.source.layer).get("scan", work.source.layer.unique_id), self._live.cells

    def _offer(self) -> None:
        """Take up the layers that a sample brought."""
        work = self._live.work
        if work is None or work.session.state.current.key != 0:
            return
        for layer in [layer for layer in self._viewer.layers if about(layer).get("owner") == self._token(work)]:
            role = about(layer)["role"]
            binding = self.binding(role)
            if binding.layer is None and not binding.swaps and not groups_of(work.session.state.current, role):
                for box in (self.seeds, self.background):
                    box.reset_choices()
                untouched = not work.session.can_undo
                self._on_chosen(role, layer)
                if untouched:
                    work.session.clear_history()
                    self._live.changed.emit()

    def _match(self, target: ObjectState, role: str) -> None:
        """Make an object's layer show its marks."""
        binding, wanted = self.binding(role, target.key), groups_of(target, role)
        if same_groups(binding.seen, wanted):
            return
        # To undo or redo the choice of a layer is to choose the other again, never to overwrite it.
        for (now, held), (other, holds) in (pair for swap in binding.swaps for pair in (swap, swap[::-1])):
            if now == binding.layer and same_groups(held, binding.seen) and same_groups(holds, wanted):
                self._watch(target.key, role, other if other is not None and other in self._viewer.layers else None)
                binding.seen, binding.complaint = wanted, ""
                return
        old = binding.layer
        # A session from a file is not drawn over the user's own layer, and a point cannot show a stroke.
        foreign = self._live.require().restored and old is not None and not about(old).get("own")
        unfit = role == "seeds" and isinstance(old, Points) and any(len(pixels) > 1 for pixels in wanted.values())
        if foreign or unfit:
            held, binding.seen = binding.seen, wanted
            self._watch(target.key, role, None)
            binding.swaps.append(((old, held), (self.layer(role, target) if wanted else None, wanted)))
        elif old is None and wanted:
            self.layer(role, target)
        else:
            binding.write(self._live.require().source, wanted)

    def _redraw(self) -> None:
        work = self._live.work
        if work is not None:
            current = work.session.state.current
            if current.key != self._shown_key:
                self._shown_key = current.key
                self._pass_on(work, current)
            for target, role in product(work.session.state.objects, ROLES):
                if target is current or self.binding(role, target.key).layer is not None:
                    self._match(target, role)
            work.restored = False
            self._colour(current)
        self._show_choices()

    def _pass_on(self, work: Work, current: ObjectState) -> None:
        """Give the widget's own layers to another object, and hide those of the user's that are not that one's."""
        for (key, role), binding in list(work.bindings.items()):
            layer, taker = binding.layer, self.binding(role)
            if layer is not None and taker.layer is None and about(layer).get("own"):
                self._watch(key, role, None)
                self._watch(current.key, role, layer)
                taker.write(work.source, groups_of(current, role))
                if role == "seeds" and isinstance(layer, Labels):
                    make_room(layer, self.free_label)
                    layer.selected_label = self.free_label
            if layer is not None:
                layer.visible = layer is taker.layer

    def _colour(self, target: ObjectState) -> None:
        """Show an object's strokes in its colour."""
        binding = self.binding("seeds", target.key)
        layer = None if self._live.cells else binding.layer
        if isinstance(layer, Labels) and about(layer).get("own") and about(layer).get("colour") != target.colour:
            with binding.connections.muted():
                about(layer)["colour"], layer.colormap = target.colour, direct_colours({}, target.colour)

    def _show_choices(self) -> None:
        for box, role in ((self.seeds, "seeds"), (self.background, "background")):
            layer = self.binding(role).layer if self._live.work else None
            if box.value != layer:
                with box.changed.blocked():
                    box.value = layer if layer in box.choices else None

    def _on_removed(self, event: Any) -> None:
        """The marks of a deleted layer stay in the session, and come back with the next use of their tool."""
        for bindings in (work.bindings for work in self._live.works):
            for binding in bindings.values():
                if binding.layer == event.value:
                    binding.connections.close()
                    binding.layer, binding.complaint = None, ""

    def _close(self) -> None:
        for box in (self.seeds, self.background):
            box.changed.disconnect()
        for bindings in (work.bindings for work in self._live.works):
            for binding in bindings.values():
                binding.connections.close()


def _pieces(layer: Layer | None, groups: Groups, shape: tuple[int, ...]) -> Groups:
    """Return the pieces of a binary mask that has several; nothing for any other layer."""
    if not isinstance(layer, Labels) or about(layer).get("own") or len(groups) != 1 or min(groups) not in masks.ON:
        return {}
    pieces = as_seeds(masks.Mask(groups), None, shape, cells=True).strokes
    return pieces if len(pieces) > 1 else {}
