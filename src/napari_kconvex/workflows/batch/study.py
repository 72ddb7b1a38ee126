"""Running the cases of a study, each only if its outputs are missing or out of date."""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_kconvex.errors import Cancelled, InputError
from napari_kconvex.io.settings import read_settings
from napari_kconvex.progress import Progress, silent
from napari_kconvex.workflows import cells, one_object
from napari_kconvex.workflows.batch import report
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.job import Job, Recipe, Staged, forget_images, run_job
from napari_kconvex.workflows.batch.ledger import Ledger, Record, stamp
from napari_kconvex.workflows.batch.report import Outcome
from napari_kconvex.workflows.cluster import Cluster

# No case has this title, since names do not start with a dot.
_REPORT = ".report"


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
    replaced only with `overwrite`; the cases' own files and `inputs` never are. `ended` hears of each outcome at once.
    """
    recipe = recipe or Recipe()
    recipe = replace(recipe, kind=recipe.kind or ("object" if any(case.seeds for case in cases) else "cells"))
    out = Path(out).absolute()
    protected = {path.resolve() for path in (*inputs, *(path for case in cases for path in case.files.values()))}
    for case in cases:
        if case.image.is_dir() and out.resolve().is_relative_to(case.image.resolve()):
            raise InputError(f"The output folder {out} lies in the image {case.image}; choose one outside it.")
    study = _Study(Ledger(out), recipe, cluster or Cluster(workers=0), overwrite, protected, progress, ended)
    with study.ledger.locked():
        study.require_writable(_REPORT, list(report.FILES))
        try:
            study.run(cases)
        finally:
            forget_images()
        order = {case.name: number for number, case in enumerate(cases)}
        outcomes = sorted(study.outcomes, key=lambda outcome: (order[outcome.case.name], outcome.case.time or 0))
        progress(1, "Writing the table")
        stage = study.ledger.new_stage()
        report.write(outcomes, stage)
        study.commit(_REPORT, Staged(stage, {}))
    return outcomes


class _Study:
    def __init__(
        self,
        ledger: Ledger,
        recipe: Recipe,
        cluster: Cluster,
        overwrite: bool,
        protected: set[Path],
        progress: Progress,
        ended: Callable[[Outcome], None],
    ) -> None:
        self.ledger, self.recipe, self.cluster = ledger, recipe, cluster
        self.overwrite, self.protected = overwrite, protected
        self.progress, self.ended = progress, ended
        self.stamp = cache(stamp)
        self.outcomes: list[Outcome] = []
        self.waiting: list[Case] = []
        self.total = 0

    def run(self, cases: list[Case]) -> None:
        """Run the cases, and then the time points of those that turn out to be series."""
        self.waiting, self.total = list(cases), len(cases)
        warm_up = cells.warm_up if self.recipe.kind == "cells" else one_object.warm_up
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

    def _tell(self, step: str = "", share: float = 0) -> None:
        done = len(self.outcomes)
        self.progress((done + share) / self.total, f"{done} of {self.total} cases{f'. {step}' if step else ''}")

    def _plan(self, case: Case) -> Job | None:
        """Return the job for a case, or settle the case here if it is up to date or cannot be run."""
        self._tell("Looking for changes")
        record = self.ledger.record(case.title)
        try:
            job = self._job(case)
            states = {self.ledger.state(record, name) for name in record.get("current", ())}
            unchanged = record.get("key") == job.key and all(
                self.stamp(case.image.parent / name) == value for name, value in record["sources"].items()
            )
            if unchanged and states <= ({"current"} if self.overwrite else {"current", "foreign"}):
                edited = ["An output was edited and is kept; the table is of the result as first written."]
                notes = [*record.get("notes", ()), *(edited if "foreign" in states else ())]
                self._settle(case, "kept", record | {"notes": notes})
                return None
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
        described = {**vars(recipe), "settings": recipe.settings.model_dump(mode="json", exclude_defaults=True)}
        key = json.dumps([described, stamps, case.series], sort_keys=True)
        return Job(case, recipe, self.ledger, hashlib.sha256(key.encode()).hexdigest())

    def require_writable(self, title: str, names: list[str]) -> None:
        for name in names:
            if (self.ledger.out / name).resolve() in self.protected:
                raise InputError(f"{self.ledger.out / name} is an input; choose another output folder.")
        if not self.overwrite:
            self.ledger.require_own(title, names)

    def commit(self, title: str, staged: Staged) -> None:
        self.require_writable(title, list(self.ledger.staged(staged.stage)))
        self.ledger.commit(title, staged.stage, staged.record)

    def _finish(self, job: Job, staged: Staged | Exception) -> None:
        if isinstance(staged, Exception):
            return self._fail(job.case, staged)
        try:
            self.commit(job.case.title, staged)
        except (InputError, OSError) as error:
            return self._fail(job.case, error)
        return self._settle(job.case, "done", self.ledger.record(job.case.title))

    def _settle(self, case: Case, status: report.Status, record: Record) -> None:
        if "times" in record:
            self.waiting += [replace(case, time=time) for time in range(record["times"])]
            self.total += record["times"] - 1
        else:
            files = tuple(sorted(record["current"]))
            self._end(Outcome(case, status, record["summary"], tuple(record["notes"]), files, record["table"]))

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
