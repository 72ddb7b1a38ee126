import os
import socket
import ssl
import subprocess
import sys
from functools import partial
from urllib.parse import urlsplit

import distributed
import psutil
import pytest

from napari_kconvex import InputError
from napari_kconvex.workflows.cluster import Cluster


def greet_without_a_key(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 10)) as line:
        if not line.recv(1):
            raise ConnectionError


def test_a_local_cluster_keeps_to_loopback_and_its_own_key_and_outlives_dying_workers_and_failing_jobs(tmp_path):
    import dask

    def job(folder, item):
        if item == "fatal" or (item == "once" and not (folder / item).exists()):
            (folder / item).touch()
            os._exit(1)
        return int(item) ** 2 if item != "once" else os.getpid()

    before = set(psutil.Process().children(recursive=True))
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), Cluster(workers=2) as cluster:
        outcomes = dict(cluster.run(partial(job, tmp_path), ["2", "once", "x", "3"], lambda reason: None))
        ours = [psutil.Process(), *set(psutil.Process().children(recursive=True)) - before]
        listening = {c.laddr.ip for process in ours for c in process.net_connections() if c.status == "LISTEN"}
        address = cluster._client.scheduler.address
        with pytest.raises((ssl.SSLError, ConnectionError)):
            greet_without_a_key(urlsplit(address).port)
        outcomes |= cluster.run(partial(job, tmp_path), ["fatal", "4"], lambda reason: None)
    assert address.startswith("tls://")
    assert listening == {"127.0.0.1"}
    assert [outcomes[item] for item in "234"] == [4, 9, 16]
    assert outcomes["once"] != os.getpid()
    assert not psutil.pid_exists(outcomes["once"])
    assert isinstance(outcomes["x"], ValueError)
    assert isinstance(outcomes["fatal"], InputError)


SCRIPT = """
from napari_kconvex.workflows.cluster import Cluster

def square(number):
    return number**2

print("started")
with Cluster(workers=1) as cluster:
    print(sorted(cluster.run(square, [2, 3], lambda reason: None)))
print(__spec__)
"""


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.stdout.splitlines() == ["started", "[(2, 4), (3, 9)]", "None"]


def test_a_local_cluster_whose_workers_never_come_is_given_up(monkeypatch):
    monkeypatch.setattr("napari_kconvex.workflows.cluster.START_SECONDS", 0)
    monkeypatch.setattr(distributed.LocalCluster, "scale", lambda self, count: None)
    with Cluster(workers=1) as cluster, pytest.raises(InputError, match="--workers 0"):
        list(cluster.run(abs, [1, 2], lambda reason: None))


BARE_SCHEDULER = """
import sys
sys.modules["napari_kconvex"] = None
from distributed import LocalCluster

options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "processes": False}
private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
with LocalCluster(n_workers=0, scheduler_kwargs=private, **options) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
WORKER = """
import asyncio, sys
from distributed import Worker

class Uninstalled:
    def find_spec(self, name, *_):
        if name == "napari_kconvex":
            raise ModuleNotFoundError(name=name)

if sys.argv[2] == "bare":
    sys.meta_path.insert(0, Uninstalled())

async def work():
    async with Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(work())
"""


def python(code, *arguments):
    """Start a process, which ends when its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], **pipes)


def test_only_the_workers_of_a_cluster_need_the_package_and_in_the_same_version(monkeypatch):
    with python(BARE_SCHEDULER) as scheduler:
        address = scheduler.stdout.readline().strip()
        with python(WORKER, address, "whole"), Cluster(address) as cluster:
            outcomes = dict(cluster.run(Cluster, ["a"], lambda reason: None))
            with monkeypatch.context() as patch:
                patch.setattr("napari_kconvex.workflows.cluster.version", lambda name: "99")
                outcomes |= cluster.run(Cluster, ["b"], lambda reason: None)
        assert outcomes["a"].scheduler == "a"
        assert "install version 99" in str(outcomes["b"])
        with python(WORKER, address, "bare"), Cluster(address) as cluster, pytest.raises(InputError, match="lacks"):
            list(cluster.run(Cluster, ["a"], lambda reason: None))
