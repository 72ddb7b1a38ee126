import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from napari_kconvex import InputError
from napari_kconvex.io.outputs import atomic


@pytest.mark.parametrize("hard_links", [True, False])
def test_of_two_saves_to_one_name_at_once_one_is_refused(tmp_path, monkeypatch, hard_links):
    both = threading.Barrier(2, timeout=10)

    def link(source, target):
        raise OSError(errno.EPERM, "no hard links")

    def in_step(call):
        """Hold each writer after its last look at the name, until the other has looked too."""

        def held(*arguments):
            if both.n_waiting or not (tmp_path / "a.txt").exists():
                both.wait()
            return call(*arguments)

        return held

    def save(text):
        try:
            with atomic(tmp_path / "a.txt") as draft:
                draft.write_text(text)
        except InputError as error:
            return str(error)
        return text

    monkeypatch.setattr(Path, "replace", in_step(Path.replace))
    monkeypatch.setattr(Path, "hardlink_to", in_step(Path.hardlink_to if hard_links else link))
    with ThreadPoolExecutor(2) as pool:
        saved, refused = sorted(pool.map(save, ["one", "two"]), key=len)
    assert "exists" in refused
    assert [path.read_text() for path in tmp_path.iterdir()] == [saved]


def test_a_draft_is_made_under_the_permissions_of_an_ordinary_folder(tmp_path):
    before = os.umask(0o022)
    try:
        (tmp_path / "ordinary").mkdir()
        with atomic(tmp_path / "a.txt") as draft:
            draft.touch()
            assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    finally:
        os.umask(before)
