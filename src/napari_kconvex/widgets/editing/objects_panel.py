"""Starting, naming, reopening and deleting objects."""

from magicgui.widgets import LineEdit

from napari_kconvex.widgets.controls.forms import Fold, button, choice, row
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.repaints import free_name
from napari_kconvex.workflows.session.session import Session


class ObjectsPanel:
    def __init__(self, live: Controller) -> None:
        self._live = live
        self.current = choice(
            choices=lambda _: live.session.objects if live.work else [],
            label="Editing",
            tooltip="The object that strokes, corrections and settings go to.",
        )
        self.name = LineEdit(label="Name", tooltip="The object's name, such as liver. Press Enter to change it.")
        self.new = button("New object", "Keep this object and start another.", lambda: live.edit(_begin))
        self.delete = button("Delete object", "Delete this object and its parts.", lambda: live.edit(_delete))
        self.parent = choice(
            choices=lambda _: (
                [name for name in live.session.objects if name != live.session.object] if live.work else []
            ),
            nullable=True,
            label="Lies in",
            tooltip="The object that includes this one, as a liver does a lesion. At first, the one it was drawn in.",
        )
        self.parent.changed.connect(lambda name: live.edit(lambda session: session.set_parent(name)))
        live.shown.connect(self._display)
        self.fold = Fold("Objects", [self.current, self.name, self.parent, row(self.new, self.delete)])
        self.current.changed.connect(self._open)
        self.name.native.editingFinished.connect(self._rename)
        live.changed.connect(self._display)

    def _display(self) -> None:
        if self._live.work is None:
            return
        session = self._live.session
        for box, value in ((self.current, session.object), (self.parent, session.parent)):
            with box.changed.blocked():
                box.reset_choices()
                box.value = value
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
    session.new_object(free_name(session))


def _delete(session: Session) -> None:
    session.remove_object(session.object)
