"""Draw the pictures of docs/completion.md, and the tableware of docs/validation.md.

python docs/figures/completion.py    (needs a screen, or xvfb-run)
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import napari_kconvex as kc
from napari_kconvex.imageops import boxes

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from photographs import coffee_objects, coin_labels
from tableware import KINDS, disc_over, draw

IMAGES = Path(__file__).parents[1] / "images"


def panels(rows, columns, size):
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for axes in grid.flat:
        axes.axis("off")
    return figure, grid


def save(figure, name):
    figure.savefig(IMAGES / name, dpi=90, pil_kwargs={"quality": 85})


def covered_coins():
    """Return what is seen of the coins under some bars, the bars, and the picture."""
    labels = coin_labels()
    y, x = np.indices(labels.shape)
    bars = (np.abs((x + 0.35 * y) % 128 - 70) < 13) | (np.abs(y - 0.1 * x - 180) < 7)
    return labels * ~bars, bars, np.where(bars, np.uint8(20), data.coins())


def photographs():
    figure, grid = panels(2, 3, (11, 5.9))
    labels, bars, covered = covered_coins()
    rows = [(covered, kc.complete_labels(labels, bars, covered).image, data.coins())]
    coffee, mouth = data.coffee(), coffee_objects()["cup's rim"]
    y, x = np.indices(mouth.shape)
    disc = np.hypot(y - 150, x - 450) < 140
    covered = np.where(disc[..., None], np.uint8([40, 60, 90]), coffee)
    rows.append((covered, kc.complete(mouth & ~disc, disc, covered).image, coffee))
    for row, pictures in zip(grid, rows, strict=True):
        for axes, picture in zip(row, pictures, strict=True):
            axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
    for axes, title in zip(grid[0], ("covered", "rebuilt", "original"), strict=True):
        axes.set_title(title)
    save(figure, "completion-photographs.jpg")


def tableware():
    figure, grid = panels(2, 8, (11, 3.2))
    rng = np.random.default_rng(0)
    for (above, below), kind in zip(grid.T, np.repeat(KINDS, 2), strict=True):
        mask, picture = draw(kind, rng)
        cover = disc_over(mask, 0.6, rng)
        covered = np.where(cover, 0.15, picture)
        whole = kc.complete(mask & ~cover, cover, covered)
        box = boxes.grown(boxes.around_mask(mask | whole.mask), 6, mask.shape)
        above.imshow(covered[box], cmap="gray", vmin=0, vmax=1)
        below.imshow(whole.image[box], cmap="gray", vmin=0, vmax=1)
        below.contour(mask[box], [0.5], colors="orange", linewidths=0.8)
        below.set_title(whole.status, size=9)
    save(figure, "completion-tableware.jpg")


def widget():
    import napari
    from qtpy.QtWidgets import QApplication

    from napari_kconvex.widgets.complete import CompleteWidget

    def finish():
        while dock.bar.busy:
            QApplication.processEvents()
            time.sleep(0.01)
        QApplication.processEvents()

    viewer, (labels, bars, covered) = napari.Viewer(), covered_coins()
    viewer.window.resize(1300, 800)
    viewer.add_image(covered, name="picture")
    viewer.add_labels(bars.astype(np.uint8), name="bars", visible=False)
    viewer.add_labels(labels, name="coins", visible=False)
    dock = CompleteWidget(viewer)
    viewer.window.add_dock_widget(dock, name="Complete shapes")
    dock.image.value, dock.occluder.value, dock.objects.value = viewer.layers
    dock.run()
    finish()
    dock.recognition.unfold()
    ids = dock.table.frame.sort_values("area")["id"].tolist()
    for name, chosen in (("small", ids[1:12:4]), ("large", ids[-6::2])):
        dock.class_name.value = name
        for object_id in chosen:
            dock.table.select(object_id)
            dock.label_chosen()
    dock.use_size.value = True
    dock.train()
    finish()
    viewer.reset_view()
    picture = viewer.window.screenshot(canvas_only=False, flash=False)
    plt.imsave(IMAGES / "completion-widget.jpg", picture[..., :3], pil_kwargs={"quality": 80})
    viewer.close()


if __name__ == "__main__":
    widget()
    photographs()
    tableware()
