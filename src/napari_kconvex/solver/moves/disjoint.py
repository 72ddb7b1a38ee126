"""The k-disjoint model: parts exclude each other, and alpha-expansion moves them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping, best_mask
from napari_kconvex.solver.moves.part import PartState
from napari_kconvex.solver.moves.regions import by_territory, union_state


class Disjoint(Overlapping):
    """Parts that share no voxel, unless a coarse one holds seeds of both. The energy is that of overlapping parts."""

    def __init__(self, energy: UnionEnergy, states: Sequence[PartState], models: Sequence[int], cut: Cutter) -> None:
        super().__init__(energy, states, models, cut)
        seeded = np.zeros(self.cover.shape[1:], bool)
        for state in states:
            seeded[state.box] |= state.mask > state.movable
        for state in states:
            state.movable = state.movable > seeded[state.box]

    def move(self, part: int, free: np.ndarray) -> bool:
        """Expand a part within `free`, then the background into that part, until neither lowers the energy."""
        moved = self.expand(part, free)
        while super().move(part, free & self.states[part].mask):
            moved = True
            if not self.expand(part, free):
                break
        return moved

    def expand(self, part: int, free: np.ndarray) -> bool:
        """Make the best move in which voxels of `free` switch to `part`. Return whether the energy fell.

        If another part's edge `p -> q` loses q, it must lose p too. That is the edge `q -> p` for the expanding part.
        """
        state, free = self.states[part], free > self.states[part].mask
        edge_bits = state.constraints.edge_bits.copy()
        rivals = [(other, boxes.shared(state.box, self.states[other].box)) for other in range(len(self.states))]
        rivals = [(other, common) for other, common in rivals if other != part and all(boxes.extent(common))]
        for other, common in rivals:
            rival, there = self.states[other], boxes.inside(common, self.states[other].box)
            corner = boxes.corner(rival.box) - boxes.corner(state.box)
            voxels = np.argwhere(rival.mask[there] & free[boxes.inside(common, state.box)]) + boxes.corner(there)
            _reverse_edges(voxels, rival.mask, rival.constraints.edge_bits, state.constraints.steps, corner, edge_bits)
        growing = replace(state, constraints=replace(state.constraints, edge_bits=edge_bits))
        pixels, terms = self.open_terms(part, growing, free)
        if len(self.cover) > 1:
            # A voxel that changes part changes intensity model too, even for the worse.
            at = tuple(state.coordinates(pixels).T)
            unaries, owned = self.energy.unaries[:, *at].astype(np.int64), self.cover[:, *at] > 0
            terms.unary[...] += np.minimum(unaries[self.models[part]] - unaries, 0).sum(axis=0, where=owned)
        mask = best_mask(growing, pixels, terms, self.cut)
        if mask is state.mask:
            return False
        taken = mask > state.mask
        self.assign(part, mask)
        for other, _ in rivals:
            rival = self.states[other]
            self.assign(other, rival.mask > boxes.reframed(taken, state.box, rival.box))
        return True

    def expand_background(self) -> bool:
        """Make the best move in which any voxels, of all parts at once, switch to the background."""
        masks = [state.mask for state in self.states]
        union = union_state(self.states, masks, self.cover.shape[1:])
        regions = Overlapping(by_territory(self.energy, self.states, masks, self.models), [union], [0], self.cut)
        if not regions.move(0, union.movable):
            return False
        for part, state in enumerate(self.states):
            self.assign(part, state.mask & union.mask[state.box])
        return True


@kernel
def _reverse_edges(
    voxels: np.ndarray, mask: np.ndarray, edge_bits: np.ndarray, steps: np.ndarray, corner: np.ndarray, out: np.ndarray
) -> None:
    """For each edge from `mask` into its `voxels`, set the opposite edge in `out`; there `mask` starts at `corner`."""
    nz, ny, nx = mask.shape
    for i in range(len(voxels)):
        z, y, x = voxels[i, 0], voxels[i, 1], voxels[i, 2]
        oz, oy, ox = z + corner[0], y + corner[1], x + corner[2]
        for k in range(len(steps)):
            dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
            if not (0 <= z + dz < nz and 0 <= y + dy < ny and 0 <= x + dx < nx and mask[z + dz, y + dy, x + dx]):
                continue
            if 0 <= oz + dz < out.shape[0] and 0 <= oy + dy < out.shape[1] and 0 <= ox + dx < out.shape[2]:
                out[oz, oy, ox] |= out.dtype.type((np.int64(edge_bits[z + dz, y + dy, x + dx]) >> (k ^ 1) & 1) << k)
