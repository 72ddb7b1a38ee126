"""The layers that show completed objects."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from napari_kconvex.results.completion import Completion, Completions
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.results import result_layers
from napari_kconvex.widgets.layers.transforms import LayerData, noted

# napari draws every shape anew at each change, so beyond this many objects only the chosen one gets its shapes.
MOST_DRAWN = 400


def completion_layers(result: Completions, source: Source, picture: Source | None) -> list[LayerData]:
    """Return the whole objects as outlines, the rebuilt regions filled, and the rebuilt image if there is one."""
    layers = []
    if picture is not None and (image := result.image) is not None:
        axis, rgb = picture.scan.channel_axis, picture.layer.rgb
        planes = [image] if axis is None or rgb else list(np.moveaxis(image, axis, 0))
        for number, plane in enumerate(planes, 1):
            name = f"{picture.name} rebuilt" + f" {number}" * (len(planes) > 1)
            layers.append(_keyed(picture.layer_data(plane, "image", name, rgb=rgb), f"image {number}"))
    regions = source.layer_data(result.rebuilt, "labels", f"{source.name} rebuilt regions", opacity=0.6)
    return [*layers, _keyed(regions, "regions"), *result_layers(result, f"{source.name} whole", source)]


def shapes_layer(result: Completions, source: Source, chosen: int | None) -> list[LayerData]:
    """Return the ellipses and symmetry axes of the completed objects and of the `chosen` one."""
    completed = [one for one in result if one.status == "completed" and one.id != chosen]
    shown = completed * (len(completed) <= MOST_DRAWN) + (
        [result.completed[chosen]] if chosen in result.completed else []
    )
    shapes = [(one.id, *shape) for one in shown for shape in _shapes(one)]
    if not shapes:
        return []
    ids, kinds, outlines = zip(*shapes, strict=True)
    pixels = [_in_pixels(result, outline) for outline in outlines]
    style: dict[str, Any] = {"edge_color": "yellow", "face_color": "transparent", "edge_width": 0.6}
    layer = source.layer_data(
        pixels, "shapes", f"{source.name} ellipses", shape_type=list(kinds), features={"id": ids}, **style
    )
    return [_keyed(layer, "ellipses")]


def names_layer(
    result: Completions, source: Source, names: Mapping[int, str], title: str, above: bool
) -> list[LayerData]:
    """Return a layer that writes a name on some objects, a little above or below their middle."""
    if not names:
        return []
    points = np.array([middle_of(result, object_id) for object_id in names], float)
    shift = [0] * (points.shape[1] - 2) + [-6 if above else 6, 0]
    text = {"string": "name", "color": "cyan" if above else "white", "size": 9}
    layer = source.layer_data(
        points + shift, "points", f"{source.name} {title}", size=0, features={"name": list(names.values())}, text=text
    )
    return [_keyed(layer, title)]


def middle_of(result: Completions, object_id: int) -> list[int]:
    return [(span.start + span.stop - 1) // 2 for span in result.part(object_id).box]


def _keyed(layer: LayerData, key: str) -> LayerData:
    return layer[0], noted(layer[1], role="completion", key=key), layer[2]


def _shapes(one: Completion) -> list[tuple[str, np.ndarray]]:
    """Return an object's ellipse and axes in physical units. Of an ellipsoid, its principal sections and their axes."""
    centre, radii = one.ellipse.centre, one.ellipse.axes * one.ellipse.radii[:, None]
    if len(centre) == 3:
        turns = np.linspace(0, 2 * np.pi, 33)[:, None]
        rings = [("path", centre + np.cos(turns) * a + np.sin(turns) * b) for a, b in combinations(radii, 2)]
        # Among the slices only a shape that lies in one is drawn: the section through the centre.
        level, metric = np.c_[0 * turns, np.cos(turns), np.sin(turns)], one.ellipse.matrix
        rings.append(("path", centre + level / np.linalg.norm(level @ metric.T, axis=1, keepdims=True)))
        return rings + [("line", np.array([centre - radius, centre + radius])) for radius in radii]
    shapes = [("ellipse", centre + np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) @ radii)]
    places = (np.argwhere(one.whole.mask) + [span.start for span in one.whole.box]) * one.stage.scene.spacing
    for axis in one.axes:
        way = np.array([-axis.normal[1], axis.normal[0]])
        along = (places - axis.point) @ way
        shapes.append(("line", axis.point + np.outer([along.min() - 1e-3, along.max()], way)))
    return shapes


def _in_pixels(result: Completions, points: np.ndarray) -> np.ndarray:
    pixels, axis = points / result.stage.scene.spacing, result.stage.flat_axis
    return pixels if axis is None else np.insert(pixels, axis, 0, axis=1)
