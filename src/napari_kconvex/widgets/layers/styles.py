"""The colours of the plugin's layers."""

from typing import Any

import numpy as np
from napari.utils.color import ColorValue
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_kconvex.results.colours import colour_of
from napari_kconvex.results.segmentation import Part
from napari_kconvex.widgets.layers.arrangement import Content
from napari_kconvex.widgets.layers.transforms import Meta

_CYCLE = 254
_OBJECTS = ("#ff9d2e", "#35c4f0", "#8ee04e", "#f06fd0", "#f5e642", "#a58bff")


def object_colour(index: int) -> str:
    return _OBJECTS[index % len(_OBJECTS)]


def part_colours() -> CyclicLabelColormap:
    """Return the colours that ids have in files. Many of napari's own are too dark for outlines."""
    # The hue's step is so near 55/144 of the circle that the colours recur after 144 ids.
    parts = (Part(part_id, (), np.empty(0), np.empty(0), "") for part_id in range(1, 145))
    return CyclicLabelColormap(colors=np.array([(0, 0, 0, 0), *((*colour_of(part), 1) for part in parts)]))


def direct_colours(colours: dict[int, Any], others: str = "white") -> CyclicLabelColormap | DirectLabelColormap:
    """Return a map that gives some labels their own colours.

    It is cyclic if it can be: for a direct map, napari compiles a kernel on the GUI thread, which freezes the window.
    """
    if max(colours, default=0) > _CYCLE:
        fallback: dict[int | None, Any] = {0: "transparent", None: others}
        return DirectLabelColormap(color_dict=fallback | colours)
    table = np.tile(ColorValue(others), (_CYCLE + 1, 1))
    for label, colour in {**colours, 0: "transparent"}.items():
        table[label] = ColorValue(colour)
    return CyclicLabelColormap(colors=table)


def result_style(content: Content | None) -> Meta:
    """Return the look of a layer of parts, or for None of a union."""
    if content is None:
        colours = direct_colours({number: object_colour(number - 1) for number in range(1, _CYCLE + 1)})
        return {"opacity": 0.2, "colormap": colours}
    parts = [part for part, _ in content.values()]
    chosen = any(part.colour for part in parts)
    return {
        "opacity": 0.5,
        "colormap": direct_colours({p.id: colour_of(p) for p in parts}) if chosen else part_colours(),
    }


def mark_style(role: str, kind: str, shape: tuple[int, ...]) -> Meta:
    """Return the look of a layer of seeds, background or corrections on an image of `shape`."""
    if kind == "points":
        return {"size": min(max(3, min(shape[-2:]) / 70), 12), "face_color": "white", "border_color": "black"}
    if role == "seeds":
        return {"opacity": 1, "colormap": part_colours()}
    if role == "background":
        return {"opacity": 1, "colormap": direct_colours({}, "#3f8cff")}
    # Odd labels exclude and even ones include.
    return {"opacity": 1, "colormap": CyclicLabelColormap(colors=["transparent", "#ff4040", "#40ff60"])}
