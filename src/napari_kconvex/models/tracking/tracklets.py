"""The links that are beyond doubt. They join spots into tracklets, which end wherever something happens."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.models.tracking import weights
from napari_kconvex.models.tracking.costs import Costs
from napari_kconvex.models.tracking.spots import NONE, Spots, pairs_of, trail

_RIVALS = 4


@dataclass(frozen=True, eq=False)
class Tracklets:
    """Runs of spots in consecutive frames.

    Attributes
    ----------
    of_spot
        The tracklet of each spot.
    first, last
        The spots at each tracklet's ends.
    tails, heads
        The trail back from its last spot and on from its first. They show motion, and so reach past a cut.
    """

    of_spot: np.ndarray
    first: np.ndarray
    last: np.ndarray
    tails: np.ndarray
    heads: np.ndarray

    def __len__(self) -> int:
        return len(self.first)


def sure_links(costs: Costs) -> np.ndarray:
    """Return the spot before each spot, or NONE where that is in any doubt."""
    spots = costs.spots
    before = np.full(len(spots), NONE)
    for time in range(1, spots.frames):
        last = spots.of_frame(time - 1)
        here = spots.centre[last]
        ahead = 2 * here - np.where(before[last, None] == NONE, here, spots.centre[before[last]])
        a, b = pairs_of(last, np.hstack([spots.nearest(time, at, _RIVALS, weights.REACH) for at in (here, ahead)]))
        if len(a):
            looks = costs.looks(spots.looks[a], spots.looks[b])
            cost = costs.motion(trail(a, before, weights.WINDOW), b[:, None]) + looks
            sure = _unrivalled(a, cost) & _unrivalled(b, cost) & (cost < weights.SURE_COST)
            sure &= looks < weights.SURE_LOOK
            before[b[sure]] = a[sure]
    return before


def tracklets_of(spots: Spots, before: np.ndarray) -> Tracklets:
    """Return the runs of sure links, cut beside each loose end: there cells may have met, parted or divided."""
    after, kept = _reversed(before), before.copy()
    starts, ends = np.flatnonzero(before == NONE), np.flatnonzero(after == NONE)
    mothers = _beside(spots, starts, -1, 1.5)
    kept[after[mothers[after[mothers] != NONE]]] = NONE
    kept[_beside(spots, ends, 1, 1.0)] = NONE
    first = np.flatnonzero(kept == NONE)
    of_spot = np.empty(len(spots), np.int64)
    of_spot[first] = np.arange(len(first))
    for time in range(1, spots.frames):
        linked = spots.of_frame(time)
        linked = linked[kept[linked] != NONE]
        of_spot[linked] = of_spot[kept[linked]]
    last = np.flatnonzero(_reversed(kept) == NONE)
    last = last[np.argsort(of_spot[last])]
    return Tracklets(of_spot, first, last, trail(last, before, weights.WINDOW), trail(first, after, weights.WINDOW))


def _beside(spots: Spots, loose: np.ndarray, step: int, slack: float) -> np.ndarray:
    """Return the spots, `step` frames later, that come within `slack` times the distance of touching a loose one."""
    own, other = pairs_of(loose, spots.nearest(spots.time[loose] + step, spots.centre[loose], 2, weights.REACH))
    return other[spots.distance(own, spots.centre[other]) < slack * (spots.radius[own] + spots.radius[other])]


def _reversed(before: np.ndarray) -> np.ndarray:
    after = np.full(len(before), NONE)
    after[before[before != NONE]] = np.flatnonzero(before != NONE)
    return after


def _unrivalled(ends: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return which links are cheaper, by the margin, than all others with the same end."""
    order = np.lexsort((cost, ends))
    same = np.diff(ends[order]) == 0
    close = same & (np.diff(cost[order]) < weights.SURE_MARGIN)
    best = np.empty(len(ends), bool)
    best[order] = ~np.r_[False, same] & ~np.r_[close, False]
    return best
