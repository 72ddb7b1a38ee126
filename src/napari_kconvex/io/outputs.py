"""Writes that either finish or change nothing, and the check that comes before a solve."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_kconvex.errors import InputError
from napari_kconvex.io.names import ending
from napari_kconvex.io.read_errors import PathLike, as_path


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
        with draft_folder(target.parent) as folder:
            (folder / target.name).touch()
    return path


@contextmanager
def atomic(path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` only if the block ends without an error.

    Without `overwrite`, of several writers to one name exactly one succeeds.
    """
    path = check_output(path, overwrite=overwrite, inputs=inputs)
    target = Path(os.path.realpath(path))
    with _writing(path), draft_folder(target.parent) as folder:
        draft = folder / path.name
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            _check_replacing(path, target, overwrite, [])
            shutil.copymode(target, draft)
        if overwrite:
            draft.replace(target)
            return
        try:
            _create(target, draft)
        except FileExistsError:
            raise _exists(path) from None


def _create(target: Path, draft: Path) -> None:
    """Give `draft` the name `target`, or raise `FileExistsError`. The file system tests and takes the name at once."""
    try:
        target.hardlink_to(draft)
    except OSError:
        # FAT and some network shares have no hard links. There an empty file holds the name until the rename.
        target.touch(exist_ok=False)
        try:
            draft.replace(target)
        except OSError:
            target.unlink()
            raise


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists; choose another name, or pass --overwrite (overwrite=True in Python).")


def _check_replacing(path: Path, target: Path, overwrite: bool, inputs: list[Path]) -> None:
    if not target.is_file():
        raise InputError(f"{path} is a folder or a device; give the name of a file to write.")
    for source in filter(Path.exists, inputs):
        if target.samefile(source) or (source.suffix.lower() == ".zarr" and target.is_relative_to(source.resolve())):
            raise InputError(f"{path} is an input of this job and is never replaced; choose another output.")
    if not overwrite:
        raise _exists(path)
    if not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only; choose another name.")


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder in `parent`, from which a file can be renamed into `parent` atomically.

    It inherits the parent's permissions. Those of `tempfile` are owner-only, and on Windows a file keeps them.
    """
    folder = parent / f".kconvex-{uuid.uuid4().hex[:12]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}); free some disk space or choose another place."
        ) from error
