import re
import runpy
from pathlib import Path

import pytest
from small_cases import kconvex, refusal, two_discs

import napari_kconvex as kc
from napari_kconvex.io.settings import read_settings
from napari_kconvex.settings_fields import fields

CHOSEN = kc.Settings(theta=30, prior="star", exact=True, parts={3: {"theta": 10.5, "own_intensity": True}})


def printed(options, here, capsys):
    assert kconvex(f"settings {options}") == 0
    (here / "printed.toml").write_text(capsys.readouterr().out)
    return read_settings(here / "printed.toml")


def test_every_setting_has_an_option():
    assert {field.name for field in fields(kc.Settings)} == set(kc.Settings.model_fields) - {"parts"}


def test_options_become_a_file_that_gives_the_same_settings(here, capsys):
    options = "--theta 30 --prior Star --exact --part 3:theta=10.5 --part 3:own-intensity=true"
    assert printed(options, here, capsys) == CHOSEN


def test_the_template_holds_the_defaults_and_is_valid_with_every_line_in_use(here, capsys):
    assert kconvex("settings --out a.toml") == 0
    path = here / "a.toml"
    assert read_settings(path) == kc.Settings()
    path.write_text(re.sub(r"^# (?=\w+ = |\[parts)", "", path.read_text(), flags=re.MULTILINE))
    assert read_settings(path).model_fields_set == set(kc.Settings.model_fields)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1.toml", 'version = 1\ntheta = 30\nprior = "star"\nexact = true\n[parts.3]\ntheta = 10.5'),
        ("typed.toml", '\ufeffTheta=30\r\n\r\nPRIOR = "Star "\r\nexact = "yes"\r\nparts.3 = {theta="10.5"}'),
        ("a.JSON", '{"theta": 30, "prior": "star", "exact": true, "parts": {"3": {"theta": 10.5}}}'),
    ],
)
def test_files_as_people_save_them_give_the_same_settings(here, name, text):
    (here / name).write_bytes(text.encode())
    assert read_settings(name) == CHOSEN.replace(parts={3: {"theta": 10.5}})


def test_options_override_the_file_and_keep_the_rest(here, capsys):
    (here / "a.toml").write_text("theta = 30\nexact = true\nsmoothness = 2\n[parts.3]\ntheta = 10")
    expected = kc.Settings(theta=50, smoothness=2, parts={3: {"theta": 10, "prior": "star"}})
    assert printed("--settings a.toml --theta 50 --no-exact --part 3:prior=star", here, capsys) == expected


def test_a_result_gives_the_settings_that_made_it(here, capsys):
    kc.segment(*two_discs()[:2], settings=kc.Settings(theta=33)).save("a.seg.nrrd")
    assert printed("--settings a.seg.nrrd", here, capsys) == kc.Settings(theta=33)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "thetta = 3", "thetta"),
        ("a.toml", "theta = 3,5", "line 1"),
        ("a.toml", "theta = 3\nTheta = 4", "twice"),
        ("a.toml", "prior = star", "put words in quotes"),
        ("a.toml", "theta = true", "theta"),
        ("a.toml", "self = 1", "self"),
        ("a.toml", "version = 2", "version 2"),
        ("a.json", '{"theta": 3, "theta": 4}', "twice"),
        ("a.json", "[1]", "no settings"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(here, capsys, name, text, cause):
    (here / name).write_text(text)
    assert cause in refusal(f"settings --settings {name}", capsys)


@pytest.mark.parametrize("part", ["3", "x:theta=1", "3:theta=1,5", "3:colour=red", "3:field=1"])
def test_a_bad_part_option_is_refused(capsys, part):
    assert "part" in refusal(f"settings --part {part}", capsys)


def test_the_reference_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs/figures/settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/figures/settings_page.py"


def test_a_settings_file_is_found_in_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "mine.toml").write_text("theta = 30")
    assert read_settings("~/mine.toml") == kc.Settings(theta=30)
