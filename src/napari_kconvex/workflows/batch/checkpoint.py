"""What a batch has written into its folder, and from which inputs: the basis of resuming and of not replacing files.

Outputs are made in a staging folder. Their record is written first and they are moved into place after, so a kill at
any moment leaves only files that the checkpoint knows for its own.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import locket
from pydantic import BaseModel, model_validator

from napari_kconvex.errors import InputError
from napari_kconvex.io.outputs import atomic

VERSION = 2
FOLDER = ".kconvex"
MAX_HASHED_BYTES = 2**25

State = Literal["missing", "current", "earlier", "foreign"]


class Location(BaseModel):
    """Where an input lay, as seen from the root and from the output folder, so that either may be moved."""

    absolute: str
    relative: str

    def matches(self, other: "Location") -> bool:
        return self.absolute == other.absolute or self.relative == other.relative


class Table(BaseModel):
    columns: list[str] = []
    data: list[list[Any]] = []

    @model_validator(mode="after")
    def _a_cell_a_column(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.data):
            raise ValueError("a row does not match the columns")
        return self


class _Header(BaseModel):
    version: int


class Record(BaseModel):
    """What is known of one case, or of the report. The blank record stands for none.

    Attributes
    ----------
    key
        A hash of the recipe and the inputs. It takes results by object for results by part.
    content
        The recipe's, which tells those two apart. Version 1 has none, and its results stand for both.
    sources
        The stamps of files that were read but not named, by their path from the image's folder.
    location, image
        Where the image lay, and its stamp. For the report, where the study lay. Version 1 has neither.
    cases
        For the report, the names of its cases. Version 1 has none.
    times
        The number of time points of a series, each of which has a record of its own.
    current, earlier
        The stamps of the outputs as written, and of those that they replace.
    edited
        The stamps of the edited results that `table` and `summary` describe.
    correction
        The stamp of the reviewed session that the outputs were made from, if any.
    """

    version: int = VERSION
    key: str = ""
    content: str | None = None
    sources: dict[str, str] = {}
    location: Location | None = None
    image: str = ""
    cases: list[str] | None = None
    times: int = 0
    table: Table | None = None
    summary: str = ""
    notes: list[str] = []
    current: dict[str, str] = {}
    earlier: dict[str, str] = {}
    edited: dict[str, str] = {}
    correction: str = ""

    def replace(self, **changes: Any) -> "Record":
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _has_what_a_finished_case_has(self) -> Self:
        if self.key and self.current and (self.table is None or len(self.current) < 2):
            raise ValueError("the table, the preview or the result is missing")
        return self


def stamp(path: Path) -> str:
    """Return text that changes when a file or folder does: a hash of a small file, else of sizes and times."""
    if path.is_dir():
        listing = [(str(p.relative_to(path)), _size_and_time(p)) for p in sorted(path.rglob("*")) if p.is_file()]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_HASHED_BYTES:
        return _size_and_time(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _size_and_time(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


class Checkpoint:
    """The records of one output folder. Files are named by their path relative to it, with forward slashes."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.staging = out / FOLDER / "staging"
        self.run = uuid.uuid4().hex

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, keep other runs out of it, and clear what a killed run left half done."""
        try:
            (self.out / FOLDER / "records").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.out} cannot be the output folder ({error.strerror}); choose another.") from None
        lock = locket.lock_file(str(self.out / FOLDER / "lock"), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise InputError(f"Another batch is writing to {self.out}; wait for it or choose another folder.") from None
        try:
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir(exist_ok=True)
            yield
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            lock.release()

    def new_stage(self) -> Path:
        if not self.staging.is_dir():
            raise InputError(f"A worker cannot see {self.out}; inputs and outputs must be on a disk that all share.")
        stage = self.staging / uuid.uuid4().hex
        stage.mkdir()
        return stage

    def staged(self, stage: Path) -> dict[str, Path]:
        return {path.relative_to(stage).as_posix(): path for path in sorted(stage.rglob("*")) if path.is_file()}

    def locate(self, path: Path) -> Location:
        path = path.resolve()
        try:
            return Location(absolute=str(path), relative=Path(os.path.relpath(path, self.out.resolve())).as_posix())
        except ValueError:  # another Windows drive
            return Location(absolute=str(path), relative=str(path))

    def _path(self, title: str) -> Path:
        return self.out / FOLDER / "records" / f"{title}.json"

    def record(self, title: str) -> Record:
        """Return a record; a blank one if there is none or it is damaged."""
        try:
            content = json.loads(self._path(title).read_bytes())
            if _Header.model_validate(content).version <= VERSION:
                return Record.model_validate(content)
        except (FileNotFoundError, ValueError):
            return Record()
        raise InputError(f"{self.out} was written by a later napari-kconvex; update, or choose another folder.")

    def store(self, title: str, record: Record) -> None:
        with atomic(self._path(title), overwrite=True) as draft:
            draft.write_text(json.dumps(record.replace(version=VERSION).model_dump()))

    def state(self, record: Record, name: str) -> State:
        """Say whether a file is "missing", "current", an "earlier" output, or "foreign": edited, or never ours."""
        path = self.out / name
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return "missing"
        found = stamp(path)
        if found == record.current.get(name):
            return "current"
        return "earlier" if found == record.earlier.get(name) else "foreign"

    def require_own(self, title: str, names: list[str]) -> None:
        record = self.record(title)
        for name in names:
            if self.state(record, name) == "foreign":
                raise InputError(
                    f"{self.out / name} was edited, or not written by this batch; move it away, or pass --overwrite."
                )

    def commit(self, title: str, stage: Path, record: Record) -> None:
        """Store `record` and move the files of `stage` into place. They join those that `record` already lists."""
        old = self.record(title)
        files = self.staged(stage)
        stamps = {name: stamp(path) for name, path in files.items()}
        known = old.earlier | old.current
        earlier = {name: stamp(self.out / name) for name in known if self.state(old, name) in ("current", "earlier")}
        self.store(title, record.replace(current=record.current | stamps, earlier=earlier))
        for name, path in files.items():
            (self.out / name).parent.mkdir(exist_ok=True)
            path.replace(self.out / name)
        shutil.rmtree(stage)
