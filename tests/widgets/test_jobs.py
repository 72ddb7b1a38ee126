import threading
import time

import numpy as np
import pandas as pd
import pytest

from napari_kconvex.errors import InputError
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.table import Table


def endless(stopped):
    def job(progress):
        try:
            while True:
                progress(0.4, "Waiting")
                time.sleep(0.002)
        finally:
            stopped.set()

    return job


def test_a_newer_job_replaces_the_running_one_off_the_gui_thread(qtbot, finish):
    bar, stopped, seen = JobBar(), threading.Event(), []
    bar.run(endless(stopped), seen.append)
    qtbot.waitUntil(lambda: bar.progress.value == 40)
    bar.run(lambda progress: threading.current_thread(), seen.append)
    finish(bar)
    assert stopped.is_set()
    assert len(seen) == 1
    assert seen[0] is not threading.main_thread()


@pytest.mark.parametrize("how", ["button", "layer", "close"])
def test_a_job_stops_on_cancel_or_when_its_layer_or_widget_goes(viewer, qtbot, how):
    bar, stopped, layer = JobBar(viewer), threading.Event(), viewer.add_image(np.eye(4))
    bar.run(endless(stopped), pytest.fail, layers=[layer])
    qtbot.waitUntil(lambda: bar.progress.value == 40)
    {"button": bar.cancel_button.native.click, "layer": viewer.layers.clear, "close": bar.native.deleteLater}[how]()
    qtbot.waitUntil(stopped.is_set)
    assert not bar.busy


@pytest.mark.parametrize("error", [InputError("<b>no</b> seeds"), RuntimeError("<b>no</b> luck")])
def test_an_error_shows_as_text_and_the_next_job_runs(qtbot, finish, error):
    def job(progress):
        raise error

    bar, seen = JobBar(), []
    bar.run(job, seen.append)
    finish(bar)
    assert bar.failed
    assert str(error) in bar.text
    bar.run(lambda progress: 1, seen.append)
    finish(bar)
    assert (seen, bar.failed, bar.text) == ([1], False, "")


def test_a_sorted_table_selects_by_id_and_saves(qtbot, tmp_path, monkeypatch):
    table, picked = Table(), []
    table.frame = pd.DataFrame({"id": [2, 7, 30], "area": [5.0, 9.0, 1.0]})
    table.picked.connect(picked.append)
    table.select(7)
    table.view.sortByColumn(1, table.view.horizontalHeader().sortIndicatorOrder())
    assert [row.row() for row in table.view.selectionModel().selectedRows()] == [2]
    table.view.selectRow(0)
    assert picked == [30]
    monkeypatch.setattr(dialogs, "ask_to_save", lambda *_: tmp_path / "table.csv")
    table.save_button.native.click()
    assert pd.read_csv(tmp_path / "table.csv").equals(table.frame)
