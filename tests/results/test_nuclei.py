from dataclasses import replace

import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.imageops import patches
from napari_kconvex.results.segmentation import Part

Y, X = np.mgrid[:130, :170]
CELLS = [np.hypot(Y - 65, X - at) < 42 for at in (62, 106)]
# The second nucleus lies under the first cell too.
NUCLEI = [np.hypot(Y - 60, X - 52) < 7, np.hypot((Y - 68) / 1.2, X - 93) < 8]


def given(image):
    parts = tuple(Part(i, *patches.of_mask(mask), np.empty((0, 2), int), "") for i, mask in enumerate(CELLS, 1))
    geometry = kc.Geometry((1.0, 1.0))
    return kc.Segmentation(parts, image.shape, geometry, "cells", scan=kc.Scan(image, geometry))


def smear(nuclei):
    density = 0.2 * np.sum(CELLS, axis=0) + 0.8 * nuclei * np.sum(NUCLEI, axis=0)
    return 230 * np.exp(-density) + np.random.default_rng(0).normal(0, 3, Y.shape)


def test_each_cell_of_a_smear_has_its_own_nucleus_which_a_file_keeps(tmp_path):
    result = given(smear(True))
    table, areas = result.measure(), np.sum(NUCLEI, axis=(1, 2))
    assert table.nucleus_area_px2.tolist() == pytest.approx(areas, rel=0.08)
    assert table.nc_ratio.tolist() == pytest.approx(areas / (np.sum(CELLS, axis=(1, 2)) - areas), rel=0.08)
    assert (table.mean_nucleus < 0.6 * table.mean_cytoplasm).all()
    result.save(tmp_path / "smear.seg.nrrd")
    assert kc.load(tmp_path / "smear.seg.nrrd").measure().nucleus_area_px2.equals(table.nucleus_area_px2)


def test_plain_cells_and_bright_spots_are_no_smear_unless_the_user_says_so():
    assert "nc_ratio" not in given(smear(False)).measure()
    bright = given(255 - smear(True))
    assert not bright.nuclei
    assert list(replace(bright, settings=kc.Settings(appearance="nucleated")).nuclei) == [1, 2]


def test_the_nuclei_of_a_named_channel_are_outlined_and_follow_edits():
    y, x = np.mgrid[:80, :130]
    cells, nuclei = ([np.hypot(y - 40, x - at) < radius for at in (44, 82)] for radius in (24, 9))
    data = np.stack([100.0 * np.sum(nuclei, axis=0), 50.0 * np.sum(cells, axis=0)])
    scan = kc.Scan(data, kc.Geometry((0.5, 0.5), "um"), 0, channel_names=("DAPI", "GFP"))
    session = kc.Session(scan, cells=True, live=False)
    session.live = True
    table = session.detect("dapi").measure()
    assert table.nucleus_area_um2.tolist() == pytest.approx([nuclei[0].sum() / 4] * 2, rel=0.1)
    assert (table.mean_nucleus_DAPI > 90).all() and (table.mean_cytoplasm_DAPI < 3).all()
    assert session.update(settings={"smoothness": 2}).measure().nucleus_area_um2.equals(table.nucleus_area_um2)
    assert session.merge([1, 2]).measure().nucleus_area_um2[0] == table.nucleus_area_um2.sum()
    with pytest.raises(kc.InputError, match="DAPI, GFP"):
        kc.segment_cells(scan, nuclei="Hoechst")
