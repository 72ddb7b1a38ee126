"""The colours of objects, parts and cells. A colour is red, green and blue from 0 to 1."""

import colorsys
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.results.segmentation import Colour, Part, Segmentation

_GOLDEN_ANGLE = 0.381966
_PALETTE = (
    "#ff9d2e",
    "#35c4f0",
    "#8ee04e",
    "#f06fd0",
    "#f5e642",
    "#9b7bff",
    "#ff4d4d",
    "#1fc9a0",
    "#3f74ff",
    "#ffc9b8",
)
"""Bright enough for an outline on a grey image, and each far from those before it."""

REMNANT: Colour = (0.3, 0.84, 0.55)
"""The side of a cut that stays."""
RESECTED: Colour = (0.9, 0.15, 0.2)
"""The side of a cut that goes."""


def object_colours(result: Segmentation) -> dict[str, Colour]:
    """Return each object's colour by name: its own, or the one that all its parts have, or else one not yet in use."""
    chosen = {}
    for each in result.objects:
        first, *others = [part.colour for part in result.parts_of(each.name)] or [None]
        chosen[each.name] = each.colour or (first if all(other == first for other in others) else None)
    free = free_colours(chosen.values())
    return {name: colour or next(free) for name, colour in chosen.items()}


def free_colours(taken: Iterable[Colour | None]) -> Iterator[Colour]:
    """Yield the colours for new objects without end, leaving out those that are taken."""
    used = {as_hex(colour) for colour in taken if colour}
    hues = (colorsys.hsv_to_rgb(n * _GOLDEN_ANGLE % 1, 0.45 + n % 3 / 4, 0.95 - n % 2 / 5) for n in count(1))
    return (as_colour(text) for text in chain(_PALETTE, map(as_hex, hues)) if text not in used)


def colour_of(part: Part) -> Colour:
    """Return the chosen colour, or else that of its id."""
    return part.colour or colour_of_id(part.id)


def colour_of_id(number: int) -> Colour:
    """Return a hue that steps by the golden angle, so that neighbouring ids differ."""
    return colorsys.hsv_to_rgb(number * _GOLDEN_ANGLE % 1, 0.7, 0.95)


def as_colour(value: Any) -> Colour:
    """Return a colour that is given by name, as "#rrggbb", or as three numbers from 0 to 1. Opacity is dropped."""
    from PIL.ImageColor import getrgb

    try:
        numbers = np.divide(getrgb(value), 255) if isinstance(value, str) else np.asarray(value, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape not in ((3,), (4,)) or not ((numbers >= 0) & (numbers <= 1)).all():
        raise InputError(f"{value!r} is no colour; give a name, '#rrggbb', or red, green and blue from 0 to 1.")
    red, green, blue = numbers[:3].tolist()
    return red, green, blue


def as_bytes(colour: Colour) -> list[int]:
    return [round(255 * value) for value in colour]


def as_hex(colour: Colour) -> str:
    return f"#{bytes(as_bytes(colour)).hex()}"


def colour_bytes(part: Part) -> list[int]:
    return as_bytes(colour_of(part))
