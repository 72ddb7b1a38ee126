"""Generated micrographs with their true cells. No real image is used, nor any statistic of one."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from shapes import FINE, Form, greatest, layer, to_outline

SIZE = 160
KINDS = {"round": 0.26, "tissue": 0.13, "smear": 0.05, "spread": 0.26, "tiles": 0.04, "rods": 0.15, "worms": 0.11}
_Y, _X = np.mgrid[:SIZE, :SIZE].astype(np.float32)


class Layer(NamedTuple):
    """Cells that do not overlap. `distance` is to the outline, `depth` its share of the cell's greatest."""

    labels: np.ndarray
    inside: np.ndarray
    distance: np.ndarray
    depth: np.ndarray
    level: np.ndarray


class Scene(NamedTuple):
    """An image of shape (channels, y, x), and its cells as a partition with the number of cells over each pixel."""

    image: np.ndarray
    cells: Layer
    count: np.ndarray
    form: Form


@cache
def _noise(octave):
    white = np.random.default_rng(octave + 9).standard_normal((640, 640))
    field = np.fft.irfft2(ndimage.fourier_gaussian(np.fft.rfft2(white), 2 ** (octave / 2), 640))
    return (field / field.std()).astype(np.float32)


def blur(image, sigma):
    if sigma < 5:
        return ndimage.gaussian_filter(image, sigma, truncate=3)
    return ndimage.uniform_filter(ndimage.uniform_filter(image, int(1.2 * sigma) * 2 + 1), int(1.2 * sigma) * 2 + 1)


def step(x):
    return np.clip(x + 0.5, 0, 1)


def measured(labels, level, fine=FINE):
    distance = to_outline(labels) / fine
    depth = distance / greatest(distance, labels)[labels] * (labels > 0)
    maps = ((labels > 0).astype(np.float32), distance, depth, np.minimum(level, 2))
    if fine > 1:
        maps = ((m[::2, ::2] + m[1::2, ::2] + m[::2, 1::2] + m[1::2, 1::2]) / 4 for m in maps)
    return Layer(labels[::fine, ::fine], *maps)


class Painter:
    """Draws one scene from a seed."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.kind = self.rng.choice(list(KINDS), p=list(KINDS.values()))
        self.form = self.choose_form()
        self.radius = self.form.radius

    def between(self, low, high):
        return float(self.rng.uniform(low, high))

    def about(self, low, high):
        """Return a number whose logarithm is uniform."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def chance(self, p):
        return bool(self.rng.random() < p)

    def sign(self, p=0.5):
        return 1 if self.chance(p) else -1

    def noise(self, sigma):
        """Return a field of unit deviation, correlated over `sigma` pixels."""
        y, x = self.rng.integers(640 - SIZE, size=2)
        return self.sign() * _noise(int(np.clip(round(2 * np.log2(sigma)), -4, 11)))[y : y + SIZE, x : x + SIZE]

    def texture(self, sigma):
        return 0.7 * self.noise(sigma) + 0.5 * self.noise(2 * sigma) + 0.4 * self.noise(4 * sigma)

    def specks(self, sigma, rarity):
        return np.clip(2 * (self.noise(sigma) - rarity), 0, 1)

    def strands(self, sigma):
        """Return wavy fibres, from 0 to 1."""
        angle, field = self.between(0, 7), _noise(int(np.clip(round(2 * np.log2(sigma)), -2, 6)))
        across = _Y * np.sin(angle) + _X * np.cos(angle) + self.between(2, 12) * self.noise(30)
        along = (_Y * np.cos(angle) - _X * np.sin(angle)) / self.between(3, 10) + self.between(100, 500)
        return step(0.5 * ndimage.map_coordinates(field, [across + 320, along], order=1))

    def each(self, cells, deviation):
        """Return a random factor for each cell, as an image."""
        return np.exp(deviation * self.rng.standard_normal(cells.labels.max() + 1, np.float32))[cells.labels]

    def choose_form(self):
        kind, between, about = self.kind, self.between, self.about
        radius = about(1.2, 2.8) if self.chance(0.07) else about(13, 26) if self.chance(0.09) else about(3.2, 12)
        colony = between(0.6, 1) if self.chance(0.55) else 0.0
        form = Form(False, radius, between(0.04, 0.25), about(1.03, 1.7), about(0.015, 0.2))
        form = form._replace(
            cover=about(0.05, 0.8) if self.chance(0.88) else about(0.004, 0.05), squeeze=about(0.02, 0.3), colony=colony
        )
        if kind == "round" and self.chance(0.2):
            return form._replace(variety=between(0.25, 0.55))
        if kind == "tissue":
            return form._replace(radius=min(radius, 11.0), cover=about(0.08, 0.5), variety=between(0.12, 0.3))
        if kind == "smear":
            return form._replace(radius=about(7, 22), rough=between(0.08, 0.25), cover=about(0.06, 0.3))
        if kind == "spread":
            form = form._replace(radius=about(5, 15) if radius > 2.8 else radius, length=about(1.2, 2.4))
            form = form._replace(rough=between(0.1, 0.28), spikes=about(0.5, 2.2), aligned=between(0, 0.9))
            return form._replace(
                cover=about(0.08, 0.8), variety=between(0.1, 0.35), swell=1.25 if self.chance(0.2) else 1.0
            )
        if kind == "tiles":
            return form._replace(cover=between(0.6, 1), squeeze=about(0.05, 0.25), swell=between(1.4, 2.0))
        if kind == "rods":
            form = Form(True, min(radius, about(3, 11)), between(0.02, 0.1), about(2.2, 6.5), bend=about(0.004, 0.05))
            form = form._replace(cover=about(0.08, 0.9), squeeze=between(0.06, 0.22), taper=between(0, 0.15))
            if self.chance(0.5):
                form = form._replace(radius=max(form.radius, 2.2), cover=between(0.3, 0.95), squeeze=between(0.15, 0.3))
                return form._replace(colony=between(0.97, 1), aligned=1.0, bend=about(0.004, 0.03))
            return form._replace(colony=between(0.85, 1) if self.chance(0.8) else 0.0, aligned=between(0.75, 1))
        if kind == "worms":
            form = Form(True, min(radius, about(2.5, 6.5)), between(0.03, 0.15), about(8, 18), bend=about(0.03, 0.17))
            form = form._replace(cover=about(0.02, 0.14), squeeze=between(0.02, 0.15), taper=between(0.4, 0.85))
            return form._replace(colony=0.6 * colony, aligned=between(0.6, 1))
        return form

    def layers(self):
        overlapping = {"round": 0.3, "smear": 1, "worms": 0.6, "spread": 0.1}.get(self.kind, 0)
        count = self.rng.integers(2, 4) if self.chance(overlapping) else 1
        form = self.form._replace(cover=min(self.form.cover, 0.5 / count)) if count > 1 else self.form
        if self.chance(0.025):
            form = form._replace(cover=0.0)
        drawn = [layer(form, SIZE, self.rng.integers(2**31)) for _ in range(count)]
        taken = drawn[0][0] > 0
        for labels, _ in drawn[1:]:
            # A cell that lies mostly under others cannot be seen.
            hidden = np.bincount(labels.ravel(), taken.ravel()) > 0.45 * np.bincount(labels.ravel())
            labels[hidden[labels]] = 0
            taken |= labels > 0
        return [measured(*each) for each in drawn]

    def nucleus(self, cells):
        """Return the nuclei: the middle of each cell, a little out of true."""
        if self.form.tube:
            return step((cells.depth - 0.6 + 0.2 * self.noise(self.radius)) * self.radius) * cells.inside
        size = self.between(0.15, 0.3) if self.kind == "smear" else self.between(0.35, 0.7)
        out = 0.5 * cells.level + 0.5 * (1 - cells.depth) + 0.05 * self.noise(self.radius / 2)
        return step((size * self.each(cells, 0.12) - out) * self.radius) * step(cells.distance - 1) * cells.inside

    def filled(self, cells, nucleus):
        """A body of matter, as fluorescence or absorption shows it."""
        r, kind = self.radius, self.kind
        if kind == "smear":
            body = (1 + self.between(0.03, 0.25) * self.texture(r / 8)) * (1 + self.between(0, 0.7) * cells.depth)
            return (body + self.between(0.8, 3) * nucleus) * cells.inside * self.each(cells, 0.25)
        if kind == "round" and self.chance(0.1):
            return cells.inside * self.each(cells, self.about(0.02, 1))
        flat = self.between(0, 1) * (0.35 if kind in ("rods", "tiles") or self.form.squeeze > 0.2 else 1)
        body = flat + (1 - flat) * np.minimum(cells.depth * self.about(1, 3), 1) ** self.between(0.4, 1)
        if self.chance(0.22):
            body *= 1 - self.between(0.2, 0.85) * step((cells.depth - self.between(0.3, 0.7)) * self.about(1.5, 6))
        body *= np.exp(self.about(0.02, 0.35) * self.texture(self.about(0.6, max(r / 3, 0.7))))
        if self.chance(0.65 if kind == "spread" else 0.25):
            body *= 1 + nucleus * self.between(-0.8, 1.2)
        if self.form.tube or self.chance(0.2):
            body *= np.exp(self.between(0, 0.35) * self.noise(r * self.about(0.4, 1.5)))
        if self.chance(0.35):
            body *= 1 + self.between(-0.8, 1.5) * self.specks(self.about(0.07, 0.2) * r, self.between(0.8, 2))
        return body * cells.inside * self.each(cells, self.about(0.05, 0.25 if self.form.tube else 0.7))

    def outlined(self, cells, nucleus):
        """A stain of the membrane or the wall."""
        width = max(self.about(0.05, 0.28) * self.radius, 0.6)
        inset = self.between(0, 1) * width * (self.kind != "tiles")
        rim = np.exp(-0.5 * ((cells.distance * (2 * cells.inside - 1) - inset) / width) ** 2)
        rim *= np.exp(self.between(0.1, 0.6) * self.texture(self.about(0.15, 0.6) * self.radius))
        level = ndimage.maximum_filter(self.each(cells, self.between(0.05, 0.5)) * cells.inside, 5)
        return (rim + self.about(0.02, 0.5) * self.filled(cells, nucleus) * self.sign(0.85)) * level

    def phase(self, cells, nucleus):
        """The optical thickness of an unstained cell: a thin skirt, and a mound with organelles."""
        r = self.radius
        if self.form.tube or (self.kind == "round" and self.chance(0.5)):
            grain = self.about(0.02, 0.2) * self.texture(r / 4)
            grain -= self.between(0, 0.6) * cells.depth**2 * step(0.6 * self.noise(r * self.about(0.4, 1)))
            return np.sqrt(cells.depth * (2 - cells.depth)) ** self.about(0.3, 1.5) * (1 + grain)
        mound = step((cells.depth - self.between(0.1, 0.55) + 0.15 * self.noise(r / 2)) * self.about(1, 7))
        skirt = self.about(0.12, 1) * np.exp(self.between(0.15, 0.6) * self.noise(r * self.about(0.3, 1)))
        body = skirt * step(cells.distance / self.between(1, 2.5) - 0.4) + self.between(-0.2, 1.2) * mound
        grain = (
            self.between(0.05, 0.5)
            * self.texture(self.about(0.4, 1.1))
            * (self.about(0.12, 0.6) + mound * (1 - 0.6 * nucleus))
        )
        body += grain + nucleus * (self.between(-0.5, 0.25) + self.between(0, 1.3) * self.specks(r / 10, 1.1))
        body += self.between(-1, 1) * self.specks(0.8, self.between(1.2, 2.2)) * mound
        body += self.between(0, 1.5) * nucleus * (1 - nucleus) + self.about(0.03, 0.6) * (self.strands(0.7) - 0.5)
        if self.chance(0.5):
            body += self.between(-1, 1.5) * self.specks(r * self.about(0.1, 0.3), self.between(0.8, 1.8))
        if self.chance(0.6):
            ruffles = self.specks(r * self.about(0.15, 0.5), self.between(0.3, 1.3))
            body += self.between(0.3, 2.2) * ruffles * np.exp(-cells.distance / max(0.15 * r, 1))
        # Some cells have rounded up, and are far thicker than the rest.
        return body * cells.inside * self.each(cells, self.about(0.15, 0.6))

    def optics(self, thickness):
        """Return what phase contrast, interference contrast or defocus makes of a thickness."""
        way = self.rng.choice(3, p=[0.5, 0.15, 0.35] if not self.form.tube else [0.8, 0.08, 0.12])
        if way == 0:
            halo = blur(thickness, self.about(0.12, 2.5 if self.form.tube else 0.7) * self.radius + 0.8)
            halo = (halo + blur(thickness, self.about(0.1, 0.5) * self.radius + 0.8)) / 2
            seen = self.between(0.6, 1.15) * halo - thickness
            return np.expm1(seen.clip(-3, 2) * (bend := self.about(0.2, 3))) / bend
        soft = blur(thickness, self.between(0.5, 1.2))
        (dy, dx), angle = np.gradient(soft), self.between(0, 7)
        relief = 2 * (float(np.sin(angle)) * dy + float(np.cos(angle)) * dx)
        if way == 1:
            return relief + self.between(-0.2, 0.2) * soft
        return (
            3 * (soft - blur(soft, self.between(1, 2.5)))
            + self.between(0, 0.4) * relief
            + self.between(-0.1, 0.2) * soft
        )

    def stroma(self):
        """Tissue between nuclei, from 0 to about 1: fibres, cytoplasm and clefts."""
        r = self.radius
        fibres = np.exp(-((self.noise(r * self.about(0.5, 2)) + 0.2 * self.noise(r / 4)) ** 2) * self.about(2, 20))
        matter = 0.6 + self.between(0.05, 0.25) * self.texture(r * self.about(0.1, 0.4)) + self.between(0, 0.5) * fibres
        if self.chance(0.6):
            matter += self.between(0.2, 1) * (self.strands(r * self.about(0.1, 0.4)) - 0.5) * step(self.noise(25))
        clefts = self.texture(r * self.about(0.2, 0.8)) + 0.3 * self.noise(r / 8) + self.between(-0.3, 1.6)
        return np.maximum(matter, 0) * step(clefts * self.about(0.6, 4))

    def disc(self, radius, softness):
        """Return a disc or a rounded square whose edge crosses the scene."""
        angle, power = self.between(0, 7), self.rng.choice([2, 6]).item()
        y, x = SIZE / 2 + (self.between(20, 80) - radius) * np.array([np.sin(angle), np.cos(angle)], np.float32)
        return step((radius - (np.abs(_Y - y) ** power + np.abs(_X - x) ** power) ** (1 / power)) / softness)

    def dirt(self, clear):
        """Debris, and the walls of wells and traps, about as strong as a cell."""
        r, dirt = self.radius, np.zeros((SIZE, SIZE), np.float32)
        if self.chance(0.45):
            dirt += self.about(0.15, 2) * self.specks(max(r * self.about(0.05, 0.17), 0.5), self.between(1.8, 3.2))
        if self.chance(0.2):
            dirt += self.about(0.05, 0.3) * self.specks(r * self.about(0.3, 1), self.between(1.2, 2.4))
        if self.form.tube and self.chance(0.4):
            wall = self.disc(r * self.about(2.5, 14), 2)
            dirt += self.between(0.5, 1.5) * wall * ((wall * (1 - clear)).sum() < 0.1 * wall.sum())
        return dirt * clear

    def channel(self, look, layers, nuclei):
        """Return one channel, in which a cell has a contrast of about 1."""
        state, parts = self.rng.bit_generator.state, []
        for cells, nucleus in zip(layers, nuclei, strict=True):
            self.rng.bit_generator.state = state  # all layers get the same look
            if look == "nuclear":
                part = nucleus * self.each(cells, self.between(0.1, 0.8)) * (1 + 0.15 * self.texture(1))
                parts.append(part + self.about(0.005, 0.1) * cells.inside)
            else:
                parts.append(getattr(self, look)(cells, nucleus))
        self.rng = np.random.default_rng(self.rng.integers(2**62) + len(look))
        opacity = self.between(0.3, 1) if self.kind != "smear" and self.chance(0.45) else 0
        image, clear = parts[0], 1 - layers[0].inside
        for part, cells in zip(parts[1:], layers[1:], strict=True):
            image, clear = image * (1 - opacity * cells.inside) + part, clear * (1 - cells.inside)
        image = image + self.dirt(clear)
        if look == "phase":
            image = self.optics(image)
            image /= max(float(np.sqrt((image**2 * (1 - clear)).sum() / max((1 - clear).sum(), 1))) * 2, 0.15)
        elif self.chance(0.35):
            image += self.between(-0.4, 0.7) * blur(image, self.radius * self.about(0.2, 1.5))
        if look != "phase" and self.kind != "smear" and self.chance(0.18):
            image += self.about(0.08, 0.45) * self.stroma() * clear
        if look == "filled" and self.chance(0.35):
            image = -np.expm1(-image.clip(-1) * (strength := self.about(0.3, 2))) / -float(np.expm1(-strength))
        return image

    def section(self, cells, nucleus):
        """Return a section with a blue nuclear stain and a pink counterstain, in transmitted light."""
        r, stroma = self.radius, self.stroma()
        chromatin = np.exp(self.between(0.08, 0.35) * self.texture(max(r / 8, 0.5)))
        open_nuclei = np.clip(self.each(cells, 1) * self.about(0.05, 0.5), 0, 0.7) * step(cells.distance / 1.5 - 1.2)
        nuclei = (chromatin * (1 - open_nuclei) + 0.6 * self.specks(r / 7, 1.6)) * self.each(
            cells, self.between(0.1, 0.35)
        )
        near = step((r * self.between(0.2, 0.9) * (1 + 0.5 * self.noise(r / 2)) - cells.distance) / 2)
        if self.chance(0.3):
            stroma *= 1 - self.specks(r, -0.2) * near
        elif self.chance(0.6):
            stroma = np.maximum(stroma, near * (0.7 + 0.15 * self.texture(r / 6)))
        if self.chance(0.5):
            # Cells whose nuclei lie outside the section, red cells and vacuoles.
            others = measured(*layer(self.form._replace(cover=self.about(0.03, 0.3)), SIZE, self.rng.integers(2**31)))
            stroma += others.inside * (np.minimum(self.each(others, 1.2) * 0.4, 1.2) - stroma) * self.between(0.5, 1)
        blue = nuclei * cells.inside + (self.between(0.1, 0.45) * stroma + 0.6 * self.dirt(1)) * (1 - cells.inside)
        pink = stroma * np.exp(0.3 * self.noise(1.5 * r)) * (1 - self.between(0.2, 0.9) * cells.inside)
        colours = np.array([[0.65, 0.75, 0.35], [0.12, 0.9, 0.3]]) * np.exp(0.2 * self.rng.standard_normal((2, 3)))
        stains = np.stack([self.about(0.7, 2.5) * blue, self.about(0.3, 1.8) * pink])
        light = 2 * np.exp(-np.tensordot(colours.T.astype(np.float32), stains, 1))
        return list(light) if self.chance(0.85) else [light.mean(axis=0)]

    def camera(self, image):
        """Return a channel as a camera records it: blurred, unevenly lit and noisy."""
        if self.kind == "round" and self.chance(0.12):
            # Patches, as of a mosaic's tiles or of medium, or a steep ramp of light.
            side, levels = self.rng.integers(30, 120), self.rng.uniform(0, self.about(0.05, 0.4), (8, 8))
            patches = levels[(_Y // side).astype(int), (_X // side).astype(int)] + self.about(0.05, 1.5) * self.noise(
                45
            )
            image = image + patches.astype(np.float32)
        image = blur(image, self.about(0.3, max(0.7, min(0.17 * self.radius, 2))))
        if self.chance(0.5):
            image = image * np.exp(self.about(0.03, 0.35) * self.noise(40)) + self.about(0.03, 0.5) * self.noise(45)
        if self.chance(0.35):
            image += self.about(0.015, 0.12) * self.texture(self.radius * self.about(0.2, 2))
        if self.chance(0.2):
            image += self.between(0.3, 1.5) * (image - blur(image, self.about(1, 3)))
        noise = self.about(0.003, min(0.04 * self.radius, 0.3)) * self.noise(0.25 if self.chance(0.65) else 0.7)
        return image + noise * (np.sqrt(np.abs(image) + 0.3) if self.chance(0.4) else 1)

    def marks(self, image):
        """Burn in bars, strokes of letters and hot pixels; return where they hide the cells."""
        hidden = np.zeros((SIZE, SIZE), bool)
        if self.chance(0.15):
            y, x = self.rng.integers(SIZE - 10, size=2)
            hidden[y : y + self.rng.integers(1, 7), x : x + self.rng.integers(20, 90)] = True
            for left in range(x, x + 8 * self.rng.integers(6), 8):
                for dy, dx, high, wide in self.rng.integers([0, 0, 1, 1], [7, 4, 9, 3], (2, 4)):
                    hidden[y + 8 + dy : y + 8 + dy + high, left + dx : left + dx + wide] = True
                    hidden[y + 8 + dy : y + 8 + dy + wide, left : left + 5] = True
            image[:, hidden] = (image.max() + self.about(0.1, 5)) if self.chance(0.6) else image.min() - 0.3
        if self.chance(0.08):
            image[:, *self.rng.integers(SIZE, size=(2, 12))] += self.about(1, 20)
        if self.chance(0.25 if self.kind == "worms" else 0.05):
            # The dark surround of a well or an eyepiece, and the shade toward it.
            field = self.disc(self.about(50, 250), self.about(1.5, 12))
            black = image.min() - self.about(0.05, 1)
            light = field * blur(field, self.about(8, 40)).clip(0) ** self.between(0, 3)
            image[:] = (image - black) * light + self.about(0.002, 0.02) * self.noise(0.25)
            hidden |= field < 0.4
        elif self.chance(0.08):
            # What padding looks like once it has been filled in.
            angle = self.between(0, 7) if self.chance(0.3) else self.rng.integers(4) * np.pi / 2
            outside = (_Y - SIZE / 2) * np.sin(angle) + (_X - SIZE / 2) * np.cos(angle) > self.between(20, 75)
            image[:, outside] = np.median(image, axis=(1, 2))[:, None] + self.about(0.02, 2) * self.sign()
            hidden |= outside
        return hidden

    def scene(self):
        layers = self.layers()
        nuclei = [self.nucleus(cells) for cells in layers]
        odds = {"round": (6, 2.2, 1.8), "spread": (2.5, 0.7, 6.8), "tiles": (1.5, 7.5, 1), "rods": (3, 0.7, 6.3)}
        odds = np.array(odds.get(self.kind, (8.5, 0.3, 1.2) if self.kind == "worms" else (10, 0, 0))) / 10
        looks = [self.rng.choice(["filled", "outlined", "phase"], p=odds)]
        if self.kind in ("round", "spread", "tiles") and self.chance(0.45 if self.kind == "spread" else 0.25):
            looks.append("nuclear" if self.chance(0.8) else "filled")
            if self.chance(0.35):
                looks.append(self.rng.choice(["filled", "outlined", "phase"]))
        if self.kind == "tissue":
            channels = self.section(layers[0], nuclei[0])
        else:
            upright = {"nuclear": 1, "phase": 0.92, "filled": 0.2 if self.kind in ("worms", "smear") else 0.65}
            channels = [self.channel(look, layers, nuclei) for look in looks]
            channels = [c * self.sign(upright.get(look, 0.7)) for c, look in zip(channels, looks, strict=True)]
            if len(channels) == 1 and self.chance(0.08):
                channels += [channels[0] * self.between(0, 1), channels[0] * self.between(0, 1)]
            self.rng.shuffle(channels)
        state, recorded = self.rng.bit_generator.state, []
        for channel in channels:
            if self.kind == "tissue":
                self.rng.bit_generator.state = state
            recorded.append(self.camera(channel))
        image = np.stack(recorded).astype(np.float32)
        seen = ~self.marks(image)
        count, cells = sum(each.inside for each in layers) * seen, layers[0]
        if len(layers) > 1 or not seen.all():
            # A shared pixel goes to the cell in which it lies deepest.
            top = np.argmax([each.depth for each in layers], axis=0)
            labels = np.choose(top, [(each.labels + 1500 * i) * (each.labels > 0) for i, each in enumerate(layers)])
            cells = measured(labels.astype(np.int32) * seen, np.choose(top, [each.level for each in layers]), 1)
        return Scene(image, cells, count, self.form)


def scene(seed):
    return Painter(seed).scene()
