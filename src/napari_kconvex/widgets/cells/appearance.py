"""What the cells are recognised by: some channels, a nuclear channel, a classifier, or another tool's map."""

from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Layer
from psygnal import Signal

from napari_kconvex.errors import InputError
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.scan import Scan
from napari_kconvex.widgets.controls.forms import Choices, layer_choice
from napari_kconvex.widgets.editing.controller import Controller, Work
from napari_kconvex.widgets.layers.image_source import channel_titles, source_of
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.cell_inputs import channel_indices
from napari_kconvex.workflows.session.session import Session


class Appearance:
    """The choices hold for each new image too. One that has cells already takes them at its next Find cells."""

    changed = Signal()

    def __init__(self, live: Controller) -> None:
        self._live = live
        self.classifier: Classifier | None = None
        self._names: list[str] = []
        self._maps: WeakKeyDictionary[Work, Any] = WeakKeyDictionary()
        self.channels = Choices(
            choices=lambda _: [(name, at) for at, name in enumerate(self._names)],
            label="Segment on",
            tooltip="The channels that show the cells. All channels are measured.",
        )
        self.channels.max_height = 60
        self.nuclei = layer_choice(
            live.viewer,
            (Image,),
            optional=True,
            label="Nuclei",
            tooltip="A layer that shows the nuclei. Find cells then outlines each, and takes it as the seed of a cell.",
        )
        self.probability = layer_choice(
            live.viewer,
            (Image,),
            optional=True,
            label="Probability",
            tooltip="A map of the cells, from 0 to 1, to outline them by in place of the image.",
        )
        self.channels.changed.connect(self.apply)
        self.probability.changed.connect(self._on_probability)
        live.switched.connect(self._on_switched)

    @property
    def chosen(self) -> list[int] | None:
        """The indices of the channels to segment on. With all ticked: None, or those but the nuclear one."""
        ticked, layers = sorted(self.channels.value), self._live.require().source.channels
        if 0 < len(ticked) < len(self._names):
            return ticked
        others = [at for at, layer in enumerate(layers) if layer is not self.nuclei.value]
        return others if 0 < len(others) < len(layers) else None

    def wanted(self) -> dict[str, Any]:
        """Return the keywords of `Session.use`. A classifier knows its channels, and a map needs none."""
        probability = self._maps.get(self._live.require())
        classifier = self.classifier if probability is None else None
        channels = self.chosen if probability is None and classifier is None else None
        return {"channels": channels, "classifier": classifier, "probability": probability}

    @staticmethod
    def bring(session: Session, wanted: dict[str, Any]) -> None:
        """Have a session use these keywords, unless it does already."""
        held = session.appearance
        if held.get("channels") != wanted["channels"] or any(
            held.get(name) is not wanted[name] for name in ("classifier", "probability")
        ):
            session.use(**wanted)

    def apply(self) -> None:
        if self._live.work is not None:
            self._live.edit(lambda session: self.bring(session, self.wanted()))
        self.changed.emit()

    def adopt(self, appearance: dict[str, Any], nuclei: int | str | None) -> None:
        """Show the choices of a recipe for the present image, without applying them."""
        work = self._live.require()
        scan, layers = work.source.scan, work.source.channels
        self.classifier, self._maps[work] = appearance.get("classifier"), appearance.get("probability")
        with self.channels.changed.blocked():
            self.channels.value = channel_indices(scan, appearance.get("channels"))
        at = None if nuclei is None else channel_indices(scan, nuclei)[0]
        self.nuclei.value = layers[at] if at is not None and len(layers) == len(self._names) else None
        self.changed.emit()

    def nuclear_source(self) -> int | Scan | None:
        """Return the index of the nuclear channel, or the image of a layer that is no channel of this one."""
        layer, source = self.nuclei.value, self._live.require().source
        if layer is None:
            return None
        is_channel = layer in source.channels and len(source.channels) == len(self._names)
        return source.channels.index(layer) if is_channel else self._scan_of(layer)

    def in_file(self, index: int) -> int | str:
        """Return how a recipe calls a channel: by the name that its file gives it, or else by its index there."""
        layers = self._live.require().source.channels
        notes = about(layers[index] if len(layers) == len(self._names) else layers[0])
        number, names = notes.get("channel", index), notes.get("channel_names", ())
        return names[number] if names and names[number] and names.count(names[number]) == 1 else number

    def _scan_of(self, layer: Layer) -> Scan:
        source = self._live.require().source
        scan = source_of(layer, self._live.viewer, axes=source.axes, level=source.level, channels=[]).scan
        if scan.shape != source.scan.shape:
            raise InputError(f"Layer '{layer.name}' differs from the image in shape; choose another.")
        return scan

    def _on_probability(self, layer: Layer | None) -> None:
        if self._live.work is not None:
            with self._live.bar.reporting():
                self._maps[self._live.work] = None if layer is None else self._scan_of(layer).channels()[0]
                self.apply()

    def _on_switched(self) -> None:
        work = self._live.work
        if work is None:
            return
        names = channel_titles(work.source.scan)
        altered, is_first = names != self._names, not self._names
        if altered:
            ticked = self.channels.value
            before, self._names = {self._names[at] for at in ticked if len(ticked) < len(self._names)}, names
            with self.channels.changed.blocked():
                self.channels.reset_choices()
                self.channels.value = [at for at, name in enumerate(names) if name in before or not before & {*names}]
        if is_first and work.session.appearance:  # it is the work of a widget that was closed
            self.adopt(work.session.appearance, None)
        if self._maps.get(work) is None:
            with self.probability.changed.blocked():
                self.probability.value = None
        session, untouched = work.session, not (work.session.can_undo or work.session.can_redo)
        if not session.state.ids or (altered and session.stale):
            self.bring(session, self.wanted())
            if untouched:
                session.clear_history()
