"""Draw docs/images/cells.jpg: python docs/figures/cells.py --data FOLDER"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from skimage.io import imread
from skimage.measure import find_contours

import napari_kconvex as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True)
data = parser.parse_args().data

nuclei, blood = imread(data / "nuclei2d/3441821ebe_image.png"), imread(data / "blood/chula264_image.jpg")
clicks = np.loadtxt(data / "nuclei2d/3441821ebe_points.csv", delimiter=",", skiprows=1)[:, 1:]
figure = Figure((9, 4.5))
for left, image, seeds in ((0, nuclei, clicks), (0.505, blood, None)):
    axes = figure.add_axes((left, 0, 0.495, 1))
    axes.imshow(image, cmap="gray", vmax=np.percentile(image, 99.5))
    result = kc.segment_cells(image, seeds)
    for part in result.parts:
        for line in find_contours(np.pad(part.patch, 1), 0.5):
            y, x = (line + [side.start - 1 for side in part.box]).T
            axes.plot(x, y, color=f"C{part.id % 7}", linewidth=1.2)
    axes.set(xlim=(0, 359), ylim=(359, 0))
    axes.set_axis_off()
figure.savefig(Path(__file__).parents[1] / "images" / "cells.jpg", dpi=110)
