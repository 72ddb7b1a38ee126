"""Tracking: identity on recorded and generated movies, crossings, speed and memory.

    python -m benchmarks.tracking --data FOLDER [--only recorded generated crossings linkers speed memory]

FOLDER/timelapse holds NAME_image.tif, NAME_truth.tif and NAME_tracks.txt, cut from the Cell Tracking Challenge.
The challenge's own scores need traccuracy, and the comparison of linkers laptrack; each is left out if it is missing.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tifffile
from scipy.optimize import linear_sum_assignment

import napari_kconvex as kc
from benchmarks.report import run, show
from napari_kconvex.workflows.tracking.frames import FrameSolver, as_movie
from napari_kconvex.workflows.tracking.phantom import MovingCell, drawn_movie

TARGETS = {"gowt1_01": 0.98, "sim_01": 0.90}
RADIUS = 10


def identity_f1(found: np.ndarray, truth: np.ndarray) -> float:
    """Return IDF1 of two label movies: the share of cells that have the right id, under the best pairing of tracks.

    A found cell is a true one where it covers more than half of it.
    """
    hits, cells = np.zeros((truth.max() + 1, found.max() + 1)), 0
    for ours, theirs in zip(found, truth, strict=True):
        shared = np.zeros_like(hits)
        np.add.at(shared, (theirs[theirs > 0], ours[theirs > 0]), 1)
        hits += 2 * shared > shared.sum(axis=1, keepdims=True)
        cells += np.count_nonzero(np.unique(ours)) + np.count_nonzero(np.unique(theirs))
    return float(2 * hits[1:, 1:][linear_sum_assignment(hits[1:, 1:], maximize=True)].sum() / cells)


def variants(movie: np.ndarray, truth: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    fading = np.linspace(1, 0.4, len(movie)) * rng.uniform(0.8, 1, len(movie))
    yield "dimmed", movie * fading[:, None, None] * np.linspace(1, 0.5, movie.shape[2]), truth
    contrast = movie[truth > 0].mean() - np.median(movie)
    yield "noisier", movie + rng.normal(0, contrast / 4, movie.shape), truth
    yield "half rate", movie[::2], truth[::2]


def by_laptrack(movie: np.ndarray) -> np.ndarray:
    """Return the label movie that laptrack makes of the same cells, by distance, with gaps and divisions."""
    from laptrack import LapTrack
    from laptrack.data_conversion import tree_to_dataframe

    solver = FrameSolver(as_movie(movie), kc.Settings(), {})
    frames = [solver.find(t) for t in range(len(movie))]
    centres = [frame.measure().filter(like="centroid").to_numpy(float) for frame in frames]
    reach = solver.diameter**2
    linker = LapTrack(cutoff=reach, gap_closing_cutoff=reach, gap_closing_max_frame_count=5, splitting_cutoff=reach)

    ids = tree_to_dataframe(linker.predict(centres))[0]["track_id"] + 1
    return np.array(
        [np.array([0, *(ids[t, at] for at in range(len(frame.parts)))])[frame.labels] for t, frame in enumerate(frames)]
    )


def challenge_scores(tracks: kc.Tracks, truth: np.ndarray, lineage: Path) -> str:
    """Return traccuracy's scores of the files that the tracks are exported to."""
    from traccuracy import run_metrics
    from traccuracy.loaders import load_ctc_data
    from traccuracy.matchers import CTCMatcher
    from traccuracy.metrics import CTCMetrics, DivisionMetrics

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tracks.save(folder / "RES")
        (folder / "TRA").mkdir()
        for t, frame in enumerate(truth):
            tifffile.imwrite(folder / "TRA" / f"man_track{t:03}.tif", frame)
        graphs = load_ctc_data(str(folder / "TRA"), str(lineage)), load_ctc_data(str(folder / "RES"))
    (ctc, divisions), _ = run_metrics(*graphs, CTCMatcher(), [CTCMetrics(), DivisionMetrics(max_frame_buffer=2)])
    scores = {name: ctc["results"][name] for name in ("DET", "LNK", "TRA")}
    scores["division F1"] = divisions["results"]["Frame Buffer 2"]["Division F1"]
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


def _movies(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in TARGETS:
        yield name, *(tifffile.imread(data / "timelapse" / f"{name}_{kind}.tif") for kind in ("image", "truth"))


def recorded(data: Path) -> None:
    for name, movie, truth in _movies(data):
        tracks = kc.track(movie)
        plain = identity_f1(tracks.labels, truth)
        show(f"{name}: IDF1", plain, f">= {TARGETS[name]}", plain >= TARGETS[name])
        if find_spec("traccuracy"):
            show(f"{name}: traccuracy", challenge_scores(tracks, truth, data / "timelapse" / f"{name}_tracks.txt"))
        for change, changed, labels in variants(movie, truth):
            score = identity_f1(kc.track(changed).labels, labels)
            show(f"{name}, {change}: IDF1", score, "within 0.05", score >= plain - 0.05)


def generated(_: Path) -> None:
    kinds = {
        "wandering": {},
        "crowded": {"n_cells": 22, "divisions": 4},
        "fast": {"speed": 7.0},
        "3D": {"n_cells": 6, "shape": (36, 72, 72), "frames": 12, "radius": 7.0, "speed": 2.0, "divisions": 1},
    }
    for kind, options in kinds.items():
        movies = [kc.movie_phantom(rng, **options) for rng in range(100, 103)]
        score = np.mean([identity_f1(kc.track(scan).labels, truth.labels) for scan, truth in movies])
        show(f"generated, {kind}: IDF1", score)


def crossing(rng: np.random.Generator, alike: bool) -> tuple[kc.Scan, kc.Tracks]:
    """Return two cells that pass right over each other half way, at 45 to 180 degrees. They may look just alike."""
    frames, heading = 21, rng.uniform(0, 2 * np.pi)
    paths = []
    for angle in (heading, heading + rng.uniform(np.pi / 4, np.pi)):
        velocity = rng.uniform(3, 4.5) * np.array([np.sin(angle), np.cos(angle)])
        paths.append(64 + np.outer(np.arange(frames) - frames // 2, velocity) + rng.normal(0, 0.3, (frames, 2)))
    looks = np.full((2, 2), (RADIUS, 70.0)) * (1 if alike else rng.uniform(0.85, 1.15, (2, 2)))
    cells = [[MovingCell(i + 1, paths[i][t], *looks[i]) for i in range(2)] for t in range(frames)]
    return drawn_movie(cells, (128, 128), rng)


def keeps_ids(found: np.ndarray, truth: kc.Tracks) -> bool:
    """Return whether the cells have ids of their own in the first frame, and the same in the last."""
    first, last = (found[t][tuple(np.rint(truth.frames[t].centres).astype(int).T)] for t in (0, -1))
    return bool(first.all() and len(set(first)) == len(first) and (first == last).all())


def crossings(_: Path) -> None:
    for alike in (False, True):
        movies = [crossing(np.random.default_rng(seed), alike) for seed in range(100, 130)]
        kept = np.mean([keeps_ids(kc.track(scan).labels, truth) for scan, truth in movies])
        show(f"crossings of {'identical' if alike else 'similar'} cells: ids kept", kept, ">= 0.95", kept >= 0.95)


def linkers(data: Path) -> None:
    if not find_spec("laptrack"):
        return
    for name, movie, truth in _movies(data):
        show(f"{name}, laptrack: IDF1", identity_f1(by_laptrack(movie), truth))
    movies = [crossing(np.random.default_rng(seed), False) for seed in range(100, 110)]
    show("crossings, laptrack: ids kept", np.mean([keeps_ids(by_laptrack(s.data), truth) for s, truth in movies]))


def speed(data: Path) -> None:
    movies = {name: movie for name, movie, _ in _movies(data)} | {"generated": kc.movie_phantom(100)[0].data}
    kc.track(movies["generated"][:8])
    for name, movie in movies.items():
        start = time.process_time()
        kc.track(movie)
        middle = time.process_time()
        for frame in movie:
            kc.segment_cells(frame)
        together, apart = (middle - start) / len(movie), (time.process_time() - middle) / len(movie)
        show(f"{name}: CPU seconds a frame", together, f"<= {apart:.3f} apart", together <= apart)


def memory(_: Path) -> None:
    """Track a file of 1,000 frames, and its first 100. The cells go to and fro."""
    lap = kc.movie_phantom(100, 4, (192, 192), 25, divisions=0)[0].data
    movie = np.resize(np.concatenate([lap, lap[::-1]]), (1000, *lap.shape[1:]))
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "movie.tif")
        tifffile.imwrite(path, movie, imagej=True, metadata={"axes": "TYX"})
        scan = kc.read(path)
        kc.track(kc.Scan(scan.data[:50], scan.geometry, time_axis=0))  # loads the modules and the kernels
        for frames in (100, 1000):
            tracemalloc.start()
            tracks = kc.track(kc.Scan(scan.data[:frames], scan.geometry, time_axis=0))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            about = f"{len(tracks.ids)} tracks; the pixels are {movie[:frames].nbytes / 1e6:.0f} MB"
            show(f"{frames} frames: peak MB allocated", peak / 1e6, baseline=about)


if __name__ == "__main__":
    run(__doc__, recorded, generated, crossings, linkers, speed, memory)
