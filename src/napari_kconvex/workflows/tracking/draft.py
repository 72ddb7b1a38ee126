"""Tracks while they are being edited: changes of ids and parents, which solve nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from napari_kconvex.results.tracks import DELETED, Tracks


class Draft:
    """A copy of tracks that can be changed. A track's daughters always go with its end."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks, self.frames, self.parents = tracks, list(tracks.frames), dict(tracks.parents)
        self._ids = count(max(tracks.ids, default=0) + 1)

    def new_id(self) -> int:
        return next(self._ids)

    def times(self, track: int) -> list[int]:
        return [time for time, frame in enumerate(self.frames) if track in frame.ids]

    def daughters(self, track: int) -> list[int]:
        return [child for child, parent in self.parents.items() if parent == track]

    def is_pinned(self, track: int, time: int) -> bool:
        frame = self.frames[time]
        return bool(frame.pinned[frame.ids == track].any())

    def pin(self, track: int, times: Iterable[int]) -> None:
        for time in times:
            frame = self.frames[time]
            self.frames[time] = replace(frame, pinned=frame.pinned | (frame.ids == track))

    def rename(self, names: Mapping[int, int], start: int = 0) -> None:
        """Give tracks other ids from frame `start` on."""
        renamed: set[int] = set()
        for time in range(start, len(self.frames)):
            frame = self.frames[time]
            if met := names.keys() & set(ids := frame.ids.tolist()):
                self.frames[time] = replace(frame, ids=np.array([names.get(i, i) for i in ids], np.int64))
                renamed |= met
        self.parents = {child: names[own] if own in renamed else own for child, own in self.parents.items()}

    def detach(self, track: int, start: int) -> int:
        """Give what a track has from frame `start` on a new id, and return that."""
        tail = self.new_id()
        self.rename({track: tail}, start)
        return tail

    def append(self, track: int, tail: int) -> None:
        """Make all of `tail` the rest of a track. Daughters that the track had until now are so no longer."""
        if self.times(tail):
            self.parents = {child: own for child, own in self.parents.items() if child != tail and own != track}
            self.rename({tail: track})

    def delete(self, track: int, start: int = 0) -> None:
        """Delete a track from frame `start` on. If that leaves one daughter of two, she continues her mother."""
        self.rename({track: DELETED}, start)
        if (times := self.times(track)) or track not in self.parents:
            self.pin(track, times[-1:])
            return
        mother = self.parents.pop(track)
        if len(sisters := self.daughters(mother)) == 1 and mother != DELETED:
            self.pin(sisters[0], self.times(sisters[0])[:1])
            self.append(mother, sisters[0])

    def finished(self) -> Tracks:
        """Return the tracks. A parent counts only if she exists, and ends before her daughter starts."""
        tracks = replace(self._tracks, frames=tuple(self.frames))
        spans = tracks.spans
        parents = {
            child: parent
            for child, parent in sorted(self.parents.items())
            if child in spans and parent in spans and spans[parent][1] < spans[child][0]
        }
        return replace(tracks, parents=parents)
