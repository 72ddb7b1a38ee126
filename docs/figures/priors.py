"""Draw the pictures of docs/priors.md: python docs/figures/priors.py

They use `energy="paper"`, which has only intensities and outline, so that they show the priors alone.
"""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import napari_kconvex as kc

IMAGES = Path(__file__).parents[1] / "images"

rng = np.random.default_rng(0)
y, x = np.indices((160, 200))
frame = (y < 2) | (y > 157) | (x < 2) | (x > 197)


def segment(image, seeds, **settings):
    return kc.segment(image, seeds, frame, settings=kc.Settings(energy="paper", **settings))


def draw(image, results, name):
    figure = Figure(figsize=(2.6 * len(results), 2.4), layout="constrained")
    for axes, (title, result) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=-0.3, vmax=1.6)
        for part, colour in zip(result.parts, ["#ff9f1c", "#00b4ff", "#ff4fa3"], strict=False):
            axes.contour(result.mask(part.id), [0.5], colors=colour, linewidths=1.5)
            axes.plot(*part.seeds.T[::-1], ".", color=colour, markersize=3)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(drawn := io.BytesIO(), format="png")
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(IMAGES / name, optimize=True)


def four_priors():
    body = (np.hypot(y - 85, x - 65) < 45) & ~((abs(y - 85) < 5) & (x < 45))
    hook = (abs(np.hypot(y - 60, x - 145) - 32) < 6) & ((y > 60) | (x > 135))
    image = (body | hook | (abs(y - 85) < 6) & (abs(x - 115) < 12)) + rng.normal(0, 0.1, y.shape)
    click = (np.hypot(y - 85, x - 68) < 4).astype(int)
    priors = ("hedgehog", "star", "geodesic", "convex")
    draw(image, {prior: segment(image, click, prior=prior, theta=20) for prior in priors}, "priors-four.png")


def three_models():
    """After figure 2 of Isack et al. (2018). At theta 0 each part is a disc round its click."""
    discs = [(80, 68, 56), (52, 136, 32), (112, 132, 26)]
    truth = np.any([np.hypot(y - cy, x - cx) < radius for cy, cx, radius in discs], axis=0)
    image, clicks = truth + rng.normal(0, 0.1, y.shape), np.array(discs)[:, :2]
    results = {
        "k-regions": segment(image, clicks, theta=0, model="k-regions"),
        "k-disjoint, large disc first": segment(image, clicks, theta=0, model="k-disjoint"),
        "k-disjoint, large disc last": segment(image, clicks[::-1], theta=0, model="k-disjoint"),
        "k-convexity": segment(image, clicks, theta=0),
    }
    draw(image, results, "priors-discs.png")


four_priors()
three_models()
