import numpy as np
import pytest
from scipy.stats import multivariate_normal

from napari_kconvex.models.tracking import costs
from napari_kconvex.models.tracking.linking import link
from napari_kconvex.models.tracking.spots import Spots


def linked(rows, frames, max_gap=4, **options):
    """Link rows of name, time, y, x and size. Return the ids that each name got, and the links."""
    rng = np.random.default_rng(0)
    rows = sorted(rows, key=lambda row: row[1])
    time, y, x, size = np.array([row[1:] for row in rows], float).T
    centres = np.c_[y, x] + rng.normal(0, 0.02, (len(rows), 2))
    looks = np.c_[np.log(size), 0 * size] + rng.normal(0, 0.03, (len(rows), 2))
    spots = Spots(frames, time.astype(int), centres, np.sqrt(size) / 2, looks, np.zeros(len(rows), bool))
    links, ids = link(spots, max_gap, **options), {}
    for row, track in zip(rows, links.ids.tolist(), strict=True):
        ids.setdefault(row[0], set()).add(track)
    return ids, links


def still(name, times, y=0.0, x=0.0, size=1.0):
    return [(name, t, y, x, size) for t in times]


def test_a_motion_model_is_the_process_that_it_claims_to_be():
    times, model = (0, -1, -2, 3, 4), 19
    speed, persistence, jitter = costs._BANK[model]
    steps = speed**2 * persistence ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    sums = np.array([[(0 <= k - 2 < t) * 1.0 - (t <= k - 2 < 0) for k in range(6)] for t in times[1:]])
    oracle = multivariate_normal(cov=sums @ steps @ sums.T + jitter**2 * (np.eye(4) + 1))
    path = np.random.default_rng(0).normal(0, 0.1, (1, 5, 2))
    assert costs._log_likelihoods(path, times)[0, model] == pytest.approx(
        oracle.logpdf((path[0, 1:] - path[0, 0]).T).sum()
    )


def test_identical_cells_pass_through_each_other_and_do_not_bounce():
    apart = [t for t in range(21) if abs(t - 10) > 3]
    rows = [(name, t, 0, way * 0.12 * (t - 10), 1) for name, way in (("a", 1), ("b", -1)) for t in apart]
    ids, links = linked(rows + still("clump", range(7, 14), size=1.5), 21)
    assert ids == {"a": {1}, "b": {2}, "clump": {0}}
    assert [(t, round(centre[1] / 0.12)) for t, i, centre in links.missing if i == 1] == [
        (t, t - 10) for t in range(7, 14)
    ]


def test_cells_that_are_still_in_a_clump_when_the_movie_ends_are_followed_into_it():
    rows = [(name, t, 0, way * 0.12 * (t - 13), 1) for name, way in (("a", 1), ("b", -1)) for t in range(10)]
    ids, links = linked(rows + still("clump", range(10, 14), size=1.7), 14)
    assert len(ids["a"] | ids["b"] | ids["clump"] - {0}) == 2 and links.missing[-1][0] == 13


def test_a_cell_is_followed_round_a_corner_inside_a_clump():
    path = {t: (0.2 * min(t, 15), 0.2 * max(t - 15, 0)) for t in range(30)}
    rows = [("clump", t, *path[t], 2) for t in range(6, 24)]
    for name, offset, size in (("a", -0.5, 0.8), ("b", 0.5, 1.2)):
        rows += [(name, t, path[t][0], path[t][1] + offset, size) for t in (*range(6), *range(24, 30))]
    ids, _ = linked(rows, 30)
    assert (ids["a"], ids["b"]) == ({1}, {2})


@pytest.mark.parametrize(("max_gap", "tracks"), [(3, 1), (2, 2)])
def test_a_gap_is_closed_up_to_the_longest(max_gap, tracks):
    assert len(linked(still("a", [*range(6), *range(9, 15)]), 15, max_gap)[0]["a"]) == tracks


def test_a_division_gives_two_new_tracks_with_a_parent():
    rows = (
        still("m", range(6))
        + still("a", range(6, 12), x=-0.45, size=0.55)
        + still("b", range(6, 12), x=0.45, size=0.55)
    )
    ids, links = linked(rows, 12)
    assert ids == {"m": {1}, "a": {2}, "b": {3}} and links.parents == {2: 1, 3: 1}
    assert linked(rows, 12, divisions=False)[1].parents == {}


def test_a_newcomer_beside_an_unchanged_cell_is_no_daughter():
    ids, links = linked(still("a", range(12)) + still("b", range(6, 12), x=1.1), 12)
    assert ids == {"a": {1}, "b": {2}} and not links.parents


def test_specks_and_brief_splits_are_rejected_unless_all_cells_are_given():
    pieces = still("piece", [5, 6], x=-0.25, size=0.5) + still("piece", [5, 6], x=0.25, size=0.5)
    rows = still("a", [*range(5), *range(7, 12)]) + pieces + still("speck", [3], y=5)
    assert linked(rows, 12)[0] == {"a": {1}, "piece": {0}, "speck": {0}}
    assert linked(rows, 12, keep_all=True)[1].ids.all()


def test_ids_last_through_a_jump_of_the_stage():
    places = np.random.default_rng(1).permutation(49)[:12]
    rows = [(n, t, n // 7 * 1.7 + 3.1 * (t > 3), n % 7 * 1.7 - 2.3 * (t > 3), 1) for n in places for t in range(8)]
    ids, _ = linked(rows, 8)
    assert sorted(i for own in ids.values() for i in own) == list(range(1, 13))
