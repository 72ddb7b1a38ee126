"""Outlining the same objects in one case after another."""

from pathlib import Path

from napari_kconvex.io.object_inputs import read_object_inputs
from napari_kconvex.scan import Scan
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, button, row
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.widgets.editing.walk import Walk
from napari_kconvex.workflows.batch.cases import Case, find_cases
from napari_kconvex.workflows.session.files import ENDING, write_session
from napari_kconvex.workflows.session.session import Session
from napari_kconvex.workflows.session.state import State

SESSIONS = "kconvex-sessions"
"""The folder, in a study's folder or beside its manifest, that holds a session for each case."""


class CasesPanel:
    """A case that has no session yet starts with the names, colours, settings and window of the last."""

    def __init__(self, live: Controller, choice: ImageChoice) -> None:
        self._live = live
        self._last: Session | None = None
        self._window: list[float] | None = None
        self.walk = Walk(live, choice, _keep, self._resume)
        self.folder_button = button("Open folder…", "Go through the images of a folder.", self._open_folder)
        self.manifest_button = button("Open manifest…", "Go through the cases that a table lists.", self._open_manifest)
        self.fold = Fold("Cases", [row(self.folder_button, self.manifest_button), self.walk], labels=False)
        self.walk.arrived.connect(self._on_arrived)
        self.walk.leaving.connect(self._on_leaving)

    def _open_folder(self) -> None:
        self._start(dialogs.ask_for_folder(self.fold, "Open a folder of images"))

    def _open_manifest(self) -> None:
        self._start(dialogs.ask_to_open(self.fold, "Open a manifest", "Table", ".csv"))

    def _start(self, study: Path | None) -> None:
        """Begin with the first case that has no session."""
        with self.walk.bar.reporting():
            if study is not None:
                cases = find_cases(study, skip=[study / SESSIONS])
                self.walk.start(cases, next((at for at, case in enumerate(cases) if not _file(case).exists()), 0))

    def _on_leaving(self) -> None:
        if (work := self._live.work) is not None:
            self._last = work.session.copy()
            self._window = list(work.source.layer.contrast_limits) if self.walk.case else None

    def _on_arrived(self) -> None:
        if self._window is not None:
            self._live.require().source.layer.contrast_limits = self._window

    def _resume(self, case: Case, scan: Scan) -> State:
        if _file(case).exists():
            return Session.open(_file(case), scan).state
        session = Session(scan, live=False) if self._last is None else self._last.emptied(scan)
        given = read_object_inputs(case.files, scan, time=case.time)
        given.pop("probability", None)  # a session's state cannot hold it
        session.update(**given)
        return session.state


def _file(case: Case) -> Path:
    study = case.study or case.image
    return (study if study.is_dir() else study.parent) / SESSIONS / f"{case.title}{ENDING}"


def _keep(case: Case, session: Session) -> None:
    session.solve()
    _file(case).parent.mkdir(exist_ok=True)
    write_session({(): (session.state, session.scan)}, _file(case), overwrite=True, image=case.image)
