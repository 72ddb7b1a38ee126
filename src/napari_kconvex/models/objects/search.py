"""Finding an object: windows of several sizes are tried, and the best is moved and resized to hold it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.objects import weights, windows
from napari_kconvex.models.objects.cues import SURE, Belief, share_on
from napari_kconvex.models.objects.distinct import with_distinct_region
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.network import predict
from napari_kconvex.models.objects.windows import SIDE, Window

Predict = Callable[[Sampler, Grid, Marks, np.ndarray | None, int], Belief]
"""Takes the arguments of `network.predict`."""

SMALLEST_WINDOW, WINDOW_RATIO = 28, 2.2
"""The side of the smallest window round a click, in pixels, and the ratio of each further one's side to the last."""
WIDEST_WINDOW = {2: 1.2, 3: 0.8}
"""Windows are tried until one is this many times as wide as the image, by the number of axes."""
MOST_WINDOWS = 6
LONGEST_OBJECT = 6.0
"""An object is at most about this many times as long as a stroke in it."""
MOST_FOLLOWED, CLOSE_SCORE = {2: 6, 3: 2}, {2: 4.0, 3: 1.0}
"""By the number of axes, how many hypotheses are followed, if they score within this of the best."""
MOST_MOVES = 8
SETTLED = 1.2
"""The search ends once the object is whole in its window, and a move has grown it by less than this factor."""
COLLAPSED = 1.7
"""But it goes on if the move has shrunk it by this factor: the window was then chosen for something far too large."""
SOLID_MASK = 0.7
"""A mask shows in a window if this share of it lies in voxels that it mostly fills."""
THIN = 0.3
"""An object is thin, like a wall, if less than this share of its voxels lies off its surface."""
FINE_VOXEL = 1.5
"""A last look has voxels of this many pixels, or as near to that as twice the usual number of them comes."""


class Found(NamedTuple):
    """The final `belief`, and the `first` one, from which the search began."""

    belief: Belief
    first: Belief


@dataclass(frozen=True, eq=False)
class Search:
    """The search for the object that `marks` point to. `pause` is called between steps, and may raise."""

    sampler: Sampler
    marks: Marks
    pause: Callable[[], None] = lambda: None
    predict: Predict = predict

    def run(self) -> Found:
        tried = self.hypotheses()
        scores = [weights.fitted_sum("hypothesis", terms) for terms in self.support(tried)]
        best = shortlist(scores, windows.axes_of(self.sampler))
        ends = [self.followed(tried[number]) for number in best]
        chosen = int(np.argmax([expected_dice(end.odds) for end in ends]))
        return Found(self.sharpened(ends[chosen]), tried[best[chosen]])

    def from_mask(self, mask: Patch) -> Found | None:
        """Return what a rough mask was meant to outline, or None if it is too thin for a window to show."""
        self.pause()
        grid = windows.round_box(mask[0], self.sampler).grid(self.sampler)
        share = share_on(mask, grid, self.sampler.shape)
        if share[share > 0.5].sum() < SOLID_MASK * share.sum():
            return None
        first = self.look(grid, 2 * share - 1)
        return Found(self.sharpened(self.followed(first)), first)

    def look(self, grid: Grid, earlier: np.ndarray | None = None, turn: int = 0, follow: bool = False) -> Belief:
        """Return the belief on `grid`, less what the marks rule out and what does not hang together with them."""
        belief = self.predict(self.sampler, grid, self.marks, earlier, turn)
        if follow and self.predict is predict and len(self.marks.inside) and not self.marks.loops:
            belief = with_distinct_region(belief, self.sampler, self.marks)
        odds = np.clip(belief.odds, -SURE, SURE)
        odds[self.marks.ruled_out(grid)] = -SURE
        apart = ~dilated(windows.attached(Belief(grid, odds), self.marks))
        return Belief(grid, np.where(apart, -np.abs(odds), odds))

    def hypotheses(self) -> list[Belief]:
        """Return a belief for each size that the object may have. A loop gives the size, and a stroke a least size."""
        self.pause()
        own, pixel = windows.round_marks(self.marks, self.sampler), windows.finest(self.sampler)
        sides = [own.sides[0]]
        if not self.marks.loops:
            image = windows.over(boxes.whole(self.sampler.shape), self.sampler.pixel).sides
            widest = image[np.array(self.sampler.shape) > 1].max(initial=pixel)
            if sides[0] < windows.LEAST_PIXELS * pixel:
                sides = [min(SMALLEST_WINDOW * pixel, 1.5 * widest)]
            else:
                widest = min(widest, LONGEST_OBJECT * sides[0] / WINDOW_RATIO)
            while sides[-1] < WIDEST_WINDOW[windows.axes_of(self.sampler)] * widest:
                sides.append(WINDOW_RATIO * sides[-1])
            sides = np.geomspace(sides[0], sides[-1], min(len(sides), MOST_WINDOWS)).tolist()
        return in_parallel(lambda side: self.look(Window(own.centre, np.full(3, side)).grid(self.sampler)), sides)

    def support(self, tried: Sequence[Belief]) -> list[dict[str, float]]:
        """Return the terms that speak for or against each of the beliefs, whose windows rise in size.

        certainty
            The Dice that the network expects of itself.
        agreement
            The Dice with the belief in the next smaller or larger window, whichever is more.
        cut off
            The share of the window's sides that the object reaches.
        speck
            The log of how much smaller the object is than usual in a window.
        beyond stroke, size
            The log of how much larger it is than the stroke or, from a click, than a pixel.
        """
        agreements = [0, *(agreement(a, b) for a, b in pairwise(tried)), 0]
        span = windows.round_marks(self.marks, self.sampler).sides[0] / windows.STROKE_SPAN
        stroke = span > windows.LEAST_PIXELS * windows.finest(self.sampler) / windows.STROKE_SPAN
        rows = []
        for number, (grid, odds) in enumerate(tried):
            found = odds > 0
            size = max(int(np.count_nonzero(found)), 0.5) ** (1 / grid.ndim)
            filling = math.log(size / SIDE[windows.axes_of(self.sampler)] / 0.35)
            beyond = math.log(size * grid.side / span)
            cut_off = windows.open_sides(found, grid, self.sampler.shape).sum() / (2 * grid.ndim)
            row = {"certainty": expected_dice(odds), "agreement": max(agreements[number : number + 2])}
            row |= {"cut off": cut_off, "speck": min(filling, 0)}
            rows.append(row | {"beyond stroke": stroke * max(beyond, 0), "size": (not stroke) * beyond})
        return rows

    def followed(self, belief: Belief) -> Belief:
        """Return the belief in a window that has been moved and resized until it suits the object."""
        for move in range(1, MOST_MOVES + 1):
            self.pause()
            grid = windows.round_found(belief.odds > 0, belief.grid, self.marks, self.sampler).grid(self.sampler)
            before, belief = belief, self.look(grid, np.tanh(belief.on(grid) / 2), move, follow=True)
            whole = not windows.open_sides(belief.odds > 0, grid, self.sampler.shape).any()
            if whole and before.volume / COLLAPSED <= belief.volume <= SETTLED * before.volume:
                break
        return belief

    def sharpened(self, belief: Belief) -> Belief:
        """Return the belief after a look with smaller voxels, if the image has the detail for them."""
        ndim, native = windows.axes_of(self.sampler), self.sampler.grid(belief.grid.box)
        window = windows.round_found(belief.odds > 0, belief.grid, self.marks, self.sampler).scaled(0.85)
        usual = window.grid(self.sampler)
        finer = (usual.voxel_volume / native.voxel_volume) ** (1 / native.ndim) / FINE_VOXEL
        found = belief.odds > 0
        thin = np.count_nonzero(eroded(found)) < THIN * np.count_nonzero(found)
        if thin and native.ndim == 3:
            finer = max(finer, usual.finest / native.finest / FINE_VOXEL)
        if finer < 1.2:
            return belief
        grid = window.grid(self.sampler, 8 * round(min(finer, 2) * SIDE[ndim] / 8))
        for turn in range(1 + thin):
            self.pause()
            before, belief = belief, self.look(grid, np.tanh(belief.on(grid, -SURE) / 2), turn, follow=True)
            if before.volume < SETTLED * belief.volume:
                break
        return belief


def shortlist(scores: Sequence[float], ndim: int) -> list[int]:
    """Return the numbers of the hypotheses that are worth following, the best first."""
    ranked = sorted(range(len(scores)), key=lambda number: -scores[number])[: MOST_FOLLOWED[ndim]]
    return [number for number in ranked if scores[number] > max(scores) - CLOSE_SCORE[ndim]]


def expected_dice(odds: np.ndarray) -> float:
    """Return the Dice that the likely voxels would have, if the odds were true."""
    probability, found = expit(odds), odds > 0
    return float(2 * probability[found].sum() / max(probability[odds > -4].sum() + found.sum(), 1e-6))


def agreement(a: Belief, b: Belief) -> float:
    """Return the Dice of what two beliefs find likely."""
    shared = np.count_nonzero((a.odds > 0) & (b.on(a.grid, -SURE) > 0)) * a.grid.voxel_volume
    return min(2 * shared / (a.volume + b.volume), 1) if shared else 0.0
