"""What tells cells apart in a clump: each one's id, seed and nucleus, in the colour of its outline."""

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels, Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.rasterise import nearest
from napari_kconvex.io.geometry import transformed
from napari_kconvex.progress import Progress
from napari_kconvex.results.colours import colour_of
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.widgets.controls.forms import delayed, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller, Work
from napari_kconvex.widgets.editing.prompt_layers import PromptLayers
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.results import label_type
from napari_kconvex.widgets.layers.shapes import Link
from napari_kconvex.widgets.layers.styles import part_colours
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted

MOST_IDS = 500
_REST_MS = 150
"""The outlines come first. This waits until they are on screen, and until the mouse is let go."""
_LEAST_LUMINANCE = 0.7
_FILTERED_OUT = (0.45, 0.45, 0.45)


class Tags:
    def __init__(self, live: Controller, marks: PromptLayers) -> None:
        self._live, self._marks = live, marks
        self.outputs, self._bar = OutputLayers(live.viewer), JobBar()
        self.ids = CheckBox(text="Ids", value=True, tooltip=f"Write each cell's id in it, for up to {MOST_IDS} cells.")
        self.nuclei = CheckBox(text="Nuclei", value=True, tooltip="Outline each cell's nucleus, if it has one.")
        self.row = row(self.ids, self.nuclei)
        self._resting = delayed(live.bar.native, self._draw)
        for signal in (live.shown, self.ids.changed, self.nuclei.changed):
            signal.connect(self._schedule)
        live.bar.show_errors_of(self._bar)
        live.connections.callback(self._bar.cancel)
        live.undocked.connect(self._leave)

    @property
    def busy(self) -> bool:
        return self._resting.isActive() or self._bar.busy

    def _leave(self) -> None:
        """Nothing would keep the layers true to the cells any more."""
        self._resting.stop()
        self.outputs.show([])

    def _schedule(self) -> None:
        self._bar.cancel()
        self._resting.start(_REST_MS)

    def _draw(self) -> None:
        work = self._live.work
        if self._live.bar.busy or QApplication.mouseButtons() != Qt.MouseButton.NoButton:
            self._resting.start(_REST_MS)
            return
        if work is None:
            self.outputs.show([])
            return
        result, source, with_nuclei = work.result, work.source, self.nuclei.value
        cells = [part for part in result.parts if part.patch.any()] if self.ids.value else []
        cells = cells if len(cells) <= MOST_IDS else []
        tagged: list[Part] = []
        self._colour_seeds(work)
        if result.parts:
            work.outputs.prune()

        def job(progress: Progress) -> list[LayerData]:
            layers = []
            if with_nuclei and any(part.id in result.nuclei for part in result.parts):
                layers.append(
                    source.layer_data(_nuclei(result), "labels", "nuclei", colormap=part_colours(), opacity=1)
                )
            if cells:
                look = {"face_color": "transparent", "border_color": "transparent", "size": 0.1}
                spots = [_spots(cell) for cell in cells]
                tagged[:] = [cell for cell, own in zip(cells, spots, strict=True) for _ in own]
                layers.append(source.layer_data(np.concatenate(spots), "points", "cell ids", **look))
            return [(data, noted(meta, role="view"), kind) for data, meta, kind in layers]

        def done(layers: list[LayerData]) -> None:
            self.outputs.show(layers)
            for layer in self.outputs.layers.values():
                layer.editable = False
                if isinstance(layer, Labels):
                    layer.contour = 1
                else:
                    _write_ids(layer, tagged)

        self._bar.run(job, done)

    def _colour_seeds(self, work: Work) -> None:
        """The seed of a cell that is filtered out turns grey."""
        binding = self._marks.binding("seeds")
        layer = binding.layer
        if not isinstance(layer, Points) or not about(layer).get("own") or not len(layer.data):
            return
        link, shown = Link.between(layer, work.source), {part.id: colour_of(part) for part in work.result.parts}
        ids = {label: part_id for part_id, label in work.session.state.current.labels.items()}
        colours = {tuple(at[0]): shown.get(ids.get(label, label), _FILTERED_OUT) for label, at in binding.seen.items()}
        pixels = nearest(transformed(layer.data[:, link.spatial], link.matrix))
        layer.face_color = np.array([(*colours.get(tuple(pixel), (1, 1, 1)), 1) for pixel in pixels], float)


def _spots(cell: Part) -> np.ndarray:
    """Return where a cell's id goes, in each of its slices: beside its click, or else at its middle."""
    pixels = np.argwhere(cell.patch) + boxes.corner(cell.box)
    middle = cell.seeds[0] if len(cell.seeds) == 1 else pixels.mean(axis=0)
    spot = pixels[np.square(pixels - middle).sum(axis=1).argmin()].astype(float)
    return spot[None] if len(spot) == 2 else np.array([(z, *spot[1:]) for z in np.unique(pixels[:, 0])])


def _id_colour(cell: Part) -> np.ndarray:
    """Return a cell's colour, paler if it is a dark one: blue figures cannot be read on grey."""
    colour = np.array(colour_of(cell))
    return 1 - (1 - colour) * min(1, (1 - _LEAST_LUMINANCE) / (1 - colour @ (0.21, 0.72, 0.07) + 1e-9))


def _write_ids(layer: Points, cells: list[Part]) -> None:
    layer.text = {
        "string": {"array": [f" {cell.id}" for cell in cells]},
        "color": {"array": [_id_colour(cell) for cell in cells], "default": "white"},
        "size": 10,
        "anchor": "upper_left",
    }


def _nuclei(result: Segmentation) -> np.ndarray:
    labels = np.zeros(result.shape, label_type(result))
    for part in result.parts:
        if own := result.nuclei.get(part.id):
            labels[own[0]][own[1]] = part.id
    return labels
