from pathlib import Path

import pandas as pd
from liver_case import BALLS, case
from small_cases import kconvex

import napari_kconvex as kc


def test_a_saved_case_gives_its_table_report_and_meshes(here, capsys):
    result = case().cut([[20, 0, 65.5], [20, 99, 65.5]])
    kc.write_array(result.scan.data, result.geometry, "ct.nii")
    result.save("case.seg.nrrd")
    outputs = "--table case.csv --report case.html --mesh case.stl --separate-meshes"
    assert kconvex(f"measure ct.nii case.seg.nrrd {outputs}") == 0
    columns = ["object", "volume_ml", "mean", "remnant_ml"]
    pd.testing.assert_frame_equal(pd.read_csv("case.csv")[columns], result.measure(by="object")[columns])
    assert "Cut through liver" in Path("case.html").read_text()
    printed = capsys.readouterr().out
    assert all(f"case_{name}.stl" in printed and Path(f"case_{name}.stl").exists() for name in BALLS)
    assert kconvex("measure ct.nii case.seg.nrrd --table b.csv --separate-meshes") == 2
