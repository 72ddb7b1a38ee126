"""Saving and reopening a session, and exporting its result."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import PushButton

from napari_kconvex.errors import InputError
from napari_kconvex.io.meshes import MESH_FORMATS, write_meshes
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets import dialogs
from napari_kconvex.widgets.forms import Fold, button, row
from napari_kconvex.widgets.jobs import JobBar
from napari_kconvex.widgets.live import Live
from napari_kconvex.widgets.segmentations import result_of
from napari_kconvex.workflows.session import Session
from napari_kconvex.workflows.session_files import ENDING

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

    def __init__(self, live: Live) -> None:
        self._live, self.bar = live, JobBar()
        self.save_session = self._button(
            "Save session…", "Save seeds, corrections, settings, names and result.", self._save_session
        )
        self.open_session = self._button(
            "Open session…", "Continue a session that was made on this image.", self._open_session
        )
        self.save_result = self._button(
            "Save result…", "Write the result, with any hand edits, lined up with the image's file.", self._save_result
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
                action()

        return button(text, tooltip, guarded)

    def _write(self, title: str, formats: dict[str, str], write: Callable[[Path], None]) -> None:
        name = self._live.require().source.name + next(iter(formats.values()))
        if path := dialogs.ask_to_save(self.fold, title, name, formats):
            self.bar.run(lambda progress: write(path), lambda _: self.bar.say(f"Wrote {path.name}."))

    def _result(self) -> Segmentation:
        work = self._live.require()
        if not work.result.parts:
            raise InputError("There is no result yet; draw seeds and press Run.")
        layers = [layer.as_layer_data_tuple() for layer in work.outputs.layers.values()]
        return result_of(layers) if work.outputs.edited() else work.result

    def _save_session(self) -> None:
        session = self._live.session.copy()
        self._write("Save the session", {"Session": ENDING}, lambda path: session.save(path, overwrite=True))

    def _open_session(self) -> None:
        work = self._live.require()

        def done(session: Session) -> None:
            if session.cells != self._live.cells:
                raise InputError(f"That session is for the {'Cells' if session.cells else 'Segment object'} widget.")
            if self._live.work is work:
                self.bar.say("")
                self._live.adopt(session)

        if path := dialogs.ask_to_open(self.fold, "Open a session", "Session", ENDING):
            self.bar.run(lambda progress: Session.open(path, work.source.scan), done)

    def _save_result(self) -> None:
        result = self._result()
        self._write("Save the result", _RESULT_FORMATS, lambda path: result.save(path, overwrite=True))

    def _save_mesh(self) -> None:
        result = self._result()
        self._write("Export the surface", MESH_FORMATS, lambda path: write_meshes(result, path, overwrite=True))
