"""The EC-move of a convex part. It is not submodular, so a trust region lowers it while the prior's weight rises."""

from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.cut.problem import cost_change
from napari_kconvex.solver.moves.part import PartState, Terms
from napari_kconvex.solver.priors.convex import filled, is_convex, trimmed, triples

ANNEALING = 4
"""The factor by which the weight of a triple rises from one stage to the next."""
STEPS = 5
"""The most cuts that a stage makes."""
STRIDE = 3
"""How many pixels the outline may move in one step."""
TOLERANCE = 0.003
"""A fall of energy is ignored if, per pixel of the outline, it is below this share of a typical pixel's terms."""


def convex_move(state: PartState, pixels: np.ndarray, terms: Terms, cut: Cutter) -> np.ndarray:
    """Return a convex mask that differs from the present one only at the open `pixels`.

    A present mask that is convex is returned itself unless the energy strictly falls. So is one that no change of
    these pixels can make convex.
    """
    move = _Move(state, pixels, terms, cut)
    relaxed = state.mask.copy()
    # Ties, as under other parts, go to the present mask, which leaves less to be made convex.
    relaxed.ravel()[pixels] = cut(move.problem._replace(unary=move.problem.unary + state.mask.ravel()[pixels]))
    feasible = is_convex(state.mask)
    if feasible and move.rise(state.mask, relaxed) >= -move.tolerance:
        return state.mask
    mask = move.annealed(relaxed)
    return state.mask if mask is None or (feasible and move.rise(state.mask, mask) >= -move.tolerance) else mask


class _Shape:
    """A mask with its triples, and their gradient and the distance to its outline at the pixels near that outline."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self.box = boxes.grown(boxes.around_mask(mask), STRIDE, mask.shape)
        self.triples = triples(mask[self.box])

    def surroundings(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the flat pixels of `free` near the outline, the triples that a flip of each adds, and its depth."""
        patch = self.mask[self.box]
        rings = [dilated(patch) > eroded(patch)]
        while len(rings) < STRIDE:
            rings.append(dilated(rings[-1]))
        wanted = free[self.box] & rings[-1]
        near = np.flatnonzero(wanted)
        slope = self.triples.ends[wanted] - self.triples.middles[wanted]
        depth = STRIDE + 0.5 - np.sum([ring.ravel()[near] for ring in rings], axis=0)
        pixels = np.flatnonzero(boxes.reframed(wanted, self.box, boxes.whole(free.shape)))
        return pixels, slope * np.where(patch.ravel()[near], -1.0, 1.0), depth


class _Move:
    """One part's move: its energy, exact, as a cut problem over the open pixels, and the steps that add convexity."""

    def __init__(self, state: PartState, pixels: np.ndarray, terms: Terms, cut: Cutter) -> None:
        self.state, self.pixels, self.terms, self.cut = state, pixels, terms, cut
        self.problem = state.problem(pixels, terms)
        self.free = np.zeros(state.mask.shape, bool)
        self.free.ravel()[pixels] = True
        self.room = self.free | state.mask
        self.edges = np.maximum(terms.leave, terms.enter).sum(axis=1, dtype=np.int64)
        magnitudes = np.abs(terms.unary) + self.edges / 4
        self.unary_scale = max(1.0, float(magnitudes.sum()) / max(1, int(np.count_nonzero(magnitudes))))
        self.tolerance = TOLERANCE * self.unary_scale * np.count_nonzero(state.mask > eroded(state.mask))

    def rise(self, before: np.ndarray, after: np.ndarray) -> int:
        return cost_change(self.problem, before.ravel()[self.pixels], after.ravel()[self.pixels])

    def annealed(self, mask: np.ndarray) -> np.ndarray | None:
        """Return a convex mask of low energy near `mask`, or None if the pixels that cannot change rule one out.

        The weight of a triple starts at a fraction of what filling them all would cost, and rises until none is
        left or filling them is no dearer than paying for them.
        """
        shape, found = _Shape(mask), []
        weight = 0.0
        while shape.triples.total and weight < 16 * self.unary_scale:
            hull = filled(shape.mask, self.state.constraints)
            if not (hull > self.room).any():
                found.append(hull)
            price = min((self.rise(shape.mask, other) for other in found), default=np.inf) / shape.triples.total
            if price <= weight + self.tolerance / shape.triples.total:
                break
            # Where filling is barred, the pixel that ends most triples pays at first as much as a typical one's terms.
            weight = ANNEALING * weight or min(price, self.unary_scale / shape.triples.ends.max()) / ANNEALING
            shape = self.descended(shape, weight)
        if not shape.triples.total:
            found.append(shape.mask)
        elif not found:
            held = filled(self.state.mask > self.free, self.state.constraints)
            return None if (held > self.room).any() else trimmed(shape.mask, held, self.state.constraints)
        return min(found, key=lambda other: self.rise(mask, other))

    def descended(self, shape: _Shape, weight: float) -> _Shape:
        """Lower the energy plus `weight` a triple. A changed pixel pays `multiplier` times its depth, which adapts."""
        near, slope, depth = shape.surroundings(self.free)
        multiplier, refused = -0.1 * weight * slope.min(initial=0), False
        for _ in range(STEPS):
            mask = self.step(shape.mask, near, weight * slope + multiplier * depth)
            flipped = mask.ravel()[near] != shape.mask.ravel()[near]
            if not flipped.any():
                if refused or multiplier * STRIDE < 1:
                    break
                multiplier, refused = multiplier / 8, True
                continue
            rise, proposal = self.rise(shape.mask, mask), _Shape(mask)
            predicted = -rise - weight * slope[flipped].sum()
            actual = -rise - weight * (proposal.triples.total - shape.triples.total)
            multiplier *= 0.5 if actual > 0.25 * predicted else 2 if actual > 0 else 4
            refused = actual <= 0
            if not refused:
                shape = proposal
                if not shape.triples.total or actual < 0.05 * weight * shape.triples.total:
                    break
                near, slope, depth = shape.surroundings(self.free)
        return shape

    def step(self, mask: np.ndarray, near: np.ndarray, flip_cost: np.ndarray) -> np.ndarray:
        """Return `mask` after the best move in which a flip of each of the pixels `near` costs its `flip_cost`."""
        rows = np.searchsorted(self.pixels, near)
        unary = self.terms.unary[rows] + np.where(mask.ravel()[near], flip_cost, -flip_cost).astype(np.int64)
        # A pixel that would lose far more by a flip than its edges can give back stays out of the cut.
        undecided = np.where(mask.ravel()[near], unary, -unary) <= self.edges[rows] + 2 * self.unary_scale
        free = np.zeros(mask.shape, bool)
        free.ravel()[near[undecided]] = True
        state = replace(self.state, mask=mask)
        pixels = state.open_pixels(free)
        kept = np.searchsorted(near, pixels)
        terms = Terms(unary[kept], self.terms.leave[rows[kept]], self.terms.enter[rows[kept]])
        mask = mask.copy()
        mask.ravel()[pixels] = self.cut(state.problem(pixels, terms))
        return mask
