import doctest
import importlib
import re
import shlex
import textwrap
from pathlib import Path

import pytest

import napari_kconvex as kc
from napari_kconvex.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = Path(kc.__file__).parent


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in python_blocks(page):
        exec(compile(textwrap.dedent(block), str(page), "exec"), names)


def test_the_commands_that_follow_the_demo_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "command.md").read_text(encoding="utf-8").replace("\\\n", "")
    commands = [line for line in re.findall(r"^    kconvex (.*)$", text, re.MULTILINE) if "demo" in line]
    assert len(commands) >= 3
    for command in commands:
        assert main(shlex.split(command)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "path", [path for path in sorted(SOURCE.rglob("*.py")) if b">>> " in path.read_bytes()], ids=lambda path: path.stem
)
def test_the_examples_in_docstrings_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


def test_the_python_reference_names_everything_public():
    reference = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in kc.__all__ if f"`{name}" not in reference or not getattr(kc, name)] == []


@pytest.mark.parametrize(
    "path",
    [
        "io.arrays.write_array",
        "io.images.list_series",
        "io.meshes.write_meshes",
        "io.results.check_result_path",
        "io.seeds.read_seeds",
        "results.scores.partition_scores",
        "workflows.batch.cases.find_cases",
        "workflows.batch.study.run_batch",
        "workflows.cells.calibrate",
        "workflows.cluster.Cluster",
        "workflows.phantom.ct_phantom",
        "workflows.tiles.segment_tiled",
    ],
)
def test_an_inner_path_that_programs_use_is_the_home_of_its_name(path):
    module, name = path.rsplit(".", 1)
    assert getattr(kc, name).__module__ == f"napari_kconvex.{module}"
