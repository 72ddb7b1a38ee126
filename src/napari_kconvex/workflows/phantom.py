"""Generated sample data, with seeds and truth: a CT-like phantom, and overlapping cells."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.scan import Geometry, Scan

Triple = tuple[float, float, float]

_SHAPE = (56, 176, 224)
_SPACING = (3.0, 1.5, 1.5)
_ORGAN, _MUSCLE, _FAT, _BLOOD, _BONE, _LUNG, _AIR = 110, 55, -95, 195, 620, -820, -1000
_NOISE = 12

# Ellipsoids as centre, radii and turn about z. Places are (z, y, x) in mm from the middle of the scan.
_LOBES: list[tuple[Triple, Triple, float]] = [
    ((12, -8, -84), (52, 58, 39), 0.25),
    ((0, 42, -74), (44, 27, 39), -0.45),
    ((14, -48, -26), (44, 25, 74), -0.1),
    ((-39, -12, -94), (33, 40, 23), 0.15),
]
_STROKE_HEIGHTS = (0, 0, 0, -42)
_LOOP_HEIGHTS = (-42, 0, 39)
_LOOP_GAP = 11
# A stomach, a kidney, a heart, a spleen and a kidney. All are as bright as the organ, and the first three touch it.
_NEIGHBOURS: list[tuple[Triple, Triple, float]] = [
    ((0, -25, 67), (44, 29, 36), 0.6),
    ((-44, 50, -42), (36, 22, 19), 0.5),
    ((72, -36, 14), (39, 40, 48), 0.3),
    ((10, 42, 84), (44, 22, 42), -0.75),
    ((-48, 44, 50), (36, 23, 19), -0.5),
]
_ENHANCED: tuple[float, ...] = (45, 180, 170, 125, 180)
"""Their values in the portal venous phase, in which lesions are looked for."""
_SPLEEN = _NEIGHBOURS[3]
# One in each of the two large lobes, clear of the strokes, and how bright each is.
_LESIONS: list[tuple[tuple[Triple, Triple, float], float]] = [
    (((27, 2, -92), (15, 17, 14), 0.4), 50),
    (((21, -50, -4), (10, 9, 11), -0.3), 62),
]
_VESSELS: list[tuple[Triple, Triple, float]] = [
    ((3, -14, -72), (4, 3.5, 26), -0.35),
    ((0, 16, -84), (4, 20, 3), 0.5),
    ((0, -40, -62), (3.5, 17, 2.5), 0.75),
    ((18, -30, -98), (24, 3, 3), 0),
    ((-14, 46, -66), (22, 2.5, 2.5), 0),
    ((24, -4, -66), (26, 4, 4), 0),
]


@dataclass(frozen=True, eq=False)
class Phantom:
    """A CT-like scan in HU, a stroke in each lobe of its organ, loops round it, and the organ's true mask.

    `objects` holds the true masks of "liver", which is that organ with its lesions, "spleen" and any "tumour 1" and
    "tumour 2".
    """

    scan: Scan
    seeds: np.ndarray
    background: np.ndarray
    truth: np.ndarray
    objects: dict[str, np.ndarray]
    window: tuple[float, float] = (-160, 260)


@dataclass(frozen=True, eq=False)
class CellPhantom:
    """A fluorescence-like image, a click in each cell (row i is cell i + 1), and the whole true outlines."""

    scan: Scan
    clicks: np.ndarray
    truth: Segmentation


def ct_phantom(rng: int | np.random.Generator = 0, *, lesions: bool = False) -> Phantom:
    """Return a drawn abdomen whose lobed organ touches neighbours of the same brightness.

    `rng` makes the noise. With `lesions`, two dark tumours lie in the organ, and the neighbours differ from it.
    """
    rng = np.random.default_rng(rng)
    axes = [(np.arange(n, dtype=np.float32) - n // 2) * step for n, step in zip(_SHAPE, _SPACING, strict=True)]
    z, y, x = np.ix_(*axes)
    image = _trunk(z, y, x)

    # A gentle warp keeps the organs from being plain ellipsoids.
    y, x = y + 2.5 * np.sin(x / 19 + 1) * np.cos(z / 40), x + 2.5 * np.sin(z / 23 + 1)
    for shape, value in zip(_NEIGHBOURS, _ENHANCED, strict=True):
        _paint(image, _depth(z, y, x, *shape), value if lesions else _ORGAN)
    _paint(image, _depth(z, y, x, (6, -30, 75), (24, 10, 19), 0.3), 15)
    # The soft maximum of the lobes' depths fills the creases between them.
    organ = 4 * np.log(sum(np.exp(_depth(z, y, x, *lobe) / 4) for lobe in _LOBES) + 1e-20)
    _paint(image, organ, _ORGAN)
    for shape in _VESSELS:
        _paint(image, _depth(z, y, x, *shape), 165)
    objects = {"liver": organ > 0}
    for number, (shape, value) in enumerate(_LESIONS if lesions else (), 1):
        _paint(image, depth := np.minimum(_depth(z, y, x, *shape), organ), value)
        objects[f"tumour {number}"] = depth > 0
    objects["spleen"] = (_depth(z, y, x, *_SPLEEN) > 0) & (organ <= 0)
    noise = ndimage.uniform_filter(rng.standard_normal(_SHAPE, np.float32), (1, 2, 2))
    image += 2 * _NOISE * noise

    truth = objects["liver"]
    geometry = Geometry(_SPACING, "mm", (0.0, 0.0, 0.0), tuple(np.eye(3).ravel().tolist()))
    return Phantom(Scan(np.rint(image).astype(np.int16), geometry), _strokes(), _loops(truth), truth, objects)


def _depth(z: np.ndarray, y: np.ndarray, x: np.ndarray, centre: Triple, radii: Triple, turn: float) -> np.ndarray:
    """Return roughly how far inside an ellipsoid each voxel lies, in mm."""
    cos, sin = np.float32(np.cos(turn)), np.float32(np.sin(turn))
    y, x = y - centre[1], x - centre[2]
    across = ((cos * y - sin * x) / radii[1]) ** 2 + ((sin * y + cos * x) / radii[2]) ** 2
    return (1 - np.sqrt(across + ((z - centre[0]) / radii[0]) ** 2)) * min(radii)


def _paint(image: np.ndarray, depth: np.ndarray, value: float) -> None:
    """Fill where `depth` is positive, with the partial volumes of an edge 2 mm wide."""
    box = boxes.around_mask(np.broadcast_to(depth > -1, image.shape))
    image[box] += np.clip(np.broadcast_to(depth, image.shape)[box] / 2 + 0.5, 0, 1) * (value - image[box])


def _trunk(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the body wall, ribs, lungs, spine and great vessels."""
    image = np.full(_SHAPE, _AIR, np.float32)
    body = 120 * (1 - (np.abs(y / 120) ** 2.4 + np.abs(x / 160) ** 2.4) ** (1 / 2.4))
    for depth, value in ((body, 10), (body - 2, _FAT), (body - 10, _MUSCLE), (body - 22, _FAT)):
        _paint(image, depth, value)
    for side in (-1, 1):
        dome = _depth(z, y, x, (-10, 0, 70 * side), (80, 125, 105), 0)
        _paint(image, np.minimum(np.minimum(-dome, body - 22), np.minimum(side * x - 24, z - 20)), _LUNG)
        _paint(image, _depth(0 * z[:1], y, x, (0, 92, 30 * side), (99, 17, 27), -0.2 * side), _MUSCLE)
    # Ribs slope down towards the front, so each slice cuts several.
    around = np.arctan2(np.abs(x) / 160, y / 120)
    along = ((z + 58 * around) % 27 - 13.5) * 0.55
    ribs = np.where((around > 0.45) & (around < 2.5), 3.6 - np.hypot(body - 16, along), -9)
    _paint(image, ribs, _BONE)
    for (back, left), (height, width), value in (
        ((84, 0), (17, 15), _BONE),
        ((100, 0), (11, 3.5), _BONE),
        ((55, 0), (19, 22), _BONE),
        ((55, 0), (16.5, 19.5), 210),
        ((82, 0), (8, 9), 25),
        ((20, 14), (11, 11), _BLOOD),
        ((12, -20), (9, 12), 150),
    ):
        _paint(image, _depth(0 * z[:1], y, x, (0, back, left), (99, height, width), 0), value)
    return image


def _slice_at(height: float) -> int:
    return _SHAPE[0] // 2 + round(height / _SPACING[0])


def _strokes() -> np.ndarray:
    """Return a slightly bent stroke, three pixels wide, along the long axis of each lobe."""
    seeds = np.zeros(_SHAPE, np.uint8)
    t = np.linspace(-1, 1, 200)
    for part_id, ((centre, radii, turn), height) in enumerate(zip(_LOBES, _STROKE_HEIGHTS, strict=True), 1):
        angle = turn if radii[1] > radii[2] else turn - np.pi / 2
        along, across = 0.5 * max(radii[1:]) * t, 2 * (t**2 - 0.5)
        y = centre[1] + along * np.cos(angle) + across * np.sin(angle)
        x = centre[2] - along * np.sin(angle) + across * np.cos(angle)
        line = np.zeros(_SHAPE[1:], bool)
        line[tuple(np.rint([y, x] / np.array(_SPACING[1]) + np.array(_SHAPE[1:])[:, None] // 2).astype(int))] = True
        seeds[_slice_at(height)][ndimage.binary_dilation(line)] = part_id
    return seeds


def _loops(truth: np.ndarray) -> np.ndarray:
    background = np.zeros(_SHAPE, bool)
    for index in map(_slice_at, _LOOP_HEIGHTS):
        gap = ndimage.gaussian_filter(ndimage.distance_transform_edt(~truth[index], _SPACING[1:]), 3)
        background[index] = np.abs(gap - _LOOP_GAP) < _SPACING[1]
    return background


def cell_phantom(
    rng: int | np.random.Generator = 0, n_cells: int = 24, shape: tuple[int, int] = (384, 384)
) -> CellPhantom:
    """Return clumps of translucent cells, about 48 pixels across, whose brightness adds up where they overlap."""
    rng = np.random.default_rng(rng)
    centres, radii = _clumps(rng, n_cells, shape)
    light = np.zeros(shape, np.float32)
    parts = []
    for cell_id, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        box = boxes.grown(boxes.around_points(centre.astype(int)[None]), int(1.4 * radius), shape)
        y, x = (axis - middle for axis, middle in zip(np.ogrid[box], centre, strict=True))
        angle, turns = np.arctan2(y, x), rng.uniform(0, 2 * np.pi, 2)
        outline = 1 + rng.uniform(0.04, 0.17) * np.cos(2 * angle + turns[0]) + 0.025 * np.cos(3 * angle + turns[1])
        reach = np.hypot(y, x) / (radius * outline)
        inside = reach < 1
        grain = ndimage.gaussian_filter(rng.standard_normal(inside.shape), 2)
        light[box] += inside * rng.uniform(60, 85) * (1.1 - 0.25 * reach**2 + 0.35 * grain)
        tight = boxes.around_mask(inside)
        click = np.rint(centre + rng.uniform(-0.1, 0.1, 2) * radius).astype(np.int64)
        parts.append(Part(cell_id, boxes.shifted(tight, box), inside[tight], click[None], cell_name(cell_id)))
    light = ndimage.gaussian_filter(light, 0.8) + np.linspace(12, 22, shape[1])
    image = np.clip(rng.poisson(4 * light) / 4, 0, 255).astype(np.uint8)
    scan = Scan(image, Geometry((0.5, 0.5), "um"))
    truth = Segmentation(tuple(parts), tuple(shape), scan.geometry, "cells", scan=scan)
    return CellPhantom(scan, np.array([part.seeds[0] for part in parts], float).reshape(-1, 2), truth)


def _clumps(rng: np.random.Generator, n_cells: int, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return centres and radii. Most cells overlap an earlier one, and none covers another's middle."""
    centres, radii = np.zeros((n_cells, 2)), rng.uniform(20, 28, n_cells)
    for n, radius in enumerate(radii):
        for attempt in range(300):
            joins = n % 4 > 0 and attempt < 40
            if joins:
                other, angle = rng.integers(n - n % 4, n), rng.uniform(0, 2 * np.pi)
                step = rng.uniform(0.68, 0.8) * (radius + radii[other])
                centre = centres[other] + step * np.array([np.sin(angle), np.cos(angle)])
            else:
                centre = rng.uniform(0, 1, 2) * shape
            least = 0.68 if joins or attempt > 200 else 1.7 if attempt < 120 else 1.1
            apart = np.hypot(*(centres[:n] - centre).T) >= least * (radius + radii[:n])
            if apart.all() and (centre > 1.25 * radius).all() and (centre < np.array(shape) - 1.25 * radius).all():
                centres[n] = centre
                break
        else:
            raise InputError(f"{n_cells} cells do not fit in an image of shape {shape}; allow 6,000 pixels a cell.")
    return centres, radii
