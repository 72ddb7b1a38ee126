"""What a user has drawn for one object: strokes, background and corrections, each a set of pixels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

OUTSIDE, ANY_PART = -1, 0


@dataclass(frozen=True, eq=False)
class Correction:
    """Pixels that must lie `OUTSIDE`, in `ANY_PART`, or in the part whose id is `target`."""

    points: np.ndarray
    target: int


@dataclass(frozen=True, eq=False)
class Marks:
    """Pixels as integer (n, ndim) arrays. Corrections come oldest first, share no pixel, and overrule the rest.

    Attributes
    ----------
    strokes
        The seed of each part, by the part's id.
    """

    strokes: dict[int, np.ndarray]
    background: np.ndarray
    corrections: tuple[Correction, ...] = ()

    @classmethod
    def none(cls, ndim: int) -> "Marks":
        return cls({}, np.empty((0, ndim), np.int64))

    def corrected(self, *, inside: bool) -> np.ndarray:
        """Return all the pixels that corrections put inside, or outside."""
        return self.gathered(c.points for c in self.corrections if (c.target != OUTSIDE) == inside)

    def by_target(self) -> dict[int, np.ndarray]:
        targets = sorted({correction.target for correction in self.corrections})
        return {t: self.gathered(c.points for c in self.corrections if c.target == t) for t in targets}

    def gathered(self, groups: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([self.background[:0], *groups])

    def withdrawn(self, points: np.ndarray, *, inside: bool | None = None) -> "Marks":
        """Return the marks without the corrections at these pixels: all of them, or those of one kind."""
        kept = []
        for correction in self.corrections:
            rest = correction.points
            if inside in (None, correction.target != OUTSIDE):
                rest = without(rest, points)
            if len(rest):
                kept.append(correction if rest is correction.points else Correction(rest, correction.target))
        return replace(self, corrections=tuple(kept))

    def correcting(self, points: np.ndarray, target: int) -> "Marks":
        return replace(self, corrections=(*self.withdrawn(points).corrections, Correction(points, target)))

    def drawing(self, strokes: dict[int, np.ndarray]) -> "Marks":
        """Return the marks with other strokes. What is newly drawn overrules an older exclusion."""
        old = self.strokes
        strokes = {i: old[i] if i in old and same(old[i], points) else points for i, points in sorted(strokes.items())}
        new = self.gathered(without(p, old.get(i, p[:0])) for i, p in strokes.items() if p is not old.get(i))
        return replace(self.withdrawn(new, inside=False), strokes=strokes)

    def behind(self, background: np.ndarray) -> "Marks":
        """Return the marks with another background. What is newly drawn overrules an older inclusion."""
        if same(background, self.background):
            return self
        return replace(self.withdrawn(without(background, self.background), inside=True), background=background)

    def lacking(self, ids: set[int], seeds: np.ndarray) -> "Marks":
        """Return the marks without some parts' strokes, and the inclusions that went to them or to their `seeds`."""
        corrections = tuple(
            c for c in self.corrections if c.target == OUTSIDE or not (c.target in ids or among(c.points, seeds).any())
        )
        return Marks({i: points for i, points in self.strokes.items() if i not in ids}, self.background, corrections)

    def equals(self, other: "Marks") -> bool:
        return (
            same_groups(self.strokes, other.strokes)
            and same(self.background, other.background)
            and same_groups(self.by_target(), other.by_target())
        )


def among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return which of the pixels are also in `others`."""
    return np.isin(_keys(points), _keys(others))


def without(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the pixels that are not in `others`; the same array if that is all of them."""
    if not len(points) or not len(others) or not (gone := among(points, others)).any():
        return points
    return points[~gone]


def joined(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    extra = without(others, points)
    return np.concatenate([points, extra]) if len(extra) else points


def same(points: np.ndarray, others: np.ndarray) -> bool:
    if points is others or points.shape != others.shape:
        return points is others
    return points.tobytes() == others.tobytes() or np.array_equal(np.sort(_keys(points)), np.sort(_keys(others)))


def same_groups(a: Mapping[int, np.ndarray], b: Mapping[int, np.ndarray]) -> bool:
    return a.keys() == b.keys() and all(same(points, b[key]) for key, points in a.items())


def _keys(points: np.ndarray) -> np.ndarray:
    """Return a number for each pixel, packing its coordinates into 63 bits."""
    ndim = points.shape[1]
    return points @ (1 << (63 // ndim) * np.arange(ndim - 1, -1, -1, dtype=np.int64))
