"""Running independent jobs side by side. The kernels release the GIL, so threads are enough.

Jobs are offered to a few lasting threads. The caller does those that none of them has begun, so nested calls cannot
wait for each other, and no more threads run than the variable NUMBA_NUM_THREADS allows.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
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
        wait([offer for offer in offers if not offer.cancel()])
    return [own[n] if n in own else offer.result() for n, offer in enumerate(offers)]


def in_runs(job: Callable[[slice], object], count: int, length: int = 150_000) -> None:
    """Call `job` with slices that together make up `count` rows."""
    in_parallel(job, (slice(start, start + length) for start in range(0, count, length)))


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
    others = numba.config.NUMBA_NUM_THREADS - 1  # type: ignore[attr-defined]
    return [_pool(os.getpid(), others).submit(job, item) if n and others else Future() for n, item in enumerate(items)]


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Starting threads takes longer than many jobs do, so they are kept. A forked process needs its own."""
    return ThreadPoolExecutor(size, "kconvex-solver")
