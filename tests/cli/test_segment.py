import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from small_cases import dice, kconvex, refusal, two_discs, write_case

import napari_kconvex as kc

SEGMENT = "segment a.tif --seeds a_seeds.tif"


def test_segment_writes_what_python_returns_with_a_table_and_a_picture(here, capsys):
    truth = write_case(here, "a")
    options = "--spacing 0.5 --units mm --name liver --theta 40 --part 2:theta=60"
    assert kconvex(f"{SEGMENT} --out a.seg.nrrd --table a.csv --preview a.png {options}") == 0
    image, seeds, _ = two_discs()
    settings = kc.Settings(theta=40, parts={2: {"theta": 60}})
    saved, direct = kc.load("a.seg.nrrd"), kc.segment(image, seeds, spacing=0.5, settings=settings)
    assert all((saved.mask(i) == direct.mask(i)).all() for i in (1, 2))
    assert dice(saved.union, truth) > 0.9
    assert (saved.settings, saved.units, saved.parts[0].object) == (settings, "mm", "liver")
    assert pd.read_csv("a.csv")["area_mm2"].sum() == saved.union.sum() / 4
    assert np.asarray(Image.open("a.png")).shape == (192, 256, 3)
    assert "2 parts" in capsys.readouterr().out


def test_settings_of_a_part_that_does_not_exist_are_named(here, capsys):
    write_case(here, "a")
    assert kconvex(f"{SEGMENT} --out out.tif --part 9:theta=10 --quiet") == 2
    assert "part 9, which has no seed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "shape", "most"), [("labels", (48, 64), 2), ("union", (48, 64), 1), ("parts", (2, 48, 64), 1)]
)
def test_content_chooses_what_a_label_image_holds(here, capsys, content, shape, most):
    write_case(here, "a")
    assert kconvex(f"{SEGMENT} --out out.tif --content {content} --quiet") == 0
    labels = tifffile.imread("out.tif")
    assert (labels.shape, labels.max()) == (shape, most)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out old.tif", "--overwrite"),
        ("--out a.tif --overwrite", "is an input"),
        ("--out a_seeds.tif --overwrite", "is an input"),
        ("--out b.tif --preview missing/b.png", "does not exist"),
        ("--out b.xyz", ".seg.nrrd"),
        ("--out b.dcm", "DICOM"),
        ("--out b.tif --preview b.bmp", ".png"),
        ("--out b.png --preview b.png", "both name"),
        ("--out b.tif --theta 100", "theta"),
        ("--out b.tif --spacing 1 2 3", "spacing"),
        ("--out b.tif --time 1", "--time"),
        ("--out b.tif --background none.tif", "none.tif"),
    ],
)
def test_bad_options_are_refused_before_the_solve_and_change_no_file(here, capsys, monkeypatch, options, cause):
    write_case(here, "a")
    (here / "old.tif").write_text("earlier work")
    before = {path: path.read_bytes() for path in here.iterdir()}
    monkeypatch.setattr("napari_kconvex.workflows.objects.segment", lambda *a, **k: pytest.fail("solved"))
    assert cause in refusal(f"{SEGMENT} {options}", capsys)
    assert {path: path.read_bytes() for path in here.iterdir()} == before


def test_overwrite_replaces_an_output(here):
    write_case(here, "a")
    (here / "old.tif").write_text("earlier work")
    assert kconvex(f"{SEGMENT} --out old.tif --overwrite") == 0
    assert tifffile.imread("old.tif").max() == 1


def test_a_time_series_needs_a_time_point(here, capsys):
    write_case(here, "a")
    image, _, truth = two_discs()
    tifffile.imwrite("a.tif", np.stack([0 * image, image]), imagej=True, metadata={"axes": "TYX"})
    assert "2 time points" in refusal(f"{SEGMENT} --out b.tif", capsys)
    assert kconvex(f"{SEGMENT} --out b.tif --time 1") == 0
    assert dice(tifffile.imread("b.tif") > 0, truth) > 0.9


def test_the_demo_repeats_itself_keeps_what_is_not_its_own_and_suggests_commands_that_work(here, capsys):
    assert kconvex("demo") == 0
    suggested = [line.split(maxsplit=1)[1] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    first = {path.name: path.read_bytes() for path in here.iterdir()}
    assert kconvex("demo") == 0
    assert {path.name: path.read_bytes() for path in here.iterdir()} == first

    assert kconvex(suggested[0]) == 0
    capsys.readouterr()
    assert kconvex(suggested[1], "--json") == 0
    assert json.loads(capsys.readouterr().out)["dice"] > 0.93

    (here / "kconvex-demo.seg.nrrd").write_text("corrected in Slicer")
    assert kconvex("demo") == 0
    assert (here / "kconvex-demo.seg.nrrd").read_text() == "corrected in Slicer"
    assert (here / "kconvex-demo-2.seg.nrrd").read_bytes() == first["kconvex-demo.seg.nrrd"]
