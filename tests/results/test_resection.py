import numpy as np
import pytest
from liver_case import BALLS, CENTRE, PLACES, SPACING, ball, case

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.results.colours import REMNANT, RESECTED
from napari_kconvex.results.resection import Resector

LINE = [[20, 0, 65.5], [20, 99, 65.5]]


@pytest.fixture(scope="module")
def session():
    return case()


def volume(radius):
    return 4 / 3 * np.pi * radius**3


def whole(done, side):
    return boxes.reframed(getattr(done, side), done.box, boxes.whole(PLACES.shape[:3]))


@pytest.mark.parametrize("normal", [(0, 0, 1), (0.3, 0.4, 0.9), (-0.5, 0.2, 0.8)])
def test_a_plane_through_a_ball_gives_the_closed_forms(session, normal):
    normal = np.divide(normal, np.linalg.norm(normal))
    point = CENTRE + 4 * normal
    table = session.result.cut("liver", point=point / SPACING, normal=normal).measure(by="object").set_index("object")
    cap, liver = np.pi * 34**2 * (3 * 38 - 34) / 3, table.loc["liver"]
    half_a_layer = np.pi * 38**2 * 0.7 / 2e3
    assert [liver.resected_ml, liver.remnant_ml] == pytest.approx(
        [cap / 1e3, (volume(38) - cap) / 1e3], abs=half_a_layer * 1.01
    )
    assert liver.resected_ml + liver.remnant_ml == pytest.approx(liver.volume_ml)
    healthy = volume(38) - volume(10) - volume(7)
    assert liver.remnant_percent == pytest.approx(100 * (volume(38) - cap - volume(7)) / healthy, abs=0.8)
    for name, side in (("tumour", "resected"), ("cyst", "remnant")):
        centre, radius, _ = BALLS[name]
        assert table.cut_side[name] == side
        assert table.cut_distance_mm[name] == pytest.approx(abs((centre - point) @ normal) - radius, abs=0.7)


def test_a_plane_along_the_slices_cuts_too(session):
    done = session.result.cut("liver", point=(10.5, 0, 0), normal=(1, 0, 0), keep=(0, 0, 0)).resection("liver")
    assert np.array_equal(whole(done, "remnant"), ball("liver") & (PLACES[..., 0] < 21))
    assert done.margins["tumour"].distance == pytest.approx(40.7 - 10 - 21, abs=1)


@pytest.mark.parametrize("backwards", [False, True])
def test_parallel_lines_on_two_slices_give_their_plane_whichever_way_they_were_drawn(session, backwards):
    second = [[25, 40, 70.2], [25, 60, 74.2]][:: -1 if backwards else 1]
    done = session.result.cut("liver", [second, [[15, 10, 54.2], [15, 90, 70.2]]], keep=(0, 0, 0)).resection("liver")
    z, y, x = np.indices(PLACES.shape[:3])
    beyond = x - (54.2 + 0.2 * (y - 10) + (z - 15))
    assert not (whole(done, "remnant") ^ (ball("liver") & (beyond < 0)))[np.abs(beyond) > 1e-3].any()


def test_a_bent_line_takes_out_a_wedge_and_the_surface_passes_through_every_line(session):
    lines = [[[z, 20, 120], [z, 55.5, tip], [z, 91, 120]] for z, tip in ((10, 60.2), (20, 40.2), (30, 70.2))]
    done = session.result.cut("liver", lines).resection("liver")
    y, x = np.indices(PLACES.shape[1:3])
    for (z, _, _), (_, _, tip), _ in lines:
        wedge = x > tip + np.abs(y - 55.5) * (120 - tip) / 35.5
        assert np.array_equal(whole(done, "resected")[z], ball("liver")[z] & wedge)


def test_a_crossed_lesion_has_no_margin_and_a_cut_that_misses_leaves_all(session):
    crossed = session.result.cut("liver", [[20, 0, 88.5], [20, 99, 88.5]])
    assert crossed.resection("liver").margins["tumour"] == ("both", 0)
    missed = session.result.cut("liver", [[20, 0, 140], [20, 99, 140]]).resection("liver")
    assert (missed.resected_volume, missed.remnant_percent) == (0, 100)
    assert np.isnan(missed.margins["tumour"].distance)


def test_the_sides_can_be_swapped(session):
    before, resector = session.result.cut("liver", LINE).resection("liver"), Resector(session.result, "liver")
    after = resector.apply(resector.swapped(before.cut))
    assert np.array_equal(after.remnant, before.resected)
    assert (before.margins["tumour"].side, after.margins["tumour"].side) == ("resected", "remnant")


def test_a_cut_is_saved_with_its_object_and_undone(session, tmp_path):
    session = session.copy()
    expected = session.cut(LINE, keep=(20, 50, 100)).resection("liver")
    session.save(tmp_path / "a.kconvex")
    session.result.save(tmp_path / "a.seg.nrrd")
    loaded = kc.Session.resume(kc.load(tmp_path / "a.seg.nrrd"), session.scan)
    session.remove_cut()
    with pytest.raises(kc.InputError, match="no cut"):
        session.result.resection("liver")
    for result in (kc.Session.open(tmp_path / "a.kconvex", session.scan).result, loaded.result, session.undo()):
        assert np.array_equal(result.resection("liver").remnant, expected.remnant)


def test_the_sides_are_objects_that_can_be_exported(session, tmp_path):
    result = session.result.cut("liver", LINE)
    result.split().save(tmp_path / "sides.nii.gz")
    loaded, colours = kc.load(tmp_path / "sides.nii.gz"), {each.name: each.colour for each in result.split().objects}
    assert (colours["liver remnant"], colours["liver resected"]) == (REMNANT, RESECTED)
    assert {each.name: each.parent for each in loaded.objects} == {
        **dict.fromkeys(["liver remnant", "liver resected", "spleen"]),
        "tumour": "liver resected",
        "cyst": "liver remnant",
    }
    assert np.array_equal(loaded.object_mask("liver resected"), ball("liver") & (PLACES[..., 2] > 65.5 * 0.7))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "one of the two"),
        ({"lines": []}, "list of lines"),
        ({"lines": [[[1, 2], [3, 4]]]}, "list of lines"),
        ({"lines": [[1, 2, 3], [4, 5, 6]]}, "parallel slices"),
        ({"lines": [[[1, 2, 3], [1, 5, 6]], [[1, 7, 3], [1, 9, 6]]]}, "one slice"),
        ({"lines": [[1, 2, 3], [1, 2, 3]]}, "ends where it starts"),
        ({"point": (1, 2, 3)}, "normal is None"),
        ({"point": (1, 2, 3), "normal": (0, 0, 0)}, "zero"),
        ({"lines": LINE, "keep": "left"}, "three numbers"),
    ],
)
def test_a_cut_that_is_none_is_refused(session, arguments, cause):
    with pytest.raises(kc.InputError, match=cause):
        session.result.cut("liver", **arguments)
