"""The parts of one object on one grid, and the expansion-contraction (EC) move."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.cut.problem import cost_change
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.part import PartState, Terms
from napari_kconvex.solver.moves.trust_region import convex_move


def best_mask(state: PartState, pixels: np.ndarray, terms: Terms, cut: Cutter) -> np.ndarray:
    """Return the mask after the best move over the open `pixels`: the present one unless the energy strictly falls."""
    if state.constraints.convex:
        return convex_move(state, pixels, terms, cut)
    problem = state.problem(pixels, terms)
    before, after = state.mask.ravel()[pixels], cut(problem)
    # Every best choice holds the smallest one, so only a move that adds nothing can be a tie.
    if not (after > before).any() and cost_change(problem, before, after) >= 0:
        return state.mask
    mask = state.mask.copy()
    mask.ravel()[pixels] = after
    return mask


class Overlapping:
    """Parts that may overlap: the k-convexity model.

    Attributes
    ----------
    models
        Each part's intensity model.
    cover
        For each model, the number of its parts over each voxel.
    """

    def __init__(self, energy: UnionEnergy, states: Sequence[PartState], models: Sequence[int], cut: Cutter) -> None:
        self.energy, self.states, self.models, self.cut = energy, states, models, cut
        self.cover = np.zeros(energy.unaries.shape, np.min_scalar_type(len(states)))
        for state, model in zip(states, models, strict=True):
            self.cover[model][state.box] += state.mask.view(np.uint8)

    def union(self, box: Box = (slice(None),) * 3) -> np.ndarray:
        return (self.cover[:, *box].max(axis=0) if len(self.cover) > 1 else self.cover[0][box]) > 0

    def total(self) -> int:
        return self.energy.total(self.cover > 0)

    def assign(self, part: int, mask: np.ndarray) -> None:
        state = self.states[part]
        cover = self.cover[self.models[part]][state.box]
        # One pass over the cover, which is a view with short rows. The difference wraps round, and so does the sum.
        cover += np.subtract(mask.view(np.uint8), state.mask.view(np.uint8), dtype=cover.dtype)
        state.mask = mask

    def move(self, part: int, free: np.ndarray) -> bool:
        """Give a part its best mask within `free`, a mask over its box. Return whether the energy fell."""
        state = self.states[part]
        mask = best_mask(state, *self.open_terms(part, state, free), self.cut)
        if mask is state.mask:
            return False
        self.assign(part, mask)
        return True

    def move_together(self, bands: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
        """Move all parts side by side, each within its band, as if others also covered its mask in `expected`.

        This is a start, which may raise the energy. It does not depend on the number of threads.
        """

        def moved(part: int) -> np.ndarray:
            state = self.states[part]
            return best_mask(state, *self.open_terms(part, state, bands[part], expected[part]), self.cut)

        order = sorted(range(len(bands)), key=lambda part: -np.count_nonzero(bands[part]))
        for part, mask in zip(order, in_parallel(moved, order), strict=True):
            self.assign(part, mask)

    def open_terms(
        self, part: int, state: PartState, free: np.ndarray, expected: np.ndarray | None = None
    ) -> tuple[np.ndarray, Terms]:
        """Return the pixels of `free` that `state`, standing for `part`, can change, and the energy there."""
        pixels = state.open_pixels(free)
        cover, model = self.cover[:, *state.box], self.models[part]
        others = np.stack([counts > (state.mask.view(np.uint8) if m == model else 0) for m, counts in enumerate(cover)])
        if expected is not None:
            others[model] |= expected
        return pixels, self.energy.terms(state, pixels, model, others)
