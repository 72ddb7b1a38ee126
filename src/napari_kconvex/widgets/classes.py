"""The widget that finds intensity classes without seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox, Container, FloatSpinBox, LineEdit
from matplotlib.figure import Figure
from napari.layers import Labels, Shapes

from napari_kconvex.errors import InputError
from napari_kconvex.io.mixtures import write_plot
from napari_kconvex.models.mixture.laplace import MAX_R
from napari_kconvex.models.mixture.model import MAX_CLASSES, MAX_SMOOTHNESS
from napari_kconvex.progress import Progress, within
from napari_kconvex.results.class_plot import class_colours
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.figure_view import FigureView
from napari_kconvex.widgets.controls.forms import Fold, Text, add_scrolling, button, choice, column, layer_choice, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.proxies import unwrapped
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.editing.image_choice import image_list
from napari_kconvex.widgets.layers.image_source import Source, axes_of, source_of
from napari_kconvex.widgets.layers.outputs import OutputLayers, add_quietly
from napari_kconvex.widgets.layers.shapes import drawn_mask
from napari_kconvex.widgets.layers.styles import direct_colours, mark_style
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted
from napari_kconvex.workflows.classes.fit import LIGHT_SMOOTHNESS, fit_mixture
from napari_kconvex.workflows.classes.mixture import ImageMixture, Rule, load_mixture
from napari_kconvex.workflows.classes.seeds import class_background, class_seeds


@dataclass(frozen=True, eq=False)
class Classes:
    """What the widget shows: a mixture, and the labels that it gave one image."""

    source: Source
    mask: np.ndarray | None
    mixture: ImageMixture
    smoothness: float | None
    rule: Rule
    labels: np.ndarray


_ADVICE = "Choose an image and press Find classes to sort its pixels by intensity or colour."


class ClassesWidget(Container):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        self.viewer = viewer = unwrapped(napari_viewer)
        self.result: Classes | None = None
        self.outputs = OutputLayers(viewer)
        self.bar = JobBar(viewer)
        self.plot = FigureView(viewer)
        self.table = Table()
        self._running: tuple[Source, np.ndarray | None, Callable[[Progress], ImageMixture]] | None = None
        self._found = column(self.plot, self.table, *self._output_controls())
        super().__init__(labels=False)
        body = column(Text(_ADVICE), *self._fit_controls(), self.bar, self._found)
        body.native.layout().addStretch()
        add_scrolling(self, body)
        self.table.view.setMaximumHeight(150)
        self._found.visible = False
        self.image.changed.connect(self._on_image)
        self._on_image()
        for control in (self.automatic, self.smoothness, self.rule):
            control.changed.connect(self._on_labelling)
        for control in (self.probability, self.rebuilt):
            control.changed.connect(self._refresh)
        self.table.picked.connect(self._on_row)
        self.chosen.changed.connect(self._on_chosen)

    def _fit_controls(self) -> list[Any]:
        self.image = image_list(self.viewer, "A grey, colour or multichannel image, 2D or 3D.")
        self.mask = layer_choice(
            self.viewer,
            (Labels, Shapes),
            optional=True,
            accept=lambda layer: about(layer).get("role") != "classes",
            label="Mask",
            tooltip="Only the pixels that this layer marks are fitted and labelled.",
        )
        self.n_classes = choice(
            choices=[("automatic", 0), *((str(count), count) for count in range(1, MAX_CLASSES + 1))],
            label="Classes",
            tooltip="How many classes. Automatic takes as many as describe the image.",
        )
        self.regions = CheckBox(
            text="Large regions",
            tooltip="For photographs: merge the classes into a few regions, which erases small objects.",
        )
        self.automatic = CheckBox(value=True, text="automatic", tooltip="Choose the smoothness from the image.")
        self.smoothness = FloatSpinBox(
            value=LIGHT_SMOOTHNESS[2],
            min=0,
            max=MAX_SMOOTHNESS,
            step=1,
            enabled=False,
            tooltip="The cost of outline between classes. Higher removes more specks; 0 judges each pixel alone.",
        )
        self.smoothness.native.setKeyboardTracking(False)
        self.rule = choice(
            choices=["likelihood", "posterior"], label="Assign by", tooltip="The posterior favours common classes."
        )
        self.truncated = CheckBox(value=True, text="Truncate", tooltip="Confine the densities to the image's range.")
        self.start = choice(choices=["k-means", "hierarchical"], label="Start", tooltip="The clusters that EM refines.")
        self.r = choice(
            choices=[("automatic", -1), *((str(r), r) for r in range(MAX_R + 1))],
            label="Shape r",
            tooltip="0 is the peaked Laplace shape; higher is broader in the shoulders.",
        )
        self.axes = LineEdit(
            label="Axes", tooltip="A letter for each axis of the image: t for time, c for channels, and z, y, x."
        )
        self.run_button = button("Find classes", "Fit a mixture to the image, and label its pixels.", self.run)
        self.open_button = button("Open model…", "Label the image with a saved mixture.", self.open_model)
        smoothing = row(self.smoothness, self.automatic, label="Smoothness")
        return [
            column(self.image, self.mask, self.n_classes, smoothing, labels=True),
            self.regions,
            Fold("More", [self.rule, self.start, self.r, self.truncated, self.axes]),
            row(self.run_button, self.open_button),
        ]

    def _output_controls(self) -> list[Any]:
        self.chosen = choice(choices=self._class_choices, tooltip="The class that the controls here act on.")
        self.joined = choice(
            choices=["alone", "and darker", "and lighter"],
            tooltip="Which other classes join it in seeds or background, where objects span several.",
        )
        self.seeds_button = button("As seeds", "Add a layer with a seed in each piece of the class.", self.send_seeds)
        self.background_button = button("As background", "Add a layer that marks the class.", self.send_background)
        self.probability = CheckBox(text="Its probability", tooltip="Show each pixel's probability of this class.")
        self.rebuilt = CheckBox(text="Rebuilt image", tooltip="Show each pixel as the mean of its class.")
        self.apply_button = button("Apply", "Label the chosen image with this mixture, without a new fit.", self.apply)
        self.save_button = button("Save model…", "Write the mixture as JSON, for other images.", self.save_model)
        self.plot_button = button("Save plot…", "Write the histogram with the fitted classes.", self.save_plot)
        return [
            row(self.chosen, self.joined),
            row(self.seeds_button, self.background_button),
            row(self.probability, self.rebuilt),
            row(self.apply_button, self.save_button, self.plot_button),
        ]

    def run(self) -> None:
        """Fit a mixture to the chosen image, and show its classes."""
        options = {
            "n_classes": self.n_classes.value or None,
            "regions": self.regions.value,
            "r": None if self.r.value < 0 else self.r.value,
            "truncated": self.truncated.value,
            "start": self.start.value,
        }
        self._classify(lambda source, mask, progress: fit_mixture(source.scan, mask=mask, progress=progress, **options))

    def apply(self) -> None:
        """Label the chosen image, at the present time point, with the last mixture."""
        with self.bar.reporting():
            mixture = self._require().mixture
            self._classify(lambda *_: mixture)

    def open_model(self) -> None:
        if path := dialogs.ask_to_open(self, "Open a mixture", "Mixture", ".json"):
            self._classify(lambda *_: load_mixture(path))

    def save_model(self) -> None:
        with self.bar.reporting():
            result = self._require()
            if path := dialogs.ask_to_save(self, "Save the mixture", "mixture.json", {"Mixture": ".json"}):
                result.mixture.save(path, overwrite=True)
                self.bar.say(f"Saved {path.name}.")

    def save_plot(self) -> None:
        with self.bar.reporting():
            result = self._require()
            formats = {"PNG": ".png", "SVG": ".svg", "PDF": ".pdf"}
            if path := dialogs.ask_to_save(self, "Save the plot", "classes.png", formats):
                scan = result.source.scan
                write_plot(result.mixture.plot(scan, mask=result.mask), path, overwrite=True, inputs=scan.sources)
                self.bar.say(f"Saved {path.name}.")

    def send_seeds(self) -> None:
        self._send("seeds", class_seeds)

    def send_background(self) -> None:
        self._send("background", class_background)

    def _class_choices(self, _: Any) -> list[tuple[str, int]]:
        count = self.result.mixture.n_classes if self.result else 1
        return [(f"class {number}", number) for number in range(1, count + 1)]

    def _require(self) -> Classes:
        if self.result is None:
            raise InputError("There are no classes yet; press Find classes.")
        return self.result

    def _classify(self, mixture_for: Callable[[Source, np.ndarray | None, Progress], ImageMixture]) -> None:
        """Label the chosen image with the mixture that `mixture_for` makes off the GUI thread."""
        with self.bar.reporting():
            source = source_of(self.image.value, self.viewer, axes=self.axes.value.strip())
            mask = None if self.mask.value is None else drawn_mask(self.mask.value, source)
            self._start(source, mask, lambda progress: mixture_for(source, mask, progress))

    def _start(self, source: Source, mask: np.ndarray | None, mixture_for: Callable[[Progress], ImageMixture]) -> None:
        smoothness, rule = None if self.automatic.value else self.smoothness.value, self.rule.value
        last, chosen = self.result, self.chosen.value
        extras = {"probability": self.probability.value, "rebuilt": self.rebuilt.value}

        def job(progress: Progress) -> tuple[Any, ...]:
            mixture = mixture_for(within(progress, 0, 0.2))
            same = last is not None and last.mixture is mixture and last.source is source
            if last is not None and same and (last.smoothness, last.rule) == (smoothness, rule):
                result = last
            else:
                labels = mixture.predict(
                    source.scan, smoothness, mask=mask, rule=rule, progress=within(progress, 0.2, 1)
                )
                result = Classes(source, mask, mixture, smoothness, rule, labels)
            layers = _layers(result, chosen if chosen <= mixture.n_classes else 1, progress, **extras)
            figure = None if same else mixture.plot(source.scan, mask=mask)
            table = mixture.table(result.labels, source.scan.geometry)
            return result, layers, figure, table, mixture.summary(result.labels, smoothness)

        self._running = source, mask, mixture_for
        self.bar.run(job, lambda value: self._show(*value), layers=[source.layer])

    def _show(self, result: Classes, layers: list[LayerData], figure: Any, table: Any, summary: str) -> None:
        last, self.result, self._running = self.result, result, None
        if last and (last.source.layer, last.source.time) != (result.source.layer, result.source.time):
            self.outputs.release()  # the classes of another image or time point stay
        notes = self.outputs.show(layers)
        self._found.visible = True
        if figure is not None:
            self.plot.show_figure(_numbered(figure), 70 + 55 * len(figure.axes))
        self.table.frame = table
        with self.chosen.changed.blocked():
            self.chosen.reset_choices()
        self.table.select(self.chosen.value)
        if result.smoothness is None:
            with self.smoothness.changed.blocked():
                self.smoothness.value = result.mixture.smoothness
        self.bar.say(" ".join([summary, *notes]))

    def _refresh(self) -> None:
        """Bring the running job, or else the last result, up to date with the controls."""
        result = self.result
        if self.bar.busy and self._running:
            self._start(*self._running)
        elif result is not None and result.source.layer in self.viewer.layers:
            self._start(result.source, result.mask, lambda _: result.mixture)

    def _send(self, role: str, marks: Callable[[np.ndarray, range, tuple[float, ...]], np.ndarray]) -> None:
        with self.bar.reporting():
            result, number = self._require(), self.chosen.value
            first = 1 if self.joined.value == "and darker" else number
            last = result.mixture.n_classes if self.joined.value == "and lighter" else number
            title = f"class {number}" if first == last else f"classes {first} to {last}"
            source, shown = result.source, self.outputs.layers.get("classes")
            # What the user has corrected on the layer counts.
            labels = result.labels if shown is None else np.array(shown.data[_first_channel(shown, source)])

            def add(data: np.ndarray) -> None:
                style = mark_style(role, "labels", data.shape)
                data, meta, kind = source.layer_data(data, "labels", f"{source.name} {title} {role}", **style)
                meta = noted(meta, role=role, scan=about(source.layer).get("scan"))
                layer = add_quietly(self.viewer, (np.array(data), meta, kind))
                self.bar.say(f"Choose layer '{layer.name}' as {role.title()} in Segment object or Cells.")

            def job(_: Progress) -> np.ndarray:
                found = marks(labels.reshape(source.scan.shape), range(first, last + 1), source.scan.spacing)
                return found.view(np.uint8) if found.dtype == bool else found

            self._running = None
            self.bar.run(job, add)

    def _on_image(self) -> None:
        self.axes.value = "" if self.image.value is None else axes_of(self.image.value)

    def _on_labelling(self) -> None:
        self.smoothness.enabled = not self.automatic.value
        self._refresh()

    def _on_row(self, number: int) -> None:
        self.chosen.value = number

    def _on_chosen(self) -> None:
        self.table.select(self.chosen.value)
        if (layer := self.outputs.layers.get("classes")) is not None:
            layer.selected_label = self.chosen.value
        if self.probability.value:
            self._refresh()


def _numbered(figure: Figure) -> Figure:
    """Put a number on each curve in place of the legend, which has no room."""
    figure.legends.clear()
    first = figure.axes[0]
    for number, line in enumerate(first.lines[:-1], 1):
        x, y = np.asarray(line.get_data())
        top = x[y.argmax()], min(y.max(), 0.7 * first.get_ylim()[1])
        first.annotate(str(number), top, (0, 3), textcoords="offset points", color=line.get_color(), fontsize=8)
    return figure


def _first_channel(layer: Labels, source: Source) -> tuple[slice, ...]:
    """Return the index that drops the copies of a result layer along the image's channel axis."""
    return tuple(slice(1 if letter == "c" else None) for letter in source.axes[-layer.ndim :])


def _layers(result: Classes, chosen: int, progress: Progress, *, probability: bool, rebuilt: bool) -> list[LayerData]:
    source, mixture, scan = result.source, result.mixture, result.source.scan

    def layer(key: str, data: np.ndarray, kind: str, name: str, **meta: Any) -> LayerData:
        data, meta, kind = source.layer_data(data, kind, f"{source.name} {name}", **meta)
        return data, noted(meta, role="classes", key=key), kind

    colours = direct_colours(dict(enumerate(class_colours(mixture.n_classes), 1)))
    layers = [layer("classes", result.labels.copy(), "labels", "classes", colormap=colours, opacity=0.5)]
    if rebuilt:
        image = mixture.rebuild(scan, result.labels, keep_type=True)
        if scan.channel_axis is None or source.layer.rgb:
            layers.append(layer("rebuilt", image, "image", "rebuilt", rgb=source.layer.rgb))
        else:
            for number, plane in enumerate(np.moveaxis(image, scan.channel_axis, 0), 1):
                layers.append(layer(f"rebuilt {number}", plane, "image", f"rebuilt channel {number}", rgb=False))
    if probability:
        data = mixture.probabilities(scan, chosen, mask=result.mask, progress=within(progress, 1, 1))
        look = {"rgb": False, "colormap": "magma", "contrast_limits": (0, 1)}
        layers.append(layer("probability", data, "image", f"probability of class {chosen}", **look))
    return layers
