"""What a user might draw on a generated object, and what another tool might make of it."""

import numpy as np
from scipy import ndimage as ndi
from shapes import Fields, direction
from skimage.draw import line
from skimage.morphology import skeletonize

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.models.objects.marks import NO_POINTS, Loop, Marks

KINDS = {"click": 0.2, "stroke": 0.27, "box": 0.17, "lasso": 0.2, "strokes": 0.1, "scribbles": 0.06}


class Section:
    """The largest piece of an object in one slice, with a margin, and the signed `depth` in it."""

    def __init__(self, target: Patch, axis: int, index: int, pixel: tuple[float, ...], fields: Fields) -> None:
        box, mask = target
        pieces = ndi.label(mask.take(index, axis))[0]
        margin = max(pieces.shape) // 3 + 3
        self.mask = np.pad(pieces == np.bincount(pieces[pieces > 0]).argmax(), margin)
        self.whole = np.pad(pieces > 0, margin)
        self.axis, self.pixel, self.fields, self.rng = axis, pixel, fields, fields.rng
        self.corner = np.insert(np.delete(boxes.corner(box), axis) - margin, axis, box[axis].start + index)
        self.steps = np.delete(pixel, axis)
        self.depth = ndi.distance_transform_edt(self.mask, sampling=self.steps)
        self.radius = np.sqrt(self.mask.sum() * self.steps.prod() / np.pi)

    def points(self, mask: np.ndarray) -> np.ndarray:
        return np.insert(np.argwhere(mask), self.axis, 0, axis=1) + self.corner

    def click(self) -> np.ndarray:
        return self.rng.choice(self.points(self.depth >= self.rng.uniform(0.25, 0.7) * self.depth.max()), 1)

    def stroke(self) -> np.ndarray:
        """Return a line through a few places along the piece, mostly its long way and most of its length."""
        rng = self.rng
        inner = np.argwhere(self.depth >= rng.uniform(0.15, 0.5) * self.depth.max())
        offsets = (inner - inner.mean(axis=0)) * self.steps
        way = np.linalg.eigh(offsets.T @ offsets)[1][:, 1] if rng.random() < 0.8 else rng.normal(size=2)
        skipped = rng.uniform(0, 0.12 if rng.random() < 0.8 else 0.4, 2) * len(inner)
        ordered = inner[np.argsort(offsets @ way)][int(skipped[0]) : len(inner) - int(skipped[1])]
        groups = np.array_split(ordered, min(rng.integers(3, 9), len(ordered)))
        aims = [group.mean(axis=0) + rng.normal(0, 0.12 * self.depth.max(), 2) / self.steps for group in groups]
        knots = [inner[np.square(inner - aim).sum(axis=1).argmin()] for aim in aims]
        drawn = np.zeros_like(self.mask)
        for start, end in zip(knots, [*knots[1:], knots[-1]], strict=True):
            drawn[line(*start, *end)] = True
        return self.points((ndi.binary_dilation(drawn) if rng.random() < 0.15 else drawn) & self.mask)

    def scribble(self) -> np.ndarray:
        return self.points(skeletonize(self.mask))

    def box(self) -> np.ndarray:
        held = boxes.around_mask(self.mask)
        margins = self.rng.uniform(-0.03, 0.14 if self.rng.random() < 0.85 else 0.3, (2, 2)) * boxes.extent(held)
        start = boxes.corner(held)
        drawn = np.zeros_like(self.mask)
        drawn[boxes.between(np.round(start - margins[0]), np.round(start + boxes.extent(held) + margins[1]))] = True
        return drawn

    def lasso(self, gap: float | None = None) -> np.ndarray:
        rng, filled = self.rng, ndi.binary_fill_holes(self.mask)
        gap = rng.uniform(0.03, 0.25 if rng.random() < 0.85 else 0.5) if gap is None else gap
        away = ndi.distance_transform_edt(~filled, sampling=self.steps) - self.depth
        away = ndi.gaussian_filter(away, rng.uniform(0.05, 0.3) * self.radius / self.steps)
        wobble = ndi.zoom(rng.normal(size=(6, 6)), np.divide(filled.shape, 6), order=2)
        drawn = away < self.radius * (gap + wobble * gap * rng.uniform(0.2, 0.6))
        return drawn if drawn.any() else filled

    def rim(self) -> np.ndarray:
        """Return a line outside the piece: all round it, or along one side."""
        drawn = ndi.binary_dilation(self.lasso(self.rng.uniform(0.1, 0.5)))
        points = self.points((drawn > ndi.binary_erosion(drawn)) > self.whole)
        if len(points) and self.rng.random() < 0.4:
            along = points @ self.rng.normal(size=3)
            points = points[along >= np.quantile(along, self.rng.uniform(0.2, 0.9))]
        return points

    def loop(self, drawn: np.ndarray, shape: tuple[int, ...]) -> Loop:
        mask = np.expand_dims(drawn, self.axis)
        frame = boxes.between(self.corner, self.corner + mask.shape)
        box = boxes.shared(frame, boxes.whole(shape))
        return Loop(self.axis, *boxes.cropped(box, boxes.reframed(mask, frame, box)), self.pixel)


def gesture(target: Patch, shape: tuple[int, ...], pixel: tuple[float, ...], fields: Fields) -> Marks:
    """Return marks of a random kind, mostly in a slice near the object's widest."""
    rng, mask = fields.rng, target[1]
    kind = rng.choice(list(KINDS), p=list(KINDS.values()))
    axis = 0 if shape[0] == 1 or rng.random() < 0.9 else int(rng.integers(1, 3))
    areas = mask.sum(axis=tuple(a for a in range(3) if a != axis))

    def section(least: float) -> Section:
        return Section(target, axis, rng.choice(np.flatnonzero(areas >= least * areas.max())), pixel, fields)

    first = section(0.8 if rng.random() < 0.8 else 0.35)
    inside, outside, loops = [NO_POINTS], [NO_POINTS], []
    if kind in ("box", "lasso"):
        for own in [first] + [section(0.2) for _ in range(rng.choice(3, p=[0.92, 0.05, 0.03]) * (shape[0] > 1))]:
            loops.append(own.loop(own.box() if kind == "box" else own.lasso(), shape))
        if rng.random() < 0.12:
            inside.append(first.stroke())
    elif kind == "scribbles":
        used = np.flatnonzero(areas)
        for index in used[:: max(len(used) // rng.integers(4, 10), 1)]:
            own = Section(target, axis, index, pixel, fields)
            inside.append(own.scribble())
            outside += [own.rim(), own.points(skeletonize(ndi.binary_fill_holes(own.mask) > own.whole))]
    elif kind == "strokes":
        sections = [first] + [section(0.12) for _ in range(rng.integers(1, 5))]
        inside += [own.stroke() if rng.random() < 0.8 else own.click() for own in sections]
        outside += [own.rim() for own in sections] if rng.random() < 0.6 else []
    else:
        inside.append(first.click() if kind == "click" else first.scribble() if rng.random() < 0.1 else first.stroke())
        outside += [first.rim()] if rng.random() < 0.08 else []
    inside_points, outside_points = np.concatenate(inside), np.concatenate(outside)
    return Marks(inside_points, outside_points[boxes.holds(boxes.whole(shape), outside_points)], tuple(loops))


def damaged(truth: np.ndarray, grid: Grid, fields: Fields) -> np.ndarray:
    """Return a mask on `grid` that is too small, too large, shifted, wavy, leaking or bitten, or nearly right."""
    rng, mask = fields.rng, truth > 0.5
    if not mask.any() or mask.all():
        return mask
    spacing = np.array(grid.spacing)
    radius = (mask.sum() * grid.voxel_volume / (4.2 if grid.ndim == 3 else 3.1)) ** (1 / grid.ndim)
    inner, outer = (ndi.distance_transform_edt(side, sampling=spacing) for side in (mask, ~mask))
    depth = np.where(mask, inner - grid.finest / 2, grid.finest / 2 - outer)
    depth = resample(np.where(np.abs(depth) < grid.finest, (truth - 0.5) * grid.finest, depth), grid, grid)
    depth = depth + radius * rng.uniform(0, 0.05) * fields(rng.uniform(3, 8), grid.shape)
    if rng.random() < 0.5:
        depth += radius * rng.uniform(-0.2, 0.2)
    if rng.random() < 0.3:
        shift = direction(rng, grid.ndim < 3) * radius * rng.uniform(0, 0.25) / spacing
        depth = ndi.shift(depth, shift, order=1, mode="nearest")
    if rng.random() < 0.35:
        sign = rng.choice([1, 1, -1])
        tried = rng.integers(grid.shape, size=(200, 3))
        centre = tried[np.abs(depth[*tried.T] + sign * radius * rng.uniform(0, 0.4)).argmin()]
        offsets = (np.ogrid[:n] - at for n, at in zip(grid.shape, centre, strict=True))
        z, y, x = ((offset * step) ** 2 for offset, step in zip(offsets, spacing, strict=True))
        ball = radius * rng.uniform(0.25, 0.8) - np.sqrt(z[:, None, None] + y[:, None] + x)
        depth = sign * np.maximum(sign * depth, ball)
    return depth > 0 if (depth > 0).any() else mask


def correction(found: np.ndarray, truth: np.ndarray, grid: Grid, rng: np.random.Generator) -> tuple[bool, np.ndarray]:
    """Return whether to include, and the pixels of a dab or a short stroke in one of the thicker errors."""
    error = (truth > 0.5).astype(np.float32) - found
    thick = resample(error, grid, grid, 1.3 * grid.finest) * np.abs(error) * rng.uniform(0.8, 1, grid.shape)
    voxel = np.array(np.unravel_index(np.abs(thick).argmax(), grid.shape))
    if not (sign := error[*voxel]):
        return True, NO_POINTS
    reach = rng.uniform(0, 2, 2) if rng.random() < 0.8 else rng.permutation([0.5, rng.uniform(2, 6)])
    near = np.argwhere((truth[voxel[0]] > 0.5) == (sign > 0))
    near = near[np.square((near - voxel[1:]) / (reach + 0.1)).sum(axis=1) <= 1]
    voxels = np.insert(near, 0, voxel[0], axis=1)
    return bool(sign > 0), grid.middles(voxels)
