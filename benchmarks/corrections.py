"""Measure how a simulated user's corrections raise Dice on the CT scans, beside random walker and graph cut.

    python benchmarks/corrections.py --data FOLDER [--only ours rivals]

Ten times, the user puts a dab at the deepest point of a method's own error. The rivals start again from all marks, on
3 mm voxels in the true liver's box plus 25 mm, and are scored at full resolution. `rivals`, which takes about ten
minutes, writes corrections.png into the current folder.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import maxflow
import numpy as np
from livers import Liver, load, names, next_dab
from matplotlib.figure import Figure
from report import dice, run, show
from scipy import sparse
from scipy.sparse.linalg import cg

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample

DABS = 10
Method = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Returns each voxel's share of object, given the flat masks of object and background seeds."""


def curve(liver: Liver, mask: np.ndarray, corrected: Callable[[np.ndarray, bool], np.ndarray]) -> list[float]:
    scores = [dice(mask, liver.truth)]
    for _ in range(DABS):
        dab = next_dab(mask, liver.truth, liver.spacing)
        mask = corrected(dab, liver.truth[*dab[0]])
        scores.append(dice(mask, liver.truth))
    return scores


def our_curve(liver: Liver) -> list[float]:
    session = kc.Session(liver.image, liver.seeds, liver.background, liver.spacing)
    return curve(
        liver, session.result.union, lambda dab, inside: (session.add if inside else session.exclude)(dab).union
    )


def edges(scaled: np.ndarray, width: float, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two ends and the weight of each edge between face neighbours."""
    index = np.arange(scaled.size).reshape(scaled.shape)
    p, q = (np.concatenate([np.delete(index, end, axis).ravel() for axis in range(3)]) for end in (-1, 0))
    return p, q, floor + np.exp(-0.5 * ((scaled.flat[p] - scaled.flat[q]) / width) ** 2)


def random_walker(scaled: np.ndarray) -> Method:
    p, q, weights = edges(scaled, 0.7, 1e-4)
    laplacian = sparse.csgraph.laplacian(sparse.csr_array((np.tile(weights, 2), (np.r_[p, q], np.r_[q, p])))).tocsr()
    chance = np.zeros(scaled.size)

    def solve(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        free = ~(inside | outside)
        system, pull = laplacian[free][:, free], -(laplacian @ inside.astype(float))[free]
        chance[free] = cg(system, pull, chance[free], rtol=1e-3, M=sparse.diags_array(1 / system.diagonal()))[0]
        chance[inside], chance[outside] = 1, 0
        return chance

    return solve


def graph_cut(scaled: np.ndarray) -> Method:
    p, q, weights = edges(scaled, 1.5, 0.05)
    levels = np.clip(scaled.ravel() + 16.5, 0, 32).astype(int)

    def solve(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        like, unlike = (
            0.95 * np.bincount(levels[seeds], minlength=33) / seeds.sum() + 0.05 / 33 for seeds in (inside, outside)
        )
        gain = np.log(like / unlike)[levels] + 1e6 * inside - 1e6 * outside
        graph = maxflow.Graph[float]()
        nodes = graph.add_grid_nodes(scaled.size)
        graph.add_edges(p, q, 16 * weights, 16 * weights)
        graph.add_grid_tedges(nodes, np.maximum(gain, 0), np.maximum(-gain, 0))
        graph.maxflow()
        return ~graph.get_grid_segments(nodes)

    return solve


def rival_curve(liver: Liver, rival: Callable[[np.ndarray], Method]) -> list[float]:
    box = boxes.grown(boxes.around_mask(liver.truth), np.round(25 / np.array(liver.spacing)), liver.truth.shape)
    native = Grid.native(box, liver.spacing)
    grid = native.coarsened(3)

    def cells(points: np.ndarray) -> np.ndarray:
        return boxes.marked(grid.voxels(points), boxes.whole(grid.shape)).ravel()

    seeds = {True: cells(np.argwhere(liver.seeds)), False: cells(np.argwhere(liver.background))}
    image = resample(liver.image[box], native, grid)
    seeded = image.ravel()[seeds[True]]
    solve = rival((image - np.median(seeded)) / (1.4826 * np.median(np.abs(seeded - np.median(seeded)))))

    def corrected(dab: np.ndarray, inside: bool) -> np.ndarray:
        seeds[inside] |= cells(dab)
        seeds[not inside] &= ~seeds[inside]
        share = resample(solve(seeds[True], seeds[False]).reshape(grid.shape), grid, native)
        return boxes.reframed(share > 0.5, box, boxes.whole(liver.truth.shape))

    return curve(liver, corrected(np.empty((0, 3), int), True), corrected)


@cache
def our_curves(data: Path) -> np.ndarray:
    return np.array([our_curve(load(data, name)) for name in names(data)])


def ours(data: Path) -> None:
    curves = our_curves(data)
    show("Mean Dice after each dab", " ".join(f"{score:.4f}" for score in curves.mean(axis=0)))
    last, fall = curves[:, -1].mean(), max(0.0, -np.diff(curves).min())
    show(f"After {DABS} dabs, mean (least)", f"{last:.4f} ({curves[:, -1].min():.3f})", "0.97", last >= 0.97)
    show("Greatest fall from one dab", f"{fall:.4f}", "0.002", fall <= 0.002)


def rivals(data: Path) -> None:
    means = {"napari-kconvex": our_curves(data).mean(axis=0)}
    for title, rival in (("random walker", random_walker), ("graph cut", graph_cut)):
        curves = np.array([rival_curve(load(data, name), rival) for name in names(data)])
        means[title] = curves.mean(axis=0)
        show(
            f"{title}, before and after",
            f"{means[title][0]:.3f} {means[title][-1]:.3f}",
            f"falls {-np.diff(curves).min():.3f}",
        )
    figure = Figure((5.5, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Corrections", ylabel=f"Mean Dice, {len(names(data))} CT scans")
    for title, scores in means.items():
        axes.plot(scores, "o-", label=title)
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig("corrections.png", dpi=110)


if __name__ == "__main__":
    run(__doc__, ours, rivals)
