"""The session file: a NumPy `.npz` archive of plain arrays, with a JSON record. It holds neither code nor the image.

`record` is UTF-8 JSON, `masks` the packed bits of each part's box in turn, and `pixels` the (n, ndim) rows of all
strokes, backgrounds and corrections in turn. The record says how much of the two belongs to what.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.io import records
from napari_kconvex.io.failures import PathLike, reading
from napari_kconvex.io.outputs import atomic
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.drafts import Draft, alike
from napari_kconvex.workflows.inputs import as_points, as_scan
from napari_kconvex.workflows.marks import Correction, Marks
from napari_kconvex.workflows.states import State

ENDING = ".kconvex"
VERSION = 1
_SAMPLE_REACH = 48


def write_session(state: State, scan: Scan, path: PathLike, *, overwrite: bool = False) -> None:
    pixels: list[np.ndarray] = []
    masks = [np.packbits(part.patch) for draft in state.drafts for part in draft.result.parts]

    def stored(points: np.ndarray) -> int:
        pixels.append(points)
        return len(points)

    def described(marks: Marks) -> records.Record:
        return {
            "strokes": [[part_id, stored(points)] for part_id, points in marks.strokes.items()],
            "background": stored(marks.background),
            "corrections": [[correction.target, stored(correction.points)] for correction in marks.corrections],
        }

    objects = [
        {
            "name": draft.name,
            "settings": draft.settings.model_dump(mode="json"),
            "settings_solved": alike(draft.settings, draft.solved_settings) and draft.held <= state.locked,
            "labels": list(draft.labels.items()),
            "marks": described(draft.marks),
            "solved_marks": described(draft.solved_marks),
            "result": records.describe(draft.result),
            "boxes": [[[s.start, s.stop] for s in part.box] for part in draft.result.parts],
        }
        for draft in state.drafts
    ]
    spot = next((points[0] for points in pixels if len(points)), np.array(scan.shape) // 2)
    content = {
        "session": VERSION,
        "shape": scan.shape,
        "channel_axis": scan.channel_axis,
        "sample": {"at": spot, "ranks": _sample(scan, spot)},
        "objects": objects,
        "current": state.current,
        "names": list(state.names.items()),
        "locked": sorted(state.locked),
    }
    record = np.frombuffer(records.to_text(records.stamped(scan.geometry, content)).encode(), np.uint8)
    with atomic(path, overwrite=overwrite, inputs=scan.sources) as temporary, temporary.open("wb") as file:
        bits = np.concatenate([record[:0], *masks])
        np.savez_compressed(file, record=record, masks=bits, pixels=np.concatenate(pixels).astype(np.int32))


def read_session(path: PathLike, image: Any, channel_axis: int | None = None) -> tuple[State, Scan]:
    """Return a saved state and the scan to continue it on. A plain array gets the geometry that was saved."""
    with reading(path, "a session file") as file, file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        record = json.loads(archive["record"].tobytes())
        if record["session"] > VERSION:
            raise InputError(f"{file} was saved by the later napari-kconvex {record['version']}; upgrade to open it.")
        shape = tuple(record["shape"])
        if channel_axis is None and not isinstance(image, Scan) and np.ndim(image) > len(shape):
            channel_axis = record["channel_axis"]
        scan = as_scan(image, channel_axis=channel_axis, like=np.broadcast_to(False, shape))
        if scan.shape != shape or not _similar(
            _sample(scan, np.array(record["sample"]["at"])), record["sample"]["ranks"]
        ):
            raise InputError(f"{file} was made on another image, of shape {shape}; open that image first.")
        if scan.units == "pixel" and set(scan.spacing) == {1}:
            scan = replace(scan, geometry=records.recorded_geometry(record))

        masks, pixels = _Reel(archive["masks"]), _Reel(as_points(archive["pixels"], shape, f"In {file}, a seed"))
        locked = frozenset(record["locked"])
        drafts = tuple(_draft(key, saved, masks, pixels, locked) for key, saved in enumerate(record["objects"]))
        names = {int(part_id): str(name) for part_id, name in record["names"]}
        return State(drafts, range(len(drafts))[record["current"]], names, locked), scan


class _Reel:
    """Hands out the rows of an array in turn."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows

    def take(self, count: int) -> np.ndarray:
        if not 0 <= count <= len(self._rows):
            raise ValueError("it holds less than its record says")
        taken, self._rows = self._rows[:count], self._rows[count:]
        return taken


def _draft(key: int, saved: records.Record, masks: _Reel, pixels: _Reel, locked: frozenset[int]) -> Draft:
    def marks(described: records.Record) -> Marks:
        return Marks(
            {part_id: pixels.take(count) for part_id, count in described["strokes"]},
            pixels.take(described["background"]),
            tuple(Correction(pixels.take(count), target) for target, count in described["corrections"]),
        )

    def patches() -> Iterator[tuple[boxes.Box, np.ndarray]]:
        for limits in saved["boxes"]:
            box = boxes.between(*zip(*limits, strict=True))
            if boxes.shared(box, boxes.whole(saved["result"]["shape"])) != box:
                raise ValueError("a part lies outside the image")
            size = prod(boxes.extent(box))
            yield box, np.unpackbits(masks.take(-(-size // 8)), count=size).reshape(boxes.extent(box)).astype(bool)

    result = records.restore(saved["result"], dict(zip(saved["result"]["parts"]["id"], patches(), strict=True)))
    settings, wanted, solved = Settings(**saved["settings"]), marks(saved["marks"]), marks(saved["solved_marks"])
    solved_settings = settings if saved["settings_solved"] else None
    labels, held = dict(saved["labels"]), locked & set(result.ids)
    return Draft(key, str(saved["name"]), wanted, settings, result, solved, solved_settings, labels, held)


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
