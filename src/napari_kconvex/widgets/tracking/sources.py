"""What the cells of a movie are found by: clicks, nuclei, another tool's output, some channels or a classifier."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from magicgui.widgets import ComboBox, FileEdit
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points

from napari_kconvex.errors import InputError
from napari_kconvex.io.classifiers import load_classifier
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.widgets.controls.forms import Choices, Fold, layer_choice
from napari_kconvex.widgets.layers.image_source import channel_titles
from napari_kconvex.widgets.layers.shapes import drawn
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.widgets.tracking.movie import MovieSource
from napari_kconvex.workflows.cell_inputs import channel_indices


class CellSources:
    def __init__(self, viewer: ViewerModel) -> None:
        def layers(kinds: tuple[type[Layer], ...], label: str, tooltip: str) -> ComboBox:
            def accept(layer: Layer) -> bool:
                return about(layer).get("role") in (None, "seeds")

            return layer_choice(viewer, kinds, optional=True, accept=accept, label=label, tooltip=tooltip)

        self._names: list[str] = []
        self.seeds = layers((Points, Labels), "Seeds", "The cells to follow, marked in the first frame.")
        self.nuclei = layers((Image,), "Nuclei", "A movie of the nuclei. Each of them seeds a cell.")
        self.labels = layers((Labels,), "Labels", "Another tool's cells in each frame, to be linked.")
        self.probability = layers((Image,), "Probability", "Another tool's map of the cells, from 0 to 1.")
        self.channels = Choices(
            choices=lambda _: [(name, at) for at, name in enumerate(self._names)],
            label="Segment on",
            tooltip="The channels that show the cells; with none chosen, all. All are measured.",
        )
        self.channels.max_height = 60
        self.classifier = FileEdit(filter="*.npz", label="Classifier", tooltip="What Teach in Cells has saved.")
        controls = [self.seeds, self.nuclei, self.labels, self.channels, self.classifier, self.probability]
        self.fold = Fold("Finding the cells", controls)

    def display(self, movie: MovieSource | None, options: Mapping[str, Any]) -> None:
        """List a movie's channels, and choose those that `options` name."""
        self._names = [] if movie is None else channel_titles(movie.source.scan)
        self.channels.reset_choices()
        if movie is not None:
            scan = movie.source.scan
            with suppress(InputError):  # a file may name channels that are not open
                if options.get("channels") is not None:
                    self.channels.value = channel_indices(scan, options["channels"])
                if isinstance(options.get("nuclei"), int | str) and len(movie.source.channels) == len(self._names):
                    self.nuclei.value = movie.source.channels[channel_indices(scan, options["nuclei"])[0]]

    def marked(self, movie: MovieSource) -> Any:
        """Return the seeds, if a layer of them is chosen."""
        seeds = None if self.seeds.value is None else drawn(self.seeds.value, movie.source)
        if seeds is not None and not seeds:
            raise InputError(f"Layer '{self.seeds.value.name}' marks nothing in the first frame; mark the cells there.")
        return seeds

    def options(self, movie: MovieSource) -> dict[str, Any]:
        """Return the keywords of `track`."""
        layers, nuclei = movie.source.channels, self.nuclei.value
        is_channel = nuclei in layers and len(layers) > 1
        return {
            "nuclei": layers.index(nuclei) if is_channel else movie.beside(nuclei),
            "labels": movie.beside(self.labels.value),
            "channels": sorted(self.channels.value) or None,
            **self.unsaved(movie),
        }

    def unsaved(self, movie: MovieSource) -> dict[str, Any]:
        """Return those of them that correcting needs, and that a file of tracks does not keep."""
        return {"classifier": self._classifier(), "probability": movie.beside(self.probability.value)}

    def _classifier(self) -> Classifier | None:
        path = self.classifier.line_edit.value.strip()
        return load_classifier(path) if path else None
