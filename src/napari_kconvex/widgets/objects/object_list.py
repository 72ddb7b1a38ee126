"""The list of objects: colour, name, size, visibility and lock, with children under their parent."""

from typing import cast

import numpy as np
from magicgui.widgets import Container
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_kconvex.results.summary import size_text
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import button, choice, row, tooltip
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.repaints import free_name
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.session import Session

NAME, SIZE, SHOWN, LOCKED = range(4)
_KEY = Qt.ItemDataRole.UserRole
_CHECKS = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}


class ObjectList(Container):
    """The selected row is the object that the tools act on. A double click on its name renames it."""

    def __init__(self, live: Controller) -> None:
        self._live, self._filling = live, False
        self._rows: object = None
        self.new = button("New object", "Keep this object and start another. (Shift+O)", self.begin)
        self.delete = button("Delete", "Delete the selected object.", lambda: live.edit(_delete))
        self.colour = button("Colour…", "Choose the selected object's colour.", self._recolour)
        self.lies_in = choice(
            choices=lambda _: self._possible_parents(),
            nullable=True,
            label="Lies in",
            tooltip="The object that includes this one, as a liver does a lesion. At first, the one it was drawn in.",
        )
        super().__init__(widgets=[row(self.new, self.delete, self.colour)], labels=False)
        self.margins = (0, 0, 0, 0)
        self.tree = tree = QTreeWidget()
        tree.setHeaderLabels(["Object", "Size", "Show", "Lock"])
        tree.setItemsExpandable(False)
        tree.setRootIsDecorated(False)
        tree.setIndentation(14)
        tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        header = cast(QHeaderView, tree.header())
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        tree.setFixedHeight(6 * tree.fontMetrics().lineSpacing() + 34)
        self.native.layout().insertWidget(0, tree)
        tree.currentItemChanged.connect(lambda item, _: self._later(item, None))
        tree.itemChanged.connect(self._later)
        tree.itemDoubleClicked.connect(lambda item, column: tree.editItem(item, NAME) if column == NAME else None)
        self.lies_in.changed.connect(lambda name: live.edit(lambda session: session.set_parent(name)))
        live.changed.connect(self._display)
        live.shown.connect(self._display)

    def item(self, name: str) -> QTreeWidgetItem:
        flags = Qt.MatchFlag.MatchExactly | Qt.MatchFlag.MatchRecursive
        return self.tree.findItems(name, flags, NAME)[0]

    def begin(self) -> None:
        """Go on to the next object that is still empty, or start another."""

        def begin(session: Session) -> None:
            later = session.state.objects[session.state.index + 1 :]
            waiting = next((each.name for each in later if each.prompts.blank), None)
            session.new_object(free_name(session)) if waiting is None else session.open_object(waiting)

        self._live.edit(begin)

    def _possible_parents(self) -> list[str]:
        session = self._live.session if self._live.work else None
        return [name for name in session.objects if name != session.object] if session else []

    def _recolour(self) -> None:
        if self._live.work and (colour := dialogs.ask_for_colour(self, self._live.session.state.current.colour or ())):
            self._live.edit(lambda session: session.recolour(colour))

    def _later(self, item: QTreeWidgetItem | None, column: int | None) -> None:
        """An edit refills the list, which must not happen while Qt is still handling one of its items."""
        if item is not None and not self._filling:
            values = item.data(NAME, _KEY), item.text(NAME), item.checkState(column or NAME) == _CHECKS[True]
            QTimer.singleShot(0, lambda: self._on_edited(column, *values))

    def _on_edited(self, column: int | None, key: int, text: str, checked: bool) -> None:
        live, self._rows = self._live, None
        target = next((each for each in live.session.state.objects if each.key == key), None) if live.work else None
        if target is None:
            return

        def edit(session: Session) -> None:
            if column == SHOWN:
                live.require().hidden = live.require().hidden - {key} if checked else live.require().hidden | {key}
            elif column == LOCKED:
                session.lock_object(target.name, checked)
            else:
                session.open_object(target.name)
                if column == NAME and text != target.name:
                    session.rename_object(text)

        if column is None:
            self._rows = self._described()  # only the selection changes, and a double click may be under way
        live.edit(edit)

    def _described(self) -> list[tuple[ObjectState, str, bool, bool]]:
        work = self._live.work
        if work is None:
            return []
        result, rows = work.result, []
        for each in work.session.state.objects:
            count = int(np.count_nonzero(result.outline(each.name)[1])) if result.parts_of(each.name) else 0
            locked = bool(each.result.ids) and set(each.result.ids) <= work.session.locked
            rows.append((each, size_text(result, count) if count else "", each.key not in work.hidden, locked))
        return rows

    def _display(self) -> None:
        rows, session = self._described(), self._live.session if self._live.work else None
        self._filling = True
        if _plain(rows) != _plain(self._rows):
            self._fill(rows)
        self._rows = rows
        if session is not None:
            self.tree.setCurrentItem(self.item(session.object))
            with self.lies_in.changed.blocked():
                self.lies_in.reset_choices()
                self.lies_in.value = session.parent
        self._filling = False

    def _fill(self, rows: list[tuple[ObjectState, str, bool, bool]]) -> None:
        self.tree.clear()
        items = {each.key: QTreeWidgetItem([each.name, size]) for each, size, _, _ in rows}
        for each, _, shown, locked in rows:
            item, swatch = items[each.key], QPixmap(12, 12)
            swatch.fill(QColor.fromRgbF(*each.colour or ()))
            item.setIcon(NAME, QIcon(swatch))
            item.setData(NAME, _KEY, each.key)
            item.setToolTip(NAME, tooltip(f"{each.name}: double-click to rename."))
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setTextAlignment(SIZE, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            item.setCheckState(SHOWN, _CHECKS[shown])
            item.setCheckState(LOCKED, _CHECKS[locked])
            items[each.parent].addChild(item) if each.parent in items else self.tree.addTopLevelItem(item)
        self.tree.expandAll()


def _plain(rows: object) -> object:
    if not isinstance(rows, list):
        return None
    return [(each.key, each.name, each.parent, each.colour, *rest) for each, *rest in rows]


def _delete(session: Session) -> None:
    session.remove_object(session.object)
