"""Measure the accuracy and speed of `segment_cells`, with default settings, beside the baselines.

    python benchmarks/cells.py --data FOLDER [--only clicks sparse labels detection generated symmetry speed]

FOLDER holds `cervical`, `nuclei2d`, `nuclei3d` and `blood`. Each case is NAME_image.*, NAME_points.csv and, except in
`blood`, NAME_truth.tif.
"""

import multiprocessing
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import tifffile
from generated import ellipsoids
from report import dice, run, seconds, show
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from skimage.feature import peak_local_max
from skimage.filters import threshold_li, threshold_otsu
from skimage.io import imread
from skimage.segmentation import watershed

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.workflows.cell_segmenter import CellSegmenter
from napari_kconvex.workflows.cells import warm_up
from napari_kconvex.workflows.inputs import as_scan, as_seeds

SETS = {
    "cervical, composited": "cervical/synth*",
    "cervical, real": "cervical/real*",
    "nuclei2d": "nuclei2d/*",
    "nuclei3d": "nuclei3d/*",
}
BORDER = 25
"""In the blood smears, cells whose centre is within this many pixels of the border are not counted."""


class Case(NamedTuple):
    """`truth` is a label image or a stack of masks."""

    image: np.ndarray
    clicks: np.ndarray
    truth: np.ndarray
    spacing: tuple[float, ...]
    dark: bool = False


@cache
def cases(data: Path, pattern: str) -> list[Case]:
    found = []
    for path in sorted(data.glob(f"{pattern}_image.*")):
        stem, image = str(path).rsplit("_image", 1)[0], imread(path)
        clicks = pd.read_csv(f"{stem}_points.csv").filter(like="axis").to_numpy()
        spacing = (1.0, 1.0)
        if image.ndim == 3:
            index = pd.read_csv(path.parent / "index.csv", index_col="id").filter(like="spacing")
            spacing = tuple(index.fillna(dict(zip(index, (2, 1, 1), strict=True))).loc[Path(stem).name])
        truth = tifffile.imread(f"{stem}_truth.tif")
        found.append(Case(image, np.round(clicks).astype(int), truth, spacing, "cervical" in pattern))
    if not found:
        sys.exit(f"There is no {pattern}_image.* in {data}.")
    return found


def true_masks(case: Case) -> Iterator[np.ndarray]:
    if case.truth.ndim > case.image.ndim:
        return (plane > 0 for plane in case.truth)
    return (case.truth == label for label in np.unique(case.truth)[1:])


def dice_of(mask: Callable[[int], np.ndarray], case: Case, step: int = 1) -> list[float]:
    """Return the Dice of cells 1, 2, ... with every `step`-th true cell."""
    return [dice(mask(i), true) for i, true in enumerate(list(true_masks(case))[::step], 1)]


def overlap_dice(results: list, group: list[Case]) -> float:
    pairs = [
        (result.overlap > 1, (case.truth > 0).sum(axis=0) > 1) for result, case in zip(results, group, strict=True)
    ]
    return dice(*(np.concatenate(masks, axis=None) for masks in zip(*pairs, strict=True)))


def foreground(image: np.ndarray, spacing: tuple[float, ...], dark: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the baselines' smoothed image, cells bright, and their threshold of it."""
    smooth = ndimage.gaussian_filter(
        image.astype(float), (1 if image.ndim == 2 else 2) * min(spacing) / np.array(spacing)
    )
    smooth = smooth.max() - smooth if dark else smooth
    return smooth, ndimage.binary_fill_holes(smooth > (threshold_li if image.ndim == 2 else threshold_otsu)(smooth))


def seeded_baselines(case: Case) -> dict[str, np.ndarray]:
    smooth, mask = foreground(case.image, case.spacing, case.dark)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(case.clicks.T)] = np.arange(1, len(case.clicks) + 1)
    nearest = ndimage.distance_transform_edt(markers == 0, case.spacing, return_distances=False, return_indices=True)
    return {
        "nearest click": markers[tuple(nearest)] * mask,
        "watershed on intensity": watershed(-smooth, markers, mask=mask),
        "on distance": watershed(-ndimage.distance_transform_edt(mask, case.spacing), markers, mask=mask),
    }


def distance_watershed(grey: np.ndarray, dark: bool, spacing: tuple[float, ...] = (1.0, 1.0)) -> np.ndarray:
    """The usual recipe of scikit-image: a threshold, a distance transform, and a watershed from its peaks."""
    mask = foreground(grey, spacing, False)[1] if not dark else ndimage.binary_fill_holes(grey < threshold_otsu(grey))
    steps = np.divide(spacing, min(spacing))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, steps), 1 / steps)
    radius = np.median(depth[tuple(peak_local_max(depth, 3, 2, exclude_border=False).T)])
    markers = np.zeros(mask.shape, np.int32)
    peaks = peak_local_max(depth, max(2, int(0.7 * radius)), 0.3 * radius, exclude_border=False)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-depth, markers, mask=mask)


def moved(case: Case) -> np.ndarray:
    """Return the clicks, each moved by a fifth of its cell's radius in a random direction."""
    ndim = case.image.ndim
    volumes = np.array([mask.sum() for mask in true_masks(case)]) * np.prod(case.spacing)
    radii = (volumes / (np.pi if ndim == 2 else 4 * np.pi / 3)) ** (1 / ndim)
    ways = np.random.default_rng(len(radii)).normal(size=case.clicks.shape)
    shifts = ways / np.linalg.norm(ways, axis=1, keepdims=True) * radii[:, None] / 5 / case.spacing
    return np.clip(case.clicks + shifts, 0, np.array(case.image.shape) - 1)


def solved(case: Case, clicks: np.ndarray | None = None, **options: object) -> "kc.Segmentation":
    return kc.segment_cells(case.image, clicks, spacing=case.spacing, **options)


def against_baselines(name: str, group: list[Case], target: float | None) -> tuple[list, float]:
    results = [solved(case, case.clicks) for case in group]
    scores = [dice_of(result.mask, case) for result, case in zip(results, group, strict=True)]
    rivals: dict[str, list[float]] = {}
    for case in group:
        for rival, labels in seeded_baselines(case).items():
            rivals.setdefault(rival, []).extend(dice_of(labels.__eq__, case))
    mean, least = np.concatenate(scores).mean(), target or max(map(np.mean, rivals.values()))
    beside = ", ".join(f"{rival} {np.mean(values):.3f}" for rival, values in rivals.items())
    show(f"{name}, clicks: mean Dice", mean, f">= {least:.3f}", mean >= least, beside)
    show("  worst image", min(map(np.mean, scores)))
    return results, mean


def clicks(data: Path) -> None:
    for (name, pattern), target in zip(SETS.items(), (0.92, 0.83, 0.90, None), strict=True):
        group = cases(data, pattern)
        results, mean = against_baselines(name, group, target)
        if name.startswith("cervical"):
            shared = overlap_dice(results, group)
            goal = (">= 0.800", shared >= 0.8, "any partition 0") if "composited" in name else ()
            show("  Dice of the region under two or more cells", shared, *goal)
        cost = mean - np.concatenate([dice_of(solved(case, moved(case)).mask, case) for case in group]).mean()
        show("  Dice lost by moving each click a fifth of a radius", cost, "< 0.01", cost < 0.01)


def sparse(data: Path) -> None:
    for name, pattern in list(SETS.items())[:3]:
        scores = [dice_of(solved(case, case.clicks[::3]).mask, case, 3) for case in cases(data, pattern)]
        show(f"{name}, every third cell clicked: mean Dice", np.concatenate(scores).mean())


def labels(data: Path) -> None:
    for name, pattern in list(SETS.items())[:2]:
        before, after = [], []
        for case in cases(data, pattern):
            gaps = [np.linalg.norm(np.indices(case.image.shape).T - click, axis=-1).T for click in case.clicks]
            flat = (np.where(case.truth > 0, gaps, np.inf).argmin(axis=0) + 1) * case.truth.any(axis=0)
            before += dice_of(flat.__eq__, case)
            after += dice_of(solved(case, labels=flat).mask, case)
        show(f"{name}, true partition extended: mean Dice", np.mean(after), baseline=f"as given {np.mean(before):.3f}")


def f1(counts: list[tuple[float, float, float]]) -> float:
    matched, found, true = np.sum(counts, axis=0)
    return 2 * matched / (found + true)


def instance_counts(found: object, truth: np.ndarray) -> tuple[float, float, float]:
    scores = instance_scores(found, truth)
    return scores["matched"], scores["found"], scores["true"]


def point_counts(cells: list[tuple], points: np.ndarray, shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Pair masks, each a box and a patch, one to one with points inside them. Count the pairs whose point, and the
    unpaired masks and points whose centre, is away from the border."""
    holds = np.zeros((len(cells), len(points)), bool)
    for row, (box, patch) in zip(holds, cells, strict=True):
        near = boxes.holds(box, points)
        row[near] = patch[tuple((points[near] - boxes.corner(box)).T)]
    partner = maximum_bipartite_matching(csr_array(holds), perm_type="column")
    inner = boxes.between((BORDER, BORDER), np.subtract(shape, BORDER))
    centres = np.array([np.argwhere(patch).mean(axis=0) + boxes.corner(box) for box, patch in cells])
    matched = boxes.holds(inner, points[partner[partner >= 0]]).sum()
    return matched, matched + boxes.holds(inner, centres[partner < 0]).sum(), boxes.holds(inner, points).sum()


def smear(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a blood smear and the points on its cells."""
    table = pd.read_csv(path.with_name(path.name.replace("image.jpg", "points.csv")))
    return imread(path), table[["y", "x"]].to_numpy().round().astype(int)


def smear_counts(image: np.ndarray, points: np.ndarray) -> tuple[int, int, int]:
    return point_counts([(part.box, part.patch) for part in kc.segment_cells(image).parts], points, image.shape[:2])


def detection(data: Path) -> None:
    group = cases(data, SETS["nuclei2d"])
    ours = f1([instance_counts(solved(case), case.truth) for case in group])
    rival = f1([instance_counts(distance_watershed(case.image, False), case.truth) for case in group])
    show("nuclei2d, no clicks: F1 at IoU 0.5", ours, ">= 0.880", ours >= 0.88, f"distance watershed {rival:.3f}")
    found, split = [], []
    for path in sorted(data.glob("blood/*_image.jpg")):
        image, points = smear(path)
        found.append(smear_counts(image, points))
        green = ndimage.gaussian_filter(image[..., 1].astype(float), 1)
        flat = distance_watershed(green / ndimage.gaussian_filter(green, 50), True)
        cells = [(box, flat[box] == i) for i, box in enumerate(ndimage.find_objects(flat), 1) if box]
        split.append(point_counts(cells, points, flat.shape))
    beside = f"distance watershed {f1(split):.3f}"
    show("blood, no clicks: F1 against the points", f1(found), ">= 0.950", f1(found) >= 0.95, beside)
    for name in ("cervical, composited", "cervical, real", "nuclei3d"):
        counts = [instance_counts(solved(case), case.truth) for case in cases(data, SETS[name])]
        show(f"{name}, no clicks: F1 at IoU 0.5", f1(counts))


def generated(data: Path) -> None:
    spacing = (2.5, 1.0, 1.0)
    group = [Case(*ellipsoids((28, 96, 96), 12, 12, spacing, 0.1 * n, 100 + n), spacing) for n in (1, 2, 3, 4)]
    results, _ = against_baselines("generated ellipsoids", group, None)
    show("  Dice of the region under two or more cells", overlap_dice(results, group), baseline="any partition 0")
    show("  no clicks: F1 at IoU 0.5", f1([instance_counts(solved(case), case.truth) for case in group]))


def agreement(result: "kc.Segmentation", other: "kc.Segmentation", turn: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the mean Dice of the cells of both results with their best matches, once `other` is turned back."""
    if not result.parts or not other.parts:
        return float(len(result.parts) == len(other.parts))
    pixels = np.arange(np.prod(result.shape)).reshape(result.shape)
    tables = []
    for each, numbers in ((result, pixels), (other, turn(pixels))):
        cells = [numbers[part.box][part.patch] for part in each.parts]
        starts = np.cumsum([0, *map(len, cells)])
        tables.append(csr_array((np.ones(starts[-1]), np.concatenate(cells), starts), (len(cells), pixels.size)))
    a, b = tables
    scores = 2 * (a @ b.T).toarray() / (a.sum(axis=1)[:, None] + b.sum(axis=1))
    return np.r_[scores.max(axis=0), scores.max(axis=1)].mean()


def changed(case: Case) -> Iterator[tuple[Case, Callable[[np.ndarray], np.ndarray]]]:
    """Yield the case flipped along each axis, transposed and rescaled, each with what that does to an array."""
    for axis, length in enumerate(case.image.shape):
        clicks, flip = case.clicks.copy(), partial(np.flip, axis=axis)
        clicks[:, axis] = length - 1 - clicks[:, axis]
        yield case._replace(image=flip(case.image), clicks=clicks), flip
    yield case._replace(image=case.image.T, clicks=case.clicks[:, ::-1], spacing=case.spacing[::-1]), np.transpose
    yield case._replace(image=3.7 * case.image + 11), np.asarray


def symmetry(data: Path) -> None:
    for name, pattern in list(SETS.items())[1:]:
        for clicked in (True, False):
            scores = []
            for case in cases(data, pattern):
                plain = solved(case, case.clicks if clicked else None)
                for other, turn in changed(case):
                    scores.append(agreement(plain, solved(other, other.clicks if clicked else None), turn))
            what = f"{name}, {'clicks' if clicked else 'no clicks'}, turned: least Dice"
            show(what, min(scores), ">= 0.990", min(scores) >= 0.99, f"mean {np.mean(scores):.4f}")


def mosaic(case: Case, rows: int, columns: int | None = None) -> Case:
    """Return copies of a case side by side, along its last two axes."""
    copies = (1, rows, columns or rows)[-case.image.ndim :]
    corners = np.argwhere(np.ones(copies)) * case.image.shape
    clicks = (corners[:, None] + case.clicks).reshape(-1, case.image.ndim)
    return case._replace(image=np.tile(case.image, copies), clicks=clicks)


def growth(what: str, usual: Callable[[], object], tenfold: Callable[[], object]) -> None:
    """Show how much longer a job takes on ten copies of its image."""
    ratio = seconds(tenfold, 2) / seconds(usual)
    show(f"{what}: time for ten copies, against one", ratio, "< 12.5", ratio < 12.5)


def _on_threads(case: Case, count: int) -> float:
    numba.config.NUMBA_NUM_THREADS = count
    return seconds(lambda: solved(case, case.clicks))


def threads(case: Case) -> None:
    """Two processes that each solve the whole case on one thread show what the machine's second core is worth."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        rounds = [
            [max(pool.map(_on_threads, [case] * len(counts), counts)) for counts in ([1, 1], [1], [2])]
            for _ in range(5)
        ]
    pair, one, two = np.median(rounds, axis=0)
    show("two threads against one", one / two, ">= 1.6", one / two >= 1.6, f"two processes: {2 * one / pair:.2f}")


def speed(data: Path) -> None:
    warm_up()
    crowded = max(cases(data, SETS["nuclei2d"]), key=lambda case: len(case.clicks))
    took = seconds(lambda: solved(crowded, crowded.clicks))
    show(f"{len(crowded.clicks)} nuclei from clicks: seconds", took, "< 0.3", took < 0.3)
    show("  with no clicks", seconds(lambda: solved(crowded)))
    group = cases(data, SETS["nuclei2d"])
    jobs = solved, lambda case: distance_watershed(case.image, False, case.spacing)
    took, theirs = np.mean([[seconds(partial(job, case)) for job in jobs] for case in group], axis=0)
    what = f"nuclei2d with no clicks, {took:.3f} s an image, against distance watershed"
    show(what, took / theirs, "< 3", took < 3 * theirs, f"{theirs:.3f} s")
    growth("  the most crowded", partial(solved, crowded), partial(solved, mosaic(crowded, 2, 5)))
    for volume in cases(data, SETS["nuclei3d"]):
        took, theirs = (seconds(partial(job, volume), 2) for job in jobs)
        what = f"{len(volume.clicks)} nuclei in {volume.image.shape}, no clicks: seconds"
        show(what, took, baseline=f"distance watershed {theirs:.2f}")
        show("  from clicks", seconds(partial(solved, volume, volume.clicks), 2))
    large = mosaic(volume, 2, 5)
    growth("  no clicks", partial(solved, volume), partial(solved, large))
    growth("  from clicks", partial(solved, volume, volume.clicks), partial(solved, large, large.clicks))
    took = max(seconds(lambda case=case: solved(case, case.clicks), 1) for case in cases(data, SETS["cervical, real"]))
    show("slowest real cervical image: seconds", took, "< 2", took < 2)
    costs = []
    for side in (3, 8):
        case = mosaic(crowded, side)
        took = seconds(lambda case=case: solved(case, case.clicks))
        rate = len(case.clicks) / took
        show(f"{len(case.clicks):,} nuclei from clicks: nuclei a second", rate, ">= 1000", rate >= 1000)
        tracemalloc.start()
        solved(case, case.clicks)
        costs.append(np.array([took, tracemalloc.get_traced_memory()[1]]) / len(case.clicks))
        tracemalloc.stop()
        show("  peak memory, kB a nucleus", costs[-1][1] / 1e3)
    for what, ratio in zip(("time", "memory"), costs[1] / costs[0], strict=True):
        show(f"  {what} a nucleus, against the smaller mosaic", ratio, "< 1.25", ratio < 1.25)
    threads(mosaic(crowded, 3))
    case = mosaic(crowded, 2)
    editor = CellSegmenter(as_scan(case.image))
    result = editor.solve(as_seeds(case.clicks[20:], None, case.image.shape), kc.Settings())
    took = max(seconds(lambda click=click: editor.include(result, click[None])) for click in case.clicks[:20])
    show(f"slowest of 20 clicks added among {len(result.parts)} nuclei: seconds", took, "< 0.1", took < 0.1)


if __name__ == "__main__":
    run(__doc__, clicks, sparse, labels, detection, generated, symmetry, speed)
