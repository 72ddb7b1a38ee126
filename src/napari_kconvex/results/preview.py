"""A picture of a result over its image, for checking it at a glance."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.segmentation import Part, Segmentation, union_over
from napari_kconvex.scan import Scan

_GAP = 6
_SMALLEST_OUTLINE = 4
_OUTLINE = (255, 225, 60)
_BACKGROUND_SEEDS = (70, 130, 255)
_CHANNEL_COLOURS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1), (1, 0.8, 0)], np.float32)


@dataclass(frozen=True)
class _Plane:
    """A slice of the image. `box` is one pixel thick along any axis but `axes`, the picture's rows and columns."""

    box: Box
    axes: tuple[int, int]
    flips: tuple[bool, bool] = (False, False)

    def flat(self, array: np.ndarray) -> np.ndarray:
        """Return an array over part of the box as (rows, columns)."""
        return np.moveaxis(array, self.axes, (0, 1)).reshape([array.shape[axis] for axis in self.axes])


def preview(result: Segmentation, scan: Scan | None = None, size: int = 1200) -> np.ndarray:
    """Return an 8-bit RGB picture whose longer side is at most `size`, in the image's true proportions.

    Cells are outlined whole, each in its own colour. An object is outlined in yellow and tinted by part. A volume is
    shown as three orthogonal slices through the result; a scan with a position, as a radiologist would hang them.
    """
    scan = scan or result.scan
    if scan is None or scan.shape != result.shape:
        raise InputError(f"A preview needs the image of shape {result.shape} that was segmented; pass it as scan.")
    planes = _planes(result)
    lengths = np.multiply(result.shape, result.spacing)
    heights, widths = lengths[[plane.axes for plane in planes]].T
    room = size - (_GAP + 1) * (len(planes) - 1)
    zoom = min(room / widths.sum(), size / heights.max(), 4 / min(result.spacing))
    shapes = [
        (max(1, int(zoom * h + 1e-6)), max(1, int(zoom * w + 1e-6))) for h, w in zip(heights, widths, strict=True)
    ]
    pixels = [_pixels(scan, plane, shape) for plane, shape in zip(planes, shapes, strict=True)]
    limits = _limits(result, scan, planes[0], pixels)

    picture = np.zeros((max(h for h, _ in shapes), sum(w + _GAP for _, w in shapes) - _GAP, 3), np.uint8)
    left = 0
    for plane, (height, width), channels in zip(planes, shapes, pixels, strict=True):
        panel = np.array(Image.fromarray(_coloured(channels, limits)).resize((width, height), Image.Resampling.BICUBIC))
        _draw(panel, plane, result)
        top = (len(picture) - height) // 2
        picture[top : top + height, left : left + width] = np.flip(panel, tuple(np.flatnonzero(plane.flips)))
        left += width + _GAP
    return picture


def _planes(result: Segmentation) -> list[_Plane]:
    whole = boxes.whole(result.shape)
    if len(result.shape) == 2:
        return [_Plane(whole, (0, 1))]
    # The array axes that run from head to foot, front to back and right to left, and whether they run backwards.
    order, backwards = [0, 1, 2], [False] * 3
    if result.geometry.direction is not None and len(result.geometry.direction) == 9:
        towards = np.reshape(result.geometry.direction, (3, 3))[::-1, ::-1] * [[-1], [1], [1]]
        if len(set(nearest := np.abs(towards).argmax(axis=1).tolist())) == 3:
            order, backwards = nearest, [bool(towards[n, axis] < 0) for n, axis in enumerate(nearest)]
    planes = []
    for normal, rows, columns in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        axis = order[normal]
        if result.shape[order[rows]] > 1 and result.shape[order[columns]] > 1:
            index = _fullest(result, axis)
            box = (*whole[:axis], slice(index, index + 1), *whole[axis + 1 :])
            planes.append(_Plane(box, (order[rows], order[columns]), (backwards[rows], backwards[columns])))
    across = int(np.argmin(result.shape))
    return planes or [_Plane(whole, ((across + 1) % 3, (across + 2) % 3))]


def _fullest(result: Segmentation, axis: int) -> int:
    """Return the slice along `axis` that cuts most of the result. One with strokes on it is preferred."""
    area, strokes = np.zeros((2, result.shape[axis]))
    for part in result.parts:
        area[part.box[axis]] += part.patch.sum(axis=tuple({0, 1, 2} - {axis}))
        np.add.at(strokes, part.seeds[:, axis] if len(part.seeds) else [], 1)
    return int(np.argmax(area * (1 + 0.25 * strokes / max(strokes.max(), 1)))) if area.any() else len(area) // 2


def _pixels(scan: Scan, plane: _Plane, shape: tuple[int, int]) -> np.ndarray:
    """Return the plane as (channels, rows, columns), at no more than twice the picture's resolution."""
    box = list(plane.box)
    for axis, length in zip(plane.axes, shape, strict=True):
        step = max(1, scan.shape[axis] // length)
        box[axis] = slice(step // 2, None, step)
    return np.stack([plane.flat(channel) for channel in scan.channels(tuple(box))[:4]]).astype(float)


def _limits(result: Segmentation, scan: Scan, plane: _Plane, pixels: list[np.ndarray]) -> np.ndarray | None:
    """Return each channel's darkest and brightest value to show, or None for a colour photograph."""
    if scan.data.dtype == np.uint8 and scan.channel_axis == scan.data.ndim - 1 and len(pixels[0]) in (3, 4):
        return None
    values = np.nan_to_num(np.concatenate([p.reshape(len(p), -1) for p in pixels], axis=1), posinf=0, neginf=0)
    limits = np.percentile(values[:, :: max(1, values.shape[1] // 200_000)], [0.1, 99.9], axis=1)
    flat = limits[0] == limits[1]
    limits[:, flat] = values[flat].min(axis=1), values[flat].max(axis=1)
    cuts = _cuts(result.parts, plane) if result.kind == "object" and len(values) == 1 else []
    if inside := [plane.flat(scan.channels(box)[0])[mask] for _, box, mask in cuts]:
        # Air and bone would leave soft tissue a few greys, so the window keeps near the object's own values.
        low, middle, high = np.percentile(np.concatenate(inside).astype(float), [16, 50, 84])
        if high > low:
            limits = limits.clip(middle - 10 * (high - low), middle + 6 * (high - low))
    return limits


def _coloured(channels: np.ndarray, limits: np.ndarray | None) -> np.ndarray:
    if limits is None:
        return np.moveaxis(channels[:3], 0, -1).astype(np.uint8)
    low, high = limits[..., None, None]
    shown = np.nan_to_num((channels.clip(low, high) - low) / np.where(high > low, high - low, 1))
    colours = np.ones((1, 3)) if len(shown) == 1 else _CHANNEL_COLOURS[: len(shown)]
    return (255 * np.einsum("cyx,ck->yxk", shown, colours).clip(0, 1)).astype(np.uint8)


def _cuts(
    parts: Iterable[Part], plane: _Plane, patches: Iterable[np.ndarray] | None = None
) -> list[tuple[Part, Box, np.ndarray]]:
    """Return the parts that the plane cuts, each with the box and the flat mask of its cut."""
    parts, cuts = list(parts), []
    for part, patch in zip(parts, (part.patch for part in parts) if patches is None else patches, strict=True):
        box = boxes.shared(part.box, plane.box)
        if all(boxes.extent(box)) and (mask := plane.flat(patch[boxes.inside(box, part.box)])).any():
            cuts.append((part, box, mask))
    return cuts


def _draw(panel: np.ndarray, plane: _Plane, result: Segmentation) -> None:
    zoom = np.divide(panel.shape[:2], [result.shape[axis] for axis in plane.axes])

    def enlarged(box: Box, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the panel's pixels round a mask, and the mask on them. A mask smaller than a pixel keeps one."""
        corner = boxes.corner(box)[list(plane.axes)]
        place = boxes.grown(boxes.between(corner * zoom, (corner + mask.shape) * zoom), 1, panel.shape[:2])
        offset = (boxes.corner(place) + 0.5) / zoom - 0.5 - corner
        cover = ndimage.affine_transform(
            mask.astype(np.float32), np.diag(1 / zoom), offset, boxes.extent(place), order=1, mode="grid-constant"
        )
        covered = cover >= 0.5
        covered[tuple(n // 2 for n in covered.shape)] |= not covered.any()
        return panel[place], covered

    def dots(points: np.ndarray | None, colour: object) -> None:
        if points is not None and len(points := points[boxes.holds(plane.box, points)]):
            box = boxes.around_points(points)
            pixels, covered = enlarged(box, plane.flat(boxes.marked(points, box)))
            pixels[covered] = colour

    if result.kind == "cells":
        for part, box, mask in _cuts(result.parts, plane):
            if (zoom * mask.shape).max() < _SMALLEST_OUTLINE:
                middle = (boxes.corner(box)[list(plane.axes)] + np.divide(mask.shape, 2)) * zoom
                panel[tuple(middle.astype(int))] = colour_bytes(part)
                continue
            pixels, covered = enlarged(box, mask)
            pixels[_rim(covered, 1 + (min(covered.shape) > 60))] = colour_bytes(part)
            if len(part.seeds) == 1 and min(covered.shape) > 12:
                dots(part.seeds, colour_bytes(part))
    elif cuts := _cuts(result.stacked, plane, (result.shares[part.id] for part in result.stacked)):
        frame = boxes.enclosing(box for _, box, _ in cuts)
        for part, box, mask in cuts:
            pixels, covered = enlarged(box, mask)
            pixels[covered] = 0.72 * pixels[covered] + 0.28 * np.array(colour_bytes(part))
            dots(part.seeds, colour_bytes(part))
        for name in dict.fromkeys(part.object for part, _, _ in cuts):
            union = union_over((part for part in result.parts if part.object == name), frame)
            pixels, covered = enlarged(frame, plane.flat(union))
            pixels[_rim(covered, 1 + (min(covered.shape) > 120))] = _OUTLINE
    if result.kind == "object":
        dots(result.background, _BACKGROUND_SEEDS)


def _rim(mask: np.ndarray, width: int) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask, iterations=width)
