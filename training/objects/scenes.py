"""Generated scans: organs packed in a body, lesions in them, and what a scanner does to both.

Brightness is in a unit where fat is 0, soft tissue about 1 and, in CT, air -3.6. No real image is read.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from shapes import Fields, Solid, between, solid

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.morphology import dilated

SHAPES = {2: (1, 176, 176), 3: (88, 88, 88)}
MODALITIES = {
    2: {"ct": 0.3, "mr": 0.27, "pet": 0.04, "ultrasound": 0.24, "drawing": 0.15},
    3: {"ct": 0.5, "mr": 0.35, "pet": 0.07, "ultrasound": 0.02, "drawing": 0.06},
}


@dataclass
class Scene:
    """An `image` whose pixels measure `pixel`, the `objects` in it, and how often each should be asked for."""

    image: np.ndarray
    pixel: tuple[float, ...]
    objects: list[Patch]
    shares: np.ndarray


def scene(ndim: int, fields: Fields) -> Scene:
    rng = fields.rng
    body = Body(SHAPES[ndim], _pick(rng, MODALITIES[ndim]), fields)
    if body.modality == "drawing":
        body.draw()
    else:
        body.grow()
    return body.scanned()


def _pick(rng: np.random.Generator, shares: dict[str, float]) -> str:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(weights), p=weights / weights.sum())]


def _step(depth: np.ndarray, width: float = 1) -> np.ndarray:
    """Return the share of each pixel that lies inside, for an edge of this width."""
    return np.clip(depth * np.float32(1 / width) + np.float32(0.5), 0, 1)


def _paint(image: np.ndarray, value: np.ndarray | float, share: np.ndarray) -> None:
    image += (value - image) * share


class Body:
    """A scene while it is being built. `room` is each pixel's distance from the organs so far."""

    def __init__(self, shape: tuple[int, ...], modality: str, fields: Fields) -> None:
        self.shape, self.modality, self.fields, self.rng = shape, modality, fields, fields.rng
        rng, self.flat = self.rng, shape[0] == 1
        self.size = 1.8 if self.flat else 1.0
        self.air = -3.6 if modality == "ct" else rng.uniform(-0.5, -0.1)
        self.fat = rng.uniform(0.5, 2) if modality != "ct" and rng.random() < 0.35 else 0.0
        self.levels = [rng.uniform(0.5, 0.7), rng.uniform(0.75, 1.05), rng.uniform(0.8, 1.1), rng.uniform(1, 1.7)]
        if modality != "ct":
            self.levels = list(rng.uniform(0.1, 1.6, 4))
        if rng.random() < 0.15:
            self.levels[1:3] = self.levels[3], self.levels[3]
        self.noise = between(rng, 0.02, 0.15)
        self.gap = between(rng, 0.25, 2) * self.size
        self.image, self.room = np.full(shape, self.fat, np.float32), np.full(shape, 30, np.float32)
        self.objects: list[tuple[boxes.Box, np.ndarray, float]] = []

    def level(self) -> float:
        """Return a tissue's brightness. A few levels recur, so that neighbours are often alike."""
        if self.rng.random() < 0.2:
            return self.rng.uniform(0.3, 1.9)
        return float(self.rng.choice(self.levels) + self.rng.normal(0, 0.05))

    def place(self, spread: float) -> np.ndarray:
        """Return a free place, at most `spread` of the scene from its middle."""
        places = (np.array(self.shape) * (0.5 + self.rng.uniform(-spread, spread, (12, 3)))).astype(int)
        return places[np.minimum(self.room[*places.T], 5).argmax()].astype(float)

    def grow(self) -> None:
        rng, size = self.rng, self.size
        _paint(self.image, self.level(), self.vessels(self.shape, 5 * size, rng.uniform(0.05, 0.3)))
        self.image += np.float32(rng.uniform(0, 0.06)) * self.fields(rng.uniform(1, 4), self.shape)
        if walled := rng.random() < 0.65:
            self.wall()
        if rng.random() < 0.3:
            self.organ(between(rng, 7, 14) * size, self.place(0.25), 1.6, "tube")
        if bedded := rng.random() < (0.8 if self.modality in ("pet", "ultrasound") else 0.25):
            self.bed()
        elif rng.random() < 0.4:
            self.organ(between(rng, 9, 16) * size, self.place(0.15), 3, "sac")
        plan = [(between(rng, 13, 27), 0.2) for _ in range(rng.integers(1, 4))]
        plan += [(between(rng, 6, 15), 0.3) for _ in range(rng.integers(4, 9))]
        if walled and not bedded and rng.random() < 0.55:
            plan[0] = rng.uniform(27, 38), 0.3
        # What comes later wraps round what is there, as a liver does.
        for radius, spread in sorted(plan, key=lambda item: item[0] * between(rng, 0.4, 2.5)):
            self.organ(radius * size, self.place(spread), share=3 if radius > 27 else 1.4 if radius > 13 else 1)
        for _ in range(rng.integers(6, 20)):
            self.organ(between(rng, 3, 13) * size, self.place(0.4), share=0.06)
        if rng.random() < 0.8:
            self.pack()

    def pack(self) -> None:
        """Fill much of the room that is left with nameless tissue, so that organs have close neighbours."""
        rng, grain = self.rng, self.rng.uniform(4, 10) * self.size
        a, b = self.fields(grain, self.shape), self.fields(grain, self.shape)
        levels = np.array([self.level() if rng.random() < 0.85 else self.fat for _ in range(4)], np.float32)
        gap = np.float32(self.gap * rng.uniform(0.3, 1.2)) * (1 + self.fields(8, self.shape))
        depth = np.minimum(np.minimum(np.abs(a), np.abs(b)) * np.float32(2 * grain), self.room) - gap
        value = levels[(a > 0).view(np.uint8) * 2 + (b > 0)]
        value += np.float32(between(rng, 0.02, 0.25)) * self.fields(between(rng, 1.2, 5), self.shape)
        _paint(self.image, value, _step(np.minimum(depth, self.room)))

    def wall(self) -> None:
        """Put layers of muscle, fat and air round the scene, or along some of its sides."""
        rng = self.rng
        half = np.array(self.shape) / 2
        centre, radii = half * (1 + rng.uniform(-0.3, 0.3, 3) * [0, 1, 1]), half * rng.uniform(0.9, 1.5, 3) * [2, 1, 1]
        z, y, x = (
            ((np.arange(n) - c) / r).astype(np.float32) ** 2 for n, c, r in zip(self.shape, centre, radii, strict=True)
        )
        depth = (1 - np.sqrt(z[:, None, None] * (not self.flat) + y[:, None] + x)) * np.float32(radii[1:].mean())
        depth += self.fields(13, self.shape)
        muscle, fat = rng.uniform(2, 7, 2) * self.size
        ribs = _step(self.fields(3 * self.size, self.shape) - 0.9 - np.abs(depth + muscle / 2) * 0.5, 0.3)
        _paint(self.image, self.levels[0] + self.bone() * ribs, _step(-depth))
        _paint(self.image, self.fat, _step(-depth - muscle))
        _paint(self.image, self.air, _step(-depth - muscle - fat))
        self.room = np.minimum(depth, 30)

    def bone(self) -> float:
        return self.rng.uniform(1, 3) if self.modality == "ct" else -0.4

    def vessels(self, shape: tuple[int, ...], grain: float, width: float) -> np.ndarray:
        """Return the share of each pixel that winding tubes take; in a flat scene they are spots."""
        a, b = self.fields(grain, shape), self.fields(grain, shape)
        return _step(width - np.sqrt(a * a + b * b), 0.8 / grain)

    def bed(self) -> None:
        """Add a large stretch of liver, lung or brain, with large lesions in it."""
        rng = self.rng
        host = solid("ball", self.place(0.2), rng.uniform(28, 48) * self.size, self.shape, self.fields)
        if host:
            host = self.fitted(host)
            tissue = _pick(rng, {"plain": 0.5, "lung": 0.2, "folded": 0.3})
            level = self.fill(host, tissue)
            for _ in range(rng.integers(2, 5)):
                self.lesion(host, level, between(rng, 5, 17) * self.size, share=3)

    def fitted(self, own: Solid) -> Solid:
        """Return what is left of a solid beside the organs so far, and take that room."""
        rng, room = self.rng, self.room[own.box]
        gap = self.gap * between(rng, 0.4, 2)
        free = room - np.maximum(np.float32(gap) * (1 + self.fields(8, room.shape)), -0.1)
        blend = np.float32(min(own.radius, 15 * self.size) * rng.uniform(0.15, 0.6))
        near = np.maximum(blend - np.abs(own.depth - free), 0)
        depth = np.minimum(own.depth, free) - near * near / (4 * blend)
        np.minimum(room, -depth, out=room)
        return own._replace(depth=depth)

    def organ(self, radius: float, centre: np.ndarray, share: float, form: str | None = None) -> None:
        rng, large = self.rng, radius > 13 * self.size
        forms = (
            {"wedge": 5, "bean": 1.5, "sac": 1.5, "ball": 1}
            if large
            else {"wedge": 1.5, "bean": 3, "sac": 2, "ball": 1.5, "lobed": 1, "tube": 2.2}
        )
        share *= 0.2 if self.modality in ("pet", "ultrasound") else 1  # Few organs show in these.
        form = form or ("wedge" if radius > 27 * self.size else _pick(rng, forms))
        radius *= {"tube": 0.5, "sac": 0.8, "bean": 0.85}.get(form, 1)
        own = solid(form, centre, radius, self.shape, self.fields)
        if own is None or (
            form == "tube" and (self.room[own.box][own.depth > 0] < 0).sum() > 0.3 * (own.depth > 0).sum()
        ):
            return
        own = self.fitted(own)
        if (deepest := own.depth.max()) < 1:
            return
        own = own._replace(radius=float(deepest))
        tissues = {
            "wedge": {"plain": 10, "lung": 1.2, "mottled": 0.6},
            "bean": {"plain": 3, "cortex": 5, "hollow": 1, "chamber": 1, "bone": 0.7},
            "sac": {"plain": 2, "hollow": 6, "chamber": 0.7},
            "ball": {"plain": 3, "chamber": 4, "hollow": 1, "bone": 1, "cortex": 1, "mottled": 1},
            "lobed": {"plain": 3, "chamber": 1.5, "bone": 2, "mottled": 1},
            "tube": {"blood": 7, "hollow": 1, "bone": 1},
        }
        tissue = _pick(rng, tissues[form])
        if tissue == "chamber":
            self.chamber(own, share)
            return
        level, mask = self.fill(own, tissue), own.depth > 0
        if tissue == "cortex" or (large and tissue == "plain" and rng.random() < 0.4):
            mask &= ~self.hilum(own, tissue == "cortex")
        if tissue in ("blood", "plain") and not large and share > 0.5 and rng.random() < 0.4:
            self.branches(own, level)
        self.objects.append((own.box, mask, share * {"lung": 0.3, "bone": 0.4, "blood": 1.5}.get(tissue, 1)))
        if tissue in ("plain", "lung") and own.radius > 6 * self.size and rng.random() < 0.55:
            for _ in range(rng.integers(1, 4)):
                self.lesion(own, level, own.radius * rng.uniform(0.25, 0.6), share=0.6 * share)

    def fill(self, own: Solid, tissue: str) -> float:
        """Paint a solid with a tissue, and return that tissue's brightness."""
        rng, (box, depth, radius), shape = self.rng, own, own.depth.shape
        level = self.air + rng.uniform(0.1, 0.9) * (self.modality == "ct") if tissue == "lung" else self.level()
        if tissue in ("blood", "cortex") and rng.random() < 0.7:
            level = self.levels[3] + rng.normal(0, 0.1)
        value = level + np.float32(between(rng, 0.005, 0.05)) * self.fields(between(rng, 1, 13), shape)
        if tissue in ("plain", "lung") and radius > 5 and rng.random() < 0.7:
            tubes = self.vessels(shape, rng.uniform(3, 8) * self.size, rng.uniform(0.1, 0.3))
            _paint(value, self.levels[3] if rng.random() < 0.7 else self.level(), tubes * _step(depth - 2))
        elif tissue == "mottled":
            value += np.float32(rng.uniform(0.05, 0.25)) * self.fields(between(rng, 0.7, 3), shape)
        elif tissue == "folded":
            folds = np.abs(self.fields(rng.uniform(3, 6) * self.size, shape))
            _paint(value, level + rng.normal(0, 0.2), _step(0.6 - folds, 0.3))
            _paint(value, level - rng.uniform(0.1, 0.8), _step(0.1 - folds, 0.2) * _step(self.fields(8, shape)))
        elif tissue == "cortex":
            inner = _step(depth - radius * rng.uniform(0.12, 0.3))
            pyramids = _step(self.fields(radius * 0.2, shape) + rng.uniform(-0.3, 1), 0.6)
            _paint(value, level * rng.uniform(0.45, 1), inner * pyramids)
        elif tissue == "bone":
            value += 0.15 * self.fields(1, shape)
            _paint(value, level + self.bone(), _step(rng.uniform(0.7, 2) * self.size - depth))
        elif tissue == "hollow":
            value[:] = self.levels[rng.integers(3)]
            wall = rng.uniform(0.06, 0.35) * radius * (1 + 0.35 * self.fields(radius * 0.2, shape))
            wall *= np.exp(0.45 * self.fields(13, shape))
            _paint(value, self.content(depth), _step(depth - np.maximum(wall, 0.4)))
        _paint(self.image[box], value, _step(depth))
        return level

    def content(self, depth: np.ndarray) -> np.ndarray:
        """Return what fills a hollow organ: fluid or contrast agent, often with bubbles, or with gas above it."""
        rng, shape = self.rng, depth.shape
        level = rng.uniform(0.35, 0.6) if rng.random() < 0.6 else rng.uniform(0.6, 2.5)
        value = level + np.float32(between(rng, 0.01, 0.25)) * self.fields(between(rng, 1, 5), shape)
        value += np.float32(level * rng.uniform(0, 0.2)) * self.fields(13, shape)
        if rng.random() < 0.45:
            _paint(
                value,
                self.air * rng.uniform(0.3, 1),
                _step(self.fields(between(rng, 0.7, 3), shape) - rng.uniform(0.8, 2.3), 0.8),
            )
        if rng.random() < 0.55:
            axis = rng.integers(1, 3)
            value = np.flip(value, axis) if (flip := rng.random() < 0.5) else value
            held = boxes.around_mask(np.flip(depth > 0, axis) if flip else depth > 0)[axis]
            np.moveaxis(value, axis, 0)[: int(held.start + rng.uniform(0.15, 0.6) * (held.stop - held.start))] = (
                self.air
            )
            value = np.flip(value, axis) if flip else value
        return value

    def chamber(self, own: Solid, share: float) -> None:
        """Add a pool of blood in a wall. The pool, the wall and the two together are each an object."""
        rng, (box, depth, radius), shape = self.rng, own, own.depth.shape
        muscle, blood = self.levels[0] * rng.uniform(0.4, 1.1), self.levels[3] + rng.uniform(0, 0.6)
        thickness = radius * between(rng, 0.08, 0.42)
        pool = depth - max(thickness, 0.7) * (1 + 0.15 * self.fields(8, shape))
        value = blood + np.float32(rng.uniform(0.01, 0.12)) * self.fields(between(rng, 2, 8), shape)
        strands = _step(self.fields(radius * 0.12, shape) - rng.uniform(0.3, 2) - pool * np.float32(2 / radius), 0.8)
        _paint(value, muscle, np.maximum(strands * np.float32(rng.uniform(0.5, 1)), _step(-pool)))
        _paint(self.image[box], value, _step(depth))
        self.objects += [(box, pool > 0, 1.2 * share), (box, depth > 0, 0.1 * share)]
        if thickness > 1.8:
            self.objects.append((box, (depth > 0) & (pool <= 0), 0.4 * share))
        elif share > 0.5:
            self.branches(own._replace(depth=pool), blood)

    def surface_point(self, own: Solid, depth: float = 0) -> np.ndarray:
        """Return a place in the scene at about this depth in a solid."""
        tried = self.rng.integers(own.depth.shape, size=(300, 3))
        return tried[np.abs(own.depth[*tried.T] - depth).argmin()] + boxes.corner(own.box).astype(float)

    def hilum(self, own: Solid, deep: bool) -> np.ndarray:
        """Cut a notch of fat and vessels into an organ, and return it over the organ's box."""
        rng, radius = self.rng, own.radius
        centre = self.surface_point(own, radius * (rng.uniform(0.4, 0.8) if deep else 0.1))
        notch = solid("lobed", centre, radius * rng.uniform(0.3, 0.65 if deep else 0.45), self.shape, self.fields)
        if notch is None:
            return np.zeros(own.depth.shape, bool)
        share = boxes.reframed(_step(notch.depth), notch.box, own.box) * _step(own.depth + 1)
        tubes = _step(self.fields(1.5 * self.size, share.shape) - rng.uniform(-0.3, 1), 0.7)
        _paint(self.image[own.box], self.fat + (self.level() - self.fat) * tubes, share)
        return share > 0.5

    def branches(self, own: Solid, level: float) -> None:
        """Attach thinner tubes of the same brightness, which do not belong to the object."""
        for _ in range(self.rng.integers(1, 4)):
            radius = max(own.radius * self.rng.uniform(0.15, 0.4), 0.8)
            if tube := solid("tube", self.surface_point(own, -1), radius, self.shape, self.fields):
                free = (self.room[tube.box] > 0) | boxes.reframed(own.depth > -1.5, own.box, tube.box)
                _paint(self.image[tube.box], level, _step(tube.depth) * free)

    def lesion(self, host: Solid, around: float, radius: float, share: float) -> None:
        rng = self.rng
        centre = self.surface_point(host, radius * rng.uniform(0.3, 2.5))
        own = solid(_pick(rng, {"ball": 5, "lobed": 4, "bean": 1.5}), centre, max(radius, 2.5), self.shape, self.fields)
        if own is None:
            return
        box, depth, shape = own.box, own.depth, own.depth.shape
        inside = boxes.reframed(host.depth + 50, host.box, box) - 50
        depth = np.minimum(depth, inside + np.float32(rng.uniform(0, 1.5)))
        contrast = max(between(rng, 0.1, 0.9), 1.1 * self.noise) * rng.choice([-1, 1], p=[0.6, 0.4])
        if around < -1:
            contrast = rng.uniform(0.3, 0.9) - around
        elif self.modality == "pet":
            contrast = between(rng, 1.5, 12)
        elif self.modality == "ultrasound" and rng.random() < 0.85:
            contrast = -(around + 0.4) * rng.uniform(0.4, 1)
        uneven = between(rng, 0.03, 0.4) * (0.3 if around < -1 else 1)
        value = 1 + np.float32(uneven) * self.fields(radius * between(rng, 0.1, 0.5), shape)
        if rng.random() < (0.55 if self.modality == "pet" else 0.3):
            dead = depth + 0.25 * radius * self.fields(radius * 0.4, shape) - radius * rng.uniform(0.2, 0.6)
            left = rng.uniform(0, 0.4) if self.modality == "pet" else rng.uniform(-0.5, 2)
            _paint(value, left, _step(dead, 1 + 0.2 * radius * rng.random()))
        edge = 1 + radius * between(rng, 0.02, 0.45)
        if rng.random() < 0.15:
            halo = np.float32(contrast * rng.uniform(-0.5, 0.3)) * _step(depth + 0.2 * radius, 0.3 * radius)
            self.image[box] += halo * _step(inside)
        _paint(self.image[box], around + np.float32(contrast) * value, _step(depth, edge) * _step(inside + 1.5))
        # People draw round the whole of a fading edge, and round the glow of a hot or dense lesion.
        generous = 0.25 * edge + (rng.uniform(0.3, 1.4) if around < -1 or self.modality == "pet" else 0)
        mask = depth > -generous
        for number, (their_box, theirs, their_share) in enumerate(self.objects):
            hidden = np.count_nonzero(theirs & boxes.reframed(mask, box, their_box))
            if their_box is not host.box and hidden > 0.15 * np.count_nonzero(theirs):
                self.objects[number] = their_box, theirs, 0 * their_share
        self.objects.append((box, mask, share))

    def draw(self) -> None:
        """Fill the scene with plain figures: blobs, bands, rings and blocks."""
        rng = self.rng
        self.noise *= rng.choice([0, 0.3, 1, 3, 5])
        level = self.fat + rng.uniform(0.5, 1.5)
        for _ in range(rng.integers(1, 8)):
            form = _pick(rng, {"ball": 3, "block": 2, "ring": 1.5, "tube": 2, "wedge": 1, "sac": 1, "lobed": 1})
            radius, centre = between(rng, 5, 27) * self.size * (0.3 if form == "tube" else 1), self.place(0.3)
            own = solid("ball" if form in ("block", "ring") else form, centre, radius, self.shape, self.fields)
            if own is None:
                continue
            if form == "ring":
                own = own._replace(depth=np.minimum(own.depth, radius * rng.uniform(0.2, 0.5) - own.depth))
            elif form == "block":
                offsets = np.ogrid[own.box]
                sides = [radius * rng.uniform(0.4, 1) - np.abs(at - c) for at, c in zip(offsets, centre, strict=True)]
                own = own._replace(depth=np.minimum(np.minimum(*sides[:2]), sides[2]).astype(np.float32))
            depth = np.minimum(own.depth, self.room[own.box] - max(rng.uniform(-3, 3), 0))
            np.minimum(self.room[own.box], -depth, out=self.room[own.box])
            level = level if rng.random() < 0.4 else self.fat + rng.uniform(0.3, 1.5) * rng.choice([1, 1, 1, -1])
            self.image[own.box][depth > 0] = level
            self.objects.append((own.box, depth > 0, 1))

    def scanned(self) -> Scene:
        """Return the scene with a scanner's blur, slices, shading and noise, and perhaps cut to a slab."""
        rng, image, modality = self.rng, self.image, self.modality
        fine = Grid.native(boxes.whole(self.shape), (1.0, 1.0, 1.0))
        thick = 1 if self.flat or rng.random() < 0.35 else between(rng, 1.2, 5.5 if modality == "mr" else 3.5)
        wide = rng.uniform(1, 2.2) if modality == "pet" else 1
        steps = [max(thick, wide), wide, wide] if rng.random() < 0.92 or self.flat else [wide, max(thick, wide), wide]
        grid = Grid(
            fine.box, tuple(max(round(n / step), 1) for n, step in zip(self.shape, steps, strict=True)), fine.pixel
        )
        blur = {"pet": rng.uniform(1, 2.2), "drawing": rng.choice([0, 0, 1])}.get(modality, between(rng, 0.25, 1.0))
        image = np.array(resample(image, fine, grid, blur * (1.3 if self.flat else 1)))
        shape = image.shape
        grain = self.fields(rng.choice([0, 0, 0.7, 0.7, 1.2]), shape)
        if modality == "ultrasound":
            image = self.echoes(image)
        elif modality != "ct" and modality != "drawing":
            image = (image - self.air) * np.exp(np.float32(rng.uniform(0, 0.16)) * self.fields(13, shape))
        image += np.float32(self.noise) * grain * (np.sqrt(np.abs(image)) if modality == "pet" else 1)
        if modality == "mr":
            image = np.abs(image) ** np.float32(between(rng, 0.7, 1.6))
        elif modality == "ct" and rng.random() < 0.3:
            image = np.clip(image, rng.uniform(-0.5, 0.3), rng.uniform(1.3, 2.2))
        kept = boxes.whole(shape)
        if not self.flat and rng.random() < 0.2:
            count = max(round(shape[0] * between(rng, 0.03 if rng.random() < 0.4 else 0.2, 0.7)), 2)
            first = (shape[0] - count) // 2
            kept = (slice(first, first + count), *kept[1:])
        objects, shares = [], []
        # A slice is often outlined although the object fills only a part of its thickness.
        overhang = round(steps[0] * rng.uniform(0, 0.4))
        for box, mask, share in self.objects:
            mask = dilated(mask, (overhang, 0, 0))
            rows = [np.round(grid.centres(axis, fine)[kept[axis]]).astype(int) - box[axis].start for axis in range(3)]
            held = [np.flatnonzero((at >= 0) & (at < n)) for at, n in zip(rows, mask.shape, strict=True)]
            mask = mask[np.ix_(*(at[own] for at, own in zip(rows, held, strict=True)))]
            if share and np.count_nonzero(mask) >= (30 if self.flat else 50):
                objects.append((boxes.between([own[0] for own in held], [own[-1] + 1 for own in held]), mask))
                shares.append(share)
        return Scene(image[kept], grid.spacing, objects, np.array(shares))

    def echoes(self, image: np.ndarray) -> np.ndarray:
        """Return an ultrasound image: layers, speckle that is wider than it is deep, and shadows behind things."""
        rng, shape = self.rng, image.shape
        image = np.maximum(image + 0.45, 0.03)
        layers = ndi.uniform_filter1d(self.fields(between(rng, 1, 4), shape), int(rng.integers(6, 30)), axis=2)
        image = image * np.exp(np.float32(rng.uniform(0.1, 0.45)) * layers / layers.std())
        behind = np.cumsum(image - image.mean(axis=2, keepdims=True), axis=1)
        image *= np.exp(np.clip(ndi.uniform_filter1d(behind, 5, axis=2) * np.float32(rng.normal(0, 0.012)), -1, 0.7))
        speckle = ndi.uniform_filter1d(self.fields(rng.choice([0, 0.7]), shape), int(rng.integers(2, 6)), axis=2)
        image *= np.exp(np.float32(rng.uniform(0.1, 0.35)) * speckle / speckle.std())
        return image ** np.float32(rng.uniform(0.6, 1.1))
