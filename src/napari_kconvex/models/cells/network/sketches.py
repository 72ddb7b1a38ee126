"""The network's cells as the start of EC-moves."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import bounds_of
from napari_kconvex.imageops.grids import Grid, regridded
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.cells.network.instances import Instances
from napari_kconvex.models.cells.sketches import CellTask, Slots, with_ellipses
from napari_kconvex.solver.priors.elliptical import EllipticalHedgehog
from napari_kconvex.solver.priors.geodesic_star import GeodesicStar
from napari_kconvex.solver.priors.prior import ShapePrior

SURE = 2.5
"""The log-odds at which a cell's unary term is clipped. A pixel of another cell counts as surely outside."""
ELLIPTICAL = 0.9
"""A cell that has this share of its volume inside its own ellipse gets that ellipse's hedgehog."""
EMPTY = 0.2
"""Below this confidence nothing seems to be there."""


class MapSketches:
    """See `Sketches`. They are the first of `cells`, one for each of the task's priors."""

    noise = 0.0

    def __init__(self, task: CellTask, cells: Instances, confidence: np.ndarray, radius: float) -> None:
        count, self.cells, self.grid = len(task.priors), cells, cells.maps.grid
        self.pixel, self.levels = np.array(self.grid.pixel) / radius, np.ones(count)
        self.confidence = confidence[:count]
        self.empty = self.confidence < EMPTY
        # A prior that was not chosen to fit may have to cut deep into a sketch.
        self._whole = not task.adaptive
        self._values = expit(-cells.maps.border)
        seeds = np.array([prior.seeds[0] for prior in task.priors])
        layers = (ndimage.find_objects(layer, count) for layer in cells.owners)
        places = zip(self.grid.containing(seeds).tolist(), *layers, strict=True)
        self._boxes: list[Box] = [
            boxes.enclosing([tuple(slice(at, at + 1) for at in seed), *filter(None, own)]) for seed, *own in places
        ]

    def priors(self, task: CellTask) -> list[ShapePrior]:
        """A compact cell gets its ellipse's hedgehog; a bent or branching one a geodesic star, which can follow it."""
        count, grid = len(task.priors), self.grid
        centres, covariances = self.cells.moments
        powers, axes = np.linalg.eigh((grid.ndim + 2) * covariances)
        matrices = (axes / np.sqrt(powers)[:, None]) @ axes.mT
        labels, points = self.cells.members
        inner = _inside_ellipses(labels - 1, points, centres, matrices)
        compact = inner >= ELLIPTICAL * np.bincount(labels - 1, minlength=len(inner))
        centres = (centres + 0.5) * grid.stride - 0.5 + boxes.corner(grid.box)
        priors = with_ellipses(task, centres[:count], matrices[:count] / grid.stride)
        for i, prior in enumerate(priors):
            if task.adaptive and not (compact[i] and isinstance(prior, EllipticalHedgehog)):
                priors[i] = GeodesicStar(prior.seeds, guide=self._guide(i))
            elif prior.needs_guide:
                priors[i] = replace(prior, guide=self._guide(i))
        return priors

    def _guide(self, cell: int) -> tuple[Grid, np.ndarray]:
        """Return a cell's sketch on the image's own pixels."""
        grid, place = self.grid, boxes.grown(self._boxes[cell], 1, self.grid.shape)
        fine = Grid.native(grid.pixels(place), grid.pixel)
        mask = (self.cells.owners[:, *place] == cell + 1).any(axis=0)
        mask = regridded(mask, grid, fine, boxes.whole(fine.shape), boxes.corner(place))
        return fine, mask.astype(np.float32)

    def extents(self, band: float) -> tuple[np.ndarray, np.ndarray]:
        low, high = bounds_of(self._boxes).swapaxes(0, 1)
        margin = 1 + self._whole * band * (high - low).max(axis=1, keepdims=True)
        corner, stride = boxes.corner(self.grid.box), self.grid.stride
        return corner + (low - margin) * stride, corner + (high + margin) * stride - 1

    def draw(self, cells: np.ndarray, band: float, pull: float, slots: Slots) -> None:
        grid, whole = self.grid, self._whole or not np.isfinite(band)
        shift = (0.5 - boxes.corner(grid.box)) / grid.stride - 0.5
        maps = self.cells.owners, self.cells.inside, self._values
        _rasterise(*maps, 1 / grid.stride, shift, cells + 1, pull, whole, *slots)


@kernel
def _inside_ellipses(rows: np.ndarray, points: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return how many of each cell's points lie in its ellipse."""
    counts = np.zeros(len(centres))
    for p in range(len(rows)):
        i, total = rows[p], 0.0
        for a in range(3):
            along = 0.0
            for b in range(3):
                along += matrices[i, a, b] * (points[b, p] - centres[i, b])
            total += along * along
        counts[i] += total <= 1
    return counts


@kernel
def _rasterise(
    owners: np.ndarray,
    inside: np.ndarray,
    intensity: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    labels: np.ndarray,
    pull: float,
    whole: bool,
    bounds: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    mask: np.ndarray,
    movable: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill in the `Slots` by linear interpolation. The pixel x lies at `x * scale + shift` on the maps."""
    nz, ny, nx = inside.shape
    for i in range(len(bounds)):
        corner, extent, low, high, label = bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3], labels[i]
        for a in range(extent[0]):
            z = min(max((a + corner[0]) * scale[0] + shift[0], 0.0), nz - 1.0)
            for b in range(extent[1]):
                y = min(max((b + corner[1]) * scale[1] + shift[1], 0.0), ny - 1.0)
                for c in range(extent[2]):
                    x = min(max((c + corner[2]) * scale[2] + shift[2], 0.0), nx - 1.0)
                    odds = value = 0.0
                    for w in range(int(z), int(np.ceil(z)) + 1):
                        for v in range(int(y), int(np.ceil(y)) + 1):
                            for u in range(int(x), int(np.ceil(x)) + 1):
                                share = (1 - abs(z - w)) * (1 - abs(y - v)) * (1 - abs(x - u))
                                here = min(max(inside[w, v, u], -SURE), SURE)
                                held = owners[0, w, v, u] == label or owners[1, w, v, u] == label
                                if here > 0 and not (held or owners[2, w, v, u] == label):
                                    here = -SURE
                                odds += share * here
                                value += share * intensity[w, v, u] * (here > -SURE)
                    values[i, a, b, c], own[i, a, b, c], mask[i, a, b, c] = value, pull * odds, odds > 0
                    movable[i, a, b, c] = whole or abs(odds) < 0.99 * SURE
                    allowed[i, a, b, c] = low[0] <= a < high[0] and low[1] <= b < high[1] and low[2] <= c < high[2]
