"""The energy of one object: the cost of the outline of its parts' union, less the unary potentials in that union."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.neighbours import flat_offsets
from napari_kconvex.imageops.threads import in_runs, side_by_side
from napari_kconvex.solver.moves.contrast import Contrast
from napari_kconvex.solver.moves.part import PartState, Terms


@dataclass(frozen=True, eq=False)
class UnionEnergy:
    """An integer energy on one grid.

    Attributes
    ----------
    unaries
        int32, (models, z, y, x): `D(background) - D(foreground)` under each intensity model. A pixel takes the
        greatest among the models of the parts that cover it.
    unit
        The energy that the integer 1 stands for.
    covered
        Voxels that count as covered whatever the parts do: those of parts that may not move.
    """

    unaries: np.ndarray
    contrast: Contrast
    unit: float = 1.0
    covered: np.ndarray | None = None

    def terms(self, state: PartState, pixels: np.ndarray, model: int, others: np.ndarray) -> Terms:
        """Return the terms of a part with intensity `model` at flat `pixels` of its box.

        `others`, shape (models, *box), says where *other* parts of each model lie.
        """
        coordinates = state.coordinates(pixels)
        weights = self.contrast.at(coordinates)
        unaries = self.unaries[:, *coordinates.T].astype(np.int64)
        if self.covered is not None:
            others = others | self.covered[state.box]
        others = others.reshape(len(others), -1)
        under = others[:, pixels]
        earned = np.where(under, unaries, np.iinfo(np.int32).min).max(axis=0)
        unary = np.where(under.any(axis=0), np.maximum(unaries[model] - earned, 0), unaries[model])
        covered = others[0] if len(others) == 1 else others.max(axis=0)
        offsets = flat_offsets(self.contrast.steps, state.mask.shape)
        in_runs(lambda run: _free_inner_borders(pixels[run], covered, offsets, unary[run], weights[run]), len(pixels))
        return Terms(unary, weights, weights)

    def total(self, cover: np.ndarray) -> int:
        """Return the energy, relative to an empty object, where parts of each model cover the masks `cover`."""
        if self.covered is not None:
            cover = cover | self.covered
        union = np.ascontiguousarray(cover[0] if len(cover) == 1 else cover.max(axis=0))

        def outline() -> int:
            pixels = np.flatnonzero(dilated(union) > union)
            return sum(in_runs(lambda run: self._outline_at(pixels[run], union), len(pixels)))

        def gain() -> int:
            own = self.unaries
            best = own[0] if len(cover) == 1 else np.where(cover, own, np.iinfo(np.int32).min).max(axis=0)
            return int(best.sum(where=union, dtype=np.int64))

        cost, earned = side_by_side(outline, gain)
        return cost - earned

    def _outline_at(self, pixels: np.ndarray, union: np.ndarray) -> int:
        """Return the weight of the edges from flat `pixels` outside the union to those in it."""
        weights = self.contrast.at(np.stack(np.unravel_index(pixels, union.shape), axis=1).astype(np.int32))
        outline = np.zeros(len(pixels), np.int64)
        _free_inner_borders(pixels, union.ravel(), flat_offsets(self.contrast.steps, union.shape), outline, weights)
        return int(outline.sum())


@kernel
def _free_inner_borders(
    pixels: np.ndarray, covered: np.ndarray, offsets: np.ndarray, unary: np.ndarray, weights: np.ndarray
) -> None:
    """Make a covered pixel's edges free, and add the weight of each edge to a covered neighbour to the unary term."""
    last = len(covered) - 1
    for v in range(len(pixels)):
        p = pixels[v]
        if covered[p]:
            weights[v] = 0
            continue
        total = unary[v]
        for k in range(len(offsets)):
            saved = weights[v, k] * covered[np.uint64(min(max(p + offsets[k], 0), last))]
            total += saved
            weights[v, k] -= saved
        unary[v] = total
