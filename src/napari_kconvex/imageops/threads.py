"""Running independent jobs side by side. The kernels release the GIL, so threads are enough.

Jobs are offered to a few lasting threads. The caller does those that none of them has begun, so nested calls cannot
wait for each other, and lends its core while it waits for the rest. The variable NUMBA_NUM_THREADS gives the cores.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")


def in_parallel(job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `job` of each item, in order."""
    items = list(items)
    offers = _offered(job, items)
    try:
        own = {n: job(item) for n, item in enumerate(items) if offers[n].cancel()}
    finally:
        if running := [offer for offer in offers if not (offer.cancel() or offer.done())]:
            _pool().lend_until(running)
            wait(running)
    return [own[n] if n in own else offer.result() for n, offer in enumerate(offers)]


def in_runs(job: Callable[[slice], Result], count: int, length: int = 40_000) -> list[Result]:
    """Return `job` of slices that together make up `count` rows."""
    return in_parallel(job, (slice(start, start + length) for start in range(0, count, length)))


def side_by_side(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    results: list[Any] = in_parallel(lambda job: job(), (first, second))
    return results[0], results[1]


@contextmanager
def ahead(job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Give `job` of each item in turn, while other threads work on the later ones. The job must change nothing."""
    offers = _offered(job, items)
    try:
        yield (job(item) if (offer := offers.pop(0)).cancel() else offer.result() for item in items)
    finally:
        for offer in offers:
            offer.cancel()


def _offered(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Future[Result]]:
    """Return a future for each item. The first, or with one thread each, is left to the caller."""
    offers, pool = [Future[Result]() for _ in items], _pool()
    for offer, item in zip(offers[1:], items[1:], strict=True) if pool.cores > 1 else ():
        pool.threads.submit(pool.take, offer, partial(job, item))
    return offers


class _Pool:
    """Threads that take an offer only while a core is idle. One core is the caller's."""

    def __init__(self, cores: int) -> None:
        self.cores, self.threads = cores, ThreadPoolExecutor(2 * cores, "kconvex-solver")
        self._idle, self._changed = cores - 1, threading.Condition()

    def take(self, offer: Future[Result], job: Callable[[], Result]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._idle > 0 or offer.cancelled())
            if not offer.set_running_or_notify_cancel():
                return
            self._idle -= 1
        try:
            offer.set_result(job())
        except BaseException as error:
            offer.set_exception(error)
        finally:
            self._free(1)

    def lend_until(self, running: Sequence[Future[Any]]) -> None:
        """Lend the caller's core. The last job to end takes it back, before any other offer can have that job's own."""
        left = len(running)

        def ended(_: Future[Any]) -> None:
            nonlocal left
            with self._changed:
                left -= 1
                self._idle -= not left

        with self._changed:
            self._free(1)
            for offer in running:
                offer.add_done_callback(ended)

    def _free(self, count: int) -> None:
        with self._changed:
            self._idle += count
            self._changed.notify_all()


def _pool() -> _Pool:
    return _pool_of(os.getpid(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool_of(process: int, cores: int) -> _Pool:
    """Starting threads takes longer than many jobs do, so they are kept. A forked process needs its own."""
    return _Pool(cores)
