"""Starting, naming, reopening and deleting objects."""

from itertools import count

from magicgui.widgets import LineEdit

from napari_kconvex.widgets.forms import Fold, button, choice, row
from napari_kconvex.widgets.live import Live
from napari_kconvex.workflows.session import Session


class ObjectsPanel:
    def __init__(self, live: Live) -> None:
        self._live = live
        self.current = choice(
            choices=lambda _: live.session.objects if live.work else [],
            label="Editing",
            tooltip="The object that strokes, corrections and settings go to.",
        )
        self.name = LineEdit(label="Name", tooltip="The object's name, such as liver. Press Enter to change it.")
        self.new = button("New object", "Keep this object and start another.", lambda: live.edit(_begin))
        self.delete = button("Delete object", "Delete this object and its parts.", lambda: live.edit(_delete))
        self.fold = Fold("Objects", [self.current, self.name, row(self.new, self.delete)])
        self.current.changed.connect(self._open)
        self.name.native.editingFinished.connect(self._rename)
        live.changed.connect(self._display)

    def _display(self) -> None:
        if self._live.work is None:
            return
        session = self._live.session
        with self.current.changed.blocked():
            self.current.reset_choices()
            self.current.value = session.object
        if not self.name.native.isModified():
            self.name.value = session.object

    def _open(self, name: str | None) -> None:
        if self._live.work is not None and name is not None:
            self._live.edit(lambda session: session.open_object(name))

    def _rename(self) -> None:
        if self.name.native.isModified():
            self.name.native.setModified(False)
            self._live.edit(lambda session: session.rename_object(self.name.value))


def _begin(session: Session) -> None:
    names = (f"object {number}" for number in count(len(session.objects) + 1))
    session.new_object(next(name for name in names if name not in session.objects))


def _delete(session: Session) -> None:
    session.remove_object(session.object)
