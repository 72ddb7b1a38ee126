"""A sortable view of a data frame, which stays quick with thousands of rows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from magicgui.widgets import Container
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_kconvex.io.tables import write_table
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import button
from napari_kconvex.widgets.controls.jobs import JobBar


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.names: list[str] = []
        self.columns: list[np.ndarray] = []

    def fill(self, frame: pd.DataFrame) -> None:
        self.beginResetModel()
        self.names = [str(name) for name in frame.columns]
        self.columns = [frame.iloc[:, at].to_numpy() for at in range(frame.shape[1])]
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns[0]) if self.columns else 0

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.columns[index.column()][index.row()]
        if isinstance(value, float | np.floating):
            value = float(value)
            return "" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        return str(value)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return self.names[section]
        return None


class Table(Container):
    """Shows `frame`. A row is known by the value in its first column, which `picked` gives when the user selects it.

    If the frame may lag behind its source, `when_current` brings it up to date and then calls what it is given.
    """

    picked = Signal(object)

    def __init__(self, when_current: Callable[[Callable[[], None]], None] = lambda action: action()) -> None:
        self._bar, self._when_current = JobBar(), when_current
        self.save_button = button("Save table…", "Write the table as a CSV file.", self._save)
        super().__init__(widgets=[self.save_button, self._bar], labels=False)
        self.margins = (0, 0, 0, 0)
        self._bar.visible = False
        self._frame = pd.DataFrame()
        self._selected: Any = None
        self._quiet = False
        self.view = view = QTableView()
        self._model = _Model(view)
        view.setModel(self._model)
        view.setMinimumHeight(130)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self._header = cast(QHeaderView, view.horizontalHeader())
        self._header.setResizeContentsPrecision(10)
        self._header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._header.setSortIndicatorShown(True)
        self._header.sortIndicatorChanged.connect(lambda *_: self._fill())
        view.verticalHeader().hide()  # type: ignore[union-attr]
        view.verticalHeader().setDefaultSectionSize(20)  # type: ignore[union-attr]
        view.selectionModel().selectionChanged.connect(lambda *_: self._on_selected())  # type: ignore[union-attr]
        self.native.layout().insertWidget(0, view)

    @property
    def frame(self) -> pd.DataFrame:
        return self._frame

    @frame.setter
    def frame(self, frame: pd.DataFrame) -> None:
        other_columns = not frame.columns.equals(self._frame.columns)
        self._frame = frame
        self._fill()
        if other_columns:
            self.view.resizeColumnsToContents()

    @property
    def selected(self) -> Any:
        return self._selected

    def select(self, value: Any) -> None:
        """Select the row with this first value, or none, without emitting `picked`."""
        rows = np.flatnonzero(self._model.columns[0] == value if self._model.columns else False)
        self._selected, self._quiet = value, True
        self.view.selectRow(int(rows[0])) if len(rows) else self.view.clearSelection()
        self._quiet = False

    def _fill(self) -> None:
        frame, by = self._frame, self._header.sortIndicatorSection()
        if 0 <= by < frame.shape[1]:
            rising = self._header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
            frame = frame.sort_values(frame.columns[by], ascending=rising, kind="stable")
        self._model.fill(frame)
        self.select(self._selected)

    def _on_selected(self) -> None:
        rows = self.view.selectionModel().selectedRows()  # type: ignore[union-attr]
        if rows and not self._quiet:
            self._selected = self._model.columns[0][rows[0].row() :][:1].tolist()[0]
            self.picked.emit(self._selected)

    def _save(self) -> None:
        if path := dialogs.ask_to_save(self, "Save the table", "table.csv", {"CSV": ".csv"}):
            self._when_current(lambda: self._write(path))

    def _write(self, path: Path) -> None:
        self._bar.say("")
        with self._bar.reporting():
            write_table(self._frame, path, overwrite=True)
        self._bar.visible = self._bar.failed
