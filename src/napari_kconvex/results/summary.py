"""A result in one line."""

import math
from typing import TYPE_CHECKING

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import Segmentation, union_over

if TYPE_CHECKING:
    from napari_kconvex.results.resection import Resection

SIDE_WORDS = {"remnant": "stays", "resected": "is resected", "both": "lies on both sides"}


def summary(result: Segmentation) -> str:
    """Return, for example, "5 parts, 1,241 ml" or "24 cells, median area 452 um2"."""
    count = len(result.parts)
    things = f"{count:,} {'cell' if result.kind == 'cells' else 'part'}{'' if count == 1 else 's'}"
    dropped = f"; {len(result.excluded):,} more filtered out" if result.excluded else ""
    if not count:
        return things + dropped
    if result.kind == "cells":
        median = np.median([np.count_nonzero(part.patch) for part in result.parts])
        size = "area" if len(result.shape) == 2 else "volume"
        return f"{things}, median {size} {size_text(result, float(median))}{dropped}"
    frame = boxes.enclosing(part.box for part in result.parts)
    union = union_over(result.parts, frame)
    things = f"{len(result.objects):,} objects" if len(result.objects) > 1 else things
    return f"{things}, {size_text(result, int(np.count_nonzero(union)))}"


def size_text(result: Segmentation, pixels: float) -> str:
    size, unit = pixels * math.prod(result.spacing), f"{result.units}{len(result.shape)}"
    if unit == "mm3" and size >= 1000:
        size, unit = size / 1000, "ml"
    elif result.units == "pixel":
        unit = "pixels" if size == pixels else f"px{len(result.shape)}"
    return f"{size:,.0f} {unit}" if size >= 100 else f"{size:.3g} {unit}"


def quantity(value: float) -> str:
    """Return a measure with one decimal, or if it is below 1 with two significant digits."""
    return f"{value:,.1f}" if abs(value) >= 1 or not value else f"{value:.2g}"


def cut_summary(result: Segmentation, done: "Resection") -> str:
    """Return a line for each side of a cut and for each lesion."""
    remnant, resected = (
        size_text(result, v / math.prod(result.spacing)) for v in (done.remnant_volume, done.resected_volume)
    )
    basis = "; its share, lesions left out: " if done.margins else ", "
    share = f"{basis}{done.remnant_percent:.1f}%" if math.isfinite(done.remnant_percent) else ""
    lines = [f"Remnant (green): {remnant}{share}", f"Resected (red): {resected}"]
    for name, (side, distance) in done.margins.items():
        away = f", {quantity(distance)} {result.units} from the cut" * (distance > 0)
        lines.append(f"{name} {SIDE_WORDS[side]}{away}")
    return "\n".join(lines)
