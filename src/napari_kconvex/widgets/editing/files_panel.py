"""Saving and reopening a session, and exporting its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import PushButton
from napari.layers import Layer

from napari_kconvex.errors import InputError
from napari_kconvex.io.meshes import MESH_FORMATS, write_meshes
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, button, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.workflows.session.files import ENDING, SavedFrame, Time, read_session, write_session

_RESULT_FORMATS = {
    "Slicer segmentation, with overlaps": ".seg.nrrd",
    "NIfTI labels": ".nii.gz",
    "TIFF labels": ".tif",
    "ImageJ ROIs": ".zip",
    "GeoJSON": ".geojson",
    "DICOM SEG": ".dcm",
}


class FilesPanel:
    """Files are written on a thread of their own, where no edit can replace the job."""

    def __init__(self, live: Controller, choice: ImageChoice) -> None:
        self._live, self._choice, self.bar = live, choice, JobBar()
        live.changed.connect(self._forget_error)
        self.save_session = self._button(
            "Save session…", "Save all that you did, at every time point.", self._save_session
        )
        self.open_session = self._button(
            "Open session…", "Continue a session that was made on this image.", self._open_session
        )
        self.save_result = self._button(
            "Save result…", "Write the result, lined up with the image's file.", self._save_result
        )
        self.save_mesh = self._button(
            "Export mesh…", "Write the smooth surface, in the coordinates of the image's file.", self._save_mesh
        )
        self.fold = Fold(
            "Files",
            [row(self.save_session, self.open_session), row(self.save_result, self.save_mesh), self.bar],
            labels=False,
        )

    def _button(self, text: str, tooltip: str, action: Callable[[], None]) -> PushButton:
        def guarded() -> None:
            with self.bar.reporting():
                if self.bar.busy:
                    raise InputError("A file is still being written or read; try again in a moment.")
                self._live.flush(thorough=True)
                action()

        return button(text, tooltip, guarded)

    def _forget_error(self) -> None:
        if self.bar.failed:
            self.bar.say("")

    def _write(self, title: str, formats: dict[str, str], write: Callable[[Path], None]) -> None:
        name = self._live.require().source.name + next(iter(formats.values()))
        if path := dialogs.ask_to_save(self.fold, title, name, formats):
            self.bar.run(lambda progress: write(path), lambda _: self.bar.say(f"Wrote {path.name}."))

    def _result(self) -> Segmentation:
        if not self._live.session.result.parts:
            raise InputError("There is no result yet; draw seeds and press Run.")
        return self._live.session.result

    def _save_session(self) -> None:
        current = self._live.require()
        source = current.source
        frames = {
            tuple(work.source.time.values()): (work.session.state, work.source.scan)
            for work in self._live.works
            if work is current or (work.source.same_image(source) and work.session.state.ids)
        }
        view = {"axes": source.axes, "level": source.level}
        self._write(
            "Save the session", {"Session": ENDING}, lambda path: write_session(frames, path, overwrite=True, view=view)
        )

    def _open_session(self) -> None:
        layer = self._live.require().source.layer
        if path := dialogs.ask_to_open(self.fold, "Open a session", "Session", ENDING):
            self.bar.run(lambda progress: read_session(path), lambda saved: self._continue(layer, *saved))

    def _continue(self, layer: Layer, frames: dict[Time, SavedFrame], view: dict[str, Any]) -> None:
        cells = next(iter(frames.values())).state.current.result.kind == "cells"
        if cells != self._live.cells:
            raise InputError(f"That session is for the {'Cells' if cells else 'Segment object'} widget.")
        if self._live.require().source.layer is not layer:
            return
        self._choice.take_as(view.get("axes"), view.get("level"))
        source = self._live.require().source
        states = [(source.at(time) if time else source, frame) for time, frame in frames.items()]
        for own, frame in states:
            frame.scan_of(own.scan)
        self._live.restore((own, frame.state) for own, frame in states)
        self.bar.say("")

    def _save_result(self) -> None:
        result = self._result()
        self._write("Save the result", _RESULT_FORMATS, lambda path: result.save(path, overwrite=True))

    def _save_mesh(self) -> None:
        result = self._result()
        self._write("Export the surface", MESH_FORMATS, lambda path: write_meshes(result, path, overwrite=True))
