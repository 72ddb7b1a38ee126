"""What may have happened where a tracklet ends: the cell went on, was missed, was hidden in a clump, or divided."""

import heapq
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_kconvex.models.tracking import weights
from napari_kconvex.models.tracking.costs import Costs, surprise
from napari_kconvex.models.tracking.spots import NONE, pairs_of, trail
from napari_kconvex.models.tracking.tracklets import Tracklets

_NEAREST, _SEARCHED, _KEPT = 6, 30, 4


class Event(NamedTuple):
    """What follows the end of the tracklet `source`.

    Attributes
    ----------
    targets
        The tracklets that start from it: one after a *bridge*, two after a division, and none after a merge.
    path
        Where the cell is in the frames after its tracklet, in which it was not found.
    explains
        The tracklets that lie on that path. They may be this cell, merged with another or in pieces.
    """

    source: int
    targets: tuple[int, ...]
    cost: float
    path: np.ndarray
    explains: tuple[int, ...] = ()


class Events:
    """Proposes events. A cell may be missed in the open for up to `max_gap` frames."""

    def __init__(self, costs: Costs, before: np.ndarray, tracklets: Tracklets, max_gap: int) -> None:
        self.costs, self.spots, self.tracklets, self.max_gap = costs, costs.spots, tracklets, max_gap
        self.start, self.end = self.spots.time[tracklets.first], self.spots.time[tracklets.last]
        self.length = self.end - self.start + 1
        self._members = np.split(np.argsort(tracklets.of_spot, kind="stable"), self.length.cumsum()[:-1])
        self._last_looks, self._first_looks = self._looks(tracklets.tails), self._looks(tracklets.heads)
        linked = np.flatnonzero(before != NONE)[:: 1 + len(before) // 2000]
        usual = costs.motion(trail(before[linked], before, weights.WINDOW), linked[:, None]) if len(linked) else [0]
        self._usual = float(np.median(usual))
        steps = (tracklets.tails != NONE).sum(axis=1) - 1
        moved = self.spots.centre[tracklets.last] - self.spots.centre[tracklets.tails[np.arange(len(steps)), steps]]
        self._velocity = moved / np.maximum(steps, 1)[:, None]
        self._near = self._starts_near_ends()
        self._routes = dict(self._through_clumps())

    def bridges(self) -> list[Event]:
        routes = self._routes
        pairs = np.array(sorted({*map(tuple, self._near.tolist()), *routes}), np.int64).reshape(-1, 2)
        if not len(pairs):
            return []
        (a, b), pieces = pairs.T, self.tracklets
        gaps = self.start[b] - self.end[a]
        cost = np.maximum(self.costs.motion(pieces.tails[a], pieces.heads[b]) - self._usual, 0)
        # What the image's edge cuts off changes a cell's size at will.
        whole = ~self.spots.at_border[pieces.last[a]] & ~self.spots.at_border[pieces.first[b]]
        cost += self.costs.looks(self._last_looks[a], self._first_looks[b], gaps) * np.where(whole, 1, 0.5)
        least = cost + weights.HIDDEN * (gaps - 1)
        worthy = ((_rank(a, least) < _KEPT) | (_rank(b, least) < _KEPT)) & (cost < 2 * weights.APPEAR)
        bridges = (
            self._bridge(source, target, own, routes.get((source, target), ()))
            for (source, target), own in zip(pairs[worthy].tolist(), cost[worthy].tolist(), strict=True)
        )
        return [bridge for bridge in bridges if bridge is not None]

    def divisions(self) -> list[Event]:
        spots, pieces, (a, b) = self.spots, self.tracklets, self._near.T
        missed = self.start[b] - self.end[a] - 1
        distance = spots.distance(pieces.first[b], spots.centre[pieces.last[a]])
        likely = self._near[_rank(a, distance + 0.3 * missed) < _NEAREST]
        groups = np.split(likely, np.flatnonzero(np.diff(likely[:, 0])) + 1)
        triples = [(group[0, 0], *two) for group in groups for two in combinations(group[:, 1], 2)]
        mother, one, other = np.array(triples, np.int64).reshape(-1, 3).T
        daughters = np.stack([one, other])
        missed = self.start[daughters] - self.end[mother] - 1
        centres = spots.centre[pieces.first[daughters]]
        scale = np.maximum(2 * spots.radius[pieces.last[mother]], 1) * np.sqrt(1 + missed.max(axis=0) / 4)
        offset = spots.distance(pieces.last[mother], centres.mean(axis=0)) / weights.DAUGHTER_OFFSET
        apart = np.linalg.norm(centres[0] - centres[1], axis=1) / weights.DAUGHTER_DISTANCE
        looks = self._first_looks[daughters]
        sizes = (looks[..., 0] - self._last_looks[mother, 0] - np.log(weights.DAUGHTER_SIZE)) / weights.DAUGHTER_SPREAD
        cost = weights.DIVIDE + (offset**2 + apart**2) / scale**2 / 2 + surprise(sizes).sum(axis=0)
        cost += surprise((looks[0] - looks[1]) / weights.SISTER_SPREAD).mean(axis=1)
        # Sisters live side by side. Two tracklets that follow each other are one cell.
        worthy = (self.start[daughters].max(axis=0) <= self.end[daughters].min(axis=0)) & (cost < 2.5 * weights.APPEAR)
        worthy &= _rank(mother, np.where(worthy, cost, np.inf)) < _KEPT
        return [self._division(int(mother[i]), (int(one[i]), int(other[i])), cost[i]) for i in np.flatnonzero(worthy)]

    def merges(self) -> Iterator[Event]:
        """Yield an event for each way in which a tracklet may run into a clump that lasts to the movie's end."""
        spots, pieces = self.spots, self.tracklets
        for (source, host), route in self._routes.items():
            times, last = np.arange(self.end[source] + 1, spots.frames), pieces.last[source]
            cost = weights.MERGE + weights.HIDDEN * len(times)
            if self.end[host] < times[-1] or cost > weights.APPEAR or self.length[source] < weights.WINDOW / 2:
                continue
            hosts = np.concatenate([self._members[each] for each in (*route, host)])
            if np.median(spots.looks[hosts].sum(axis=1)) > self._last_looks[source].sum() + np.log(weights.CLUMP):
                ahead = spots.centre[last] + np.outer(times - self.end[source], self._velocity[source])
                path = self._inside(hosts, ahead - spots.centre[hosts])
                cost += float(np.linalg.norm(path - ahead, axis=1).mean())
                yield Event(source, (), cost, path, self._passed(times, self._under(times, path, spots.radius[last])))

    def _inside(self, hosts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the places at `offsets` from the centres of spots, or as far that way as lies well inside them."""
        shares = 0.8 * self.spots.radius[hosts] / np.maximum(np.linalg.norm(offsets, axis=1), 1e-9)
        return self.spots.centre[hosts] + offsets * np.minimum(shares, 1)[:, None]

    def _looks(self, trails: np.ndarray) -> np.ndarray:
        """Return the median looks at an end of each tracklet. The very last may be spoilt by what happens there."""
        trails = trails[:, :3]
        own = (trails != NONE) & (self.tracklets.of_spot[trails] == np.arange(len(trails))[:, None])
        return np.median(self.spots.looks[np.where(own, trails, trails[:, :1])], axis=1)

    def _starts_near_ends(self) -> np.ndarray:
        """Return the pairs of tracklets of which the second starts soon after the first ends, and near it."""
        spots, pieces = self.spots, self.tracklets
        starts = spots.subset(pieces.first)
        here = spots.centre[pieces.last]
        near = [
            starts.nearest(self.end + gap, at, _NEAREST, weights.REACH)
            for gap in range(1, min(self.max_gap, spots.frames) + 2)
            for at in (here, here + gap * self._velocity)
        ]
        return np.column_stack(pairs_of(np.arange(len(pieces)), np.hstack(near)))

    def _through_clumps(self) -> Iterator[tuple[tuple[int, int], tuple[int, ...]]]:
        """Yield pairs of tracklets with those between, each of which touches the last: a clump that may hide a cell."""
        spots, last, first = self.spots, self.tracklets.last[self._near[:, 0]], self.tracklets.first[self._near[:, 1]]
        touch = spots.distance(last, spots.centre[first]) < 1.2 * (spots.radius[last] + spots.radius[first])
        following: dict[int, list[int]] = {}
        for source, target in self._near[touch & (spots.time[first] - spots.time[last] == 1)].tolist():
            following.setdefault(source, []).append(target)
        start = self.start.tolist()
        for source in following:
            routes: dict[int, tuple[int, ...]] = dict.fromkeys(following[source], ())
            waiting = [(start[target], target) for target in sorted(routes)]
            while waiting and len(routes) < _SEARCHED:
                _, host = heapq.heappop(waiting)
                for target in following.get(host, ()):
                    if target not in routes and start[target] - self.end[source] <= weights.LONGEST_HIDDEN:
                        routes[target] = (*routes[host], host)
                        heapq.heappush(waiting, (start[target], target))
            yield from (((source, target), route) for target, route in routes.items())

    def _bridge(self, source: int, target: int, cost: float, route: tuple[int, ...]) -> Event | None:
        """Return the bridge along a straight line, or else with the clump `route`; None if its gap is too long."""
        spots, times = self.spots, np.arange(self.end[source] + 1, self.start[target])
        ends = [self.tracklets.last[source], self.tracklets.first[target]]
        if not len(times):
            return Event(source, (target,), cost, spots.centre[:0])
        radius = spots.radius[ends].mean()
        path = _between(spots.centre[ends], len(times))
        under = self._under(times, path, radius)
        if route and (under == NONE).all(axis=1).any():
            hosts = np.concatenate([self._members[host] for host in route])
            offsets = _between(spots.centre[ends] - spots.centre[hosts[[0, -1]]], len(times))
            path = self._inside(hosts, offsets)
            under = self._under(times, path, radius)
        missed = int((under == NONE).all(axis=1).sum())
        if missed > self.max_gap:
            return None
        cost += weights.MISSED * missed + weights.HIDDEN * (len(times) - missed)
        return Event(source, (target,), cost, path, self._passed(times, under))

    def _division(self, mother: int, daughters: tuple[int, int], cost: float) -> Event:
        """Return a division, before which the mother may be found in pieces for some frames, or not at all."""
        spots, pieces, births = self.spots, self.tracklets, self.start[list(daughters)]
        times, last = np.arange(self.end[mother] + 1, births.min()), pieces.last[mother]
        cost += weights.FADED * np.ptp(births)
        if not len(times):
            return Event(mother, daughters, cost, spots.centre[:0])
        middle = spots.centre[pieces.first[list(daughters)]].mean(axis=0)
        path = _between(np.array([spots.centre[last], middle]), len(times))
        under = self._under(times, path, 1.3 * spots.radius[last])
        seen = (under != NONE).any(axis=1)
        cost += np.where(seen, weights.HIDDEN, weights.FADED).sum()
        return Event(mother, daughters, cost, path[: int(seen.cumprod().sum())], self._passed(times, under))

    def _passed(self, times: np.ndarray, under: np.ndarray) -> tuple[int, ...]:
        """Return the tracklets that lie within `times`, and mostly on a path over the spots `under`."""
        met, counts = np.unique(self.tracklets.of_spot[under[under != NONE]], return_counts=True)
        is_within = (self.start[met] >= times[0]) & (self.end[met] <= times[-1])
        return tuple(met[is_within & (counts > 0.6 * self.length[met])].tolist())

    def _under(self, times: np.ndarray, path: np.ndarray, radius: float) -> np.ndarray:
        """Return the spots in each frame that hold the centre of a cell on `path`, or whose centre it holds."""
        near = self.spots.nearest(times, path, 4, weights.REACH)
        return np.where(
            self.spots.distance(near, path[:, None]) < np.maximum(self.spots.radius[near], radius), near, NONE
        )


def _between(ends: np.ndarray, count: int) -> np.ndarray:
    """Return `count` points at equal steps between two."""
    return np.linspace(ends[0], ends[1], count + 2)[1:-1]


def _rank(groups: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return each entry's place in its group, from 0 for the cheapest."""
    order = np.lexsort((cost, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
