"""The nuclei of a smear: in each outlined cell, the round spot that is much denser than the cytoplasm all round it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.scan import Scan

RADII = 0.07 * 1.45 ** np.arange(6)
"""The sizes at which a nucleus is sought, in radii of its cell."""
SEARCH_RADIUS = 24
"""The search runs on a copy in which the cell's radius is about this many pixels."""
LEAST_CELL = 8
"""A cell of a smaller radius, in pixels, is too coarse to show a nucleus."""
CANDIDATES = 4
FAINT, CLEAR = 0.08, 0.18
"""The clarity from which a spot is taken as a nucleus, and from which it is evidence of a smear."""
FOOT = 0.3
"""People outline a nucleus at the foot of its blurred edge, about this far up. A sharp edge is not moved by it."""
ENCLOSED = 0.6
"""The cell holds this share of a nucleus's surround. It holds half of that of an overlap, which is dense too."""
SAMPLE, SMEAR_SHARE = 12, 0.5
"""An image is a smear if this share of a sample of its cells show a clear nucleus, and most are dark without a halo."""
HALO = 0.7
"""In bright field nothing is much brighter than the background. In phase contrast something is, by this share of the
cell's own contrast, and the dark spots are nucleoli."""


class _Spot(NamedTuple):
    """`clarity` is how much denser it is than nearly all its surround, beside the cell's own density."""

    clarity: float
    outline: Patch


def smear_nuclei(scan: Scan, cells: Sequence[Patch], memos: Sequence[dict], *, sure: bool = False) -> list[Patch]:
    """Return at most one nucleus for each cell of a 2D image. There are none if it is no smear, unless `sure`.

    `memos` has a dictionary for each cell, in which its spots are kept for the next call on this image.
    """
    sample = np.unique(np.linspace(0, len(cells) - 1, min(SAMPLE, len(cells))).astype(int)).tolist()
    lightings = [_lighting(scan, cells[i]) for i in sample]
    dark = 2 * sum(is_dark for is_dark, _ in lightings) > len(sample)
    if not (sure or (dark and sum(has_halo for _, has_halo in lightings) <= 2 / 3 * len(sample))):
        return []

    def spots_of(i: int) -> list[_Spot]:
        if dark not in memos[i]:
            memos[i][dark] = _spots(scan, cells[i], dark)
        return memos[i][dark]

    if not sure and sum(any(spot.clarity > CLEAR for spot in spots_of(i)) for i in sample) < SMEAR_SHARE * len(sample):
        return []
    spots = [(i, spot) for i in range(len(cells)) for spot in spots_of(i)]
    if not spots:
        return []
    # Cells that overlap see the same spots. The clearest goes first, to the cell in whose middle it lies.
    centres = np.array([patches.pixels(spot.outline).mean(axis=0) for _, spot in spots])
    offsets = [_offset(centre, cells[i]) for centre, (i, _) in zip(centres, spots, strict=True)]
    order = np.argsort([-spot.clarity / (1 + offset**2) for (_, spot), offset in zip(spots, offsets, strict=True)])
    tree, taken, nuclei = KDTree(centres), np.zeros(len(spots), bool), {}
    for at in order.tolist():
        i, (_, outline) = spots[at]
        if not taken[at] and i not in nuclei:
            nuclei[i] = outline
            taken[tree.query_ball_point(centres[at], _radius(outline[1]))] = True
    return list(nuclei.values())


def _radius(mask: np.ndarray) -> float:
    return float(np.sqrt(np.count_nonzero(mask) / np.pi))


def _offset(point: np.ndarray, cell: Patch) -> float:
    return float(np.linalg.norm(point - patches.pixels(cell).mean(axis=0))) / _radius(cell[1])


def _grey(scan: Scan, cell: Patch) -> tuple[boxes.Box, np.ndarray, np.ndarray]:
    """Return a box round a cell, and the grey image and the cell's mask in it."""
    box = boxes.grown(cell[0], 2 + int(0.3 * _radius(cell[1])), scan.shape)
    return box, np.nan_to_num(scan.channels(box)[:3].mean(axis=0, dtype=np.float32)), boxes.painted([cell], box)


def _lighting(scan: Scan, cell: Patch) -> tuple[bool, bool]:
    """Return whether a cell is dark, and whether it has a halo. In a clump, most of its surround is other cells."""
    _, grey, mask = _grey(scan, cell)
    if mask.all():
        return False, False
    own, (low, background, high, top) = np.median(grey[mask]), np.quantile(grey[~mask], [0.1, 0.75, 0.9, 0.99])
    return bool(own < (low + high) / 2), bool(top - background > HALO * (background - own))


def _spots(scan: Scan, cell: Patch, dark: bool) -> list[_Spot]:
    radius = _radius(cell[1])
    if radius < LEAST_CELL:
        return []
    box, grey, mask = _grey(scan, cell)
    density = -grey if dark else grey
    density -= np.quantile(density, 0.05)
    smooth = ndimage.gaussian_filter(density, max(0.7, radius / 80))
    level = float(np.median(smooth[mask]))
    found = (_outlined(smooth, density, mask, centre, size, level) for centre, size in _peaks(smooth, mask, radius))
    return [
        _Spot(clarity, (boxes.shifted(own, box), spot))
        for clarity, (own, spot) in filter(None, found)
        if clarity > FAINT
    ]


def _peaks(density: np.ndarray, mask: np.ndarray, radius: float) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the centres and radii of the strongest blobs in a cell, by differences of Gaussians."""
    step = max(1, int(radius / SEARCH_RADIUS))
    sigmas = np.append(RADII, 1.45 * RADII[-1]) * radius / step / 1.7
    blurred = np.stack([ndimage.gaussian_filter(density[::step, ::step], sigma, truncate=3) for sigma in sigmas])
    response = blurred[:-1] - blurred[1:]
    peaks = np.argwhere((response == ndimage.maximum_filter(response, 3)) & (response > 0) & mask[::step, ::step])
    for scale, *centre in peaks[np.argsort(-response[tuple(peaks.T)])[:CANDIDATES]]:
        yield step * np.array(centre), RADII[scale] * radius


def _outlined(
    density: np.ndarray, sharp: np.ndarray, cell: np.ndarray, centre: np.ndarray, size: float, level: float
) -> _Spot | None:
    """Outline a blob half-way between the density of its core and that of its surround, and add its blurred foot."""
    box = boxes.grown(boxes.around_points(centre[None]), int(2.5 * size) + 4, density.shape)
    values, middle = density[box], tuple(centre - boxes.corner(box))
    distance = np.hypot(*(np.indices(values.shape) - np.reshape(middle, (2, 1, 1))))
    spot, ring = distance <= 0.7 * size, (distance > 1.3 * size) & (distance <= 1.8 * size + 1)
    for _ in range(3):
        if not ring.any():
            return None
        core, surround = np.median(values[spot]), np.median(values[ring])
        dense = ndimage.binary_fill_holes((values > (core + surround) / 2) & (distance <= 2 * size))
        pieces = ndimage.label(ndimage.binary_opening(dense, iterations=max(1, round(0.4 * size))))[0]
        if not pieces[middle]:
            return None
        spot = dense & dilated(pieces == pieces[middle], max(1, round(0.15 * size)))
        gap = max(1, round(0.2 * _radius(spot)))
        ring = dilated(spot, 2 * gap + 1) > dilated(spot, gap)
    if not ring.any() or cell[box][ring].mean() < ENCLOSED or np.count_nonzero(spot) > 0.7 * cell.sum():
        return None
    rise = np.median(values[spot]) - np.quantile(values[ring], 0.85)
    foot = sharp[box] > surround + FOOT * (core - surround)
    spot = ndimage.binary_propagation(spot, mask=foot & dilated(spot, max(1, gap // 2)))
    # Specks of dirt are as dense as nuclei, and smaller.
    bulk = min(1.0, _radius(spot) / (2 * RADII[0] * _radius(cell)))
    return _Spot(float(bulk * rise / max(level + rise, 1e-30)), boxes.cropped(box, spot)) if rise > 0 else None
