"""What a cut does to an object: the side that stays, the side that goes, and the margin round each lesion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.results.anatomy import lesions_of
from napari_kconvex.results.colours import REMNANT, RESECTED, object_colours
from napari_kconvex.results.cut import Cut, CutField
from napari_kconvex.results.orientation import pixel_steps
from napari_kconvex.results.segmentation import Object, Part, Segmentation

Side = Literal["remnant", "resected", "both"]

_PROBES = 64
_SPARSE = (slice(None, None, 3),) * 3


class Margin(NamedTuple):
    """Where a lesion lies, and how far its outline is from the cut surface. NaN if the cut misses the object."""

    side: Side
    distance: float


@dataclass(frozen=True, eq=False)
class Resection:
    """An object, split by its cut. Lengths and volumes are in the image's units.

    Attributes
    ----------
    remnant, resected
        The side that stays and the side that goes, as masks over `box`. Each includes its lesions.
    remnant_percent
        The remnant's share of the object, with the lesions left out of both.
    margins
        By the name of each lesion.
    """

    cut: Cut
    box: Box
    remnant: np.ndarray
    resected: np.ndarray
    remnant_volume: float
    resected_volume: float
    remnant_percent: float
    margins: dict[str, Margin]


class Resector:
    """Cuts one object again and again, as a drag does."""

    def __init__(self, result: Segmentation, name: str) -> None:
        self.box, self._mask = _solid_outline(result, name)
        self._spacing, self._steps = result.spacing, pixel_steps(result.geometry)
        self._lesions = {lesion: result.outline(lesion) for lesion in lesions_of(result, name)}
        self._skins = {lesion: _faces(patch) @ self._steps for lesion, patch in self._lesions.items()}
        self._diseased = np.flatnonzero(boxes.painted(self._lesions.values(), self.box) & self._mask)

    def apply(self, cut: Cut) -> Resection:
        field = CutField(cut, self.box, self._spacing)
        positive = field.positive() & self._mask
        sides = positive, positive ^ self._mask
        sizes = [int(np.count_nonzero(side)) for side in sides]
        diseased = [int(np.count_nonzero(side.ravel()[self._diseased])) for side in sides]
        if cut.keep is None:
            stays = min((0, 1), key=lambda n: (not sizes[n], diseased[n], -sizes[n]))
        else:
            stays = int(field.at_pixel(cut.keep) <= 0)
        healthy, voxel = sum(sizes) - sum(diseased), math.prod(self._spacing)
        return Resection(
            cut,
            self.box,
            sides[stays],
            sides[1 - stays],
            sizes[stays] * voxel,
            sizes[1 - stays] * voxel,
            100 * (sizes[stays] - diseased[stays]) / healthy if healthy else math.nan,
            dict(self._margins(field, sides[stays], sides[1 - stays])) if self._lesions else {},
        )

    def labels(self, done: Resection) -> np.ndarray:
        """Return a picture over the box: 1 stays and 2 goes. The lesions are left 0, so that they can be seen."""
        labels = np.ascontiguousarray(done.remnant.view(np.uint8) + done.resected + done.resected)
        labels.ravel()[self._diseased] = 0
        return labels

    def swapped(self, cut: Cut) -> Cut:
        """Return the cut with the other side staying. That is marked far from the cut, where a drag will not pass."""
        resected = self.apply(cut).resected
        pixels = 3 * np.argwhere(resected[_SPARSE]) if resected[_SPARSE].any() else np.argwhere(resected)
        if not len(pixels):
            raise InputError("The cut misses the object, so there is no other side; move it first.")
        depths = np.abs(CutField(cut, self.box, self._spacing).at(tuple(pixels.T)))
        return replace(cut, keep=tuple((pixels[depths.argmax()] + boxes.corner(self.box)).tolist()))

    def _margins(self, field: CutField, remnant: np.ndarray, resected: np.ndarray) -> Iterator[tuple[str, Margin]]:
        from scipy.spatial import KDTree

        surface = _crossings(field, remnant, resected) + boxes.corner(self.box)
        tree = KDTree(surface @ self._steps, 64, compact_nodes=False, balanced_tree=False)
        for name, (box, mask) in self._lesions.items():
            here = [boxes.reframed(side, self.box, box) & mask for side in (remnant, resected)]
            stays, goes = (bool(side.any()) for side in here)
            side: Side = "both" if stays and goes else "resected" if goes else "remnant"
            skin = self._skins[name]
            if not len(surface) or not len(skin):
                distance = math.nan
            elif side == "both" and any(_meeting(here[0], here[1], axis).any() for axis in range(3)):
                distance = 0.0
            else:
                # A few probes bound the distance, which spares the search most of the other points.
                bound = tree.query(skin[:: max(1, len(skin) // _PROBES)])[0].min()
                distance = float(min(bound, tree.query(skin, distance_upper_bound=bound)[0].min()))
            yield name, Margin(side, distance)


def cut_for(result: Segmentation, name: str, lines: Any, point: Any, normal: Any, keep: Any) -> Cut:
    """Return the cut that the arguments of `Segmentation.cut` describe."""
    box = _solid_outline(result, name)[0]
    if (lines is None) == (point is None and normal is None):
        raise InputError("A cut is either lines, or a point and a normal; give one of the two.")
    if isinstance(lines, Cut):
        return lines if keep is None else Cut.through(lines.lines, keep, lines.axis)
    return Cut.plane(point, normal, result.spacing, box, keep) if lines is None else Cut.through(lines, keep)


def resection(result: Segmentation, name: str) -> Resection:
    resector = Resector(result, name)
    cut = next(each.cut for each in result.objects if each.name == name)
    if cut is None:
        raise InputError(f"'{name}' has no cut; make one with `cut`.")
    return resector.apply(cut)


def split(result: Segmentation) -> Segmentation:
    """Return the result with each cut object replaced by its sides. A child goes to the side that holds all of it."""
    if not any(each.cut for each in result.objects):
        raise InputError("No object has a cut, so there are no sides; make one first.")
    colours, taken = object_colours(result), {each.name for each in result.objects}
    ids = count(max(result.ids) + 1)
    parts: list[Part] = []
    records: list[Object] = []
    sides: dict[str | None, dict[str, Patch]] = {}
    for each in result.objects:
        own = result.parts_of(each.name)
        if each.cut is None:
            parts += own
            records.append(replace(each, colour=colours[each.name]))
            continue
        done, sides[each.name] = resection(result, each.name), {}
        for word, mask, colour in (("remnant", done.remnant, REMNANT), ("resected", done.resected, RESECTED)):
            if mask.any():
                name = next(n for k in count(1) if (n := f"{each.name} {word}" + f" {k}" * (k > 1)) not in taken)
                sides[each.name][name] = patch = boxes.cropped(done.box, mask)
                parts.append(Part.of_pixels(next(ids), patch, name))
                records.append(Object(name, each.settings.replace(parts={}), None, each.parent, colour))
    divided = replace(result, parts=tuple(parts), energy=None, settings=result.settings_for({p.id for p in parts}))

    def adopted(child: Object) -> Object:
        outline = divided.outline(child.name)
        hosts = (name for name, side in sides[child.parent].items() if not patches.difference(outline, [side])[1].size)
        return replace(child, parent=next(hosts, None))

    return replace(divided, records=tuple(adopted(each) if each.parent in sides else each for each in records))


def _solid_outline(result: Segmentation, name: str) -> Patch:
    if len(result.shape) != 3 or result.kind == "cells":
        raise InputError("Only an object in a volume can be cut; use the brush to split a flat one or a cell.")
    return result.outline(name)


def _meeting(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    """Return where a pixel of either mask is followed along `axis` by one of the other."""
    low, high = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
    return (a[low] & b[high]) | (b[low] & a[high])


def _between(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield for each axis the (n, 3) pixels after which two masks meet, and the step along it."""
    for axis, step in enumerate(np.eye(3, dtype=int)):
        meeting = _meeting(a, b, axis)
        yield np.stack(np.unravel_index(np.flatnonzero(meeting), meeting.shape), axis=1), step


def _faces(patch: Patch) -> np.ndarray:
    """Return the middle of each outer face of a patch's voxels."""
    padded = np.pad(patch[1], 1)
    return (
        np.concatenate([pixels + step / 2 for pixels, step in _between(padded, ~padded)]) + boxes.corner(patch[0]) - 1
    )


def _crossings(field: CutField, remnant: np.ndarray, resected: np.ndarray) -> np.ndarray:
    """Return the points of the cut surface that lie between neighbouring voxels of the object."""
    points = []
    for pixels, step in _between(remnant, resected):
        here, there = field.at(tuple(pixels.T)), field.at(tuple((pixels + step).T))
        points.append(pixels + np.outer(here / (here - there), step))
    return np.concatenate(points)
