"""Editing a segmentation step by step."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.catching_up import Editor
from napari_kconvex.workflows.cells import CellEditor, segment_cells
from napari_kconvex.workflows.drafts import Draft
from napari_kconvex.workflows.history import History
from napari_kconvex.workflows.inputs import Seeds, as_id, as_points, as_scan, as_seeds, as_settings
from napari_kconvex.workflows.marks import ANY_PART, OUTSIDE, Marks
from napari_kconvex.workflows.object_editor import ObjectEditor
from napari_kconvex.workflows.states import State

AnySettings = Settings | Mapping[str, Any] | None


class Session:
    """A segmentation that can be corrected, undone, saved and reopened. It keeps the work of earlier solves.

    The arguments are those of `segment`, or of `segment_cells` if `cells` is true. Without seeds, cells are found
    and an object starts empty. Each edit returns the new `result`; one that fails or is cancelled changes nothing.

    Attributes
    ----------
    progress
        Watches every solve, and may cancel it.
    live
        If false, edits are only recorded, and `solve` brings the result up to date.

    Examples
    --------
    >>> image = np.zeros((40, 60)); image[10:30, 5:25] = image[10:30, 35:55] = 1
    >>> session = Session(image, [[20, 15]], background=[[2, 2], [20, 30]])
    >>> bool(session.add([[20, 45]]).union[20, 45]), bool(session.undo().union[20, 45])
    (True, False)
    """

    def __init__(
        self,
        image: Any,
        seeds: Any = None,
        background: Any = None,
        spacing: Sequence[float] | float | None = None,
        channel_axis: int | None = None,
        cells: bool = False,
        settings: AnySettings = None,
        *,
        units: str | None = None,
        name: str = "object",
        progress: Progress | None = None,
        live: bool = True,
    ) -> None:
        self.cells, self.progress, self.live = cells, progress or silent, live
        self._use(as_scan(image, spacing, channel_axis, units, like=background if seeds is None else seeds))
        self._history = History(
            (State((self._blank(0, "cells" if cells else _checked(name), as_settings(settings)),)),)
        )
        self._keys = count(1)
        self._joined: tuple[State, Segmentation] | None = None
        self.update(seeds, background)
        if live and not self.state.draft.marks.strokes:
            if cells:
                self.detect()
            elif seeds is not None:
                raise InputError("There are no seeds; draw a stroke or click a point inside the object.")
        self.clear_history()

    def __repr__(self) -> str:
        return f"<Session: {self.result!r}>"

    @property
    def result(self) -> Segmentation:
        """The parts of all objects."""
        state = self.state
        if self._joined is None or self._joined[0] is not state:
            self._joined = state, state.joined()
        return self._joined[1]

    @property
    def state(self) -> State:
        return self._history.state

    @property
    def settings(self) -> Settings:
        """The settings of the current object."""
        return self.state.draft.settings

    @property
    def locked(self) -> frozenset[int]:
        return self.state.locked

    @property
    def stale(self) -> bool:
        """Whether there are edits that the result does not show yet."""
        return any(draft.is_stale(self.locked) for draft in self.state.drafts)

    def solve(self) -> Segmentation:
        """Bring the result up to date. This is no step of its own to undo."""
        self._history = self._history.amended(self.state.solved(self._editor, self.progress))
        return self.result

    # Seeds and corrections

    def update(self, seeds: Any = None, background: Any = None, settings: AnySettings = None) -> Segmentation:
        """Replace the current object's seeds, background or settings. What is not given stays, as do corrections.

        A mapping of settings changes only those that it names.
        """
        return self._commit(self._updated(self.state, seeds, background, settings))

    def add(self, points: Any, part: int | None = None) -> Segmentation:
        """Include one stroke of (n, ndim) pixels: in `part`, or else in the part that suits or in a new one."""
        state, pixels = self.state, self._pixels(points)
        if part is None:
            return self._commit(state.marked(state.draft.marks.correcting(pixels, ANY_PART)))
        if (part := as_id(part)) not in state.ids:
            return self._commit(state.adding(part, pixels))
        owner = state.owner(self._unlocked(part))
        return self._commit(state.holding(replace(owner, marks=owner.marks.correcting(pixels, part))))

    def exclude(self, points: Any) -> Segmentation:
        """Take these pixels, and the error around them, out of the current object."""
        return self._commit(self.state.marked(self.state.draft.marks.correcting(self._pixels(points), OUTSIDE)))

    def withdraw(self, points: Any) -> Segmentation:
        """Forget the corrections at these pixels."""
        return self._commit(self.state.marked(self.state.draft.marks.withdrawn(self._pixels(points))))

    def detect(self, nuclei: Any = None) -> Segmentation:
        """Add the cells that have no seed yet. `nuclei` is a channel's index, or an image, in which to find them."""
        if not self.cells:
            raise InputError("Only cells can be found without seeds; make the session with cells=True.")
        state = self.state.solved(self._editor, self.progress)
        outside, settings = state.draft.marks.background, self.settings.replace(parts={})
        if nuclei is None:
            found = self._editor.solve(Seeds({}, outside), settings, self.progress)
        else:
            found = segment_cells(self.scan, None, outside, settings=settings, progress=self.progress, nuclei=nuclei)
        return self._commit(state.holding(state.draft.with_cells(found)))

    # Parts

    def remove(self, part_id: int) -> Segmentation:
        """Delete a part, with its seed and its corrections."""
        part_id = as_id(part_id)
        owner = self.state.owner(self._unlocked(part_id))
        return self._commit(self.state.holding(owner.lacking({part_id})).tidied())

    def rename(self, part_id: int, name: str) -> Segmentation:
        self.state.owner(part_id := as_id(part_id))
        return self._commit(replace(self.state, names={**self.state.names, part_id: str(name).strip()}))

    def lock(self, part_id: int, locked: bool = True) -> Segmentation:
        """Keep a part exactly as it is through later edits, or let it change again."""
        self.result.part(part_id := as_id(part_id))
        return self._commit(replace(self.state, locked=self.locked | {part_id} if locked else self.locked - {part_id}))

    # Objects

    @property
    def objects(self) -> list[str]:
        return [draft.name for draft in self.state.drafts]

    @property
    def object(self) -> str:
        """The name of the object that edits go to."""
        return self.state.draft.name

    def new_object(
        self, name: str, seeds: Any = None, background: Any = None, settings: AnySettings = None
    ) -> Segmentation:
        """Start another object, with the current settings, and edit it from now on. Taken ids are replaced."""
        if self.cells:
            raise InputError("Each cell is an object of its own; use `add` for another.")
        drafts = self.state.drafts
        draft = self._blank(next(self._keys), self._free(name), self.settings.replace(parts={}))
        state = replace(self.state, drafts=(*drafts, draft), current=len(drafts))
        return self._commit(self._updated(state, seeds, background, settings))

    def open_object(self, name: str) -> None:
        """Edit an earlier object again."""
        self._history = self._history.amended(replace(self.state, current=self._index(name)))

    def rename_object(self, name: str) -> Segmentation:
        name = name if name == self.object else self._free(name)
        return self._commit(self.state.holding(replace(self.state.draft, name=name)))

    def remove_object(self, name: str) -> Segmentation:
        state = self.state
        gone = state.drafts[self._index(name)]
        for part_id in gone.ids:
            self._unlocked(part_id)
        rest = tuple(draft for draft in state.drafts if draft is not gone) or (
            self._blank(next(self._keys), name, gone.settings),
        )
        current = rest.index(state.draft) if state.draft in rest else len(rest) - 1
        return self._commit(replace(state, drafts=rest, current=current).tidied())

    # History and files

    @property
    def can_undo(self) -> bool:
        return self._history.at > 0

    @property
    def can_redo(self) -> bool:
        return self._history.at < len(self._history.states) - 1

    def undo(self) -> Segmentation:
        """Go back one edit, if there is one."""
        self._history = self._history.moved(-1)
        return self.result

    def redo(self) -> Segmentation:
        self._history = self._history.moved(1)
        return self.result

    def merge_steps(self) -> None:
        """Make the last two edits one step to undo, as for the stages of a drag."""
        if self._history.at > 1:
            self._history = self._history.moved(-2).pushed(self.state)

    def clear_history(self) -> None:
        self._history = History((self.state,))

    def copy(self, scan: Scan | None = None) -> "Session":
        """Return a session that goes its own way from here. With `scan`, it is to be solved again on that image."""
        twin = copy(self)
        if scan is not None:
            twin._use(_fitting(scan, self.scan.shape))
            twin._history = History((self.state.on(twin.scan, solved=False),))
        return twin

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the seeds, corrections, settings, names and result, but not the image, to a `.kconvex` file."""
        from napari_kconvex.workflows.session_files import write_session

        write_session(self.state, self.scan, path, overwrite=overwrite)

    @classmethod
    def open(cls, path: str | PathLike[str], image: Any, *, channel_axis: int | None = None) -> "Session":
        """Continue a saved session on the image that it was made on. Nothing is solved again."""
        from napari_kconvex.workflows.session_files import read_session

        return cls._at(*read_session(path, image, channel_axis))

    @classmethod
    def resume(cls, result: Segmentation, image: Any = None, *, channel_axis: int | None = None) -> "Session":
        """Start from a result of `segment`, `segment_cells` or `load`. One that was loaded needs its `image`."""
        if not isinstance(result, Segmentation):
            raise InputError(f"The result is a {type(result).__name__}; pass what `load` or `segment` returned.")
        if image is None and result.scan is None:
            raise InputError("The result does not hold its image; pass that too.")
        like = np.broadcast_to(False, result.shape)
        scan = as_scan(result.scan if image is None else image, channel_axis=channel_axis, like=like)
        return cls._at(State.of(result), replace(_fitting(scan, result.shape), geometry=result.geometry))

    @classmethod
    def _at(cls, state: State, scan: Scan) -> "Session":
        session = cls(scan, np.empty((0, len(scan.shape))), cells=state.draft.result.kind == "cells", live=False)
        session._history, session.live = History((state.on(scan, solved=True),)), True
        session._keys = count(len(state.drafts))
        return session

    def _use(self, scan: Scan) -> None:
        self.scan = scan
        self._editor: Editor = CellEditor(scan) if self.cells else ObjectEditor(scan)

    def _blank(self, key: int, name: str, settings: Settings) -> Draft:
        scan, marks = self.scan, Marks.none(len(self.scan.shape))
        empty = Segmentation((), scan.shape, scan.geometry, "cells" if self.cells else "object", settings, scan=scan)
        return Draft(key, name, marks, settings, empty, marks)

    def _updated(self, state: State, seeds: Any, background: Any, settings: AnySettings) -> State:
        if seeds is not None:
            given = seeds if isinstance(seeds, Seeds) else as_seeds(seeds, None, self.scan.shape, cells=self.cells)
            state = state.drawing(given.parts)
        if background is not None:
            state = state.marked(state.draft.marks.behind(as_seeds(None, background, self.scan.shape).background))
        if settings is not None:
            chosen = (
                state.draft.settings.replace(**settings) if isinstance(settings, Mapping) else as_settings(settings)
            )
            state = state.holding(replace(state.draft, settings=chosen))
        return state

    def _commit(self, state: State) -> Segmentation:
        self._history = self._history.pushed(state.solved(self._editor, self.progress) if self.live else state)
        return self.result

    def _pixels(self, points: Any) -> np.ndarray:
        pixels = as_points(points, self.scan.shape, "A point")
        if not len(pixels):
            raise InputError("There are no points; pass an array of shape (n, ndim) with at least one row.")
        return np.unique(pixels, axis=0)

    def _unlocked(self, part_id: int) -> int:
        if part_id in self.locked:
            raise InputError(f"Part {part_id} is locked; unlock it first.")
        return part_id

    def _index(self, name: str) -> int:
        if name not in self.objects:
            raise InputError(f"There is no object '{name}'; there are: {', '.join(self.objects)}.")
        return self.objects.index(name)

    def _free(self, name: str) -> str:
        if _checked(name) in self.objects:
            raise InputError(f"There is already an object '{name}'; choose another name.")
        return _checked(name)


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError("An object needs a name, such as 'liver'.")
    return name.strip()


def _fitting(scan: Scan, shape: tuple[int, ...]) -> Scan:
    if scan.shape != shape:
        raise InputError(f"The image has shape {scan.shape}, but the work was done on one of shape {shape}; use that.")
    return scan
