"""Time importing, help, the first and a later demo, and whole runs of the command, each in a new process.

    python benchmarks/startup.py --data FOLDER [--only first command]

FOLDER holds `liver` (btcv0002 and ircad17, each with _image, _seeds and _background .nii.gz).
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from report import run, seconds, show

COMMAND = Path(sys.executable).with_name("kconvex")
call = partial(subprocess.run, check=True, capture_output=True)


def first(_: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # An empty cache of compiled code is what a new install has.
        fresh = partial(call, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        for what, words, repeats, target in (
            ("import napari_kconvex, with Python's start", [sys.executable, "-c", "import napari_kconvex"], 5, 0.1),
            ("kconvex --help", [COMMAND, "--help"], 5, 0.5),
            ("First kconvex demo, compiling included", [COMMAND, "demo"], 1, 20),
            ("Later kconvex demo", [COMMAND, "demo"], 2, None),
        ):
            took = seconds(partial(fresh, words), repeats)
            show(what, f"{took:.2f} s", f"under {target} s" if target else "", target and took < target)


def command(data: Path) -> None:
    for name in ("btcv0002", "ircad17"):
        image, seeds, background = (data / f"liver/{name}_{role}.nii.gz" for role in ("image", "seeds", "background"))
        with tempfile.TemporaryDirectory() as folder:
            words = [COMMAND, "segment", image, "--seeds", seeds, "--background", background, "--overwrite", "--out"]
            took = seconds(partial(call, [*words, Path(folder, "liver.seg.nrrd")]))
        show(f"kconvex segment on {name}, to the written file", f"{took:.2f} s")


if __name__ == "__main__":
    run(__doc__, first, command)
