"""Cells in an image too large to hold, in overlapping tiles.

The cores of the tiles partition the image. A tile is solved with a halo round its core, so each cell near a seam is
seen whole, with its neighbours, from both sides; `stitching.stitch` keeps it once.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.models.cells.normalise import aligned, period
from napari_kconvex.progress import Progress, silent
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.nuclei import Nuclei
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings
from napari_kconvex.workflows.cell_inputs import channel_indices, require_one_appearance
from napari_kconvex.workflows.cells import Calibration, calibrate, segment_cells, warm_up
from napari_kconvex.workflows.cluster import Cluster
from napari_kconvex.workflows.inputs import as_cell_labels, as_scan, as_seeds, as_settings, require_finite
from napari_kconvex.workflows.stitching import Sighting, stitch

LARGE_PIXELS = 2**25
WHOLE_PIXELS = 2**24
SAMPLES, SAMPLE_PIXELS = 5, {2: 2**21, 3: 2**23}
TILE_PIXELS = 2**22
MIN_TILE = 32
HALO_DIAMETERS = 3
MAX_WIDENINGS = 2


def is_large(scan: Scan) -> bool:
    return math.prod(scan.shape) > LARGE_PIXELS


def segment_any_size(
    scan: Scan,
    seeds: dict[int, np.ndarray] | None,
    background: np.ndarray | None,
    settings: Settings,
    *,
    tile: int | None = None,
    cluster: Cluster | None = None,
    reopen: Callable[[], Scan] | None = None,
    **options: Any,
) -> Segmentation:
    """Outline cells in tiles if the image is large or `tile` is given, and otherwise at once."""
    if seeds is not None and not seeds:
        raise InputError("The seeds file marks no cell; click each cell once, or give no seeds to have them found.")
    if tile is None and not is_large(scan):
        return segment_cells(replace(scan, data=np.asarray(scan.data)), seeds, background, settings=settings, **options)
    return segment_tiled(scan, seeds, background, settings, tile=tile, cluster=cluster, reopen=reopen, **options)


@dataclass(frozen=True, eq=False)
class _Tile:
    """All that a worker needs for one tile. The seeds, labels and probability are in the window's coordinates."""

    core: Box
    window: Box
    seeds: dict[int, np.ndarray] | None
    background: np.ndarray
    labels: np.ndarray | None
    probability: Any = None


@dataclass(frozen=True, eq=False)
class _Solved:
    """`cut` says that the window's edge ran through one of the tile's own cells."""

    sightings: list[Sighting]
    notes: tuple[str, ...]
    cut: bool
    nuclei: tuple[Patch, ...] = ()


def segment_tiled(
    image: Any,
    seeds: Any = None,
    background: Any = None,
    settings: Settings | Mapping[str, Any] | None = None,
    *,
    tile: int | None = None,
    nuclei: int | str | None = None,
    labels: np.ndarray | None = None,
    channels: Any = None,
    classifier: Classifier | None = None,
    probability: Any = None,
    cluster: Cluster | None = None,
    reopen: Callable[[], Scan] | None = None,
    progress: Progress = silent,
) -> Segmentation:
    """Outline the cells of an image tile by tile, as `segment_cells` does at once. A lazy image is never read whole.

    Parameters
    ----------
    tile
        The side of a tile's core, in pixels along the finest axis. By default a core has about four million pixels.
    cluster
        Where the tiles are solved; by default, here, one after another.
    reopen
        A picklable function that opens the image again, so that workers read their own tiles and none is sent.
    """
    scan, settings = as_scan(image, like=seeds), as_settings(settings)
    nuclei = channel_indices(scan, nuclei)[0] if isinstance(nuclei, str) else nuclei
    marks = as_seeds(seeds, background, scan.shape, cells=True)
    if tile is not None and tile < MIN_TILE:
        raise InputError(f"The tile size is {tile}; give at least {MIN_TILE} pixels.")
    labels = None if labels is None else as_cell_labels(labels, scan.shape)
    run = partial(_on_windows, cluster or Cluster(workers=0), scan, reopen)
    require_one_appearance(channels, classifier, probability)
    probability = probability.data if isinstance(probability, Scan) else probability
    if probability is not None and np.shape(probability) != scan.shape:
        raise InputError(f"The probability map has shape {np.shape(probability)}; it needs the image's, {scan.shape}.")
    cut_out = partial(_tile, _Points.of(marks), labels, probability)
    options = {"nuclei": nuclei, "channels": channels, "classifier": classifier}

    estimates = []
    for sample in _samples(scan, marks, settings, run, progress):
        progress(0.03, "Measuring the cells")
        local = cut_out(sample, sample)
        clicks = Prompts(local.seeds, local.background) if local.seeds else None
        estimates.append(calibrate(_window(scan, sample), clicks, settings, **options, probability=local.probability))
    # A window with hardly a cell fits poorly, and says little.
    estimates = [each for each in estimates if each.fit >= 0.8 * max(other.fit for other in estimates)]
    calibration = sorted(estimates, key=lambda each: (each.appearance, each.polarity, each.diameter))[
        len(estimates) // 2
    ]
    reach = calibration.length / np.array(scan.spacing)
    halo = np.ceil(HALO_DIAMETERS * reach).astype(int) + 4
    steps = _period(scan, calibration)
    cores = _cores(scan, tile or max(_side_for(scan, TILE_PIXELS), 2 * int(halo.max())))

    solve = partial(_solve, settings, calibration, options, scan.shape)
    sightings: list[Sighting] = []
    notes: list[str] = []
    outlined: list[Patch] = []
    done, total = 0, len(cores)
    for widening in range(MAX_WIDENINGS + 1):
        windows = [(core, boxes.grown(core, halo << widening, scan.shape)) for core in cores]
        tiles = [cut_out(core, aligned(window, steps, scan.shape)) for core, window in windows]
        tiles = [t for t in tiles if t.seeds is None or t.seeds]
        done, cores = total - len(tiles), []

        def waiting(reason: str) -> None:
            progress(0.05 + 0.9 * done / total, reason or f"Tile {min(done + 1, total)} of {total}")  # noqa: B023

        for each, solved in run(solve, tiles, waiting):
            if solved.cut and widening < MAX_WIDENINGS:
                cores.append(each.core)
            else:
                done += 1
                sightings += solved.sightings
                notes += solved.notes
                outlined += solved.nuclei
                if solved.cut:
                    notes.append("Something far larger than the other cells is cut at a tile's edge; use larger tiles.")
    progress(0.95, "Joining the tiles")
    parts = stitch(sightings, numbered=bool(marks.strokes) or labels is not None)
    notes = sorted(set(notes)) if parts else ["No cells were found."]
    outlined.sort(key=lambda patch: tuple(boxes.corner(patch[0])))
    result = Segmentation(parts, scan.shape, scan.geometry, "cells", settings, None, marks.background, tuple(notes))
    return replace(result, scan=scan, nuclear=None if nuclei is None else Nuclei(tuple(outlined)))


def _side_for(scan: Scan, pixels: int) -> int:
    """Return the least side at which a tile has that many pixels, or is the whole image."""
    longest = math.ceil(max(np.multiply(scan.shape, scan.spacing)) / min(scan.spacing))
    return bisect_left(range(longest + 1), pixels, lo=1, key=lambda side: math.prod(_sides(scan, side).tolist()))


def _sides(scan: Scan, side: int) -> np.ndarray:
    """Return the extent of a tile that is a square or cube in physical space."""
    return np.ceil(side * min(scan.spacing) / np.array(scan.spacing)).clip(1, scan.shape).astype(int)


def _cores(scan: Scan, side: int) -> list[Box]:
    """Return boxes of nearly equal size that partition the image."""
    counts = -(-np.array(scan.shape) // _sides(scan, side))
    edges = [[n * i // count for i in range(count + 1)] for n, count in zip(scan.shape, counts.tolist(), strict=True)]
    return list(product(*([slice(*pair) for pair in pairwise(axis)] for axis in edges)))


def _period(scan: Scan, calibration: Calibration) -> np.ndarray:
    """Return the steps that a window may leave out at each end and be sampled on the coarse grids as the image is."""
    periods = [
        period(each.rays, scan.solid_shape, scan.solid_spacing)
        for each in (calibration, calibration.stain)
        if each and each.rays
    ]
    return np.lcm.reduce([np.ones(3, int), *periods])[-len(scan.shape) :]


def _samples(
    scan: Scan, marks: Prompts, settings: Settings, run: Callable[..., Iterator[Any]], progress: Progress
) -> list[Box]:
    """Return the windows from which the cells' size and brightness are estimated: a few of those that hold cells."""
    if math.prod(scan.shape) <= WHOLE_PIXELS:
        return [boxes.whole(scan.shape)]
    least_side = math.ceil(6 * (settings.diameter or 0) / min(scan.spacing))
    cores = _cores(scan, max(_side_for(scan, SAMPLE_PIXELS[len(scan.shape)]), least_side))
    if marks.strokes:
        clicks = np.array([points[0] for points in marks.strokes.values()])
        clicks = clicks[:: 1 + len(clicks) // 10_000]
        counts = np.array([boxes.holds(core, clicks).sum() for core in cores])
        return [cores[i] for i in np.argsort(-counts, kind="stable")[:SAMPLES] if 2 * counts[i] >= counts.max()]
    nothing = np.empty((0, len(scan.shape)), int)
    tiles = [_Tile(core, core, None, nothing, None) for core in cores]
    measured = run(_contrast, tiles, lambda reason: progress(0, reason or "Surveying the image"))
    found = sorted((contrast, tuple(boxes.corner(tile.core)), tile.core) for tile, contrast in measured)
    least = next((contrast for contrast, *_ in found if contrast > 0), 0)
    busy = [core for contrast, _, core in found if contrast >= min(math.sqrt(least * found[-1][0]), found[-1][0])]
    return [busy[i] for i in sorted({len(busy) * n // (SAMPLES + 1) for n in range(1, SAMPLES + 1)})]


def _contrast(scan: Scan, _: _Tile) -> float:
    channels = scan.channels()[..., ::2, ::2]
    require_finite(channels)
    return float(sum(channel.std(dtype=float) for channel in channels))


@dataclass(frozen=True, eq=False)
class _Points:
    """All seed pixels, sorted by row, so that a tile finds its own without reading the rest. Id 0 is background."""

    pixels: np.ndarray
    ids: np.ndarray
    seeded: bool

    @classmethod
    def of(cls, marks: Prompts) -> "_Points":
        groups = {0: marks.background, **marks.strokes}
        pixels = np.concatenate(list(groups.values()))
        order = np.argsort(pixels[:, -2], kind="stable")
        ids = np.repeat(list(groups), [len(points) for points in groups.values()])
        return cls(np.asfortranarray(pixels[order]), ids[order], bool(marks.strokes))


def _tile(points: _Points, labels: np.ndarray | None, probability: Any, core: Box, window: Box) -> _Tile:
    rows = slice(*np.searchsorted(points.pixels[:, -2], [window[-2].start, window[-2].stop]))
    held = boxes.holds(window, points.pixels[rows])
    pixels, ids = points.pixels[rows][held] - boxes.corner(window), points.ids[rows][held]
    order = np.argsort(ids, kind="stable")
    unique, starts = np.unique(ids[order], return_index=True)
    groups = dict(zip(unique.tolist(), np.split(pixels[order], starts[1:]), strict=False))
    background = groups.pop(0, pixels[:0])
    cuts = (None if picture is None else picture[window] for picture in (labels, probability))
    return _Tile(core, window, groups if points.seeded else None, background, *cuts)


def _window(scan: Scan, box: Box) -> Scan:
    channels = scan.channels(box)
    if scan.channel_axis is None:
        return Scan(channels[0], scan.geometry)
    return Scan(
        np.moveaxis(channels, 0, scan.channel_axis), scan.geometry, scan.channel_axis, channel_names=scan.channel_names
    )


def _on_windows(
    cluster: Cluster,
    scan: Scan,
    reopen: Callable[[], Scan] | None,
    job: Callable[[Scan, _Tile], Any],
    tiles: list[_Tile],
    waiting: Callable[[str], None],
) -> Iterator[tuple[_Tile, Any]]:
    """Yield each tile with `job` of its pixels. An image in memory is sent a window at a time, as views."""
    lazy = not isinstance(scan.data, np.ndarray)
    items = [((reopen or partial(as_scan, scan)) if lazy else _window(scan, t.window), t) for t in tiles]
    for (_, tile), outcome in cluster.run(partial(_on_window, job), items, waiting, warm_up):
        if isinstance(outcome, Exception):
            raise outcome
        yield tile, outcome


def _on_window(job: Callable[[Scan, _Tile], Any], item: tuple[Scan | Callable[[], Scan], _Tile]) -> Any:
    source, tile = item
    return job(source if isinstance(source, Scan) else _window(source(), tile.window), tile)


def _solve(
    settings: Settings,
    calibration: Calibration,
    options: dict[str, Any],
    shape: tuple[int, ...],
    scan: Scan,
    tile: _Tile,
) -> _Solved:
    """Return the cells of one window that lie in its core or within a diameter of it."""
    present = set(tile.seeds or ()) if tile.labels is None else set(np.unique(tile.labels).tolist()) - {0}
    if tile.labels is not None and not present:
        return _Solved([], (), False)
    own = settings.replace(parts={i: part for i, part in settings.parts.items() if i in present})
    result = segment_cells(
        scan,
        tile.seeds,
        tile.background,
        settings=own,
        labels=tile.labels,
        probability=tile.probability,
        calibration=calibration,
        **options,
    )
    core, window = _inner_edges(tile.core, shape), _inner_edges(tile.window, shape)
    sightings, cut = [], False
    for part in (_moved(part, tile.window) for part in result.parts):
        centre = part.seeds[0] + 0.5
        depth = float((np.minimum(centre - core[0], core[1] - centre) * scan.spacing).min())
        start = boxes.corner(part.box)
        touches = bool((start <= window[0]).any() or (start + part.patch.shape >= window[1]).any())
        cut |= touches and depth > 0
        if depth > 0 or (depth > -calibration.length and not touches):
            sightings.append(Sighting(part, tuple(boxes.corner(tile.core).tolist()), depth))
    placed = [(boxes.shifted(box, tile.window), mask) for box, mask in (result.nuclear or Nuclei(())).outlines]
    in_core = (own for own in placed if boxes.holds(tile.core, boxes.corner(own[0])[None]).all())
    return _Solved(sightings, result.notes if present else (), cut, tuple(in_core))


def _inner_edges(box: Box, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return a box's starts and stops, with those on the image's border, which are no seams, at infinity."""
    start = boxes.corner(box)
    stop = start + boxes.extent(box)
    return np.where(start > 0, start, -np.inf), np.where(stop < shape, stop, np.inf)


def _moved(part: Part, window: Box) -> Part:
    """Return a part in the image's coordinates. Its prior was laid in the window's, so it is left behind."""
    return replace(part, box=boxes.shifted(part.box, window), seeds=part.seeds + boxes.corner(window), prior=None)
