"""The hedgehog prior: the outline's normal stays within theta of a vector field."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints


def add_cones(constraints: Constraints, potential: np.ndarray, spacing: tuple[float, ...], theta: float) -> None:
    """Add `p -> q` wherever `potential`, a distance to the seed, falls by more than `|pq| sin(theta)`.

    These edges form no cycle, and every level set of the potential is feasible.
    """
    lengths = np.linalg.norm(constraints.steps * spacing, axis=1)
    # The margin keeps rounding from deciding the edges that lie exactly on the cone.
    falls = (lengths * (np.sin(np.radians(theta)) + 1e-3)).astype(np.float32)
    mark_falls(potential, constraints.steps, falls, constraints.forces)


def along_field(field: np.ndarray, spacing: tuple[float, ...], theta: float, steps: np.ndarray) -> Constraints:
    """Return the hedgehog of the outward vectors `field`, of shape (3, z, y, x). A zero vector leaves a pixel free.

    Each pixel also forces the touching neighbour that lies most nearly against its vector.
    """
    shape = field.shape[1:]
    constraints = Constraints.none(shape, steps)
    inward = -field / np.maximum(np.linalg.norm(field, axis=0), 1e-30)
    steepest, successor = np.zeros(shape), np.zeros_like(constraints.forces)
    for k, step in enumerate(steps):
        here = tuple(slice(max(0, -s), max(0, n - max(0, s))) for s, n in zip(step, shape, strict=True))
        cosine = np.tensordot(step * spacing / np.linalg.norm(step * spacing), inward[(slice(None), *here)], 1)
        bit = constraints.forces.dtype.type(1 << k)
        constraints.forces[here] |= bit * (cosine > np.sin(np.radians(theta)) + 1e-3)
        if np.abs(step).max() == 1:
            successor[here][cosine > steepest[here]] = bit
            steepest[here] = np.maximum(steepest[here], cosine)
    constraints.forces[...] |= successor
    return constraints


@kernel
def mark_falls(potential: np.ndarray, steps: np.ndarray, falls: np.ndarray, forces: np.ndarray) -> None:
    """Set bit k of `forces[p]` where `potential[p] - potential[p + steps[k]] > falls[k]`."""
    nz, ny, nx = potential.shape
    for z in range(nz):
        for y in range(ny):
            for k in range(len(steps)):
                dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
                if not (0 <= z + dz < nz and 0 <= y + dy < ny and abs(dx) < nx):
                    continue
                low, high = max(0, -dx), min(nx, nx - dx)
                here, out = potential[z, y, low:high], forces[z, y, low:high]
                there = potential[z + dz, y + dy, low + dx : high + dx]
                bit, fall = forces.dtype.type(1 << k), falls[k]
                for x in range(high - low):
                    out[x] |= bit if here[x] - there[x] > fall else forces.dtype.type(0)
