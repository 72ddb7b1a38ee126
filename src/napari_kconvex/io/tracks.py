"""Tracks in files: the program's own archive, a label movie, and the Cell Tracking Challenge's folder."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.formats import tiff
from napari_kconvex.io.names import ending
from napari_kconvex.io.outputs import atomic, check_output, draft_folder
from napari_kconvex.io.prompts import describe_patch, restore_patch
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.results.tracks import Frame, Tracks
from napari_kconvex.settings import Settings

ENDING = ".ktracks"
TRACK_SUFFIXES = (ENDING, ".ome.tif", ".tif", ".tiff")
VERSION = 1
SAVED_OPTIONS = ("channels", "nuclei", "max_gap", "divisions")
CTC_TABLE = "res_track.txt"


def save_tracks(
    tracks: Tracks,
    path: PathLike,
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
    progress: Progress = silent,
) -> None:
    """Write tracks, one frame at a time.

    A name that ends in `.ktracks` keeps everything, and opens again. `.ome.tif` or `.tif` is the label movie. A name
    without an ending is a folder of Cell Tracking Challenge files.
    """
    inputs = (*inputs, *getattr(tracks.movie, "sources", ()))
    path = check_tracks_path(path, overwrite=overwrite, inputs=inputs)
    if not ending(path, TRACK_SUFFIXES):
        _write_ctc(tracks, path, progress)
        return
    with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
        (_write_archive if ending(path, [ENDING]) else _write_labels)(tracks, draft, progress)


def check_tracks_path(path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Return `path` if tracks can be written there without losing a file."""
    path = as_path(path)
    if path.is_dir() or not path.suffix:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; name a folder for the Cell Tracking Challenge files.")
        for file in _ctc_files(path) or [path / CTC_TABLE if path.is_dir() else path]:
            check_output(file, overwrite=overwrite, inputs=inputs)
        return path
    return check_output(path, overwrite=overwrite, inputs=inputs, suffixes=TRACK_SUFFIXES)


def read_tracks(path: PathLike) -> Tracks:
    """Return the tracks of a `.ktracks` file, without their movie."""
    with reading(path, "a .ktracks file") as file, zipfile.ZipFile(file) as archive:
        record = json.loads(archive.read("tracks.json"))
        if record["tracks"] > VERSION:
            raise InputError(f"{file} was saved by the later napari-kconvex {record['version']}; upgrade to open it.")
        shape = tuple(record["shape"])
        frames = tuple(_frame(json.loads(archive.read(f"{t}.json")), shape) for t in range(record["frames"]))
        tracks = Tracks(
            frames,
            {int(child): int(parent) for child, parent in record["parents"]},
            shape,
            records.recorded_geometry(record),
            Settings(**record["settings"]),
            options={name: record["options"][name] for name in SAVED_OPTIONS if name in record["options"]},
            notes=tuple(record["notes"]),
        )
        if not all(tracks.spans[parent][1] < tracks.spans[child][0] for child, parent in tracks.parents.items()):
            raise ValueError("a track starts before its parent ends")
        return tracks


def _each_frame(tracks: Tracks, progress: Progress) -> Iterator[int]:
    for time in range(len(tracks)):
        progress(time / len(tracks), "Writing")
        yield time


def _write_archive(tracks: Tracks, path: Path, progress: Progress) -> None:
    options = {name: tracks.options.get(name) for name in SAVED_OPTIONS}
    content = {
        "tracks": VERSION,
        "frames": len(tracks),
        "shape": tracks.shape,
        "parents": list(tracks.parents.items()),
        "settings": tracks.settings.model_dump(mode="json"),
        "options": {name: value for name, value in options.items() if isinstance(value, int | str | list | tuple)},
        "notes": tracks.notes,
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tracks.json", records.to_text(records.stamped(tracks.geometry, content)))
        for time in _each_frame(tracks, progress):
            frame = tracks.frames[time]
            parts = tuple(replace(part, id=number) for number, part in enumerate(frame.parts(), 1))
            cells = records.describe(
                Segmentation(parts, tracks.shape, tracks.geometry, "cells", nuclear=frame.nuclei())
            )
            masks = [describe_patch(part.pixels) for part in parts]
            own = {"cells": cells, "masks": masks, "tracks": frame.ids, "pinned": frame.pinned}
            archive.writestr(f"{time}.json", records.to_text(own))


def _frame(record: records.Record, shape: tuple[int, ...]) -> Frame:
    masks = {number: restore_patch(mask, shape) for number, mask in enumerate(record["masks"], 1)}
    cells = records.restore(record["cells"], masks)
    frame = Frame.of(cells.parts, len(shape), nuclei=cells.nuclear)
    ids, pinned = np.array(record["tracks"], np.int64), np.array(record["pinned"], bool)
    if not ids.shape == pinned.shape == frame.ids.shape or (ids < 0).any():
        raise ValueError("a frame's cells and tracks do not match")
    return replace(frame, ids=ids, pinned=pinned)


def _write_labels(tracks: Tracks, path: Path, progress: Progress) -> None:
    def tiles() -> Iterator[np.ndarray]:
        for time in _each_frame(tracks, progress):
            for plane in tracks.outlines(time).labels.astype(tracks.label_type).reshape(-1, *tracks.shape[-2:]):
                for y in range(0, plane.shape[0], tiff.TILE):
                    yield from (
                        plane[y : y + tiff.TILE, x : x + tiff.TILE] for x in range(0, plane.shape[1], tiff.TILE)
                    )

    axes, shape = "T" + "ZYX"[-len(tracks.shape) :], (len(tracks), *tracks.shape)
    tiff.write_ome(path, tiles(), shape, tracks.label_type, axes, tracks.geometry, records.stamped(tracks.geometry))


def _ctc_files(folder: Path) -> Sequence[Path]:
    masks = (file for file in folder.glob("mask*.tif") if file.stem.removeprefix("mask").isdecimal())
    return [*masks, *folder.glob(CTC_TABLE)]


def _write_ctc(tracks: Tracks, folder: Path, progress: Progress) -> None:
    """The challenge allows no gap in a track. After one, the cell has a new id, whose parent is the old."""
    rows: dict[int, list[int]] = {}  # first, last and parent by the id in the files
    written: dict[int, int] = {}
    free, digits = max(tracks.ids, default=0) + 1, max(3, len(str(len(tracks) - 1)))
    with draft_folder(folder if folder.is_dir() else folder.parent) as draft:
        for time in _each_frame(tracks, progress):
            cells = tracks.outlines(time)
            labels = np.zeros(tracks.shape, np.uint16)
            for part in (part for part in cells.parts if cells.shares[part.id].any()):
                if part.id not in written:
                    written[part.id] = part.id
                    rows[part.id] = [time, time, written.get(tracks.parents.get(part.id, 0), 0)]
                elif rows[written[part.id]][1] < time - 1:
                    rows[free] = [time, time, written[part.id]]
                    written[part.id], free = free, free + 1
                if written[part.id] >= 2**16:
                    raise InputError("The challenge's files hold ids up to 65,535; write .ome.tif and a table instead.")
                rows[written[part.id]][1] = time
                labels[part.box][cells.shares[part.id]] = written[part.id]
            tifffile.imwrite(draft / f"mask{time:0{digits}}.tif", labels, photometric="minisblack", compression="zlib")
        (draft / CTC_TABLE).write_text("".join(f"{i} {' '.join(map(str, rows[i]))}\n" for i in sorted(rows)))
        folder.mkdir(exist_ok=True)
        for old in _ctc_files(folder):
            old.unlink()
        for file in _ctc_files(draft):
            file.replace(folder / file.name)
