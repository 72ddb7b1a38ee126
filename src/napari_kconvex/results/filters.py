"""Keeping the cells whose measurements lie within limits."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.results.segmentation import Segmentation

if TYPE_CHECKING:
    import pandas as pd

Filters = Mapping[str, tuple[float | None, float | None]]
"""By column of the table, the least and the greatest value to keep. None is no limit."""

_OF_NUCLEI = ("nucleus", "cytoplasm", "nc_ratio")


def as_filters(filters: Any) -> Filters:
    """Return checked filters. A column of yes and no may be given the one value to keep."""
    if filters is not None and not isinstance(filters, Mapping):
        raise InputError("Filters are limits by column, as in {'area_um2': (20, None)}; pass a mapping.")
    checked = {}
    for column, given in (filters or {}).items():
        limits = (given, given) if isinstance(given, bool) else given
        is_pair = isinstance(limits, Sequence) and len(limits) == 2
        if not is_pair or not all(end is None or (isinstance(end, Real) and not math.isnan(end)) for end in limits):
            raise InputError(f"The filter on {column} is {given!r}; give its least and greatest value, or None.")
        low, high = (None if end is None or math.isinf(end) else float(end) for end in limits)
        if low is not None and high is not None and low > high:
            raise InputError(f"The filter on {column} runs from {low:g} down to {high:g}; give the lower limit first.")
        if (low, high) != (None, None):
            checked[str(column)] = low, high
    return checked


def unfiltered(result: Segmentation) -> Segmentation:
    """Return the result with the cells that were filtered out."""
    if not result.filters:
        return result
    parts = tuple(sorted((*result.parts, *result.excluded), key=lambda part: part.id))
    return replace(result, parts=parts, filters={}, excluded=())


def filtered(result: Segmentation, filters: Any, table: "pd.DataFrame | None" = None) -> Segmentation:
    """Return the cells that pass. `table` is that of all the cells, if it is at hand."""
    from napari_kconvex.results.measurements import measure

    result, filters = unfiltered(result), as_filters(filters)
    if not filters:
        return result
    if result.kind != "cells":
        raise InputError("Only cells can be filtered; remove an object's parts by their ids.")
    kept = passing(measure(result, needed=filters) if table is None else table, filters) if result.parts else ()
    parts, excluded = (
        tuple(part for part, passes in zip(result.parts, kept, strict=True) if passes == wanted)
        for wanted in (True, False)
    )
    return replace(result, parts=parts, excluded=excluded, filters=filters, energy=None if excluded else result.energy)


def passing(table: "pd.DataFrame", filters: Filters) -> np.ndarray:
    """Return which rows pass. A cell without a value fails, except that one drawn by hand needs no confidence."""
    kept, numeric = np.ones(len(table), bool), filterable(table)
    for column, (low, high) in filters.items():
        if column not in numeric:
            if any(word in column for word in _OF_NUCLEI) and "nc_ratio" not in table:
                raise InputError(f"There is a filter on {column}, but no nuclei were found; name a nuclear channel.")
            close = difflib.get_close_matches(column, numeric, 3, 0.4) or numeric[:3]
            raise InputError(f"There is a filter on {column}, but no such measurement; there are {', '.join(close)}.")
        values = table[column].to_numpy(float)
        within = (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))
        kept &= within | (np.isnan(values) & (column == "confidence"))
    return kept


def filterable(table: "pd.DataFrame") -> list[str]:
    """Return the columns that can be filtered on."""
    return [name for name, dtype in table.dtypes.items() if dtype.kind in "bif" and name != "id"]


def described(filters: Filters) -> str:
    """Return, for example, "area_um2 >= 20, 0.2 <= nc_ratio <= 0.5"."""

    def words(column: str, low: float | None, high: float | None) -> str:
        if (column, low, high) == ("touches_border", 0, 0):
            return "not at the border"
        if high is None:
            return f"{column} >= {low:.4g}"
        return f"{column} <= {high:.4g}" if low is None else f"{low:.4g} <= {column} <= {high:.4g}"

    return ", ".join(words(column, *limits) for column, limits in filters.items())
