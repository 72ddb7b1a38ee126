"""What the linker knows of the cells that were found: where they are, and how they look."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

NONE = -1
"""In place of a spot's index."""

_FRAME_DISTANCE = 1e3
_VOTERS = 40


@dataclass(frozen=True, eq=False)
class Spots:
    """One row a cell and frame, in the order of the frames. Lengths are in typical cell diameters.

    Attributes
    ----------
    looks
        (n, 2): the logarithms of the cell's size and of its contrast with the background.
    at_border
        Whether the cell is at the image's edge, where it may come and go.
    """

    frames: int
    time: np.ndarray
    centre: np.ndarray
    radius: np.ndarray
    looks: np.ndarray
    at_border: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    def of_frame(self, time: int) -> np.ndarray:
        return np.arange(*np.searchsorted(self.time, [time, time + 1]))

    def subset(self, rows: np.ndarray) -> "Spots":
        columns = (self.time, self.centre, self.radius, self.looks, self.at_border)
        return Spots(self.frames, *(column[rows] for column in columns))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack([self.time * _FRAME_DISTANCE, self.centre]))

    def nearest(self, time: np.ndarray | int, points: np.ndarray, count: int, reach: float) -> np.ndarray:
        """Return the `count` nearest spots within `reach` of each point at its time, (n, count), padded with NONE."""
        at = np.column_stack([np.broadcast_to(time, len(points)) * _FRAME_DISTANCE, points])
        found = self._tree.query(at, list(range(1, count + 1)), distance_upper_bound=reach)[1]
        return np.where(found < len(self), found, NONE)

    def distance(self, spots: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.centre[spots] - points, axis=-1)

    def steadied(self) -> tuple["Spots", np.ndarray]:
        """Return the spots as if the stage had never jumped, and the shift that was taken from each frame."""
        jumps = np.zeros((self.frames, self.centre.shape[1]))
        for time in range(1, self.frames):
            jumps[time] = self._jump(time)
        shifts = jumps.cumsum(axis=0)
        return replace(self, centre=self.centre - shifts[self.time]), shifts

    def _jump(self, time: int) -> np.ndarray | float:
        """Return the shift that puts most cells on those of this frame, if few of them are near where they were."""
        before = self.centre[self.of_frame(time - 1)]
        voters = before[:: 1 + len(before) // _VOTERS]
        if len(voters) < 5 or (self.nearest(time, voters, 1, 0.35) != NONE).mean() > 0.5:
            return 0.0
        tried = voters[:: 1 + len(voters) // 5]
        near = self.nearest(time, tried, 30, 10)
        shifts = (self.centre[near] - tried[:, None])[near != NONE]
        moved = (voters + shifts[:, None]).reshape(-1, voters.shape[1])
        landed = self.nearest(time, moved, 1, 0.35).reshape(len(shifts), len(voters))
        votes = (landed != NONE).mean(axis=1)
        if votes.max(initial=0) < 0.7:
            return 0.0
        best = landed[votes.argmax()]
        return np.median((self.centre[best] - voters)[best != NONE], axis=0)


def pairs_of(spots: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs of each of `spots` with those in its row of `near`."""
    rows, columns = np.nonzero(near != NONE)
    first, second = np.unique(np.stack([spots[rows], near[rows, columns]]), axis=1)
    return first, second


def trail(spots: np.ndarray, neighbour: np.ndarray, length: int) -> np.ndarray:
    """Return each spot and those that `neighbour` leads to from it, (n, length), padded with NONE."""
    steps = [spots]
    for _ in range(length - 1):
        steps.append(np.where(steps[-1] == NONE, NONE, neighbour[steps[-1]]))
    return np.stack(steps, axis=1)
