"""Choosing, for the whole movie at once, the cheapest account of every tracklet's start and end.

It is an integer programme and no assignment, since a division takes two starts together, and an event may account for
the tracklets that it passes over.
"""

from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from napari_kconvex.models.tracking import weights
from napari_kconvex.models.tracking.costs import Costs
from napari_kconvex.models.tracking.events import Event, Events
from napari_kconvex.models.tracking.spots import Spots
from napari_kconvex.models.tracking.tracklets import sure_links, tracklets_of

_DIVE = (0.9, 0.6, 0.45, 0.45, 0.3, 0.3)
"""In each round, the share that the relaxation must give an event for it to be taken."""


class Links(NamedTuple):
    """The tracks of a movie.

    Attributes
    ----------
    ids
        The track of each spot, from 1 in the order of their starts; 0 for a spot that is no cell of its own.
    parents
        The mother of each track that has one.
    missing
        The time, the track and the likely centre of each cell that was not found in a frame.
    """

    ids: np.ndarray
    parents: dict[int, int]
    missing: list[tuple[int, int, np.ndarray]]


def link(spots: Spots, max_gap: int, *, divisions: bool = True, keep_all: bool = False) -> Links:
    """Link spots into tracks. With `keep_all`, no spot is rejected."""
    if not len(spots):
        return Links(np.zeros(0, np.int64), {}, [])
    spots, shifts = spots.steadied()
    costs = Costs.of(spots)
    before = sure_links(costs)
    pieces = tracklets_of(spots, before)
    events = Events(costs.fitted(before), before, pieces, max_gap)
    offered = [*events.bridges(), *(events.divisions() if divisions else ()), *events.merges()]
    chosen, rejected = _choose(events, offered, keep_all)

    sources = {event.targets[0]: event.source for event in chosen if len(event.targets) == 1}
    ids, count = np.zeros(len(pieces), np.int64), 0
    for piece in np.flatnonzero(~rejected).tolist():  # in the order of their starts, so a source comes first
        count += piece not in sources
        ids[piece] = ids[sources[piece]] if piece in sources else count
    parents = {
        int(ids[i]): int(ids[event.source]) for event in chosen if len(event.targets) == 2 for i in event.targets
    }
    missing = [
        (time, int(ids[event.source]), centre + shifts[time])
        for event in chosen
        for time, centre in enumerate(event.path, int(events.end[event.source]) + 1)
    ]
    return Links(ids[pieces.of_spot], parents, missing)


def _choose(events: Events, offered: list[Event], keep_all: bool) -> tuple[list[Event], np.ndarray]:
    """Return the events that happened, and which tracklets are rejected."""
    spots, pieces, count = events.spots, events.tracklets, len(events.tracklets)
    # Each tracklet has four rows: its start and its end are accounted for once each, it is explained away only by
    # chosen events, and if it is brief it is not both a daughter and a mother.
    start, end, explained, cycle = (np.arange(count) + count * row for row in range(4))
    brief = events.length < weights.SHORTEST_CYCLE
    columns: list[tuple[float, dict[int, int]]] = []
    for source, targets, cost, _, explains in offered:
        rows = {end[source]: 1} | {start[i]: 1 for i in targets} | {explained[i]: -1 for i in explains}
        columns.append((cost, rows | {cycle[i]: 1 for i in (source, *targets) if len(targets) == 2 and brief[i]}))
    is_first, is_last = events.start == 0, events.end == spots.frames - 1
    at_border = spots.at_border[[pieces.first, pieces.last]]
    loose = np.where([is_first, is_last], 0, np.where(at_border, weights.AT_BORDER, weights.APPEAR))
    columns += [(cost, {row: 1}) for cost, row in zip(loose.ravel(), (*start, *end), strict=True)]

    # A tracklet is rejected at a cost that falls with the number of cells that pass over it. What the movie cuts
    # short may well have lasted longer.
    costs = [weights.SPURIOUS * (events.length + (is_first | is_last)), weights.FRAGMENT * events.length, 0 * brief]
    offers = Counter(i for event in offered for i in event.explains)
    rejections = [] if keep_all else [(i, passing) for i in range(count) for passing in range(min(offers[i], 2) + 1)]
    columns += [(costs[passing][i], {start[i]: 1, end[i]: 1, explained[i]: passing}) for i, passing in rejections]

    row, column, value = np.array([(r, c, v) for c, (_, rows) in enumerate(columns) for r, v in rows.items() if v]).T
    matrix = sparse.csc_array((value, (row.astype(np.int32), column.astype(np.int32))), (4 * count, len(columns)))
    limits = LinearConstraint(matrix, np.repeat([1, 1, -np.inf, -np.inf], count), np.repeat([1, 1, 0, 1], count))
    chosen = _dive(np.array([cost for cost, _ in columns]), limits, offered)

    # With the events settled, each tracklet that none of them links is kept or rejected on its own.
    passing = np.bincount([i for event in chosen for i in event.explains], minlength=count).clip(max=2)
    rejected = (np.choose(passing, costs) < loose.sum(axis=0)) & (not keep_all)
    rejected[[i for event in chosen for i in (event.source, *event.targets)]] = False
    return chosen, rejected


def _dive(costs: np.ndarray, limits: LinearConstraint, offered: list[Event]) -> list[Event]:
    """Return the events, which are the first columns, of a solution near the best.

    The linear relaxation settles nearly all. Of the rest, the likeliest are taken and it is solved again. Branching
    would find the very best, but on a crowded movie it may never end.
    """
    low = np.zeros(len(costs))
    matrix, room, count = limits.A, np.array(limits.ub, float), len(offered)
    for least in _DIVE:
        shares = milp(costs, constraints=limits, bounds=Bounds(low, 1)).x[:count].round(6)
        for at in np.lexsort((costs[:count], -shares))[: np.count_nonzero(shares > least)].tolist():
            own = slice(*matrix.indptr[at : at + 2])
            rows, uses = matrix.indices[own], matrix.data[own]
            if not low[at] and (uses <= room[rows]).all():
                room[rows] -= uses
                low[at] = 1
        if (shares == low[:count]).all():
            break
    return list(compress(offered, low))
