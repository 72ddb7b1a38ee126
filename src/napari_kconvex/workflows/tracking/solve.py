"""Tracks from a movie: find the cells of each frame, link them, and outline those that were hidden or missed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops.contacts import bounds_of
from napari_kconvex.imageops.points import UNIT_BALL
from napari_kconvex.models.tracking.linking import link
from napari_kconvex.models.tracking.spots import Spots
from napari_kconvex.progress import Progress, within
from napari_kconvex.results.segmentation import Part, under
from napari_kconvex.results.tracks import DELETED, Frame, centre_of
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.tracking.exposure import Exposure
from napari_kconvex.workflows.tracking.frames import FrameSolver

SIZE_RATIO, FAINT = 2.5, 0.3
"""A missed cell is not there if its size is off by this ratio, or it has only this share of its contrast."""
SAME_PLACE, SAME_SIZE = 0.25, 1.35
"""A rejected cell is taken for a missing one within this many diameters, and this ratio of its size."""
NEAR = 0.7
"""Failing all else, any rejected cell within this many diameters is."""
_FINDING = 0.85


def solve(
    solver: FrameSolver, max_gap: int, divisions: bool, given: bool, known: Sequence[Frame], progress: Progress
) -> tuple[list[Frame], dict[int, int]]:
    """Return the frames and the parents of the tracks, which are numbered from 1.

    Cells that are `given` by another tool are all kept, and none is added. Those that are `known`, if there are
    frames of them, are not found again.
    """
    count, ndim = len(solver.movie), len(solver.first.shape)
    frames, features = [], []
    for time in range(count):
        share, step = _FINDING * time / count, f"Frame {time + 1} of {count}"
        progress(share, step)
        cells = solver.find(time, progress=lambda *_, share=share, step=step: progress(share, step))
        parts = [part for part in cells.parts if part.patch.any()]
        parts = _unknown(parts, known[time]) if known else parts
        frames.append(Frame.of(parts, ndim, nuclei=cells.nuclear))
        features.append(_features(parts, solver.frame(time)))
    progress(_FINDING, "Linking")
    spots, diameter = _spots(frames, np.concatenate(features), solver.first)
    ids, parents, missing = link(spots, max_gap, divisions=divisions, keep_all=given)
    frames = [replace(frame, ids=ids[spots.of_frame(time)]) for time, frame in enumerate(frames)]

    wanted: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for time, track, centre in () if given else missing:
        wanted[time][track] = centre * diameter / solver.first.spacing
    order = np.argsort(ids, kind="stable")
    filling = within(progress, _FINDING, 1)
    for time, frame in enumerate(frames):
        if time in wanted or DELETED in frame.ids:
            filling(time / count, "Outlining hidden cells")
            usual = {}
            for track in wanted.get(time, ()):
                own = order[slice(*np.searchsorted(ids, [track, track + 1], sorter=order))]
                at = int(np.searchsorted(spots.time[own], time))
                usual[track] = np.exp(np.median(spots.looks[own[max(at - 3, 0) : at + 3]], axis=0))
            frames[time] = _completed(solver, time, frame, wanted.get(time, {}), usual)
    return frames, parents


def missed_cells(
    solver: FrameSolver, time: int, centres: dict[int, np.ndarray], usual: dict[int, np.ndarray], others: list[Part]
) -> list[Part]:
    """Return those of the cells expected at `centres` that a frame shows, and the `others` that they change.

    `usual` has the size and the contrast of each.
    """
    scan = solver.frame(time)
    last = np.array(scan.shape) - 1
    seeds = {i: np.clip(np.rint(centre), 0, last).astype(np.int64)[None] for i, centre in centres.items()}
    found = solver.outline(time, seeds, others)
    seen = []
    for cell, (size, contrast, _) in zip(found.values(), _features(list(found.values()), scan), strict=True):
        if cell.id not in usual or (
            1 / SIZE_RATIO < size / usual[cell.id][0] < SIZE_RATIO and contrast > FAINT * usual[cell.id][1]
        ):
            seen.append(cell)
    added = [cell for cell in seen if cell.id in usual]
    hosts = (other.id for other in others if other.id in found and any(other.covers(c.seeds).any() for c in added))
    return [*added, *(found[i] for i in hosts)]


def looks_of(cell: Part, scan: Scan) -> np.ndarray:
    """Return a cell's size in pixels and its contrast with the frame's background."""
    return _features([cell], scan)[0, :2]


def _completed(
    solver: FrameSolver, time: int, frame: Frame, centres: dict[int, np.ndarray], usual: dict[int, np.ndarray]
) -> Frame:
    """Return a frame without its rejected cells, and with its missing ones."""
    parts, centres, spacing = frame.parts(), dict(centres), np.array(solver.first.spacing)
    tracks, places = list(centres), np.array(list(centres.values())).reshape(-1, frame.centres.shape[1])
    for at in np.flatnonzero(frame.ids == DELETED) if centres else ():
        distances = np.linalg.norm((places - frame.centres[at]) * spacing, axis=1) / solver.diameter
        track = tracks[distances.argmin()]
        is_alike = abs(math.log(parts[at].patch.sum() / usual[track][0])) < math.log(SAME_SIZE)
        if track in centres and is_alike and distances.min() < SAME_PLACE and (distances < 2 * SAME_PLACE).sum() == 1:
            parts[at] = replace(parts[at], id=track)
            del centres[track]
    kept = {part.id: part for part in parts if part.id != DELETED}
    if centres:
        usual = {track: usual[track] for track in centres}
        kept |= {cell.id: cell for cell in missed_cells(solver, time, centres, usual, list(kept.values()))}
    # Where the solver makes nothing of a cell, what was found there is better than no outline.
    rejected = [at for at, part in enumerate(parts) if part.id == DELETED]
    for track in sorted(centres.keys() - kept.keys()):
        distances = {at: math.dist(frame.centres[at] * spacing, centres[track] * spacing) for at in rejected}
        if near := [at for at in rejected if distances[at] < NEAR * solver.diameter]:
            rejected.remove(largest := max(near, key=lambda at: parts[at].patch.sum()))
            kept[track] = replace(parts[largest], id=track)
    return Frame.of(kept.values(), frame.centres.shape[1], nuclei=frame.nuclei())


def _unknown(parts: list[Part], known: Frame) -> list[Part]:
    """Return the parts whose centres lie in no known cell."""
    taken = under(known.parts(), np.rint([centre_of(part.pixels) for part in parts]).astype(np.int64))
    return [part for part, is_known in zip(parts, taken, strict=True) if not is_known]


def _features(parts: list[Part], scan: Scan) -> np.ndarray:
    """Return each cell's size in pixels, its contrast, and whether it is at the border of the image."""
    if not parts:
        return np.empty((0, 3))
    background, channels = Exposure.of(scan).background, scan.channels()
    values = [channels[:, *part.box][:, part.patch] for part in parts]
    contrasts = np.linalg.norm([own.mean(axis=1, dtype=float) - background for own in values], axis=1)
    low, high = bounds_of([part.box for part in parts]).swapaxes(0, 1)
    at_border = (((low <= 1) | (high >= np.array(scan.shape) - 1)) & (high - low < scan.shape)).any(axis=1)
    return np.column_stack([[own.shape[1] for own in values], contrasts, at_border])


def _spots(frames: list[Frame], features: np.ndarray, scan: Scan) -> tuple[Spots, float]:
    """Return the cells as the linker takes them, and the diameter that is its unit."""
    sizes, contrasts, at_border = features.T
    steps = [step for step, n in zip(scan.spacing, scan.shape, strict=True) if n > 1] or [1.0]
    radii = (sizes * math.prod(steps) / UNIT_BALL[len(steps)]) ** (1 / len(steps))
    diameter = 2 * float(np.median(radii)) if len(radii) else 1.0
    # The floor keeps the noise in the contrast of cells that have none, as in phase contrast, from counting.
    floor = 0.05 * contrasts.max(initial=0) or 1.0
    spots = Spots(
        len(frames),
        np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames]),
        np.concatenate([frame.centres for frame in frames]) * scan.spacing / diameter,
        radii / diameter,
        np.log(np.column_stack([sizes, np.maximum(contrasts, floor)])),
        at_border > 0,
    )
    return spots, diameter
