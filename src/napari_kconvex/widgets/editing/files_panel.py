"""Saving and reopening a session, and exporting its result."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, PushButton
from napari.layers import Layer

from napari_kconvex.errors import InputError
from napari_kconvex.io.meshes import write_meshes
from napari_kconvex.io.names import MESH_FORMATS
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, Text, button, column, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller, Work
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.widgets.layers.image_source import Source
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
        self.save_report = self._button(
            "Report…", "Write the table and the outlined slices as one page, without identifiers.", self._save_report
        )
        self.separate = CheckBox(text="A mesh file for each object", tooltip="Or else all go into one file.")
        self.by_part = CheckBox(text="A label for each part", tooltip="Or else each object is one label or segment.")
        self._closed_text = Text()
        self.save_closed = self._button("Save it…", "Write the session of the closed image.", self._save_closed)
        self.drop_closed = button("Discard it", "Forget the work on the closed image.", self._drop_closed)
        self.closed = column(self._closed_text, row(self.save_closed, self.drop_closed))
        live.switched.connect(self._offer_closed)
        self.fold = Fold(
            "Files",
            [
                row(self.save_session, self.open_session),
                row(self.save_result, self.save_mesh),
                *([] if live.cells else [self.save_report, self.by_part, self.separate]),
                self.bar,
            ],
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

    def _write(self, title: str, formats: dict[str, str], write: Callable[[Path], object]) -> None:
        name = self._live.require().source.name + next(iter(formats.values()))
        if path := dialogs.ask_to_save(self.fold, title, name, formats):
            self.bar.run(lambda progress: write(path), lambda _: self.bar.say(f"Wrote {path.name}."))

    def _result(self) -> Segmentation:
        if not self._live.session.result.parts:
            raise InputError("There is no result yet; draw seeds and press Run.")
        return self._live.session.result

    def _save_session(self) -> None:
        self._live.require()
        self._save(self._live.works_on_image())

    def _save_closed(self) -> None:
        last = self._live.closed[-1].source
        self._save([work for work in self._live.closed if work.source.same_image(last)])

    def _save(self, works: list[Work]) -> None:
        states, source = {work: work.session.state for work in works}, works[0].source
        frames = {tuple(work.source.time.values()): (state, work.source.scan) for work, state in states.items()}
        view, image = {"axes": source.axes, "level": source.level}, _file_of(source)

        def done(path: Path) -> None:
            for work, state in states.items():
                work.saved = state
            self._live.closed = [work for work in self._live.closed if work not in states]
            self._offer_closed()
            self.bar.say(f"Wrote {path.name}.")

        if path := dialogs.ask_to_save(self.fold, "Save the session", source.name + ENDING, {"Session": ENDING}):
            write = partial(write_session, frames, path, overwrite=True, view=view, image=image)
            self.bar.run(lambda progress: write(), lambda _: done(path))

    def _drop_closed(self) -> None:
        last = self._live.closed[-1].source
        self._live.closed = [work for work in self._live.closed if not work.source.same_image(last)]
        self._offer_closed()

    def _offer_closed(self) -> None:
        self.closed.visible = bool(self._live.closed)
        if self._live.closed:
            self._closed_text.value = f"'{self._live.closed[-1].source.name}' was closed with unsaved work."

    def _open_session(self) -> None:
        layer = self._choice.image.value or self._live.require().source.layer
        if path := dialogs.ask_to_open(self.fold, "Open a session", "Session", ENDING):
            self.bar.run(lambda progress: read_session(path), lambda saved: self.go_on(layer, *saved))

    def go_on(self, layer: Layer, frames: dict[Time, SavedFrame], view: dict[str, Any]) -> None:
        """Go on with a session that was read from a file, if `layer` is its image."""
        cells = next(iter(frames.values())).state.current.result.kind == "cells"
        if cells != self._live.cells:
            raise InputError(f"That session is for the {'Cells' if cells else 'Segment object'} widget.")
        if self._choice.image.value != layer:
            return
        self._choice.take_as(view.get("axes"), view.get("level"))
        source = self._live.require().source
        states = [(source.at(time) if time else source, frame) for time, frame in frames.items()]
        for own, frame in states:
            frame.scan_of(own.scan)
        self._live.restore((own, frame.state) for own, frame in states)
        self.bar.say("")

    def _save_result(self) -> None:
        write = partial(self._result().save, content="labels" if self.by_part.value else "objects", overwrite=True)
        self._write("Save the result", _RESULT_FORMATS, write)

    def _save_mesh(self) -> None:
        result, separate = self._result(), self.separate.value
        # The dialog has asked about one name only, so separate files replace nothing.
        write = partial(write_meshes, result, separate=separate, overwrite=not separate)
        self._write("Export the surface", MESH_FORMATS, write)

    def _save_report(self) -> None:
        self._write("Save the report", {"HTML": ".html"}, partial(self._result().save, overwrite=True))


def _file_of(source: Source) -> Path | None:
    """Return the file or folder that an image was opened from, if it was."""
    files, opened = source.scan.sources, source.layer.source.path
    return Path(opened) if opened else None if not files else files[0] if len(files) == 1 else files[0].parent
