"""How a long call reports, and how it is cancelled."""

import itertools
import threading
from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and the present step. It cancels the call by raising `Cancelled`."""


def silent(share: float, step: str) -> None:
    """Report to nobody."""


def within(progress: Progress, start: float, stop: float) -> Progress:
    """Return a callback for a stage that takes the whole job from share `start` to share `stop`."""
    return lambda share, step: progress(start + share * (stop - start), step)


def ticking(progress: Progress, step: str) -> Callable[[], None]:
    """Return a function for a stage of unknown length: each call, from any thread, reports a little more as done."""
    calls, lock = itertools.count(), threading.Lock()

    def tick() -> None:
        with lock:
            done = next(calls)
            progress(done / (done + 40), step)

    return tick
