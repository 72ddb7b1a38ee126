"""Telling a click on the canvas from a drag."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel

_SLACK = 4
"""How many screen pixels the mouse may slip during a click."""


def on_click(
    clicked: Callable[[tuple[float, ...]], None], *, drawing: bool = False
) -> Callable[[ViewerModel, Any], Iterator[None]]:
    """Return a drag callback that passes on the world position of each click in 2D view.

    With `drawing`, also that of the end of each stroke with a tool.
    """

    def callback(viewer: ViewerModel, event: Any) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        if viewer.dims.ndisplay == 2 and (
            np.abs(event.pos - start).max() <= _SLACK or (drawing and not only_looking(viewer))
        ):
            clicked(event.position)

    return callback


def only_looking(viewer: ViewerModel) -> bool:
    """Return whether no tool is in hand for a click to draw with."""
    active = viewer.layers.selection.active
    return active is None or active.mode == "pan_zoom"
