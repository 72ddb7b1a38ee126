"""What one drag of the Cut tool does to the line in the slice on screen."""

import numpy as np

from napari_kconvex.results.cut import Cut


class CutDrag:
    """A drag from an end of the slice's line moves that end, and one from its middle all of it. Any other draws anew.

    Parameters
    ----------
    start, axis
        The pixel at which the button was pressed, and the axis across its slice.
    reach
        Along each axis, how many pixels from the line still count as on it.
    """

    def __init__(self, cut: Cut | None, start: np.ndarray, axis: int, reach: np.ndarray, *, freehand: bool) -> None:
        self._path, self._freehand, self._reach = [start], freehand, reach
        self._lines = [] if cut is None or cut.axis != axis else list(cut.lines)
        self._held = next((line for line in self._lines if line[0, axis] == start[axis]), None)
        self._lines = [line for line in self._lines if line is not self._held]
        self._moving = None if self._held is None else _grasp((self._held - start) / reach)

    def lines_at(self, pixel: np.ndarray) -> list[np.ndarray] | None:
        """Return all the lines with the cursor at `pixel`, the dragged one last; None while it is still a click."""
        if len(self._path) == 1 and np.linalg.norm((pixel - self._path[0]) / self._reach) < 0.5:
            return None
        self._path.append(pixel)
        if self._held is not None and self._moving is not None:
            return [*self._lines, self._held + np.outer(self._moving, pixel - self._path[0])]
        return [*self._lines, np.array(self._path if self._freehand else [self._path[0], pixel])]


def _grasp(line: np.ndarray) -> np.ndarray | None:
    """Return how much each vertex follows a cursor that is pressed at zero, or None if the line is farther than 1."""
    steps, ends = np.diff(line, axis=0), np.linalg.norm(line[[0, -1]], axis=1)
    lengths = np.linalg.norm(steps, axis=1)
    if ends.min() <= 1:
        along = np.cumsum([0, *lengths]) / lengths.sum()
        return along if ends.argmin() else 1 - along
    shares = (-(line[:-1] * steps).sum(axis=1) / np.maximum(lengths**2, 1e-12)).clip(0, 1)
    return np.ones(len(line)) if np.linalg.norm(line[:-1] + shares[:, None] * steps, axis=1).min() <= 1 else None
