"""The colours of the plugin's layers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from napari.utils.color import ColorValue
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_kconvex.results.colours import colour_of
from napari_kconvex.results.segmentation import Part
from napari_kconvex.widgets.layers.arrangement import Content
from napari_kconvex.widgets.layers.transforms import Meta

_CYCLE = 254
_PIXELS_A_WIDTH = 250


class Look(NamedTuple):
    """Which object's parts are shown, and the colour of each object by name: None if it is hidden."""

    current: str
    colours: Mapping[str, Sequence[float] | None]


def part_colours() -> CyclicLabelColormap:
    """Return the colours that ids have in files. Many of napari's own are too dark for outlines."""
    # The hue's step is so near 55/144 of the circle that the colours recur after 144 ids.
    parts = (Part(part_id, (), np.empty(0), np.empty(0), "") for part_id in range(1, 145))
    return CyclicLabelColormap(colors=np.array([(0, 0, 0, 0), *((*colour_of(part), 1) for part in parts)]))


def direct_colours(colours: dict[int, Any], others: Any = "white") -> CyclicLabelColormap | DirectLabelColormap:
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


def union_colours(names: Sequence[str], look: Look) -> dict[int | None, Any]:
    """Return the colours of a union of objects. The next free number paints the current one."""
    return {number: look.colours.get(name) or "transparent" for number, name in enumerate([*names, look.current], 1)}


def content_colours(content: Content, look: Look | None) -> dict[int | None, Any]:
    """Return the colours of a layer of parts, with that of all other ids under None. Empty for the usual ones."""
    if look is not None:
        return {None: look.colours[look.current] or "transparent"}
    parts = [part for part, _ in content.values()]
    return {part.id: colour_of(part) for part in parts} if any(part.colour for part in parts) else {}


def colour_map(colours: Mapping[Any, Any]) -> CyclicLabelColormap | DirectLabelColormap:
    """Return the map for what `union_colours` or `content_colours` gave."""
    own = {label: colour for label, colour in colours.items() if label}
    return direct_colours(own, colours.get(None, "white")) if colours else part_colours()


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


def outline_style(colour: str, shape: tuple[int, ...], thickness: float = 1) -> Meta:
    """Return the look of a Shapes layer of lines and loops on an image of `shape`."""
    width = thickness * max(0.5, min(shape[-2:]) / _PIXELS_A_WIDTH)
    return {"face_color": "transparent", "edge_color": colour, "edge_width": width, "opacity": 1}
