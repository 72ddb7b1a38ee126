"""The pixels that get a class, read a tile at a time so that memory does not grow with the image."""

import itertools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.progress import Progress, silent
from napari_kconvex.scan import Scan

Result = TypeVar("Result")

MAX_VALUE = 1e100
_SAMPLES = 300_000
_SLAB = 2**19
_AT_ONCE = 4
"""Tiles in memory at once."""


@dataclass(frozen=True, eq=False)
class Pixels:
    """The finite pixels of a scan that lie in `mask`, if there is one."""

    scan: Scan
    mask: np.ndarray | None = None

    @classmethod
    def of(cls, scan: Scan, mask: Any) -> "Pixels":
        if mask is None:
            return cls(scan)
        mask = np.asarray(mask.data if isinstance(mask, Scan) else mask)
        if mask.shape != scan.shape or mask.dtype.kind not in "buif":
            raise InputError(
                f"The mask has shape {mask.shape} and type {mask.dtype}; pass numbers of the image's shape "
                f"{scan.shape}, non-zero where pixels count."
            )
        return cls(scan, mask)

    @property
    def levels(self) -> np.ndarray | None:
        """Every value that a pixel can have, indexed by `codes`; None unless they are few enough to tabulate."""
        dtype = np.dtype(self.scan.data.dtype)
        if self.scan.n_channels > 1 or dtype.kind == "f" or dtype.itemsize > 2:
            return None
        return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view("u1" if dtype.kind == "b" else dtype)

    @staticmethod
    def codes(values: np.ndarray) -> np.ndarray:
        return values[0].view(f"u{values.itemsize}")

    def read(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the values in `box`, channels first and all finite, and which pixels count; None if all do."""
        values = self.scan.channels(box)
        valid = None if self.mask is None else (self.mask[box] > 0) | (self.mask[box] < 0)
        if values.dtype.kind == "f":
            finite = np.isfinite(values).all(axis=0)
            if not finite.all():
                values, valid = np.where(finite, values, 0), finite if valid is None else valid & finite
        return values, valid

    def slabs(self) -> list[Box]:
        """Return tiles that follow the order in which the pixels are stored."""
        if isinstance(chunks := getattr(self.scan.data, "chunksize", None), tuple):
            return self.tiles([max(n, 64) for axis, n in enumerate(chunks) if axis != self.scan.channel_axis])
        shape = self.scan.shape
        return self.tiles([max(1, _SLAB // math.prod(shape[axis + 1 :])) for axis in range(len(shape))])

    def tiles(self, longest: list[int]) -> list[Box]:
        """Return boxes of nearly equal size, no longer than `longest` along each axis, that cover the image."""
        cuts = (np.linspace(0, n, -(-n // most) + 1).round() for n, most in zip(self.scan.shape, longest, strict=True))
        spans = ([slice(int(a), int(b)) for a, b in itertools.pairwise(axis)] for axis in cuts)
        return list(itertools.product(*spans))

    def sample(self, progress: Progress = silent) -> tuple[np.ndarray, np.ndarray | None]:
        """Return values, channels first, and how often each occurs; None for once.

        Grey integers of up to 16 bits are all counted. Of other large images a seeded random share is taken.
        """
        levels, counts = self.levels, None
        size = math.prod(self.scan.shape) if self.mask is None else np.count_nonzero(self.mask)

        # A pixel's lot is the sum of one for each coordinate, counted from the nearer end of its axis. A flipped or
        # transposed image thus gives the same sample.
        lots = np.random.default_rng(0).integers(2**32, size=max(self.scan.shape) // 2 + 1, dtype=np.uint32)
        axes = [lots[np.minimum(np.arange(n), np.arange(n)[::-1])] for n in self.scan.shape]

        def take(box: Box, share: float) -> np.ndarray:
            values, valid = self.read(box)
            if levels is None and share < 1:
                lines = np.ix_(*(axis[span] for axis, span in zip(axes, box, strict=True)))
                drawn = np.less(sum(lines), np.uint32(share * 2**32))
                valid = drawn if valid is None else valid & drawn
            values = values.reshape(len(values), -1) if valid is None else values[:, valid]
            return values if levels is None else np.bincount(self.codes(values), minlength=len(levels))

        share = _SAMPLES / max(size, 1)
        taken = over(self.slabs(), lambda box: take(box, share), progress, "Reading the pixels")
        if levels is not None:
            counts = reduce(np.add, taken)
            values, counts = levels[None, counts > 0], counts[counts > 0]
        else:
            values = np.concatenate(taken, axis=1)
            if share < 1 and values.shape[1] < _SAMPLES / 10:
                # Most of the image is NaN, so a larger share of the rest is needed.
                share *= _SAMPLES / max(values.shape[1], 1)
                values = np.concatenate(over(self.slabs(), lambda box: take(box, share), silent, ""), axis=1)
        if not values.size:
            cause = "The mask is empty" if not size else "Every pixel that counts is NaN or infinite"
            raise InputError(f"{cause}; classes need at least one finite pixel.")
        if max(-float(values.min()), float(values.max())) > MAX_VALUE:
            raise InputError(f"The image holds values beyond {MAX_VALUE:g}; rescale it, or set no-data values to NaN.")
        return values, counts


def over(tiles: list[Box], job: Callable[[Box], Result], progress: Progress, step: str) -> list[Result]:
    """Return `job` of each tile, a few tiles at a time."""
    started, lock, room = itertools.count(), threading.Lock(), threading.Semaphore(_AT_ONCE)

    def run(tile: Box) -> Result:
        with room:
            with lock:
                progress(next(started) / len(tiles), step)
            return job(tile)

    return in_parallel(run, tiles)
