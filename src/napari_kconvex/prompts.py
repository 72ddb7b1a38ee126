"""All that a user has said about one object, or about the cells of one image."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.points import among, same, same_groups, without

ANY_PART = 0
"""In place of a part's id: the object as a whole, or every cell."""

_no_points = partial(np.empty, (0, 0), np.int64)


class Correction(NamedTuple):
    """Pixels that must lie in a part, if `include`, or else outside it. The error round them is corrected too."""

    points: np.ndarray
    include: bool
    part: int = ANY_PART


@dataclass(frozen=True, eq=False)
class Prompts:
    """It never changes. Pixels are integer arrays of shape (n, ndim), and a patch is a box with a mask over it.

    Each of `corrections`, `painted` and `erased` overrules what stands before it in this list. The methods keep the
    newest mark on a pixel in force.

    Attributes
    ----------
    strokes
        The seed pixels of each part, by rising id.
    background
        Pixels that no part may take.
    around
        The pixels inside a box or loop that was drawn round the object.
    within
        The region that the result may not leave, if there is one.
    masks
        By id, the parts that were imported or drawn whole. They are not solved, but can be corrected.
    corrections
        Oldest first. They share no pixel.
    painted, erased
        By part id, the pixels that were put in or taken out by hand. They hold exactly.
    deleted
        The seeds of deleted cells, which are not to be found again.
    others
        The outlines of other objects, to keep out of. A session adds them for each solve, and they are not saved.
    """

    strokes: dict[int, np.ndarray]
    background: np.ndarray
    around: np.ndarray = field(default_factory=_no_points)
    within: Patch | None = None
    masks: dict[int, Patch] = field(default_factory=dict)
    corrections: tuple[Correction, ...] = ()
    painted: dict[int, Patch] = field(default_factory=dict)
    erased: dict[int, Patch] = field(default_factory=dict)
    deleted: np.ndarray = field(default_factory=_no_points)
    others: tuple[Patch, ...] = ()

    @classmethod
    def none(cls, ndim: int) -> "Prompts":
        return cls({}, np.empty((0, ndim), np.int64))

    @property
    def ids(self) -> set[int]:
        """The ids of the parts that the user has made."""
        return {*self.strokes, *self.masks, *self.painted}

    @property
    def blank(self) -> bool:
        """Whether there is nothing to make a part of."""
        return not (self.ids or len(self.around) or self.corrections)

    @property
    def inside(self) -> np.ndarray:
        """The pixels that say where the object is: its strokes, or else its loop, or else its inclusions."""
        strokes = self.gathered(self.strokes.values())
        return next((found for found in (strokes, self.around) if len(found)), self.corrected(include=True))

    def forbidden(self, box: Box) -> np.ndarray:
        """Return the mask over `box` of what lies outside `within` or in `others`."""
        taken = boxes.painted(self.others, box)
        return taken if self.within is None else taken | ~boxes.painted([self.within], box)

    def corrected(self, *, include: bool) -> np.ndarray:
        """Return all the pixels that corrections put inside, or outside."""
        return self.gathered(c.points for c in self.corrections if c.include == include)

    def grouped_corrections(self) -> dict[tuple[bool, int], np.ndarray]:
        """Return the corrections' pixels by `include` and `part`."""
        targets = sorted({c[1:] for c in self.corrections})
        return {target: self.gathered(c.points for c in self.corrections if c[1:] == target) for target in targets}

    def gathered(self, groups: Iterable[np.ndarray]) -> np.ndarray:
        """Return groups of pixels as one array."""
        return np.concatenate([self.background[:0], *(points for points in groups if len(points))])

    def same_basis(self, other: "Prompts") -> bool:
        """Return whether the two differ at most in their corrections and hand edits."""
        return (
            same_groups(self.strokes, other.strokes)
            and same(self.background, other.background)
            and same(self.around, other.around)
            and _same_patches(*({0: each.within} if each.within else {} for each in (self, other)))
            and _same_patches(self.masks, other.masks)
        )

    def equals(self, other: "Prompts") -> bool:
        """Return whether the two give the same result."""
        return (
            self.same_basis(other)
            and same_groups(self.grouped_corrections(), other.grouped_corrections())
            and _same_patches(self.painted, other.painted)
            and _same_patches(self.erased, other.erased)
        )

    def with_strokes(self, strokes: dict[int, np.ndarray]) -> "Prompts":
        old = self.strokes
        strokes = {i: old[i] if i in old and same(old[i], points) else points for i, points in sorted(strokes.items())}
        new = self.gathered(without(p, old.get(i, p[:0])) for i, p in strokes.items() if p is not old.get(i))
        rest = self.without_corrections(new, include=False)._unerased(new)
        erased = {i: patch for i, patch in rest.erased.items() if i in old or i not in strokes}  # an id may be reused
        return replace(rest, strokes=strokes, erased=erased)

    def with_background(self, background: np.ndarray) -> "Prompts":
        if same(background, self.background):
            return self
        new = without(background, self.background)
        return replace(self.without_corrections(new, include=True)._unpainted(new), background=background)

    def with_correction(self, correction: Correction) -> "Prompts":
        points, include, part = correction
        rest = self.without_corrections(points)
        rest = rest._unerased(points, part) if include else rest._unpainted(points, part)
        return replace(rest, corrections=(*rest.corrections, correction))

    def without_corrections(self, points: np.ndarray, *, include: bool | None = None) -> "Prompts":
        """Return the prompts without the corrections at these pixels: all of them, or those of one kind."""
        kept = (
            c._replace(points=without(c.points, points)) if include in (None, c.include) else c
            for c in self.corrections
        )
        return replace(self, corrections=tuple(correction for correction in kept if len(correction.points)))

    def with_painted(self, patch: Patch, part: int) -> "Prompts":
        return replace(self, painted=_plus(self.painted, patch, part), erased=_minus(self.erased, patch, part))

    def with_erased(self, patch: Patch, part: int) -> "Prompts":
        return replace(self, painted=_minus(self.painted, patch, part), erased=_plus(self.erased, patch, part))

    def without_erased(self, patch: Patch, part: int = ANY_PART) -> "Prompts":
        return replace(self, erased=_minus(self.erased, patch, part))

    def without_parts(self, ids: set[int], seeds: np.ndarray) -> "Prompts":
        """Return the prompts without all that is about some parts, and without the inclusions at their `seeds`."""

        def rest(by_id: dict[int, Any]) -> dict[int, Any]:
            return {i: value for i, value in by_id.items() if i not in ids}

        return replace(
            self,
            strokes=rest(self.strokes),
            masks=rest(self.masks),
            corrections=tuple(
                c for c in self.corrections if c.part not in ids and not (c.include and among(c.points, seeds).any())
            ),
            painted=rest(self.painted),
            erased=rest(self.erased),
        )

    def _unerased(self, points: np.ndarray, part: int = ANY_PART) -> "Prompts":
        if not self.erased or not len(points):
            return self
        return self.without_erased(patches.of_points(points), part)

    def _unpainted(self, points: np.ndarray, part: int = ANY_PART) -> "Prompts":
        if not self.painted or not len(points):
            return self
        return replace(self, painted=_minus(self.painted, patches.of_points(points), part))


def _plus(by_id: dict[int, Patch], patch: Patch, part: int) -> dict[int, Patch]:
    return by_id | {part: patches.union([by_id[part], patch]) if part in by_id else patch}


def _minus(by_id: dict[int, Patch], patch: Patch, part: int) -> dict[int, Patch]:
    """Take a patch out of the entries that concern `part`."""
    rest = {
        i: patches.difference(own, [patch]) if part in (ANY_PART, i) or i == ANY_PART else own
        for i, own in by_id.items()
    }
    return {i: own for i, own in rest.items() if own[1].size}


def _same_patches(a: Mapping[int, Patch], b: Mapping[int, Patch]) -> bool:
    return a.keys() == b.keys() and all(
        patch is b[i] or (patch[0] == b[i][0] and np.array_equal(patch[1], b[i][1])) for i, patch in a.items()
    )
