"""Choosing, for the whole movie at once, the cheapest account of every tracklet's start and end.

It is an integer programme, since a division takes two starts together, and a bridge may account for the tracklets that
it passes over. An assignment can state neither.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from napari_kconvex.models.tracking import weights
from napari_kconvex.models.tracking.costs import Costs
from napari_kconvex.models.tracking.events import Bridge, Division, Events
from napari_kconvex.models.tracking.spots import Spots
from napari_kconvex.models.tracking.tracklets import sure_links, tracklets_of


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
    bridges, splits, rejected = _choose(events, events.bridges(), events.divisions() if divisions else [], keep_all)

    sources = {bridge.target: bridge.source for bridge in bridges}
    ids, count = np.zeros(len(pieces), np.int64), 0
    for piece in np.flatnonzero(~rejected).tolist():  # in the order of their starts, so a source comes first
        count += piece not in sources
        ids[piece] = ids[sources[piece]] if piece in sources else count
    parents = {int(ids[daughter]): int(ids[split.mother]) for split in splits for daughter in split.daughters}
    missing = [
        (time, int(ids[bridge.source]), centre + shifts[time])
        for bridge in bridges
        for time, centre in enumerate(bridge.path, int(events.end[bridge.source]) + 1)
    ]
    return Links(ids[pieces.of_spot], parents, missing)


def _choose(
    events: Events, bridges: list[Bridge], divisions: list[Division], keep_all: bool
) -> tuple[list[Bridge], list[Division], np.ndarray]:
    """Return the bridges and divisions that happened, and which tracklets are rejected."""
    spots, pieces, count = events.spots, events.tracklets, len(events.tracklets)
    # Each tracklet has four rows: its start and its end are accounted for once each, it is explained away only by a
    # chosen bridge, and if it is brief it is not both a daughter and a mother.
    start, end, explained, cycle = (np.arange(count) + count * row for row in range(4))
    brief = events.length < weights.SHORTEST_CYCLE
    columns: list[tuple[float, dict[int, int]]] = []
    excuses: dict[int, float] = {}
    for bridge in bridges:
        rows = {end[bridge.source]: 1, start[bridge.target]: 1} | {explained[other]: -1 for other in bridge.explains}
        columns.append((bridge.cost, rows))
        excuses |= {other: max(cost, excuses.get(other, 0)) for other, cost in bridge.explains.items()}
    for mother, daughters, cost in divisions:
        rows = {cycle[piece]: 1 for piece in (mother, *daughters) if brief[piece]}
        columns.append((cost, rows | {end[mother]: 1} | {start[daughter]: 1 for daughter in daughters}))
    is_first, is_last = events.start == 0, events.end == spots.frames - 1
    for side, spot, is_free in ((start, pieces.first, is_first), (end, pieces.last, is_last)):
        loose = np.where(is_free, 0, np.where(spots.at_border[spot], weights.AT_BORDER, weights.APPEAR))
        columns += [(cost, {row: 1}) for cost, row in zip(loose, side, strict=True)]
    rejections = [] if keep_all else [*range(count), *excuses]
    if not keep_all:
        # What the movie cuts short may well have lasted longer.
        spurious = weights.SPURIOUS * (events.length + (is_first | is_last))
        columns += [(spurious[piece], {start[piece]: 1, end[piece]: 1}) for piece in range(count)]
        columns += [(cost, {start[piece]: 1, end[piece]: 1, explained[piece]: 1}) for piece, cost in excuses.items()]

    row, column, value = np.array([(r, c, v) for c, (_, rows) in enumerate(columns) for r, v in rows.items()]).T
    matrix = sparse.csc_array((value, (row.astype(np.int32), column.astype(np.int32))), (4 * count, len(columns)))
    limits = LinearConstraint(matrix, np.repeat([1, 1, -np.inf, -np.inf], count), np.repeat([1, 1, 0, 1], count))
    chosen = milp([cost for cost, _ in columns], constraints=limits, integrality=1, bounds=Bounds(0, 1)).x > 0.5
    rejected = np.zeros(count, bool)
    rejected[np.array(rejections, int)[chosen[len(columns) - len(rejections) :]]] = True
    return (
        [bridge for bridge, taken in zip(bridges, chosen, strict=False) if taken],
        [division for division, taken in zip(divisions, chosen[len(bridges) :], strict=False) if taken],
        rejected,
    )
