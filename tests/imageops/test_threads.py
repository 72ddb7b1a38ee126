import threading

import numba
import pytest

from napari_kconvex.imageops.threads import ahead, in_parallel, in_runs


@pytest.fixture(params=[1, 2, 4])
def threads(request, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", request.param)
    return request.param


def test_nested_jobs_finish_in_order_on_no_more_threads_than_allowed(threads):
    used = set()

    def product(a, b):
        used.add(threading.get_ident())
        return a * b

    table = in_parallel(lambda a: in_parallel(lambda b: product(a, b), range(30)), range(30))
    assert table == [[a * b for b in range(30)] for a in range(30)]
    assert len(used) <= threads


def test_jobs_do_run_side_by_side(threads):
    meeting = threading.Barrier(threads, timeout=20)
    assert sorted(in_parallel(lambda _: meeting.wait(), range(threads))) == list(range(threads))


@pytest.mark.parametrize("bad", [0, 3, 7])
def test_an_error_in_any_job_reaches_the_caller(threads, bad):
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / (n - bad), range(8))


def test_jobs_that_are_done_ahead_come_in_order_and_once(threads):
    done = []
    with ahead(lambda n: done.append(n) or -n, range(6)) as results:
        assert list(results) == [0, -1, -2, -3, -4, -5]
    assert sorted(done) == list(range(6))


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9])
def test_runs_hold_each_row_once(threads, count):
    seen = []
    in_runs(lambda run: seen.extend(range(count)[run]), count, length=4)
    assert sorted(seen) == list(range(count))
