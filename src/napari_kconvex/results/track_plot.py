"""A measure of each track over time, as a figure."""

from typing import TYPE_CHECKING

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.results.colours import colour_of_id

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def measures(table: "pd.DataFrame") -> list[str]:
    """Return the columns of `Tracks.measure` that can be plotted."""
    return [name for name in table.select_dtypes("number") if name not in ("id", "frame", "parent")]


def track_plot(table: "pd.DataFrame", measure: str | None = None, selected: int | None = None) -> "Figure":
    """Return a curve a track, in its colour. A dotted line leads from a mother to each daughter."""
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    known = measures(table)
    if measure is not None and len(table) and measure not in known:
        raise InputError(f"There is no measure '{measure}'; there are: {', '.join(known)}.")
    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel("frame")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not len(table):
        return figure
    measure = measure or known[0]
    ids, starts = np.unique(table["id"].to_numpy(), return_index=True)
    curves = dict(zip(ids.tolist(), np.split(table[["frame", measure]].to_numpy(float), starts[1:]), strict=True))
    parents = dict(zip(curves, table["parent"].to_numpy()[starts].tolist(), strict=True))
    colours = {i: (*colour_of_id(i), 1 if selected in (None, i) else 0.3) for i in curves}
    widths = [2.5 if i == selected else 1.2 for i in curves]
    axes.add_collection(LineCollection(list(curves.values()), colors=list(colours.values()), linewidths=widths))
    born = [i for i in curves if parents[i] in curves]
    ties = [np.array([curves[parents[i]][-1], curves[i][0]]) for i in born]
    axes.add_collection(LineCollection(ties, colors=[colours[i] for i in born], linewidths=1, linestyles="dotted"))
    frames, values = np.array([curve[0] for curve in curves.values()]).T
    axes.scatter(frames, values, s=8, c=list(colours.values()))
    axes.autoscale_view()
    axes.set_ylabel(measure, parse_math=False)
    return figure
