"""Time importing, help, and the first and second demo, each in a new process.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from report import seconds, show

COMMAND = Path(sys.executable).with_name("kconvex")

with tempfile.TemporaryDirectory() as folder:
    # An empty cache of compiled code is what a new install has.
    call = partial(
        subprocess.run, check=True, capture_output=True, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": folder}
    )
    for what, words, repeats, target in (
        ("import napari_kconvex, with Python's start", [sys.executable, "-c", "import napari_kconvex"], 5, 0.1),
        ("kconvex --help", [COMMAND, "--help"], 5, 0.5),
        ("First kconvex demo, compiling included", [COMMAND, "demo"], 1, 30),
        ("Later kconvex demo", [COMMAND, "demo"], 2, None),
    ):
        took = seconds(partial(call, words), repeats)
        show(what, f"{took:.2f} s", f"under {target} s" if target else "", target and took < target)
