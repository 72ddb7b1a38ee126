"""The colours of the plugin's layers."""

from typing import Any

from napari.utils.colormaps import DirectLabelColormap

from napari_kconvex.widgets.placement import Meta

EXCLUDED, INCLUDED = 1, 2
"""The labels of a corrections layer. `INCLUDED` plus a part's id includes in that part."""

_OBJECTS = ("#ff9d2e", "#35c4f0", "#8ee04e", "#f06fd0", "#f5e642", "#a58bff")


def object_colour(index: int) -> str:
    return _OBJECTS[index % len(_OBJECTS)]


def direct_colours(colours: dict[int, Any], others: str = "white") -> DirectLabelColormap:
    # napari ignores a map that names no label but the background.
    return DirectLabelColormap(color_dict={0: "transparent", None: others, 1: others, **colours})


def mark_style(role: str, kind: str, shape: tuple[int, ...]) -> Meta:
    """Return the look of a layer of seeds, background or corrections on an image of `shape`."""
    if kind == "points":
        return {"size": min(max(3, min(shape[-2:]) / 70), 12), "face_color": "white", "border_color": "black"}
    if role == "seeds":
        return {"opacity": 1}
    colours = (
        direct_colours({}, "#3f8cff") if role == "background" else direct_colours({EXCLUDED: "#ff4040"}, "#40ff60")
    )
    return {"opacity": 1, "colormap": colours}
