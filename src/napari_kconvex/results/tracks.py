"""The result of tracking: the cells of each frame under ids that last, and which cell came from which."""

import math
import pickle
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.nuclei import Nuclei
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.results.track_plot import track_plot
from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DELETED = 0
"""In place of a track's id: a cell that the user has deleted. It is kept so that it is not found again."""

LABELS_IN_MEMORY = 2**27
"""A label movie of more bytes than this is kept in a temporary file."""


def centre_of(patch: Patch) -> np.ndarray:
    """Return the centroid of a patch, in pixels."""
    return np.array([axis.mean() for axis in np.nonzero(patch[1])]) + boxes.corner(patch[0])


def _packed(value: object) -> bytes:
    """These bytes never come from a file, and never go to one."""
    return zlib.compress(pickle.dumps(value), 1)


def _unpacked(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


@dataclass(frozen=True, eq=False)
class Frame:
    """The cells of one time point. Their outlines are kept compressed, at a few hundred bytes a 2D cell.

    Attributes
    ----------
    ids, centres
        Each cell's track, and its centroid in pixels.
    pinned
        Whether the user has drawn, corrected or linked the cell in this frame. No solve changes it then.
    nuclear
        The frame's nuclei, if it has any, compressed too.
    """

    packed: bytes
    ids: np.ndarray
    centres: np.ndarray
    pinned: np.ndarray
    nuclear: bytes = _packed(None)

    @classmethod
    def of(cls, parts: Iterable[Part], ndim: int, pinned: Iterable[int] = (), nuclei: Nuclei | None = None) -> "Frame":
        """Return the frame of cells whose ids are those of their tracks. `pinned` are ids too."""
        parts = [part for part in parts if part.patch.any()]
        ids = np.array([part.id for part in parts], np.int64)
        centres = np.array([centre_of(part.pixels) for part in parts]).reshape(-1, ndim)
        return cls(_packed(parts), ids, centres, np.isin(ids, list(pinned)), _packed(nuclei))

    def nuclei(self) -> Nuclei | None:
        return _unpacked(self.nuclear)

    def parts(self) -> list[Part]:
        """Return the cells, deleted ones included, in the order of `ids`."""
        parts = zip(_unpacked(self.packed), self.ids.tolist(), strict=True)
        return [replace(part, id=i, object=cell_name(i)) for part, i in parts]

    def with_parts(self, parts: Iterable[Part], without: Iterable[int] = (), pinned: Iterable[int] = ()) -> "Frame":
        """Return the frame with `parts` in place of the cells of the same ids, and of those `without`."""
        parts = list(parts)
        gone = {*without, *(part.id for part in parts)} - {DELETED}
        kept = [part for part in self.parts() if part.id not in gone]
        return Frame.of([*kept, *parts], self.centres.shape[1], [*self.ids[self.pinned], *pinned], self.nuclei())


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """The cells of a movie. `tracks[t]` is the `Segmentation` of frame t, whose ids are those of the tracks.

    It never changes; a `TrackSession` makes edited copies.

    Attributes
    ----------
    parents
        The mother of each track that has one. A mother's track ends where she divides.
    movie
        The frames, for intensities and corrections. They are not saved.
    options
        The further keywords that `track` was given.
    """

    frames: tuple[Frame, ...]
    parents: Mapping[int, int]
    shape: tuple[int, ...]
    geometry: Geometry
    settings: Settings = field(default_factory=Settings)
    movie: Sequence[Scan] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<{len(self.ids)} tracks in {len(self)} frames of {self.shape}>"

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[Segmentation]:
        return (self[time] for time in range(len(self)))

    def __getitem__(self, time: int) -> Segmentation:
        return replace(self.outlines(time), scan=None if self.movie is None else self.movie[time])

    def outlines(self, time: int) -> Segmentation:
        """Return the cells of a frame without its image."""
        if not isinstance(time, int | np.integer) or not -len(self) <= time < len(self):
            raise InputError(f"There is no frame {time!r}; the movie has those from 0 to {len(self) - 1}.")
        frame = self.frames[time]
        parts = sorted((part for part in frame.parts() if part.id != DELETED), key=lambda part: part.id)
        return Segmentation(tuple(parts), self.shape, self.geometry, "cells", self.settings, nuclear=frame.nuclei())

    @cached_property
    def points(self) -> np.ndarray:
        """A row a cell and frame: id, frame and centroid in pixels, by id and frame. A napari Tracks layer takes it."""
        rows = np.concatenate(
            [np.c_[frame.ids, np.full(len(frame.ids), time), frame.centres] for time, frame in enumerate(self.frames)]
        )
        rows = rows[rows[:, 0] != DELETED]
        return rows[np.argsort(rows[:, 0], kind="stable")]

    @cached_property
    def spans(self) -> dict[int, tuple[int, int]]:
        """The first and the last frame of each track, by rising id."""
        ids, times = self.points[:, :2].astype(np.int64).T
        ids, starts, counts = np.unique(ids, return_index=True, return_counts=True)
        return {int(i): (int(times[at]), int(times[at + n - 1])) for i, at, n in zip(ids, starts, counts, strict=True)}

    @property
    def ids(self) -> list[int]:
        return list(self.spans)

    @property
    def lineage(self) -> "pd.DataFrame":
        """A row a track: `id`, its `first` and `last` frame, and its `parent`, which is 0 for none."""
        import pandas as pd

        rows = [(i, *span, self.parents.get(i, 0)) for i, span in self.spans.items()]
        return pd.DataFrame(np.array(rows, np.int64).reshape(-1, 4), columns=["id", "first", "last", "parent"])

    @property
    def summary(self) -> str:
        counts = {"track": len(self.spans), "division": len(set(self.parents.values())), "frame": len(self)}
        return "{}, {} in {}".format(*(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()))

    @property
    def label_type(self) -> np.dtype:
        return np.promote_types(np.uint16, np.min_scalar_type(max(self.spans, default=0)))

    @cached_property
    def labels(self) -> np.ndarray:
        """The track id of each pixel, (t, y, x) or (t, z, y, x). Of overlapping cells, the nearest seed's shows."""
        shape, dtype = (len(self), *self.shape), self.label_type
        if math.prod(shape) * dtype.itemsize <= LABELS_IN_MEMORY:
            labels = np.zeros(shape, dtype)
        else:
            with tempfile.TemporaryFile() as file:
                labels = np.memmap(file, dtype, "w+", shape=shape)
        for time in range(len(self)):
            labels[time] = self.outlines(time).labels
        return labels

    def measure(self, *, progress: Progress | None = None) -> "pd.DataFrame":
        """Return a row a cell and frame: `frame`, the columns of `Segmentation.measure`, `parent`, and the speed."""
        tables = []
        for time in range(len(self)):
            (progress or silent)(time / len(self), "Measuring")
            tables.append(self[time].measure())
        return self.joined(tables)

    def joined(self, tables: "Sequence[pd.DataFrame]") -> "pd.DataFrame":
        """Return the table of `measure` from those of the frames."""
        import pandas as pd

        timed = [table.assign(frame=time) for time, table in enumerate(tables)]
        table = pd.concat([each for each in timed if len(each)] or timed[:1])
        table = table.sort_values(["id", "frame"], ignore_index=True)
        table.insert(1, "frame", table.pop("frame"))
        table.insert(2, "parent", np.array([self.parents.get(i, 0) for i in table["id"]], np.int64))
        steps = np.diff(self.points, axis=0, prepend=np.nan)
        steps[steps[:, 0] != 0] = np.nan
        unit = self.geometry.length_unit
        table[f"speed_{unit}_per_frame"] = np.linalg.norm(steps[:, 2:] * self.geometry.spacing, axis=1) / steps[:, 1]
        return table

    def plot(self, measure: str | None = None) -> "Figure":
        """Return a Matplotlib figure of a column of `measure` over time; by default, of the area or the volume."""
        return track_plot(self.measure(), measure)

    def save(self, path: str | PathLike[str], **options: Any) -> None:
        """Write the format that the name asks for; see `napari_kconvex.io.tracks.save_tracks`."""
        from napari_kconvex.io.tracks import save_tracks

        save_tracks(self, path, **options)
