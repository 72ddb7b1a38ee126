"""A mixture of an image's classes, with what is needed to apply it to pixels."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.models.mixture.mixture import Mixture

Space = Literal["channels", "lab", "grey"]
"""What is modelled: the channels as they are, RGB as CIELAB, or the mean of red, green and blue."""

MAX_CLASSES = 32
MAX_SMOOTHNESS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class ClassModel:
    """Everything that a mixture file holds.

    Attributes
    ----------
    density
        The mixture; component k is class k + 1.
    ndim, channel_axis
        The number of spatial axes, and the channel axis, of the image that it was fitted to.
    smoothness
        The default, chosen from that image.
    """

    density: Mixture
    space: Space
    ndim: int
    channel_axis: int | None
    smoothness: float

    @property
    def channel_names(self) -> list[str]:
        """The names of the modelled channels. The only one has none."""
        count = len(self.density.low)
        return ["L", "a", "b"] if self.space == "lab" else [str(c + 1) for c in range(count)] if count > 1 else [""]


def require_whole(name: str, value: Any, least: int, most: int) -> None:
    """Refuse a value that is neither None nor a whole number in the range."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if value is not None and not (whole and least <= value <= most):
        raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most}.")


def features(pixels: np.ndarray, space: Space) -> np.ndarray:
    """Return finite pixels, channels first, as the channels of `space`."""
    if space == "channels":
        return pixels
    if space == "grey":
        return pixels[:3].mean(axis=0, keepdims=True, dtype=float)
    from skimage.color import rgb2lab

    return rgb2lab(unit_rgb(pixels), channel_axis=0)


def unit_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return red, green and blue, channels first, as float32 from 0 to 1."""
    white = {"u1": 255, "u2": 65535}.get(pixels.dtype.str[1:], 1)
    rgb = pixels[:3]
    if white == 1 and rgb.size and (rgb.min() < -0.5 or rgb.max() > 1.5):
        raise InputError(
            f"The colours are {pixels.dtype} values from {rgb.min():g} to {rgb.max():g}; "
            "pass uint8, uint16, or floats from 0 to 1."
        )
    return (rgb / np.float32(white)).astype(np.float32, copy=False).clip(0, 1)
