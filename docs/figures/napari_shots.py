"""Take the screenshots of docs/napari.md and the README, from generated data, in a real viewer.

xvfb-run -s "-screen 0 1600x1000x24" python docs/figures/napari_shots.py
"""

import time
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication
from scipy import ndimage

from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.workflows.phantom import ct_phantom

IMAGES = Path(__file__).parents[1] / "images"


def opened(sample: str, widget_name: str) -> tuple[napari.Viewer, EditingWidget]:
    viewer = napari.Viewer()
    viewer.window.resize(1360, 860)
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


def liver() -> None:
    phantom = ct_phantom()
    viewer, widget = opened("phantom", "Segment object")
    widget.live.edit(lambda session: session.rename_object("liver"), solve=False)
    seeded = int(np.count_nonzero(phantom.seeds, axis=(1, 2)).argmax())
    viewer.dims.set_current_step(0, seeded)
    widget.run()
    widget.parts.fold.unfold()
    save(picture(widget), "napari-liver.jpg")

    widget.selection.select(3)
    widget.form.controls["theta"].number.value = 30
    widget.parts.prior.switch.value = True
    tip = np.argwhere(widget.session.result.mask(3)[seeded])[0]
    widget.parts.prior.point_at((seeded, *tip))
    save(picture(widget), "napari-prior.jpg")
    widget.parts.prior.switch.value = False
    widget.undo()
    widget.selection.clear()
    widget.parts.fold.unfold(False)
    settle(widget)

    corrected(widget, phantom.truth, seeded)

    widget.live.edit(lambda session: session.new_object("spleen", [[31, 116, 168]]))
    viewer.dims.ndisplay = 3
    settle(widget)
    image = viewer.layers["phantom"]
    image.depiction, image.visible = "plane", True
    image.plane.normal, image.plane.position = (1, 0, 0), (seeded - 3, 0, 0)
    viewer.scene.camera.set_view_direction((-1, -0.35, 0), up_direction=(0, -1, 0))
    viewer.fit_to_view()
    widget.view_fold.unfold()
    widget.files.fold.unfold()
    save(picture(widget), "napari-surface.jpg")
    widget.undo()
    settle(widget)
    viewer.close()


def corrected(widget: EditingWidget, truth: np.ndarray, index: int) -> None:
    """Take away one lobe's stroke, and mend what is then missed with two dabs."""
    widget.live.edit(lambda session: session.remove(3))
    before = picture(widget, canvas_only=True)
    widget.include()
    dabs = widget.viewer.layers.selection.active
    for _ in range(2):
        depth = ndimage.distance_transform_edt(truth[index] & ~widget.session.result.union[index])
        dabs.paint((index, *np.unravel_index(depth.argmax(), depth.shape)), dabs.selected_label)
        settle(widget)
    after = picture(widget, canvas_only=True)
    middle = slice(before.height // 6, -before.height // 6)
    save(Image.fromarray(np.hstack([before, after])[middle]), "napari-correction.jpg")
    for _ in range(3):
        widget.undo()


def cells() -> None:
    viewer, widget = opened("cells", "Cells")
    widget.run()
    settle(widget)
    widget.parts.fold.unfold()
    widget.selection.select(2)
    save(picture(widget), "napari-cells.jpg")
    viewer.close()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    liver()
    cells()
