"""A picture of a result over its image, for checking it at a glance."""

from collections.abc import Iterable

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.colours import as_bytes, colour_bytes, object_colours
from napari_kconvex.results.segmentation import Part, Segmentation, union_over
from napari_kconvex.results.slices import Plane, coloured, display_limits, plane_pixels, planes_through
from napari_kconvex.scan import Scan

_GAP = 6
_SMALLEST_OUTLINE = 4
_BACKGROUND_SEEDS = (70, 130, 255)
_WINDOW_REACH = (10, 6)


def preview(result: Segmentation, scan: Scan | None = None, size: int = 1200) -> np.ndarray:
    """Return an 8-bit RGB picture whose longer side is at most `size`, in the image's true proportions.

    Each cell and each object is outlined whole, in its own colour, and seeds have their part's. A volume is
    shown as three orthogonal slices through the result; a scan with a position, as a radiologist would hang them.
    """
    scan = scan or result.scan
    if scan is None or scan.shape != result.shape:
        raise InputError(f"A preview needs the image of shape {result.shape} that was segmented; pass it as scan.")
    planes = planes_through(boxes.whole(result.shape), result.geometry, lambda axis: _fullest(result, axis))
    lengths = np.multiply(result.shape, result.spacing)
    heights, widths = lengths[[plane.axes for plane in planes]].T
    room = size - (_GAP + 1) * (len(planes) - 1)
    zoom = min(room / widths.sum(), size / heights.max(), 4 / min(result.spacing))
    shapes = [
        (max(1, int(zoom * h + 1e-6)), max(1, int(zoom * w + 1e-6))) for h, w in zip(heights, widths, strict=True)
    ]
    pixels = [plane_pixels(scan, plane, shape) for plane, shape in zip(planes, shapes, strict=True)]
    cuts = _cuts(result.parts, planes[0]) if result.kind == "object" else []
    inside = [planes[0].flat(scan.channels(box)[0])[mask] for _, box, mask in cuts]
    limits = display_limits(scan, pixels, np.concatenate([np.empty(0), *inside]), _WINDOW_REACH)

    picture = np.zeros((max(h for h, _ in shapes), sum(w + _GAP for _, w in shapes) - _GAP, 3), np.uint8)
    left = 0
    for plane, (height, width), channels in zip(planes, shapes, pixels, strict=True):
        panel = np.array(Image.fromarray(coloured(channels, limits)).resize((width, height), Image.Resampling.BICUBIC))
        _draw(panel, plane, result)
        top = (len(picture) - height) // 2
        picture[top : top + height, left : left + width] = np.flip(panel, tuple(np.flatnonzero(plane.flips)))
        left += width + _GAP
    return picture


def _fullest(result: Segmentation, axis: int) -> int:
    """Return the slice along `axis` that cuts most of the result. One with strokes on it is preferred."""
    area, strokes = np.zeros((2, result.shape[axis]))
    for part in result.parts:
        area[part.box[axis]] += part.patch.sum(axis=tuple({0, 1, 2} - {axis}))
        np.add.at(strokes, part.seeds[:, axis] if len(part.seeds) else [], 1)
    return int(np.argmax(area * (1 + 0.25 * strokes / max(strokes.max(), 1)))) if area.any() else len(area) // 2


def _cuts(parts: Iterable[Part], plane: Plane) -> list[tuple[Part, Box, np.ndarray]]:
    """Return the parts that the plane cuts, each with the box and the flat mask of its cut."""
    cuts = []
    for part in parts:
        box = boxes.shared(part.box, plane.box)
        if all(boxes.extent(box)) and (mask := plane.flat(part.patch[boxes.inside(box, part.box)])).any():
            cuts.append((part, box, mask))
    return cuts


def _draw(panel: np.ndarray, plane: Plane, result: Segmentation) -> None:
    zoom = np.divide(panel.shape[:2], [result.shape[axis] for axis in plane.axes])

    def enlarged(box: Box, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the panel's pixels round a mask, and the mask on them. A mask smaller than a pixel keeps one."""
        corner = boxes.corner(box)[list(plane.axes)]
        place = boxes.grown(boxes.between(corner * zoom, (corner + mask.shape) * zoom), 2, panel.shape[:2])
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
        rims = []
        for part, box, mask in _cuts(result.parts, plane):
            if (zoom * mask.shape).max() < _SMALLEST_OUTLINE:
                middle = (boxes.corner(box)[list(plane.axes)] + np.divide(mask.shape, 2)) * zoom
                panel[tuple(middle.astype(int))] = colour_bytes(part)
                continue
            pixels, covered = enlarged(box, mask)
            rim = _rim(covered, 1 + (min(covered.shape) > 60))
            # A dark line beside the bright one, so that one of them shows on any stain.
            pixels[ndimage.binary_dilation(covered) > covered] //= 3
            rims.append((pixels, rim, colour_bytes(part)))
            if len(result.shape) == 2 and (nucleus := result.nuclei.get(part.id)):
                under, spot = enlarged(*nucleus)
                rims.append((under, _rim(spot, 1), colour_bytes(part)))
            if len(part.seeds) == 1 and min(covered.shape) > 12:
                dots(part.seeds, colour_bytes(part))
        for pixels, rim, colour in rims:
            pixels[rim] = colour
    else:
        colours, cuts = object_colours(result), _cuts(result.stacked, plane)
        for name in dict.fromkeys(part.object for part, _, _ in cuts):
            frame = boxes.shared(boxes.enclosing(part.box for part in result.parts_of(name)), plane.box)
            pixels, covered = enlarged(frame, plane.flat(union_over(result.parts_of(name), frame)))
            pixels[covered] = 0.85 * pixels[covered] + 0.15 * np.array(as_bytes(colours[name]))
            pixels[_rim(covered, 1 + (min(covered.shape) > 120))] = as_bytes(colours[name])
        for part, _, _ in cuts:
            dots(part.seeds, colour_bytes(part))
        dots(result.background, _BACKGROUND_SEEDS)


def _rim(mask: np.ndarray, width: int) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask, iterations=width)
