"""Follow the cells of a movie."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.io.tracks import read_tracks
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.tracks import DELETED, Tracks
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cell_inputs import require_one_source
from napari_kconvex.workflows.inputs import as_seeds, as_settings
from napari_kconvex.workflows.tracking import LONGEST_GAP, MAX_GAP
from napari_kconvex.workflows.tracking.carry import Correction, iou
from napari_kconvex.workflows.tracking.draft import Draft
from napari_kconvex.workflows.tracking.frames import FrameSolver, as_movie
from napari_kconvex.workflows.tracking.solve import solve

_OF_CELLS = ("background", "nuclei", "labels", "channels", "classifier", "probability", "calibration")
OPTIONS = (*_OF_CELLS, "max_gap", "divisions")


def track(
    movie: Any,
    seeds: Any = None,
    background: Any = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    units: str | None = None,
    nuclei: Any = None,
    labels: Any = None,
    channels: Any = None,
    classifier: Any = None,
    probability: Any = None,
    calibration: Any = None,
    max_gap: int = MAX_GAP,
    divisions: bool = True,
    progress: Progress | None = None,
) -> Tracks:
    """Outline the cells of every frame, under ids that last through overlaps, short gaps and divisions.

    The arguments that are not listed here are those of `segment_cells`. `background` holds for every frame, and
    `nuclei`, `labels` and `probability`, if images, are movies too.

    Parameters
    ----------
    movie
        A `Scan` with a time axis, an array with time first, a list of frames, or the path of a file or of a folder
        with a file a frame. One frame is read at a time.
    seeds
        The cells to follow, marked in the first frame; they keep these ids. Cells that enter later are followed too,
        unless most of the first frame's were left unmarked.
    channel_axis
        Counted among the movie's axes, time included.
    labels
        Another tool's cells in each frame. They are linked, and none is added or rejected.
    max_gap
        For how many frames a cell may be missed. It may be hidden in a clump for longer.
    divisions
        False for things that do not divide.

    Examples
    --------
    >>> y, x = np.mgrid[:48, :96]
    >>> movie = np.array([np.hypot(y - 24, x - at) < 10 for at in (30, 35, 40, 45)], float)
    >>> track(movie).lineage.values.tolist()
    [[1, 0, 3, 0]]
    """
    require_one_source(seeds, nuclei, labels)
    frames, progress = as_movie(movie, spacing, channel_axis, units, like=seeds), progress or silent
    given = (background, nuclei, labels, channels, classifier, probability, calibration, max_gap, divisions)
    options = checked_options(dict(zip(OPTIONS, given, strict=True)))
    empty = Tracks((), {}, frames[0].shape, frames[0].geometry, as_settings(settings), frames, options)
    if empty.settings.parts:
        raise InputError("The settings name single cells, whose ids are not known yet; remove `parts`.")
    solver = solver_of(empty)
    marks = None if seeds is None else as_seeds(seeds, None, empty.shape, cells=True)
    if marks is None or not marks.strokes:
        return solved(empty, solver, progress)
    solver.start(marks)
    return _seeded(solved(empty, solver, within(progress, 0, 0.8)), solver, marks, within(progress, 0.8, 1))


def load_tracks(path: PathLike, movie: Any = None, *, channel_axis: int | None = None, **options: Any) -> Tracks:
    """Open a `.ktracks` file. To measure intensities or to correct it, pass the `movie` that was tracked.

    `options` are those keywords of `track` that a file does not keep, such as the `classifier`.
    """
    tracks = read_tracks(path)
    tracks = replace(tracks, options=checked_options({**tracks.options, **options}))
    if movie is None:
        return tracks
    frames = as_movie(movie, None, channel_axis, like=np.broadcast_to(False, tracks.shape))
    if (len(frames), frames[0].shape) != (len(tracks), tracks.shape):
        raise InputError(
            f"{path} was made on {len(tracks)} frames of shape {tracks.shape}, and the movie has {len(frames)} of "
            f"shape {frames[0].shape}; open the movie that was tracked."
        )
    placed = replace(frames, fetch=lambda time: replace(frames[time], geometry=tracks.geometry))
    return replace(tracks, movie=placed)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `track` that tracks keep, with their defaults."""
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise InputError(f"There is no option '{unknown[0]}'; there are: {', '.join(OPTIONS)}.")
    max_gap = options.get("max_gap", MAX_GAP)
    if not isinstance(max_gap, int | np.integer) or not 0 <= max_gap <= LONGEST_GAP:
        raise InputError(f"max_gap is {max_gap!r}; give a whole number of frames from 0 to {LONGEST_GAP}.")
    return {**options, "max_gap": int(max_gap), "divisions": bool(options.get("divisions", True))}


def solver_of(tracks: Tracks) -> FrameSolver:
    if tracks.movie is None:
        raise InputError("The tracks do not hold their movie; pass it to `load_tracks`.")
    return FrameSolver(tracks.movie, tracks.settings, tracks.options)


def solved(tracks: Tracks, solver: FrameSolver, progress: Progress) -> Tracks:
    """Return the tracks solved anew. Those that the user has edited or deleted stay, with their families."""
    kept = _edited(tracks)
    known = [
        replace(frame, ids=np.where(np.isin(frame.ids, [*kept, DELETED]), frame.ids, -1)) for frame in tracks.frames
    ]
    known = [frame.with_parts((), without=[-1]) for frame in known]
    options = tracks.options
    given = options.get("labels") is not None
    frames, parents = solve(solver, options["max_gap"], options["divisions"], given, known, progress)
    if known:
        free = (i for i in count(1) if i not in kept)
        names = np.array([next(free) for _ in range(max(frame.ids.max(initial=0) for frame in frames))], np.int64)
        parents = {int(names[child - 1]): int(names[parent - 1]) for child, parent in parents.items()}
        parents |= {child: parent for child, parent in tracks.parents.items() if child in kept}
        frames = [
            replace(old, nuclear=new.nuclear).with_parts(replace(new, ids=names[new.ids - 1]).parts())
            for old, new in zip(known, frames, strict=True)
        ]
    is_empty = not any(frame.ids.any() for frame in frames)
    notes = ("No cells were found; if there are some, click them in the first frame, or set their diameter.",)
    progress(1, "Done")
    return replace(tracks, frames=tuple(frames), parents=parents, notes=notes * is_empty)


def _edited(tracks: Tracks) -> set[int]:
    """Return the tracks of the families in which the user has pinned a cell."""

    def founder(track: int) -> int:
        while track in tracks.parents:
            track = tracks.parents[track]
        return track

    founders = {founder(i) for frame in tracks.frames for i in frame.ids[frame.pinned].tolist()}
    return {i for i in tracks.ids if founder(i) in founders} if tracks.frames else set()


def _seeded(tracks: Tracks, solver: FrameSolver, marks: Prompts, progress: Progress) -> Tracks:
    """Return the tracks with the seeded cells in place of the first frame's, and under their ids."""
    found, seeded = tracks.outlines(0), solver.find(0, marks.strokes)
    pairs = (
        (iou(cell.pixels, other.pixels), cell.id, other.id)
        for cell in seeded.parts
        for other in found.parts
        if other.covers(cell.seeds[:1]).any() or cell.covers(other.seeds[:1]).any()
    )
    matches: dict[int, int] = {}
    for _, mine, theirs in sorted(pairs, reverse=True):
        if mine not in matches and theirs not in matches.values():
            matches[mine] = theirs
    draft = Draft(tracks)
    names = {cell.id: matches.get(cell.id) or draft.new_id() for cell in seeded.parts}
    edited = replace(seeded, parts=tuple(replace(cell, id=names[cell.id]) for cell in seeded.parts))
    unwanted = set(found.ids) - set(matches.values())
    for child, parent in sorted(tracks.parents.items()):  # a daughter's id is above her mother's
        unwanted |= {child} if parent in unwanted else set()
    followed = Correction(draft, solver, 0, tracks.options["max_gap"]).apply(edited, progress)
    names = {followed[name]: i for i, name in names.items() if name in followed}

    tracks = draft.finished()
    newcomers, free = 2 * len(matches) > len(found.parts), count(max(marks.strokes) + 1)
    for i in sorted(tracks.spans.keys() - names.keys(), key=lambda i: tracks.spans[i]):
        parent = tracks.parents.get(i, 0)
        is_wanted = names[parent] != DELETED if parent else newcomers and i not in unwanted
        names[i] = next(free) if is_wanted else DELETED
    draft = Draft(replace(tracks, parents={}))
    draft.rename(names)
    draft.parents = {names[child]: names[parent] for child, parent in tracks.parents.items()}
    draft.frames[0] = replace(draft.frames[0], pinned=draft.frames[0].ids != DELETED)
    return replace(draft.finished(), notes=())
