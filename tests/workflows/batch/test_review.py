import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from wells import write_study

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.workflows.batch import checkpoint

RECIPE = kc.Recipe(nuclei="DAPI", filters={"area_um2": (100, None)})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    kc.run_batch(kc.find_cases(write_study(folder / "wells")), folder / "out", RECIPE)
    return folder


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """A copy in another place."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "moved"))


def counts():
    return pd.read_csv("out/table.csv").groupby("case").size().to_dict()


def run(recipe=RECIPE, **options):
    outcomes = kc.run_batch(kc.find_cases(Path("wells/wells.csv")), Path("out"), recipe, **options)
    return [outcome.status for outcome in outcomes]


def without_first_cell(review, name):
    case = next(case for case in review.cases if case.name == name)
    session = review.open(case)
    session.remove(session.result.ids[0])
    return case, session


def test_the_outlier_is_flagged_and_comes_first_until_it_is_corrected(study):
    assert counts() == {"a": 5, "b": 5, "c": 2, "d": 5}
    assert "Check: the number of cells is 2, against 5" in Path("out/index.html").read_text()
    review = kc.Review("out")
    assert review.cases[0].name == "c"
    review.keep(*without_first_cell(review, "c"))
    table = pd.read_csv("out/table.csv")
    assert table[table.case == "c"].dose.tolist() == ["high"] and table.nucleus_area_um2.notna().all()
    assert len(kc.load("out/results/c.seg.nrrd").ids) == 1
    assert kc.Review("out").cases[-1].name == "c" and run() == ["kept"] * 4


@pytest.mark.parametrize("resume", [run, lambda: kc.Review("out")], ids=["batch", "review"])
def test_a_correction_survives_a_kill_between_its_record_and_its_files(study, monkeypatch, resume):
    def killed(self, title, record, store=checkpoint.Checkpoint.store):
        store(self, title, record)
        raise KeyboardInterrupt

    review = kc.Review("out")
    case, session = without_first_cell(review, "a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "store", killed)
        review.keep(case, session)
    assert counts()["a"] == 5
    resume()
    assert counts()["a"] == len(kc.load("out/results/a.seg.nrrd").ids) == 4


def test_a_correction_outlasts_another_recipe_and_follows_its_filters(study):
    review = kc.Review("out")
    review.keep(*without_first_cell(review, "a"))
    assert run(replace(RECIPE, filters={}), overwrite=True) == ["done"] * 4
    assert counts() == {"a": 5, "b": 6, "c": 3, "d": 6}


def test_what_another_program_changed_is_reviewed_and_kept(study):
    edited = kc.load("out/results/b.seg.nrrd")
    replace(edited, parts=edited.parts[1:]).save("out/results/b.seg.nrrd", overwrite=True)
    review = kc.Review("out")
    review.keep(*without_first_cell(review, "b"))
    assert counts()["b"] == 3 and run() == ["kept"] * 4


def test_a_stopped_run_is_not_reviewed_until_it_has_finished(study):
    def cancel(outcome):
        raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        run(ended=cancel)
    with pytest.raises(kc.InputError, match="has not finished"):
        kc.Review("out")
    run()
    assert len(kc.Review("out").cases) == 4


def test_a_recipe_and_options_give_the_same_study(study):
    RECIPE.save("recipe.json")
    for options in ("--recipe recipe.json", "--nuclei DAPI --keep area_um2=100:"):
        assert main(f"batch wells/wells.csv --out out --workers 0 {options}".split()) == 0
        assert run() == ["kept"] * 4


def test_a_recipe_of_version_1_opens_and_converts_its_diameter(tmp_path):
    recipe = kc.load_recipe(Path(__file__).with_name("recipe-1.json"))
    assert recipe.filters == {"area_um2": (300, None), "touches_border": (0, 0)} and recipe.channels == ("GFP",)
    assert recipe.settings_for(kc.Scan(None, kc.Geometry((1, 1), "nm"))).diameter == pytest.approx(24100)
    with pytest.raises(kc.InputError, match="measured in pixel"):
        recipe.settings_for(kc.Scan(None, kc.Geometry((1, 1))))
    recipe.save(tmp_path / "again.json")
    assert kc.load_recipe(tmp_path / "again.json") == recipe


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "upgrade"),
        ({"format": "other"}, "not a recipe"),
        ({"filter": {}}, "filter: Extra"),
        ({"filters": {"area_um2": 3}}, "least and greatest"),
        ({"settings": {"thetta": 3}}, "no setting called 'thetta'"),
        ({"classifier": "gone.npz"}, "keep the two files together"),
        ({"calibration": {"diameter": -1}}, "calibration.diameter"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(tmp_path, change, cause):
    (tmp_path / "r.json").write_text(json.dumps({"format": "kconvex-recipe", "version": 1} | change))
    with pytest.raises(kc.InputError, match=cause):
        kc.load_recipe(tmp_path / "r.json")
