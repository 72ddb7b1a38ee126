"""Teach: the user puts the cells of a region right, and the rest of the image follows."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Shapes

from napari_kconvex.errors import InputError
from napari_kconvex.io.classifiers import load_classifier
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.widgets.cells.appearance import Appearance
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, Text, button, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.editing.controller import Work
from napari_kconvex.widgets.editing.tool_layer import shapes_layer
from napari_kconvex.widgets.layers.outputs import remove_quietly
from napari_kconvex.widgets.layers.shapes import drawn_mask
from napari_kconvex.workflows.cell_outlines import fits_poorly
from napari_kconvex.workflows.session.session import Session

_STEPS = "Mark a region with about ten cells. Draw, delete or correct until all in it are right. Then press Teach."


class TeachPanel:
    """Every Teach learns from the regions of all images that were marked so far, also of those closed since."""

    def __init__(self, widget: EditingWidget, appearance: Appearance) -> None:
        self._widget, self._live, self._appearance = widget, widget.live, appearance
        self._layer: Shapes | None = None
        self._on: Work | None = None
        self._marked: dict[Hashable, tuple[Work, np.ndarray, list[Any]]] = {}
        self._learnt: Classifier | None = None
        self.bar, self.status = JobBar(), Text(_STEPS)
        self.region_button = widget.tool("Mark region", "Shift-G", "Drag a box round some typical cells.", self.mark)
        self.teach_button = widget.tool(
            "Teach", "Shift-T", "Learn from the regions, and find the rest anew.", self.teach
        )
        self.save_button = button(
            "Save…", "Write the classifier to a file, for other days and for batches.", self._save
        )
        self.open_button = button("Open…", "Use a classifier from a file.", self._open)
        self.forget_button = button("Forget", "Drop the classifier and all regions.", self._forget)
        files = row(self.save_button, self.open_button, self.forget_button)
        self.fold = Fold(
            "Teach", [self.status, row(self.region_button, self.teach_button), files, self.bar], labels=False
        )
        self._live.switched.connect(self._on_switched)
        self._live.changed.connect(self._on_changed)
        self._live.undocked.connect(self._drop_layer)
        self._live.shown.connect(self._offer)
        appearance.changed.connect(self._display)
        self._live.connections.callback(self.bar.cancel)
        self._display()

    def mark(self) -> None:
        self._widget.take_up(self._regions(), "add_rectangle")

    def teach(self) -> None:
        work = self._live.require()
        self._remember()
        if not self._marked:
            raise InputError(f"No region is marked. {_STEPS}")
        region = self._marked[_key(work)][1] if _key(work) in self._marked else None
        others = [(each.session.copy(), mask) for key, (each, mask, _) in self._marked.items() if key != _key(work)]
        nuclei, channels = self._appearance.nuclear_source(), self._appearance.chosen

        def learn(session: Session) -> None:
            examples = [(other.scan, other.solve(), mask) for other, mask in others]
            session.teach(region, examples, channels=channels, nuclei=nuclei)
            self._learnt = session.appearance["classifier"]

        self._live.follow(solve=True, first=learn, spread=True)

    def _regions(self) -> Shapes:
        if self._layer is None or self._layer not in self._live.viewer.layers:
            self._on, self._layer = self._live.require(), shapes_layer(self._live, "teaching regions", "#ff9d2e")
            if _key(self._on) in self._marked:
                self._layer.data = self._marked[_key(self._on)][2]
        return self._layer

    def _remember(self) -> None:
        layer, work = self._layer, self._on
        if layer is None or work is None:
            return
        self._marked.pop(_key(work), None)
        if layer.nshapes:
            shapes = list(zip(layer.data, layer.shape_type, strict=True))
            self._marked[_key(work)] = work, drawn_mask(layer, work.source), shapes

    def _on_switched(self) -> None:
        if self._live.work is self._on:
            return
        with self.bar.reporting():
            self._remember()
        self._drop_layer()
        if self._live.work is not None and _key(self._live.work) in self._marked:
            self._regions()

    def _drop_layer(self) -> None:
        layer, self._layer, self._on = self._layer, None, None
        remove_quietly(self._live.viewer, layer)

    def _on_changed(self) -> None:
        """Take up a new classifier once its result has arrived: a Teach that was cancelled changes nothing."""
        if self._learnt and self._live.work and self._live.session.appearance.get("classifier") is self._learnt:
            self._appearance.classifier, self._learnt = self._learnt, None
            self._display()

    def _offer(self) -> None:
        if self._live.work and not self.fold.unfolded and fits_poorly(self._live.work.result.parts):
            self.fold.unfold()

    def _display(self) -> None:
        classifier = self._appearance.classifier
        self.save_button.enabled = classifier is not None
        self.status.value = (
            _STEPS
            if classifier is None
            else f"In use: a classifier taught {classifier.cells} cells. To improve it, mark a region where it errs, "
            "here or in another image, put that right, and press Teach again."
        )

    def _save(self) -> None:
        classifier = self._appearance.classifier
        if classifier and (path := dialogs.ask_to_save(self.fold, "Save", "classifier.npz", {"Classifier": ".npz"})):
            self.bar.run(lambda _: classifier.save(path, overwrite=True), lambda _: self.bar.say(f"Wrote {path.name}."))

    def _open(self) -> None:
        if path := dialogs.ask_to_open(self.fold, "Open a classifier", "Classifier", ".npz"):
            self.bar.run(lambda _: load_classifier(path), self._use)

    def _forget(self) -> None:
        self._drop_layer()
        self._marked.clear()
        self._use(None)

    def _use(self, classifier: Classifier | None) -> None:
        """The cells that were found without it are found anew."""
        self._appearance.classifier = classifier
        self._display()
        if self._live.work is not None and self._live.session.state.ids:
            with self.bar.reporting():
                again = partial(_find_again, self._appearance.wanted(), self._appearance.nuclear_source())
                self._live.follow(solve=True, first=again, spread=True)
        else:
            self._appearance.apply()


def _find_again(appearance: dict[str, Any], nuclei: Any, session: Session) -> None:
    with session.one_step():
        Appearance.bring(session, appearance)
        if session.state.current.found:
            session.detect(nuclei, afresh=True)


def _key(work: Work) -> Hashable:
    """An image from a file is the same when it is opened again."""
    source = work.source
    image = (source.scan.sources, source.name) if source.scan.sources else source.layer.unique_id
    return image, source.scan.shape, *source.time.values()
