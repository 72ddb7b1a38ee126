"""Going through the results of a study, and bringing each correction into its table.

A correction is a session in the folder `corrections`, and is an input of its case from then on. It is written before
anything else, so whatever run comes next, after a kill or with another recipe, makes the case's outputs from it.
"""

from dataclasses import replace

from napari_kconvex.errors import InputError
from napari_kconvex.io.object_inputs import read_probability
from napari_kconvex.io.read_errors import PathLike, as_path
from napari_kconvex.io.results import DERIVED_SUFFIXES
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.batch import report
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.checkpoint import Checkpoint, Record, stamp
from napari_kconvex.workflows.batch.edits import edited_result
from napari_kconvex.workflows.batch.flags import Doubt
from napari_kconvex.workflows.batch.job import Job, appearance_of, read_case
from napari_kconvex.workflows.batch.plan import read_plan
from napari_kconvex.workflows.batch.recipe import NATIVE
from napari_kconvex.workflows.batch.study import update_batch
from napari_kconvex.workflows.session.session import Session


class Review:
    """The finished study of cells in the folder `out`.

    Attributes
    ----------
    cases
        Those that have a result, the most doubtful first. Those that were corrected already come last.
    doubts
        By a case's title, what stands out about it.
    table
        The combined table, as it stands.
    """

    def __init__(self, out: PathLike) -> None:
        self.out = as_path(out).absolute()
        self.recipe = read_plan(self.out)[0]
        if self.recipe.kind != "cells":
            raise InputError(f"{self.out} is a study of objects; go through it with Cases in Segment object.")
        self._checkpoint = Checkpoint(self.out)
        self._opened: dict[str, dict[str, str]] = {}
        outcomes = self._update()
        self.doubts: dict[str, Doubt] = report.judged(outcomes, cells=True)
        done = [outcome for outcome in outcomes if outcome.status != "failed"]
        done.sort(key=lambda outcome: (outcome.corrected, self.doubts[outcome.case.title].rank))
        self.cases = [outcome.case for outcome in done]
        if not self.cases:
            raise InputError(f"No case in {self.out} has a result; {report.STATUS} says why.")

    def open(self, case: Case, scan: Scan | None = None) -> Session:
        """Return a session on a case as it stands. `scan` is its image, if that has been read."""
        job, record = self._job(case), self._checkpoint.record(case.title)
        scan = read_case(job) if scan is None else scan
        results = [name for name in job.results() if not name.endswith(DERIVED_SUFFIXES)]
        edited = [name for name in results if self._checkpoint.state(record, name) == "foreign"]
        self._opened[case.title] = {name: stamp(self.out / name) for name in edited}
        if job.correction.exists() and not edited:
            state = Session.open(job.correction, scan).state
        else:
            names = edited or [name for name in results if name.endswith(NATIVE)]
            if not names:
                raise InputError(f"Review needs the results as {NATIVE}; run the batch again with that format too.")
            result = edited_result([self.out / name for name in names], scan, "cells", self.recipe.content)
            state = Session.resume(result).state
            if not case.seeds:
                state = state.with_object(replace(state.current, found=state.current.prompts.strokes))
        probability = read_probability(case.probability, scan, case.time) if case.probability else None
        state = replace(state, filters=state.filters or self.recipe.filters)
        return Session.from_state(state, scan, **appearance_of(self.recipe, probability))

    def store(self, case: Case, session: Session) -> None:
        """Write the work on a case, which is quick. The next `keep`, review or run brings it into the table."""
        session, job = session.copy(), self._job(case)
        session.solve()
        if session.filters == self.recipe.filters:
            session.filter(None)  # so that it follows when the recipe's filters change
        job.correction.parent.mkdir(exist_ok=True)
        session.save(job.correction, overwrite=True)
        if adopted := self._opened.pop(case.title, None):  # what another program changed is in the session now
            record = self._checkpoint.record(case.title)
            self._checkpoint.store(case.title, record.replace(earlier=record.earlier | adopted))

    def keep(self, case: Case, session: Session) -> None:
        """Store the work on a case, and bring its outputs, the table and the contact sheet up to date."""
        self.store(case, session)
        outcome = next(each for each in self._update() if each.case.title == case.title)
        if outcome.status == "failed":
            raise InputError(f"The correction is saved, but is not in the table. {outcome.message}")

    def _job(self, case: Case) -> Job:
        return Job(case, self.recipe, self._checkpoint, Record())

    def _update(self) -> list[report.Outcome]:
        self.recipe, cases = read_plan(self.out)
        outcomes = update_batch(cases, self.out, self.recipe)
        self.table = report.combined(outcomes)
        return outcomes
