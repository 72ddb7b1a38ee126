"""The k-regions model: each part keeps to its seed's Voronoi region, so one cut solves them all exactly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.moves.initialise import Layout
from napari_kconvex.solver.moves.part import PartState
from napari_kconvex.solver.priors.constraints import Constraints


class Regions(Overlapping):
    """The parts of a layout, which moves see as a single one: their union."""

    def __init__(self, energy: UnionEnergy, layout: Layout, models: Sequence[int], cut: Cutter) -> None:
        self.members = layout.states
        self.territories = layout.nearest([state.movable | state.mask for state in self.members])
        union = union_state(self.members, self.territories, layout.grid.shape)
        super().__init__(by_territory(energy, self.members, self.territories, models), [union], [0], cut)

    def part_masks(self) -> list[np.ndarray]:
        """Return each part's mask over its box."""
        pairs = zip(self.members, self.territories, strict=True)
        return [self.union(state.box) & territory | state.mask for state, territory in pairs]


def union_state(states: Sequence[PartState], territories: Sequence[np.ndarray], shape: tuple[int, ...]) -> PartState:
    """Return the union of the parts as one part over a whole grid of `shape`.

    In each of the `territories`, which do not overlap, it has that part's edges. An edge that crosses into another
    territory is met by the part there.
    """
    constraints = Constraints.none(shape, states[0].constraints.steps)
    mask, movable = np.zeros(shape, bool), np.zeros(shape, bool)
    for state, territory in zip(states, territories, strict=True):
        np.copyto(constraints.edge_bits[state.box], state.constraints.edge_bits, where=territory)
        mask[state.box] |= state.mask & territory
        movable[state.box] |= state.movable & territory
    return PartState(boxes.whole(shape), mask, movable, constraints)


def by_territory(
    energy: UnionEnergy, states: Sequence[PartState], territories: Sequence[np.ndarray], models: Sequence[int]
) -> UnionEnergy:
    """Return the energy with one intensity model, which in each territory is that of its part."""
    if len(energy.unaries) == 1:
        return energy
    unary = energy.unaries[0].copy()
    for state, territory, model in zip(states, territories, models, strict=True):
        np.copyto(unary[state.box], energy.unaries[model][state.box], where=territory)
    return replace(energy, unaries=unary[None])
