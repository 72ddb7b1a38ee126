"""How a long call reports, and how it is cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and the present step. It cancels the call by raising `Cancelled`."""


def silent(share: float, step: str) -> None:
    """Report to nobody."""


def within(progress: Progress, start: float, stop: float) -> Progress:
    """Return a callback for a stage that takes the whole job from share `start` to share `stop`."""
    return lambda share, step: progress(start + share * (stop - start), step)
