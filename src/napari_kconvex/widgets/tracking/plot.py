"""A plot of any measure of the tracks over time."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.backend_bases import MouseEvent
from napari.components import ViewerModel

from napari_kconvex.progress import Progress
from napari_kconvex.results.track_plot import measures, track_plot
from napari_kconvex.results.tracks import DELETED, Tracks
from napari_kconvex.widgets.controls.figure_view import FigureView
from napari_kconvex.widgets.controls.forms import choice
from napari_kconvex.widgets.controls.jobs import JobBar

_HEIGHT = 190


class TrackPlot(FigureView):
    """Measures tracks in the background and plots them. A click on a curve calls `picked` with its track and frame."""

    def __init__(self, viewer: ViewerModel, picked: Callable[[int, int], None]) -> None:
        self._picked = picked
        self.table = pd.DataFrame()
        self.measure = choice(choices=lambda _: measures(self.table), tooltip="The measure to plot over time.")
        self.bar = JobBar()
        super().__init__(viewer, self.measure, self.bar)
        self._selected: int | None = None
        self._measured: dict[Any, tuple[list[int], pd.DataFrame]] = {}
        self.measure.changed.connect(lambda: self._draw())

    def follow(self, tracks: Tracks | None) -> None:
        """Plot these tracks. Only the frames whose outlines have changed are measured again."""
        if tracks is None:
            self.bar.cancel()
            self._show(pd.DataFrame())
            return

        def job(progress: Progress) -> pd.DataFrame:
            tables, measured = [], {}
            for time, frame in enumerate(tracks.frames):
                progress(time / len(tracks), "Measuring")
                key = tracks.movie, time, frame.packed, frame.nuclear, (frame.ids == DELETED).tobytes()
                if key not in self._measured:
                    self._measured[key] = frame.ids.tolist(), tracks[time].measure()
                ids, table = measured[key] = self._measured[key]
                tables.append(table.assign(id=table["id"].map(dict(zip(ids, frame.ids.tolist(), strict=True)))))
            self._measured = measured
            return tracks.joined(tables)

        self.bar.run(job, self._show)

    def select(self, track: int | None) -> None:
        if track != self._selected:
            self._selected = track
            self._draw()

    def _show(self, table: pd.DataFrame) -> None:
        self.table = table
        with self.measure.changed.blocked():
            self.measure.reset_choices()
        self._draw()

    def _draw(self) -> None:
        self.remove_figure()
        self.measure.visible = bool(len(self.table))
        if len(self.table):
            canvas = self.show_figure(track_plot(self.table, self.measure.value, self._selected), _HEIGHT)
            canvas.mpl_connect("button_press_event", lambda event: self._on_click(event))

    def _on_click(self, event: MouseEvent) -> None:
        if event.xdata is not None:
            rows = self.table[self.table["frame"] == round(event.xdata)].dropna(subset=[self.measure.value])
            if len(rows):
                nearest = rows.loc[(rows[self.measure.value] - event.ydata).abs().idxmin()]
                self._picked(int(nearest["id"]), int(nearest["frame"]))
