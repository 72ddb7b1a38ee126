"""The widget that follows cells through a movie, and mends their tracks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import CheckBox, Container, SpinBox
from napari.layers import Image, Layer

from napari_kconvex.errors import InputError
from napari_kconvex.io.tables import write_table
from napari_kconvex.io.tracks import ENDING
from napari_kconvex.progress import Progress
from napari_kconvex.results.layers import pack
from napari_kconvex.results.tracks import Tracks
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.clicks import on_click
from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.forms import Fold, Text, add_scrolling, button, column, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.proxies import unwrapped
from napari_kconvex.widgets.controls.quitting import QuitGuard
from napari_kconvex.widgets.controls.settings_form import SettingsForm
from napari_kconvex.widgets.controls.table import Table
from napari_kconvex.widgets.tracking.layers import TrackLayers
from napari_kconvex.widgets.tracking.mending import MendingTools
from napari_kconvex.widgets.tracking.movie import MovieChoice, MovieSource
from napari_kconvex.widgets.tracking.plot import TrackPlot
from napari_kconvex.widgets.tracking.sources import CellSources
from napari_kconvex.workflows.tracking import LONGEST_GAP, MAX_GAP
from napari_kconvex.workflows.tracking.session import TrackSession
from napari_kconvex.workflows.tracking.track import load_tracks, track

_FORMATS = {"Tracks, to open again": ENDING, "Label movie": ".ome.tif", "Table of cells": ".csv"}
_ANEW = "With seeds, or with other axes, channels or spacing, the tracks are made anew without your edits. Go on?"


@dataclass(eq=False)
class Work:
    """What has been done on one movie.

    Attributes
    ----------
    saved
        The tracks that were last written to be opened again, or read.
    depths
        How deep the cells of each frame lie, by its packed outlines.
    """

    movie: MovieSource
    session: TrackSession
    layers: TrackLayers
    saved: Tracks | None = None
    depths: dict[bytes, int] = field(default_factory=dict)

    @property
    def tracks(self) -> Tracks:
        return self.session.tracks

    @property
    def unsaved(self) -> bool:
        """Every edit makes new frames, and undo brings the old ones back."""
        return self.saved is None or self.saved.frames is not self.tracks.frames


_works: dict[Layer, Work] = {}
"""The work on each movie. It is kept while the movie is open, also when the widget is not."""


def _forget(event: Any) -> None:
    _works.pop(event.value, None)


def _unsaved() -> list[str]:
    return [layer.name for layer, work in _works.items() if work.unsaved]


class TrackWidget(Container):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(labels=False)
        self.viewer = viewer = unwrapped(napari_viewer)
        self.bar, self.hint, self.choice = JobBar(viewer), Text(), MovieChoice(viewer)
        self.hint.keep_room(lines=2)
        self.bar.keep_room()
        self.selected: int | None = None
        self.selected_at = 0
        self.settings = Settings()
        self.form = SettingsForm(Settings, "cells", self._on_setting, "auto")
        self.max_gap = SpinBox(
            value=MAX_GAP,
            min=0,
            max=LONGEST_GAP,
            label="Longest gap",
            tooltip="For how many frames a cell may be missed.",
        )
        self.divisions = CheckBox(value=True, text="Cells divide", tooltip="Untick it for things that do not divide.")
        self.sources = CellSources(viewer)
        self.run_button = button(
            "Track", "Find and link the cells. Tracks that you have edited stay as they are.", self.reported(self.run)
        )
        self.undo_button = button(
            "Undo", "Take back the last edit.", self.reported(lambda: self.edit(TrackSession.undo))
        )
        self.redo_button = button("Redo", "Make the edit again.", self.reported(lambda: self.edit(TrackSession.redo)))
        self.save_button = button("Save…", "Write the tracks, the label movie or the table.", self.reported(self.save))
        self.export_button = button(
            "CTC…", "Write Cell Tracking Challenge files into a folder.", self.reported(self.export)
        )
        self.open_button = button("Open…", "Go on with saved tracks of this movie.", self.reported(self.open))
        self.tools, self.plot, self.lineage = MendingTools(self), TrackPlot(viewer, self.visit), Table()
        body = column(
            column(self.choice.image, self.choice.axes, labels=True),
            row(self.run_button, self.undo_button, self.redo_button),
            self.bar,
            self.hint,
            self.tools.controls,
            self.plot,
            row(self.save_button, self.export_button, self.open_button),
            Fold("Lineage", [self.lineage], labels=False),
            self.sources.fold,
            Fold("Settings", [self.max_gap, self.divisions, *self.form.controls.values()]),
        )
        body.native.layout().addStretch(1)
        add_scrolling(self, body)

        self._connections = connections = Connections()
        connections.append(viewer.mouse_drag_callbacks, on_click(self.tools.clicked))
        connections.callback(self.bar.cancel)
        connections.callback(self.plot.bar.cancel)
        viewer.layers.events.removed.connect(_forget)
        self.choice.image.changed.connect(self._on_movie)
        connections.callback(self.choice.image.changed.disconnect)
        self.choice.axes.native.editingFinished.connect(self._display_sources)
        connections.connect(viewer.layers.events.inserted, self._on_inserted)
        self.lineage.picked.connect(lambda track: self.visit(track, self.require().tracks.spans[track][0]))
        self.native.destroyed.connect(lambda: connections.close())
        self.native_parent_changed.connect(lambda parent: connections.close() if parent is None else None)
        QuitGuard(self, viewer, _unsaved)
        self._on_movie()

    @property
    def busy(self) -> bool:
        return self.bar.busy or self.plot.bar.busy

    @property
    def work(self) -> Work | None:
        return _works.get(self.choice.image.value)

    def require(self) -> Work:
        if self.work is None:
            raise InputError("There are no tracks yet; press Track, or open saved ones.")
        return self.work

    def reported(self, action: Callable[[], None]) -> Callable[[], None]:
        """Return a function that does `action`, and shows its error."""

        def use() -> None:
            with self.bar.reporting():
                action()

        return use

    def run(self) -> None:
        movie, settings, work = self.choice.movie(), self.settings, self.work
        seeds, options = self.sources.marked(movie), self.sources.options(movie)
        options |= {"max_gap": self.max_gap.value, "divisions": self.divisions.value}
        if work is not None and seeds is None and work.movie.source.identity == movie.source.identity:
            self.edit(lambda session: session.solve(settings, **options))
        elif work is None or not work.session.can_undo or dialogs.confirm(self, "Track anew", _ANEW):
            self._replace(
                movie, lambda progress: track(movie.frames, seeds, settings=settings, progress=progress, **options)
            )

    def edit(
        self, action: Callable[[TrackSession], Any], select: int | None = None, then: Callable[[], None] | None = None
    ) -> None:
        """Make an edit off the GUI thread, and show it. One that fails or is cancelled changes nothing."""
        work = self.require()
        session = work.session.copy()

        def job(progress: Progress) -> Work:
            session.progress = progress
            action(session)
            return replace(work, session=session)

        self._start(work.movie, job, select or self.selected, then)

    def select(self, track: int | None) -> None:
        work = self.work
        self.selected = track if work is not None and track in work.tracks.spans else None
        if work is not None:
            self.selected_at = work.movie.time(self.viewer)
            work.layers.mark(work.tracks, work.movie, self.selected)
        self.plot.select(self.selected)
        self.lineage.select(self.selected)
        self.hint.value = self._advice()

    def visit(self, track: int, time: int) -> None:
        """Select a track, and show it in one of its frames."""
        work = self.require()
        frame = work.tracks.frames[time]
        if track in frame.ids:
            work.movie.go_to(self.viewer, time, frame.centres[frame.ids == track][0])
        self.select(track)

    def save(self) -> None:
        work = self.require()
        tracks = work.tracks

        def write(progress: Progress, path: Path) -> None:
            if path.suffix.lower() == ".csv":
                write_table(tracks.measure(progress=progress), path, overwrite=True)
            else:
                tracks.save(path, overwrite=True, progress=progress)
            if path.name.lower().endswith(ENDING):
                work.saved = tracks

        if path := dialogs.ask_to_save(self, "Save the tracks", f"{work.movie.source.name}{ENDING}", _FORMATS):
            self._write(lambda progress: write(progress, path), path)

    def export(self) -> None:
        tracks = self.require().tracks
        if folder := dialogs.ask_for_folder(self, "A folder for the Cell Tracking Challenge files"):
            question = f"Replace the masks and tracks in {folder}?"
            if not (taken := any(folder.glob("mask*.tif"))) or dialogs.confirm(self, "Replace files", question):
                self._write(lambda progress: tracks.save(folder, overwrite=taken, progress=progress), folder)

    def open(self) -> None:
        movie = self.choice.movie()
        if path := dialogs.ask_to_open(self, "Open tracks", "Tracks", ENDING):
            options = self.sources.unsaved(movie)
            self._replace(movie, lambda progress: load_tracks(path, movie.frames, **options), saved=True)

    def _replace(self, movie: MovieSource, make: Callable[[Progress], Tracks], *, saved: bool = False) -> None:
        """Take other tracks for the movie. That is one step to undo, if its axes are as they were."""
        old = self.work
        layers = TrackLayers(self.viewer) if old is None else old.layers
        session = old.session.copy() if old is not None and old.movie.source.axes == movie.source.axes else None

        def job(progress: Progress) -> Work:
            tracks = make(progress)
            if session is not None:
                session.take(tracks)
            return Work(movie, session or TrackSession(tracks), layers, tracks if saved else old.saved if old else None)

        self._start(movie, job, None, self._display_settings)

    def _start(
        self, movie: MovieSource, make: Callable[[Progress], Work], select: int | None, then: Callable[[], None] | None
    ) -> None:
        self._require_idle()

        def job(progress: Progress) -> Work:
            work = make(progress)
            shape, known = work.tracks.shape, work.depths
            frames = work.tracks.frames
            return replace(work, depths={f.packed: known.get(f.packed) or len(pack(f.parts(), shape)) for f in frames})

        def done(work: Work) -> None:
            _works[movie.source.layer] = work
            if then is not None:
                then()
            work.layers.show(work.tracks, work.movie, max(work.depths.values()))
            self.bar.say(" ".join(work.tracks.notes))
            self._display(select)

        self.bar.say("")
        self.bar.run(job, done, layers=[movie.source.layer])

    def _write(self, job: Callable[[Progress], None], path: object) -> None:
        self._require_idle()
        self.bar.run(job, lambda _: self.bar.say(f"Wrote {path}."))

    def _require_idle(self) -> None:
        if self.bar.busy:
            raise InputError("The last step is still running; wait for it, or press Cancel.")

    def _on_setting(self, name: str, value: Any) -> None:
        with self.bar.reporting():
            self.settings = self.settings.replace(**{name: value})
        self.form.display(self.settings, {})

    def _on_inserted(self, event: Any) -> None:
        if isinstance(event.value, Image):  # it may be one more channel
            self._display_sources()

    def _on_movie(self) -> None:
        self.bar.cancel()
        self.tools.put_away()
        self.choice.suggest_axes()
        if self.work is not None:
            self.choice.axes.value = self.work.movie.source.axes
        self._display_settings()
        self._display(None)

    def _display_settings(self) -> None:
        if self.work is not None:
            tracks = self.work.tracks
            self.settings = tracks.settings
            self.max_gap.value, self.divisions.value = tracks.options["max_gap"], tracks.options["divisions"]
        self.form.display(self.settings, {})
        self._display_sources()

    def _display_sources(self) -> None:
        movie = None
        with suppress(InputError):  # pressing Track says what is wrong
            movie = self.choice.movie()
        self.sources.display(movie, {} if self.work is None else self.work.tracks.options)

    def _display(self, select: int | None) -> None:
        work = self.work
        self.undo_button.enabled = work is not None and work.session.can_undo
        self.redo_button.enabled = work is not None and work.session.can_redo
        self.tools.controls.enabled = self.save_button.enabled = self.export_button.enabled = work is not None
        self.lineage.frame = self.lineage.frame[:0] if work is None else work.tracks.lineage
        self.plot.follow(None if work is None else work.tracks)
        self.select(select)

    def _advice(self) -> str:
        if self.choice.image.value is None:
            return "Open a movie with File > Open, or try File > Open Sample > k-convexity."
        if self.work is None:
            return "Check the axes, and press Track."
        tracks = self.work.tracks
        if self.selected is None:
            return f"{tracks.summary}. Click a cell to select it. A correction carries forward from its frame."
        first, last = tracks.spans[self.selected]
        daughters = [str(child) for child, parent in tracks.parents.items() if parent == self.selected]
        mother = f", daughter of {tracks.parents[self.selected]}" if self.selected in tracks.parents else ""
        divides = f", mother of {' and '.join(daughters)}" if daughters else ""
        return f"Track {self.selected}: frames {first} to {last}{mother}{divides}."
