"""Reading a batch's result again after the user has corrected it, here or in another program."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.cells import placed
from napari_kconvex.io.names import ending
from napari_kconvex.io.results import load
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan


def edited_result(paths: list[Path], scan: Scan, kind: str | None, content: str) -> Segmentation:
    """Return the result that the edited files hold, on the grid of `scan`. Several files must agree."""
    first, *others = (_placed(path, scan) for path in paths)
    if any(not np.array_equal(first.labels, other.labels) for other in others):
        names = " and ".join(path.name for path in paths)
        raise InputError(f"{names} were edited and now differ; delete all but the right one.")
    if kind != "cells":
        return first
    if content == "union" and not ending(paths[0], [".seg.nrrd", ".dcm"]):
        raise InputError(
            f"{paths[0].name} was edited, but as one mask it does not tell the cells apart, so they cannot be "
            "measured; run the batch without --content union and correct that result."
        )
    return replace(first, kind="cells")


def _placed(path: Path, scan: Scan) -> Segmentation:
    try:
        return placed(load(path), path, scan)
    except InputError as error:
        raise InputError(f"The result was edited and is kept, but cannot be measured. {error}") from None
