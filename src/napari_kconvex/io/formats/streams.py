"""Blocks of pixels, plain or in gzip, read and written piece by piece so that no second copy is held."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from zlib_ng import gzip_ng

PIECE = 1 << 22


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as plain, expanding(plain, path.suffix.lower() == ".gz") as file:
        yield file


def expanding(file: BinaryIO, compressed: bool) -> AbstractContextManager[Any]:
    return gzip_ng.GzipNGFile(fileobj=file, mode="rb") if compressed else nullcontext(file)


def compressing(file: BinaryIO, compressed: bool = True) -> AbstractContextManager[Any]:
    """The stream holds no name and no time, so the same result gives the same bytes."""
    return gzip_ng.GzipNGFile("", "wb", compresslevel=3, fileobj=file, mtime=0) if compressed else nullcontext(file)


def filled(file: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Return the next pixels of `file`, in the machine's byte order."""
    pixels = np.empty(shape, dtype)
    rest = pixels.reshape(-1).view(np.uint8).data
    while len(rest):
        count = file.readinto(rest[:PIECE])
        if not count:
            raise EOFError("it ends before the last pixel that its header announces")
        rest = rest[count:]
    return pixels if dtype.isnative else pixels.byteswap(inplace=True).view(dtype.newbyteorder())


def require_end(file: BinaryIO) -> None:
    """Read past the last pixel, which makes gzip verify its checksum."""
    file.read(1)
