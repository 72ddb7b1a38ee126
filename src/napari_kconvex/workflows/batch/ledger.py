"""What a batch has written into its folder, and from which inputs: the basis of resuming and of not replacing files.

Outputs are made in a staging folder. Their record is written first and they are moved into place after, so a kill at
any moment leaves only files that the ledger knows for its own.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import locket

from napari_kconvex.errors import InputError
from napari_kconvex.io.outputs import atomic

VERSION = 1
FOLDER = ".kconvex"
MAX_HASHED_BYTES = 2**25

Record = dict[str, Any]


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


class Ledger:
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
        return {path.relative_to(stage).as_posix(): path for path in stage.rglob("*") if path.is_file()}

    def _path(self, title: str) -> Path:
        return self.out / FOLDER / "records" / f"{title}.json"

    def record(self, title: str) -> Record:
        """Return a record; an empty one if there is none or it is damaged."""
        try:
            record = json.loads(self._path(title).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        if record.get("version") != VERSION:
            raise InputError(f"{self.out} was written by a later napari-kconvex; update, or choose another folder.")
        return record

    def state(self, record: Record, name: str) -> str:
        """Say whether a file is "missing", "current", an "earlier" output, or "foreign": edited, or never ours."""
        path = self.out / name
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return "missing"
        found = stamp(path)
        return next((key for key in ("current", "earlier") if record.get(key, {}).get(name) == found), "foreign")

    def require_own(self, title: str, names: list[str]) -> None:
        record = self.record(title)
        for name in names:
            if self.state(record, name) == "foreign":
                raise InputError(
                    f"{self.out / name} was edited, or not written by this batch; move it away, or pass --overwrite."
                )

    def commit(self, title: str, stage: Path, record: Record) -> None:
        """Store `record` and move the files of `stage` into place."""
        old = self.record(title)
        files = self.staged(stage)
        stamps = {name: stamp(path) for name, path in files.items()}
        known = {**old.get("earlier", {}), **old.get("current", {})}
        earlier = {name: stamp(self.out / name) for name in known if self.state(old, name) in ("current", "earlier")}
        with atomic(self._path(title), overwrite=True) as temporary:
            temporary.write_text(json.dumps({**record, "version": VERSION, "current": stamps, "earlier": earlier}))
        for name, path in files.items():
            (self.out / name).parent.mkdir(exist_ok=True)
            path.replace(self.out / name)
        shutil.rmtree(stage)
