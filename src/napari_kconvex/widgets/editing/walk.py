"""Walking through the cases of a study, one on screen at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from magicgui.widgets import Container
from napari.layers import Layer
from psygnal import Signal

from napari_kconvex.errors import InputError
from napari_kconvex.io.images import read, time_point
from napari_kconvex.progress import Progress
from napari_kconvex.scan import Scan
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Text, button, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.session.session import Session
from napari_kconvex.workflows.session.state import State


class Walk(Container):
    """Previous and Next. Leaving a case keeps its work, and other unsaved work is never closed without asking.

    Parameters
    ----------
    keep
        Stores the changed work on a case. It runs off the GUI thread, on a copy of the session.
    resume
        Returns the state to show a case in, given its image. It runs off the GUI thread too.
    """

    arrived = Signal(object)
    """A case is on screen."""
    kept = Signal()
    """The work on a case has been stored."""
    leaving = Signal()
    """The image on screen is about to be left."""

    def __init__(
        self,
        live: Controller,
        choice: ImageChoice,
        keep: Callable[[Case, Session], None],
        resume: Callable[[Case, Scan], State],
    ) -> None:
        self._live, self._choice, self._keep, self._resume = live, choice, keep, resume
        self.cases: Sequence[Case] = ()
        self.position = -1
        self._reading: Mapping[str, Any] = {}
        self._image: Layer | None = None
        self.bar, self.place = JobBar(), Text()
        self.previous_button = button("Previous case", "Save this case and go back.", lambda: self.step(-1))
        self.next_button = button("Next case", "Save this case and open the next.", lambda: self.step(1))
        super().__init__(widgets=[self.place, row(self.previous_button, self.next_button), self.bar], labels=False)
        self.margins = (0, 0, 0, 0)
        live.switched.connect(self._display)
        live.connections.callback(self.bar.cancel)
        self._display()

    @property
    def case(self) -> Case | None:
        """The case that is being worked on, if the widget's image is one."""
        work = self._live.work
        return self.cases[self.position] if work is not None and work.source.layer is self._image else None

    def start(self, cases: Sequence[Case], position: int = 0, reading: Mapping[str, Any] | None = None) -> None:
        """Open one of these cases. `reading` has keywords of `read`."""
        self._go(cases, position, reading or {})

    def step(self, by: int) -> None:
        """Keep the present case and go to another. Past the last one, only keep it."""
        self._go(self.cases, max(self.position + by, 0), self._reading)

    def keep(self, then: Callable[[], Any]) -> None:
        """Store the present case and stay on it."""
        with self.bar.reporting():
            self._prepare()
            self.after_keeping(self.bar, lambda progress: None, lambda _: then())

    def after_keeping(self, bar: JobBar, job: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        """Run a job on `bar` once the present case is stored, if that has unsaved work."""
        work, case = self._live.work, self.case
        if work is None or case is None or not work.unsaved:
            bar.run(job, done)
            return
        session, state = work.session.copy(), work.session.state

        def keep_first(progress: Progress) -> Any:
            progress(0, "Saving")
            self._keep(case, session)
            return job(progress)

        def note_first(value: Any) -> None:
            work.saved = state
            self.kept.emit()
            done(value)

        bar.run(keep_first, note_first)

    def _prepare(self) -> None:
        if self.bar.busy:
            raise InputError("A case is still being saved or opened; try again in a moment.")
        self._live.flush(thorough=True)

    def _go(self, cases: Sequence[Case], position: int, reading: Mapping[str, Any]) -> None:
        live = self._live
        with self.bar.reporting():
            self._prepare()
            if self.case is None and any(each.unsaved for each in live.works_on_image()) and not self._may_drop():
                return
            self.leaving.emit()
            work, case = live.work, cases[position] if position < len(cases) else None
            state = work.session.state if work else None

            def job(progress: Progress) -> tuple[Scan, State] | InputError | None:
                progress(0.3, "Opening")
                try:
                    return None if case is None else self._opened(case, reading)
                except InputError as error:
                    return error

            def done(opened: tuple[Scan, State] | InputError | None) -> None:
                live.flush(thorough=True)
                if work is not None and state is not None and not work.session.state.same_work(state):
                    raise InputError("The case was edited while it was being saved; press the button again.")
                if case is None or opened is None:
                    self.bar.say("That was the last case. It is saved.")
                    return
                self._close()
                self.cases, self.position, self._reading = cases, position, reading
                self._display()
                if isinstance(opened, InputError):  # the walk goes on past a case that cannot be opened
                    raise opened
                self._show(case, *opened)

            self.after_keeping(self.bar, job, done)

    def _opened(self, case: Case, reading: Mapping[str, Any]) -> tuple[Scan, State]:
        if case.fault:
            raise InputError(case.fault)
        scan = time_point(read(case.image, **case.reading(reading)), case.time or 0)
        return scan, self._resume(case, scan)

    def _may_drop(self) -> bool:
        name = self._live.require().source.name
        return dialogs.confirm(self, "Unsaved work", f"The work on '{name}' has not been saved. Close it all the same?")

    def _close(self) -> None:
        """Close the present image and the plugin's layers on it, and hide the user's own."""
        live, layers = self._live, self._live.viewer.layers
        closing = [layer for layer in layers if about(layer).get("role") == "view"]
        for work in live.works_on_image():
            work.saved = work.session.state
            drawn = (binding.layer for binding in work.bindings.values())
            closing += [*work.source.channels, *work.outputs.layers.values()]
            closing += [layer for layer in drawn if layer is not None and about(layer).get("own")]
        with layers.batched_update():
            for layer in reversed(list(layers)):
                if layer in closing and layer in layers:
                    layers.remove(layer)
                elif layer in layers:
                    layer.visible = False

    def _show(self, case: Case, scan: Scan, state: State) -> None:
        live = self._live
        images = [live.viewer.add_layer(Layer.create(*layer)) for layer in scan_layers(scan, case.title)]
        self._image = self._choice.image.value = images[0]
        work = live.require()
        live.restore([(work.source, state)])
        work.session.clear_history()
        live.follow(solve=True, spread=True)
        live.viewer.reset_view()
        self.bar.say("")
        self._display()
        self.arrived.emit(case)

    def _display(self) -> None:
        count, at = len(self.cases), self.position
        elsewhere = self._live.work is not None and self.case is None
        self.place.value = f"Case {at + 1} of {count}: {self.cases[at].title}" if count and not elsewhere else ""
        self.place.visible = self.next_button.enabled = bool(count)
        self.previous_button.enabled = at > 0
