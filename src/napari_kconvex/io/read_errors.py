"""Turn whatever goes wrong in reading a file into one clear line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_kconvex.errors import Cancelled, InputError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise InputError(f"{path!r:.60} is not a file name; pass a string or a Path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises on a name like "~a.tif"


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[Path]:
    """Yield the path of a file that should hold `what`, and report any failure inside as a fault of that file.

    Libraries raise errors of every class on damaged files, so all are caught.
    """
    path = as_path(path)
    try:
        if not path.stat().st_size and path.is_file():
            raise InputError(f"{path} is empty; copy or export it again.")
        yield path
    except (InputError, Cancelled):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist; check the name and the folder.") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{error.filename or path} cannot be opened as {what}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as {what} must be; save it as UTF-8 (CSV UTF-8).") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory; crop it, or convert it to OME-Zarr.") from None
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {what} ({_gist(error)}); it may be cut short, damaged or of another format."
        ) from error


def _gist(error: Exception) -> str:
    """Return the last line of a library's message."""
    if isinstance(error, KeyError):
        return f"it has no {error}"
    lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return lines[-1].strip(" .")[:160]
