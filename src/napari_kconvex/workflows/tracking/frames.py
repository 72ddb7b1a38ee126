"""Turn what callers pass into a checked movie, and solve its frames alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from statistics import mode
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.imageops.points import without
from napari_kconvex.io.movies import Movie, read_movie
from napari_kconvex.models.cells.calibration.calibrate import Calibration
from napari_kconvex.progress import Progress, silent
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.results.tracks import centre_of
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cells import beside_nuclei, calibrate, segment_cells
from napari_kconvex.workflows.inputs import as_scan, as_seeds, require_finite
from napari_kconvex.workflows.tracking.exposure import Exposure, matched

MARGIN = 2.0
"""How many diameters of the image round a cell are solved with it."""


def as_movie(
    movie: Any,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    units: str | None = None,
    like: Any = None,
) -> Movie:
    """Return checked frames from a scan with a time axis, an array with time first, a list of frames or a path."""
    if isinstance(movie, str | PathLike):
        movie = read_movie(movie, spacing=spacing, units=units, channel_axis=channel_axis)
        spacing = units = channel_axis = None
    elif isinstance(movie, Scan):
        if movie.time_axis is None:
            raise InputError(
                f"The image has shape {movie.data.shape} and no time axis; name that with time_axis= in `read`."
            )
        channel_axis, movie = _within_frame(channel_axis, movie.data.ndim, movie.time_axis), Movie.of(movie)
    elif not isinstance(movie, Sequence):
        if np.ndim(movie) < 3:
            raise InputError(
                f"The movie has shape {np.shape(movie)}; it needs time first, and then 2 or 3 spatial axes."
            )
        channel_axis = _within_frame(channel_axis, movie.ndim, 0)
    elif len(movie) and channel_axis is not None:
        channel_axis = _within_frame(channel_axis, len(_shape(movie[0])) + 1, 0)
    count = movie.shape[0] if hasattr(movie, "shape") else len(movie)
    if not count:
        raise InputError("The movie has no frames; pass at least one.")
    try:
        first = as_scan(movie[0], spacing, channel_axis, units, like=like)
    except InputError as error:
        counting = " For a movie, add 1 to channel_axis, which counts time too." * ("channel_axis=" in str(error))
        raise InputError(f"In frame 0: {error}{counting}") from None

    def fetch(time: int) -> Scan:
        frame = movie[time]
        if (shape := _shape(frame)) != first.data.shape:
            raise InputError(f"Frame {time} has shape {shape}, and the first {first.data.shape}; make them all alike.")
        with naming(time):
            return replace(first, data=as_scan(frame, first.spacing, first.channel_axis).data)

    return Movie(count, fetch, getattr(movie, "sources", ()))


def _shape(frame: Any) -> tuple[int, ...]:
    return np.shape(frame.data if isinstance(frame, Scan) else frame)


def _within_frame(axis: int | None, ndim: int, time_axis: int) -> int | None:
    """Return which axis of a frame an axis of the movie is."""
    if axis is None:
        return None
    if not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim or axis % ndim == time_axis:
        raise InputError(f"channel_axis is {axis}; it counts the movie's {ndim} axes, of which {time_axis} is time.")
    return int(axis % ndim - (axis % ndim > time_axis))


@contextmanager
def naming(time: int) -> Iterator[None]:
    """Say in which frame bad input was met."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In frame {time}: {error}") from None


class FrameSolver:
    """Finds and outlines the cells of any frame under one calibration.

    `options` are keywords of `segment_cells`. Those that are images are movies here.
    """

    def __init__(self, movie: Sequence[Scan], settings: Settings, options: Mapping[str, Any]) -> None:
        self.movie, self.settings, self.first = movie, settings.replace(parts={}), movie[0]
        self.background = as_seeds(None, options.get("background"), self.first.shape).background
        given = {name: options.get(name) for name in ("nuclei", "labels", "probability", "channels", "classifier")}
        self._images = {
            name: self._alongside(name, value)
            for name, value in given.items()
            if value is not None and name not in ("channels", "classifier") and not np.isscalar(value)
        }
        self._plain = {name: value for name, value in given.items() if value is not None and name not in self._images}
        self._calibration = options.get("calibration")
        if not isinstance(self._calibration, Calibration | None):
            raise InputError("The calibration is not what `calibrate` returned; pass that, or leave it out.")
        self._references: dict[str, Exposure] = {}
        self._loaded: dict[int, Scan] = {}

    def _alongside(self, name: str, value: Any) -> Movie:
        frames = as_movie(value, like=np.broadcast_to(False, self.first.shape))
        if (len(frames), *frames[0].shape) != (wanted := (len(self.movie), *self.first.shape)):
            raise InputError(f"{name} has shape {(len(frames), *frames[0].shape)}; it needs the movie's {wanted}.")
        if len(frames[0].channels((slice(0, 1),) * len(self.first.shape))) > 1:
            raise InputError(f"{name} has several channels; pass a movie of one.")
        return frames

    def frame(self, time: int) -> Scan:
        """Return a frame with its pixels in memory, as bright as the calibrated one. The last two are kept."""
        self.start()
        if time not in self._loaded:
            self._loaded = {**dict(list(self._loaded.items())[-1:]), time: self._read("cells", time)}
        return self._loaded[time]

    def start(self, seeds: Prompts | None = None) -> None:
        """Calibrate on the clicks in the first frame, or else on the most typical of three frames."""
        if self._calibration is not None:
            return
        count = len(self.movie)
        times = [0] if seeds is not None or count < 6 else [0, count // 2, count - 1]
        tried = {time: self._calibrated(time, seeds) for time in times}
        # A frame without cells fits badly, and says nothing of their size.
        times = [time for time in times if tried[time].fit >= max(each.fit for each in tried.values()) / 2]
        usual = mode(tried[time].appearance for time in times)
        times = sorted(
            (time for time in times if tried[time].appearance == usual), key=lambda time: tried[time].diameter
        )
        time = times[(len(times) - 1) // 2]
        names = ["cells", *self._images.keys() & {"nuclei"}]
        self._references = {name: Exposure.of(self._read(name, time)) for name in names}
        self._calibration = tried[time]

    @property
    def calibration(self) -> Calibration:
        self.start()
        assert self._calibration is not None
        return self._calibration

    @property
    def diameter(self) -> float:
        return self.calibration.diameter

    def find(self, time: int, seeds: Any = None, progress: Progress = silent) -> Segmentation:
        """Return all the cells of a frame, or those that are seeded."""
        scan, calibration = self.frame(time), self.calibration
        options = self._options(time, seeded=seeds is not None)
        with naming(time):
            return segment_cells(
                scan,
                seeds,
                self.background,
                settings=self.settings,
                calibration=calibration,
                progress=progress,
                **options,
            )

    def outline(
        self, time: int, seeds: Mapping[int, np.ndarray], others: Sequence[Part], outside: np.ndarray | None = None
    ) -> dict[int, Part]:
        """Return the seeded cells, solved in a window among the `others` of the frame and clear of `outside`.

        Also return, solved anew, those others that hold a seed: they were two cells taken for one.
        """
        scan = self.frame(time)
        reach = np.ceil(MARGIN * self.diameter / np.array(scan.spacing))
        windows = [boxes.grown(boxes.around_points(points), reach, scan.shape) for points in seeds.values()]
        background = self.background if outside is None else np.concatenate([self.background, outside])
        found: dict[int, Part] = {}
        for window in _merged(windows):
            strokes = {i: points for i, points in seeds.items() if boxes.holds(window, points).all()}
            wanted, middles = set(strokes), np.array([points.mean(axis=0) for points in strokes.values()])
            for other in others:
                own = other.seeds[boxes.holds(window, other.seeds)]
                if (held := other.covers(np.rint(middles).astype(int))).any():
                    own, wanted = _far_side(other, middles[held].mean(axis=0)), wanted | {other.id}
                elif not len(other.seeds):
                    own = np.rint(centre_of(other.pixels)).astype(int)[None]
                strokes[other.id] = own[boxes.holds(window, own)]
            cells = self._solve(time, window, strokes, background[boxes.holds(window, background)])
            found |= {cell.id: cell for cell in cells if cell.id in wanted and cell.patch.any()}
        return found

    def _solve(self, time: int, window: Box, strokes: dict[int, np.ndarray], background: np.ndarray) -> list[Part]:
        """Solve in a window. A cell's prior is laid in the window's coordinates, and so is left behind."""
        scan, corner = self.frame(time), boxes.corner(window)
        scan = replace(scan, data=scan.channels(window), channel_axis=0)
        options = self._options(time, window, seeded=True)
        cells = segment_cells(
            scan,
            {i: points - corner for i, points in strokes.items()},
            without(background, np.concatenate(list(strokes.values()))) - corner,
            settings=self.settings,
            calibration=self.calibration,
            **(beside_nuclei(scan, self._plain["nuclei"], options) if "nuclei" in self._plain else options),
        )
        return [
            replace(cell, box=boxes.shifted(cell.box, window), seeds=cell.seeds + corner, prior=None)
            for cell in cells.parts
        ]

    def _options(self, time: int, window: Box | None = None, *, seeded: bool = False) -> dict[str, Any]:
        unwanted = ("labels", "nuclei") if seeded else ()
        images = {name: self._read(name, time).channels(window)[0] for name in self._images if name not in unwanted}
        return {name: value for name, value in self._plain.items() if name not in unwanted} | images

    def _read(self, name: str, time: int) -> Scan:
        scan = self._images.get(name, self.movie)[time]
        scan = replace(scan, data=np.asarray(scan.data))
        with naming(time):
            require_finite(scan.data)
        return matched(scan, self._references[name]) if name in self._references else scan

    def _calibrated(self, time: int, seeds: Prompts | None) -> Calibration:
        scan, options = self._read("cells", time), self._options(time)
        if (labels := options.pop("labels", None)) is not None and seeds is None:
            seeds = as_seeds(labels, None, scan.shape, cells=True)
        with naming(time):
            return calibrate(scan, seeds, self.settings, **options)


def _far_side(cell: Part, intruder: np.ndarray) -> np.ndarray:
    """Return a seed for what is left of a cell when another is found in it, at `intruder`."""
    pixels = patches.pixels(cell.pixels)
    aim = 1.5 * pixels.mean(axis=0) - 0.5 * intruder
    return pixels[np.square(pixels - aim).sum(axis=1).argmin()][None]


def _merged(windows: list[Box]) -> list[Box]:
    """Return boxes that do not meet, each of which encloses some of the windows."""
    while any(meeting := meeting_boxes(windows)):
        pairs = np.array([(at, other) for at, near in enumerate(meeting) for other in near]).T
        count, groups = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(windows),) * 2))
        windows = [boxes.enclosing(windows[at] for at in np.flatnonzero(groups == group)) for group in range(count)]
    return windows
