"""Teaching the network: a few dozen steps of gradient descent on crops of the user's examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.network.examples import LOSS_WEIGHTS, border_map, clicks, half_widths, seeded_share
from napari_kconvex.models.cells.network.gradients import Pass, Weights, from_graph, to_graph
from napari_kconvex.models.cells.network.inputs import bands, seed_bands
from napari_kconvex.models.cells.network.maps import Network
from napari_kconvex.models.cells.network.territories import to_outline
from napari_kconvex.progress import Progress

CROP, CROPS, SHARES = 80, 3, 2
"""A step learns from `SHARES` times `CROPS` squares of this side. The shares run side by side."""
STEPS, MOST_STEPS, VISITS = 44, 300, 6
"""A few examples get `STEPS` steps. Many get enough for `VISITS` looks at each known pixel, up to `MOST_STEPS`."""
RATE, MOMENTUM = 0.008, 0.7
GAIN, OFFSET = 0.3, 0.2
"""The deviations by which the exposure of a crop is varied: of the logarithm of its contrast, and of its level."""


class Example(NamedTuple):
    """One plane on the network's grid.

    Attributes
    ----------
    mixed
        Its one to three channels, as `View.mixed` returns them.
    labels, cover
        A cell at each pixel, or 0, and the number of cells there, which at an outline is a fraction.
    known
        Where the labels are complete.
    """

    mixed: np.ndarray
    labels: np.ndarray
    cover: np.ndarray
    known: np.ndarray


class _Prepared:
    """An example with its targets, mirrored out to the size of a crop if it is smaller."""

    def __init__(self, example: Example) -> None:
        labels, inside = example.labels, np.minimum(example.cover, 1)
        distance = to_outline(labels[None])[0]
        depth = distance / half_widths(labels, distance)[labels]
        targets = np.stack([inside, depth, border_map(labels, distance, inside), np.clip(example.cover - 1, 0, 1)])
        rng = np.random.default_rng(0)
        clicked = np.stack([clicks(labels, distance, rng) for _ in range(3)])
        rim = [(0, 0), *((0, max(CROP - n, 0)) for n in labels.shape)]
        planes = example.mixed, targets.astype(np.float32), clicked, labels[None], example.known[None]
        self.mixed, self.targets, self.clicks, (self.labels,), (self.known,) = (
            np.pad(each, rim, "symmetric") for each in planes
        )
        self.places = np.flatnonzero(self.known), np.flatnonzero(self.known & (self.labels > 0))

    def crop(self, rng: np.random.Generator) -> np.ndarray:
        """Return the bands, the targets and their weights, (y, x, 15), round a known pixel: half the time a cell's."""
        places = self.places[rng.integers(2) if len(self.places[1]) else 0]
        centre = np.unravel_index(places[rng.integers(len(places))], self.known.shape)
        start = np.clip(centre - rng.integers(CROP // 4, 3 * CROP // 4, 2), 0, np.array(self.known.shape) - CROP)
        box = tuple(slice(at, at + CROP) for at in start)
        labels, known, targets = self.labels[box], self.known[box], self.targets[:, *box]
        chosen = rng.random(labels.max() + 1) < seeded_share(rng)
        seeds = self.clicks[rng.integers(len(self.clicks))][box] & chosen[labels]
        seeded = (np.bincount(labels[seeds], minlength=len(chosen)) > 0)[labels] * targets[0]
        gain = np.exp(rng.normal(0, GAIN) + rng.normal(0, GAIN / 3, (len(self.mixed), 1, 1)))
        seen = bands(self.mixed[:, *box] * gain.astype(np.float32) + np.float32(rng.normal(0, OFFSET)))
        weights = known * (np.array(LOSS_WEIGHTS) * [1, 1, 1, 1, seeds.any()])[:, None, None]
        stack = np.concatenate([seen, seed_bands(seeds), targets, seeded[None], weights], dtype=np.float32)
        return np.rot90(stack[:, :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2)).transpose(1, 2, 0)


def taught(network: Network, examples: Sequence[Example], progress: Progress) -> Network:
    """Return `network` fitted further to the examples. The same examples give the same weights."""
    prepared, weights = [_Prepared(example) for example in examples], from_graph(network.weights)
    known = np.array([len(each.places[0]) for each in prepared])
    steps = int(np.clip(VISITS * known.sum() / (SHARES * CROPS * CROP**2), STEPS, MOST_STEPS))
    # A small example, such as a correction, is seen more often than its area alone would have it.
    odds = np.sqrt(known) / np.sqrt(known).sum()
    optimiser = Optimiser(weights)

    def gradients(seed: tuple[int, int]) -> Weights:
        rng = np.random.default_rng(seed)
        batch = np.stack([prepared[i].crop(rng) for i in rng.choice(len(prepared), CROPS, p=odds)])
        (seen, targets, counts), one = np.split(batch, 3, axis=-1), Pass(weights)
        maps, backward = one.maps(seen)
        backward((expit(maps) - targets) * counts / counts.size)
        return one.gradients

    with threadpool_limits(1, "blas"):
        for step in range(steps):
            progress(step / steps, "Learning from the examples")
            shares = in_parallel(gradients, [(step, share) for share in range(SHARES)])
            optimiser.step(shares, RATE * min((step + 1) / 3, 1.3 * (1 - step / steps), 1))
    # Rounded as in a file, so that a saved classifier gives the same cells.
    return Network({name: array.astype(np.float16) for name, array in to_graph(weights).items()})


class Optimiser:
    """Kernels move along the orthogonal matrix nearest to their momentum (Muon); all else as in Adam.

    In so few steps that learns much more than Adam alone.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.momenta = {name: np.zeros_like(array) for name, array in weights.items()}
        self.powers: Weights = {}

    def step(self, shares: Sequence[Weights], rate: float) -> None:
        def move(name: str) -> None:
            gradient = sum((share[name] for share in shares[1:]), shares[0][name])
            momentum = self.momenta[name]
            momentum *= MOMENTUM
            momentum += gradient
            if gradient.ndim > 1 and not name.startswith("head"):
                self.weights[name] -= rate * _orthogonal(momentum)
            else:
                self.powers[name] = 0.9 * self.powers.get(name, gradient**2) + 0.1 * gradient**2
                self.weights[name] -= rate / 4 * (1 - MOMENTUM) * momentum / (np.sqrt(self.powers[name]) + 1e-12)

        in_parallel(move, self.weights)


def _orthogonal(kernel: np.ndarray) -> np.ndarray:
    """Return a kernel with its singular values brought near 1, except those that are next to nothing."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    powers, axes = np.linalg.eigh(matrix.T @ matrix)
    floor = 1e-5 * np.abs(powers).sum() + 1e-30
    return (matrix @ ((axes / np.sqrt(np.abs(powers) + floor)) @ axes.T)).reshape(kernel.shape)
