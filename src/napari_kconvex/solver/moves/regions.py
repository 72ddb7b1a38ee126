"""The k-regions model: each part keeps to its seed's Voronoi cell, so one cut solves them all exactly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.moves.initialise import Layout
from napari_kconvex.solver.moves.part import Support
from napari_kconvex.solver.priors.constraints import Constraints


class Regions(Overlapping):
    """The parts of a layout, which moves see as a single one: their union."""

    def __init__(self, energy: UnionEnergy, layout: Layout, models: Sequence[int], cut: Cutter) -> None:
        self.members = layout.supports
        self.territories = layout.nearest([support.movable | support.mask for support in self.members])
        union = joined(self.members, self.territories, layout.grid.shape)
        super().__init__(by_territory(energy, self.members, self.territories, models), [union], [0], cut)

    def shares(self) -> list[np.ndarray]:
        """Return each part's mask over its box."""
        pairs = zip(self.members, self.territories, strict=True)
        return [self.union(support.box) & territory | support.mask for support, territory in pairs]


def joined(supports: Sequence[Support], territories: Sequence[np.ndarray], shape: tuple[int, ...]) -> Support:
    """Return the union of the parts as one part over a whole grid of `shape`.

    In each of the `territories`, which do not overlap, it has that part's edges. An edge that crosses into another
    territory is met by the part there.
    """
    constraints = Constraints.none(shape, supports[0].constraints.steps)
    mask, movable = np.zeros(shape, bool), np.zeros(shape, bool)
    for support, territory in zip(supports, territories, strict=True):
        np.copyto(constraints.forces[support.box], support.constraints.forces, where=territory)
        mask[support.box] |= support.mask & territory
        movable[support.box] |= support.movable & territory
    return Support(boxes.whole(shape), mask, movable, constraints)


def by_territory(
    energy: UnionEnergy, supports: Sequence[Support], territories: Sequence[np.ndarray], models: Sequence[int]
) -> UnionEnergy:
    """Return the energy with one intensity model, which in each territory is that of its part."""
    if len(energy.gains) == 1:
        return energy
    gain = energy.gains[0].copy()
    for support, territory, model in zip(supports, territories, models, strict=True):
        np.copyto(gain[support.box], energy.gains[model][support.box], where=territory)
    return replace(energy, gains=gain[None])
