"""Measure how closely the priors follow their geometry on a grid, and what each costs.

    python benchmarks/priors.py --data FOLDER [--only grid speed convex]

FOLDER holds `liver`, with btcv0002_image.nii.gz and its `_seeds`, `_background` and `_truth`. Only `speed` reads it.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
from prior_geometry import GRIDS, hedgehog_errors, hull_shortfall, star_error
from report import dice, run, show

import napari_kconvex as kc
from napari_kconvex.io.labels import read_labels


def timed(repeats: int, *arguments: object, **options: object) -> tuple[float, kc.Segmentation]:
    """Return the least time that `kc.segment` takes, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = kc.segment(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times), result


def grid(data: Path) -> None:
    print("What one pixel forces, against the exact region; mean (least) over directions")
    for name, (shape, pixel) in GRIDS.items():
        for theta in (0, 5, 20, 45, 60):
            shares, beyond = hedgehog_errors(shape, pixel, theta)
            show(
                f"  {name}, hedgehog {theta}", f"{shares.mean():.0%} ({shares.min():.0%}), {beyond.max():.1f} px beyond"
            )
        show(f"  {name}, star", f"within {star_error(shape, pixel):.1f} px of the line")
        show(f"  {name}, convex", f"{hull_shortfall(shape, pixel).max():.1%} short of the hull at most")


def speed(data: Path) -> None:
    scan = kc.read(data / "liver" / "btcv0002_image.nii.gz")
    seeds, background, truth = (
        read_labels(data / "liver" / f"btcv0002_{kind}.nii.gz", scan) for kind in ("seeds", "background", "truth")
    )
    base, result = timed(4, scan, seeds, background)
    show("btcv0002, hedgehog (the baseline)", f"{base:.2f} s, Dice {dice(result.union, truth > 0):.3f}")
    for setting, value, limit in (("prior", "star", 2), ("prior", "geodesic", 2), ("model", "k-disjoint", 5)):
        seconds, result = timed(3, scan, seeds, background, settings={setting: value})
        figure = f"{seconds / base:.2f} times, Dice {dice(result.union, truth > 0):.3f}"
        show(f"btcv0002, {value}", figure, f"{limit} times or less", seconds <= limit * base)


def three_convex_parts(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a noisy image of an ellipsoid, a tilted box and a ball, with a notch and a spur; strokes; the truth."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) if n > 1 else [0.0] for n in (1, *shape)[-3:]), indexing="ij")
    along, across = 0.6 * (y - 0.2) - 0.8 * (x - 0.2), 0.8 * (y - 0.2) + 0.6 * (x - 0.2)
    truth = (z / 0.6) ** 2 + ((y + 0.2) / 0.5) ** 2 + ((x + 0.35) / 0.37) ** 2 < 1
    truth |= (np.abs(along) < 0.5) & (np.abs(across) < 0.27) & (np.abs(z) < 0.4)
    truth |= z**2 + (y - 0.5) ** 2 + (x + 0.4) ** 2 < 0.3**2
    notch, spur = (np.abs(y + 0.4) < 0.025) & (x < -0.45), (np.hypot(x + 0.35, z) < 0.025) & (np.abs(y + 0.75) < 0.15)
    image = ((truth > notch) | spur) + np.random.default_rng(0).normal(0, 0.3, truth.shape)
    seeds = np.zeros(truth.shape, np.uint8)
    for label, (row, column) in enumerate(((-0.2, -0.35), (0.2, 0.2), (0.5, -0.4)), 1):
        seeds[(np.abs(z) < 0.02) & (np.abs(y - row) < 0.02) & (np.abs(x - column) < 0.15)] = label
    return image.astype(np.float32).reshape(shape), seeds.reshape(shape), truth.reshape(shape)


def convex(data: Path) -> None:
    kc.segment(*three_convex_parts((96, 96))[:2], settings={"prior": "convex"})
    for shape, limit, repeats in (((512, 512), 3, 2), ((100, 100, 100), 60, 1)):
        image, seeds, truth = three_convex_parts(shape)
        seconds, result = timed(repeats, image, seeds, settings={"prior": "convex"})
        figure = f"{seconds:.1f} s, Dice {dice(result.union, truth):.3f}"
        met = seconds < limit and bool(result.check())
        show(f"three convex parts, {' x '.join(map(str, shape))}", figure, f"under {limit} s", met)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    show("peak memory of the process", f"{peak:.2f} GB", "under 2 GB", peak < 2)


if __name__ == "__main__":
    run(__doc__, convex, speed, grid)
