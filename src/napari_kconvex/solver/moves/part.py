"""The state of one part while it is solved, and the cut problem of its move."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.kernels import kernel, lowest_bit
from napari_kconvex.imageops.threads import in_runs
from napari_kconvex.solver.cut.problem import HARD, CutProblem, blank_problem
from napari_kconvex.solver.priors.constraints import Constraints, clear_implied, clear_implying


class Terms(NamedTuple):
    """An energy as one moving part sees it, at n of its pixels and toward their touching neighbours.

    Attributes
    ----------
    unary
        int64, (n,): the unary potential, by which taking the pixel lowers the energy.
    leave, enter
        int32, (n, 8 or 26): the cost if the pixel is in and that neighbour out, and the other way round. Both are 0
        toward a neighbour outside the image.
    """

    unary: np.ndarray
    leave: np.ndarray
    enter: np.ndarray


@dataclass(eq=False)
class PartState:
    """A part over `box` of a grid. Invariant: `mask` obeys `constraints`.

    Attributes
    ----------
    movable
        Where `mask` may change: not at seeds of either kind, nor on a side of the box that has image beyond it.
    """

    box: Box
    mask: np.ndarray
    movable: np.ndarray
    constraints: Constraints

    def open_pixels(self, free: np.ndarray) -> np.ndarray:
        """Return the flat pixels that a move confined to `free` can change.

        The reduction is exact: what a fixed pixel of the part forces is in, and what would force a fixed pixel
        outside the part is out.
        """
        edges, free = self.constraints, free & self.movable
        pool, pixels, graph = free.ravel(), np.flatnonzero(free), (edges.edge_bits.ravel(), edges.offsets)
        forced, blocked = _pinned(pixels, pool, self.mask.ravel(), *graph)
        pool[forced] = pool[blocked] = False
        clear_implied(pool, forced, *graph)
        clear_implying(pool, blocked, *graph)
        pixels = pixels[pool[pixels]]
        job, cure = f"A cut over {len(pixels):,} pixels", "turn `exact` off, or crop or downsample the image"
        require_memory(len(pixels) * (14 * len(edges.steps) + 100), job, cure)
        return pixels

    def coordinates(self, pixels: np.ndarray) -> np.ndarray:
        """Return the grid coordinates, shape (n, 3), of flat pixels of the box."""
        coordinates = np.empty((len(pixels), 3), np.int32)
        _unravel(pixels, self.mask.shape[1], self.mask.shape[2], boxes.corner(self.box), coordinates)
        return coordinates

    def problem(self, pixels: np.ndarray, terms: Terms) -> CutProblem:
        """Return the move over `open_pixels`, the rest of the part staying as it is."""
        problem = blank_problem(pixels, self.mask.size, self.constraints.offsets, terms.unary)
        mask, edge_bits = self.mask.ravel(), self.constraints.edge_bits.ravel()

        def fill(run: slice) -> None:
            rows = problem._replace(
                places=problem.places[run], capacity=problem.capacity[run], unary=problem.unary[run]
            )
            link(rows, pixels[run], mask, terms.leave[run], terms.enter[run])

        in_runs(fill, len(pixels))
        _harden(problem, pixels, edge_bits)
        return problem


@kernel
def _pinned(
    pixels: np.ndarray, free: np.ndarray, mask: np.ndarray, edge_bits: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the free `pixels` that a fixed one of the part forces, and those that force a fixed one outside it."""
    forced, blocked, inner, outer = np.empty_like(pixels), np.empty_like(pixels), 0, 0
    for p in pixels:
        pinned = False
        if mask[np.uint64(p)]:
            for k in range(len(offsets)):
                # A step that leaves the box lands on a pixel that has no such edge.
                q = np.uint64(min(max(p - offsets[k], 0), len(mask) - 1))
                pinned |= (mask[q] > free[q]) & (np.int64(edge_bits[q]) >> k & 1 > 0) & (np.int64(q) + offsets[k] == p)
            forced[inner] = p
            inner += pinned
            continue
        edges = np.int64(edge_bits[np.uint64(p)])
        while edges:
            q = np.uint64(p + offsets[np.uint64(lowest_bit(edges))])
            edges &= edges - 1
            pinned |= not (mask[q] | free[q])
        blocked[outer] = p
        outer += pinned
    return forced[:inner], blocked[:outer]


@kernel
def _unravel(pixels: np.ndarray, ny: int, nx: int, corner: np.ndarray, coordinates: np.ndarray) -> None:
    for v in range(len(pixels)):
        row, x = divmod(np.uint32(pixels[v]), np.uint32(nx))
        z, y = divmod(row, np.uint32(ny))
        coordinates[v, 0], coordinates[v, 1], coordinates[v, 2] = z + corner[0], y + corner[1], x + corner[2]


@kernel
def link(problem: CutProblem, pixels: np.ndarray, mask: np.ndarray, leave: np.ndarray, enter: np.ndarray) -> None:
    """Fill in a blank problem's soft edges. An edge to a pixel that is not a node becomes a unary term."""
    index, places, offsets, capacity, unary = problem
    last = len(mask) - 1
    for v in range(len(pixels)):
        p, place, total = pixels[v], places[v], unary[v]
        for k in range(enter.shape[1]):
            node = index[np.uint64(place + offsets[k])] > 0
            inside = mask[np.uint64(min(max(p + offsets[k], 0), last))]
            capacity[v, k] = enter[v, k] * node
            total += (enter[v, k] * inside - leave[v, k] * (not inside)) * (not node)
        unary[v] = total


@kernel
def _harden(problem: CutProblem, pixels: np.ndarray, edge_bits: np.ndarray) -> None:
    """Forbid that a node is in while one that it forces is out."""
    index, places, offsets, capacity, _ = problem
    for v in range(len(pixels)):
        edges = np.int64(edge_bits[np.uint64(pixels[v])])
        while edges:
            k = lowest_bit(edges)
            edges &= edges - 1
            forced = index[np.uint64(places[v] + offsets[np.uint64(k)])]
            if forced:
                capacity[np.uint64(forced - 1), np.uint64(k ^ 1)] = HARD
