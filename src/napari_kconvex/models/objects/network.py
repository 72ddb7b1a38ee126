"""The network that says, in one window, which voxels belong to the marked object.

`training/objects/train.py` fits it to generated scenes. There is one for volumes and one for flat images.
"""

from pathlib import Path

import numpy as np

from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.appearance.network import run_network
from napari_kconvex.models.objects.cues import Belief, cues, packed, unpacked
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.windows import SIDE, axes_of

FILES = {ndim: Path(__file__).with_name(f"network{ndim}d.onnx") for ndim in (2, 3)}
_MULTIPLE = {2: 16, 3: 8}
"""Each side of a network's input is a multiple of this."""


def predict(sampler: Sampler, grid: Grid, marks: Marks, earlier: np.ndarray | None = None, turn: int = 0) -> Belief:
    """Return the network's belief on `grid`, given the marks and an `earlier` outline as `cues` takes it.

    The window is first brought into a standard pose, so a mirrored or transposed image gives the mirrored or
    transposed belief. An odd `turn` takes the opposite pose, in which the network makes somewhat other errors.
    """
    ndim, given = axes_of(sampler), cues(sampler, grid, marks, earlier)
    first = int(np.argmin(sampler.shape)) if ndim == 2 else marks.slice_axis(sampler.pixel)
    leans = [_lean(given[0], axis) for axis in range(3)]
    order = sorted(range(3), key=lambda axis: (axis != first, abs(leans[axis])))
    mirrored = tuple(axis for axis in range(3) if (leans[axis] < 0) != turn % 2)
    given = np.flip(given, tuple(axis + 1 for axis in mirrored)).transpose(0, *(axis + 1 for axis in order))
    sides = given.shape[-ndim:]
    shape = tuple(max(SIDE[ndim], side + -side % _MULTIPLE[ndim]) for side in sides)
    (blocks,) = run_network(FILES[ndim], packed(given.reshape(len(given), *sides), shape)[None])
    odds = unpacked(blocks[0], sides).reshape(given.shape[1:])
    return Belief(grid, np.ascontiguousarray(np.flip(odds.transpose(np.argsort(order)), mirrored)))


def _lean(values: np.ndarray, axis: int) -> float:
    """Return the first moment of `values` along an axis, about its middle."""
    profile = values.mean(axis=tuple(a for a in range(3) if a != axis), dtype=float)
    return float((profile - profile.mean()) @ np.linspace(-1, 1, len(profile))) / len(profile)
