"""Damaged files and failed writes end in one clear line, and lose nothing."""

import csv
import gzip
import struct
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import tifffile
from file_samples import itk_image, ragged, turned, write_series
from PIL import Image

import napari_kconvex as kc
from napari_kconvex.io.names import MESH_FORMATS
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.results import RESULT_SUFFIXES
from napari_kconvex.io.seeds import SEED_SUFFIXES, read_seeds
from napari_kconvex.io.tables import write_table
from napari_kconvex.scan import Scan

PIXELS = np.random.default_rng(0).integers(0, 255, (6, 40, 50), np.uint8)
WRITERS = {
    **dict.fromkeys(["a.nii", "a.nrrd", "a.mha"], lambda path: sitk.WriteImage(itk_image(PIXELS, turned()), str(path))),
    **dict.fromkeys(
        ["z.nii.gz", "z.nrrd", "z.mha"], lambda path: sitk.WriteImage(itk_image(PIXELS, turned()), str(path), True)
    ),
    **dict.fromkeys(["a.tif", "a.ome.tif"], lambda path: tifffile.imwrite(path, PIXELS)),
    **dict.fromkeys(["a.png", "a.jpg"], lambda path: Image.fromarray(PIXELS[0]).save(path)),
    "imagej.tif": lambda path: tifffile.imwrite(path, PIXELS, imagej=True),
    "pages.tif": lambda path: tifffile.imwrite(path, PIXELS, compression="zlib", metadata=None),
    "tiles.tif": lambda path: tifffile.imwrite(path, PIXELS[0], tile=(16, 16)),
    "a.seg.nrrd": lambda path: ragged((20, 40, 50)).save(path),
}


def assert_one_line(read, path, capfd, cause=None):
    with pytest.raises(kc.InputError, match=cause or None) as refusal:
        read(path)
    assert "\n" not in str(refusal.value) and path.name in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused(tmp_path, capfd, name):
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for share in (0, 0.001, 0.02, 0.3, 0.6, 0.85):
        path.write_bytes(whole[: int(share * len(whole))])
        assert_one_line(kc.load if name == "a.seg.nrrd" else kc.read, path, capfd)


def test_a_changed_byte_in_gzip_is_noticed(tmp_path, capfd):
    WRITERS["z.nii.gz"](path := tmp_path / "z.nii.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert_one_line(kc.read, path, capfd)


@pytest.mark.parametrize("suffix", [*SEED_SUFFIXES, ".seg.nrrd", ".docx"])
def test_a_missing_empty_or_foreign_file_is_refused(tmp_path, capfd, suffix):
    path, scan = tmp_path / f"a{suffix}", Scan(PIXELS, turned())
    for content, cause in ((None, "does not exist"), (b"", "empty"), (PIXELS.tobytes(), "")):
        if content is not None:
            path.write_bytes(content)
        for read in (kc.read, lambda path: read_seeds(path, scan)):
            assert_one_line(read, path, capfd, cause)
        assert_one_line(kc.load, path, capfd)


@pytest.mark.parametrize(
    "name", ["a.nii", "z.nii.gz", "z.nrrd", "a.mha", "a.seg.nrrd", "a.png", "tiles.tif", "imagej.tif"]
)
def test_a_header_that_claims_a_huge_size_is_refused(tmp_path, capfd, name):
    WRITERS[name](path := tmp_path / name)
    content = bytearray(gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes())
    if ".nii" in name:
        struct.pack_into("<3h", content, 42, 30000, 30000, 30000)
    elif name == "a.png":
        struct.pack_into(">2i", content, 16, 10**6, 10**6)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    content = content.replace(b"50 40 6", b"50000 40000 6000").replace(b"50 40 20", b"50000 40000 20000")
    path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    if name.endswith(".tif"):
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages[0].tags[tag].overwrite(10**6)
    assert_one_line(kc.load if name == "a.seg.nrrd" else kc.read, path, capfd)


@pytest.mark.parametrize("slices", [3, 6])
def test_a_missing_dicom_slice_is_named_by_its_neighbours(tmp_path, capfd, slices):
    folder = write_series(tmp_path / "ct", PIXELS[:slices].astype(np.uint16), turned())
    (folder / "IM1_49").unlink()
    assert_one_line(kc.read, folder, capfd, "missing a slice.*IM1_50 and IM1_48")


@pytest.mark.parametrize("length", [0, 100, 140, 200, 400, 600, 900, 3000, -1])
def test_a_damaged_last_dicom_slice_is_not_passed_over(tmp_path, length):
    last = write_series(tmp_path, PIXELS.astype(np.uint16), turned()) / "IM1_45"
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(kc.InputError, match="IM1_45"):
        kc.read(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
def test_a_full_disk_leaves_the_earlier_output(tmp_path, suffix):
    import resource

    scan = kc.read(
        write_series(tmp_path / "ct", PIXELS[: 1 + (suffix in MESH_FORMATS.values())].astype(np.uint16), turned())
    )
    result = replace(ragged(scan.shape, scan.geometry), scan=scan)
    result.save(path := tmp_path / f"a{suffix}")
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, len(earlier) // 2, len(earlier) - 50):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(kc.InputError, match="disk space"):
                result.save(path, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == earlier and len(list(tmp_path.iterdir())) == 2


def test_an_output_is_replaced_only_on_request_and_an_input_never(tmp_path):
    (path := tmp_path / "a.txt").write_text("earlier")
    (link := tmp_path / "link.txt").symlink_to(path)
    with pytest.raises(kc.InputError, match="overwrite"):
        check_output(path)
    with pytest.raises(kc.InputError, match="input"):
        check_output(link, overwrite=True, inputs=[None, path])
    with pytest.raises(kc.InputError, match="folder"):
        check_output(tmp_path, overwrite=True)
    with pytest.raises(KeyboardInterrupt), atomic(path, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    with atomic(link, overwrite=True) as draft:
        draft.write_text("later")
    assert path.read_text() == "later" and link.is_symlink() and len(list(tmp_path.iterdir())) == 2


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    with pytest.raises(kc.InputError, match="exists"), atomic(path := tmp_path / "a.txt") as draft:
        draft.write_text("mine")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\r=1", "plain-name"]
    write_table(pd.DataFrame({"=name": names, "value": -1.5}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        cells, values = zip(*csv.reader(file), strict=True)
    assert cells == ("'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "' =1", "'\t'=1", "a;'=1", "a\r'=1", "plain-name")
    assert set(values[1:]) == {"-1.5"}


def test_only_the_library_of_the_format_in_use_is_imported(tmp_path):
    WRITERS["z.nii.gz"](tmp_path / "a.nii.gz")
    script = "import sys, napari_kconvex.io.seeds, napari_kconvex as kc; kc.read('a.nii.gz'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"SimpleITK", "tifffile", "zarr", "dask", "pandas", "scipy.ndimage"} & set(loaded.stdout.split())
