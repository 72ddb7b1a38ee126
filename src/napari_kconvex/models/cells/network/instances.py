"""The cells in the network's maps, found or seeded, and how far each can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.models.cells.network.maps import Maps
from napari_kconvex.models.cells.network.territories import cores, greatest, territories, to_outline
from napari_kconvex.models.cells.network.weights import CONFIDENCE, INSTANCES, InstanceWeights

LAYERS = 3
"""The most cells that can share a voxel."""


@dataclass(frozen=True, eq=False)
class Instances:
    """Cells 1 to `count` on the grid of `maps`. Measures have a row a cell, and lengths are in the grid's steps.

    Attributes
    ----------
    owners
        (LAYERS, z, y, x): the cell nearest to each voxel, then any others that share it; 0 for none.
    inside
        The log-odds that a voxel lies in one of these cells.
    """

    maps: Maps
    owners: np.ndarray
    inside: np.ndarray
    count: int

    @cached_property
    def _voxels(self) -> np.ndarray:
        return np.flatnonzero(self.owners[0])

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.owners[0].ravel()[self._voxels]

    @cached_property
    def _distance(self) -> np.ndarray:
        return to_outline(self.owners[0], self.maps.steps).ravel()[self._voxels]

    @cached_property
    def volume(self) -> np.ndarray:
        """In voxels, of what is nearest to the cell."""
        return np.bincount(self._labels, minlength=self.count + 1)[1:]

    @cached_property
    def half_width(self) -> np.ndarray:
        """The radius of the widest ball in the cell."""
        return greatest(self._distance, self._labels, self.count)[1:]

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """The label, (n,), and the position, (3, n), of every voxel of every whole cell."""
        entries = np.flatnonzero(self.owners)
        return self.owners.ravel()[entries], np.array(np.unravel_index(entries, self.owners.shape)[1:], float)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The centroid and the covariance of each whole cell, in voxels along (z, y, x)."""
        labels, points = self.members
        volume = np.maximum(np.bincount(labels, minlength=self.count + 1), 1)
        centre = np.array([np.bincount(labels, axis, len(volume)) / volume for axis in points])
        points = points - centre[:, labels]
        covariance = np.tile(np.eye(3) / 12, (len(volume), 1, 1))
        for a, b in zip(*np.triu_indices(3), strict=True):
            covariance[:, a, b] += np.bincount(labels, points[a] * points[b], len(volume)) / volume
            covariance[:, b, a] = covariance[:, a, b]
        return centre.T[1:], covariance[1:]

    @cached_property
    def half_length(self) -> np.ndarray:
        """The long half axis of the ellipse with the cell's moments."""
        steps = np.array(self.maps.steps)
        return np.sqrt((self.maps.grid.ndim + 2) * np.linalg.eigvalsh(self.moments[1] * np.outer(steps, steps))[:, -1])

    def middles(self) -> np.ndarray:
        """Return a voxel of each cell that is deep in it and near its centroid."""
        rows, points = self._labels - 1, np.stack(np.unravel_index(self._voxels, self.inside.shape), axis=1)
        away = np.linalg.norm((points - self.moments[0][rows]) * self.maps.steps, axis=1)
        merit = (1 + away.max(initial=0) + self._distance - away / 4).astype(np.float32)
        best = merit == greatest(merit, self._labels, self.count)[self._labels]
        middles = np.zeros((self.count, 3), np.int64)
        middles[rows[best]] = points[best]
        return middles

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """What the confidence rests on. Above all, the predicted depth should be the depth of the cell as found."""
        maps = self.maps
        foreground, depth, border = (expit(m.ravel()[self._voxels]) for m in (maps.foreground, maps.depth, maps.border))
        actual, rim = self._distance / self.half_width[self._labels - 1], self._distance < 1

        def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            total, weight = (np.bincount(self._labels, w, self.count + 1)[1:] for w in (values * weights, weights))
            return total / np.maximum(weight, 1e-6)

        everywhere = np.ones(len(depth))
        return {
            "constant": np.ones(self.count),
            "doubt": np.sqrt(mean(1 - foreground, actual)),
            "misfit": np.sqrt(mean((depth - actual) ** 2, everywhere)),
            "peak": greatest(depth, self._labels, self.count)[1:],
            "outline": mean(border, rim),
            "seams": np.sqrt(mean(border, actual > 0.5)),
            "thin": 1 / np.maximum(self.half_width, 1),
        }

    @cached_property
    def confidence(self) -> np.ndarray:
        """The expected intersection over union with the true cell."""
        return expit(sum(weight * self.features[name] for name, weight in CONFIDENCE.items())) * (self.volume > 0)

    def support(self, other: "Instances") -> np.ndarray:
        """Return the mean, over the middle of each cell, of the confidence of the `other` cells on the same grid."""
        beneath = np.r_[0, other.confidence][other.owners[0].ravel()[self._voxels]]
        total, weight = (np.bincount(self._labels, self._distance * w, self.count + 1)[1:] for w in (beneath, 1))
        return total / np.maximum(weight, 1e-6)

    def only(self, kept: np.ndarray) -> "Instances":
        """Return the cells of the mask `kept`, numbered from 1."""
        numbers = np.r_[0, np.cumsum(kept) * kept].astype(np.int32)
        return Instances(self.maps, numbers[self.owners], self.inside, int(kept.sum()))


def found_cells(maps: Maps, w: InstanceWeights = INSTANCES) -> Instances:
    """Return a cell for each core, however doubtful."""
    inside = maps.foreground
    markers = _cores(maps, inside, w)
    return Instances(maps, _divided(maps, markers, inside, w), inside, int(markers.max()))


def seeded_cells(maps: Maps, seeds: Sequence[np.ndarray], w: InstanceWeights = INSTANCES) -> Instances:
    """Return a cell for each array of seed voxels. Cores that the maps ascribe to no seed keep their own ground."""
    count, inside = len(seeds), maps.foreground
    hills = _cores(maps, inside, w)
    if np.isfinite(maps.seeded.flat[0]):
        inside = inside + w.seeded * (maps.seeded - maps.foreground)
    points, labels = np.concatenate(seeds), np.repeat(np.arange(1, count + 1), [len(own) for own in seeds])
    hill, claimant = np.unique(np.c_[hills[*points.T], labels], axis=0).T
    claims = np.bincount(hill, minlength=hills.max() + 1)
    strange = np.bincount(hills.ravel(), np.where(maps.seeded > 0, 1, -1).ravel()) < 0
    numbers = np.where(strange & (claims == 0), count + 1, 0).astype(np.int32)
    numbers[hill] = claimant * (claims[hill] == 1)
    numbers[0] = 0
    markers = numbers[hills] * (inside > 0)
    markers[*points.T] = labels
    owners = _divided(maps, markers, inside, w)
    owners[owners > count] = 0
    strokes = [i for i, own in enumerate(seeds, 1) if len(own) > 1]
    if strokes:
        _follow_strokes(maps, owners, inside, {i: seeds[i - 1] for i in strokes})
    return Instances(maps, owners, inside, count)


def _cores(maps: Maps, inside: np.ndarray, w: InstanceWeights) -> np.ndarray:
    return cores(expit(maps.depth) * (inside > 0), w.least_peak, w.saddle, w.core)


def _divided(maps: Maps, markers: np.ndarray, inside: np.ndarray, w: InstanceWeights) -> np.ndarray:
    within = inside > 0
    cost = np.full(inside.shape, np.inf, np.float32)
    cost[within] = 1 + w.border * expit(maps.border[within]) ** 2
    owners = np.zeros((LAYERS, *inside.shape), np.int32)
    owners[:2] = territories(markers, cost, within & (maps.overlap > 0), maps.steps)
    return owners


def _follow_strokes(maps: Maps, owners: np.ndarray, inside: np.ndarray, strokes: dict[int, np.ndarray]) -> None:
    """Give each stroke the foreground within its cell's usual half width, also where it crosses other cells."""
    steps, shape = maps.steps, inside.shape
    distance, places = to_outline(owners[0], steps), ndimage.find_objects(owners[0], max(strokes))
    for label, points in strokes.items():
        if (place := places[label - 1]) is None:
            continue
        box = boxes.grown(boxes.enclosing([place, boxes.around_points(points)]), 2, shape)
        away, own = nearest_point(points, box, steps)[0], owners[0][box] == label
        outline = away[own & (distance[box] < 1)]
        wanted = (away <= (np.median(outline) if len(outline) else 0)) & (inside[box] > 0)
        for layer in owners[:, *box]:
            layer[wanted & (layer == 0) & (owners[:, *box] != label).all(axis=0)] = label
