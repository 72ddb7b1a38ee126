"""Worker processes that start without running the user's script again."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

from distributed import Nanny

_LOCK = threading.Lock()
_replaced_specs: list[ModuleSpec | None] = []


class LocalWorker(Nanny):
    """A dask worker process that does not import `__main__`, so a script needs no guard round its calls.

    Nothing is lost by that: dask sends what `__main__` defines by value.
    """

    async def instantiate(self) -> Any:
        with _main_not_importable():
            return await super().instantiate()


@contextmanager
def _main_not_importable() -> Iterator[None]:
    """Make `multiprocessing` skip the main module, as it does one that is named `__main__`. Calls may overlap."""
    main = sys.modules["__main__"]
    with _LOCK:
        _replaced_specs.append(getattr(main, "__spec__", None))
        main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        with _LOCK:
            main.__spec__ = _replaced_specs.pop()
