"""Editing a segmentation step by step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import count
from os import PathLike
from typing import Any, cast

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches, rasterise
from napari_kconvex.progress import Progress, silent
from napari_kconvex.prompts import ANY_PART, Correction, Prompts
from napari_kconvex.results.colours import as_colour
from napari_kconvex.results.filters import Filters, as_filters, passing
from napari_kconvex.results.patching import nearest_part
from napari_kconvex.results.resection import cut_for
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cell_segmenter import CellSegmenter
from napari_kconvex.workflows.cells import Calibration, extending, segment_cells
from napari_kconvex.workflows.given import from_labels
from napari_kconvex.workflows.inputs import (
    as_id,
    as_patch,
    as_pixels,
    as_points,
    as_scan,
    as_seeds,
    as_settings,
    as_stroke,
    changed_settings,
    require_parts,
    seeds_of,
)
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter
from napari_kconvex.workflows.segmenter import Segmenter
from napari_kconvex.workflows.session import cell_edits, edits, hand_edits, nesting, teaching
from napari_kconvex.workflows.session.filtering import Sieve
from napari_kconvex.workflows.session.history import History
from napari_kconvex.workflows.session.importing import importing
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.state import State

AnySettings = Settings | Mapping[str, Any] | None


class Session:
    """A segmentation that can be corrected, undone, saved and reopened. It keeps the work of earlier solves.

    The arguments are those of `segment`, or of `segment_cells` if `cells` is true. Without seeds, cells are found
    and an object starts empty. Each edit returns the new `result`; one that fails or is cancelled changes nothing.

    Attributes
    ----------
    progress
        Watches every solve, and may cancel it.
    appearance
        The keywords `probability` and, for cells, `classifier` and `channels`. They are not saved.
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
        around: Any = None,
        within: Any = None,
        progress: Progress | None = None,
        live: bool = True,
        **appearance: Any,
    ) -> None:
        self.cells, self.progress, self.live, self.appearance = cells, progress or silent, live, appearance
        like = next((given for given in (seeds, around, background) if given is not None), None)
        self._use(as_scan(image, spacing, channel_axis, units, like=like))
        blank = self._blank(0, "cells" if cells else _checked(name), Settings())
        self._history = History((State((blank,)).coloured(),))
        self._keys, self._edits, self._sieve = count(1), 0, Sieve()
        self._combined: tuple[State, Segmentation] | None = None
        self.update(seeds, background, as_settings(settings), around=around, within=within)
        if live and self.state.current.prompts.blank:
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
        if self._combined is None or self._combined[0] is not state:
            self._combined = state, self._sieve.passed(state.combined(), state.filters)
        return self._combined[1]

    @property
    def state(self) -> State:
        return self._history.state

    @property
    def settings(self) -> Settings:
        """The settings of the current object."""
        return self.state.current.settings

    @property
    def locked(self) -> frozenset[int]:
        return self.state.locked

    @property
    def stale(self) -> bool:
        """Whether there are edits that the result does not show yet."""
        return any(each.is_stale(self.locked) for each in self.state.objects)

    def solve(self) -> Segmentation:
        """Bring the result up to date. This is no step of its own to undo."""
        self._history = self._history.amended(self.state.solved(self._segmenter, self.progress))
        return self.result

    # Seeds and corrections

    def update(
        self,
        seeds: Any = None,
        background: Any = None,
        settings: AnySettings = None,
        *,
        around: Any = None,
        within: Any = None,
    ) -> Segmentation:
        """Replace those of the current object's prompts and settings that are given. Corrections stay in force.

        A mapping of settings changes only those that it names. An empty list takes a prompt away.
        """
        return self._commit(self._updated(self.state, seeds, background, settings, around, within))

    def use(self, **appearance: Any) -> Segmentation:
        """Change keywords of `appearance`, None taking one away, and solve the current object again."""
        with self.one_step():
            self.appearance = {**self.appearance, **appearance}
            self._use(self.scan)
            self._commit(self.state.with_object(replace(self.state.current, solved_settings=None, memo={})))
        return self.result

    def take(self, labels: Any) -> Segmentation:
        """Add another tool's objects or cells, unchanged. `labels` is anything that `from_labels` takes."""
        given = from_labels(labels, self.scan, cells=self.cells)
        if not given.parts:
            raise InputError("The label image is empty, so there is nothing to take.")
        if given.kind == "cells" and not self.cells:
            raise InputError("These are cells; take them in the Cells widget, or in a session with cells=True.")
        return self._commit(importing(self.state, given, self._another))

    def add(self, points: Any, part: int | None = None) -> Segmentation:
        """Include one stroke of (n, ndim) pixels: in `part`, or else in the part that suits or in a new one."""
        pixels = self._pixels(points)
        if part is not None and as_id(part) not in self.state.ids:
            return self._commit(self.state.with_part(as_id(part), pixels))
        return self._correct(pixels, True, part)

    def exclude(self, points: Any, part: int | None = None) -> Segmentation:
        """Take these pixels, and the error round them, out of the current object or cells, or the cell `part`."""
        return self._correct(self._pixels(points), False, part)

    def withdraw(self, points: Any) -> Segmentation:
        """Forget the corrections at these pixels."""
        return self._commit(
            self.state.with_prompts(self.state.current.prompts.without_corrections(self._pixels(points)))
        )

    def detect(self, nuclei: Any = None, *, afresh: bool = False) -> Segmentation:
        """Add the cells that have no seed and were not deleted. `nuclei` is a nuclear channel, or an image of nuclei.

        With `afresh`, the cells that were found before, and not edited, named or locked since, are dropped first.
        """
        self._require_cells("found without seeds")
        state = self.state
        if afresh:
            state = state.with_object(cell_edits.without_found(state.current, {*state.locked, *state.names}))
        state = state.solved(self._segmenter, self.progress)
        outside, settings = state.current.prompts.background, self.settings.replace(parts={})
        if nuclei is None:
            found = self._segmenter.solve(Prompts({}, outside), settings, self.progress)
        else:
            options = {"settings": settings, "progress": self.progress, "nuclei": nuclei, **self.appearance}
            found = segment_cells(self.scan, None, outside, **options)
            cast(CellSegmenter, self._segmenter).prepare(seeds_of(found), settings)
        return self._commit(state.with_object(state.current.with_cells(found)))

    def extend(self, labels: Any) -> Segmentation:
        """Take another tool's label image as the seeds. Each cell keeps its pixels, and grows under its neighbours."""
        self._require_cells("extended")
        given = extending(labels, None, self.scan.shape)
        state = self.state.with_strokes(given.strokes)
        return self._commit(state.with_prompts(replace(state.current.prompts, within=given.within)))

    def doubtful_places(self) -> np.ndarray:
        """Return the (n, ndim) pixels at which a correction would help the current object most, the best first."""
        current = self.state.solved(self._segmenter, self.progress).current
        if not isinstance(self._segmenter, ObjectSegmenter):
            raise InputError("Only an object has doubtful places; sort cells by their confidence.")
        return self._segmenter.doubt(current.result, current.prompts)

    # Hand edits

    def paint(self, pixels: Any, part: int | None = None) -> Segmentation:
        """Put exactly these pixels, a mask or points, in `part` or else in the current object's nearest part.

        They stay through all later solves. A new id, or for cells none, makes a part of just these pixels.
        """
        state, patch = self.state, as_patch(pixels, self.scan.shape, "What is painted")
        if part is not None:
            part = as_id(part)
        elif state.current.result.parts and not self.cells:
            part = nearest_part(state.current.result.parts, patch).id
        part = part or state.free_id
        owner = state.owner(part) if part in state.ids else state.current
        return self._commit(state.with_object(hand_edits.painted(owner, patch, part)))

    def erase(self, pixels: Any, part: int | None = None) -> Segmentation:
        """Take exactly these pixels out of `part`, or else out of the current object or all cells, for good.

        Locked parts keep their pixels, unless they are named.
        """
        patch = as_patch(pixels, self.scan.shape, "What is erased")
        return self._commit(edits.erased(self.state, patch, ANY_PART if part is None else as_id(part)))

    # Parts

    def remove(self, part_id: int | Iterable[int]) -> Segmentation:
        """Delete a part, or several, with their seeds and their corrections."""
        return self._commit(edits.without_parts(self.state, self._editable(part_id)))

    def rename(self, part_id: int, name: str) -> Segmentation:
        self.state.owner(part_id := as_id(part_id))
        return self._commit(replace(self.state, names={**self.state.names, part_id: str(name).strip()}))

    def lock(self, part_id: int, locked: bool = True) -> Segmentation:
        """Keep a part exactly as it is through later edits, or let it change again."""
        self.result.part(part_id := as_id(part_id))
        return self._commit(replace(self.state, locked=self.locked | {part_id} if locked else self.locked - {part_id}))

    # Cells

    def merge(self, ids: Iterable[int]) -> Segmentation:
        """Make one cell of several, with exactly their pixels and the least of their ids."""
        self._require_cells("merged")
        return self._commit(self.state.with_object(cell_edits.merged(self.state.current, self._editable(ids))).tidied())

    def split(self, line: Any, part: int | None = None) -> Segmentation:
        """Cut the cells, or the cell `part`, along the line through (n, ndim) points. It cuts through all slices."""
        self._require_cells("split")
        state, ids = self.state, set(self.result.ids) - self.locked if part is None else self._editable(part)
        vertices = as_points(line, self.scan.shape, "A point of the line").astype(float)
        if len(vertices) < 2:
            raise InputError("A line needs two points or more; pass an array of shape (n, ndim).")
        return self._commit(state.with_object(cell_edits.split(state.current, vertices, ids, state.free_id)))

    def draw(self, outline: Any, part: int | None = None) -> Segmentation:
        """Add a cell that is exactly the polygon with these (n, ndim) corners, or give it to the cell `part`."""
        self._require_cells("drawn")
        vertices = as_points(outline, self.scan.shape, "A corner of the outline").astype(float)
        if len(np.unique(vertices, axis=0)) < 3:
            raise InputError("An outline needs three corners or more; draw right round the cell.")
        patch = patches.of_points(rasterise.area([vertices], self.scan.shape, edges=True))
        if part is None:
            return self.paint(patch)
        (part,) = self._editable(part)
        return self._commit(self.state.with_object(cell_edits.outlined(self.state.current, part, patch, vertices)))

    def teach(
        self, region: Any, examples: Iterable[tuple[Any, Any, Any]] = (), *, channels: Any = None, nuclei: Any = None
    ) -> Segmentation:
        """Learn what cells look like from those in the mask `region`, which stay as they are, and find the rest anew.

        `examples` are more to learn from, each an image, its cells and a region, as for `train_classifier`; with some,
        `region` may be None. The classifier is then `appearance["classifier"]`.
        """
        self._require_cells("taught")
        with self.one_step():
            teaching.teach(self, region, list(examples), channels, nuclei)
        return self.result

    @property
    def calibration(self) -> "Calibration | None":
        """What the last solve of cells estimated from the image as a whole, such as their `diameter`."""
        return self._segmenter.calibration if isinstance(self._segmenter, CellSegmenter) else None

    @property
    def filters(self) -> Filters:
        return self.state.filters

    def filter(self, filters: Filters | None) -> Segmentation:
        """Leave out of `result`, from now on, the cells beyond these limits; see `Segmentation.filtered`."""
        self._require_cells("filtered")
        filters, cells = as_filters(filters), self.state.combined()
        if cells.parts and (new := {name: own for name, own in filters.items() if name not in self.filters}):
            passing(self._sieve.table(cells, filters), new)
        return self._commit(replace(self.state, filters=filters))

    # Objects

    @property
    def objects(self) -> list[str]:
        return [each.name for each in self.state.objects]

    @property
    def object(self) -> str:
        """The name of the object that edits go to."""
        return self.state.current.name

    def new_object(
        self,
        name: str,
        seeds: Any = None,
        background: Any = None,
        settings: AnySettings = None,
        *,
        around: Any = None,
        within: Any = None,
    ) -> Segmentation:
        """Start another object, with the current settings, and edit it from now on. Taken ids are replaced."""
        if self.cells:
            raise InputError("Each cell is an object of its own; use `add` for another.")
        state = self._another(self.state, self._free(name))
        return self._commit(self._updated(state, seeds, background, settings, around, within))

    def open_object(self, name: str) -> None:
        """Edit an earlier object again."""
        state = self.state
        self._history = self._history.amended(replace(state, index=state.objects.index(state.named(name))))

    @property
    def parent(self) -> str | None:
        """The name of the object that includes the current one."""
        return next((each.name for each in nesting.ancestors(self.state.current, self.state.objects)), None)

    def set_parent(self, name: str | None) -> Segmentation:
        """Have another object, or none, include the current one. What had to keep out of that is solved again."""
        state = self.state
        parent = None if name is None else state.named(name)
        if parent is not None and parent in (state.current, *nesting.descendants(state.current, state.objects)):
            raise InputError(f"'{name}' is '{self.object}' or lies in it; choose another parent.")
        return self._commit(edits.with_parent(state, None if parent is None else parent.key))

    def lock_object(self, name: str, locked: bool = True) -> Segmentation:
        """Lock or unlock all the parts of an object."""
        ids = frozenset(self.state.named(name).result.ids)
        return self._commit(replace(self.state, locked=self.locked | ids if locked else self.locked - ids))

    def rename_object(self, name: str) -> Segmentation:
        name = name if name == self.object else self._free(name)
        return self._commit(self.state.with_object(replace(self.state.current, name=name)))

    def recolour(self, colour: Any) -> Segmentation:
        """Give the current object a colour: a name, "#rrggbb", or red, green and blue from 0 to 1."""
        return self._commit(self.state.with_object(replace(self.state.current, colour=as_colour(colour))))

    def cut(self, lines: Any = None, *, point: Any = None, normal: Any = None, keep: Any = None) -> Segmentation:
        """Plan a cut through the current object, in place of any other. See `Segmentation.cut`."""
        cut = cut_for(self.result, self.object, lines, point, normal, keep)
        return self._commit(self.state.with_object(replace(self.state.current, cut=cut)))

    def remove_cut(self) -> Segmentation:
        return self._commit(self.state.with_object(replace(self.state.current, cut=None)))

    def remove_object(self, name: str) -> Segmentation:
        """Delete an object. Its children pass to its parent."""
        state = self.state
        gone = state.named(name)
        for part_id in gone.ids:
            self._unlocked(part_id)
        if len(state.objects) == 1:
            blank = self._blank(next(self._keys), name, gone.settings)
            return self._commit(replace(state, objects=(blank,)).coloured().tidied())
        return self._commit(edits.without_object(state, gone))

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

    @contextmanager
    def one_step(self, *, joining: bool = False) -> Iterator[None]:
        """Make the enclosed edits one step to undo, or with `joining` part of the last. If one fails, none is made."""
        history, edits_before, before = self._history, self._edits, vars(self).copy()
        try:
            yield
        except BaseException:
            vars(self).update(before)
            raise
        if self._edits != edits_before:
            self._history = (history.moved(-1) if joining else history).pushed(self.state)

    def clear_history(self) -> None:
        self._history = History((self.state,))

    def copy(self, scan: Scan | None = None) -> "Session":
        """Return a session that goes its own way from here. With `scan`, it is to be solved again on that image."""
        twin = copy(self)
        if scan is not None:
            twin._use(_fitting(scan, self.scan.shape))
            twin._history = History((self.state.on(twin.scan, solved=False),))
        return twin

    def emptied(self, scan: Scan) -> "Session":
        """Return a session on another image, with the names, colours and settings of these objects and no prompts."""
        twin = Session(scan, cells=self.cells, live=False)
        objects = (
            replace(twin._blank(key, each.name, each.settings), colour=each.colour)
            for key, each in enumerate(self.state.objects)
        )
        twin.restore(State(tuple(objects)))
        return twin

    def restore(self, state: State) -> Segmentation:
        """Go on from a state of another session on this image. It is one step to undo."""
        self._keys = count(max(next(self._keys), 1 + max(each.key for each in state.objects)))
        self._history = self._history.pushed(state.on(self.scan, solved=True))
        self._edits += 1
        return self.result

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the prompts, hand edits, settings, names and result, but not the image, to a `.kconvex` file."""
        from napari_kconvex.workflows.session.files import write_session

        write_session({(): (self.state, self.scan)}, path, overwrite=overwrite)

    @classmethod
    def open(
        cls, path: str | PathLike[str], image: Any, *, channel_axis: int | None = None, time: int | None = None
    ) -> "Session":
        """Continue a saved session on the image that it was made on. Nothing is solved again.

        Of a session that napari saved for several time points, `time` names one, and `image` is that frame.
        """
        from napari_kconvex.workflows.session.files import read_session

        frames, _ = read_session(path)
        chosen = [frame for at, frame in frames.items() if time is None or at in ((), (time,))]
        if len(chosen) != 1:
            times = ", ".join(" ".join(map(str, at)) for at in frames)
            raise InputError(f"{path} holds the time points {times}; pass one of them as `time`, with its frame.")
        return cls.from_state(chosen[0].state, chosen[0].scan_of(image, channel_axis))

    @classmethod
    def resume(cls, result: Segmentation, image: Any = None, *, channel_axis: int | None = None) -> "Session":
        """Start from a result of `segment`, `segment_cells` or `load`. One that was loaded needs its `image`."""
        if not isinstance(result, Segmentation):
            raise InputError(f"The result is a {type(result).__name__}; pass what `load` or `segment` returned.")
        if image is None and result.scan is None:
            raise InputError("The result does not hold its image; pass that too.")
        like = np.broadcast_to(False, result.shape)
        scan = as_scan(result.scan if image is None else image, channel_axis=channel_axis, like=like)
        return cls.from_state(State.of(result), replace(_fitting(scan, result.shape), geometry=result.geometry))

    @classmethod
    def from_state(cls, state: State, scan: Scan, **appearance: Any) -> "Session":
        """Start from the state of another session on this image, with nothing to undo."""
        session = cls(scan, cells=state.current.result.kind == "cells", live=False, **appearance)
        session._history, session.live = History((state.on(scan, solved=True),)), True
        session._keys = count(1 + max(each.key for each in state.objects))
        return session

    def _use(self, scan: Scan) -> None:
        self.scan = scan
        given = {name: value for name, value in self.appearance.items() if value is not None}
        self._segmenter: Segmenter = (CellSegmenter if self.cells else ObjectSegmenter)(scan, **given)

    def _blank(self, key: int, name: str, settings: Settings) -> ObjectState:
        scan, prompts, settings = self.scan, Prompts.none(len(self.scan.shape)), settings.replace(parts={})
        empty = Segmentation((), scan.shape, scan.geometry, "cells" if self.cells else "object", settings, scan=scan)
        return ObjectState(key, name, prompts, settings, empty, prompts)

    def _another(self, state: State, name: str) -> State:
        """Return the state with one more object, which is empty and current."""
        new = self._blank(next(self._keys), name, state.current.settings)
        return replace(state, objects=(*state.objects, new), index=len(state.objects)).coloured()

    def _updated(
        self, state: State, seeds: Any, background: Any, settings: AnySettings, around: Any, within: Any
    ) -> State:
        shape, prompts = self.scan.shape, state.current.prompts
        if around is not None:
            if self.cells:
                raise InputError("A box or loop is for one object; click each cell, or draw it with `paint`.")
            prompts = replace(prompts, around=as_pixels(around, shape, "A loop"))
        if within is not None:
            prompts = replace(prompts, within=as_patch(within, shape, "`within`") if np.size(within) else None)
        if prompts is not state.current.prompts:
            state = state.with_prompts(prompts)
        if seeds is not None:
            given = seeds if isinstance(seeds, Prompts) else as_seeds(seeds, None, shape, cells=self.cells)
            state = state.with_strokes(given.strokes)
        if background is not None:
            outside = as_pixels(background, shape, "A background seed")
            state = state.with_prompts(state.current.prompts.with_background(outside))
        if settings is not None:
            chosen = changed_settings(state.current.settings, settings)
            require_parts(chosen, state.current.ids | state.current.settings.parts.keys())
            state = state.with_object(replace(state.current, settings=chosen))
        return state

    def _correct(self, pixels: np.ndarray, include: bool, part: int | None) -> Segmentation:
        state = self.state
        owner = state.current if part is None else state.owner(self._unlocked(part := as_id(part)))
        correction = Correction(pixels, include, part if part and (include or self.cells) else ANY_PART)
        return self._commit(edits.corrected(state, owner, correction))

    def _commit(self, state: State) -> Segmentation:
        self._history = self._history.pushed(state.solved(self._segmenter, self.progress) if self.live else state)
        self._edits += 1
        return self.result

    def _pixels(self, points: Any) -> np.ndarray:
        return np.unique(as_stroke(points, self.scan.shape), axis=0)

    def _editable(self, ids: int | Iterable[int]) -> set[int]:
        chosen = {
            self._unlocked(as_id(i)) for i in (ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])
        }
        for missing in chosen - self.state.ids:
            self.state.owner(missing)
        return chosen

    def _unlocked(self, part_id: int) -> int:
        if part_id in self.locked:
            raise InputError(f"Part {part_id} is locked; unlock it first.")
        return part_id

    def _require_cells(self, action: str) -> None:
        if not self.cells:
            raise InputError(f"Only cells can be {action}; make the session with cells=True.")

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
