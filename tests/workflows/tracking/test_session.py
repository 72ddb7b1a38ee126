from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from movies import followed, straight, two_lanes

import napari_kconvex as kc
from napari_kconvex.imageops import patches
from napari_kconvex.results.tracks import Frame
from napari_kconvex.workflows.tracking.phantom import MovingCell, drawn_movie


def rewritten(truth, change):
    """Return tracks in which `change(time, cells by id)` has given the cells of each frame."""
    frames = (change(t, {part.id: part for part in cells.parts}) for t, cells in enumerate(truth))
    return replace(truth, frames=tuple(Frame.of(parts, 2) for parts in frames))


def spans(tracks):
    return tracks.lineage.values.tolist()


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def truth():
    return two_lanes()[1]


@pytest.fixture(scope="module")
def pair():
    """Two cells side by side, and tracks that take them for one."""
    truth = straight(((23, 25), (23, 60)), ((41, 25), (41, 60)))[1]

    def merged(_, cells):
        box, patch = patches.union(cell.pixels for cell in cells.values())
        return [replace(cells[1], box=box, patch=patch, seeds=(cells[1].seeds + cells[2].seeds) // 2)]

    return truth, rewritten(truth, merged)


def test_an_added_cell_is_followed_until_it_meets_its_own_track(truth):
    broken = rewritten(truth, lambda t, cells: [cells[1], *([replace(cells[2], id=5)] if t > 4 else [])])
    tracks = kc.TrackSession(broken).add(1, (46, 70))
    assert spans(tracks) == [[1, 0, 7, 0], [6, 1, 7, 0]]
    assert all(dice(tracks[t].mask(6), truth[t].mask(2)) > 0.85 for t in range(1, 8))


def test_a_cell_that_is_added_where_a_track_was_lost_continues_it(truth):
    broken = rewritten(truth, lambda t, cells: list(cells.values())[: 2 if t < 4 else 1])
    assert spans(kc.TrackSession(broken).add(4, (46, 55))) == spans(truth)


def test_an_added_cell_is_not_followed_once_it_has_gone():
    truth = two_lanes(absent=[(2, t) for t in range(4, 8)])[1]
    tracks = kc.TrackSession(rewritten(truth, lambda _, cells: [cells[1]])).add(0, (46, 75))
    assert spans(tracks) == [[1, 0, 7, 0], [2, 0, 3, 0]]


def test_a_split_carries_forward_and_leaves_earlier_frames(pair):
    truth, merged = pair
    tracks = kc.TrackSession(merged).add(2, (42, 35))
    assert spans(tracks) == [[1, 0, 7, 0], [2, 2, 7, 0]] and np.array_equal(tracks.labels[:2], merged.labels[:2])
    assert all(dice(tracks[7].mask(i), truth[7].mask(i)) > 0.8 for i in (1, 2))


def test_a_drawn_outline_is_exact_and_carries_forward(truth):
    def halved(time, cells):
        kept = np.arange(cells[1].patch.shape[1]) < (99 if time == 5 else 10)  # the error comes back
        return [replace(cells[1], patch=cells[1].patch & kept), cells[2]]

    tracks = kc.TrackSession(rewritten(truth, halved)).draw(3, truth[3].mask(1), 1)
    assert np.array_equal(tracks[3].mask(1), truth[3].mask(1)) and spans(tracks) == spans(truth)
    assert dice(tracks[7].mask(1), truth[7].mask(1)) > 0.9 > dice(tracks[2].mask(1), truth[2].mask(1))


@pytest.mark.parametrize("time", [1, 3])
def test_a_correction_of_a_mother_ends_where_she_divides(time):
    mother = [[MovingCell(1, np.array([32.0, 48]), 11)]] * 4
    daughters = [[MovingCell(i, np.array([32.0, x]), 8) for i, x in ((2, 40), (3, 56))]] * 3
    truth = drawn_movie(mother + daughters, (64, 96), parents={2: 1, 3: 1})[1]
    assert spans(kc.TrackSession(truth).draw(time, np.roll(truth[time].mask(1), 4, axis=0), 1)) == spans(truth)
    session = kc.TrackSession(truth)
    session.remove(1)
    assert spans(session.add(time, (32, 48))) == [[2, 4, 6, 4], [3, 4, 6, 4], [4, time, 3, 0]]


def test_a_session_on_one_frame_is_a_correction(truth):
    frame = kc.Session.resume(truth[3])
    assert spans(kc.TrackSession(truth).correct(3, frame.remove(2))) == [[1, 0, 7, 0], [2, 0, 2, 0]]


def test_a_correction_stops_at_a_later_one(pair):
    truth, merged = pair
    session = kc.TrackSession(merged)
    later = session.draw(5, merged[5].mask(1) & (np.arange(64) < 45)[:, None], 1)
    tracks = session.draw(1, truth[1].mask(1), 1)
    assert dice(tracks[4].mask(1), truth[4].mask(1)) > 0.8
    assert all(np.array_equal(tracks[t].mask(1), later[t].mask(1)) for t in (5, 6, 7))


def test_a_swap_is_mended_and_can_be_undone(truth):
    swapped = rewritten(truth, lambda t, cells: [replace(c, id=3 - i if t > 3 else i) for i, c in cells.items()])
    session = kc.TrackSession(swapped)
    assert np.array_equal(session.link(1, 2, 4).labels, truth.labels)
    assert np.array_equal(session.undo().labels, swapped.labels) and not session.can_undo
    assert np.array_equal(session.redo().labels, truth.labels)


def test_a_link_over_a_gap_outlines_the_frames_between(truth):
    broken = rewritten(truth, lambda t, c: [c[1], *([] if t in (3, 4) else [replace(c[2], id=2 if t < 3 else 9)])])
    tracks = kc.TrackSession(broken).link(2, 9)
    assert spans(tracks) == spans(truth) and followed(tracks, truth, 2) == [2] * 8


def test_a_division_is_made_and_unmade(truth):
    late = rewritten(truth, lambda t, cells: list(cells.values())[: 2 if t > 3 else 1])
    session = kc.TrackSession(late)
    assert spans(session.set_parent(2, 1)) == [[1, 0, 3, 0], [2, 4, 7, 1], [3, 4, 7, 1]]
    assert spans(session.copy().link(1, 3)) == spans(late)
    assert spans(session.remove(2)) == [[1, 0, 7, 0]]


def test_solving_again_keeps_what_the_user_did():
    scan, truth = straight(((14, 20), (14, 55)), ((40, 75), (40, 40)), ((66, 20), (66, 55)), shape=(80, 96))
    session = kc.TrackSession(kc.track(scan))
    first, second, third = (followed(session.tracks, truth, i)[0] for i in (1, 2, 3))
    session.remove(first)
    edited = session.cut(second, 4)
    again = session.solve({"smoothness": 2})
    assert followed(again, truth, 1) == [0] * 8 and followed(again, truth, 2) == followed(edited, truth, 2)
    assert len(set(followed(again, truth, 3)) - {0, second}) == 1 and len(again.ids) == 3
    assert np.array_equal(again[6].mask(4), edited[6].mask(4)) and third in edited.ids


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda session: session.remove(9), "no track 9"),
        (lambda session: session.link(1, 1, 3), "two tracks"),
        (lambda session: session.link(1, 2), "before it"),
        (lambda session: session.cut(1, 0), "after the first"),
        (lambda session: session.set_parent(1, 2), "earlier parent"),
        (lambda session: session.add(8, (5, 5)), "no frame 8"),
        (lambda session: session.add(0, (500, 5)), "outside"),
    ],
)
def test_an_impossible_edit_is_refused_and_changes_nothing(truth, edit, cause):
    session = kc.TrackSession(truth)
    with pytest.raises(kc.InputError, match=cause):
        edit(session)
    assert session.tracks is truth


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_edits_leaves_sound_tracks_and_what_was_drawn(seed):
    rng = np.random.default_rng(seed)
    session = kc.TrackSession(kc.movie_phantom(seed, 4, (80, 80), 8, radius=8, divisions=2)[1])
    for _ in range(12):
        before = session.tracks
        a, time = before.points[rng.integers(len(before.points)), :2].astype(int).tolist()
        b, shifted = int(rng.choice(before.ids)), np.roll(before[time].mask(a), 3, axis=0)
        name, arguments = [
            ("add", (time, rng.integers(80, size=2))),
            ("draw", (time, shifted, a)),
            ("draw", (time, shifted | np.roll(shifted, 9, axis=1))),
            ("remove", (a, time)),
            ("link", (a, b, time)),
            ("cut", (a, time)),
            ("set_parent", (a, b)),
        ][rng.integers(7)]
        with suppress(kc.InputError):
            getattr(session, name)(*arguments)
        tracks = session.tracks
        assert all(len(set(cells.ids)) == len(cells.ids) for cells in tracks)
        assert all(tracks.spans[parent][1] < tracks.spans[child][0] for child, parent in tracks.parents.items())
        for t in range(time + 1, 8):
            outlines = {(str(part.box), part.patch.tobytes()) for part in tracks.frames[t].parts()}
            pinned = compress(before.frames[t].parts(), before.frames[t].pinned)
            assert {(str(part.box), part.patch.tobytes()) for part in pinned} <= outlines
