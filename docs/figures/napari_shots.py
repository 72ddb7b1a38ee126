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

from napari_kconvex.widgets.editing import EditingWidget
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


def shoot(widget: EditingWidget, name: str, *, canvas_only: bool = False) -> None:
    settle(widget)
    widget.display.relight()
    picture = Image.fromarray(widget.viewer.screenshot(canvas_only=canvas_only, flash=False)).convert("RGB")
    if name.endswith(".png"):
        picture.crop(picture.getbbox()).quantize(255).save(IMAGES / name, optimize=True)
    else:
        picture.save(IMAGES / name, quality=82, subsampling=0, optimize=True)


def liver() -> None:
    phantom = ct_phantom()
    viewer, widget = opened("phantom", "Segment object")
    widget.live.edit(lambda session: session.rename_object("liver"), solve=False)
    seeded = int(np.count_nonzero(phantom.seeds, axis=(1, 2)).argmax())
    viewer.dims.set_current_step(0, seeded)
    widget.run()
    widget.parts.fold.unfold()
    shoot(widget, "napari-liver.jpg")

    widget.selection.select(3)
    widget.form.controls["theta"].number.value = 30
    widget.parts.prior.switch.value = True
    tip = np.argwhere(widget.session.result.mask(3)[seeded])[0]
    widget.parts.prior.point_at((seeded, *tip))
    shoot(widget, "napari-prior.jpg")
    widget.parts.prior.switch.value = False
    widget.undo()
    widget.selection.clear()
    widget.parts.fold.unfold(False)
    settle(widget)

    for _ in range(3):
        error = widget.session.result.union ^ phantom.truth
        depth = ndimage.distance_transform_edt(error, phantom.scan.spacing)
        spot = np.unravel_index(depth.argmax(), depth.shape)
        widget.include() if phantom.truth[spot] else widget.exclude()
        viewer.dims.set_current_step(0, spot[0])
        dabs = viewer.layers.selection.active
        dabs.paint(spot, dabs.selected_label)
        settle(widget)
    shoot(widget, "napari-correction.jpg")

    viewer.dims.ndisplay = 3
    settle(widget)
    viewer.scene.camera.set_view_direction((-0.3, 1, 0.35), up_direction=(1, 0, 0))
    viewer.fit_to_view()
    viewer.scene.camera.zoom *= 1.3
    widget.view_fold.unfold()
    widget.files.fold.unfold()
    shoot(widget, "napari-surface.jpg")
    image = viewer.layers["phantom"]
    image.depiction, image.visible = "plane", True
    image.plane.normal, image.plane.position = (1, 0, 0), (seeded - 6, 0, 0)
    viewer.scene.camera.set_view_direction((-0.75, 1, 0.2), up_direction=(1, 0, 0))
    viewer.fit_to_view()
    shoot(widget, "phantom-3d.png", canvas_only=True)
    viewer.close()


def cells() -> None:
    viewer, widget = opened("cells", "Cells")
    widget.run()
    settle(widget)
    widget.parts.fold.unfold()
    widget.selection.select(2)
    shoot(widget, "napari-cells.jpg")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    liver()
    cells()
