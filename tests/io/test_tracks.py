import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from movies import two_lanes

import napari_kconvex as kc
from napari_kconvex.io.movies import read_movie


@pytest.fixture(scope="module")
def tracks():
    """Cell 1 is missed in frame 3, and 2 has the daughter 3, whose last frame is deleted."""
    session = kc.TrackSession(replace(two_lanes(absent=[(1, 3)])[1], geometry=kc.Geometry((0.5, 0.5), "um")))
    session.cut(2, 5)
    session.set_parent(3, 2)
    return session.remove(3, 7)


def test_saved_tracks_open_whole(tracks, tmp_path):
    tracks.save(tmp_path / "a.ktracks")
    again = kc.load_tracks(tmp_path / "a.ktracks", two_lanes(absent=[(1, 3)])[0].data)
    assert np.array_equal(again.labels, tracks.labels) and again.measure().equals(tracks.measure())
    for ours, theirs in zip(again.frames, tracks.frames, strict=True):
        assert np.array_equal(ours.ids, theirs.ids) and np.array_equal(ours.pinned, theirs.pinned)
    with pytest.raises(kc.InputError, match="made on 8 frames"):
        kc.load_tracks(tmp_path / "a.ktracks", np.zeros((7, 64, 96)))


def test_version_1_opens():
    saved = kc.load_tracks(Path(__file__).parent / "saved" / "version1.ktracks")
    assert saved.lineage.values.tolist() == [[1, 0, 7, 0], [2, 0, 4, 0], [3, 5, 6, 2]]
    assert saved.geometry == kc.Geometry((0.5, 0.5), "um") and saved.labels[0, 18, 20] == 1
    assert saved.frames[7].ids.tolist() == [1, 0] and saved.frames[5].pinned.tolist() == [False, True]


def test_a_later_or_damaged_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "later.ktracks", "w") as archive:
        archive.writestr("tracks.json", '{"tracks": 2, "version": "9"}')
    (tmp_path / "cut.ktracks").write_bytes((tmp_path / "later.ktracks").read_bytes()[:40])
    for name, cause in (("later", "upgrade"), ("cut", "damaged")):
        with pytest.raises(kc.InputError, match=cause):
            kc.load_tracks(tmp_path / f"{name}.ktracks")


def test_the_label_movie_has_a_time_axis_and_the_pixel_size(tracks, tmp_path):
    tracks.save(tmp_path / "labels.ome.tif")
    scan = kc.read(tmp_path / "labels.ome.tif")
    assert (scan.time_axis, scan.spacing, scan.units) == (0, (0.5, 0.5), "um") and (scan.data == tracks.labels).all()


def test_challenge_files_have_no_gaps_and_replace_nothing_unasked(tracks, tmp_path):
    tracks.save(folder := tmp_path / "01_RES")
    assert (folder / "res_track.txt").read_text() == "1 0 2 0\n2 0 4 0\n3 5 6 2\n4 4 7 1\n"
    masks = np.array([tifffile.imread(folder / f"mask{t:03}.tif") for t in range(8)])
    assert masks.dtype == np.uint16 and np.array_equal(np.where(masks == 4, 1, masks), tracks.labels)
    with pytest.raises(kc.InputError, match="exists"):
        tracks.save(folder)
    (folder / "notes.txt").touch()
    two_lanes(frames=2)[1].save(folder, overwrite=True)
    assert sorted(file.name for file in folder.iterdir()) == [
        "mask000.tif",
        "mask001.tif",
        "notes.txt",
        "res_track.txt",
    ]


def test_a_folder_of_frames_follows_their_numbers(tmp_path):
    for time in (1, 2, 10):
        tifffile.imwrite(tmp_path / f"well3_t{time}.tif", np.full((8, 8), time, np.uint8))
    assert [frame.data[0, 0] for frame in read_movie(tmp_path)] == [1, 2, 10]
    tifffile.imwrite(tmp_path / "well4_t1.tif", np.zeros((8, 8), np.uint8))
    with pytest.raises(kc.InputError, match="one number"):
        read_movie(tmp_path)
