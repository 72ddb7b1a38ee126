"""A widget that puts the seeds of another program's file on an image, as a layer to segment from."""

from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
from magicgui.widgets import CheckBox, Container, FileEdit

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import corrected
from napari_kconvex.io.masks import Mask
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.io.seeds.marks import Marks
from napari_kconvex.progress import Progress
from napari_kconvex.widgets.controls import forms
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.image_choice import image_list
from napari_kconvex.widgets.layers.image_source import Source, source_of
from napari_kconvex.widgets.layers.transforms import LayerData, about
from napari_kconvex.workflows.inputs import as_seeds

_UNITS = [("as the file says", None), ("pixels", "pixel"), ("the image's units", "physical")]


class ImportSeedsWidget(Container):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        self._viewer = napari_viewer
        self.image = image_list(napari_viewer, "The image that the seeds mark.")
        self.file = FileEdit(
            label="Seeds", tooltip="A label image, a table, ImageJ ROIs, Cell Counter or Slicer markups."
        )
        self.units = forms.choice(choices=_UNITS, label="Table is in", tooltip="The units of a table of coordinates.")
        self.split = CheckBox(
            value=True,
            text="A seed for each piece of a mask",
            tooltip="Number the connected pieces of a binary mask. Untick it for background marks or a single part.",
        )
        self.start = forms.button("Import", "Add the seeds as a layer that lies on the image.", self._import)
        self.bar = JobBar(napari_viewer)
        super().__init__(
            widgets=[
                forms.Text("Choose an image and a file of seeds for it, and press Import."),
                forms.column(self.image, self.file, self.units, labels=True),
                self.split,
                self.start,
                self.bar,
            ],
            labels=False,
        )

    def _import(self) -> None:
        with self.bar.reporting():
            source, path, units = (
                source_of(self.image.value, self._viewer, level=0),
                Path(str(self.file.value)),
                self.units.value,
            )
            if not path.name:
                raise InputError("No file is chosen; press Select file.")

            # The layer's scale may have been set by hand since its file was opened.
            geometry = source.scan.geometry
            scan = replace(source.scan, geometry=corrected(geometry, about(source.layer).get("geometry") or geometry))

            split = self.split.value

            def job(progress: Progress) -> tuple[LayerData, str]:
                notes: list[str] = []
                time = next(iter(source.time.values()), None)
                marks = read_seeds(path, scan, time=time, units=units, note=notes.append)
                if isinstance(marks, Mask):
                    marks = as_seeds(marks, None, scan.shape, cells=split).strokes
                if not marks:
                    raise InputError(f"{path} holds no seeds for this image and time point.")
                return _layer(marks, source, path.name), " ".join([f"Imported {len(marks)} seeds.", *notes])

            self.bar.run(job, self._show, layers=[source.layer])

    def _show(self, outcome: tuple[LayerData, str]) -> None:
        self._viewer.add_layer(napari.layers.Layer.create(*outcome[0]))
        self.bar.say(outcome[1])


def _layer(marks: Marks, source: Source, name: str) -> LayerData:
    """Return single pixels as points, and anything else as labels, with smaller seeds painted over larger."""
    if all(len(pixels) == 1 for pixels in marks.values()):
        return source.layer_data(np.concatenate(list(marks.values())).astype(float), "points", name, size=6)
    labels = np.zeros(source.scan.shape, np.min_scalar_type(max(marks)))
    for label, pixels in sorted(marks.items(), key=lambda mark: -len(mark[1])):
        labels[tuple(pixels.T)] = label
    return source.layer_data(labels, "labels", name)
