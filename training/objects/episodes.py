"""Training examples, in the order in which the model meets them: each window follows from the network's last answer."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
from gestures import correction, damaged, gesture
from scenes import Scene, scene
from shapes import Fields, between

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects import windows
from napari_kconvex.models.objects.correction import depth_of, distance_to, doubted
from napari_kconvex.models.objects.cues import Belief, cues, share_on
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.windows import Window

Episode = Generator[tuple[np.ndarray, np.ndarray], np.ndarray, None]
"""Yields cues and the share of each voxel that is the object's, and is sent the network's log-odds."""


def episodes(ndim: int, fields: Fields) -> Iterator[Episode]:
    """Yield episodes for ever, from a pool of scenes that is renewed as they are used."""
    rng = fields.rng
    pool: list[Scene] = []
    while True:
        if len((new := scene(ndim, fields)).objects):
            pool = [*pool[-149:], new]
        for _ in range(min(13 if ndim == 3 else 4, len(pool))):
            own = pool[rng.integers(len(pool))]
            target = own.objects[rng.choice(len(own.shares), p=own.shares / own.shares.sum())]
            sampler, (target, neighbour) = _turned(own, [target, _neighbour(own, target, rng)], rng)
            # Unless most outlines show, the network learns to end objects in the middle of even tissue.
            if rng.random() < np.interp(_visible_share(sampler, target), (0.48, 0.82), (0.08, 1)):
                yield _episode(sampler, target, neighbour, fields)


def _visible_share(sampler: Sampler, target: Patch) -> float:
    """Return the share of an outline across which a coarse copy changes more than it does on the calmer side."""
    sides = np.multiply(target[1].shape, sampler.pixel)[np.array(sampler.shape) > 1]
    size = sides.prod() ** (1 / len(sides)) / 13
    grid = sampler.grid(target[0], 2.5 * size).coarsened(size)
    values, share = sampler.relative_means(grid)[0], share_on(target, grid, sampler.shape)
    changes, steps, middles = [], [], []
    for axis in np.flatnonzero(np.array(grid.shape) > 2):
        line, own = np.moveaxis(values, axis, 0), np.moveaxis(share, axis, 0)
        changes.append(np.ptp([line[:-2], line[1:-1], line[2:]], axis=0).ravel())
        steps.append(np.abs(own[2:] - own[:-2]).ravel()), middles.append(own[1:-1].ravel())
    change, step, middle = map(np.concatenate, (changes, steps, middles))
    across, calm = change[step > 0.7], [change[(step < 0.1) & side] for side in (middle > 0.9, middle < 0.1)]
    usual = min((np.median(side) for side in calm if len(side) > 5), default=0)
    return float(np.mean(across > 1.7 * usual)) if len(across) else 0


def _neighbour(own: Scene, target: Patch, rng: np.random.Generator) -> Patch:
    """Return an object near `target` that is not much larger, or the target itself if there is none."""
    box = boxes.grown(target[0], 4, own.image.shape)
    near = [
        other
        for other in own.objects
        if all(boxes.extent(boxes.shared(box, other[0]))) and other[1].size < 2 * target[1].size
        if not patches.meet(other, target)
    ]
    return near[rng.integers(len(near))] if near else target


def _turned(own: Scene, objects: list[Patch], rng: np.random.Generator) -> tuple[Sampler, list[Patch]]:
    """Return the scene and some objects in it, mirrored at random."""
    image = own.image
    for axis in np.flatnonzero(rng.random(3) < 0.5):
        image, n = np.flip(image, axis), image.shape[axis]
        objects = [
            ((*box[:axis], slice(n - box[axis].stop, n - box[axis].start), *box[axis + 1 :]), np.flip(mask, axis))
            for box, mask in objects
        ]
    return Sampler(lambda part: image[part][None], image.shape, own.pixel), [boxes.cropped(*each) for each in objects]


def _episode(sampler: Sampler, target: Patch, neighbour: Patch, fields: Fields) -> Episode:
    rng, mistaken, drawn_on = fields.rng, None, target
    if neighbour[0] != target[0] and rng.random() < 0.1:
        # The neighbour was taken although it should not be, or left although it should be taken.
        both = patches.union([target, neighbour])
        mistaken, target = (both, target) if rng.random() < 0.65 else (target, both)
    frame = boxes.grown(target[0], 1, sampler.shape)
    source, mask = Grid.native(frame, sampler.pixel), boxes.reframed(target[1], target[0], frame).astype(np.float32)
    size = windows.over(target[0], sampler.pixel)

    def shaken(window: Window, by: float = 0.12) -> Grid:
        centre = window.centre + window.sides * rng.normal(0, 0.03, 3)
        return Window(centre, window.sides * np.exp(rng.normal(0, by))).grid(sampler)

    def asked(grid: Grid, earlier: np.ndarray | None) -> Generator[tuple[np.ndarray, np.ndarray], np.ndarray, Belief]:
        order = np.roll(np.arange(3), -marks.slice_axis(sampler.pixel) if marks.box and sampler.shape[0] > 1 else 0)
        given = cues(sampler, grid, marks, earlier).transpose(0, *(order + 1))
        odds = yield given, resample(mask, source, grid).transpose(order)
        return Belief(grid, odds.transpose(np.argsort(order)))

    def outline(belief: Belief, grid: Grid) -> np.ndarray:
        """Return an outline as a finished mask gives it: sure on both sides."""
        return np.clip(belief.on(grid, -9) * 2, -1, 1)

    corrected = False
    if mistaken is not None:
        marks, corrected = gesture(drawn_on, sampler.shape, sampler.pixel, fields), True
        marks = Marks(marks.inside)
        grid = windows.round_box(both[0], sampler).grid(sampler)
        belief = Belief(grid, share_on(mistaken, grid, sampler.shape) - 0.5)
    elif rng.random() < 0.15:
        marks = Marks()
        grid = shaken(Window(size.centre, 1.55 * size.sides**0.7 * size.sides.max() ** 0.3))
        belief = Belief(
            grid, np.where(damaged(resample(mask, source, grid), grid, fields), 0.6, -0.6).astype(np.float32)
        )
        if not (corrected := rng.random() < 0.2):
            belief = yield from asked(grid, outline(belief, grid))
    else:
        marks = gesture(target, sampler.shape, sampler.pixel, fields)
        window = windows.round_marks(marks, sampler)
        if len(marks.inside) == 1 and not marks.loops:
            window = Window(window.centre, np.full(3, size.sides.max() * between(rng, 0.35, 7)))
        elif not marks.loops and rng.random() < 0.15:
            window = window.scaled(between(rng, 1.5, 5))
        belief = yield from asked(shaken(window, 0.22), None)
        for turn in range(3):
            found = windows.attached(belief, marks)
            if rng.random() > (
                0.8 if windows.open_sides(found, belief.grid, sampler.shape).any() else 0.45 * (not turn)
            ):
                break
            grid = shaken(windows.round_found(found, belief.grid, marks, sampler))
            belief = yield from asked(grid, np.tanh(belief.on(grid) / 2) if rng.random() < 0.65 else None)

    while corrected or rng.random() < 0.36:
        corrected = False
        whole = windows.round_found(belief.odds > 0, belief.grid, marks, sampler)
        grid = whole.grid(sampler)
        include, points = correction(belief.on(grid, -9) > 0, resample(mask, source, grid), grid, rng)
        if not len(points):
            break
        side = "inside" if include else "outside"
        marks = replace(marks, **{side: np.concatenate([getattr(marks, side), points])})
        if close := rng.random() < 0.4:
            grid = shaken(Window((points.mean(axis=0) + 0.5) * sampler.pixel, whole.sides * rng.uniform(0.35, 0.9)))
        else:
            grid = shaken(windows.round_found(belief.odds > 0, belief.grid, marks, sampler))
        earlier = outline(belief, grid)
        if rng.random() < 0.7:
            wrong = (earlier > 0) != include
            earlier = doubted(earlier, wrong, distance_to(points, grid), depth_of(points, ~wrong, grid))
        answer = yield from asked(grid, earlier)
        if close:
            return
        belief = answer

    edge = np.argwhere(np.abs(belief.odds) < 2)
    if len(edge) and belief.grid.finest > 1.2 * windows.finest(sampler) and rng.random() < 0.5:
        whole = windows.over(belief.grid.box, sampler.pixel)
        centre = whole.centre + (rng.choice(edge) + 0.5 - np.array(belief.grid.shape) / 2) * belief.grid.spacing * 0.7
        grid = shaken(Window(centre, np.array(belief.grid.spacing) * max(belief.grid.shape) * rng.uniform(0.4, 0.7)))
        yield from asked(grid, np.tanh(belief.on(grid, -9) / 2))
