"""Generated cups, plates, bowls and pans, and ways to hide a part of any mask."""

import numpy as np
from scipy import ndimage

KINDS = ("cup", "plate", "bowl", "pan")
# In rim radii: the range of the depth and of the foot's radius; and how round the wall is, 1 being a cone.
PROFILES = {
    "cup": ((1.5, 2.5), (0.6, 1.0), (1.0, 2.0)),
    "plate": ((0.08, 0.18), (0.5, 0.7), (1.0, 1.5)),
    "bowl": ((0.75, 1.1), (0.3, 0.5), (1.6, 2.6)),
    "pan": ((0.3, 0.5), (0.75, 0.95), (1.0, 1.5)),
}


def draw(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask and the shaded picture of one vessel.

    Its rim has a radius of 30 to 70 pixels. It is seen from 15 to 40 degrees above, with any handle within 45 degrees
    of the left or right, and the picture is turned by any angle. Proportions, glaze and light are random too.
    """
    depth, foot, roundness = (rng.uniform(*limits) for limits in PROFILES[kind])
    scale, elevation, turn = rng.uniform(30, 70), np.radians(rng.uniform(15, 40)), rng.uniform(0, 2 * np.pi)
    rise = np.linspace(0, 1, int(1.6 * scale * (depth + 1 - foot)))
    floor = np.linspace(0, foot, int(1.6 * scale * foot), endpoint=False)
    radius = np.r_[floor, foot + (1 - foot) * (1 - (1 - rise) ** roundness)][:, None]
    height = np.r_[0 * floor, depth * rise][:, None]
    around = np.linspace(0, 2 * np.pi, int(10 * scale))
    slope = np.arctan2(np.gradient(height, axis=0), np.gradient(radius, axis=0))
    points, normals = _revolved(radius, height, around), _revolved(np.sin(slope), -np.cos(slope), around)
    if kind in ("cup", "pan"):
        handle, handle_normals = _handle(kind, depth, foot, scale, rng)
        points, normals = np.r_[points, handle], np.r_[normals, handle_normals]

    toward = np.array([0, -np.cos(elevation), np.sin(elevation)])
    screen = np.array([[0, -np.sin(elevation), -np.cos(elevation)], [1, 0, 0]])
    places = points @ (scale * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ screen).T
    pixels = (places - places.min(axis=0) + 60).astype(int)
    light = toward + np.array([rng.uniform(-0.8, 0.8), 0, rng.uniform(0.3, 1.2)])
    lit = np.sign(normals @ toward) * (normals @ light) / np.linalg.norm(light)
    shade = np.zeros(pixels.max(axis=0) + 61)
    order = np.argsort(points @ toward)
    shade[tuple(pixels[order].T)] = 0.35 + 0.65 * np.maximum(lit[order], 0)
    shade = np.where(shade > 0, shade, ndimage.grey_closing(shade, 2))
    return shade > 0, shade * rng.uniform(0.5, 1) + rng.normal(0, 0.01, shade.shape)


def _revolved(radius: np.ndarray, height: np.ndarray, around: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(radius * np.cos(around), radius * np.sin(around), height), -1).reshape(-1, 3)


def _handle(kind: str, depth: float, foot: float, scale: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the points and normals of a tube: a loop on a cup, a rod on a pan."""
    along = np.linspace(0, 1, int(4 * scale))
    if kind == "cup":
        out = 0.97 - 0.6 * (1 - foot) * along + rng.uniform(0.5, 0.8) * np.sin(np.pi * along)
        up = depth * (0.55 + 0.3 * np.cos(np.pi * along))
    else:
        length = rng.uniform(1.2, 1.8)
        out, up = 0.97 + length * along, 0.85 * depth + rng.uniform(0, 0.25) * length * along
    bearing = rng.choice([0, np.pi]) + np.radians(rng.uniform(-45, 45))
    around = np.linspace(0, 2 * np.pi, int(1.2 * scale))[:, None]
    slope = np.arctan2(np.gradient(up), np.gradient(out))
    normals = np.stack(
        np.broadcast_arrays(-np.sin(slope) * np.cos(around), np.sin(around), np.cos(slope) * np.cos(around)), -1
    )
    points = np.c_[out, 0 * out, up] + rng.uniform(0.07, 0.11) * normals
    facing = np.array([[np.cos(bearing), np.sin(bearing), 0], [-np.sin(bearing), np.cos(bearing), 0], [0, 0, 1]])
    return points.reshape(-1, 3) @ facing, normals.reshape(-1, 3) @ facing


def disc_over(mask: np.ndarray, visible: float, rng: np.random.Generator) -> np.ndarray:
    """Return a disc, centred 1.5 to 4 radii from a mask in any direction, that leaves the share `visible` of it."""
    pixels, bearing = np.argwhere(mask), rng.uniform(0, 2 * np.pi)
    away = rng.uniform(1.5, 4) * np.sqrt(len(pixels) / np.pi)
    y, x = pixels.mean(axis=0) + away * np.array([np.sin(bearing), np.cos(bearing)])
    distance = np.hypot(np.arange(mask.shape[0])[:, None] - y, np.arange(mask.shape[1]) - x)
    return distance < np.quantile(distance[mask], 1 - visible)
