"""From one image to a study: its recipe, a run over a folder, and the review of the results."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import pandas as pd
from magicgui.widgets import CheckBox, PushButton
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_kconvex.errors import InputError
from napari_kconvex.io.classifiers import load_classifier
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.progress import Progress
from napari_kconvex.scan import Scan
from napari_kconvex.widgets.cells.appearance import Appearance
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.forms import Fold, Text, button, delayed, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.widgets.editing.walk import Walk
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.workflows.batch import report
from napari_kconvex.workflows.batch.cases import Case, find_cases
from napari_kconvex.workflows.batch.recipe import Recipe, Typical, load_recipe
from napari_kconvex.workflows.batch.review import Review
from napari_kconvex.workflows.batch.study import own_folders, run_batch
from napari_kconvex.workflows.cell_inputs import channel_indices
from napari_kconvex.workflows.session.session import Session
from napari_kconvex.workflows.session.state import State

_STORE_MS = 1000
"""In review, a correction is on disk this long after it shows. It reaches the table when the case is left."""


class StudyPanel:
    def __init__(self, live: Controller, choice: ImageChoice, appearance: Appearance) -> None:
        self._live, self._appearance = live, appearance
        self._out: Path | None = None
        self._opened: Recipe | None = None
        self._review: Review | None = None
        self._resumed: dict[str, Any] = {}
        self._combined: pd.DataFrame | None = None
        self._writing = Lock()
        self.bar, self._storing, self.flags, self.table = JobBar(), JobBar(), Text(), Table(self._when_current)
        self.walk = Walk(live, choice, self._keep, self._resume)
        self.bars = self.bar, self._storing, self.walk.bar
        self.alike = CheckBox(
            text="Same cell size in all images",
            tooltip="Put this image's estimates in the recipe. Otherwise each image has its own.",
        )
        self.folder_button = self._button("Run folder…", "Do as here to every image of a folder.", self._run_folder)
        self.manifest_button = self._button(
            "Run manifest…", "Likewise for a CSV table of images, whose other columns are kept.", self._run_manifest
        )
        self.save_button = self._button("Save recipe…", "Write all that is done here, for kconvex batch.", self._save)
        self.open_button = self._button("Open recipe…", "Take up the choices of a recipe.", self._open)
        self.review_button = self._button("Review…", "Go through a run's results, most doubtful first.", self._begin)
        self.sheet_button = self._button("Contact sheet", "Show all results in the web browser.", self._show_sheet)
        controls = [self.alike, row(self.folder_button, self.manifest_button), row(self.save_button, self.open_button)]
        controls += [row(self.review_button, self.sheet_button), self.bar, self.table]
        self.fold = Fold("Study", controls, labels=False)
        self.walk.visible = self.flags.visible = self.table.visible = self.sheet_button.enabled = False
        self._due = delayed(self.bar.native, self._store)
        self.bar.show_errors_of(self._storing)
        self.walk.arrived.connect(self._on_arrived)
        self.walk.leaving.connect(self._stop_storing)
        self.walk.kept.connect(self._show_table)
        live.shown.connect(self._on_shown)
        live.switched.connect(self._show_flags)
        live.connections.callback(self.bar.cancel)

    def recipe(self) -> Recipe:
        """Return what is done to the present image, without its classifier, which has no file yet."""
        work, appearance = self._live.require(), self._appearance
        session, scan, wanted, nuclei = work.session, work.source.scan, appearance.wanted(), appearance.nuclear_source()
        if wanted["probability"] is not None or isinstance(nuclei, Scan):
            raise InputError(
                "A recipe reads one file a case, so it cannot hold a layer of probabilities or nuclei from another. "
                "Clear that choice; a map NAME_probability.tif beside each image is used by itself."
            )
        channels = wanted["channels"]
        if (
            channels is None
            and wanted["classifier"] is None
            and len(work.source.channels) < about(work.source.layer).get("channels", 0)
        ):
            channels = [at for at in channel_indices(scan, None) if at != nuclei] or None
        base, found = self._opened or Recipe(), session.calibration
        typical = Typical.of(found, scan.units) if found else None
        is_bare = scan.units == "pixel" and set(scan.spacing) == {1}
        stated = is_bare or scan.geometry == about(work.source.layer).get("geometry")
        return replace(
            base,
            kind="cells",
            settings=session.settings.replace(parts={}),
            reading=base.reading if stated else base.reading | {"spacing": list(scan.spacing), "units": scan.units},
            channels=channels and tuple(map(appearance.in_file, channels)),
            nuclei=None if nuclei is None else appearance.in_file(nuclei),
            classifier=None,
            calibration=(base.calibration or typical) if self.alike.value and not wanted["classifier"] else None,
            filters=session.filters,
        )

    def _button(self, text: str, tooltip: str, action: Callable[[], None]) -> PushButton:
        def guarded() -> None:
            if not self.bar.busy:
                with self.bar.reporting():
                    self._live.flush(thorough=True)
                    action()

        return button(text, tooltip, guarded)

    def _save(self) -> None:
        recipe, classifier = self.recipe(), self._appearance.classifier
        if path := dialogs.ask_to_save(self.fold, "Save the recipe", "recipe.json", {"Recipe": ".json"}):
            self.bar.run(lambda _: _saved(recipe, classifier, path), lambda _: self.bar.say(f"Wrote {path.name}."))

    def _open(self) -> None:
        self._live.require()
        if path := dialogs.ask_to_open(self.fold, "Open a recipe", "Recipe", ".json"):
            recipe = load_recipe(path)
            settings = recipe.settings_for(self._live.session.scan)
            classifier = recipe.classifier and load_classifier(recipe.classifier)
            self._appearance.adopt({"channels": recipe.channels, "classifier": classifier}, recipe.nuclei)
            self._opened, self.alike.value = recipe, recipe.calibration is not None

            def take(session: Session) -> None:
                session.update(settings=settings)
                session.filter(recipe.filters)
                self._appearance.bring(session, self._appearance.wanted())

            self._live.edit(take)
            self.bar.say(f"{path.name} is in use.")

    def _run_folder(self) -> None:
        self._run(self.recipe(), dialogs.ask_for_folder(self.fold, "The folder of images"))

    def _run_manifest(self) -> None:
        self._run(self.recipe(), dialogs.ask_to_open(self.fold, "The manifest", "Table", ".csv"))

    def _run(self, recipe: Recipe, study: Path | None) -> None:
        classifier = self._appearance.classifier
        out = study and dialogs.ask_for_folder(self.fold, "A folder for the results")
        if study is None or out is None:
            return

        def job(progress: Progress) -> list[report.Outcome]:
            cases = find_cases(study, skip=own_folders(out))
            with self._writing, TemporaryDirectory() as folder:
                written = load_recipe(_saved(recipe, classifier, Path(folder, "recipe.json")))
                outcomes = run_batch(cases, out, written, progress=progress)
            self._combined = report.combined(outcomes)
            return outcomes

        def done(outcomes: list[report.Outcome]) -> None:
            failed = next((each for each in outcomes if each.status == "failed"), None)
            more = f"{failed.case.title}: {failed.message}" if failed else "Press Review to check them."
            self._out = out
            self._show_table()
            self.bar.say(f"{report.tally(outcomes)}. {more}", failed=failed is not None)

        self.bar.say("")
        self.bar.run(job, done)

    def _show_table(self) -> None:
        if self._combined is not None:
            self.table.frame, self.table.visible, self.sheet_button.enabled = self._combined, True, True

    def _when_current(self, action: Callable[[], Any]) -> None:
        """Call `action` once the table and the contact sheet have the corrections of the case in review."""
        if self._review is None or self._out not in (None, self._review.out):
            action()
        else:
            self.walk.keep(then=action)

    def _show_sheet(self) -> None:
        if out := self._out or (self._review and self._review.out):
            sheet = QUrl.fromLocalFile(str(out.absolute() / report.SHEET))
            self._when_current(lambda: QDesktopServices.openUrl(sheet))

    def _begin(self) -> None:
        """Review the run that has just ended, or else ask for one."""
        out = self._out or dialogs.ask_for_folder(self.fold, "The folder of a run's results")
        self._out = None
        if out is None:
            return
        self._stop_storing()

        def job(progress: Progress) -> Review:
            with self._writing:
                return Review(out)

        def done(review: Review) -> None:
            self._review, self._combined, self.walk.visible = review, review.table, True
            self._show_table()
            self.bar.say("")
            self.walk.start(review.cases, reading=review.recipe.reading)

        self.walk.after_keeping(self.bar, job, done)

    def _resume(self, case: Case, scan: Scan) -> State:
        assert self._review is not None
        session = self._review.open(case, scan)
        self._resumed = session.appearance
        return session.state

    def _on_arrived(self, case: Case) -> None:
        """Corrections are solved as the run was. What the run has solved stays as it is."""
        assert self._review is not None
        session, self._opened = self._live.session, self._review.recipe
        state, flags = session.state, self._review.doubts[case.title].flags
        self._appearance.adopt(self._resumed, self._opened.nuclei)
        self._appearance.bring(session, self._appearance.wanted())
        session.restore(state)
        session.clear_history()
        self._live.follow(solve=True, spread=True)
        self.flags.value = f"Check: {'; '.join(flags)}." if flags else ""
        self._show_flags()

    def _show_flags(self) -> None:
        self.flags.visible = bool(self.flags.value) and self.walk.case is not None

    def _keep(self, case: Case, session: Session) -> None:
        assert self._review is not None
        with self._writing:
            self._review.keep(case, session)
            self._combined = self._review.table

    def _on_shown(self) -> None:
        if self.walk.case is not None:
            self._due.start(_STORE_MS)

    def _stop_storing(self) -> None:
        self._due.stop()
        self._storing.cancel()

    def _store(self) -> None:
        work, case, review = self._live.work, self.walk.case, self._review
        if work is None or case is None or review is None or not work.unsaved or self.walk.bar.busy:
            return
        session = work.session.copy()

        def job(progress: Progress) -> None:
            with self._writing:
                progress(0, "Saving")  # it stops here if the case has been left, and saved, meanwhile
                review.store(case, session)

        self._storing.run(job, lambda _: None)


def _saved(recipe: Recipe, classifier: Classifier | None, path: Path) -> Path:
    if classifier is not None:
        classifier.save(file := path.with_suffix(".classifier.npz"), overwrite=True)
        recipe = replace(recipe, classifier=file)
    recipe.save(path, overwrite=True)
    return path
