"""Stored values as they are displayed, for formats with a palette or with white as the lowest value."""

from typing import Any

import numpy as np


def inverted(pixels: Any, bits: int | None = None) -> Any:
    """Return pixels whose lowest value is white (MINISWHITE, MONOCHROME1) with the highest as white.

    Integers are mirrored within the range of their `bits`, by default all those of their type. Floats have no
    fixed range, and are mirrored within their own.
    """
    dtype = np.dtype(pixels.dtype)
    if dtype.kind == "f":
        return np.nanmin(pixels) + np.nanmax(pixels) - pixels
    if dtype.kind == "u" and bits:
        return dtype.type(2**bits - 1) - pixels
    return ~pixels


def with_palette(indices: Any, palette: np.ndarray) -> Any:
    """Return the colours of `indices` in an (n, 3) palette, along a new last axis; if all are grey, without it."""
    return looked_up(indices, palette[:, 0] if (palette == palette[:, :1]).all() else palette)


def looked_up(indices: Any, table: np.ndarray) -> Any:
    """Return `table[indices]`. A dask array stays lazy."""
    if indices.dtype == bool:
        indices = indices.astype(np.uint8)
    if isinstance(indices, np.ndarray):
        return table[indices]
    chunks = (*indices.chunks, *((size,) for size in table.shape[1:]))
    new_axis = list(range(indices.ndim, len(chunks)))
    meta = np.empty((0,) * len(chunks), table.dtype)
    return indices.map_blocks(looked_up, table, chunks=chunks, new_axis=new_axis, meta=meta)
