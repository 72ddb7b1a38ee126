import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.results.colours import object_colours


def painted(names):
    session = kc.Session(np.zeros((8, 40)), name=names[0])
    for column, name in enumerate(names):
        if column:
            session.new_object(name)
        session.paint([[3, column]])
    return session


def test_an_object_keeps_its_own_colour_while_others_come_and_go():
    session = painted([f"object {n}" for n in range(14)])
    before = object_colours(session.result)
    session.remove_object("object 0")
    session.new_object("late")
    after = object_colours(session.paint([[6, 30]]))
    assert len(set(before.values())) == len(set(after.values())) == 14
    assert all(after[name] == before[name] for name in after.keys() - {"late"})


def test_a_chosen_colour_is_saved_and_undone(tmp_path):
    session = painted(["liver", "tumour"])
    before, chosen = object_colours(session.result), object_colours(session.recolour("#ff0033"))
    assert chosen == {**before, "tumour": (1, 0, 0.2)}
    session.save(tmp_path / "a.kconvex")
    session.result.save(tmp_path / "a.seg.nrrd")
    assert object_colours(kc.Session.open(tmp_path / "a.kconvex", session.scan).result) == chosen
    assert object_colours(kc.Session.resume(kc.load(tmp_path / "a.seg.nrrd"), session.scan).result) == chosen
    assert object_colours(session.undo()) == before


@pytest.mark.parametrize("colour", ["blurple", (255, 0, 0), (0.5, 0.5), None, (np.nan, 0, 0)])
def test_what_is_no_colour_is_refused(colour):
    with pytest.raises(kc.InputError, match="no colour"):
        painted(["liver"]).recolour(colour)
