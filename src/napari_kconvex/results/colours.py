"""The colour that a part gets in a file."""

import colorsys

from napari_kconvex.results.segmentation import Part


def colour_of(part: Part) -> tuple[float, float, float]:
    """Return the chosen colour, or else a hue that steps by the golden angle, so that neighbouring ids differ."""
    return part.colour or colorsys.hsv_to_rgb(part.id * 0.381966 % 1, 0.7, 0.95)


def colour_bytes(part: Part) -> list[int]:
    return [round(255 * value) for value in colour_of(part)]
