"""A session whose result layers follow its edits, solved off the GUI thread."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from psygnal import Signal

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.redraw import RedrawHold
from napari_kconvex.widgets.editing.layer_binding import LayerBinding
from napari_kconvex.widgets.editing.result_layers import Plan, ResultLayers, after_the_stroke
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.repaints import Repaint, record_repaint
from napari_kconvex.widgets.layers.styles import Look
from napari_kconvex.workflows.session.session import Session
from napari_kconvex.workflows.session.state import State

DRAG_SECONDS = 0.7
"""Edits of one kind that follow each other this closely are one drag, and one step to undo."""
QUICK_MS = 80
"""An edit to cells is usually solved and shown within this time, so its own redraw waits for the result's."""
SHOWING_MS = 200
"""The longest that a redraw waits for all result layers to be updated."""


@dataclass(eq=False)
class Work:
    """What has been done on one time point of one image.

    Attributes
    ----------
    result
        What `outputs` show.
    bindings
        The layers of prompts, by their object's key and their role.
    restored
        Whether the session has taken a state from a file, and the layers of prompts are still to follow.
    hidden
        The keys of the objects that are not shown.
    saved
        The state that was last written to a file or read from one.
    """

    source: Source
    session: Session
    outputs: ResultLayers
    result: Segmentation
    bindings: dict[tuple[int, str], LayerBinding] = field(default_factory=dict)
    restored: bool = False
    hidden: frozenset[int] = frozenset()
    saved: State | None = None

    @property
    def unsaved(self) -> bool:
        """Whether closing it would lose something."""
        state = self.session.state
        return not state.same_work(self.saved) if self.saved else any(not each.prompts.blank for each in state.objects)

    def look(self, session: Session) -> Look | None:
        """Return how to show the objects of a session; None for cells."""
        colours = {each.name: None if each.key in self.hidden else each.colour for each in session.state.objects}
        return None if session.cells else Look(session.object, colours)


_parked: dict[tuple[Layer, bool], list[Work]] = {}
"""The work of closed widgets, by image and by whether it is on cells. It is kept while the image is open."""


class Controller:
    """What the panels of an editing widget share.

    An edit is recorded at once, on the GUI thread. A copy of the session then catches up on another thread and takes
    its place, unless a newer edit comes first. So a solve that is replaced or cancelled loses nothing.
    """

    switched = Signal()
    """Another image, time point or session is being worked on."""
    changed = Signal()
    """The session's marks, settings, names or current object have changed."""
    shown = Signal()
    """The result layers have been brought up to date."""
    added = Signal()
    """There may be new result layers."""
    reserved = Signal()
    """The result layers have been added ahead of a solve, and no stroke is being drawn."""
    undocked = Signal()
    """The widget has been closed and the viewer stays. When both go together, the canvas must not be touched."""

    def __init__(self, viewer: ViewerModel, *, cells: bool) -> None:
        self.viewer, self.cells = viewer, cells
        self.bar, self.adding = JobBar(viewer), JobBar(viewer)
        self.connections = Connections()
        self.automatic = True
        self.work: Work | None = None
        self.works = [work for layer in viewer.layers for work in _parked.pop((layer, cells), ())]
        for work in self.works:
            self._attach(work)
        self.undocked.connect(self._park)
        self.closed: list[Work] = []
        """Unsaved work whose image has been closed."""
        self._solving = False
        self._drag: tuple[Hashable, float] = (None, 0.0)
        self.connections.callback(self.bar.cancel)
        self.connections.callback(self.adding.cancel)

    @property
    def session(self) -> Session:
        return self.require().session

    @property
    def waiting(self) -> bool:
        """Whether there are edits that only Run will bring into the result."""
        return not (self._solving and self.bar.busy) and self.session.stale

    def require(self) -> Work:
        if self.work is None:
            raise InputError("There is no image to work on; open one with File > Open, or try File > Open Sample.")
        return self.work

    def works_on_image(self) -> list[Work]:
        """Return the work on each time point of the present image."""
        return [work for work in self.works if self.work and work.source.same_image(self.work.source)]

    def use(self, source: Source | None) -> None:
        """Turn to another image or time point. The work on the last is kept for as long as its layer is open."""
        self.bar.cancel()
        self.adding.cancel()
        settings = self.session.settings.replace(parts={}) if self.work else Settings()
        self.closed += [w for w in self.works if w.source.layer not in self.viewer.layers and w.unsaved]
        self.works = [
            w
            for w in self.works
            if w.source.layer in self.viewer.layers
            and (w.session.state.ids or w.unsaved or w.session.can_redo or w.outputs.layers)
        ]
        self.work = None if source is None else self._work_on(source, settings)
        self.switched.emit()
        self.changed.emit()
        self.shown.emit()
        if self.work and (self.session.result.parts or self.work.outputs.layers):
            self.work.outputs.flush(thorough=True)
            self.follow(solve=self.automatic and bool(self.session.result.parts), spread=not self.work.outputs.layers)

    def restore(self, states: Iterable[tuple[Source, State]]) -> None:
        """Go on from saved states of the present image, each at its time point. Each is one step to undo there."""
        for source, state in states:
            work = self._work_on(source, state.current.settings.replace(parts={}))
            work.session.restore(state)
            work.restored, work.saved = True, work.session.state
        self.bar.say("")
        self.changed.emit()
        self.follow(solve=False, spread=True)

    def flush(self, *, thorough: bool = False) -> None:
        """Record what has been drawn and painted, if that is waiting for the next turn of the event loop."""
        for work in self.works:
            work.outputs.flush(thorough=thorough)
        for binding in list(self.work.bindings.values()) if self.work else ():
            binding.connections.flush()

    def _work_on(self, source: Source, settings: Settings) -> Work:
        work = next((work for work in self.works if _same_grid(work.source, source)), None)
        if work is None:
            session = Session(source.scan, cells=self.cells, settings=settings, live=False)
            self.works.append(work := Work(source, session, ResultLayers(self.viewer), session.result))
            self._attach(work)
        elif source.identity != work.source.identity:
            work.session = work.session.copy(source.scan)
        work.source = source
        return work

    def _attach(self, work: Work) -> None:
        def record(repaint: Repaint) -> None:
            with self.bar.reporting(), work.session.one_step():
                record_repaint(work.session, repaint)
            if work is self.work:
                self.changed.emit()
                self.follow()

        work.outputs.added, work.outputs.repainted = self.added.emit, record

    def _park(self) -> None:
        for work in sorted(self.works, key=lambda work: work is self.work):
            work.outputs.added, work.outputs.repainted = lambda: None, None
            if work.source.layer in self.viewer.layers:
                _parked.setdefault((work.source.layer, self.cells), []).append(work)
        self.works = []
        self.viewer.layers.events.removed.connect(_unpark)

    def edit(
        self,
        action: Callable[[Session], Any],
        *,
        drag: Hashable = None,
        solve: bool | None = None,
        spread: bool = False,
    ) -> None:
        """Record an edit and have the result `follow` it. An edit that is refused shows its reason."""
        with self.bar.reporting():
            try:
                dragging = drag is not None and self._drag[0] == drag and monotonic() - self._drag[1] < DRAG_SECONDS
                with self.session.one_step(joining=dragging):
                    action(self.session)
                self._drag = drag, monotonic()
                self.follow(solve=solve, spread=spread)
            finally:
                self.changed.emit()

    def reserve(self, more: int = 0) -> None:
        """Have the layers for the current parts and `more` others added ahead of the solve.

        They come one a turn of the event loop, and never while a stroke is being drawn.
        """
        work = self.require()
        if count := len(work.session.state.current.ids) + more:
            count = 1 if self.cells else count  # cells share layers, and get another only where they overlap

            def adding(_: None) -> Iterator[None]:
                yield from work.outputs.reserving(work.result, work.source, count)
                yield from after_the_stroke()
                self.reserved.emit()

            self.adding.run(lambda progress: None, adding, layers=[work.source.layer])

    def follow(
        self, *, solve: bool | None = None, first: Callable[[Session], Any] | None = None, spread: bool = False
    ) -> None:
        """Update the result layers, in place of any running solve. `first` is an edit too slow for the GUI thread.

        With `spread`, each of few parts gets its own layer, even if layers have to be added.
        """
        work = self.require()
        session, source = work.session.copy(), work.source
        solve = self._solving = self.automatic if solve is None else solve

        def job(progress: Progress) -> Plan:
            session.progress = progress
            if first is not None:
                first(session)
            if solve:
                session.solve()
            return work.outputs.plan(session.result, spread=spread, look=work.look(session))

        def done(plan: Plan) -> Iterator[None]:
            work.session = session
            if first is not None:
                self.changed.emit()
            RedrawHold.of(self.bar.native).hold(SHOWING_MS)
            yield from work.outputs.showing(plan, source)
            work.result = session.result
            self.bar.say(" ".join(session.result.notes[-3:]))
            self.shown.emit()
            RedrawHold.of(self.bar.native).release()

        if self.cells and solve:
            RedrawHold.of(self.bar.native).hold(QUICK_MS)
        self.bar.run(job, done, layers=[source.layer])


def _unpark(event: Any) -> None:
    for cells in (False, True):
        _parked.pop((event.value, cells), None)


def _same_grid(a: Source, b: Source) -> bool:
    return (a.layer, a.time, a.scan.shape) == (b.layer, b.time, b.scan.shape)
