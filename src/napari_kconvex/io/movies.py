"""Movies as sequences of frames, each of which is read when it is asked for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import images
from napari_kconvex.io.labels import label_scan, read_labels
from napari_kconvex.io.object_inputs import as_fractions
from napari_kconvex.io.read_errors import PathLike, as_path
from napari_kconvex.scan import Scan


@dataclass(frozen=True, eq=False)
class Movie(Sequence[Scan]):
    """`frames` scans, which `fetch` gives by their number. `sources` are the files that they come from."""

    frames: int
    fetch: Callable[[int], Scan]
    sources: tuple[Path, ...] = ()

    @classmethod
    def of(cls, scan: Scan) -> "Movie":
        return cls(images.time_points(scan), lambda time: images.time_point(scan, time), scan.sources)

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, time: Any) -> Any:
        chosen = range(self.frames)[time]
        if isinstance(chosen, range):
            return replace(self, frames=len(chosen), fetch=lambda at: self.fetch(chosen[at]))
        return self.fetch(chosen)


def read_movie(path: PathLike, **options: Any) -> Movie:
    """Return the frames of a file, or of a folder with a file a frame. The options are those of `read`.

    In a file without a time axis, a first axis that has no name is time. Files follow the numbers in their names.
    """
    path = as_path(path)
    if path.is_dir() and not images.is_image(path):
        files = frame_files(path)
        return Movie(len(files), lambda time: images.read(files[time], **options), tuple(files))
    if options.get("time_axis") is None and options.get("channel_axis") != 0:
        axes = images.open_stored(path, options.get("series"), as_movie=True).axes
        if axes[0] == "Q" and "T" not in axes and "C" not in axes:
            options = options | {"time_axis": 0}
    scan = images.read(path, **options)
    if scan.time_axis is None:
        raise InputError(
            f"{path} has the shape {scan.data.shape} and no time axis; name that with --time-axis (time_axis= in "
            "Python), or give a folder with a file a frame."
        )
    return Movie.of(scan)


def read_label_movie(path: PathLike, like: Scan) -> Movie:
    """Return the label image of each frame, on the grid of `like`, from a movie or a folder with a file a frame."""
    path = as_path(path)
    if path.is_dir() and not images.is_image(path):
        files = frame_files(path)
        return Movie(len(files), lambda time: Scan(read_labels(files[time], like), like.geometry), tuple(files))
    stored = images.open_stored(path, as_labels=True, as_movie=True)
    if stored.data.ndim == len(like.shape) + 1 and "T" not in stored.axes:
        stored = replace(stored, axes="T" + "ZYX"[-len(like.shape) :])
    count = images.time_points(images.as_scan(stored))
    return Movie(count, lambda time: label_scan(stored, like, time), stored.sources)


def read_probability_movie(path: PathLike) -> Movie:
    """Return another tool's map of each frame, from 0 to 1."""
    movie = read_movie(path)

    def fetch(time: int) -> Scan:
        scan = movie[time]
        return replace(scan, data=as_fractions(np.asarray(scan.data)))

    return replace(movie, fetch=fetch)


def frame_files(folder: Path) -> list[Path]:
    """Return the images in a folder, whose names must differ in one number only, in its order."""
    files = images.images_in(folder)
    if not files:
        raise InputError(f"The folder {folder} holds no image; give a movie, or a folder with a file a frame.")
    pieces = {file: re.split(r"(\d+)", images.stem(file).lower()) for file in files}
    varying = [at for at, column in enumerate(zip(*pieces.values(), strict=False)) if len(set(column)) > 1]
    is_numbered = len(varying) == 1 and varying[0] % 2 and len({len(each) for each in pieces.values()}) == 1
    if len(files) > 1 and not (is_numbered and len({int(each[varying[0]]) for each in pieces.values()}) == len(files)):
        raise InputError(
            f"The images in {folder}, from {files[0].name} to {files[-1].name}, do not differ in just one number, so "
            "their order is not known; keep only the frames of one movie and one channel there."
        )
    return sorted(files, key=lambda file: [int(pieces[file][at]) for at in varying])
