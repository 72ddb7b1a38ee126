"""The errors that a caller is meant to catch."""

import psutil


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the cure."""


class Cancelled(Exception):
    """Raised by a `progress` callback to stop the call that it watches."""


def require_memory(size: float, job: str, cure: str) -> None:
    """Refuse `job` before it allocates `size` bytes that the machine, or the process's limit, does not have."""
    if size < 1e8:
        return
    free = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            free = min(free, max(0, limit - process.memory_info().vms))
    if size > free:
        raise InputError(f"{job} needs about {size / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; {cure}.")
