"""Running the cases of a study, each only if its outputs are missing or out of date."""

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_kconvex.errors import Cancelled, InputError
from napari_kconvex.io.classifiers import load_classifier
from napari_kconvex.io.results import DERIVED_SUFFIXES
from napari_kconvex.io.settings import read_settings
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.filters import as_filters
from napari_kconvex.workflows import cells, objects
from napari_kconvex.workflows.batch import report
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.checkpoint import Checkpoint, Location, Record, stamp
from napari_kconvex.workflows.batch.job import CORRECTIONS, Job, Staged, forget_images, run_job
from napari_kconvex.workflows.batch.plan import write_plan
from napari_kconvex.workflows.batch.recipe import Recipe
from napari_kconvex.workflows.batch.report import Outcome
from napari_kconvex.workflows.cluster import Cluster

# No case has this title, since names do not start with a dot.
_REPORT = ".report"
_READING = dict.fromkeys(("series", "spacing", "units", "channel_axis"))
_ONLY_IF_SET = ("channels", "classifier", "calibration", "filters")
"""A record's key has these keywords of `read` always, and these fields of the recipe only where they are used."""


def own_folders(out: Path) -> list[Path]:
    """Return the folders that a batch makes, which are no cases of it."""
    return [out, *(out / name for name in ("results", "previews", "reports", CORRECTIONS))]


def run_batch(
    cases: list[Case],
    out: Path,
    recipe: Recipe | None = None,
    *,
    cluster: Cluster | None = None,
    overwrite: bool = False,
    inputs: Collection[Path] = (),
    progress: Progress = silent,
    ended: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Run a study into the folder `out`, and return the outcome of each case and time point, in order.

    A case that fails does not stop the others. Files that the batch did not write, or that were edited since, are
    replaced only with `overwrite`, as are the outputs of another study; the cases' own files and `inputs` never are.
    An edited result is measured again. `ended` is called with each outcome at once.
    """
    recipe = recipe or Recipe()
    seeded = any(case.seeds or case.around for case in cases) and not recipe.is_for_cells
    recipe = replace(recipe, kind=recipe.kind or ("object" if seeded else "cells"), filters=as_filters(recipe.filters))
    if recipe.classifier is not None:
        load_classifier(recipe.classifier)
    out = Path(out).absolute()
    protected = {path.resolve() for path in (*inputs, *(path for case in cases for path in case.files.values()))}
    for case in cases:
        if case.image.is_dir() and out.resolve().is_relative_to(case.image.resolve()):
            raise InputError(f"The output folder {out} lies in the image {case.image}; choose one outside it.")
    study = _Study(Checkpoint(out), recipe, cluster or Cluster(workers=0), overwrite, protected, progress, ended)
    with study.checkpoint.locked():
        study.require_writable(_REPORT, list(report.FILES))
        location = study.checkpoint.locate(cases[0].study) if cases and cases[0].study else None
        if not overwrite:
            study.require_same_study(cases, location)
        write_plan(study.checkpoint, recipe, None)
        try:
            study.run(cases)
        finally:
            forget_images()
        order = {case.name: number for number, case in enumerate(cases)}
        outcomes = sorted(study.outcomes, key=lambda outcome: (order[outcome.case.name], outcome.case.time or 0))
        progress(1, "Writing the table")
        study.write_report(outcomes, Record(location=location, cases=list(order)))
        faults = (replace(each.case, fault=each.message if each.status == "failed" else "") for each in outcomes)
        write_plan(study.checkpoint, recipe, list(faults))
    return outcomes


def update_batch(cases: list[Case], out: Path, recipe: Recipe) -> list[Outcome]:
    """Bring new corrections into a finished study. No other case is read or solved. `cases` are those of its plan."""
    protected = {path.resolve() for case in cases for path in case.files.values()}
    study = _Study(Checkpoint(out), recipe, Cluster(workers=0), False, protected, silent, lambda outcome: None)
    with study.checkpoint.locked():
        try:
            study.update(cases)
        finally:
            forget_images()
        order = {case.title: number for number, case in enumerate(cases)}
        outcomes = sorted(study.outcomes, key=lambda outcome: order[outcome.case.title])
        study.write_report(outcomes, study.checkpoint.record(_REPORT))
    return outcomes


class _Study:
    def __init__(
        self,
        checkpoint: Checkpoint,
        recipe: Recipe,
        cluster: Cluster,
        overwrite: bool,
        protected: set[Path],
        progress: Progress,
        ended: Callable[[Outcome], None],
    ) -> None:
        self.checkpoint, self.recipe, self.cluster = checkpoint, recipe, cluster
        self.overwrite, self.protected = overwrite, protected
        self.progress, self.ended = progress, ended
        self.stamp = cache(stamp)
        self.outcomes: list[Outcome] = []
        self.waiting: list[Case] = []
        self.total = 0

    def run(self, cases: list[Case]) -> None:
        """Run the cases, and then the time points of those that turn out to be series."""
        self.waiting, self.total = list(cases), len(self.outcomes) + len(cases)
        warm_up = cells.warm_up if self.recipe.kind == "cells" else objects.warm_up
        while self.waiting:
            cases, self.waiting = self.waiting, []
            jobs = [job for case in cases if (job := self._plan(case))]
            tiled = []
            for job, staged in self.cluster.run(run_job, jobs, self._tell, warm_up):
                if staged is None:
                    tiled.append(job)
                else:
                    self._finish(job, staged)
            for job in tiled:
                try:
                    staged = run_job(job, self.cluster, lambda share, step: self._tell(step, share))
                except Cancelled:
                    raise
                except Exception as error:
                    staged = error
                assert staged is not None
                self._finish(job, staged)

    def update(self, cases: list[Case]) -> None:
        """Run the cases whose outputs do not show their correction, and take the others from their records."""
        self.total, due = len(cases), []
        for case in cases:
            record = self.checkpoint.record(case.title)
            correction = stamp(Job(case, self.recipe, self.checkpoint, record).correction)
            states = (self.checkpoint.state(record, name) for name in record.current)
            if case.fault or not record.current:
                self._fail(case, InputError(case.fault or "Its record is lost; run the batch again."))
            elif correction != record.correction or (correction and "earlier" in states):
                due.append(case)
            else:
                self._settle(case, "kept", record)
        self.run(due)

    def write_report(self, outcomes: list[Outcome], record: Record) -> None:
        stage = self.checkpoint.new_stage()
        report.write(outcomes, stage, cells=self.recipe.kind == "cells")
        self.commit(_REPORT, Staged(stage, record))

    def _tell(self, step: str = "", share: float = 0) -> None:
        done = len(self.outcomes)
        self.progress((done + share) / self.total, f"{done} of {self.total} cases{f'. {step}' if step else ''}")

    def _plan(self, case: Case) -> Job | None:
        """Return the job for a case, or settle the case here if it is up to date or cannot be run."""
        self._tell("Looking for changes")
        record = self.checkpoint.record(case.title)
        try:
            job = self._job(case)
            if self._same_inputs(job, record) and (record.times or record.current):
                states = {name: self.checkpoint.state(record, name) for name in record.current}
                protected = () if self.overwrite else tuple(name for name in states if states[name] == "foreign")
                outlines = (name for name in job.results() if name in protected and not name.endswith(DERIVED_SUFFIXES))
                edited = {name: stamp(self.checkpoint.out / name) for name in outlines}
                now = record.replace(location=job.record.location, image=job.record.image, edited=edited)
                if edited == record.edited and all(states[name] == "current" or name in protected for name in states):
                    if now != record:
                        self.checkpoint.store(case.title, now)
                    self._settle(case, "kept", now)
                    return None
                if edited:
                    return replace(job, record=now, protected=protected)
            self.require_writable(case.title, job.outputs())
        except (InputError, OSError) as error:
            self._fail(case, error)
            return None
        return job

    def _job(self, case: Case) -> Job:
        if case.fault:
            raise InputError(case.fault)
        for role, path in case.files.items():
            if not path.exists():
                raise InputError(f"The {role} file {path} does not exist; a manifest's paths start from its folder.")
        recipe = self.recipe
        if case.settings:
            own = read_settings(case.settings)
            changes = {name: getattr(own, name) for name in own.model_fields_set}
            recipe = replace(recipe, settings=recipe.settings.replace(**changes))
        stamps = {role: self.stamp(path) for role, path in case.files.items() if role != "settings"}
        job = Job(case, recipe, self.checkpoint, Record())
        if correction := stamp(job.correction):
            stamps["correction"] = correction
        described = vars(recipe) | {
            "settings": recipe.settings.model_dump(mode="json", exclude_defaults=True),
            "content": "labels" if recipe.content == "objects" else recipe.content,
            "reading": _READING | recipe.reading,
            "classifier": recipe.classifier and self.stamp(Path(recipe.classifier)),
            "calibration": recipe.calibration and recipe.calibration.model_dump(),
        }
        described = {name: value for name, value in described.items() if value or name not in _ONLY_IF_SET}
        key = json.dumps([described, stamps, case.series], sort_keys=True)
        digest, location = hashlib.sha256(key.encode()).hexdigest(), self.checkpoint.locate(case.image)
        record = Record(key=digest, content=recipe.content, location=location, image=stamps["image"])
        return replace(job, record=record.replace(correction=correction))

    def _same_inputs(self, job: Job, record: Record) -> bool:
        alike = record.key == job.record.key and record.content in (None, job.record.content)
        return alike and self._same_sources(job.case, record)

    def _same_sources(self, case: Case, record: Record) -> bool:
        return all(self.stamp(case.image.parent / name) == value for name, value in record.sources.items())

    def require_same_study(self, cases: list[Case], location: Location | None) -> None:
        """Refuse to replace the result of another image, or to drop the rows of another study from the table."""
        checkpoint, cure = self.checkpoint, "choose another output folder, or pass --overwrite"
        known = []
        for case in cases:
            self.progress(0, "Looking for changes")
            record = checkpoint.record(case.title)
            if record.times or any((checkpoint.out / name).exists() for name in record.current):
                with suppress(InputError, OSError):
                    known.append((self._job(case), record))
        # Version 1 does not say which image a result is of. One unchanged case shows that the study is the same.
        resumed = any(record.location is None and self._same_inputs(job, record) for job, record in known)
        for job, record in known:
            case = job.case
            if record.location is None:
                other = "" if resumed else "another image, or other settings"
            else:
                moved = record.image == job.record.image and self._same_sources(case, record)
                other = (
                    "" if moved or record.location.matches(checkpoint.locate(case.image)) else record.location.absolute
                )
            if other:
                raise InputError(
                    f"The result {case.name} in {checkpoint.out} is of {other}, and that of {case.image} would "
                    f"replace it; {cure}."
                )
        earlier = checkpoint.record(_REPORT)
        if not (checkpoint.out / report.TABLE).exists():
            return
        if earlier.cases is None:
            dropped = not any(checkpoint.record(case.title).key for case in cases)
        else:
            same = earlier.location.matches(location) if earlier.location and location else earlier.location is location
            dropped = not same and not set(earlier.cases) <= {case.name for case in cases}
        if dropped:
            study = earlier.location.absolute if earlier.location else "another study"
            raise InputError(f"The table in {checkpoint.out} is of {study}, whose rows would be lost; {cure}.")

    def require_writable(self, title: str, names: list[str]) -> None:
        for name in names:
            if (self.checkpoint.out / name).resolve() in self.protected:
                raise InputError(f"{self.checkpoint.out / name} is an input; choose another output folder.")
        if not self.overwrite:
            self.checkpoint.require_own(title, names)

    def commit(self, title: str, staged: Staged) -> None:
        self.require_writable(title, list(self.checkpoint.staged(staged.stage)))
        self.checkpoint.commit(title, staged.stage, staged.record)

    def _finish(self, job: Job, staged: Staged | Exception) -> None:
        if isinstance(staged, Exception):
            return self._fail(job.case, staged)
        try:
            self.commit(job.case.title, staged)
        except (InputError, OSError) as error:
            return self._fail(job.case, error)
        return self._settle(job.case, "edited" if job.record.edited else "done", self.checkpoint.record(job.case.title))

    def _settle(self, case: Case, status: report.Status, record: Record) -> None:
        if record.times:
            self.waiting += [replace(case, time=time) for time in range(record.times)]
            self.total += record.times - 1
        else:
            files = tuple(sorted(record.current, key=_report_last))
            table = record.table.model_dump() if record.table else None
            self._end(Outcome(case, status, record.summary, tuple(record.notes), files, table, bool(record.correction)))

    def _fail(self, case: Case, error: Exception) -> None:
        if isinstance(error, MemoryError):
            message = "It ran out of memory; use fewer workers."
        else:
            message = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
        self._end(Outcome(case, "failed", " ".join(message.split())))

    def _end(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.ended(outcome)
        self._tell()


def _report_last(name: str) -> tuple[bool, str]:
    return name.startswith("reports/"), name
