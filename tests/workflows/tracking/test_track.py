import weakref

import numpy as np
import pytest
from movies import followed, straight, two_lanes

import napari_kconvex as kc
from napari_kconvex.io.movies import Movie
from napari_kconvex.results import tracks as results
from napari_kconvex.workflows.tracking.phantom import MovingCell, drawn_movie


def test_cells_that_cross_keep_their_ids_and_are_outlined_in_every_frame():
    scan, truth = straight(((32, 16), (32, 80)), ((32, 80), (32, 16)), frames=17)
    tracks = kc.track(scan)
    assert tracks.lineage.values.tolist() == [[1, 0, 16, 0], [2, 0, 16, 0]]
    ids = followed(tracks, truth, 1)
    assert ids[0] == ids[-1] and all(frame.ids == [1, 2] and frame.check() for frame in tracks)
    assert tracks[8].overlap.max() == 2


def test_a_cell_that_vanishes_for_a_moment_keeps_its_id_and_is_not_made_up():
    scan, truth = two_lanes(absent=[(1, 3), (1, 4)])
    tracks = kc.track(scan)
    assert len(set(followed(tracks, truth, 1))) == 1 and [len(frame.ids) for frame in tracks] == [
        2,
        2,
        2,
        1,
        1,
        2,
        2,
        2,
    ]


def test_a_division_is_in_the_lineage():
    mother = [[MovingCell(1, np.array([32.0, 48]), 11)]] * 5
    daughters = [
        [MovingCell(2 + (way > 0), np.array([32.0, 48 + way * (11 + t)]), 8) for way in (-1, 1)] for t in range(5)
    ]
    lineage = kc.track(drawn_movie(mother + daughters, (64, 96))[0]).lineage
    assert list(lineage) == ["id", "first", "last", "parent"]
    assert lineage.values.tolist() == [[1, 0, 4, 0], [2, 5, 9, 1], [3, 5, 9, 1]]


def test_a_volume_is_tracked_and_measured_in_its_units():
    geometry = kc.Geometry((2.0, 1.0, 1.0), "um")
    cells = [
        [MovingCell(1, np.array([16.0, 14, 14 + 3 * t]), 7), MovingCell(2, np.array([18.0, 36, 30]), 7)]
        for t in range(4)
    ]
    scan, truth = drawn_movie(cells, (18, 50, 44), geometry=geometry)
    tracks = kc.track(scan.data, spacing=geometry.spacing, units="um")
    (moving,) = set(followed(tracks, truth, 1))
    table = tracks.measure()
    assert tracks.labels.shape == scan.data.shape and len(table) == 8
    assert table[table.id == moving].speed_um_per_frame.tolist() == pytest.approx(
        [np.nan, 3, 3, 3], abs=0.6, nan_ok=True
    )
    assert table.volume_um3.to_numpy() == pytest.approx(4 / 3 * np.pi * 7**3, rel=0.3)


def test_a_fading_movie_keeps_its_cells_and_its_raw_intensities():
    scan, truth = two_lanes()
    tracks = kc.track(scan.data * np.geomspace(1, 0.1, 8)[:, None, None])
    means = tracks.measure().query("id == 1")["mean"].to_numpy()
    assert len(tracks.ids) == 2 and len(set(followed(tracks, truth, 1))) == 1
    assert means[-1] / means[0] == pytest.approx(0.1, rel=0.15)


def test_frames_before_the_cells_arrive_stay_empty():
    scan, _ = two_lanes(frames=12, absent=[(i, t) for i in (1, 2) for t in range(4)])
    assert kc.track(scan).lineage.values.tolist() == [[1, 4, 11, 0], [2, 4, 11, 0]]


def test_a_classifier_finds_and_corrects_the_cells():
    scan, truth = two_lanes(frames=4)
    classifier = kc.train_classifier([scan.data[0]], [truth.labels[0]])
    session = kc.TrackSession(kc.track(scan, classifier=classifier))
    assert session.tracks.lineage.values.tolist() == [[1, 0, 3, 0], [2, 0, 3, 0]]
    session.remove(followed(session.tracks, truth, 1)[0])
    assert followed(session.add(0, (18, 20)), truth, 1) == [3] * 4


def test_seeds_choose_the_cells_and_their_ids():
    scan, truth = two_lanes()
    tracks = kc.track(scan, {7: [(46, 75)]})
    assert tracks.ids == [7] and set(followed(tracks, truth, 2)) == {7} and set(followed(tracks, truth, 1)) == {0}


def test_another_tools_cells_are_linked_and_keep_their_pixels():
    scan, truth = two_lanes()
    shuffled = np.array([np.array([0, 1 + t % 2, 2 - t % 2])[frame] for t, frame in enumerate(truth.labels)])
    assert np.array_equal(kc.track(scan, labels=shuffled).labels, truth.labels)


def test_nuclei_seed_the_cells_of_each_frame_and_are_saved(tmp_path):
    lines = ((32, 16), (32, 80)), ((32, 80), (32, 16))
    movie = np.stack([straight(*lines, frames=13, radius=radius)[0].data for radius in (11, 5)], axis=-1)
    tracks = kc.track(movie, nuclei=1)
    tracks.save(tmp_path / "a.ktracks")
    table = kc.load_tracks(tmp_path / "a.ktracks", movie).measure()
    assert len(table) == 26 and table.nucleus_area_px2.median() == pytest.approx(25 * np.pi, rel=0.25)


def test_channel_axis_counts_the_time_axis():
    data = two_lanes(frames=2)[0].data
    tracks = kc.track(np.stack([data, data // 2], axis=1), channel_axis=1)
    assert tracks.shape == (64, 96) and {"mean_c0", "mean_c1"} <= set(tracks.measure())


def test_frames_are_not_kept_and_long_label_movies_go_to_a_file(monkeypatch):
    data, given = two_lanes()[0].data, []

    def fetch(time):
        frame = data[time].copy()
        given.append(weakref.ref(frame))
        assert sum(each() is not None for each in given) <= 6
        return kc.Scan(frame, kc.Geometry((1.0, 1.0)))

    monkeypatch.setattr(results, "LABELS_IN_MEMORY", 1000)
    tracks = kc.track(Movie(len(data), fetch))
    assert isinstance(tracks.labels, np.memmap) and tracks.labels[7].max() == 2


def test_a_movie_of_one_frame_is_its_cells():
    data = two_lanes(frames=1)[0].data
    assert np.array_equal(kc.track(data).labels[0], kc.segment_cells(data[0]).labels)


def test_an_empty_movie_gives_no_tracks_and_says_so():
    tracks = kc.track(np.zeros((3, 40, 40)))
    assert not tracks.ids and not tracks.labels.any() and tracks.measure().empty and tracks.lineage.empty
    assert "No cells" in tracks.notes[0]


def with_nan():
    movie = np.ones((3, 40, 40))
    movie[2, 5, 5] = np.nan
    return movie


@pytest.mark.parametrize(
    ("movie", "options", "cause"),
    [
        (np.ones((40, 40)), {}, "time first"),
        (np.ones((0, 40, 40)), {}, "no frames"),
        (np.ones((2, 5, 5, 5, 40, 40)), {}, "spatial axes"),
        (kc.Scan(np.ones((9, 40, 40)), kc.Geometry((1.0,) * 3)), {}, "no time axis"),
        ([np.ones((40, 40)), np.ones((40, 41))], {}, "Frame 1 has shape"),
        (np.ones((3, 2, 40, 40)), {}, "counts time"),
        (with_nan(), {}, "frame 2.*NaN"),
        (np.ones((3, 40, 40)), {"channel_axis": 0}, "is time"),
        (np.ones((3, 40, 40)), {"max_gap": -1}, "max_gap"),
        (np.ones((3, 40, 40)), {"labels": np.ones((2, 40, 40), int)}, "labels has shape"),
        (np.ones((3, 40, 40)), {"seeds": [(50, 5)]}, "outside"),
    ],
)
def test_a_bad_movie_is_refused_with_its_cause(movie, options, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.track(movie, **options)


def test_tracking_can_be_cancelled():
    def progress(share, step):
        if share > 0.2:
            raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        kc.track(two_lanes()[0], progress=progress)
