"""Writes that either finish or change nothing, and the check that comes before a solve."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_kconvex.errors import InputError
from napari_kconvex.io.failures import PathLike, as_path
from napari_kconvex.io.names import ending


def check_output(
    path: PathLike,
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
    suffixes: Collection[str] | None = None,
) -> Path:
    """Return `path` if a file can be written there without losing one, or raise `InputError`.

    None of the `inputs`, and no file inside a Zarr folder among them, is replaced even with `overwrite`.
    """
    path = as_path(path)
    if suffixes is not None and not ending(path, suffixes):
        raise InputError(f"{path} names no format that can be written here; end it in {', '.join(suffixes)}.")
    with _writing(path):
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist; create it, or choose another output.")
        if target.exists():
            _check_replacing(path, target, overwrite, [as_path(source) for source in inputs if source])
        with _draft_folder(target) as folder:
            Path(folder, target.name).touch()
    return path


@contextmanager
def atomic(path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` only if the block ends without an error."""
    path = check_output(path, overwrite=overwrite, inputs=inputs)
    target = Path(os.path.realpath(path))
    with _writing(path), _draft_folder(target) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            _check_replacing(path, target, overwrite, [])
            shutil.copymode(target, draft)
        draft.replace(target)


def _check_replacing(path: Path, target: Path, overwrite: bool, inputs: list[Path]) -> None:
    if not target.is_file():
        raise InputError(f"{path} is a folder or a device; give the name of a file to write.")
    for source in filter(Path.exists, inputs):
        if target.samefile(source) or (source.suffix.lower() == ".zarr" and target.is_relative_to(source.resolve())):
            raise InputError(f"{path} is an input of this job and is never replaced; choose another output.")
    if not overwrite:
        raise InputError(f"{path} exists; choose another name, or pass --overwrite (overwrite=True in Python).")
    if not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only; choose another name.")


def _draft_folder(target: Path) -> tempfile.TemporaryDirectory[str]:
    """A rename is atomic only within one file system, so the draft lies beside its target."""
    return tempfile.TemporaryDirectory(prefix=".kconvex-", dir=target.parent, ignore_cleanup_errors=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}); free some disk space or choose another place."
        ) from error
