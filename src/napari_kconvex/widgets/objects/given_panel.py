"""Other tools' results: masks to edit or refine, a probability map, and a region to stay in."""

from napari.layers import Image, Labels, Layer

from napari_kconvex.errors import InputError
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets.controls.forms import Fold, button, layer_choice, row
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.image_source import source_of
from napari_kconvex.widgets.layers.shapes import drawn_labels, drawn_mask
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.given import from_labels
from napari_kconvex.workflows.refine import refine
from napari_kconvex.workflows.session.session import Session


class GivenPanel:
    """The layers that it reads are left as they are."""

    def __init__(self, live: Controller) -> None:
        self._live, viewer = live, live.viewer
        self.mask = layer_choice(
            viewer, (Labels,), accept=self._is_foreign, label="Mask", tooltip="A Labels layer from another tool."
        )
        self.edit_button = button(
            "Edit this mask", "Take each label as an object, unchanged, to correct it.", lambda: self._take(False)
        )
        self.refine_button = button(
            "Refine", "Take each label as an object, moved to the image's edges.", lambda: self._take(True)
        )
        self.within_button = button(
            "Stay within", "Keep the selected object inside this mask.", lambda: live.edit(self._confine)
        )
        self.probability = layer_choice(
            viewer,
            (Image,),
            optional=True,
            accept=lambda layer: "role" not in about(layer),
            label="Probability",
            tooltip="Another tool's map, from 0 to 1, to use in place of the image's look.",
        )
        self.probability.changed.connect(lambda: live.edit(self._use_probability) if live.work else None)
        buttons = row(self.edit_button, self.refine_button, self.within_button)
        self.fold = Fold("From another tool", [self.mask, buttons, self.probability])

    def _is_foreign(self, layer: Layer) -> bool:
        notes = about(layer)
        return not notes.get("own") and not notes.get("live") and notes.get("role") != "view"

    def _chosen(self) -> Labels:
        if self.mask.value is None:
            raise InputError("There is no mask to take; open a label image first, with File > Open.")
        return self.mask.value

    def _given(self) -> Segmentation:
        """Return the chosen layer's objects on the image, under the names that its file gave them."""
        layer, source = self._chosen(), self._live.require().source
        notes = about(layer)
        names, known = notes.get("names", {}), notes.get("result")
        if known is not None:
            objects = enumerate((each.name for each in known.objects), 1)
            names = dict(objects) if notes["role"] == "union" else {part.id: part.object for part in known.parts}
        labels = drawn_labels(layer, source)
        return from_labels(labels, source.scan, names=names or ({1: layer.name} if labels.max() == 1 else {}))

    def _take(self, refined: bool) -> None:
        with self._live.bar.reporting():
            given = self._given()

            def take(session: Session) -> None:
                session.take(refine(session.scan, given, progress=session.progress) if refined else given)

            self._chosen().visible = False
            self._live.follow(first=take, spread=True)

    def _confine(self, session: Session) -> None:
        session.update(within=drawn_mask(self._chosen(), self._live.require().source))

    def _use_probability(self, session: Session) -> None:
        layer, source = self.probability.value, self._live.require().source
        own = layer and source_of(layer, self._live.viewer, axes=source.axes, level=source.level, channels=[]).scan
        session.use(probability=None if layer is None else own.channels()[0])
