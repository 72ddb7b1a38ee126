"""The cases and the recipe of the last run into a folder, by which its results are reviewed."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from napari_kconvex.errors import InputError
from napari_kconvex.io.json_files import Header, read_json, write_json
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.checkpoint import FOLDER, Checkpoint, Location
from napari_kconvex.workflows.batch.recipe import Recipe, RecipeFile

_LATEST = Header(format="kconvex-study", version=1)


class _Planned(BaseModel):
    """One case or time point. `fault` is why it failed, if it did."""

    name: str
    files: dict[str, Location]
    series: str | None
    time: int | None
    extras: dict[str, str]
    fault: str


class _Plan(Header):
    """`cases` is None while the run is under way, and so after one that was stopped."""

    recipe: RecipeFile
    cases: list[_Planned] | None


def write_plan(checkpoint: Checkpoint, recipe: Recipe, cases: list[Case] | None) -> None:
    """The classifier is copied, since its file may be moved, or taught again, before the review."""
    recipe = recipe.with_classifier_at(checkpoint.out / FOLDER / "classifier.npz", overwrite=True)
    planned = [
        _Planned(
            files={role: checkpoint.locate(path) for role, path in case.files.items()},
            **{name: getattr(case, name) for name in ("name", "series", "time", "extras", "fault")},
        )
        for case in cases or ()
    ]
    plan = _Plan(**dict(_LATEST), recipe=RecipeFile.of(recipe, checkpoint.out), cases=planned or None)
    write_json(plan.model_dump_json(), checkpoint.out / FOLDER / "study.json", overwrite=True, inputs=())


def read_plan(out: Path) -> tuple[Recipe, list[Case]]:
    path = out / FOLDER / "study.json"
    if not path.is_file():
        cure = "run its batch once more" if (out / FOLDER).is_dir() else "choose the output folder of a run"
        raise InputError(f"{out} holds no record of a study; {cure}.")
    plan = read_json(path, _Plan, _LATEST, "record of a study", "`kconvex batch`")
    if plan.cases is None:
        raise InputError(f"The run into {out} has not finished; run it again, which goes on where it stopped.")

    def found(location: Location) -> Path:
        near = Path(os.path.normpath(out.resolve() / location.relative))
        return near if near.exists() else Path(location.absolute)

    cases = []
    for each in plan.cases:
        files: dict[str, Any] = {role: found(location) for role, location in each.files.items()}
        cases.append(Case(**each.model_dump(exclude={"files"}), **files))
    return plan.recipe.recipe(out), cases
