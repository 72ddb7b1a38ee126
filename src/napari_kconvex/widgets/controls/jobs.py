"""Running work off the GUI thread, with progress, Cancel and errors that leave the widget usable."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import Any

from magicgui.widgets import Container, ProgressBar
from napari.components import ViewerModel
from napari.layers import Layer
from psygnal import Signal
from qtpy.QtCore import QCoreApplication, QTimer
from qtpy.QtWidgets import QOpenGLWidget

from napari_kconvex.errors import Cancelled, InputError
from napari_kconvex.progress import Progress
from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.forms import Text, button, row

POLL_MS = 4
REDRAW_SECONDS = 0.1
QUIET_SECONDS = 0.5
"""A job that is over sooner shows no progress bar, which would only flicker."""
PROGRESS_SECONDS = 0.3
"""How often the progress bar is drawn. Each time, Qt composes the whole window anew."""


@dataclass
class _Run:
    """One job. Its thread writes only `share` and `step`, and reads only `cancelled`."""

    done: Callable[[Any], Any]
    layers: Sequence[Layer]
    future: Future = field(default_factory=Future)
    finishing: Generator | None = None
    share: float = 0.0
    step: str = ""
    cancelled: bool = False
    due: float = field(default_factory=lambda: monotonic() + QUIET_SECONDS)

    def progress(self, share: float, step: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.share, self.step = share, step


class JobBar(Container):
    """Runs one job at a time on a thread of its own, and shows its progress, its error or a message.

    The thread never touches Qt: a timer looks in on it. So a job whose window has closed has nothing to crash into.
    """

    errored = Signal(str)

    def __init__(self, viewer: ViewerModel | None = None) -> None:
        self.progress = ProgressBar(min=0, max=100, tooltip="How much of the work is done.")
        self.cancel_button = button("Cancel", "Stop the work and keep the last result.", self._cancel_and_say)
        self._running = row(self.progress, self.cancel_button)
        self._message = Text()
        super().__init__(widgets=[self._running, self._message], labels=False)
        self.margins = (0, 0, 0, 0)
        self._running.visible = self._message.visible = False
        self.failed = self._destroyed = False
        self._connections = Connections()
        self._run: _Run | None = None
        self._thread = ThreadPoolExecutor(1, "kconvex")
        self._timer = QTimer(self.native)
        self._timer.timeout.connect(self._look_in)
        self.native.destroyed.connect(lambda: self._shut_down())
        QCoreApplication.instance().aboutToQuit.connect(self._abandon)  # type: ignore[union-attr]
        if viewer is not None:
            for event, callback in (
                (viewer.layers.events.removed, self._on_removed),
                (viewer.layers.events.removing, self._on_removing),
            ):
                self._connections.connect(event, callback)

    @property
    def busy(self) -> bool:
        return self._run is not None

    @property
    def text(self) -> str:
        return self._message.value

    def keep_room(self) -> None:
        """Leave a gap for the progress bar, so that what lies below does not move when it shows."""
        policy = self._running.native.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self._running.native.setSizePolicy(policy)

    def say(self, text: str, *, failed: bool = False) -> None:
        if failed != self.failed:
            self._message.native.setStyleSheet("color: #f0605d;" if failed else "")
        self._message.value, self.failed = text, failed
        self._message.native.setVisible(bool(text))
        if failed:
            self.errored.emit(text)

    def show_errors_of(self, *others: "JobBar") -> None:
        """Show the errors of bars that are not on screen."""
        for other in others:
            other.errored.connect(lambda text: self.say(text, failed=True))

    def run(self, job: Callable[[Progress], Any], done: Callable[[Any], Any], *, layers: Sequence[Layer] = ()) -> None:
        """Call `job` off the GUI thread, in place of any running job, and then `done` with its value on it.

        If `done` is a generator, the window responds at each yield. Deleting one of `layers` cancels the job.
        """
        self._abandon()
        if self.failed:
            self.say("")
        self._run = run = _Run(done, layers)
        run.future = self._thread.submit(job, run.progress)
        self._timer.start(POLL_MS)

    @staticmethod
    def rest(progress: Progress) -> None:
        """Let a job wait for the redraw, in which each call to OpenGL would have to win the GIL back from it."""
        sleep(REDRAW_SECONDS)
        progress(0, "Measuring")

    def cancel(self) -> None:
        """Drop the running job at once. Its thread stops at its next report of progress."""
        self._abandon()
        if not self._destroyed:
            self._timer.stop()
            self._running.visible = False

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an error of the enclosed code, in place of raising it."""
        try:
            yield
        except Cancelled:
            self.say("Cancelled.")
        except (InputError, OSError) as error:
            self.say(str(error), failed=True)
        except MemoryError:
            self.say("The memory ran out; crop the image or close other programs.", failed=True)
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            self.say(
                f"This failed unexpectedly ({type(error).__name__}: {error}). Your layers are intact.", failed=True
            )

    def _look_in(self) -> None:
        run = self._run
        if run is None:
            return
        if not run.future.done():
            if monotonic() > run.due:
                run.due = monotonic() + PROGRESS_SECONDS
                self._running.visible = True
                self.progress.value = int(100 * min(max(run.share, 0), 1))
                self.progress.native.setFormat(run.step)
            return
        more = False
        self._timer.stop()  # napari handles events while it adds a layer, which would bring us back here
        with self.reporting():
            if run.finishing is None:
                steps = run.done(run.future.result())
                run.finishing = steps if isinstance(steps, Generator) else None
            more = run.finishing is not None and next(run.finishing, run) is not run
        if self._run is run:
            self._timer.start(1) if more else self.cancel()

    def _abandon(self) -> None:
        if self._run is not None:
            self._run.cancelled = True
            self._run.future.cancel()
        self._run = None

    def _shut_down(self) -> None:
        self._abandon()
        self._destroyed = True
        self._connections.close()
        self._thread.shutdown(wait=False)

    def _cancel_and_say(self) -> None:
        self.cancel()
        self.say("Cancelled.")

    def _on_removing(self) -> None:
        """napari frees a layer's textures in whichever OpenGL context is current; in Qt's own, Mesa can crash later."""
        top = self.native
        while top.parentWidget() is not None:
            top = top.parentWidget()
        if (canvas := top.findChild(QOpenGLWidget)) is not None:
            canvas.makeCurrent()

    def _on_removed(self, event: Any) -> None:
        if self._run is not None and event.value in self._run.layers:
            self.cancel()
            self.say(f"Stopped, because layer '{event.value.name}' was deleted.")
