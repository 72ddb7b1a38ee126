"""The histogram of an image with its fitted classes."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from napari_kconvex.models.mixture.histogram import tabulate
from napari_kconvex.models.mixture.mixture import Mixture
from napari_kconvex.models.mixture.model import ClassModel

_BARS = 128
_PANELS = 8
_POINTS_A_BAR = 8


def class_colours(count: int) -> list[str]:
    """Return a colour for each class, the same in the plot and in the viewer."""
    from matplotlib import colormaps

    shades = [colormaps["tab20"](i) for start in (0, 1) for i in range(start, 20, 2) if i // 2 != 7]
    return [to_hex(colour) for colour in (shades + [colormaps["tab20b"](i) for i in range(20)])[:count]]


def plot_classes(model: ClassModel, values: np.ndarray, counts: np.ndarray | None) -> Figure:
    """Return a figure with a panel for each of the first channels of `values`, each seen `counts` times."""
    names, colours = model.channel_names[:_PANELS], class_colours(len(model.density.weights))
    figure = Figure((6.4, 1.6 + 1.5 * len(names)), layout="constrained")
    for channel, axes in enumerate(figure.subplots(len(names), squeeze=False)[:, 0]):
        _draw(axes, model.density.marginal(channel), values[channel].astype(float), counts, colours)
        name = names[channel]
        axes.set_xlabel(f"CIELAB {name}" if model.space == "lab" else f"channel {name}" if name else "intensity")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 7), frameon=False, fontsize=8)
    return figure


def _draw(axes: Axes, density: Mixture, values: np.ndarray, counts: np.ndarray | None, colours: list[str]) -> None:
    """Bars and curves both show the share of the pixels in a bar, so a narrow class is as tall as its bar."""
    (axis,) = tabulate(values[:, None], 4 * _BARS, counts).axes
    step = axis.step * axis.unit or float(density.sigma.min())
    if (values == np.round(values)).all():
        step = max(1, round(step))  # a bar holds a whole number of levels, or the histogram would look like a comb
    width = step * max(1, math.ceil((axis.most - axis.least) / step / _BARS))
    bars = int((axis.most - axis.least + step / 2) / width) + 1
    edges = axis.least - step / 2 + width * np.arange(bars + 1)
    heights = np.bincount(((values - edges[0]) / width).clip(0, bars - 1).astype(int), counts, bars)
    axes.stairs(heights / heights.sum(), edges, fill=True, color="0.6", alpha=0.5, label="image")
    x = np.linspace(edges[0], edges[-1], _POINTS_A_BAR * max(bars, _BARS))
    curves = np.exp(density.log_components(x)) * density.weights[:, None] * width
    curves *= (density.low <= x) & (x <= density.high)
    for number, (curve, colour) in enumerate(zip(curves, colours, strict=True), 1):
        axes.plot(x, curve, color=colour, linewidth=1.3, label=f"class {number}")
    axes.plot(x, curves.sum(axis=0), color="0.45", linewidth=1, linestyle="--", label="mixture")
    # A root scale keeps small classes visible beside a tall background.
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)) * np.sign(y), lambda y: y * np.abs(y)))
    top = 1.3 * heights.max() / heights.sum()
    axes.set_yticks([float(f"{top * share:.1g}") for share in (0, 0.15, 0.65)])
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, top), ylabel="share of pixels")
    axes.spines[["top", "right"]].set_visible(False)
