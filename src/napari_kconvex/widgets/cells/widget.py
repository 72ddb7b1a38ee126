"""The widget that outlines overlapping cells, from a click each or from none."""

import napari
from napari.layers import Labels, Points

from napari_kconvex.errors import InputError
from napari_kconvex.io.cells import read_cells
from napari_kconvex.models.cells.weights import PRESETS
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.cells.appearance import Appearance
from napari_kconvex.widgets.cells.edit_tools import EditTools
from napari_kconvex.widgets.cells.filter_panel import FilterPanel
from napari_kconvex.widgets.cells.study_panel import StudyPanel
from napari_kconvex.widgets.cells.tags import Tags
from napari_kconvex.widgets.cells.teach_panel import TeachPanel
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, button, column, layer_choice, row
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.layers.shapes import drawn_labels
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.cell_outlines import fits_poorly
from napari_kconvex.workflows.cells import warm_up
from napari_kconvex.workflows.session.session import Session


class CellsWidget(EditingWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer, cells=True, usual=self._usual_settings)
        live = self.live
        self.appearance, self.tags = Appearance(live), Tags(live, self.marks)
        self.nuclei = self.appearance.nuclei
        self.edits, self.filters = EditTools(self), FilterPanel(live, self.parts)
        self.teaching = TeachPanel(self, self.appearance)
        self.study = StudyPanel(live, self.choice, self.appearance)
        self.bars += [self.tags, self.edits.sketches, self.teaching.bar, *self.study.bars]
        self.find_button = self.tool("Find cells", "Shift-F", "Put a seed in each cell that has none.", self.find)
        self.given = layer_choice(
            self.viewer,
            (Labels,),
            accept=lambda layer: not about(layer).get("own") and about(layer).get("role") != "view",
            label="Labels",
            tooltip="Another tool's cells, as a Labels layer. It is left as it is.",
        )
        self.take_button = button(
            "Take as they are",
            "Measure, filter and edit these cells. No solve changes them.",
            lambda: live.edit(self._take, solve=True, spread=True),
        )
        self.file_button = button(
            "Take from a file…", "Likewise for ImageJ ROIs, GeoJSON, a label image or a .seg.nrrd.", self._take_file
        )
        self.extend_button = button(
            "Extend under neighbours",
            "Each cell keeps its id and its pixels, and grows only under other cells.",
            lambda: live.edit(self._extend, solve=True, spread=True),
        )
        self.form.controls["diameter"].number.native.setSpecialValueText("no estimate yet")
        given = column(self.given, labels=True), row(self.take_button, self.file_button), self.extend_button
        self.assemble(
            warm_up,
            self.study.walk,
            self.study.flags,
            self.hint,
            column(self.choice.image, labels=True),
            row(self.find_button, self.new_button, self.background_button),
            row(self.include_button, self.exclude_button, self.undo_button, self.redo_button),
            row(*self.edits.buttons),
            column(self.form.controls["diameter"], self.form.controls["theta"], labels=True),
            row(self.run_button, self.automatic),
            *self.status,
            self.parts.summary,
            self.parts.fold,
            self.filters.fold,
            self.teaching.fold,
            self.study.fold,
            self.image_fold(self.appearance.channels, self.nuclei),
            Fold("From another tool", [*given, column(self.appearance.probability, labels=True)], labels=False),
            self.settings_fold(self.marks.seeds, self.marks.background, without=["diameter", "theta"]),
            self.view_fold(self.tags.row),
            self.files.fold,
        )

    def advice(self, session: Session) -> str:
        if not session.state.ids:
            return "Press Find cells, or press New cell and click once in each."
        if self.study.walk.case is not None:
            return "Correct what is wrong, then press Next case above. Each correction is saved as you go."
        if fits_poorly(session.result.parts):
            return "These cells are hard to make out. Under Teach, mark a region, put its cells right, and press Teach."
        return "Add, move or delete points to correct the cells. When they are right, run a whole folder under Study."

    def run(self) -> None:
        """With no seeds, find the cells."""
        if self.live.work is None or self.session.state.ids or self.marks.complaint:
            super().run()
        else:
            self.find()

    def find(self) -> None:
        nuclei, appearance = self.appearance.nuclear_source(), self.appearance.wanted()

        def detect(session: Session) -> None:
            self.appearance.bring(session, appearance)
            session.detect(nuclei)

        self.ready_seeds()
        self.live.follow(solve=True, first=detect, spread=True)

    def ready_seeds(self) -> None:
        """Select a layer for the seeds that are about to be found."""
        if not isinstance(self.marks.seeds.value, Points):
            self._spare_labels()
        self.viewer.layers.selection.active = self.marks.layer("seeds")

    def _usual_settings(self, settings: Settings) -> dict[str, float]:
        calibration = self.session.calibration if self.live.work else None
        diameter = calibration.diameter if calibration else self.form.controls["diameter"].number.min
        return {"theta": PRESETS[settings.energy].theta, "diameter": diameter}

    def _spare_labels(self) -> None:
        """Another tool's labels are not to be painted on."""
        if not about(self.marks.seeds.value or {}).get("own"):
            self.marks.let_go("seeds")

    def _given_layer(self) -> Labels:
        if self.given.value is None:
            raise InputError("There is no Labels layer to take the cells from; open one first.")
        return self.given.value

    def _take(self, session: Session) -> None:
        session.take(drawn_labels(self._given_layer(), self.live.require().source))
        self.given.value.visible = False

    def _take_file(self) -> None:
        with self.bar.reporting():
            source = self.live.require().source
            if path := dialogs.ask_to_open(self, "Another tool's cells", "Cells", ".zip *.roi *.geojson *.tif *.nrrd"):
                time = next(iter(source.time.values()), None)
                self.live.follow(first=lambda s: s.take(read_cells(path, source.scan, time=time)), spread=True)

    def _extend(self, session: Session) -> None:
        labels = drawn_labels(self._given_layer(), self.live.require().source)
        self._spare_labels()
        session.extend(labels)
