"""The widget that completes partly hidden objects, measures them and recognises them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox, Container, LineEdit, TextEdit
from napari.layers import Image, Labels, Shapes

from napari_kconvex.errors import InputError
from napari_kconvex.imageops.rasterise import nearest
from napari_kconvex.io.geometry import transformed
from napari_kconvex.io.trees import read_classes
from napari_kconvex.progress import Progress, within
from napari_kconvex.results.completion import Completions
from napari_kconvex.widgets.complete_layers import completion_layers, middle_of, names_layer, shapes_layer
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.clicks import on_click, only_looking
from napari_kconvex.widgets.controls.forms import Fold, Text, add_scrolling, button, column, layer_choice, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.proxies import unwrapped
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.layers.image_source import Source, source_of
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.shapes import Link, drawn_mask
from napari_kconvex.widgets.layers.transforms import LayerData, about
from napari_kconvex.workflows.completion import complete_labels
from napari_kconvex.workflows.recognition import Recogniser, load_recogniser, train_recogniser

# The examples stay with their Labels layer, by time point, under this key of its metadata.
EXAMPLES = "kconvex examples"


@dataclass(frozen=True, eq=False)
class Completed:
    """What the widget shows: the objects of one layer, and the table of them."""

    source: Source
    objects: Completions
    table: Any

    @property
    def examples(self) -> dict[int, str]:
        """The classes that the user has given to objects of this layer."""
        return self.source.layer.metadata.setdefault(EXAMPLES, {}).setdefault(tuple(self.source.time.values()), {})


class CompleteWidget(Container):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        self.viewer = viewer = unwrapped(napari_viewer)
        self.result: Completed | None = None
        self.recogniser: Recogniser | None = None
        self.outputs, self._shapes, self._names = OutputLayers(viewer), OutputLayers(viewer), OutputLayers(viewer)
        self.bar, self.table = JobBar(viewer), Table()
        self._earlier: list[Completed] = []
        super().__init__(labels=False)
        self.recognition = Fold("Recognise", self._tree_controls(), labels=False)
        body = column(*self._completion_controls(), self.bar, self.table, self.recognition)
        body.native.layout().addStretch()
        add_scrolling(self, body)
        self.table.visible = False
        self.table.picked.connect(self._on_row)
        callbacks, callback = viewer.mouse_drag_callbacks, on_click(self._on_click)
        callbacks.append(callback)
        self.native.destroyed.connect(lambda _=None: callbacks.remove(callback))

    def _completion_controls(self) -> list[Any]:
        def not_ours(layer: Any) -> bool:
            return about(layer).get("role") != "completion" and not isinstance(about(layer).get("result"), Completions)

        self.objects = layer_choice(
            self.viewer,
            (Labels,),
            accept=not_ours,
            label="Labels",
            tooltip="What is seen of the objects, from any tool.",
        )
        self.image = layer_choice(
            self.viewer,
            (Image,),
            optional=True,
            accept=not_ours,
            label="Image",
            tooltip="With an image the hidden pixels are rebuilt too.",
        )
        self.occluder = layer_choice(
            self.viewer,
            (Labels, Shapes),
            optional=True,
            accept=not_ours,
            label="Occluder",
            tooltip="Things that hide objects but are none themselves. Neighbours and the border need no marking.",
        )
        self.run_button = button("Complete", "Rebuild the hidden part of every object, and measure it.", self.run)
        self.save_button = button("Save objects…", "Write the whole, overlapping objects.", self.save_objects)
        advice = Text("Choose the labels of what is seen, and any layer that marks what hides it. Then press Complete.")
        return [
            advice,
            column(self.objects, self.image, self.occluder, labels=True),
            row(self.run_button, self.save_button),
        ]

    def _tree_controls(self) -> list[Any]:
        self.class_name = LineEdit(tooltip="The class to give. Leave it empty to take an example's class away.")
        self.class_name.native.setPlaceholderText("class")
        self.label_button = button("Label", "Give this class to the chosen object.", self.label_chosen)
        self.by_click = CheckBox(text="on click", tooltip="Give this class to each object that you click.")
        self.import_button = button("From table…", "Read examples: the columns id and class.", self.import_examples)
        self.counts = Text("Click an object or its row, type its class and press Label.")
        self.use_size = CheckBox(text="Size", tooltip="Let the tree ask for sizes as well as shape.")
        self.use_intensity = CheckBox(text="Intensity", tooltip="Let the tree ask for grey values of the image too.")
        self.train_button = button("Train", "Train a tree on the examples, and recognise all objects.", self.train)
        self.rules = TextEdit(tooltip="The rules of the tree.")
        self.rules.native.setReadOnly(True)
        self.rules.native.setMaximumHeight(130)
        self.rules.native.setLineWrapMode(self.rules.native.LineWrapMode.NoWrap)
        self.open_tree_button = button("Open tree…", "Recognise objects with a saved tree.", self.open_tree)
        self.save_tree_button = button("Save tree…", "Write the tree as JSON, for other images.", self.save_tree)
        return [
            row(self.class_name, self.label_button, self.by_click),
            self.counts,
            row(self.use_size, self.use_intensity),
            row(self.import_button, self.train_button),
            self.rules,
            row(self.open_tree_button, self.save_tree_button),
        ]

    def run(self) -> None:
        """Complete the objects of the chosen layer, and recognise them if there is a tree."""
        with self.bar.reporting():
            if self.objects.value is None:
                raise InputError("There are no objects to complete; open or paint a Labels layer.")
            source = source_of(self.objects.value, self.viewer)
            picture = None if self.image.value is None else source_of(self.image.value, self.viewer)
            if picture and not _lies_on(self.objects.value, picture):
                raise InputError("The labels and the image differ in scale or position; give both the same.")
            cover = None if self.occluder.value is None else drawn_mask(self.occluder.value, source)
            scan, recogniser = source.scan, self.recogniser
            # The user may paint on the layer while the job reads it.
            labels = replace(scan, data=scan.data.copy())

            def job(progress: Progress) -> tuple[Completed, list[LayerData], str]:
                objects = complete_labels(labels, cover, picture and picture.scan, progress=within(progress, 0, 0.8))
                table, complaint = _table(objects, recogniser)
                return Completed(source, objects, table), completion_layers(objects, source, picture), complaint

            self.bar.run(job, lambda value: self._show(*value), layers=[source.layer])

    def label_chosen(self) -> None:
        """Make the chosen object an example of the typed class."""
        with self.bar.reporting():
            result, name = self._require(), " ".join(self.class_name.value.split())
            if self.table.selected not in result.objects.completed:
                raise InputError("No object is chosen; click one in the image or in the table.")
            result.examples.pop(self.table.selected, None)
            if name:
                result.examples[self.table.selected] = name
            self._show_classes()

    def import_examples(self) -> None:
        with self.bar.reporting():
            result = self._require()
            if path := dialogs.ask_to_open(self, "Open a table of classes", "CSV", ".csv"):
                classes = read_classes(path)
                if missing := classes.keys() - result.objects.completed.keys():
                    raise InputError(f"{path.name} names object {min(missing)}, which these labels do not have.")
                result.examples.update(classes)
                self._show_classes()

    def train(self) -> None:
        """Train a tree on the examples of every open layer that was completed here."""
        with self.bar.reporting():
            self._require()
            objects, names = self._examples()
            options = {"size": self.use_size.value, "intensity": self.use_intensity.value}
            self._adopt(lambda progress: train_recogniser(objects, names, progress=progress, **options))

    def open_tree(self) -> None:
        if path := dialogs.ask_to_open(self, "Open a decision tree", "Decision tree", ".json"):
            self._adopt(lambda _: load_recogniser(path))

    def save_tree(self) -> None:
        with self.bar.reporting():
            if self.recogniser is None:
                raise InputError("There is no tree yet; label a few objects and press Train.")
            if path := dialogs.ask_to_save(self, "Save the tree", "tree.json", {"Decision tree": ".json"}):
                self.recogniser.save(path, overwrite=True)
                self.bar.say(f"Saved {path.name}.")

    def save_objects(self) -> None:
        with self.bar.reporting():
            result = self._require()
            formats = {"3D Slicer segmentation": ".seg.nrrd", "ImageJ ROIs": ".zip", "GeoJSON": ".geojson"}
            if path := dialogs.ask_to_save(self, "Save the whole objects", "whole.seg.nrrd", formats):
                result.objects.save(path, overwrite=True, inputs=result.source.scan.sources)
                self.bar.say(f"Saved {path.name}.")

    def _require(self) -> Completed:
        if self.result is None:
            raise InputError("There are no completed objects yet; press Complete.")
        return self.result

    def _examples(self) -> tuple[list[Any], list[str]]:
        self._earlier = [one for one in self._earlier if one.source.layer in self.viewer.layers]
        pairs = [
            (result.objects[object_id], name)
            for result in (*self._earlier, self._require())
            for object_id, name in sorted(result.examples.items())
            if object_id in result.objects.completed
        ]
        return [one for one, _ in pairs], [name for _, name in pairs]

    def _adopt(self, make: Callable[[Progress], Recogniser]) -> None:
        """Make a tree off the GUI thread, and recognise the present objects with it."""
        result = self.result

        def job(progress: Progress) -> tuple[Recogniser, Any, str]:
            recogniser = make(progress)
            table, complaint = _table(result.objects, recogniser) if result else (None, "")
            return recogniser, table, complaint

        def done(value: tuple[Recogniser, Any, str]) -> None:
            self.recogniser, table, complaint = value
            self.rules.native.setPlainText(self.recogniser.rules())
            if result is not None:
                self.result = replace(result, table=table)
                self._show_classes()
            self.bar.say(f"{self.recogniser.summary()}. {complaint}".strip())

        self.bar.run(job, done)

    def _show(self, result: Completed, layers: list[LayerData], complaint: str) -> None:
        last, self.result = self.result, result
        self._earlier = [one for one in self._earlier if not _same_place(one, result)]
        if last and not _same_place(last, result):
            self._earlier += [last] * bool(last.examples)
            for outputs in (self.outputs, self._shapes, self._names):
                outputs.release()  # the results of another layer or time point stay
            self.table.select(None)
        notes = self.outputs.show(layers)
        for layer in self.outputs.layers.values():
            if about(layer).get("role") == "parts":
                layer.contour, layer.opacity = 1, 1.0
        notes += self._shapes.show(shapes_layer(result.objects, result.source, self.table.selected))
        self.table.visible = True
        self._show_classes()
        self.bar.say(" ".join([f"{result.objects.summary()}.", complaint, *notes]).strip())

    def _show_classes(self) -> None:
        result = self._require()
        examples = {key: name for key, name in result.examples.items() if key in result.objects.completed}
        table = result.table.copy()
        if examples:
            table.insert(1, "example", [examples.get(object_id, "") for object_id in table["id"]])
        self.table.frame = table
        found = dict(zip(table["id"].tolist(), table["class"], strict=True)) if "class" in table else {}
        self._names.show(
            names_layer(result.objects, result.source, examples, "examples", above=True)
            + names_layer(result.objects, result.source, found, "classes", above=False)
        )
        if names := self._examples()[1]:
            self.counts.value = "Examples: " + ", ".join(f"{names.count(name)} {name}" for name in sorted(set(names)))

    def _choose(self, object_id: int) -> None:
        result = self._require()
        one = result.objects[object_id]
        self.table.select(object_id)
        self._shapes.show(shapes_layer(result.objects, result.source, object_id))
        hidden = f", hidden by {', '.join(map(str, one.hidden_by))}" if one.hidden_by else ""
        if not self.bar.busy:
            self.bar.say(f"Object {object_id}: {one.status}{hidden}.")

    def _on_row(self, object_id: int) -> None:
        result = self._require()
        self._choose(object_id)
        if result.source.layer in self.viewer.layers and result.source.layer.ndim == len(result.objects.shape) == 3:
            middle = result.source.layer.data_to_world(middle_of(result.objects, object_id))
            self.viewer.dims.set_point(range(self.viewer.dims.ndim - 3, self.viewer.dims.ndim), middle)

    def _on_click(self, position: tuple[float, ...]) -> None:
        """Choose the object under a click that does not paint."""
        result, layer = self.result, self.result.source.layer if self.result else None
        if result is None or layer is None or layer not in self.viewer.layers or not only_looking(self.viewer):
            return
        link, at = Link.between(layer, result.source), np.array([layer.world_to_data(position)])
        pixel = nearest(transformed(at[:, link.spatial], link.matrix))[0]
        if link.shows(at).all() and (object_id := result.objects.id_at(pixel)):
            self._choose(object_id)
            if self.by_click.value:
                self.label_chosen()


def _lies_on(labels: Labels, picture: Source) -> bool:
    matrix = Link.between(labels, picture).matrix
    return np.allclose(matrix, np.eye(len(matrix)), atol=1e-3)


def _same_place(a: Completed, b: Completed) -> bool:
    return (a.source.layer, a.source.time) == (b.source.layer, b.source.time)


def _table(objects: Completions, recogniser: Recogniser | None) -> tuple[Any, str]:
    """Return the objects' table, with classes if there is a tree that suits them, or else why it does not."""
    try:
        return recogniser.table(objects) if recogniser else objects.table(), ""
    except InputError as error:
        return objects.table(), f"Not recognised: {error}"
