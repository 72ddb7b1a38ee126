"""The widget that outlines organs and lesions, each from a stroke, a box or a loop."""

import napari
import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox
from napari.layers import Labels

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import transformed
from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.progress import Progress
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.controls.forms import Fold, button, choice, column, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.layers.windows import CT_WINDOWS, limits_of
from napari_kconvex.widgets.objects.cases_panel import CasesPanel
from napari_kconvex.widgets.objects.cut_panel import CutPanel
from napari_kconvex.widgets.objects.diameters import Diameters
from napari_kconvex.widgets.objects.given_panel import GivenPanel
from napari_kconvex.widgets.objects.loops import LoopLayer
from napari_kconvex.widgets.objects.object_list import ObjectList
from napari_kconvex.widgets.objects.orientation import Orientation
from napari_kconvex.widgets.objects.planes import Planes
from napari_kconvex.workflows.object_segmenter import DEFAULT_SMOOTHNESS
from napari_kconvex.workflows.objects import warm_up
from napari_kconvex.workflows.session.session import Session


def _usual(settings: Settings) -> dict[str, float]:
    return {"theta": PRESETS[settings.energy].theta, "smoothness": DEFAULT_SMOOTHNESS}


class ObjectWidget(EditingWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer, cells=False, usual=_usual)
        live = self.live
        self.objects, self.views, self.given = ObjectList(live), Orientation(live), GivenPanel(live)
        self.loops, self.cases = LoopLayer(live, self.history_keys), CasesPanel(live, self.choice)
        self.cut, self.diameters = CutPanel(live, self.history_keys), Diameters(live)
        self.planes = Planes(live, self.views, self.loops, self.cut)
        self.table, self._measuring, self._doubting = Table(), JobBar(), JobBar()
        self._doubts: tuple[object, list[np.ndarray]] = (None, [])
        self.bars += [
            self._measuring,
            self._doubting,
            self.cases.walk.bar,
            self.planes,
            self.cut.bar,
            self.diameters.bar,
        ]
        self.bar.show_errors_of(self._doubting)
        self.keys["Shift-O"] = self.objects.begin
        self.box_button = self.tool("Box", "Shift-X", "Drag a box round the object in its widest slice.", self.box)
        self.lasso_button = self.tool("Lasso", "Shift-L", "Draw round the object in its widest slice.", self.lasso)
        self.brush_button = self.tool("Brush", "Shift-P", "Paint the object by hand; hold Alt to erase.", self.brush)
        self.cut_button = self.tool(
            "Cut", "Shift-K", "Drag a line across an organ to plan a resection.", self.cut.start
        )
        self.diameter_button = button("Go to diameter", "Show the slice of the longest diameter.", self._to_diameter)
        self.doubt_button = self.tool(
            "Next doubtful place", "Shift-D", "Go to where a correction would help most.", self.next_doubt
        )
        self.window = choice(
            choices=[(f"{name} (W {width}, L {level})", name) for name, (width, level) in CT_WINDOWS.items()],
            nullable=True,
            label="CT window",
            tooltip="A usual range of Hounsfield units to display, by width and level. It does not change the result.",
        )
        self.three_planes = CheckBox(text="Three planes", value=True, tooltip="Show the other two planes below.")
        self.window.changed.connect(self._on_window)
        self.three_planes.changed.connect(self.planes.show)
        self.table.picked.connect(lambda name: live.edit(lambda session: session.open_object(name)))
        live.shown.connect(self._measure)
        live.shown.connect(self._keep_brush)
        live.connections.callback(self._measuring.cancel)
        self.measurements = Fold(
            "Measurements", [row(self.diameters.shown, self.diameter_button), self.table], labels=False
        )
        view = [column(self.window, labels=True), self.views.row, row(self.three_planes, self.views.switch)]
        self.assemble(
            warm_up,
            column(self.choice.image, labels=True),
            self.objects,
            self.hint,
            row(self.new_button, self.box_button, self.lasso_button, self.background_button),
            row(self.include_button, self.exclude_button, self.brush_button, self.cut_button),
            row(self.undo_button, self.redo_button, self.doubt_button),
            self.cut.widget,
            row(self.run_button, self.automatic),
            *self.status,
            self.measurements,
            self.files.fold,
            self.cases.fold,
            self.given.fold,
            self.view_fold(*view),
            self.settings_fold(self.objects.lies_in, self.marks.seeds, self.marks.background),
            self.parts.fold,
            self.image_fold(),
        )

    def advice(self, session: Session) -> str:
        if session.state.current.prompts.blank:
            return f"Find the widest slice of '{session.object}'. Draw a Stroke in it, or a Box or Lasso round it."
        return "Scroll through. Where it is wrong, dab with Include or Exclude. Then press New object."

    def box(self) -> None:
        self._draw_round("add_rectangle")

    def lasso(self) -> None:
        self._draw_round("add_polygon_lasso")

    def brush(self) -> None:
        self.require_unlocked()
        work = self.live.require()
        layer = work.outputs.union(work.result, work.source)
        self.take_up(layer, "paint")
        layer.brush_size = max(2, round(min(self.session.scan.shape[-2:]) / 50))
        self._keep_brush()

    def next_doubt(self) -> None:
        """Each press goes to the next place, until the result changes."""
        session, result = self.session.copy(), self.session.state.current.result
        if not result.parts:
            raise InputError(f"'{session.object}' has no outline yet; draw a Stroke, a Box or a Lasso first.")

        def go(places: list[np.ndarray]) -> None:
            self._doubts = result, places[1:]
            if not places:
                self.bar.say("No other place of this object is in doubt.")
            elif self.live.work is not None and self.session.state.current.result is result:
                self._centre_on(places[0])

        if self._doubts[0] is result:
            go(self._doubts[1])
        else:
            self._doubting.run(lambda progress: list(session.doubtful_places()), go)

    def _to_diameter(self) -> None:
        with self.bar.reporting():
            self._centre_on(self.diameters.crossing())

    def _centre_on(self, pixel: np.ndarray) -> None:
        source, dims, camera = self.live.require().source, self.viewer.dims, self.viewer.scene.camera
        dims.ndisplay = 2
        self.planes.go_to(pixel)
        world = dict(zip(source.spatial, transformed(pixel, source.matrix), strict=True))
        camera.center = tuple(world.get(axis - dims.ndim + len(source.axes), 0) for axis in dims.displayed)

    def _draw_round(self, mode: str) -> None:
        self.require_unlocked()
        self.live.reserve(not self.session.state.current.ids)
        self.take_up(self.loops.layer(), mode)

    def _keep_brush(self) -> None:
        """The brush paints the selected object, whose number on the layer changes as others come and go."""
        work = self.live.work
        layer = work.outputs.layers.get("union") if work else None
        if work is not None and isinstance(layer, Labels):
            names = [each.name for each in work.result.objects]
            layer.selected_label = 1 + [*names, work.session.object].index(work.session.object)

    def _measure(self) -> None:
        result = self.live.work.result if self.live.work else None

        def job(progress: Progress) -> pd.DataFrame:
            self._measuring.rest(progress)
            return result.measure(by="object") if result and result.parts else pd.DataFrame()

        self._measuring.run(job, lambda frame: setattr(self.table, "frame", frame))

    def _on_window(self, name: str | None) -> None:
        with self.bar.reporting():
            layer = self.live.require().source.layer
            if name is None:
                layer.reset_contrast_limits()
            else:
                layer.contrast_limits = limits_of(name)
