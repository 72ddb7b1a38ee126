"""Hard edges `p -> q` ("p forces q": if p is in the part, q is too), and what follows from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import flat_offsets


@dataclass(frozen=True, eq=False)
class Constraints:
    """The hard edges over one box: bit k of `edge_bits[p]` is the edge from p to `p + steps[k]`.

    No edge leaves the box. The steps are those of `neighbour_steps`.

    Attributes
    ----------
    convex
        Whether the part must also be convex. No edges can say so; the moves see to it, and the methods here do not.
    """

    edge_bits: np.ndarray
    steps: np.ndarray
    convex: bool = False

    @classmethod
    def none(cls, shape: tuple[int, ...], steps: np.ndarray) -> "Constraints":
        return cls(np.zeros(shape, np.uint32 if len(steps) <= 32 else np.uint64), steps)

    @cached_property
    def offsets(self) -> np.ndarray:
        return flat_offsets(self.steps, self.edge_bits.shape)

    def violations(self, mask: np.ndarray) -> np.ndarray:
        """Return the pixels of `mask` that force a pixel outside it."""
        violations = np.zeros(mask.shape, bool)
        _find_violations(mask.ravel(), self.edge_bits.ravel(), self.offsets, violations.ravel())
        return violations

    def closure(self, mask: np.ndarray) -> np.ndarray:
        """Return the smallest feasible mask that holds `mask`."""
        missing = np.logical_not(mask, order="C")
        clear_implied(missing.ravel(), np.flatnonzero(self.violations(mask)), self.edge_bits.ravel(), self.offsets)
        return ~missing

    def largest_within(self, mask: np.ndarray) -> np.ndarray:
        """Return the largest feasible mask inside `mask`."""
        violations = self.violations(mask)
        kept = np.greater(mask, violations, order="C")
        clear_implying(kept.ravel(), np.flatnonzero(violations), self.edge_bits.ravel(), self.offsets)
        return kept


@kernel
def _find_violations(mask: np.ndarray, edge_bits: np.ndarray, offsets: np.ndarray, violations: np.ndarray) -> None:
    """Works in runs short enough to stay in the cache, so that the loop over a run is vectorised."""
    run = 1024
    unmet = np.empty(run, edge_bits.dtype)
    for start in range(0, len(mask), run):
        stop = min(start + run, len(mask))
        here, edges, out, used = (
            mask[start:stop],
            edge_bits[start:stop],
            violations[start:stop],
            edge_bits.dtype.type(0),
        )
        for i in range(stop - start):
            used |= edges[i] if here[i] else edge_bits.dtype.type(0)
        if not used:
            continue
        unmet[:] = 0
        for k in range(len(offsets)):
            if not np.int64(used) >> k & 1:
                continue
            low, high = max(start, -offsets[k]), min(stop, len(mask) - offsets[k])
            there, lacking = mask[low + offsets[k] : high + offsets[k]], unmet[low - start : high - start]
            bit = edge_bits.dtype.type(1 << k)
            for i in range(high - low):
                lacking[i] |= edge_bits.dtype.type(0) if there[i] else bit
        for i in range(stop - start):
            out[i] = here[i] & ((edges[i] & unmet[i]) != 0)


@kernel
def clear_implied(pool: np.ndarray, starts: np.ndarray, edge_bits: np.ndarray, offsets: np.ndarray) -> None:
    """Clear in `pool` whatever the flat pixels `starts` force through pixels of the pool."""
    stack = np.empty(len(pool) + 1, np.int32)
    for start in starts:
        stack[0], top = start, 1
        while top:
            top -= 1
            p = stack[top]
            edges = np.int64(edge_bits[p])
            for k in range(len(offsets)):
                q = np.uint64(p + offsets[k] * (edges >> k & 1))
                if pool[q]:
                    pool[q] = False
                    stack[top] = q
                    top += 1


@kernel
def clear_implying(pool: np.ndarray, starts: np.ndarray, edge_bits: np.ndarray, offsets: np.ndarray) -> None:
    """Clear in `pool` whatever forces the flat pixels `starts` through pixels of the pool."""
    stack = np.empty(len(pool) + 1, np.int32)
    for start in starts:
        stack[0], top = start, 1
        while top:
            top -= 1
            q = stack[top]
            for k in range(len(offsets)):
                p = np.uint64(q - offsets[k])
                if p < np.uint64(len(pool)) and pool[p] and np.int64(edge_bits[p]) >> k & 1:
                    pool[p] = False
                    stack[top] = p
                    top += 1
