"""Take the screenshot of docs/classes.md, from a scikit-image sample, in a real viewer.

xvfb-run -s "-screen 0 1600x1000x24" python docs/figures/classes_shot.py
"""

import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication
from skimage import data

viewer = napari.Viewer()
viewer.window.resize(1200, 860)
viewer.add_image(data.immunohistochemistry(), name="stain")
widget = viewer.window.add_plugin_dock_widget("napari-kconvex", "Intensity classes")[1]
widget.n_classes.value = 3
widget.run()
for _ in range(20):
    QApplication.processEvents()
    while widget.bar.busy:
        time.sleep(0.01)
        QApplication.processEvents()
if widget.bar.failed:
    raise RuntimeError(widget.bar.text)
viewer.reset_view()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.save(Path(__file__).parents[1] / "images" / "classes-widget.jpg", quality=75, optimize=True)
viewer.close()
