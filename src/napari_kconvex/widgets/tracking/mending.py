"""The tools that mend tracks: each is a button, and some then wait for a click on the movie."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import covering
from napari_kconvex.results.tracks import centre_of
from napari_kconvex.widgets.controls.clicks import only_looking
from napari_kconvex.widgets.controls.forms import button, column, row
from napari_kconvex.widgets.layers.outputs import add_quietly
from napari_kconvex.widgets.layers.transforms import noted

if TYPE_CHECKING:
    from napari_kconvex.widgets.tracking.widget import TrackWidget


class MendingTools:
    def __init__(self, widget: "TrackWidget") -> None:
        self._widget, self._viewer = widget, widget.viewer
        self._waiting: Callable[[int, np.ndarray], None] | None = None
        self._drawing: tuple[Labels, int, int | None] | None = None
        tools = {
            "add": ("Add cell", "Click a cell that was missed, or one of two that were taken for one.", self.add),
            "draw": ("Draw", "Paint the outline of the selected cell, or with none of a new one.", self.draw),
            "delete": ("Delete", "Delete the selected track from this frame on.", self.delete),
            "link": ("Same cell", "Click the selected cell in another frame, where it has another id.", self.link),
            "cut": ("Cut", "From this frame on, the selected track is another cell.", self.cut),
            "parent": ("Mother", "Click the mother of the selected cell, in an earlier frame.", self.set_parent),
        }
        self.buttons = {name: button(text, about, widget.reported(use)) for name, (text, about, use) in tools.items()}
        buttons = list(self.buttons.values())
        self.controls = column(row(*buttons[:3]), row(*buttons[3:]))

    def clicked(self, position: tuple[float, ...]) -> None:
        """Select the cell under a click, or give the click to the tool that waits for one."""
        work = self._widget.work
        if work is None or not only_looking(self._viewer):
            return
        time, pixel = work.movie.time(self._viewer), work.movie.source.pixel_at(position)
        waiting, self._waiting = self._waiting, None
        if not boxes.holds(boxes.whole(work.tracks.shape), pixel[None])[0]:
            self._widget.select(None)
        elif waiting is None:
            self._widget.select(self._cell_at(time, pixel))
        else:
            with self._widget.bar.reporting():
                waiting(time, pixel)

    def add(self) -> None:
        self._await("Click the cell to add.", lambda t, pixel: self._widget.edit(lambda session: session.add(t, pixel)))

    def delete(self) -> None:
        track, time = self._selected(), self._time()
        self._widget.edit(lambda session: session.remove(track, time))

    def cut(self) -> None:
        track, time = self._selected(), self._time()
        self._widget.edit(lambda session: session.cut(track, time))

    def link(self) -> None:
        track, first, last = self._selected(), *self._widget.require().tracks.spans[self._selected()]
        chosen = min(max(self._widget.selected_at, first), last)

        def join(time: int, pixel: np.ndarray) -> None:
            if time == chosen:
                raise InputError("Both cells are in one frame; press Same cell, move to another frame and click there.")
            (start, earlier), (stop, later) = sorted([(chosen, track), (time, self._required_at(time, pixel))])
            if earlier == later:
                raise InputError(f"That is track {track} already; click the cell where it has another id.")
            frames = self._widget.require().tracks.frames
            # If both tracks are there throughout, they changed places where they were nearest.
            apart = {
                t: np.linalg.norm(np.diff(frames[t].centres[np.isin(frames[t].ids, [earlier, later])], axis=0))
                for t in range(start + 1, stop + 1)
                if later in frames[t].ids
            }
            self._widget.edit(lambda session: session.link(earlier, later, min(apart, key=apart.__getitem__)), earlier)

        self._await(f"Move to another frame, and click the cell that is track {track} there.", join)

    def set_parent(self) -> None:
        track = self._selected()

        def adopt(time: int, pixel: np.ndarray) -> None:
            mother = self._cell_at(time, pixel)
            self._widget.edit(lambda session: session.set_parent(track, mother))

        self._await(f"Click the mother of track {track} in an earlier frame, or the background for none.", adopt)

    def draw(self) -> None:
        """Open the outline on a layer to paint on; at the second press, take what is painted."""
        work = self._widget.require()
        if self._drawing is not None and self._drawing[0] in self._viewer.layers:
            layer, time, track = self._drawing
            index = tuple(slice(None) if axis in "zyx" else 0 for axis in work.movie.source.axes[-layer.ndim :])
            mask = np.asarray(layer.data[index]) > 0
            if mask.any():
                self._widget.edit(lambda session: session.draw(time, mask, track), then=self.put_away)
            else:
                self.put_away()
            return
        time, track = self._time(), self._widget.selected
        cells = work.tracks.outlines(time)
        track = track if track in cells.ids else None
        mask = np.zeros(cells.shape, bool) if track is None else cells.mask(track)
        data, meta, kind = work.movie.source.at([time]).layer_data(mask.astype(np.uint8), "labels", "outline")
        layer = add_quietly(self._viewer, (np.array(data), noted(meta, role="outline", own=True), kind))
        self._viewer.dims.ndisplay, self._viewer.layers.selection.active, layer.mode = 2, layer, "paint"
        self._drawing, self.buttons["draw"].text = (layer, time, track), "Keep drawing"
        self._widget.bar.say("Paint and erase on the layer 'outline', and then press Keep drawing.")

    def put_away(self) -> None:
        """Drop the tool in hand."""
        if self._drawing is not None and self._drawing[0] in self._viewer.layers:
            self._viewer.layers.remove(self._drawing[0])
        self._waiting = self._drawing = None
        self.buttons["draw"].text = "Draw"

    def _await(self, request: str, action: Callable[[int, np.ndarray], None]) -> None:
        work = self._widget.require()
        self._viewer.dims.ndisplay = 2
        if not only_looking(self._viewer):
            self._viewer.layers.selection.active = work.movie.source.layer
        self._waiting = action
        self._widget.bar.say(request)

    def _time(self) -> int:
        return self._widget.require().movie.time(self._viewer)

    def _selected(self) -> int:
        self._widget.require()
        if self._widget.selected is None:
            raise InputError("No cell is selected; click one first.")
        return self._widget.selected

    def _cell_at(self, time: int, pixel: np.ndarray) -> int | None:
        """Of overlapping cells, the one whose centre is nearest."""
        cells = self._widget.require().tracks.outlines(time)
        under = covering(cells.parts, pixel[None])
        return min(under, key=lambda i: float(np.linalg.norm(centre_of(cells.part(i).pixels) - pixel)), default=None)

    def _required_at(self, time: int, pixel: np.ndarray) -> int:
        if (track := self._cell_at(time, pixel)) is None:
            raise InputError("There is no cell under the click; press the tool again, and click inside one.")
        return track
