import json
from pathlib import Path

import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.workflows.phantom import cell_phantom
from napari_kconvex.workflows.session import history

Y, X = np.mgrid[:80, :130]
LEFT = (np.hypot(Y - 30, X - 28) < 17) | (np.hypot(Y - 48, X - 44) < 16)
RIGHT = np.hypot(Y - 40, X - 100) < 18
IMAGE = 100.0 * (LEFT | RIGHT) + 20 + np.random.default_rng(0).normal(0, 4, LEFT.shape)
SEEDS = {1: [[30, x] for x in range(24, 33)], 2: [[48, x] for x in range(40, 49)]}
OUTSIDE = [[y, x] for y in range(2, 80, 4) for x in (2, 72)]


def dab(y, x, radius=2):
    return np.argwhere(np.hypot(Y - y, X - x) <= radius)


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def same(a, b):
    return a.ids == b.ids and all(np.array_equal(a.mask(i), b.mask(i)) for i in a.ids)


@pytest.fixture
def session():
    return kc.Session(IMAGE, SEEDS, OUTSIDE, spacing=(0.5, 0.5), units="mm", name="liver")


@pytest.fixture(scope="module")
def phantom():
    return cell_phantom(n_cells=8, shape=(230, 230))


def test_a_session_starts_as_segment_does(session):
    assert same(session.result, kc.segment(IMAGE, SEEDS, OUTSIDE, spacing=(0.5, 0.5)))
    assert dice(session.result.union, LEFT) > 0.95
    assert not session.can_undo


def test_corrections_take_and_outlast_other_edits(session):
    out, into = dab(20, 20), dab(40, 100)
    session.exclude(out)
    ids = session.add(into).ids
    for change in ({"settings": {"theta": 70}}, {"seeds": {**SEEDS, 1: SEEDS[1][2:]}}, {"background": OUTSIDE[2:]}):
        union = session.update(**change).union
        assert union[tuple(into.T)].all()
        assert not union[tuple(out.T)].any()
        assert session.result.ids == ids


def test_a_correction_does_the_same_before_or_after_a_change_of_settings(session):
    other = session.copy()
    session.exclude(dab(24, 28))
    other.update(settings={"theta": 20})
    assert dice(session.update(settings={"theta": 20}).union, other.exclude(dab(24, 28)).union) > 0.99


@pytest.mark.parametrize("change", [{"theta": 0}, {"prior": "convex"}, {"prior": "geodesic"}])
def test_a_part_that_a_correction_made_follows_a_new_prior(session, change):
    assert session.add([[40, 110]]).ids == [1, 2, 3]
    assert session.update(settings=change).check()


def test_a_correction_does_the_same_after_a_detour_or_reopening(session, tmp_path):
    session.exclude(dab(50, 56))
    session.save(tmp_path / "work.kconvex")
    expected = session.copy().exclude(dab(22, 22))
    session.new_object("spleen", [[40, 100]])
    session.undo()
    assert same(session.exclude(dab(22, 22)), expected)
    assert same(kc.Session.open(tmp_path / "work.kconvex", IMAGE).exclude(dab(22, 22)), expected)


def test_a_part_whose_only_click_is_excluded_can_still_be_edited():
    session = kc.Session(IMAGE, [[40, 100]], OUTSIDE)
    assert not session.exclude([[40, 100]]).union[40, 100]
    assert session.add([[30, 28]]).union[30, 28]
    assert not session.exclude([[40, 112]]).union[40, 112]
    assert kc.Session.resume(session.result).result.check()


def test_an_exclusion_made_before_any_stroke_takes():
    session = kc.Session(IMAGE, background=OUTSIDE)
    session.exclude(dab(50, 46))
    union = session.add(dab(30, 28)).union
    assert union[20, 28] and not union[50, 46]


@pytest.mark.parametrize("cells", [False, True])
def test_an_unlocked_part_catches_up_with_what_it_missed(cells):
    session = kc.Session(IMAGE, [[40, 100], [30, 28]], OUTSIDE, cells=cells)
    session.lock(1)
    assert session.exclude([[40, 114]]).union[40, 114]
    assert not session.lock(1, False).union[40, 114]


def test_edits_to_another_objects_part_leave_the_current_object_alone(session):
    session.new_object("spleen", [[40, 100]])
    session.add(dab(22, 22), 2)
    session.remove(1)
    assert session.object == "spleen"
    # The spleen's stroke has label 1, which is now free as an id.
    assert session.add([[34, 100]], 1).part(3).seeds.tolist() == [[40, 100]]
    assert len(session.state.current.drawn) == 2


def test_a_note_says_when_corrections_have_left_a_connected_object_in_pieces(session):
    session.update(settings={"connected": True})
    assert "in pieces" in session.add(dab(40, 100)).notes[-1]
    assert not session.remove(3).notes


def test_the_newest_mark_on_a_spot_wins(session):
    spot = dab(22, 22)
    for _ in range(2):
        assert not session.exclude(spot).union[tuple(spot.T)].any()
        assert session.add(spot).union[tuple(spot.T)].all()
    session.exclude(spot)
    assert session.update({**SEEDS, 1: [*SEEDS[1], [22, 22]]}).union[22, 22]


def test_a_withdrawn_correction_leaves_no_trace(session):
    before = session.result
    session.add(dab(40, 100))
    session.exclude(dab(22, 22))
    after = session.withdraw(np.concatenate([dab(40, 100), dab(22, 22)]))
    assert same(after, before)


def test_undo_and_redo_walk_through_every_kind_of_edit(session):
    results = [session.result, session.add(dab(40, 100)), session.rename(1, "lobe"), session.remove(2)]
    results.append(session.update(settings={"theta": 5}))
    for expected in results[-2::-1]:
        assert same(session.undo(), expected)
        assert session.result.part(1).name == expected.part(1).name
    assert same(session.undo(), results[0])
    assert all(same(session.redo(), expected) for expected in results[1:])
    session.undo()
    session.exclude(dab(22, 22))
    assert not session.can_redo


def test_a_locked_part_stays_as_it_is(session):
    before = session.lock(1).mask(1)
    session.update({2: SEEDS[2]}, settings={"theta": 1})
    assert np.array_equal(session.result.mask(1), before)
    with pytest.raises(kc.InputError, match="locked"):
        session.remove(1)
    assert session.lock(1, False).ids == [2]


def test_a_removed_part_takes_its_name_and_corrections_along(session):
    session.add(dab(40, 100), 7)
    session.add(dab(44, 104), 7)
    session.rename(7, "island")
    assert not session.remove(7).union[RIGHT].any()
    assert session.add(dab(40, 100), 7).part(7).name == ""
    for part_id in (1, 2, 7):
        session.remove(part_id)
    assert session.result.ids == []
    assert session.add(dab(40, 100)).union[40, 100]


def test_objects_are_edited_apart_and_can_be_reopened(session):
    liver = session.result
    result = session.new_object("spleen", [[40, 100]], OUTSIDE, {"theta": 10})
    assert [(part.id, part.object) for part in result.parts] == [(1, "liver"), (2, "liver"), (3, "spleen")]
    assert np.array_equal(result.mask(1), liver.mask(1))
    assert session.update([[41, 101]]).ids == [1, 2, 3]
    spleen = session.result.mask(3)
    assert dice(spleen, RIGHT) > 0.9
    session.open_object("liver")
    assert session.settings.theta is None
    assert np.array_equal(session.exclude(dab(22, 22)).mask(3), spleen)
    assert session.rename_object("organ").part(1).object == "organ"
    assert session.remove_object("organ").ids == [3]


def test_an_edit_that_fails_or_is_cancelled_changes_nothing(session):
    def cancel(share, step):
        raise kc.Cancelled

    before = session.result
    for bad in (
        lambda: session.add([[-5, 3]]),
        lambda: session.exclude([]),
        lambda: session.remove(9),
        lambda: session.remove([1.5]),
        lambda: session.add([[40, 100]], part="liver"),
        lambda: session.update({"liver": SEEDS[1]}),
        lambda: session.update({1.2: SEEDS[1], 1.7: SEEDS[2]}),
        lambda: session.update({1: None}),
        lambda: kc.Session.resume("liver.seg.nrrd"),
        lambda: session.new_object("liver"),
        lambda: session.update(background=SEEDS[1]),
        lambda: session.update(settings={"theta": 200}),
        session.detect,
    ):
        with pytest.raises(kc.InputError):
            bad()
    session.progress = cancel
    with pytest.raises(kc.Cancelled):
        session.add(dab(40, 100))
    assert session.result is before
    assert not session.can_undo


def test_edits_can_wait_for_one_solve(session):
    before, session.live = session.result, False
    assert same(session.add(dab(40, 100)), before)
    assert session.stale
    assert session.solve().union[40, 100]
    assert not session.stale
    assert same(session.undo(), before)


def test_the_history_is_bounded(session):
    for number in range(history.MOST_STEPS + 20):
        session.rename(1, str(number))
    while session.can_undo:
        session.undo()
    assert session.result.part(1).name == "19"


def test_cells_are_found_and_an_edit_leaves_distant_ones_alone(phantom):
    session = kc.Session(phantom.scan, cells=True)
    before = session.result
    assert len(before.ids) >= 6
    after = session.remove(1)
    assert after.ids == before.ids[1:]
    assert sum(np.array_equal(after.mask(i), before.mask(i)) for i in after.ids) >= 4


def test_a_deleted_cell_is_not_found_again_unless_all_were_deleted_at_once(phantom, tmp_path):
    session = kc.Session(phantom.scan, cells=True)
    ids = session.result.ids
    session.remove(1)
    session.save(tmp_path / "work.kconvex")
    assert session.detect().ids == kc.Session.open(tmp_path / "work.kconvex", phantom.scan).detect().ids == ids[1:]
    session.update(seeds=[])
    assert session.detect().ids == ids


def test_found_seeds_give_the_same_cells_when_passed_back(phantom):
    found = kc.segment_cells(phantom.scan)
    assert same(kc.segment_cells(phantom.scan, {part.id: part.seeds for part in found.parts}), found)


def test_an_exclusion_from_one_cell_leaves_its_neighbour_and_lasts():
    image = sum(100.0 * (np.hypot(Y - 40, X - x) < 18) for x in (50, 74)) + np.random.default_rng(0).normal(
        20, 4, Y.shape
    )
    session = kc.Session(image, [[40, 50], [40, 74]], cells=True)
    before = session.result
    assert before.overlap[40, 62] == 2
    assert np.array_equal(session.exclude(dab(40, 62), 1).mask(2), before.mask(2))
    for result in (session.result, session.add(dab(24, 50), 1), session.update(settings={"theta": 40})):
        assert (result.mask(1)[40, 62], result.mask(2)[40, 62]) == (False, True)
        assert result.check()


def test_settings_for_a_part_without_a_seed_are_refused(session):
    settings = {"parts": {7: {"theta": 10}}}
    for call in (kc.segment, kc.segment_cells, kc.Session):
        with pytest.raises(kc.InputError, match="part 7, which has no seed"):
            call(IMAGE, SEEDS, settings=settings)
    with pytest.raises(kc.InputError, match="part 7"):
        session.update(settings=settings)


def test_a_saved_session_opens_whole_and_goes_on(session, tmp_path):
    session.exclude(dab(22, 22))
    session.rename(2, "=lobe\n\u00e9")
    session.lock(2)
    session.new_object("spleen", [[40, 100]], settings={"theta": 12, "parts": {3: {"prior": "star"}}})
    session.save(tmp_path / "work.kconvex")
    with pytest.raises(kc.InputError, match="exists"):
        session.save(tmp_path / "work.kconvex")
    again = kc.Session.open(tmp_path / "work.kconvex", IMAGE.astype(np.float32))
    assert same(again.result, session.result)
    assert (again.objects, again.object, again.locked, again.stale) == (["liver", "spleen"], "spleen", {2}, False)
    assert (again.settings, again.result.geometry) == (session.settings, session.result.geometry)
    assert again.result.part(2).name == "=lobe\n\u00e9"
    assert again.update([[41, 101]]).ids == [1, 2, 3]
    again.open_object("liver")
    assert not again.update(settings={"theta": 80}).union[22, 22]


@pytest.mark.parametrize("version", [1, 2])
def test_a_session_file_of_each_version_opens(version):
    session = kc.Session.open(Path(__file__).with_name(f"session-{version}.kconvex"), IMAGE)
    assert (session.objects, session.locked, session.result.part(2).name) == (["liver", "spleen"], {2}, "lobe")
    assert (session.result.spacing, session.settings.theta) == ((0.5, 0.5), 12)
    assert dice(session.result.union, LEFT | RIGHT) > 0.9
    assert len(session.state.objects[0].prompts.corrections) == 1


def test_a_wrong_image_or_a_bad_file_is_refused(session, tmp_path):
    path = tmp_path / "work.kconvex"
    session.save(path)
    for other in (IMAGE[:-1], IMAGE[::-1, ::-1]):
        with pytest.raises(kc.InputError, match="another image"):
            kc.Session.open(path, other)
    with np.load(path) as archive:
        arrays = dict(archive)
    with np.load(Path(__file__).with_name("session-1.kconvex")) as archive:
        first = dict(archive)
    later = json.dumps(json.loads(arrays["record"].tobytes()) | {"session": 99}).encode()
    for change, message in (
        ({"record": np.frombuffer(later, np.uint8)}, "upgrade"),
        (first | {"masks": first["masks"][:5]}, "damaged"),
        (first | {"masks": np.array([{}])}, "damaged"),
    ):
        np.savez(tmp_path / "bad.npz", **arrays | change)
        with pytest.raises(kc.InputError, match=message):
            kc.Session.open(tmp_path / "bad.npz", IMAGE)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(kc.InputError, match="cut short"):
        kc.Session.open(path, IMAGE)


def test_a_result_can_be_resumed(session, tmp_path):
    session.result.save(tmp_path / "liver.seg.nrrd")
    again = kc.Session.resume(kc.load(tmp_path / "liver.seg.nrrd"), IMAGE)
    assert same(again.result, session.result)
    assert again.remove(1).ids == [2]


def test_a_resumed_result_has_its_corrections_and_each_objects_smoothness(session, tmp_path):
    session.exclude(dab(22, 22))
    session.new_object("spleen", [[40, 100]], settings={"smoothness": 3})
    session.add(dab(40, 120))
    session.result.save(tmp_path / "both.seg.nrrd")
    again = kc.Session.resume(kc.load(tmp_path / "both.seg.nrrd"), IMAGE)
    for ours, theirs in zip(again.state.objects, session.state.objects, strict=True):
        assert ours.settings == theirs.settings
        assert ours.prompts.equals(theirs.prompts) and len(ours.prompts.corrections) == 1
    assert again.withdraw(dab(22, 22)).union[22, 22]


def test_resumed_objects_keep_their_settings_and_stay_apart():
    session = kc.Session(IMAGE, {1: SEEDS[1]}, [*OUTSIDE, *SEEDS[2]], name="liver", settings={"theta": 60})
    session.new_object("kidney", {2: SEEDS[2]}, [*OUTSIDE, *SEEDS[1]], {"theta": 30, "prior": "star"})
    again = kc.Session.resume(session.result)
    assert (again.settings.theta, again.settings.prior) == (60, "hedgehog")
    result = again.update(settings={"theta": 50})
    assert result.part(1).prior.theta == 50
    assert dice(result.mask(1), session.result.mask(1)) > 0.97
    again.open_object("kidney")
    assert (again.settings.theta, again.settings.prior) == (30, "star")


@pytest.mark.parametrize("cells", [False, True])
def test_random_edits_keep_every_correction_true(cells):
    rng = np.random.default_rng(1)
    session = kc.Session(IMAGE, [[30, 28], [48, 44]], OUTSIDE, cells=cells)
    for _ in range(25):
        spot, kind = dab(*rng.integers((8, 8), (72, 122))), rng.integers(6)
        if kind < 2:
            (session.add, session.exclude)[kind](spot)
        elif kind == 2:
            session.update(settings={"theta": rng.integers(10, 90)})
        elif kind == 3 and session.result.ids:
            session.remove(rng.choice(session.result.ids))
        else:
            session.undo() if kind == 4 else session.add(spot)
        marks, union = session.state.current.prompts, session.result.union
        assert union[tuple(marks.corrected(include=True).T)].all()
        assert not union[tuple(marks.corrected(include=False).T)].any()
        assert not session.stale


def test_a_step_that_fails_leaves_the_appearance_as_it_was(session):
    before = session.result
    with pytest.raises(kc.InputError, match="outside the image"), session.one_step():
        session.use(probability=1.0 * (LEFT & (X < 40)))
        session.add([[500, 500]])
    assert session.appearance == {} and not session.can_undo
    assert same(session.update(settings={"engine": "pymaxflow"}), before)
