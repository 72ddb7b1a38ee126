"""One case of a study, as a worker runs it: from its files to outputs in a staging folder."""

import os
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.classifiers import load_classifier
from napari_kconvex.io.images import read, time_point, time_points
from napari_kconvex.io.object_inputs import read_object_inputs
from napari_kconvex.io.previews import write_preview
from napari_kconvex.io.results import check_result_path, save, unit_of
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.preview import preview
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.results.summary import summary
from napari_kconvex.scan import Scan
from napari_kconvex.workflows import tiles
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.checkpoint import Checkpoint, Record, Table, stamp
from napari_kconvex.workflows.batch.edits import edited_result
from napari_kconvex.workflows.batch.recipe import Recipe
from napari_kconvex.workflows.cluster import Cluster
from napari_kconvex.workflows.inputs import as_scan
from napari_kconvex.workflows.objects import segment
from napari_kconvex.workflows.session.files import ENDING
from napari_kconvex.workflows.session.session import Session

CORRECTIONS = "corrections"
PREVIEW_SIZE = 1000
EDITED = "The result was edited; it is kept, and measured as it is now."
CORRECTED = "It was corrected in review."


@dataclass(frozen=True)
class Job:
    """The work on one case.

    Attributes
    ----------
    record
        Describes the recipe and the inputs. If it lists `edited` results, they are measured and nothing is solved.
    protected
        The outputs that the user has edited, which are not written.
    """

    case: Case
    recipe: Recipe
    checkpoint: Checkpoint
    record: Record
    protected: tuple[str, ...] = ()

    @property
    def correction(self) -> Path:
        """The session in which the case was corrected, if it exists. It takes the place of a solve."""
        return self.checkpoint.out / CORRECTIONS / f"{self.case.title}{ENDING}"

    def outputs(self) -> list[str]:
        """Return the names of the preview, the results and, but for cells, the report."""
        title = self.case.title
        return [f"previews/{title}.jpg", *self.results(), *[f"reports/{title}.html"] * (self.recipe.kind != "cells")]

    def results(self) -> list[str]:
        return [f"results/{self.case.title}{ending}" for ending in self.recipe.formats]


@dataclass(frozen=True)
class Staged:
    """Outputs that wait to be moved into place. For a time series there are none, and the record has `times`."""

    stage: Path
    record: Record


def run_job(job: Job, cluster: Cluster | None = None, progress: Progress = silent) -> Staged | None:
    """Run one case. Without `cluster`, return None for an image whose tiles should be shared among the workers."""
    case, recipe = job.case, job.recipe
    scan = _read(job)
    record = job.record.replace(sources=_other_sources(case, scan))
    if case.time is None and time_points(scan) > 1:
        return Staged(job.checkpoint.new_stage(), record.replace(times=time_points(scan)))
    scan = _at_time(scan, case)
    if record.edited:
        result = edited_result([job.checkpoint.out / name for name in record.edited], scan, recipe.kind, recipe.content)
        return _staged(job, job.checkpoint.new_stage(), record.replace(notes=[EDITED]), result, scan)
    in_tiles = recipe.kind == "cells" and tiles.is_large(scan) and not record.correction
    if in_tiles and cluster is None and not isinstance(scan.data, np.ndarray):
        return None

    stage = job.checkpoint.new_stage()
    for path in (stage / name for name in job.results()):
        path.parent.mkdir(exist_ok=True)
        try:
            check_result_path(path, scan, content=recipe.content)
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from None
    if record.correction:
        result = Session.open(job.correction, scan).result
        result = result if result.filters else result.filtered(recipe.filters)
        return _staged(job, stage, record.replace(notes=[CORRECTED]), result, scan)
    notes: list[str] = []
    options: dict[str, Any] = {"time": case.time, "units": recipe.seed_units, "note": notes.append}
    given = read_object_inputs(case.files, scan, **options)
    if recipe.kind == "cells":
        if unused := given.keys() & {"around", "within"}:
            raise InputError(f"`{min(unused)}` is for one object, not for cells; take that file out of the case.")
        seeds, background = given.get("seeds"), given.get("background")
        options = {"tile": recipe.tile, "nuclei": recipe.nuclei, "cluster": cluster, "reopen": partial(_reopen, job)}
        options |= appearance_of(job.recipe, given.get("probability"))
        result = tiles.segment_any_size(
            scan, seeds, background, recipe.settings_for(scan), progress=progress, **options
        )
        result = result.filtered(recipe.filters)
    elif not given.keys() & {"seeds", "around"}:
        raise InputError(
            f"{case.image.name} has no seeds; give it some, or a box or loop, or pass --cells to have cells found."
        )
    else:
        result = segment(scan, **given, settings=recipe.settings, name=recipe.name, progress=progress)
    return _staged(job, stage, record.replace(notes=[*notes, *result.notes]), result, scan)


def appearance_of(recipe: Recipe, probability: np.ndarray | None) -> dict[str, Any]:
    """Return the keywords that say what cells look like. A case's own map takes the place of the recipe's choices."""
    if probability is not None:
        return {"probability": probability}
    given = {"channels": recipe.channels, "classifier": recipe.classifier and load_classifier(recipe.classifier)}
    return {name: value for name, value in given.items() if value is not None}


def read_case(job: Job) -> Scan:
    """Return the image of a case, at its time point."""
    return _at_time(_read(job), job.case)


def _staged(job: Job, stage: Path, record: Record, result: Segmentation, scan: Scan) -> Staged:
    """Write the outputs of a result into `stage`, and add its measurements to the record."""
    picture = job.outputs()[0]
    for name in job.outputs():
        if name not in job.protected:
            (stage / name).parent.mkdir(exist_ok=True)
            if name == picture:
                write_preview(preview(result, scan, PREVIEW_SIZE), stage / name)
            else:
                save(result, stage / name, content=job.recipe.content)
    table = Table(**result.measure(by=unit_of(job.recipe.content)).to_dict("split", index=False))
    return Staged(stage, record.replace(table=table, summary=summary(result)))


def _read(job: Job, *, keep: bool = False) -> Scan:
    """Open the image. One that many jobs share, a time series or a tiled image, is opened once a worker."""
    options = job.case.reading(job.recipe.reading)
    if not keep and job.case.time is None:
        return read(job.case.image, **options)
    frozen = tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in options.items())
    return _shared(job.case.image, frozen, job.checkpoint.run)


@lru_cache(1)
def _shared(path: Path, options: tuple[tuple[str, Any], ...], run: str) -> Scan:
    """`run` keeps a long-lived worker from serving a later batch the pixels of a file that has changed since."""
    return read(path, **dict(options))


def forget_images() -> None:
    _shared.cache_clear()


def _at_time(scan: Scan, case: Case) -> Scan:
    return as_scan(time_point(scan, case.time or 0))


def _reopen(job: Job) -> Scan:
    return _at_time(_read(job, keep=True), job.case)


def _other_sources(case: Case, scan: Scan) -> dict[str, str]:
    """Stamp the files that were read but not named, such as the data beside a MetaImage header."""
    named = case.image.resolve()
    others = (path for path in scan.sources if not path.resolve().is_relative_to(named))
    return {os.path.relpath(path, case.image.parent): stamp(path) for path in others}
