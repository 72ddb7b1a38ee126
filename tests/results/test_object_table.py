from dataclasses import replace

import numpy as np
import pytest
from liver_case import BALLS, OBLIQUE, ball, case
from scipy.spatial.distance import pdist

import napari_kconvex as kc
from napari_kconvex.imageops import patches
from napari_kconvex.results.anatomy import meaning_of
from napari_kconvex.results.diameters import diameters


@pytest.fixture(scope="module")
def session():
    return case()


def test_volumes_shares_and_diameters_of_balls_match_their_closed_forms(session):
    table = session.result.measure(by="object").set_index("object")
    for name, (centre, radius, value) in BALLS.items():
        row = table.loc[name]
        assert row.volume_ml == pytest.approx(4e-3 / 3 * np.pi * radius**3, rel=0.02)
        assert [row.longest_diameter_mm, row.perpendicular_diameter_mm] == pytest.approx([2 * radius] * 2, abs=0.9)
        assert row.filter(like="centroid").tolist() == pytest.approx(centre, abs=0.15)
        assert (row["median"], row["max"], row.touches_border) == (value, value, False)
    assert (table.id.tolist(), table.parent.tolist()) == ([1, 2, 3, 4], ["", "liver", "liver", ""])
    assert table.percent_of_parent["tumour"] == pytest.approx(100 * 10**3 / 38**3, rel=0.02)
    assert table.tumour_burden_percent["liver"] == pytest.approx(100 * (10**3 + 7**3) / 38**3, rel=0.02)
    assert table["mean"]["liver"] == pytest.approx(session.scan.data[ball("liver")].mean())
    assert table.lesions["liver"] == 2
    assert table.loc["spleen", ["lesions", "percent_of_parent", "confidence"]].isna().all()


def test_a_vessel_is_no_lesion_and_each_separate_piece_is_one(session):
    session = session.copy()
    session.open_object("cyst")
    session.rename_object("portal vein")
    session.open_object("tumour")
    liver = session.paint([[21, 20, 60]]).measure(by="object").iloc[0]
    assert liver.lesions == 2
    assert liver.lesion_volume_ml == pytest.approx((ball("tumour").sum() + 1) * 2 * 0.9 * 0.7e-3)


def test_confidence_comes_from_the_parts_and_an_empty_result_has_the_columns(session):
    result = session.result
    table = replace(result, parts=tuple(replace(p, confidence=0.4) for p in result.parts)).measure(by="object")
    assert table.confidence.tolist() == [0.4] * 4
    assert list(replace(result, parts=()).measure(by="object")) == list(table)
    with pytest.raises(kc.InputError, match="'part' or 'object'"):
        result.measure(by="organ")


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_the_diameters_of_an_ellipsoid_lie_in_its_axial_slice_however_it_is_stored(order):
    spacing = np.array([2.5, 0.8, 0.6])
    z, y, x = np.moveaxis((np.moveaxis(np.indices((41, 70, 90)), 0, -1) - (20, 34.3, 44.6)) * spacing, -1, 0)
    mask = (z / 45) ** 2 + ((0.6 * y + 0.8 * x) / 24) ** 2 + ((0.8 * y - 0.6 * x) / 11) ** 2 < 1
    direction = OBLIQUE[:, ::-1][:, order][:, ::-1]
    geometry = kc.Geometry(tuple(spacing[list(order)]), "mm", (0, 0, 0), tuple(direction.ravel()))
    found = diameters(patches.of_mask(mask.transpose(order)), geometry)
    assert found[:2] == pytest.approx((48, 22), abs=0.8)
    assert found.axis == order.index(0) and abs(found.slice - 20) <= 2
    assert (found.ends[..., found.axis] == found.slice).all()
    long, short = (found.ends[:, 1] - found.ends[:, 0]) * geometry.spacing
    assert [np.linalg.norm(long), np.linalg.norm(short), long @ short] == pytest.approx([*found[:2], 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_slice_that_trying_all_would(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((40, 40)) - 20
    mask = np.array(
        [((y + s * x) / a) ** 2 + (x / b) ** 2 < 1 for s, a, b in rng.uniform((-1, 5, 5), (1, 9, 9), (30, 3))]
    )
    faces = [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]
    lengths = [pdist((np.argwhere(plane)[:, None] + faces).reshape(-1, 2) * (0.5, 0.9)).max() for plane in mask]
    assert diameters(patches.of_mask(mask), kc.Geometry((3, 0.5, 0.9))).longest == pytest.approx(max(lengths))


def test_a_diameter_does_not_span_two_pieces_and_a_pixel_has_one():
    mask = np.zeros((9, 30), bool)
    mask[4, 2:9] = mask[4, 25] = True
    assert diameters(patches.of_mask(mask), kc.Geometry((2.0, 1.0)))[:2] == pytest.approx((7, 2), abs=0.02)
    assert diameters(patches.of_mask(mask[:, 20:]), kc.Geometry((2.0, 1.0)))[:2] == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("Liver_tumor2", ("Neoplasm", "Liver", "")),
        ("kidneyLeft", ("", "Kidney", "Left")),
        ("Gall bladder", ("", "Gallbladder", "")),
        ("right hepatic vein", ("", "HepaticVein", "Right")),
        ("delivery", ("", "", "")),
    ],
)
def test_a_name_is_understood_as_people_write_it(name, meaning):
    assert meaning_of(name) == meaning
