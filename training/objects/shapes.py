"""Random fields and random solids, from which scenes are built. A flat scene is a volume of one slice."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box

GRAINS = np.array([0, 0.7, 1.2, 2, 3.2, 5, 8, 13])


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


class Fields:
    """Gaussian random fields of unit variance, cut at random from one large field of each grain."""

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self.rng = rng
        size = [1 if n == 1 else n + 64 if shape[0] > 1 else 4 * n for n in shape]
        waves = np.meshgrid(*map(fft.fftfreq, size[:2]), fft.rfftfreq(size[2]), sparse=True, indexing="ij")
        squares = sum(wave**2 for wave in waves).astype(np.float32)
        white = fft.rfftn(rng.standard_normal(size, np.float32))
        fields = (fft.irfftn(white * np.exp(np.float32(-2 * (np.pi * g) ** 2) * squares), size) for g in GRAINS)
        self._fields = [field / field.std() for field in fields]

    def __call__(self, grain: float, shape: tuple[int, ...]) -> np.ndarray:
        """Return a field of `shape`, smooth over about `grain` pixels. It must not be written to."""
        field = self._fields[np.abs(GRAINS - grain).argmin()]
        start = self.rng.integers(np.subtract(field.shape, shape) + 1)
        return field[boxes.between(start, start + shape)]


class Solid(NamedTuple):
    """The `depth` inside a solid, negative outside it, over `box`, and the `radius` of its thickest place."""

    box: Box
    depth: np.ndarray
    radius: float


def direction(rng: np.random.Generator, flat: bool) -> np.ndarray:
    way = rng.normal(size=3) * [not flat, 1, 1]
    return way / np.linalg.norm(way)


def solid(form: str, centre: np.ndarray, radius: float, shape: tuple[int, ...], fields: Fields) -> Solid | None:
    """Return a union of tapered rods, stretched and roughened, or None if it misses the scene."""
    rng, flat = fields.rng, shape[0] == 1
    rods = _rods(form, radius, rng, flat)
    turn = Rotation.from_rotvec([rng.uniform(0, 7), 0, 0]) if flat else Rotation.random(rng=rng)
    axes = np.exp(rng.normal(0, {"tube": 0.07, "ball": 0.12, "lobed": 0.15}.get(form, 0.24), 3))
    axes /= axes[int(flat) :].prod() ** (1 / (3 - flat))
    stretch = turn.as_matrix() @ np.diag(axes) @ turn.as_matrix().T
    ends = rods.reshape(-1, 4)
    reach = (1.25 * ends[:, 3:] + 3) * np.linalg.norm(stretch, axis=1)
    places = centre + ends[:, :3] @ stretch
    box = boxes.shared(boxes.between((places - reach).min(0), (places + reach).max(0) + 1), boxes.whole(shape))
    extent = boxes.extent(box)
    if not all(extent):
        return None
    depth = np.empty(extent, np.float32)
    blend = radius * (0.0 if form == "tube" else rng.uniform(0.05, 0.5))
    numbers = (np.asarray(part, np.float32) for part in (boxes.corner(box) - centre, np.linalg.inv(stretch), rods))
    _rod_depths(*numbers, np.float32(blend + 1e-3), depth)
    rough = {"tube": 0.04, "ball": 0.06, "lobed": 0.16, "sac": 0.13}.get(form, 0.09)
    depth += np.float32(radius * rough * rng.uniform(0.2, 1.2)) * fields(radius * rng.uniform(0.3, 0.6), extent)
    if form == "lobed" or rng.random() < 0.35:
        depth += np.float32(radius * rough * rng.uniform(0, 0.6)) * fields(max(radius * 0.15, 1), extent)
    return Solid(box, depth, radius)


def _rods(form: str, radius: float, rng: np.random.Generator, flat: bool) -> np.ndarray:
    """Return (rods, 2 ends, z y x and radius)."""
    if form == "ball":
        half = direction(rng, flat) * radius * rng.uniform(0, 0.3)
        return np.array([[[*half, radius], [*-half, radius * rng.uniform(0.7, 1)]]])
    if form in ("lobed", "wedge"):
        count, far, thin = (
            (rng.integers(2, 7), rng.uniform(0.8, 1.7), 0.25) if form == "lobed" else (rng.integers(2, 4), 2.2, 0.15)
        )
        tips = [direction(rng, flat) * radius * rng.uniform(0.5, 1) * far for _ in range(count)]
        return np.array([[[0, 0, 0, 0.8 * radius], [*tip, radius * rng.uniform(thin, 0.6)]] for tip in tips])
    count, step, bend = {"tube": (5, rng.uniform(9, 28), 0.3), "sac": (4, rng.uniform(0.8, 1.6) * radius, 0.7)}.get(
        form, (2, rng.uniform(0.4, 1.3) * radius, 0.6)
    )
    way = direction(rng, flat)
    if not flat and rng.random() < (0.65 if form == "tube" else 0.3):
        way = np.array([1.0, 0, 0]) + 0.15 * way
    bend *= rng.uniform(0.1, 1.4)
    path, curve = [np.zeros(3)], direction(rng, flat)
    for _ in range(count):
        path.append(path[-1] + step * way)
        way = way + bend * (curve + 0.6 * direction(rng, flat))
        way /= np.linalg.norm(way)
    taper = {"tube": rng.uniform(0.7, 1), "sac": rng.uniform(0.35, 1)}.get(form, rng.uniform(0.6, 1))
    radii = (
        radius * np.linspace(1, taper, count + 1) * np.exp(rng.normal(0, 0.18 if form == "sac" else 0.04, count + 1))
    )
    beads = np.c_[np.array(path) - path[count // 2], radii]
    return np.stack([beads[:-1], beads[1:]], axis=1)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _rod_depths(start: np.ndarray, squeeze: np.ndarray, rods: np.ndarray, blend: float, out: np.ndarray) -> None:
    """Write the smooth maximum of the depths in the rods, at `squeeze @ (start + index)`."""
    zero, one, quarter = np.float32(0), np.float32(1), np.float32(0.25)
    out[:] = -1e3
    sa, sb, sc = squeeze[:, 2]
    for rod in rods:
        ea, eb, ec, growth = rod[1] - rod[0]
        inverse, radius = one / (ea * ea + eb * eb + ec * ec + np.float32(1e-6)), rod[0, 3]
        oa, ob, oc = (squeeze * start).sum(axis=1) - rod[0, :3]
        for z in range(out.shape[0]):
            for y in range(out.shape[1]):
                row, fz, fy = out[z, y], np.float32(z), np.float32(y)
                a0 = oa + squeeze[0, 0] * fz + squeeze[0, 1] * fy
                b0 = ob + squeeze[1, 0] * fz + squeeze[1, 1] * fy
                c0 = oc + squeeze[2, 0] * fz + squeeze[2, 1] * fy
                for x in range(len(row)):
                    fx = np.float32(x)
                    a, b, c = a0 + sa * fx, b0 + sb * fx, c0 + sc * fx
                    t = min(max((a * ea + b * eb + c * ec) * inverse, zero), one)
                    a, b, c = a - t * ea, b - t * eb, c - t * ec
                    depth = radius + t * growth - np.sqrt(a * a + b * b + c * c)
                    near = max(blend - abs(depth - row[x]), zero)
                    row[x] = max(depth, row[x]) + near * near * quarter / blend
