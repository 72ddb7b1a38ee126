"""The slices of one object as SVG figures: the image, with outlines, diameters and cut drawn over it."""

import base64
from dataclasses import replace
from html import escape
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image
from skimage.measure import find_contours

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.results.colours import RESECTED, as_hex, object_colours
from napari_kconvex.results.orientation import patient_axes
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.results.slices import Plane, coloured, display_limits, plane_pixels, planes_through

_SIDE = 400
"""The longer side of a figure in its own coordinates, and the least number of the image's pixels along it."""
_SERIES = 6
_WINDOW_REACH = (6, 4)
_MARGIN, _PARENT_MARGIN = 0.15, 0.12
"""What is shown round an object: this share of its longest side, or of its outermost parent's if that is more."""
_VIEWS = (("Axial", "AR"), ("Coronal", "SR"), ("Sagittal", "SA"))
"""Each view, with the patient's side at its top and at its left."""


class Figure(NamedTuple):
    svg: str
    caption: str


def jpeg_address(picture: np.ndarray) -> str:
    """Return an RGB picture as a data URL."""
    Image.fromarray(picture).save(file := BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


class Figures:
    """Draws the objects of one result. Without its image, the outlines lie on black."""

    def __init__(self, result: Segmentation) -> None:
        self._result, self._colours = result, object_colours(result)
        self._outlines = {name: result.outline(name) for name in dict.fromkeys(p.object for p in result.stacked)}
        self._resections = [result.resection(each.name) for each in result.objects if each.cut]
        self._parents = {each.name: each.parent for each in result.objects}

    def of(self, name: str) -> tuple[list[Figure], list[Figure]]:
        """Return three planes through an object, the first with its diameters, and a series of its axial slices."""
        result, found = self._result, self._result.diameters(name)
        if found is None:
            return [], []
        box, outer = boxes.cropped(*self._outlines[name])[0], name
        for _ in self._parents:
            outer = parent if (parent := self._parents[outer]) in self._parents and parent else outer
        sides = [np.max(np.multiply(boxes.extent(b), result.spacing)) for b in (box, self._outlines[outer][0])]
        margin = max(_MARGIN * sides[0], _PARENT_MARGIN * sides[1]) / np.array(result.spacing)
        frame = boxes.grown(box, np.ceil(margin) + 2, result.shape)

        def index_along(axis: int) -> int:
            if axis == found.axis and found.slice is not None:
                return found.slice
            own, mask = self._outlines[name]
            return own[axis].start + int(mask.sum(axis=tuple({0, 1, 2} - {axis})).argmax())

        planes, series = planes_through(frame, result.geometry, index_along), []
        if found.axis is not None and found.axis not in planes[0].axes and boxes.extent(box)[found.axis] > 1:
            axis = found.axis
            places = np.unique(box[axis].start + (np.arange(_SERIES) + 0.5) / _SERIES * boxes.extent(box)[axis] // 1)
            for at in places.astype(int)[:: -1 if patient_axes(result.geometry)[1][0] else 1]:
                series.append(replace(planes[0], box=(*frame[:axis], slice(at, at + 1), *frame[axis + 1 :])))
        pictures = self._pictures([*planes, *series], self._outlines[outer])
        figures = [
            self._figure(
                plane, picture, found.ends if not n and found.axis not in plane.axes else None, n < len(planes)
            )
            for n, (plane, picture) in enumerate(zip([*planes, *series], pictures, strict=True))
        ]
        return figures[: len(planes)], figures[len(planes) :]

    def _pictures(self, planes: list[Plane], outer: Patch) -> list[np.ndarray | None]:
        """Return the image in each plane. A lesion is shown in the window of its organ."""
        scan = self._result.scan
        if scan is None:
            return [None] * len(planes)
        pixels = [plane_pixels(scan, plane, (_SIDE, _SIDE)) for plane in planes]
        sparse = (slice(None, None, max(1, round((outer[1].size / 1e5) ** (1 / outer[1].ndim)))),) * outer[1].ndim
        inside = scan.channels(outer[0])[0][sparse][outer[1][sparse]]
        around = boxes.grown(outer[0], np.array(outer[1].shape) // 2 + 2, scan.shape)
        middle = planes_through(around, scan.geometry, lambda axis: (outer[0][axis].start + outer[0][axis].stop) // 2)[
            0
        ]
        limits = display_limits(scan, [plane_pixels(scan, middle, (_SIDE, _SIDE))], inside, _WINDOW_REACH)
        return [coloured(channels, limits) for channels in pixels]

    def _figure(self, plane: Plane, picture: np.ndarray | None, ends: np.ndarray | None, marked: bool) -> Figure:
        axes, result = list(plane.axes), self._result
        extent, spacing = np.take(boxes.extent(plane.box), axes), np.take(result.spacing, axes)
        zoom = _SIDE / (extent * spacing).max()
        height, width = size = extent * spacing * zoom

        def path(lines: list[np.ndarray], style: str) -> str:
            """Draw lines that are given in the rows and columns of `flat`."""
            shares = ((line - 0.5) / extent for line in lines)
            placed = (np.where(plane.flips, 1 - share, share) * size for share in shares)
            steps = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for y, x in line.tolist()) for line in placed)
            return f'<path {style} d="{steps}"/>' if steps else ""

        def flat(box: Box, mask: np.ndarray) -> np.ndarray:
            """Return a mask with a pixel beyond each edge, so that an outline that goes on is not closed there."""
            wider = tuple(slice(s.start - (a in axes), s.stop + (a in axes)) for a, s in enumerate(plane.box))
            return plane.flat(boxes.reframed(mask, box, wider))

        drawn = []
        if picture is not None:
            address = jpeg_address(np.flip(picture, tuple(np.flatnonzero(plane.flips))))
            drawn.append(
                f'<image width="{width:.1f}" height="{height:.1f}" preserveAspectRatio="none" href="{address}"/>'
            )
        for done in self._resections:
            stays, goes = flat(done.box, done.remnant), flat(done.box, done.resected)
            drawn.append(path(_rings(goes), f'class="resected" fill="{as_hex(RESECTED)}"'))
            drawn.append(path(find_contours(goes, 0.5, mask=stays | goes), 'class="cut"'))
        for name, (box, mask) in self._outlines.items():
            if all(boxes.extent(boxes.shared(box, plane.box))):
                drawn.append(path(_rings(flat(box, mask)), f'class="outline" stroke="{as_hex(self._colours[name])}"'))
        if ends is not None:
            drawn.append(path(list((ends - boxes.corner(plane.box))[..., axes] + 1), 'class="diameter"'))
        drawn = [f'<svg width="{width:.1f}" height="{height:.1f}">{"".join(drawn)}</svg>']  # which clips them
        caption, letters = self._caption(plane)
        if marked:
            most = width / zoom / 4
            bar = max(
                n * 10 ** np.floor(np.log10(most)) for n in (1, 2, 5) if n <= most / 10 ** np.floor(np.log10(most))
            )
            drawn.append(f'<path class="bar" d="M8,{height - 8:.1f}h{bar * zoom:.1f}"/>')
            drawn.append(f'<text x="8" y="{height - 13:.1f}">{bar:g} {escape(result.geometry.length_unit)}</text>')
            if letters:
                drawn.append(f'<text x="{width / 2 - 4:.1f}" y="16">{letters[0]}</text>')
                drawn.append(f'<text x="6" y="{height / 2 + 4:.1f}">{letters[1]}</text>')
        view = f"{(width - _SIDE) / 2:.1f} 0 {_SIDE} {height:.1f}"
        return Figure(f'<svg viewBox="{view}" role="img" aria-label="{caption}">{"".join(drawn)}</svg>', caption)

    def _caption(self, plane: Plane) -> tuple[str, str]:
        """Return the name of a slice, and the letters for its top and left if the header says how the patient lies."""
        if len(plane.box) == 2:
            return "", ""
        axis, geometry = 3 - sum(plane.axes), self._result.geometry
        if geometry.units != "mm" or len(geometry.direction or ()) != 9:
            return f"{'zyx'[axis]} = {plane.box[axis].start}", ""
        view, letters = _VIEWS[patient_axes(geometry)[0].index(axis)]
        return f"{view}, slice {plane.box[axis].start}", letters


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    """Return the closed outlines of a flat mask, without the points along a straight stretch."""
    rings = find_contours(np.pad(mask, 1), 0.5, fully_connected="high")
    return [ring[np.r_[True, np.diff(ring, 2, axis=0).any(axis=1), True]] - 1 for ring in rings]
