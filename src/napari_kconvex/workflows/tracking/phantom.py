"""Generated movies, with their true tracks."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.io.movies import Movie
from napari_kconvex.results.segmentation import Part, cell_name
from napari_kconvex.results.tracks import Frame, Tracks
from napari_kconvex.scan import Geometry, Scan


@dataclass(frozen=True)
class MovingCell:
    """A cell in one frame. Lengths are in the movie's units; `stretch` lengthens it along `turn` in the plane."""

    id: int
    centre: np.ndarray
    radius: float
    brightness: float = 70.0
    stretch: float = 1.0
    turn: float = 0.0


def drawn_movie(
    cells: list[list[MovingCell]],
    shape: tuple[int, ...],
    rng: int | np.random.Generator = 0,
    parents: dict[int, int] | None = None,
    geometry: Geometry | None = None,
) -> tuple[Scan, Tracks]:
    """Return a noisy movie of the cells of each frame, whose brightness adds up where they overlap, and its truth."""
    rng, geometry = np.random.default_rng(rng), geometry or Geometry((1.0,) * len(shape))
    movie, frames, spacing = np.empty((len(cells), *shape), np.uint8), [], np.array(geometry.spacing)
    for time, present in enumerate(cells):
        light, parts = np.zeros(shape), []
        for cell in present:
            middle = np.clip(np.rint(cell.centre / spacing), 0, np.array(shape) - 1).astype(np.int64)[None]
            box = boxes.grown(boxes.around_points(middle), np.ceil(1.1 * cell.radius * cell.stretch / spacing), shape)
            *z, y, x = (axis * step - at for axis, step, at in zip(np.ogrid[box], spacing, cell.centre, strict=True))
            along, across = y * np.sin(cell.turn) + x * np.cos(cell.turn), y * np.cos(cell.turn) - x * np.sin(cell.turn)
            reach = ((along / cell.stretch) ** 2 + (across * cell.stretch) ** 2 + sum(d**2 for d in z)) / cell.radius**2
            light[box] += (reach < 1) * cell.brightness * (1.1 - 0.25 * reach)
            parts.append(Part(cell.id, *boxes.cropped(box, reach < 1), middle, cell_name(cell.id)))
        movie[time] = np.clip(rng.poisson(2 * (ndimage.gaussian_filter(light, 0.8) + 15)) / 2, 0, 255)
        frames.append(Frame.of(parts, len(shape)))
    scan = Scan(movie, geometry, time_axis=0)
    return scan, Tracks(tuple(frames), parents or {}, shape, geometry, movie=Movie.of(scan))


def movie_phantom(
    rng: int | np.random.Generator = 0,
    n_cells: int = 10,
    shape: tuple[int, ...] = (200, 200),
    frames: int = 24,
    *,
    radius: float = 11.0,
    speed: float = 2.5,
    divisions: int = 2,
) -> tuple[Scan, Tracks]:
    """Return a 2D or 3D movie of cells that wander over each other, of which some divide, and its true tracks.

    `radius` and `speed`, a frame, are in pixels.
    """
    rng, ndim = np.random.default_rng(rng), len(shape)
    low, high = (
        np.minimum(1.3 * radius, np.array(shape) / 2),
        np.maximum(np.array(shape) - 1.3 * radius, np.array(shape) / 2),
    )
    cells: list[MovingCell] = []
    for i in range(1, n_cells + 1):
        tried = rng.uniform(low, high, (20, ndim))
        room = [min((math.dist(place, cell.centre) for cell in cells), default=0) for place in tried]
        looks = rng.uniform([0.85 * radius, 50, 1, 0], [1.15 * radius, 85, 1.2, np.pi])
        cells.append(MovingCell(i, tried[np.argmax(room)], *looks))
    velocities = {cell.id: rng.normal(0, speed / np.sqrt(ndim), ndim) for cell in cells}
    births = dict(enumerate(rng.integers(frames // 4, max(3 * frames // 4, frames // 4 + 1), divisions).tolist(), 1))
    movie, parents = [cells], {}
    for time in range(1, frames):
        cells = []
        for cell in movie[-1]:
            velocity = 0.95 * velocities[cell.id] + rng.normal(0, 0.31 * speed / np.sqrt(ndim), ndim)
            velocities[cell.id] = velocity = velocity + 0.15 * (np.clip(cell.centre, low, high) - cell.centre)
            growth = 0.03 * (radius - cell.radius) * (cell.id in parents)
            cell = replace(cell, centre=cell.centre + velocity, radius=cell.radius + growth, turn=cell.turn + 0.03)
            if births.get(cell.id) != time:
                cells.append(cell)
                continue
            for side in (-1, 1):
                i, way = len(velocities) + 1, side * np.array([0, np.sin(cell.turn), np.cos(cell.turn)])[-ndim:]
                velocities[i], parents[i] = velocity / 2 + 0.12 * radius * way, cell.id
                size = cell.radius * 0.55 ** (1 / ndim)
                cells.append(replace(cell, id=i, centre=cell.centre + size * way, radius=size, stretch=1))
        movie.append(cells)
    return drawn_movie(movie, shape, rng, parents)
