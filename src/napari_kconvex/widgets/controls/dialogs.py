"""Asking the user for a file."""

from collections.abc import Mapping
from pathlib import Path

from magicgui.widgets import Widget
from qtpy.QtWidgets import QFileDialog


def ask_to_save(parent: Widget, title: str, name: str, formats: Mapping[str, str]) -> Path | None:
    """Return a path that is free or that the user has agreed to replace. `formats` gives each format's ending."""
    endings = {f"{format_name} (*{ending})": ending[1:] for format_name, ending in formats.items()}
    dialog = QFileDialog(parent.native, title, name, ";;".join(endings))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the ending itself, so that its question about replacing is about the file that is written.
    dialog.setDefaultSuffix(next(iter(endings.values())))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(endings[chosen]))
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path


def ask_to_open(parent: Widget, title: str, format_name: str, ending: str) -> Path | None:
    path = QFileDialog.getOpenFileName(parent.native, title, "", f"{format_name} (*{ending});;All files (*)")[0]
    return Path(path) if path else None
