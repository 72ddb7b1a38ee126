"""The table of parts, and what can be done to the selected one."""

import re
from typing import Any

import pandas as pd
from magicgui.widgets import CheckBox, LineEdit
from psygnal import Signal

from napari_kconvex.progress import Progress
from napari_kconvex.results.filters import unfiltered
from napari_kconvex.settings import PartSettings, Settings
from napari_kconvex.widgets.controls.forms import Fold, Text, button, column, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.settings_form import SettingsForm, Usual
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.prior_layers import PriorLayers
from napari_kconvex.widgets.editing.selection import Selection
from napari_kconvex.widgets.layers.results import title_of
from napari_kconvex.workflows.session.session import Session

_FIRST = re.compile(r"(area|volume)_[^_]+|nc_ratio|confidence|(mean|std)(_[^_]+)?(?<!_exclusive)")
"""The columns that are shown before the rest."""
_COMMON = PartSettings.model_validate({})


class PartsPanel:
    """Measures on a thread of its own, after the layers are shown, so that the table never holds up an edit."""

    measured = Signal(object)
    """The table of all parts, with any that are filtered out."""

    def __init__(self, live: Controller, selection: Selection, usual: Usual) -> None:
        self._live, self._selection, self._usual = live, selection, usual
        thing = "cell" if live.cells else "part"
        self.bar, self.summary, self.table = JobBar(), Text(), Table()
        self.name = LineEdit(tooltip=f"The selected {thing}'s name. Press Enter to change it.")
        self.lock = CheckBox(text="Lock", tooltip=f"Keep the selected {thing} exactly as it is through later edits.")
        self.delete = button("Delete", f"Delete the selected {thing} and its seed.", self._delete)
        self.form = SettingsForm(PartSettings, "cells" if live.cells else "object", self._on_setting, "common")
        self.prior = PriorLayers(live, selection)
        self._selected = column(
            row(self.name, self.lock, self.delete),
            column(*self.form.controls.values(), labels=True),
            self.prior.switch,
        )
        self.fold = Fold(f"{thing.title()}s", [self.table, self._selected], labels=False)
        self.table.picked.connect(self._on_picked)
        self.name.native.editingFinished.connect(self._rename)
        self.lock.changed.connect(self._lock)
        selection.changed.connect(self._display)
        live.changed.connect(self._display)
        live.shown.connect(self._measure)
        live.connections.callback(self.bar.cancel)

    def _measure(self) -> None:
        result = self._live.work.result if self._live.work else None
        if result is None or not (result.parts or result.excluded):
            self.bar.cancel()
            self.table.frame, self.summary.value = pd.DataFrame(), ""
            self.measured.emit(self.table.frame)
            return

        def done(whole: pd.DataFrame) -> None:
            self.measured.emit(whole)
            frame = whole[whole["id"].isin(result.ids)].reset_index(drop=True)
            self.summary.value = _summary(frame, len(result.excluded))
            first = ["id", "name", *(name for name in frame if _FIRST.fullmatch(name))]
            frame = frame[list(dict.fromkeys([*first, *frame]))]
            self.table.frame = frame.assign(locked=frame["id"].isin(self._live.session.locked))

        def job(progress: Progress) -> pd.DataFrame:
            self.bar.rest(progress)
            return unfiltered(result).measure()

        self.bar.run(job, done)

    def _display(self) -> None:
        part = self._selection.part
        self.table.select(self._selection.id)
        self._selected.enabled = part is not None
        session = self._live.session if part else None
        if not self.name.native.isModified() or part is None:
            self.name.value = session.state.names.get(part.id, "") if session and part else ""
        self.name.native.setPlaceholderText(
            title_of(part, self._live.require().result) if part else "Click a row or the image"
        )
        with self.lock.changed.blocked():
            self.lock.value = bool(session and part and part.id in session.locked)
        settings = self._live.session.settings if self._live.work else Settings()
        usual = self._usual(settings) if settings.theta is None else {"theta": settings.theta}
        self.form.display(settings.parts.get(part.id if part else 0, _COMMON), usual)

    def _on_picked(self, part_id: int) -> None:
        self._selection.select(part_id)
        self._selection.reveal()

    def _rename(self) -> None:
        part, name = self._selection.part, self.name.value
        if part is not None and self.name.native.isModified():
            self.name.native.setModified(False)
            self._live.edit(lambda session: session.rename(part.id, name))

    def _lock(self, locked: bool) -> None:
        if (part := self._selection.part) is not None:
            self._live.edit(lambda session: session.lock(part.id, locked))

    def _delete(self) -> None:
        if (part := self._selection.part) is not None:
            self._live.edit(lambda session: session.remove(part.id), solve=True)

    def _on_setting(self, name: str, value: Any) -> None:
        part = self._selection.part

        def change(session: Session) -> None:
            assert part is not None
            session.open_object(session.state.owner(part.id).name)
            parts = session.settings.parts
            session.update(settings={"parts": {**parts, part.id: {**dict(parts.get(part.id, _COMMON)), name: value}}})

        if part is not None:
            self._live.edit(change, drag=(part.id, name))


def _summary(frame: pd.DataFrame, dropped: int) -> str:
    counted = f"{len(frame)} cell{'s' * (len(frame) != 1)}, {(frame['overlaps'] != '').sum()} overlapping"
    return f"{counted}; {dropped} more filtered out" if dropped else counted
