"""Time live editing in a real viewer: from an edit to the updated layers, stalls of the window, and Cancel.

    python benchmarks/widgets.py --data FOLDER [--only cells btcv0002 ircad17]

FOLDER holds `liver` (NAME_image, NAME_seeds, NAME_background and NAME_truth .nii.gz). The cells are generated.
Without a display it starts Xvfb, whose drawing runs on the same cores; so each case also gives, as a baseline, how
long the window stalls for napari alone.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QEventLoop, QTimer
from report import run, show
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.widgets.cells import CellsWidget
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.objects import ObjectWidget
from napari_kconvex.workflows.phantom import cell_phantom

STALL, TOOL, CANCEL = 0.1, 0.2, 0.5
DAB_MM = 3


def show_time(what: str, seconds: float, limit: float, baseline: str = "") -> None:
    show(what, f"{seconds:.3f} s", f"under {limit} s", bool(seconds < limit), baseline)


class Stopwatch:
    """Makes edits inside Qt's event loop, while a timer notes how long the loop goes without a turn."""

    def __init__(self, widget: EditingWidget) -> None:
        self.widget = widget
        self.times: dict[str, list[float]] = defaultdict(list)
        self.stalls: dict[str, list[float]] = defaultdict(list)
        widget.live.shown.connect(self._on_shown)
        self.wait()

    def _on_shown(self) -> None:
        self._shown = time.perf_counter()

    def wait(self, action: Callable[[], object] = lambda: None, linger: float = 0.1) -> float:
        """Act, go on until the widget has been idle for `linger` seconds, and return the longest stall."""
        loop, timer = QEventLoop(), QTimer()
        beats = [time.perf_counter()]
        busy_at = beats[0]

        def beat() -> None:
            nonlocal busy_at
            beats.append(time.perf_counter())
            if self.widget.busy:
                busy_at = beats[-1]
            elif beats[-1] - busy_at >= linger:
                loop.quit()

        timer.timeout.connect(beat)
        timer.start(2)
        action()
        self.widget.live.flush()
        loop.exec()
        timer.stop()
        return float(np.diff(beats).max())

    def prepare(self, action: Callable[[], object]) -> None:
        self.stalls["tool"].append(self.wait(action))

    def time(self, kind: str, edit: Callable[[], object]) -> None:
        layers, start = {layer.unique_id for layer in self.widget.viewer.layers}, time.perf_counter()
        stall = self.wait(edit)
        if self.widget.bar.failed or self._shown < start:
            sys.exit(f"The edit '{kind}' gave no new result. {self.widget.bar.text}")
        self.times[kind].append(self._shown - start)
        same_layers = layers == {layer.unique_id for layer in self.widget.viewer.layers}
        self.stalls["same" if same_layers else "other"].append(stall)

    def report(self, target: float) -> None:
        viewer = self.widget.viewer
        show("first solve, from Run to filled layers", f"{self.times.pop('first')[0]:.3f} s")
        for kind, times in self.times.items():
            show_time(f"{kind}, median of {len(times)}", np.median(times), target)
        show_time("edit to updated layers, median of all", np.median(np.concatenate(list(self.times.values()))), target)
        redraw = f"napari redraws the canvas: {self.wait(viewer.layers[0].refresh):.3f} s"
        show_time("longest stall, edits that keep the layers", max(self.stalls["same"]), STALL, redraw)
        show("edits that add or remove a layer", len(self.stalls["other"]))
        if self.stalls["other"]:
            show_time("longest stall, those edits", max(self.stalls["other"]), STALL)
        blank = np.zeros(self.widget.session.scan.shape, np.uint8)
        adding = f"napari adds one Labels layer: {self.wait(lambda: viewer.add_labels(blank, **self._place())):.3f} s"
        show_time("longest stall, choosing seeds or a tool (no solve)", max(self.stalls["tool"]), TOOL, adding)
        cancel = max(map(self._cancel, (0.02, 0.05, 0.1, 0.2, 0.4)))
        show_time("Cancel until the solver stops, longest of 5", cancel, CANCEL)

    def _place(self) -> dict:
        return self.widget.live.require().source.place

    def _cancel(self, after: float) -> float:
        """Cancel a solve of everything; a job that is queued behind it tells when its thread is free."""
        bar, moments = self.widget.bar, []

        def cancel() -> None:
            moments.append(time.perf_counter())
            bar.cancel_button.native.click()
            bar.run(lambda progress: time.perf_counter(), moments.append)

        def start() -> None:
            self.widget.live.edit(lambda session: session.update(settings={"smoothness": 1 + after}))
            QTimer.singleShot(round(1000 * after), cancel)

        self.wait(start, linger=after + 0.1)
        return moments[1] - moments[0]


def edit_cells(viewer: napari.Viewer, widget: CellsWidget) -> Stopwatch:
    phantom = cell_phantom(n_cells=200, shape=(1100, 1100))
    viewer.add_image(phantom.scan.data)
    watch = Stopwatch(widget)
    watch.prepare(widget.new_part)
    points = widget.marks.seeds.value
    widget.automatic.value = False
    watch.wait(lambda: points.add(phantom.clicks))
    watch.time("first", widget.run)
    widget.automatic.value = True
    watch.wait()
    for _ in range(10):
        spot = points.data[0].copy()
        watch.time("delete a point", lambda: points.remove([0]))
        watch.time("add a point", lambda spot=spot: points.add(spot))
        moved = np.concatenate([points.data[:-1], [spot + 3]])
        watch.time("move a point", lambda moved=moved: setattr(points, "data", moved))
    return watch


def edit_liver(viewer: napari.Viewer, widget: ObjectWidget, folder: Path, case: str) -> Stopwatch:
    scan, seeds, background, truth = (
        kc.read(folder / f"{case}_{kind}.nii.gz") for kind in ("image", "seeds", "background", "truth")
    )
    viewer.add_layer(Layer.create(*scan_layers(scan, case)[0]))
    place = widget.live.require().source.place
    strokes, loops = (viewer.add_labels(marks.data.astype(np.uint8), **place) for marks in (seeds, background))
    watch = Stopwatch(widget)
    watch.prepare(lambda: setattr(widget.marks.seeds, "value", strokes))
    watch.prepare(lambda: setattr(widget.marks.background, "value", loops))
    watch.time("first", widget.run)

    def dab(kind: str, tool: Callable[[], None], spot: tuple[int, ...]) -> None:
        watch.prepare(tool)
        layer = viewer.layers.selection.active
        layer.brush_size = round(2 * DAB_MM / scan.spacing[-1])
        watch.wait(lambda: viewer.dims.set_current_step(0, spot[0]))
        watch.time(kind, lambda: layer.paint(spot, layer.selected_label))

    def more_seed() -> None:
        widget.new_part()
        widget.marks.seeds.value.selected_label = 1

    def turn(kind: str, theta: int) -> None:
        watch.time(kind, lambda: setattr(widget.form.controls["theta"].number, "value", theta))

    for spot in np.argwhere(seeds.data == 1)[[0, -1]]:
        dab("extend a seed", more_seed, tuple(spot))
    for spot in np.argwhere(background.data)[[0, -1]]:
        dab("extend the background", widget.draw_background, tuple(spot))
    for theta in (35, 55):
        turn("change theta", theta)
    inside = truth.data > 0
    for _ in range(4):
        dab("include a dab", widget.include, deepest(inside & ~widget.session.result.union))
        dab("exclude a dab", widget.exclude, deepest(widget.session.result.union & ~inside))
    for theta in (45, 65):
        turn("change theta after 8 dabs", theta)
    here = viewer.dims.current_step[0]
    steps = [watch.wait(lambda z=z: viewer.dims.set_current_step(0, z)) for z in range(here - 5, here + 5)]
    show_time("scroll a slice, with three planes: median stall", np.median(steps), STALL)
    return watch


def deepest(error: np.ndarray) -> tuple[int, ...]:
    """Return the pixel deepest inside the error, in the slice with the most of it."""
    index = int(error.sum(axis=(1, 2)).argmax())
    return index, *np.unravel_index(ndimage.distance_transform_edt(error[index]).argmax(), error.shape[1:])


@contextmanager
def docked(title: str, kind: type[EditingWidget]) -> Iterator[tuple[napari.Viewer, Any]]:
    print(title)
    viewer = napari.Viewer()
    viewer.window.resize(1200, 800)
    viewer.window.add_dock_widget(widget := kind(viewer))
    yield viewer, widget
    viewer.close()


def cells(data: Path) -> None:
    with docked("200 generated cells", CellsWidget) as window:
        edit_cells(*window).report(0.1)


def btcv0002(data: Path) -> None:
    with docked("btcv0002", ObjectWidget) as window:
        edit_liver(*window, data / "liver", "btcv0002").report(0.5)


def ircad17(data: Path) -> None:
    with docked("ircad17", ObjectWidget) as window:
        edit_liver(*window, data / "liver", "ircad17").report(0.5)


if __name__ == "__main__":
    with ExitStack() as stack:
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            from pyvirtualdisplay import Display

            stack.enter_context(Display(size=(1600, 1000)))
        run(__doc__, cells, btcv0002, ircad17)
