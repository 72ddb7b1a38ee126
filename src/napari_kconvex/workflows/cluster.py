"""Running independent jobs on dask.distributed."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

from napari_kconvex.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
START_SECONDS = 120
"""How long a local cluster may be without a worker."""
BYTES_A_WORKER = 2e9

_DISTRIBUTION = "napari-kconvex"


class Cluster:
    """Workers that are started, or connected to, when the first job comes. Use it as a context manager.

    Parameters
    ----------
    scheduler
        The address of a running scheduler. Without one, a cluster of processes is started on loopback.
    workers
        How many processes to start. By default one a core, as far as memory allows; 0 runs the jobs in this process.
    """

    def __init__(self, scheduler: str | None = None, workers: int | None = None) -> None:
        if scheduler and workers is not None:
            raise InputError("A scheduler has its own workers; give either a scheduler or a number of workers.")
        if workers is not None and not 0 <= workers <= 1024:
            raise InputError(f"The number of workers is {workers}; give 1 to 1024, or 0 to start none.")
        self.scheduler, self.workers = scheduler, workers
        self._client: Client | None = None
        self._open = ExitStack()
        self._most = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client = None
        self._open.close()

    def run(
        self,
        job: Callable[[Item], Result],
        items: Iterable[Item],
        waiting: Callable[[str], None],
        warm_up: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[Item, Result | Exception]]:
        """Yield each item with `job` of it, or with what that raised, in the order in which they end.

        `waiting` is called about twice a second, with the reason if no job can run, and may raise to cancel.
        `warm_up` runs here before a local cluster gets work, so that the solver is compiled once, not by each worker.
        """
        items = list(items)
        alone = not self.scheduler and self._client is None and (self.workers == 0 or len(items) < 2)
        if alone or not items:
            for item in items:
                waiting("")
                try:
                    yield item, job(item)
                except Exception as error:
                    yield item, error
            return
        if self._client is None:
            waiting("Starting the workers")
            self._client = self._connect() if self.scheduler else self._start()
        if not self.scheduler:
            self._client.cluster.scale(max(min(self._most, len(items)), len(self._client.cluster.worker_spec)))
            warm_up()
        yield from _on_cluster(self._client, job, items, waiting, local=not self.scheduler)

    def _connect(self) -> "Client":
        from distributed import Client

        try:
            return self._open.enter_context(Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No dask scheduler answers at {self.scheduler} ({error}); give what `dask scheduler` prints."
            ) from None

    def _start(self) -> "Client":
        import psutil
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

        from napari_kconvex.workflows.local_worker import LocalWorker

        self._most = self.workers or max(1, min(CPU_COUNT, int(psutil.virtual_memory().available / BYTES_A_WORKER)))
        # Even without a dashboard the scheduler serves status pages, by default on a fixed port.
        private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            worker_class=LocalWorker,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs=private,
            memory_limit=0,
            # Without a key of its own, the cluster would run code for any user of this computer.
            security=True,
            silence_logs=logging.CRITICAL,
            # Ctrl-C reaches every process of the terminal; this one then closes the workers in order.
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
            env={"NUMBA_NUM_THREADS": str(max(1, CPU_COUNT // self._most))},
        )
        self._open.enter_context(cluster)
        return self._open.enter_context(Client(cluster, security=cluster.security, set_as_default=False))


def _on_cluster(
    client: "Client", job: Callable[[Any], Any], items: list[Any], waiting: Callable[[str], None], *, local: bool
) -> Iterator[tuple[Any, Any]]:
    """Submit no more jobs than there are threads: dask blames a worker's death on every job that it was given."""
    import cloudpickle
    from distributed import KilledWorker

    queue = iter(items)
    running: dict[Any, Any] = {}
    left, ended, staffed = len(items), threading.Event(), time.monotonic()
    release = version(_DISTRIBUTION)
    try:
        while left:
            if client.status != "running":
                raise InputError("The connection to the dask scheduler was lost; start it again and repeat the run.")
            threads = sum(client.nthreads().values())
            if threads:
                staffed = time.monotonic()
            elif local and time.monotonic() - staffed > START_SECONDS:
                raise InputError("No worker process could be started; pass --workers 0 (workers=0 in Python).")
            for item in islice(queue, max(0, max(threads, 1) - len(running))):
                call = cloudpickle.dumps(_Call(job, item, release))
                future = client.submit(pickle.loads, call, key=f"kconvex-{uuid.uuid4().hex}")
                future.add_done_callback(lambda _: ended.set())
                running[future] = item
            waiting("" if threads else "Waiting for a worker")
            ended.wait(0.5)
            ended.clear()
            for future in [future for future in running if future.done()]:
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = InputError("Every worker that took this job died; most likely it needs more memory.")
                except Exception as error:
                    if isinstance(error, ModuleNotFoundError) and error.name == "napari_kconvex":
                        raise InputError(
                            f"A worker lacks {_DISTRIBUTION}; install version {release} where the workers run."
                        ) from None
                    outcome = error
                left -= 1
                yield running.pop(future), outcome
    finally:
        if running and client.status == "running":
            client.cancel(list(running))


class _Call:
    """A job that runs when it is unpickled. The scheduler sees only bytes, so only the workers need this package."""

    def __init__(self, job: Callable[[Any], Any], item: Any, release: str) -> None:
        self.arguments = job, item, release

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_on_worker, self.arguments


def _run_on_worker(job: Callable[[Any], Any], item: Any, release: str) -> Any:
    import dask

    if (own := version(_DISTRIBUTION)) != release:
        raise InputError(f"A worker has {_DISTRIBUTION} {own}; install version {release} where the workers run.")
    # A lazy image is read by the worker that needs it, not handed back to the cluster.
    with dask.config.set(scheduler="synchronous"):
        return job(item)
