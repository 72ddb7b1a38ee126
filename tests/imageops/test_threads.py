import threading
import time

import numba
import pytest

from napari_kconvex.imageops.threads import ahead, in_parallel, in_runs


@pytest.fixture(params=[1, 2, 4])
def threads(request, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", request.param)
    return request.param


def test_nested_jobs_finish_in_order_with_no_more_at_once_than_allowed(threads):
    running, counts = set(), []

    def product(a, b):
        running.add((a, b))
        time.sleep(1e-4)
        counts.append(len(running))
        running.remove((a, b))
        return a * b

    table = in_parallel(lambda a: in_parallel(lambda b: product(a, b), range(12)), range(12))
    assert table == [[a * b for b in range(12)] for a in range(12)]
    assert max(counts) <= threads


def test_a_caller_that_waits_lends_its_core_to_nested_jobs(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    outer, inner = threading.Barrier(2, timeout=20), threading.Barrier(2, timeout=20)

    def job(nests):
        outer.wait()
        return sorted(in_parallel(lambda _: inner.wait(), range(2))) if nests else None

    assert in_parallel(job, (False, True)) == [None, [0, 1]]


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
