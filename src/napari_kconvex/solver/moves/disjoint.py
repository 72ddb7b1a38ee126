"""The k-disjoint model: parts exclude each other, and alpha-expansion moves them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping, best_support
from napari_kconvex.solver.moves.part import Support
from napari_kconvex.solver.moves.regions import by_territory, joined


class Disjoint(Overlapping):
    """Parts that share no cell, unless a coarse one holds seeds of both. The energy is that of overlapping parts."""

    def __init__(self, energy: UnionEnergy, supports: Sequence[Support], models: Sequence[int], cut: Cutter) -> None:
        super().__init__(energy, supports, models, cut)
        seeded = np.zeros(self.cover.shape[1:], bool)
        for support in supports:
            seeded[support.box] |= support.mask > support.movable
        for support in supports:
            support.movable = support.movable > seeded[support.box]

    def move(self, part: int, free: np.ndarray) -> bool:
        """Expand a part within `free`, then the background into that part, until neither lowers the energy."""
        moved = self.expand(part, free)
        while super().move(part, free & self.supports[part].mask):
            moved = True
            if not self.expand(part, free):
                break
        return moved

    def expand(self, part: int, free: np.ndarray) -> bool:
        """Make the best move in which cells of `free` switch to `part`. Return whether the energy fell.

        If another part's edge `p -> q` loses q, it must lose p too. That is the edge `q -> p` for the expanding part.
        """
        support, free = self.supports[part], free > self.supports[part].mask
        forces = support.constraints.forces.copy()
        rivals = [(other, boxes.shared(support.box, self.supports[other].box)) for other in range(len(self.supports))]
        rivals = [(other, common) for other, common in rivals if other != part and all(boxes.extent(common))]
        for other, common in rivals:
            rival, there = self.supports[other], boxes.inside(common, self.supports[other].box)
            corner = boxes.corner(rival.box) - boxes.corner(support.box)
            cells = np.argwhere(rival.mask[there] & free[boxes.inside(common, support.box)]) + boxes.corner(there)
            _reverse_edges(cells, rival.mask, rival.constraints.forces, support.constraints.steps, corner, forces)
        growing = replace(support, constraints=replace(support.constraints, forces=forces))
        pixels, terms = self.open_terms(part, growing, free)
        if len(self.cover) > 1:
            # A cell that changes part changes intensity model too, even for the worse.
            at = tuple(support.coordinates(pixels).T)
            gains, owned = self.energy.gains[:, *at].astype(np.int64), self.cover[:, *at] > 0
            terms.gain[...] += np.minimum(gains[self.models[part]] - gains, 0).sum(axis=0, where=owned)
        mask = best_support(growing, pixels, terms, self.cut)
        if mask is support.mask:
            return False
        taken = mask > support.mask
        self.assign(part, mask)
        for other, _ in rivals:
            rival = self.supports[other]
            self.assign(other, rival.mask > boxes.reframed(taken, support.box, rival.box))
        return True

    def expand_background(self) -> bool:
        """Make the best move in which any cells, of all parts at once, switch to the background."""
        masks = [support.mask for support in self.supports]
        union = joined(self.supports, masks, self.cover.shape[1:])
        regions = Overlapping(by_territory(self.energy, self.supports, masks, self.models), [union], [0], self.cut)
        if not regions.move(0, union.movable):
            return False
        for part, support in enumerate(self.supports):
            self.assign(part, support.mask & union.mask[support.box])
        return True


@kernel
def _reverse_edges(
    cells: np.ndarray, mask: np.ndarray, forces: np.ndarray, steps: np.ndarray, corner: np.ndarray, out: np.ndarray
) -> None:
    """For each edge from `mask` into its `cells`, set the opposite edge in `out`; there `mask` starts at `corner`."""
    nz, ny, nx = mask.shape
    for i in range(len(cells)):
        z, y, x = cells[i, 0], cells[i, 1], cells[i, 2]
        oz, oy, ox = z + corner[0], y + corner[1], x + corner[2]
        for k in range(len(steps)):
            dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
            if not (0 <= z + dz < nz and 0 <= y + dy < ny and 0 <= x + dx < nx and mask[z + dz, y + dy, x + dx]):
                continue
            if 0 <= oz + dz < out.shape[0] and 0 <= oy + dy < out.shape[1] and 0 <= ox + dx < out.shape[2]:
                out[oz, oy, ox] |= out.dtype.type((np.int64(forces[z + dz, y + dy, x + dx]) >> (k ^ 1) & 1) << k)
