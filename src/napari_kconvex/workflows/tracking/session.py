"""Correcting tracks step by step."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.results.tracks import DELETED, Tracks, centre_of
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.inputs import as_id, as_patch, as_stroke, changed_settings
from napari_kconvex.workflows.tracking import MAX_GAP
from napari_kconvex.workflows.tracking.carry import Correction
from napari_kconvex.workflows.tracking.draft import Draft
from napari_kconvex.workflows.tracking.frames import FrameSolver
from napari_kconvex.workflows.tracking.solve import looks_of, missed_cells
from napari_kconvex.workflows.tracking.track import checked_options, solved, solver_of

MOST_STEPS = 50


class TrackSession:
    """Tracks that can be corrected and undone. Each edit returns the new `tracks`; one that fails changes nothing.

    A correction of cells carries forward from its frame, up to the next frame in which that cell was edited. Edits of
    links alone need no movie.

    Attributes
    ----------
    progress
        Watches every solve, and may cancel it.
    """

    def __init__(self, tracks: Tracks, *, progress: Progress | None = None) -> None:
        if not isinstance(tracks, Tracks):
            raise InputError(f"The tracks are a {type(tracks).__name__}; pass what `track` or `load_tracks` returned.")
        self.progress = progress or silent
        self._history: tuple[Tracks, ...] = (tracks,)
        self._at = 0
        self._solver: tuple[Mapping[str, Any], FrameSolver] | None = None

    @property
    def tracks(self) -> Tracks:
        return self._history[self._at]

    # Cells

    def correct(self, time: int, cells: Segmentation) -> Tracks:
        """Take `cells`, an edited copy of `tracks[time]`, for that frame, and carry the changes forward.

        A `Session` makes such a copy. A cell that it lacks is deleted from there on, and one with a new id is followed.
        """
        time = self._frame(time)
        if not isinstance(cells, Segmentation) or cells.shape != self.tracks.shape:
            raise InputError(f"The cells must be a Segmentation of shape {self.tracks.shape}, such as tracks[{time}].")
        draft, max_gap = Draft(self.tracks), self.tracks.options.get("max_gap", MAX_GAP)
        Correction(draft, self._frames(), time, max_gap).apply(cells, self.progress)
        return self._commit(draft.finished())

    def add(self, time: int, points: Any) -> Tracks:
        """Outline a cell from a click or a stroke, and follow it. Inside another cell, that is split in two."""
        cells, pixels = self.tracks.outlines(time), as_stroke(points, self.tracks.shape)
        found = self._frames().outline(
            time % len(self.tracks), {max(self.tracks.ids, default=0) + 1: pixels}, cells.parts
        )
        frame = self.tracks.frames[time]
        drawn = {part.id for part in cells.parts if not len(part.seeds)} & set(frame.ids[frame.pinned].tolist())
        return self._with_cells(time, {i: cell for i, cell in found.items() if i not in drawn})

    def draw(self, time: int, pixels: Any, track: int | None = None) -> Tracks:
        """Make exactly these pixels, a mask or points, the outline of `track` or of a new cell, and follow it."""
        patch = as_patch(pixels, self.tracks.shape, "What is drawn")
        i = max(self.tracks.ids, default=0) + 1 if track is None else self._present(track, time)
        return self._with_cells(time, {i: Part.of_pixels(i, patch, cell_name(i))})

    def remove(self, track: int, start: int = 0) -> Tracks:
        """Delete a track, or only its frames from `start` on. Its daughters stay."""
        draft = Draft(self.tracks)
        draft.delete(self._known(track), self._frame(start))
        return self._commit(draft.finished())

    # Links

    def link(self, track: int, other: int, time: int | None = None) -> Tracks:
        """Say that `other`, from frame `time` on, is the cell `track`. By default that is from its start.

        If `track` has cells from there on, the two tracks swap them. Frames between the two are outlined.
        """
        track, other, draft = self._known(track), self._known(other), Draft(self.tracks)
        time = self.tracks.spans[other][0] if time is None else self._frame(time)
        before = [t for t in draft.times(track) if t < time]
        after = [t for t in draft.times(other) if t >= time]
        if track == other or not before or not after:
            raise InputError(
                f"Track {track} is in frames {self._span(track)} and track {other} in {self._span(other)}; to link "
                f"them at frame {time}, name two tracks: one that is there before it, and then one from it on."
            )
        if draft.times(other)[0] == after[0]:
            draft.parents.pop(other, None)
        draft.rename({track: other, other: track}, time)
        draft.pin(track, [before[-1], after[0]])
        draft.pin(other, [t for t in draft.times(other) if t >= time][:1])
        if self.tracks.movie is not None and self.tracks.options.get("labels") is None:
            self._fill(draft, track, before[-1], after[0])
        return self._commit(draft.finished())

    def cut(self, track: int, time: int) -> Tracks:
        """Say that from frame `time` on, `track` is another cell. That gets the next free id."""
        track, time, draft = self._known(track), self._frame(time), Draft(self.tracks)
        first, last = self.tracks.spans[track]
        if not first < time <= last:
            raise InputError(f"Track {track} is in frames {self._span(track)}; cut it after the first, up to the last.")
        tail = draft.detach(track, time)
        draft.pin(track, draft.times(track)[-1:])
        draft.pin(tail, draft.times(tail)[:1])
        return self._commit(draft.finished())

    def set_parent(self, track: int, parent: int | None) -> Tracks:
        """Make `track` a daughter of `parent`, or of none. If the parent goes on beside it, that is its sister."""
        track, draft = self._known(track), Draft(self.tracks)
        birth = self.tracks.spans[track][0]
        draft.pin(track, [birth])
        draft.parents.pop(track, None)
        if parent:
            first, last = self.tracks.spans[parent := self._known(parent)]
            if first >= birth:
                raise InputError(
                    f"Track {parent} starts in frame {first}, and so not before track {track} in frame {birth}; "
                    "choose an earlier parent, or cut the daughter's track where she is born."
                )
            if last >= birth:
                sister = draft.detach(parent, birth)
                draft.parents[sister] = parent
            draft.parents[track] = parent
        return self._commit(draft.finished())

    # The whole movie

    def solve(self, settings: Settings | Mapping[str, Any] | None = None, **options: Any) -> Tracks:
        """Track again, with other settings or keywords of `track`. Edited families and deleted cells stay."""
        tracks = self.tracks
        chosen = changed_settings(tracks.settings, settings or tracks.settings)
        tracks = replace(tracks, settings=chosen, options=checked_options({**tracks.options, **options}))
        return self._commit(solved(tracks, solver_of(tracks), self.progress))

    def take(self, tracks: Tracks) -> Tracks:
        """Go on from other tracks. It is one step to undo."""
        return self._commit(tracks)

    @property
    def can_undo(self) -> bool:
        return self._at > 0

    @property
    def can_redo(self) -> bool:
        return self._at < len(self._history) - 1

    def undo(self) -> Tracks:
        self._at -= self.can_undo
        return self.tracks

    def redo(self) -> Tracks:
        self._at += self.can_redo
        return self.tracks

    def copy(self) -> "TrackSession":
        """Return a session that goes its own way from here."""
        return copy(self)

    def _commit(self, tracks: Tracks) -> Tracks:
        # A copy leaves behind what the old tracks have cached, such as their label movie.
        self._history = (*self._history[: self._at][-MOST_STEPS:], replace(self.tracks), tracks)
        self._at = len(self._history) - 1
        return tracks

    def _frames(self) -> FrameSolver:
        if self._solver is None or self._solver[0] is not self.tracks.options:
            self._solver = self.tracks.options, solver_of(self.tracks)
        return self._solver[1]

    def _with_cells(self, time: int, changed: dict[int, Part]) -> Tracks:
        cells = self.tracks.outlines(time)
        parts = {part.id: part for part in cells.parts} | changed
        return self.correct(time, replace(cells, parts=tuple(parts.values())))

    def _fill(self, draft: Draft, track: int, start: int, stop: int) -> None:
        """Outline a cell in the frames between two of its own, on the straight line from one to the other."""
        if stop - start < 2:
            return
        solver = self._frames()
        ends = {t: next(part for part in draft.frames[t].parts() if part.id == track) for t in (start, stop)}
        usual = np.mean([looks_of(cell, solver.frame(t)) for t, cell in ends.items()], axis=0)
        path = np.linspace(centre_of(ends[start].pixels), centre_of(ends[stop].pixels), stop - start + 1)
        for time in range(start + 1, stop):
            self.progress((time - start) / (stop - start), f"Outlining frame {time}")
            others = [part for part in draft.frames[time].parts() if part.id != DELETED]
            cells = missed_cells(solver, time, {track: path[time - start]}, {track: usual}, others)
            draft.frames[time] = draft.frames[time].with_parts(c for c in cells if not draft.is_pinned(c.id, time))

    def _known(self, track: Any) -> int:
        if as_id(track) not in self.tracks.spans:
            raise InputError(f"There is no track {track}; `lineage` lists the {len(self.tracks.ids)} that there are.")
        return as_id(track)

    def _present(self, track: Any, time: int) -> int:
        if self._known(track) not in self.tracks.frames[self._frame(time)].ids:
            raise InputError(f"Track {track} has no cell in frame {time}; draw a new cell, and link it.")
        return as_id(track)

    def _frame(self, time: int) -> int:
        self.tracks.outlines(time)
        return int(time) % len(self.tracks)

    def _span(self, track: int) -> str:
        return "{} to {}".format(*self.tracks.spans[track])
