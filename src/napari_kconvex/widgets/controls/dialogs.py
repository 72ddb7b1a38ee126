"""Asking the user for a file, a colour or consent. A file dialog opens in the folder of the last."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from magicgui.widgets import Widget
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog, QMessageBox

_folder = Path()


def ask_to_save(parent: Widget, title: str, name: str, formats: Mapping[str, str]) -> Path | None:
    """Return a path that is free or that the user has agreed to replace. `formats` gives each format's ending."""
    endings = {f"{format_name} (*{ending})": ending[1:] for format_name, ending in formats.items()}
    dialog = QFileDialog(parent.native, title, str(_folder / name), ";;".join(endings))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the ending itself, so that its question about replacing is about the file that is written.
    dialog.setDefaultSuffix(next(iter(endings.values())))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(endings[chosen]))
    path = _remembered(dialog.selectedFiles()[0] if dialog.exec() else "")
    dialog.deleteLater()
    return path


def ask_to_open(parent: Widget | None, title: str, format_name: str, ending: str) -> Path | None:
    formats, owner = f"{format_name} (*{ending});;All files (*)", None if parent is None else parent.native
    return _remembered(QFileDialog.getOpenFileName(owner, title, str(_folder), formats)[0])


def ask_for_folder(parent: Widget, title: str) -> Path | None:
    return _remembered(QFileDialog.getExistingDirectory(parent.native, title, str(_folder)))


def ask_for_colour(parent: Widget, present: Sequence[float]) -> tuple[float, float, float] | None:
    colour = QColorDialog.getColor(QColor.fromRgbF(*present), parent.native)
    return (colour.redF(), colour.greenF(), colour.blueF()) if colour.isValid() else None


def confirm(parent: Widget, title: str, question: str) -> bool:
    """Return whether the user says yes. Enter says no."""
    answers = QMessageBox.StandardButton
    return QMessageBox.question(parent.native, title, question, answers.Yes | answers.No, answers.No) == answers.Yes


def _remembered(name: str) -> Path | None:
    global _folder
    if not name:
        return None
    _folder = Path(name).parent
    return Path(name)
