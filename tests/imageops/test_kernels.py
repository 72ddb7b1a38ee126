import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from napari_kconvex.imageops import kernels
from napari_kconvex.imageops.kernels import lowest_bit, zeros_above

MODULE = """
import numpy as np
from napari_kconvex.imageops.kernels import kernel

@kernel
def third(values):
    return values[2]

try:
    print(third(np.arange(5)[:2]), sum(third.stats.cache_hits.values()))
except IndexError:
    print("out of bounds")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)

    def run(**variables):
        others = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        command = [sys.executable, "module.py"]
        return subprocess.run(command, cwd=tmp_path, env=others | variables, capture_output=True, text=True, check=True)

    return run


def test_code_with_and_without_bounds_checks_is_cached_apart(run):
    printed = [run(NUMBA_BOUNDSCHECK=checks).stdout.strip() for checks in "1010"]
    assert printed == ["out of bounds", "2 0", "out of bounds", "2 1"]


def test_cached_code_is_not_reused_once_a_kernel_that_it_calls_has_changed(run, tmp_path):
    package = tmp_path / "napari_kconvex"
    (package / "imageops").mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(kernels.__file__, package / "imageops")
    header = "from napari_kconvex.imageops.kernels import kernel\n"
    outer = "from napari_kconvex.inner import inner\n@kernel\ndef outer():\n    return inner()\nprint(outer())"
    (tmp_path / "module.py").write_text(header + outer)
    for value in ("1", "22"):
        (package / "inner.py").write_text(f"{header}@kernel\ndef inner():\n    return {value}")
        assert run().stdout.strip() == value


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder is not set by a variable")
def test_kernels_run_where_no_folder_can_hold_their_cache(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    done = run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert done.stdout.split() == ["2", "0"]
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1


def test_bits_are_counted_as_python_counts_them():
    counts = numba.njit(lambda bits: (lowest_bit(bits), zeros_above(bits)))
    for bits in (1, 12, 2**40 + 2**7, 2**63):
        assert counts(np.uint64(bits)) == ((bits & -bits).bit_length() - 1, 64 - bits.bit_length())
