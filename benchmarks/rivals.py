"""What a user would run on a liver scan instead, each from arrays in memory to a mask.

    python benchmarks/rivals.py --data FOLDER {watershed,graphcut,textbook} NAME

`textbook` takes minutes and 1.3 kB a voxel, so it suits only the scans of 256 x 256.
"""

import argparse
import itertools
import multiprocessing
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import maxflow
import numpy as np
import skimage.segmentation
from livers import Liver, load
from report import dice, show
from scipy import ndimage as ndi

HARD = 1e9


class Edges(NamedTuple):
    """All edges of one direction: the slices of their two ends, their length, and their capacities each way."""

    p: tuple[slice, ...]
    q: tuple[slice, ...]
    length: float
    forward: np.ndarray
    backward: np.ndarray


def watershed(liver: Liver) -> np.ndarray:
    """scikit-image's seeded watershed of the gradient at 2 mm."""
    slope = ndi.gaussian_gradient_magnitude(liver.image.astype(np.float32), 2 / np.array(liver.spacing))
    return skimage.segmentation.watershed(slope, (liver.seeds > 0) + 2 * liver.background) == 1


def graphcut(liver: Liver) -> np.ndarray:
    """One PyMaxflow cut between face neighbours, with no shape prior."""
    unary = _log_odds(liver)
    unary[liver.seeds > 0], unary[liver.background] = HARD, -HARD
    return _cut(unary, _contrast(liver, smoothness=16, axes=1))


def textbook(liver: Liver, theta: float = 40, passes: int = 2) -> np.ndarray:
    """k-convexity as published: each expansion-contraction move builds a new graph of the whole image."""
    log_odds, contrast = _log_odds(liver), list(_contrast(liver, smoothness=4, axes=3))
    parts = {label: liver.seeds == label for label in np.unique(liver.seeds)[1:]}
    for label in [*parts] * passes:
        others = np.any([part for other, part in parts.items() if other != label], axis=0)
        unary = np.where(others, 0, log_odds)
        for p, q, _, weights, _ in contrast:
            unary[p] += weights * (others[q] > others[p])
            unary[q] += weights * (others[p] > others[q])
        unary[liver.seeds == label], unary[liver.background] = HARD, -HARD
        distance = ndi.distance_transform_edt(liver.seeds != label, liver.spacing)
        parts[label] = _cut(unary, (_with_hedgehog(edges, others, distance, theta) for edges in contrast))
    return np.any(list(parts.values()), axis=0)


def _log_odds(liver: Liver) -> np.ndarray:
    """Return the log ratio of the smoothed histograms of the strokes and the background seeds."""
    levels, sigma = (liver.image - liver.image.min()).astype(np.intp), liver.image[liver.seeds > 0].std()
    densities = []
    for seeded in (liver.seeds > 0, liver.background):
        counts = ndi.gaussian_filter1d(np.bincount(levels[seeded], minlength=levels.max() + 1) * 1.0, 0.6 * sigma)
        densities.append(0.95 * counts / counts.sum() + 0.05 / counts.size)
    return np.log(densities[0] / densities[1])[levels]


def _contrast(liver: Liver, smoothness: float, axes: int) -> Iterator[Edges]:
    """Yield the contrast-weighted edges of each direction that moves along at most that many axes."""
    image, sigma = liver.image, 1.5 * float(liver.image[liver.seeds > 0].std())
    ends = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}
    for step in itertools.product((-1, 0, 1), repeat=3):
        if step > (0, 0, 0) and np.count_nonzero(step) <= axes:
            p, q = tuple(ends[s] for s in step), tuple(ends[-s] for s in step)
            length = float(np.linalg.norm(np.multiply(step, liver.spacing)))
            similarity = np.exp(-0.5 * np.square((image[p].astype(np.float32) - image[q]) / sigma))
            weights = np.float64(smoothness * min(liver.spacing) / length) * (0.05 + 0.95 * similarity)
            yield Edges(p, q, length, weights, weights)


def _with_hedgehog(edges: Edges, others: np.ndarray, distance: np.ndarray, theta: float) -> Edges:
    """Return the edges, free beside `others`, and hard where `distance` falls steeply along them."""
    soft = np.where(others[edges.p] | others[edges.q], 0, edges.forward)
    fall, steep = distance[edges.p] - distance[edges.q], edges.length * np.sin(np.radians(theta))
    return edges._replace(forward=np.where(fall >= steep, HARD, soft), backward=np.where(-fall >= steep, HARD, soft))


def _cut(unary: np.ndarray, directions: Iterable[Edges]) -> np.ndarray:
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(unary.shape)
    for edges in directions:
        graph.add_edges(nodes[edges.p].ravel(), nodes[edges.q].ravel(), edges.forward.ravel(), edges.backward.ravel())
    graph.add_grid_tedges(nodes, unary.clip(min=0), -unary.clip(max=0))
    graph.maxflow()
    return ~graph.get_grid_segments(nodes)


RIVALS = {rival.__name__: rival for rival in (watershed, graphcut, textbook)}


def measured(data: Path, rival: str, name: str) -> tuple[float, float]:
    """Return a rival's seconds and Dice on one scan."""
    liver = load(data, name)
    start = time.perf_counter()
    mask = RIVALS[rival](liver)
    return time.perf_counter() - start, dice(mask, liver.truth)


def timed(data: Path, rival: str, name: str) -> float:
    """Return a rival's seconds, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, data, rival, name).result()[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("rival", choices=RIVALS)
    parser.add_argument("name")
    args = parser.parse_args()
    took, score = measured(args.data, args.rival, args.name)
    show(f"{args.name}, {args.rival}", f"{took:.2f} s, Dice {score:.3f}")
