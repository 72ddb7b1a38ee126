"""A session's filters. Its state keeps every cell, so a cell comes back when a filter is loosened."""

from dataclasses import replace
from typing import TYPE_CHECKING

from napari_kconvex.results.filters import Filters, filtered
from napari_kconvex.results.segmentation import Segmentation

if TYPE_CHECKING:
    import pandas as pd


class Sieve:
    """Filters results, and measures again only when their cells have changed."""

    def __init__(self) -> None:
        self._last: tuple[Segmentation, pd.DataFrame, bool] | None = None

    def table(self, result: Segmentation, filters: Filters | None = None) -> "pd.DataFrame":
        """Return the table of all the cells: whole, or with at least the columns of `filters`."""
        from napari_kconvex.results.measurements import measure

        if self._last is not None:
            known, table, whole = self._last
            same = known.parts == result.parts and known.scan is result.scan and known.nuclear is result.nuclear
            if same and known.settings is result.settings and (whole or (filters and set(filters) <= set(table))):
                return table
        table = measure(result, needed=filters)
        self._last = result, table, filters is None
        return table

    def passed(self, result: Segmentation, filters: Filters) -> Segmentation:
        """Return the cells that pass. A filter whose column has gone, as with a channel, is noted and rests."""
        if not filters or not result.parts:
            return replace(result, filters=filters) if filters else result
        table = self.table(result, filters)
        notes = (f"The filter on {name} rests, as that is not measured here." for name in filters if name not in table)
        usable = {name: limits for name, limits in filters.items() if name in table}
        return filtered(replace(result, notes=(*result.notes, *notes)), usable, table)
