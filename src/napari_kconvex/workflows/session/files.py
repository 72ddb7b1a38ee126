"""The session file: a NumPy `.npz` archive whose array `record` is UTF-8 JSON. It holds neither code nor the image."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.io import records
from napari_kconvex.io.outputs import atomic
from napari_kconvex.io.prompts import describe_patch, describe_prompts, restore_patch, restore_prompts
from napari_kconvex.io.read_errors import PathLike, reading
from napari_kconvex.io.records import Record
from napari_kconvex.results.filters import as_filters
from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.inputs import as_scan
from napari_kconvex.workflows.session.migration import from_version_1
from napari_kconvex.workflows.session.object_state import ObjectState, alike
from napari_kconvex.workflows.session.state import State

ENDING = ".kconvex"
VERSION = 2
_SAMPLE_REACH = 48

Time = tuple[int, ...]
"""The index along each time axis of the image; empty if it has none."""


@dataclass(frozen=True, eq=False)
class SavedFrame:
    """The work on one time point, and a sample of its pixels by which to know the image again."""

    file: Path
    state: State
    geometry: Geometry
    channel_axis: int | None
    spot: np.ndarray
    ranks: list[int]

    def scan_of(self, image: Any, channel_axis: int | None = None) -> Scan:
        """Return `image`, if the work was done on it. A plain array gets the geometry that was saved."""
        shape = self.state.current.result.shape
        if channel_axis is None and not isinstance(image, Scan) and np.ndim(image) > len(shape):
            channel_axis = self.channel_axis
        scan = as_scan(image, channel_axis=channel_axis, like=np.broadcast_to(False, shape))
        if scan.shape != shape or not _similar(_sample(scan, self.spot), self.ranks):
            raise InputError(f"{self.file} was made on another image, of shape {shape}; open that image first.")
        return replace(scan, geometry=self.geometry) if scan.units == "pixel" and set(scan.spacing) == {1} else scan


def write_session(
    frames: Mapping[Time, tuple[State, Scan]],
    path: PathLike,
    *,
    overwrite: bool = False,
    view: Record | None = None,
    image: Path | None = None,
) -> None:
    """Write the work on each time point. `view` is what a viewer needs to take the image as it did.

    The way from the session to the file `image` is added to that.
    """
    if image is not None and image.absolute().anchor == Path(path).absolute().anchor:
        view = {**(view or {}), "image": Path(os.path.relpath(image, Path(path).parent)).as_posix()}
    scans = [scan for _, scan in frames.values()]
    content = {
        "session": VERSION,
        "shape": scans[0].shape,
        "view": view or {},
        "frames": [{"time": time, **_describe_frame(*frames[time])} for time in sorted(frames)],
    }
    record = np.frombuffer(records.to_text(records.stamped(scans[0].geometry, content)).encode(), np.uint8)
    with atomic(path, overwrite=overwrite, inputs=scans[0].sources) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, record=record)


def read_session(path: PathLike) -> tuple[dict[Time, SavedFrame], Record]:
    """Return the frames and the view that `write_session` was given."""
    with reading(path, "a session file") as file, file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        record = json.loads(archive["record"].tobytes())
        if record["session"] > VERSION:
            raise InputError(f"{file} was saved by the later napari-kconvex {record['version']}; upgrade to open it.")
        if record["session"] == 1:
            record = from_version_1(record, archive["masks"], archive["pixels"])
        shape, geometry = tuple(record["shape"]), records.recorded_geometry(record)
        frames = {tuple(frame["time"]): _restore_frame(file, frame, shape, geometry) for frame in record["frames"]}
        if not frames:
            raise ValueError("it holds no work")
        return frames, record["view"]


def _describe_frame(state: State, scan: Scan) -> Record:
    marked = (each.prompts.inside for each in state.objects)
    spot = next((points[0] for points in marked if len(points)), np.array(scan.shape) // 2)
    keys = [each.key for each in state.objects]
    return {
        "channel_axis": scan.channel_axis,
        "sample": {"at": spot, "ranks": _sample(scan, spot)},
        "objects": [
            {
                "name": each.name,
                "parent": keys.index(each.parent) if each.parent in keys else None,
                "parent_chosen": each.parent_chosen,
                "colour": each.colour,
                "cut": records.describe_cut(each.cut),
                "settings": each.settings.model_dump(mode="json"),
                "settings_solved": alike(each.settings, each.solved_settings) and each.held <= state.locked,
                "found": [[i, seed] for i, seed in each.found.items()],
                "labels": list(each.labels.items()),
                "prompts": describe_prompts(each.prompts, scan.shape),
                "solved_prompts": describe_prompts(each.solved_prompts, scan.shape),
                "result": records.describe(each.result),
                "parts": [describe_patch(part.pixels) for part in each.result.parts],
            }
            for each in state.objects
        ],
        "current": state.index,
        "names": list(state.names.items()),
        "locked": sorted(state.locked),
        "filters": dict(state.filters),
    }


def _restore_frame(file: Path, frame: Record, shape: tuple[int, ...], geometry: Geometry) -> SavedFrame:
    locked, objects = frozenset(frame["locked"]), []
    for key, saved in enumerate(frame["objects"]):
        masks = (restore_patch(patch, shape) for patch in saved["parts"])
        result = records.restore(saved["result"], dict(zip(saved["result"]["parts"]["id"], masks, strict=True)))
        settings = Settings(**saved["settings"])
        objects.append(
            ObjectState(
                key,
                str(saved["name"]),
                restore_prompts(saved["prompts"], shape),
                settings,
                result,
                restore_prompts(saved["solved_prompts"], shape),
                settings if saved["settings_solved"] else None,
                dict(saved["labels"]),
                locked & set(result.ids),
                saved["parent"],
                saved["parent_chosen"],
                saved.get("colour") and tuple(saved["colour"]),
                records.restore_cut(saved.get("cut")),
                found={int(i): np.array(seed, np.int64) for i, seed in saved.get("found", ())},
            )
        )
    names = {int(part_id): str(name) for part_id, name in frame["names"]}
    filters = as_filters(frame.get("filters"))
    state = State(tuple(objects), range(len(objects))[frame["current"]], names, locked, filters).coloured()
    return SavedFrame(
        file, state, geometry, frame["channel_axis"], np.array(frame["sample"]["at"]), frame["sample"]["ranks"]
    )


def _sample(scan: Scan, spot: np.ndarray) -> np.ndarray:
    """Return the ranks of some hundred pixels near a spot. They tell images apart, whatever their type or scaling."""
    box = boxes.grown(boxes.around_points(spot[None]), _SAMPLE_REACH, scan.shape)
    count = 20 if len(box) == 2 else 7
    lattice = tuple(slice(None, None, max(1, n // count)) for n in boxes.extent(box))
    values = np.nan_to_num(scan.channels(box)[(slice(None), *lattice)].astype(float)).sum(axis=0).ravel()
    return np.searchsorted(np.sort(values), values)


def _similar(ranks: np.ndarray, saved: list[int]) -> bool:
    if not np.ptp(ranks) or not np.ptp(saved):
        return bool(np.ptp(ranks) == np.ptp(saved))
    # An inverted image is the same image: readers differ on MONOCHROME1 and MINISWHITE.
    return bool(abs(np.corrcoef(ranks, saved)[0, 1]) > 0.9)
