"""Slices of an image as a radiologist hangs them, and their grey values as colours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.orientation import patient_axes
from napari_kconvex.scan import Geometry, Scan

_CHANNEL_COLOURS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1), (1, 0.8, 0)], np.float32)


@dataclass(frozen=True)
class Plane:
    """A slice of the image. `box` is one pixel thick along any axis but `axes`, the picture's rows and columns."""

    box: Box
    axes: tuple[int, int]
    flips: tuple[bool, bool] = (False, False)

    def flat(self, array: np.ndarray) -> np.ndarray:
        """Return an array over part of the box as (rows, columns)."""
        return np.moveaxis(array, self.axes, (0, 1)).reshape([array.shape[axis] for axis in self.axes])


def planes_through(box: Box, geometry: Geometry, index_along: Callable[[int], int]) -> list[Plane]:
    """Return an axial, a coronal and a sagittal slice of a box, without those that are only a line."""
    if len(box) == 2:
        return [Plane(box, (0, 1))]
    (order, backwards), extent, planes = patient_axes(geometry), boxes.extent(box), []
    for normal, rows, columns in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        axis = order[normal]
        if extent[order[rows]] > 1 and extent[order[columns]] > 1:
            index = index_along(axis)
            thin = (*box[:axis], slice(index, index + 1), *box[axis + 1 :])
            planes.append(Plane(thin, (order[rows], order[columns]), (backwards[rows], backwards[columns])))
    across = int(np.argmin(extent))
    return planes or [Plane(box, ((across + 1) % 3, (across + 2) % 3))]


def plane_pixels(scan: Scan, plane: Plane, shape: tuple[int, int]) -> np.ndarray:
    """Return the plane as (channels, rows, columns), at no more than twice the resolution of a picture of `shape`."""
    box = list(plane.box)
    for axis, length in zip(plane.axes, shape, strict=True):
        step = max(1, (box[axis].stop - box[axis].start) // length)
        box[axis] = slice(box[axis].start + step // 2, box[axis].stop, step)
    return np.stack([plane.flat(channel) for channel in scan.channels(tuple(box))[:4]]).astype(float)


def display_limits(
    scan: Scan, pixels: list[np.ndarray], inside: np.ndarray, reach: tuple[float, float]
) -> np.ndarray | None:
    """Return each channel's darkest and brightest value to show, or None for a colour photograph.

    Air and bone would leave soft tissue a few greys. So the window of a grey image keeps near the values `inside`
    the object: it ends at most `reach` times their spread below and above their median.
    """
    if scan.data.dtype == np.uint8 and scan.channel_axis == scan.data.ndim - 1 and len(pixels[0]) in (3, 4):
        return None
    values = np.nan_to_num(np.concatenate([p.reshape(len(p), -1) for p in pixels], axis=1), posinf=0, neginf=0)
    limits = np.percentile(values[:, :: max(1, values.shape[1] // 200_000)], [0.1, 99.9], axis=1)
    flat = limits[0] == limits[1]
    limits[:, flat] = values[flat].min(axis=1), values[flat].max(axis=1)
    if len(values) == 1 and len(inside):
        low, middle, high = np.percentile(inside.astype(float), [16, 50, 84])
        if high > low:
            limits = limits.clip(middle - reach[0] * (high - low), middle + reach[1] * (high - low))
    return limits


def coloured(channels: np.ndarray, limits: np.ndarray | None) -> np.ndarray:
    """Return (channels, rows, columns) as 8-bit RGB."""
    if limits is None:
        return np.moveaxis(channels[:3], 0, -1).astype(np.uint8)
    low, high = limits[..., None, None]
    shown = np.nan_to_num((channels.clip(low, high) - low) / np.where(high > low, high - low, 1))
    colours = np.ones((1, 3)) if len(shown) == 1 else _CHANNEL_COLOURS[: len(shown)]
    return (255 * np.einsum("cyx,ck->yxk", shown, colours).clip(0, 1)).astype(np.uint8)
