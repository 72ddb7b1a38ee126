"""The widget that outlines overlapping cells, from a click each or from none."""

import napari
from napari.layers import Image, Labels, Points

from napari_kconvex.errors import InputError
from napari_kconvex.models.cells.weights import PRESETS
from napari_kconvex.widgets.controls.forms import Fold, button, column, layer_choice, row
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.layers.image_source import source_of
from napari_kconvex.widgets.layers.shapes import drawn_labels
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.cells import warm_up
from napari_kconvex.workflows.session.session import Session


class CellsWidget(EditingWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer, cells=True, usual=lambda settings: {"theta": PRESETS[settings.energy].theta})
        self.find_button = self.tool("Find cells", "Shift-F", "Put a seed in each cell that has none.", self.find)
        self.nuclei = layer_choice(
            napari_viewer,
            (Image,),
            optional=True,
            label="Nuclei",
            tooltip="A layer that shows the nuclei. Find cells then takes each nucleus as the seed of a cell.",
        )
        self.given = layer_choice(
            napari_viewer,
            (Labels,),
            accept=lambda layer: not about(layer).get("own"),
            label="Labels",
            tooltip="Another tool's cells, as a Labels layer. It is left as it is.",
        )
        self.extend_button = button(
            "Extend under neighbours",
            "Each cell keeps its id and its pixels, and grows only under other cells.",
            lambda: self.live.edit(self._extend, solve=True, spread=True),
        )
        other = Fold("Another tool's cells", [self.given, self.extend_button])
        self.assemble(
            warm_up,
            column(self.choice.image, self.marks.seeds, self.marks.background, labels=True),
            self.hint,
            row(self.find_button, self.new_button, self.background_button),
            row(self.include_button, self.exclude_button, self.undo_button, self.redo_button),
            column(self.form.controls["theta"], labels=True),
            row(self.run_button, self.automatic),
            *self.status,
            self.parts.summary,
            self.parts.fold,
            other,
            self.settings_fold(without=["theta"]),
            self.view_fold(),
            self.image_fold(self.nuclei),
            self.files.fold,
        )

    def advice(self, session: Session) -> str:
        if not session.state.ids:
            return "Press Find cells, or press New cell and click once in each."
        return "Add, move or delete points to correct the cells. Include and Exclude mend an outline."

    def run(self) -> None:
        """With no seeds, find the cells."""
        if self.live.work is None or self.session.state.ids or self.marks.complaint:
            super().run()
        else:
            self.find()

    def _extend(self, session: Session) -> None:
        if self.given.value is None:
            raise InputError("There is no Labels layer to take the cells from; open one first.")
        labels = drawn_labels(self.given.value, self.live.require().source)
        if not about(self.marks.seeds.value or {}).get("own"):
            self.marks.let_go("seeds")
        session.extend(labels)

    def find(self) -> None:
        source, nuclei = self.live.require().source, None
        if self.nuclei.value is not None:
            nuclei = source_of(self.nuclei.value, self.viewer, axes=source.axes, level=source.level, channels=[]).scan
            if nuclei.shape != source.scan.shape:
                raise InputError(f"Layer '{self.nuclei.value.name}' differs from the image in shape; choose another.")
        if not isinstance(self.marks.seeds.value, Points) and not about(self.marks.seeds.value or {}).get("own"):
            self.marks.let_go("seeds")  # another tool's labels are not to be painted on
        self.live.reserve(1)
        self.viewer.layers.selection.active = self.marks.layer("seeds")
        self.live.follow(solve=True, first=lambda session: session.detect(nuclei), spread=True)
