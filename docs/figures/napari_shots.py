"""Take the screenshots of the manual, from generated data, in a real viewer.

xvfb-run -s "-screen 0 1600x1000x24" python docs/figures/napari_shots.py
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import napari
import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.workflows.phantom import ct_phantom

IMAGES = Path(__file__).parents[1] / "images"


def opened(sample: str, widget_name: str) -> tuple[napari.Viewer, EditingWidget]:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    viewer.open_sample("napari-kconvex", sample)
    widget = viewer.window.add_plugin_dock_widget("napari-kconvex", widget_name)[1]
    settle(widget)
    viewer.reset_view()
    return viewer, widget


def settle(widget: EditingWidget) -> None:
    for _ in range(10):
        QApplication.processEvents()
        while widget.busy:
            time.sleep(0.01)
            QApplication.processEvents()
    if widget.bar.failed:
        raise RuntimeError(widget.bar.text)


def picture(widget: EditingWidget, *, canvas_only: bool = False) -> Image.Image:
    settle(widget)
    widget.display.relight()
    return Image.fromarray(widget.viewer.screenshot(canvas_only=canvas_only, flash=False)).convert("RGB")


def save(shot: Image.Image, name: str) -> None:
    shot.save(IMAGES / name, quality=80, subsampling=0, optimize=True)


def prior() -> None:
    viewer, widget = opened("phantom", "Segment object")
    seeded = int(np.count_nonzero(ct_phantom().seeds, axis=(1, 2)).argmax())
    viewer.dims.set_current_step(0, seeded)
    widget.form.controls["theta"].number.value = 30
    widget.run()
    settle(widget)
    widget.selection.select(3)
    widget.parts.prior.switch.value = True
    widget.parts.prior.point_at((seeded, *np.argwhere(widget.session.result.mask(3)[seeded])[0]))
    save(picture(widget, canvas_only=True), "napari-prior.jpg")
    viewer.close()


def case() -> None:
    phantom = ct_phantom(lesions=True)
    viewer, widget = opened("lesions", "Segment object")
    widget.live.edit(lambda session: (session.rename_object("liver"), session.update(phantom.seeds)))
    for name in ("tumour 1", "tumour 2", "spleen"):
        settle(widget)
        truth, box = phantom.objects[name], np.zeros(phantom.scan.shape, bool)
        index = truth.sum(axis=(1, 2)).argmax()
        box[index][ndimage.find_objects(ndimage.binary_dilation(truth[index]).astype(int))[0]] = True
        widget.live.edit(lambda session, name=name, box=box: session.new_object(name, around=box))
    settle(widget)
    viewer.dims.ndisplay = 3
    viewer.scene.camera.set_view_direction((-0.3, 1, 0), up_direction=(1, 0, 0))
    settle(widget)
    viewer.fit_to_view()
    save(picture(widget, canvas_only=True), "napari-surface.jpg")
    viewer.dims.ndisplay = 2
    widget.live.edit(lambda session: (session.open_object("liver"), session.cut([[(28, 20, 80), (28, 150, 90)]])))
    widget.planes.go_to(np.argwhere(phantom.objects["tumour 1"]).mean(axis=0).round().astype(int))
    viewer.reset_view()
    save(picture(widget), "napari-case.jpg")
    viewer.close()


def cells() -> None:
    viewer, widget = opened("cells", "Cells")
    widget.run()
    settle(widget)
    widget.parts.fold.unfold()
    widget.selection.select(2)
    save(picture(widget), "napari-cells.jpg")
    viewer.close()


def study() -> None:
    viewer, widget = opened("cells", "Cells")
    with TemporaryDirectory() as folder:
        for well in range(5):
            scan = kc.cell_phantom(well, 24 if well else 14).scan
            kc.write_array(scan.data, scan.geometry, Path(folder, f"well {well + 1}.tif"))
        out = Path(folder, "out")
        kc.run_batch(kc.find_cases(Path(folder)), out, kc.Recipe(filters={"area_um2": (330, None)}))
        with patch.multiple(dialogs, ask_for_folder=lambda *_: out, confirm=lambda *_: True):
            widget.study.review_button.native.click()
            settle(widget)
        widget.filters.fold.unfold()
        widget.study.fold.unfold()
        viewer.window.resize(1360, 980)
        save(picture(widget), "study.jpg")
    viewer.close()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    case()
    prior()
    cells()
    study()
