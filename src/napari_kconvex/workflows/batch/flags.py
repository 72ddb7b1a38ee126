"""Which cases of a study deserve a look: those unlike the rest, and those that the solver doubts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_kconvex.workflows.cell_outlines import POOR_FIT

LEAST_CASES = 4
"""Among fewer cases, none is an outlier."""
OUTLYING = 3.5
"""How many robust standard deviations, on a logarithmic scale, an outlier lies from the median."""
LEAST_FACTOR = 1.5
"""However alike the others are, an outlier is at least this many times their median, or as many times less."""


class Doubt(NamedTuple):
    """`flags` say in a few words each what stands out. `confidence` is the mean, or 1 if none is known."""

    flags: tuple[str, ...]
    confidence: float

    @property
    def rank(self) -> tuple[int, float]:
        """Sorts the most doubtful first."""
        return -len(self.flags), self.confidence


def doubts(tables: Sequence[dict[str, Any] | None], *, cells: bool) -> list[Doubt]:
    """Judge each case by its table, given as `columns` and `data`, or None if it has none."""
    frames = {at: pd.DataFrame(**table) for at, table in enumerate(tables) if table is not None}
    figures = pd.DataFrame([_figures(frame, cells) for frame in frames.values()], list(frames), dtype=float)
    flags: list[list[str]] = [[] for _ in tables]
    for name, column in figures.items():
        values = column[column > 0]
        if len(values) >= LEAST_CASES:
            offsets = np.log(values / values.median())
            limit = max(OUTLYING * 1.4826 * offsets.abs().median(), np.log(LEAST_FACTOR))
            for at, value in values[offsets.abs() > limit].items():
                flags[at].append(f"{name} is {_rounded(value)}, against {_rounded(values.median())} in most")
    confidences = np.ones(len(tables))
    for at, frame in frames.items():
        if frame.empty:
            flags[at].append("nothing was found")
            confidences[at] = 0
        elif "confidence" in frame and frame["confidence"].notna().any():
            confidences[at] = frame["confidence"].astype(float).mean()
            flags[at] += [f"confidence is {confidences[at]:.2f}"] * bool(confidences[at] < POOR_FIT)
    return [Doubt(tuple(own), float(confidence)) for own, confidence in zip(flags, confidences, strict=True)]


def _figures(frame: pd.DataFrame, cells: bool) -> dict[str, float]:
    size = next((name for name in frame if name.startswith(("area_", "volume_"))), None)
    if frame.empty or size is None:
        return {}
    if not cells:
        size = "volume_ml" if "volume_ml" in frame else size
        return {size: frame[size].sum()}
    contrasts = [name for name in frame if name.startswith("mean_corrected")]
    medians = frame[[size, *contrasts]].astype(float).abs().dropna(axis=1, how="all").median()
    return {"the number of cells": len(frame), **{f"median {name}": value for name, value in medians.items()}}


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
