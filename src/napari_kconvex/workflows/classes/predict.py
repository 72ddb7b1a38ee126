"""Applying a mixture to an image, a tile at a time: to each pixel alone, or with smoothing."""

import math
from collections.abc import Callable

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.mixture.model import ClassModel, features
from napari_kconvex.models.mixture.potts import cheapest, smooth
from napari_kconvex.progress import Progress
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.workflows.classes.reader import Pixels, over

Judge = Callable[[np.ndarray], np.ndarray]
"""From the classes' log densities, of shape (classes, n), to some numbers for each of the n pixels."""

_MOST_EVIDENCE = 4.0
"""The most that one pixel can hold against a class when smoothing, in nats: no odd pixel outweighs its surroundings."""
_TILE = {2: (1536,) * 3, 3: (128, 88, 88)}
_WIDEST_MARGIN = {2: 256, 3: 16}
_CHUNK = 2**16


def judged(model: ClassModel, pixels: Pixels, judge: Judge, depth: int, dtype: type, progress: Progress) -> np.ndarray:
    """Return the `depth` numbers that `judge` gives each pixel."""
    planes, read = _blank((depth, *pixels.scan.shape), dtype), _reader(model, pixels, judge)

    def fill(box: Box) -> None:
        values, valid = pixels.read(box)
        planes[:, *box] = read(features(values, model.space), valid)

    over(pixels.slabs(), fill, progress, "Labelling the pixels")
    return planes


def smoothed(
    model: ClassModel, pixels: Pixels, priors: np.ndarray, smoothness: float, engine: str, progress: Progress
) -> np.ndarray:
    """Return the classes. Each tile is smoothed together with a margin, which hides the seams."""

    def evidence(logs: np.ndarray) -> np.ndarray:
        logs += priors
        return np.minimum(logs.max(axis=0) - logs, _MOST_EVIDENCE).astype(np.float32)

    shape, step = pixels.scan.shape, "Smoothing the classes"
    labels, read, guide = _blank(shape, np.uint8), _reader(model, pixels, evidence), _guide(model)
    ndim = max(2, sum(n > 1 for n in shape))
    tiles = pixels.tiles(list(_TILE[ndim][-len(shape) :]))
    margin = min(math.ceil(smoothness) + (16 if ndim == 2 else 2), _WIDEST_MARGIN[ndim])
    cut = cutter(engine, lambda: progress(0, step)) if len(tiles) == 1 else cutter(engine)
    spacing = (1.0, *pixels.scan.spacing)[-3:]

    def fill(tile: Box) -> None:
        box = boxes.grown(tile, margin, shape)
        values, valid = pixels.read(box)
        if valid is not None and not valid.any():
            return
        values, solid = features(values, model.space), (1, *boxes.extent(box))[-3:]
        costs = read(values, valid).reshape(-1, *solid)
        best = cheapest(costs) if valid is None else cheapest(costs) * valid.reshape(solid)
        classes = smooth(costs, best, guide(values.reshape(-1, *solid)), spacing, smoothness, cut)
        labels[tile] = classes.reshape(boxes.extent(box))[boxes.inside(tile, box)]

    over(tiles, fill, progress, step)
    return labels


def _reader(model: ClassModel, pixels: Pixels, judge: Judge) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
    """Return a function from a tile's features to `judge` of their log densities; 0 where a pixel is not valid."""
    levels = pixels.levels if model.space == "channels" else None
    table = None if levels is None else judge(model.density.log_components(levels))

    def read(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        if table is not None:
            verdicts = table.take(pixels.codes(values), axis=1)
        else:
            rows = values.reshape(len(values), -1).T
            chunks = [judge(model.density.log_components(rows[i : i + _CHUNK])) for i in range(0, len(rows), _CHUNK)]
            verdicts = np.concatenate(chunks, axis=1).reshape(-1, *values.shape[1:])
        return verdicts if valid is None else verdicts * valid

    return read


def _guide(model: ClassModel) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function to the units in which the contrast factor is `exp(-dI^2 / 2 sd^2)`, sd being within classes.

    Each of n channels counts `1 / sqrt(n)`: their noise adds up, but an outline seldom shows in all of them.
    """
    means, deviations = model.density.moments()[:2]
    scales = np.sqrt(model.density.weights @ deviations**2 * 2 * math.sqrt(means.shape[1]))

    def scaled(values: np.ndarray) -> np.ndarray:
        guide = np.empty(values.shape, np.float32)
        for plane, channel, middle, scale in zip(guide, values, means[len(means) // 2], scales, strict=True):
            offsets = channel - middle
            np.divide(offsets.clip(-1e6 * scale, 1e6 * scale, out=offsets), scale, out=plane)
        return guide

    return scaled


def _blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, "The result", "crop the image or use a coarser level")
    return np.zeros(shape, dtype)
