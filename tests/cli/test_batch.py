import json
import math
import os
import shutil
import socket
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import imageio.v3 as imageio
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from distributed import LocalCluster
from file_samples import turned, write_series
from small_cases import dice, kconvex, refusal, two_discs, write_case

import napari_kconvex as kc
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.workflows.batch.checkpoint import Checkpoint
from napari_kconvex.workflows.phantom import cell_phantom

BATCH = "batch cases.csv --out out --workers 0"


@pytest.fixture
def truths(here):
    """A study of three cases."""
    rows = [f"{name}.tif,{name}_seeds.tif,{group}" for name, group in zip("abc", ("007", "=1+1", "x"), strict=True)]
    Path("cases.csv").write_text("\n".join(["image,seeds,group", *rows]))
    return {name: write_case(here, name, shift) for shift, name in enumerate("abc")}


@pytest.fixture
def redone(capsys):
    def run(line=BATCH, status=0):
        """Run a batch and return the cases that it solved."""
        capsys.readouterr()
        assert kconvex(line) == status
        return sorted(row.partition(":")[0] for row in capsys.readouterr().out.splitlines()[:-1])

    return run


@pytest.fixture
def cluster():
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster:
        yield cluster


def visible(folder):
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if path.parts[0] != ".kconvex"}


def status(folder="out"):
    return pd.read_csv(f"{folder}/status.csv", dtype=str, keep_default_na=False).set_index("case")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [unquote(value) for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_batch_gives_each_case_the_result_of_a_single_run(truths, redone):
    assert redone() == ["a", "b", "c"]
    table = pd.read_csv("out/table.csv", dtype={"group": str})
    for shift, name in enumerate(truths):
        saved = kc.load(f"out/results/{name}.seg.nrrd")
        assert (saved.labels == kc.segment(*two_discs(shift)[:2]).labels).all()
        assert table[table["case"] == name]["pixels"].sum() == saved.union.sum()
    assert table["group"].tolist() == ["007", "'=1+1", "x"]
    links = Page("out/index.html").links
    assert {file for name in truths for file in (f"previews/{name}.jpg", f"reports/{name}.html")} <= set(links)
    assert all(Path("out", link).is_file() for link in links)


def test_results_by_part_are_a_recipe_of_their_own(truths, redone):
    redone()
    assert redone(f"{BATCH} --content labels") == ["a", "b", "c"]
    assert pd.read_csv("out/table.csv")["id"].tolist() == [1, 2] * 3


def test_bad_cases_fail_alone_and_are_tried_again(truths, redone, here):
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:500])
    with Path("cases.csv").open("a") as manifest:
        manifest.write("\n<script>.tif,a_seeds.tif\n,a_seeds.tif\nb_seeds.tif,")
    assert redone(status=1) == ["b", "c"]
    assert status()["status"].tolist() == ["failed", "done", "done", "failed", "failed", "failed"]
    for message, cause in zip(status()["message"][3:], ("does not exist", "Line 6", "no seeds"), strict=True):
        assert cause in message
    page = Page("out/index.html")
    assert "script" not in page.tags
    assert "<script>.tif" in page.text
    write_case(here, "a")
    assert redone(status=1) == ["a"]


def test_an_unforeseen_error_in_one_case_does_not_stop_the_rest(truths, redone, monkeypatch):
    from napari_kconvex.workflows.batch import job

    def segment(scan, *args, **options):
        return 1 / 0 if scan.sources[0].name == "a.tif" else kc.segment(scan, *args, **options)

    monkeypatch.setattr(job, "segment", segment)
    assert redone(status=1) == ["b", "c"]
    assert "ZeroDivisionError" in status().loc["a", "message"]


def test_only_what_is_missing_or_changed_is_redone(truths, redone, here):
    redone()
    first = visible("out")
    assert redone() == []
    Path("out/results/b.seg.nrrd").unlink()
    os.utime("a.tif", (0, 0))
    assert redone() == ["b"]
    assert visible("out") == first

    before = Path("c.tif").stat()
    tifffile.imwrite("c.tif", two_discs(1)[0])
    os.utime("c.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == ["c"]
    tifffile.imwrite("a_seeds.tif", two_discs(1)[1])
    assert redone() == ["a"]
    assert redone(f"{BATCH} --theta 50") == ["a", "b", "c"]
    assert kc.load("out/results/a.seg.nrrd").settings.theta == 50


def test_a_study_that_was_moved_is_not_redone(truths, redone, here, tmp_path_factory, monkeypatch):
    redone()
    monkeypatch.chdir(shutil.copytree(here, tmp_path_factory.mktemp("moved") / "study", copy_function=shutil.copy))
    assert redone() == []


def test_the_data_file_beside_a_header_counts_as_input(truths, redone):
    import SimpleITK

    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(two_discs()[0]), "a.mhd")
    Path("cases.csv").write_text("image,seeds\na.mhd,a_seeds.tif")
    assert (redone(), redone()) == (["a"], [])
    Path("a.raw").write_bytes(two_discs(1)[0].tobytes())
    assert redone() == ["a"]


@pytest.mark.parametrize("moves", range(12))
def test_a_run_killed_between_any_two_renames_resumes_to_the_same_files(truths, redone, monkeypatch, moves):
    Path("cases.csv").write_text("image,seeds\na.tif,a_seeds.tif")
    redone()
    rename, allowed = Path.replace, iter(range(moves))

    def mortal(path, target):
        if "staging" not in Path(target).parts and next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", mortal)
        assert kconvex(f"{BATCH} --smoothness 3") == (130 if moves < 10 else 0)
    assert redone(f"{BATCH} --smoothness 3") == (["a"] if moves < 5 else [])
    redone("batch cases.csv --out whole --smoothness 3")
    assert visible("out") == visible("whole")


def test_an_edited_result_is_replaced_only_on_request(truths, redone):
    redone()
    Path("out/results/a.seg.nrrd").write_text("corrected in Slicer")
    assert redone(status=1) == []
    assert "edited and is kept, but cannot be measured" in status().loc["a", "message"]
    assert redone(f"{BATCH} --theta 50", status=1) == ["b", "c"]
    assert Path("out/results/a.seg.nrrd").read_text() == "corrected in Slicer"
    assert redone(f"{BATCH} --theta 50 --overwrite") == ["a"]


def rows(case):
    return pd.read_csv("out/table.csv").query("case == @case")


@pytest.mark.parametrize("edited", ["seg.nrrd", "tif"])
def test_a_corrected_result_is_measured_as_it_now_is(here, redone, edited):
    image = cell_phantom(0, 4, (160, 160)).scan.data
    tifffile.imwrite("well.tif", image)
    line, path = "batch well.tif --out out --format seg.nrrd --format tif", Path(f"out/results/well.{edited}")
    redone(line)
    first, original, result = visible("out"), path.read_bytes(), kc.load(path)
    fewer = replace(result, parts=result.parts[1:])
    if edited == "tif":
        tifffile.imwrite(path, fewer.labels)
    else:
        fewer.save(path, overwrite=True)
    corrected = path.read_bytes()

    assert redone(line) == ["well"]
    assert rows("well")["id"].tolist() == list(fewer.ids)
    assert rows("well")["sum"].tolist() == [image[part.box][part.patch].sum() for part in fewer.parts]
    assert status().loc["well", "message"].startswith(f"{len(fewer.parts)} cells")
    assert all(kc.load(other).ids == fewer.ids for other in Path("out/results").iterdir())
    assert Path("out/previews/well.jpg").read_bytes() != first[Path("previews/well.jpg")]
    assert (redone(line), len(rows("well")), path.read_bytes()) == ([], len(fewer.parts), corrected)
    path.write_bytes(original)
    assert (redone(line), visible("out")) == (["well"], first)


def test_a_corrected_result_that_its_editor_cropped_is_measured_in_place(here, redone):
    image, seeds, _ = two_discs()
    nibabel.save(nibabel.Nifti1Image(np.stack([image] * 3).T, np.diag([2, 2, 2, 1])), "a.nii")
    nibabel.save(nibabel.Nifti1Image(np.stack([seeds] * 3).T, np.diag([2, 2, 2, 1])), "a_seeds.nii")
    redone("batch . --out out --format nii")
    nibabel.save(nibabel.load("out/results/a.nii", mmap=False).slicer[20:26, 22:27], "cropped.nii")
    Path("cropped.nii").replace("out/results/a.nii")
    redone("batch . --out out --format nii")
    assert rows("a")["sum"].tolist() == [3 * image[22:27, 20:26].sum()]


def test_edits_that_contradict_each_other_are_not_chosen_between(truths, redone):
    line = f"{BATCH} --format tif --format png"
    redone(line)
    for ending, label in (("tif", 1), ("png", 2)):
        imageio.imwrite(f"out/results/a.{ending}", truths["a"] * np.uint8(label))
    redone(line, status=1)
    assert "now differ" in status().loc["a", "message"]


@pytest.mark.parametrize(("second", "cause"), [("A1", "would replace it"), ("B1", "rows would be lost")])
def test_another_study_does_not_replace_the_one_in_the_folder(here, redone, capsys, second, cause):
    for shift, (day, name) in enumerate([("day1", "A1"), ("day2", second)]):
        Path(day).mkdir()
        write_case(here / day, name, shift)
    redone("batch day1 --out out")
    first = visible("out")
    assert cause in refusal("batch day2 --out out", capsys)
    assert visible("out") == first
    assert redone("batch day2 --out out --overwrite") == [second]


def test_a_study_stays_the_same_when_it_is_renamed_and_then_changed(here, redone):
    Path("day1").mkdir()
    for shift, name in enumerate("abc"):
        write_case(here / "day1", name, shift)
    redone("batch day1 --out out --workers 0")
    Path("day1").rename("monday")
    assert redone("batch monday --out out") == []
    write_case(here / "monday", "a", 3)
    for name in ("c.tif", "c_seeds.tif"):
        Path("monday", name).unlink()
    assert redone("batch monday --out out") == ["a"]
    assert status().index.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "damage", [[], None, 1, {}, {"version": "x"}, {"current": []}, {"table": None}, {"table": {"data": [[1]]}}]
)
def test_a_damaged_record_fails_its_case_alone_and_replaces_nothing(truths, redone, damage):
    redone()
    record = Path("out/.kconvex/records/a.json")
    whole = json.loads(record.read_text())
    record.write_text(json.dumps(whole | damage if damage and isinstance(damage, dict) else damage))
    assert redone(status=1) == []
    assert status()["status"].tolist() == ["failed", "done", "done"]
    assert redone(f"{BATCH} --overwrite") == ["a"]


def test_files_of_others_and_inputs_are_not_replaced(truths, capsys):
    Path("out").mkdir()
    Path("out/table.csv").write_text("mine")
    assert "--overwrite" in refusal(BATCH, capsys)
    assert visible("out") == {Path("table.csv"): b"mine"}
    Path("cases.csv").rename("table.csv")
    assert "is an input" in refusal("batch table.csv --out . --overwrite", capsys)


def test_two_batches_cannot_share_a_folder(truths, capsys, here):
    with Checkpoint(here / "out").locked():
        assert "Another batch" in refusal(BATCH, capsys)


@pytest.fixture
def version_1(here):
    """Two cases, and the folder that version 1 wrote for them."""
    shutil.unpack_archive(Path(__file__).with_name("batch-1.zip"), here)
    return "batch . --out out --workers 0"


def test_a_folder_of_version_1_is_resumed(version_1, redone, here):
    before = rows("a")
    write_case(here, "b", 2)
    assert redone(version_1) == ["b"]
    assert rows("a")["pixels"].tolist() == before["pixels"].tolist() == [400, 383]
    assert redone(f"{version_1} --theta 50") == ["a", "b"]


@pytest.mark.parametrize("name", ["a", "z"])
def test_a_folder_of_version_1_is_not_replaced_by_another_study(version_1, here, capsys, name):
    Path("day2").mkdir()
    write_case(here / "day2", name, 2)
    assert "--overwrite" in refusal("batch day2 --out out", capsys)


def test_a_record_of_a_later_version_is_refused(version_1, capsys):
    Path("out/.kconvex/records/a.json").write_text('{"version": 3}')
    assert "later" in refusal(version_1, capsys)


def test_dicom_files_among_other_images_are_cases_like_them(here, redone):
    Path("mixed").mkdir()
    image = cell_phantom(0, 2, (96, 96)).scan.data
    tifffile.imwrite("mixed/well.tif", image)
    for number, slices in ((1, 1), (2, 3)):
        write_series(here / "mixed", np.stack([image] * slices).astype(np.int16), turned(), number=number)
    assert len(redone("batch mixed --out out --workers 0")) == 3
    assert sorted(math.prod(kc.load(path).shape) for path in Path("out/results").iterdir()) == [9216, 9216, 3 * 9216]


def test_a_case_can_have_settings_of_its_own(truths, redone):
    Path("cases.csv").write_text("image,seeds,settings\na.tif,a_seeds.tif,a.toml\nb.tif,b_seeds.tif,")
    Path("a.toml").write_text("theta = 70")
    redone(f"{BATCH} --theta 50 --smoothness 2")
    saved = [kc.load(f"out/results/{name}.seg.nrrd").settings for name in "ab"]
    assert saved == [kc.Settings(theta=70, smoothness=2), kc.Settings(theta=50, smoothness=2)]
    Path("a.toml").write_text("theta = 60")
    assert redone(f"{BATCH} --theta 50 --smoothness 2") == ["a"]


def test_each_time_point_is_a_case(truths, redone):
    movie = np.stack([two_discs(shift)[0] for shift in range(3)])
    tifffile.imwrite("movie.tif", movie, imagej=True, metadata={"axes": "TYX"})
    line = "batch movie.tif --seeds b_seeds.tif --out out --workers 0 --format tif"
    assert redone(line) == ["movie@t000", "movie@t001", "movie@t002"]
    assert pd.read_csv("out/table.csv")["time"].tolist() == [0, 1, 2]
    for time, truth in enumerate(truths.values()):
        found = tifffile.imread(f"out/results/movie@t00{time}.tif") > 0
        assert dice(found, truth) == max(dice(found, other) for other in truths.values())
    Path("out/previews/movie@t001.jpg").unlink()
    assert redone(line) == ["movie@t001"]


def test_a_folder_without_seeds_has_its_cells_found_and_can_hold_its_own_outputs(here, redone):
    for number in range(2):
        tifffile.imwrite(f"well {number}.tif", cell_phantom(number, 2, (128, 128)).scan.data)
    line = "batch . --out . --workers 0 --format .tif --format .seg.nrrd"
    assert redone(line) == ["well 0", "well 1"]
    assert kc.load("results/well 1.seg.nrrd").kind == "cells"
    assert set(pd.read_csv("table.csv")["case"]) == {"well 0", "well 1"}
    assert redone(line) == []


def test_the_tiles_of_a_large_lazy_image_are_shared_among_the_workers(here, redone, monkeypatch, capsys, cluster):
    image = cell_phantom(n_cells=6, shape=(130, 400)).scan.data
    zarr.create_array("slide.zarr", data=image, chunks=(64, 64))
    monkeypatch.setattr("napari_kconvex.workflows.tiles.LARGE_PIXELS", 1000)
    assert redone(f"batch slide.zarr --out out --tile 200 --scheduler {cluster.scheduler_address}") == ["slide"]
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) == 1 + 2
    assert instance_scores(kc.load("out/results/slide.seg.nrrd"), kc.segment_cells(image))["f1"] == 1
    assert "lies in the image" in refusal("batch slide.zarr --out slide.zarr/out", capsys)


def test_a_scheduler_gives_the_files_of_a_serial_run(truths, redone, cluster):
    redone(f"batch cases.csv --out shared --scheduler {cluster.scheduler_address}")
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) == 3
    redone()
    assert visible("shared") == visible("out")


def test_a_scheduler_that_does_not_answer_is_refused(truths, capsys, monkeypatch):
    monkeypatch.setattr("napari_kconvex.workflows.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        line = f"batch cases.csv --out out --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "No dask scheduler" in refusal(line, capsys)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("batch none.csv --out out", "does not exist"),
        ("batch cases.csv --out a.tif", "output folder"),
        ("batch cases.csv --out out --format xyz", ".seg.nrrd"),
        ("batch cases.csv --out out --workers -1", "workers"),
    ],
)
def test_a_bad_batch_is_refused(truths, capsys, line, cause):
    assert cause in refusal(line, capsys)
