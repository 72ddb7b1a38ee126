"""The result of a segmentation: parts that may overlap, each stored as a box and a mask."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.distance import nearest_partition, nearest_point
from napari_kconvex.prompts import Prompts
from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from napari_kconvex.results.check import Check
    from napari_kconvex.results.cut import Cut
    from napari_kconvex.results.diameters import Diameters
    from napari_kconvex.results.filters import Filters
    from napari_kconvex.results.nuclei import Nuclei
    from napari_kconvex.results.resection import Resection
    from napari_kconvex.solver.priors.relaxed import PartPrior

Colour = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Part:
    """One part of an object, or one cell.

    Attributes
    ----------
    id
        The seed's label, from 1.
    box, patch
        The part is the pixels of `box` at which the boolean array `patch` is set.
    seeds
        Its seed pixels, shape (n, ndim). Empty for a part from a file that keeps none.
    object
        The name of the object that it belongs to. Each cell is an object of its own.
    name, colour
        What the user chose, if anything. A colour is red, green and blue from 0 to 1.
    prior
        The shape prior that it was solved under, for `Segmentation.check`. It is saved unless it rests on an array.
    confidence
        From 0 to 1: how likely the outline of its object, or of the cell, is right. None if it was not solved.
    """

    id: int
    box: Box
    patch: np.ndarray
    seeds: np.ndarray
    object: str
    name: str = ""
    colour: Colour | None = None
    prior: "PartPrior | None" = None
    confidence: float | None = None

    @classmethod
    def of_pixels(cls, part_id: int, pixels: Patch, owner: str, name: str = "") -> "Part":
        """Return a part of the object `owner` that has no seeds."""
        return cls(part_id, *pixels, np.empty((0, pixels[1].ndim), np.int64), owner, name)

    @property
    def pixels(self) -> Patch:
        return self.box, self.patch

    @property
    def title(self) -> str:
        return self.name or f"{self.object} ({self.id})"

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Return which of the (n, ndim) pixels lie in the part."""
        return patches.covers(self.pixels, points)


@dataclass(frozen=True, eq=False)
class Object:
    """What the user names and measures: the union of some parts. In a result of cells, one record stands for all.

    Attributes
    ----------
    settings, prompts
        What made it. The prompts are None where the parts' seeds and the result's background say all.
    parent
        The name of the object that includes it, as a liver does its lesions.
    colour
        Red, green and blue from 0 to 1. `results.colours.object_colours` gives one to those that have none.
    cut
        The surface that splits it in two, if one is planned. The object itself stays whole.
    """

    name: str
    settings: Settings
    prompts: Prompts | None = None
    parent: str | None = None
    colour: Colour | None = None
    cut: "Cut | None" = None


def solid_patch(part: Part, ndim: int = 3) -> Patch:
    """Return a part's pixels with `ndim` axes: by default as the solver sees them, in (z, y, x)."""
    missing = ndim - part.patch.ndim
    return (slice(0, 1),) * missing + part.box, part.patch[(None,) * missing]


def outline_3d(parts: Iterable[Part]) -> Patch:
    """Return the union of one or more parts in (z, y, x)."""
    return patches.union(map(solid_patch, parts))


def union_over(parts: Iterable[Part], box: Box) -> np.ndarray:
    """Return the union of the parts over `box`, which may be in (z, y, x) although they are 2D."""
    return boxes.painted((solid_patch(part, len(box)) for part in parts), box)


def covering(parts: Iterable[Part], points: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each part that covers any of the pixels, which ones it covers."""
    if not len(points):
        return {}
    low, high = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    found = {}
    for part in parts:
        near = all(s.start <= b and a < s.stop for s, a, b in zip(part.box, low, high, strict=True))
        if near and (covered := part.covers(points)).any():
            found[part.id] = covered
    return found


def under(parts: Iterable[Part], points: np.ndarray) -> np.ndarray:
    """Return which of the pixels lie in any of the parts."""
    return np.any([np.zeros(len(points), bool), *covering(parts, points).values()], axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """Parts in an image of `shape`. It never changes; `dataclasses.replace` makes an edited copy.

    Attributes
    ----------
    kind
        "object" if the parts are a means to outline objects, "cells" if each is a whole thing.
    energy
        The energy relative to an empty result; None if unknown.
    background
        The background seeds, shape (n, ndim).
    notes
        What the user should know about this result, one sentence each.
    scan
        The image, for intensity measurements. It is not saved.
    records
        What is known of objects beyond their names; `objects` has them all.
    nuclear
        The nuclei that were outlined in a channel of their own, or read from a file. `nuclei` ties them to the cells.
    filters, excluded
        The limits that `filtered` was given, and the cells that fail them.
    """

    parts: tuple[Part, ...]
    shape: tuple[int, ...]
    geometry: Geometry
    kind: Literal["object", "cells"] = "object"
    settings: Settings = field(default_factory=Settings)
    energy: float | None = None
    background: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    scan: Scan | None = None
    records: tuple[Object, ...] = ()
    nuclear: "Nuclei | None" = None
    filters: "Filters" = field(default_factory=dict)
    excluded: tuple[Part, ...] = ()

    def __repr__(self) -> str:
        return f"<Segmentation of {len(self.parts)} {'cells' if self.kind == 'cells' else 'parts'} in {self.shape}>"

    @property
    def ids(self) -> list[int]:
        return [part.id for part in self.parts]

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.geometry.spacing

    @property
    def units(self) -> str:
        return self.geometry.units

    @cached_property
    def _by_id(self) -> dict[int, Part]:
        return {part.id: part for part in self.parts}

    def part(self, part_id: int) -> Part:
        if part_id not in self._by_id:
            raise InputError(f"There is no part {part_id}; `ids` lists the {len(self.parts)} that there are.")
        return self._by_id[part_id]

    @cached_property
    def _by_object(self) -> dict[str, tuple[Part, ...]]:
        if self.kind == "cells":
            return {"cells": self.parts}
        groups: dict[str, list[Part]] = {record.name: [] for record in self.records}
        for part in self.parts:
            groups.setdefault(part.object, []).append(part)
        return {name: tuple(parts) for name, parts in groups.items() if parts}

    @cached_property
    def objects(self) -> tuple[Object, ...]:
        """The objects that have parts."""
        known = {record.name: record for record in self.records}
        return tuple(
            known.get(name) or Object(name, self.settings_for({part.id for part in parts}))
            for name, parts in self._by_object.items()
        )

    def settings_for(self, ids: set[int]) -> Settings:
        """Return the settings without those of parts other than `ids`."""
        return self.settings.model_copy(update={"parts": {i: s for i, s in self.settings.parts.items() if i in ids}})

    def parts_of(self, name: str) -> tuple[Part, ...]:
        """Return the parts of an object; none if there is no such object."""
        return self._by_object.get(name, ())

    def outline(self, name: str) -> Patch:
        """Return an object as a box and a mask over it."""
        if not self.parts_of(name):
            raise InputError(f"There is no object '{name}'; there are: {', '.join(self._by_object)}.")
        return patches.union(part.pixels for part in self.parts_of(name))

    def object_mask(self, name: str) -> np.ndarray:
        """Return an object as a full-size boolean mask, with all that lies in it."""
        return boxes.painted([self.outline(name)], boxes.whole(self.shape))

    @cached_property
    def stacked(self) -> tuple[Part, ...]:
        """The parts in the order in which to draw them: children over their parents, and small objects over large."""
        if len(self._by_object) < 2:
            return self.parts
        parents = {each.name: each.parent for each in self.objects}

        def rank(name: str) -> tuple[int, int]:
            depth, above = 0, parents[name]
            while above in parents and depth < len(parents):
                depth, above = depth + 1, parents[above]
            return depth, -sum(int(np.count_nonzero(part.patch)) for part in self.parts_of(name))

        return tuple(part for name in sorted(parents, key=rank) for part in self.parts_of(name))

    def mask(self, part_id: int) -> np.ndarray:
        """Return one part as a full-size boolean mask, overlaps included."""
        part = self.part(part_id)
        return boxes.reframed(part.patch, part.box, boxes.whole(self.shape))

    @property
    def union(self) -> np.ndarray:
        """Boolean mask of the pixels under any part."""
        return self._counted(np.dtype(bool))

    @property
    def overlap(self) -> np.ndarray:
        """The number of parts over each pixel."""
        return self._counted(np.min_scalar_type(len(self.parts)))

    def _counted(self, dtype: np.dtype) -> np.ndarray:
        total = np.zeros(self.shape, dtype)
        for part in self.parts:
            total[part.box] += part.patch
        return total

    @property
    def label_type(self) -> np.dtype:
        """The smallest type that holds the ids."""
        return np.min_scalar_type(max(self.ids, default=0))

    @property
    def labels(self) -> np.ndarray:
        """A partition of the union by part id. Where objects overlap, the child or the smaller one shows."""
        labels = np.zeros(self.shape, self.label_type)
        for part in self.stacked:
            np.copyto(labels[part.box], part.id, where=self.shares[part.id])
        return labels

    @cached_property
    def shares(self) -> dict[int, np.ndarray]:
        """By part id, a mask over its box. Each pixel of an object, or of the cells, goes to the nearest seed."""

        def distance(part: Part) -> np.ndarray:
            seeds = part.seeds if len(part.seeds) else (boxes.corner(part.box) + np.array(part.patch.shape) // 2)[None]
            return nearest_point(seeds, part.box, self.spacing)[0]

        shares: dict[int, np.ndarray] = {}
        for parts in self._by_object.values():
            own = [part.pixels for part in parts]
            masks = nearest_partition(own, map(distance, parts)) if len(parts) > 1 else [mask for _, mask in own]
            shares |= {part.id: mask for part, mask in zip(parts, masks, strict=True)}
        return shares

    def measure(self, image: Scan | np.ndarray | None = None, by: Literal["part", "object"] = "part") -> "pd.DataFrame":
        """Return a table in physical units, with a row a part or a row an object. A cell is both.

        Intensities are of `image`, or of the one segmented.
        """
        if by not in ("part", "object"):
            raise InputError(f"by is {by!r}; choose 'part' or 'object'.")
        if by == "object" and self.kind != "cells":
            from napari_kconvex.results.object_table import measure_objects

            return measure_objects(self, image)
        from napari_kconvex.results.measurements import measure

        return measure(self, image)

    def diameters(self, name: str) -> "Diameters | None":
        """Return an object's longest axial diameter and its perpendicular, with their ends; None if it is empty."""
        from napari_kconvex.results.diameters import diameters

        return diameters(self.outline(name), self.geometry)

    def cut(
        self, name: str, lines: Any = None, *, point: Any = None, normal: Any = None, keep: Any = None
    ) -> "Segmentation":
        """Return the result with a cut through an object, which `resection`, `split` and `measure` then describe.

        Parameters
        ----------
        lines
            Lines on parallel slices, each of two or more (z, y, x) pixels. One gives the plane across its slice.
        point, normal
            In place of lines: a pixel of a plane, and the direction across it, in physical units along z, y and x.
        keep
            A pixel on the side that stays. By default, that is the side with less of the lesions, or else the larger.
        """
        from napari_kconvex.results.resection import cut_for

        cut = cut_for(self, name, lines, point, normal, keep)
        return replace(self, records=tuple(replace(e, cut=cut) if e.name == name else e for e in self.objects))

    def resection(self, name: str) -> "Resection":
        """Return the two sides of an object's cut, their volumes, and the margin of each lesion."""
        from napari_kconvex.results.resection import resection

        return resection(self, name)

    def split(self) -> "Segmentation":
        """Return the result with two objects, such as "liver remnant" and "liver resected", for each that is cut."""
        from napari_kconvex.results.resection import split

        return split(self)

    @cached_property
    def nuclei(self) -> dict[int, Patch]:
        """By cell id, the nucleus as a box and a mask: from a nuclear channel, or as a smear shows it."""
        from napari_kconvex.results.nuclei import nuclei_of

        return nuclei_of(self)

    def filtered(self, filters: "Filters") -> "Segmentation":
        """Return the cells whose columns of `measure` lie within limits, as in ``{"area_um2": (20, None)}``.

        The limits replace any earlier ones. The other cells become `excluded`, and still count as neighbours.
        """
        from napari_kconvex.results.filters import filtered

        return filtered(self, filters)

    def check(self) -> "Check":
        """Verify each part against its seeds and its prior. The report is true if all hold, and says where not."""
        from napari_kconvex.results.check import check

        return check(self)

    def save(self, path: str | PathLike[str], **options: Any) -> None:
        """Write the result in the format that the extension names; see `napari_kconvex.io.results.save`."""
        from napari_kconvex.io.results import save

        save(self, path, **options)


def cell_name(cell_id: int) -> str:
    """Return the name of the object that a cell is."""
    return f"cell {cell_id}"
