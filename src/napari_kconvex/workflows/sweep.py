"""Choosing theta and smoothness: solving one outlined case over a grid of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.morphology import connected_components
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.inputs import as_scan, as_seeds, as_settings
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THETAS = (10, 20, 30, 45, 60, 75)
SMOOTHNESSES = (0.25, 0.5, 1, 2, 4)
MAX_RUNS = 1000
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The scores of one case over a grid of settings.

    Attributes
    ----------
    table
        A row a run: `theta`, `smoothness`, `dice`, `precision`, `recall` and, for one object, its number of `pieces`.
    best, result
        The settings of the first run with the highest Dice, and what they gave.
    """

    table: pd.DataFrame
    best: Settings
    result: Segmentation

    def __repr__(self) -> str:
        theta = "" if self.table.theta.isna().all() else f"theta {self.best.theta:g} and "
        return (
            f"The best of {len(self.table)} runs has {theta}smoothness {self.best.smoothness:g}: "
            f"Dice {self.table.dice.max():.3f}."
        )

    def plot(self, path: str | PathLike[str] | None = None, *, overwrite: bool = False) -> "Figure":
        """Return a plot of Dice over theta, a line for each smoothness, and write it to `path` if given."""
        from matplotlib import colormaps
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.4, 4), layout="constrained")
        axes, table = figure.subplots(), self.table
        across = "theta" if table.theta.nunique() > 1 else "smoothness"
        lines = list(table.groupby("smoothness")) if across == "theta" else [(None, table)]
        for (value, rows), colour in zip(lines, colormaps["viridis"](np.linspace(0, 0.85, len(lines))), strict=True):
            axes.plot(rows[across], rows.dice, "o-", color=colour, label=None if value is None else f"{value:g}")
        top = table.loc[table.dice.idxmax()]
        axes.plot(top[across], top.dice, "o", markersize=14, fillstyle="none", color="crimson")
        axes.set(xlabel="theta (degrees)" if across == "theta" else across, ylabel="Dice")
        axes.set_title(repr(self), fontsize=10)
        axes.grid(alpha=0.3)
        if across == "theta":
            figure.legend(title="smoothness", loc="outside right center")
        if path is not None:
            check_output(path, overwrite=overwrite, suffixes=PLOT_SUFFIXES)
            with atomic(
                path, overwrite=overwrite, inputs=self.result.scan.sources if self.result.scan else ()
            ) as draft:
                figure.savefig(draft, dpi=130)
        return figure


def sweep(
    image: Any,
    seeds: Any,
    truth: Any,
    background: Any = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    theta: Sequence[float] | float = THETAS,
    smoothness: Sequence[float] | float = SMOOTHNESSES,
    cells: bool = False,
    units: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Segment one case with every pair of `theta` and `smoothness`, and score each result against `truth`.

    What does not depend on these two, such as the intensity models and the geodesic distances, is computed once.

    Parameters
    ----------
    image, seeds, background, spacing, channel_axis, settings, units, progress
        As for `segment`. A part with a theta of its own keeps it; if no part uses the common one, it is not varied.
    truth
        The object's mask. With `cells`, a label image or a stack with one mask a cell. A result will do for either.
    cells
        Sweep `segment_cells` instead. Dice is then the mean over the true cells.
    """
    scan, settings = as_scan(image, spacing, channel_axis, units, like=seeds), as_settings(settings)
    marks = as_seeds(seeds, background, scan.shape, cells=cells)
    truth = _as_truth(truth, scan.shape, cells)
    owners = [settings.parts.get(part_id) for part_id in marks.strokes] or [None]
    varied = any(
        ((own and own.prior) or settings.prior) == "hedgehog" and (not own or own.theta is None) for own in owners
    )
    thetas, smoothnesses = _values(theta, "theta"), _values(smoothness, "smoothness")
    if len(thetas) * len(smoothnesses) > MAX_RUNS:
        raise InputError(f"{len(thetas)} x {len(smoothnesses)} settings are over {MAX_RUNS} runs; list fewer values.")
    pairs = list(product(thetas if varied else [None], smoothnesses))
    runs = [settings.replace(theta=angle if varied else settings.theta, smoothness=weight) for angle, weight in pairs]
    if cells:
        from napari_kconvex.workflows.cell_segmenter import CellSegmenter
    editor = CellSegmenter(scan) if cells else ObjectSegmenter(scan)
    rows, best = [], None
    for number, (run, (angle, weight)) in enumerate(zip(runs, pairs, strict=True)):
        result = editor.solve(marks, run, within(progress or silent, number / len(runs), (number + 1) / len(runs)))
        scores = _cell_scores(result, truth) if cells else _object_scores(result, truth)
        rows.append({"theta": np.nan if angle is None else angle, "smoothness": weight, **scores})
        if best is None or scores["dice"] > best[0]:
            best = scores["dice"], run, result
    assert best is not None
    return Sweep(pd.DataFrame(rows), *best[1:])


def _values(given: Any, name: str) -> list[float]:
    try:
        values = np.unique(np.asarray(given, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not np.isfinite(values).all():
        raise InputError(f"{name} is {given!r}; give one or more numbers to try.")
    return values.tolist()


def _as_truth(truth: Any, shape: tuple[int, ...], cells: bool) -> Any:
    if not isinstance(truth, Segmentation):
        truth = np.asarray(truth.data if isinstance(truth, Scan) else truth)
    if shape != truth.shape and not (cells and shape == truth.shape[1:]):
        raise InputError(f"The truth has shape {truth.shape} and the image {shape}; pass a mask of the same image.")
    if not (truth.parts if isinstance(truth, Segmentation) else truth.dtype.kind in "buif" and truth.any()):
        raise InputError("The truth marks no pixel; pass a mask that is non-zero inside the outline.")
    if cells:
        return truth
    return truth.union if isinstance(truth, Segmentation) else truth != 0


def _object_scores(result: Segmentation, truth: np.ndarray) -> dict[str, float]:
    box = boxes.enclosing(part.box for part in result.parts)
    union = result.union[box]
    both, found, true = (np.count_nonzero(mask) for mask in (union & truth[box], union, truth))
    return {
        "dice": 2 * both / (found + true),
        "precision": both / found,
        "recall": both / true,
        "pieces": connected_components(union)[1],
    }


def _cell_scores(result: Segmentation, truth: Any) -> dict[str, float]:
    scores = instance_scores(result, truth)
    return {"dice": scores["mean_dice"], "precision": scores["precision"], "recall": scores["recall"]}
