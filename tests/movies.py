"""Small generated movies whose tracks are known."""

import numpy as np

from napari_kconvex.workflows.tracking.phantom import MovingCell, drawn_movie


def straight(*lines, frames=8, shape=(64, 96), radius=9, absent=(), brightness=None):
    """Return the movie and truth of cells 1, 2, ... that go from a start to an end. `absent` holds (id, frame)."""
    paths = [np.linspace(start, end, frames) for start, end in lines]
    levels = brightness or [70] * len(lines)
    cells = [
        [MovingCell(i, path[t], radius, levels[i - 1]) for i, path in enumerate(paths, 1) if (i, t) not in absent]
        for t in range(frames)
    ]
    return drawn_movie(cells, shape)


def two_lanes(**options):
    return straight(((18, 20), (18, 55)), ((46, 75), (46, 40)), **options)


def followed(tracks, truth, track):
    """Return the id that `tracks` has at the centre of a true cell, in each of its frames."""
    rows = np.rint(truth.points[truth.points[:, 0] == track, 1:]).astype(int)
    return tracks.labels[tuple(rows.T)].tolist()
