"""Filtering cells by any column of their table, on its histogram."""

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, LineEdit

from napari_kconvex.errors import InputError
from napari_kconvex.results.filters import described, filterable
from napari_kconvex.widgets.controls.forms import Fold, Text, button, choice, row
from napari_kconvex.widgets.controls.histogram import Histogram, Limits
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.parts_panel import PartsPanel

_BORDER = "touches_border"


class FilterPanel:
    def __init__(self, live: Controller, parts: PartsPanel) -> None:
        self._live, self._table = live, pd.DataFrame()
        self.measure = choice(choices=self._columns, tooltip="The measurement to show and to set limits on.")
        self.histogram, self.summary = Histogram(), Text()
        self.least, self.greatest = (
            LineEdit(tooltip=f"The {word} value to keep. Leave it empty for no limit.")
            for word in ("least", "greatest")
        )
        self.border = CheckBox(text="Drop cells at the border", tooltip="Leave out the cells that the image cuts off.")
        self.clear_button = button("Clear", "Remove all filters, and bring their cells back.", self._clear)
        controls = [self.measure, row(self.least, self.greatest), row(self.border, self.clear_button), self.summary]
        self.fold = Fold("Filters", controls, labels=False)
        self.fold.body.native.layout().insertWidget(1, self.histogram)
        for field, word in ((self.least, "least"), (self.greatest, "greatest")):
            field.native.setPlaceholderText(word)
            field.native.editingFinished.connect(self._on_typed)
        self.histogram.moved.connect(lambda limits: self._set(self.measure.value, limits))
        self.border.changed.connect(lambda drop: self._set(_BORDER, (0, 0) if drop else (None, None)))
        self.measure.changed.connect(self._display)
        parts.measured.connect(self._on_measured)
        live.changed.connect(self._display)

    def _columns(self, _: object) -> list[str]:
        return [name for name in filterable(self._table) if name != _BORDER]

    def _on_measured(self, table: pd.DataFrame) -> None:
        other, self._table = not table.columns.equals(self._table.columns), table
        if other:
            self.measure.reset_choices()
        self._display()

    def _display(self) -> None:
        filters, column = self._live.session.filters if self._live.work else {}, self.measure.value
        limits = filters.get(column, (None, None))
        self.histogram.display(self._table[column].to_numpy(float) if column in self._table else np.empty(0), limits)
        for field, limit in zip((self.least, self.greatest), limits, strict=True):
            if not field.native.isModified():
                field.value = "" if limit is None else f"{limit:.10g}"
        with self.border.changed.blocked():
            self.border.value = filters.get(_BORDER) == (0, 0)
        kept = described(filters)
        self.summary.value = f"Kept: {kept}" if kept else "All cells are kept."

    def _on_typed(self) -> None:
        fields = self.least, self.greatest
        if not any(field.native.isModified() for field in fields):
            return
        for field in fields:
            field.native.setModified(False)
        with self._live.bar.reporting():
            try:
                low, high = (float(field.value) if field.value.strip() else None for field in fields)
            except ValueError:
                raise InputError("A limit is a number with a decimal point, such as 12.5, or is left empty.") from None
            self._set(self.measure.value, (low, high))

    def _set(self, column: str | None, limits: Limits) -> None:
        if column is not None:
            self._live.edit(lambda session: session.filter({**session.filters, column: limits}))

    def _clear(self) -> None:
        self._live.edit(lambda session: session.filter(None))
