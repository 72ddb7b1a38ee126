"""Rebuild tables 2 and 3 of Isack et al. (2018): F1 and connected components of three models over theta and lambda.

    python benchmarks/paper_tables.py --data FOLDER [--only btcv0002 ircad17] [--voxel 4] [--table runs.csv]

FOLDER holds `liver`, with NAME_image.nii.gz and its `_seeds`, `_background` and `_truth`; all CT scans are used.
Each is resampled to voxels of about `--voxel` mm (thicker slices stay), solved there with hedgehogs and the paper's
plain energy, and scored there. Voxels that touch at a corner are connected.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.io.labels import read_labels

MODELS = ("k-regions", "k-disjoint", "k-convexity")
THETAS = (5, 20, 45, 60, 80)
LAMBDAS = (0.1, 0.5, 2)


def resampled_case(folder: Path, name: str, voxel: float) -> dict:
    """Return the arguments of `kc.sweep` for one scan."""
    scan = kc.read(folder / f"{name}_image.nii.gz")
    seeds, loops, truth = (read_labels(folder / f"{name}_{k}.nii.gz", scan) for k in ("seeds", "background", "truth"))
    fine = Grid.native(boxes.whole(scan.shape), scan.spacing)
    grid = fine.coarsened(voxel)
    labels, strokes = np.zeros(grid.shape, np.uint8), np.argwhere(seeds)
    values = seeds[tuple(strokes.T)]
    for label in np.unique(values):
        labels[tuple(grid.voxels(strokes[values == label]).T)] = label
    return {
        "image": resample(scan.data, fine, grid),
        "seeds": labels,
        "truth": resample(truth > 0, fine, grid) > 0.5,
        "background": boxes.marked(grid.voxels(np.argwhere(loops)), boxes.whole(grid.shape)) & (labels == 0),
        "spacing": grid.spacing,
    }


def report(runs: pd.DataFrame) -> None:
    for title, column, digits in (("Table 2: mean F1", "dice", 3), ("Table 3: mean connected components", "pieces", 2)):
        table = runs.pivot_table(column, ["lambda", "model"], "theta", sort=False)
        print(
            f"\n{title}, {runs.scan.nunique()} scans\n{table.sort_index(level=0, sort_remaining=False).round(digits)}"
        )
    f1, pieces = (runs.pivot_table(column, ["lambda", "theta"], "model") for column in ("dice", "pieces"))
    spread = runs.pivot_table("dice", "theta", "model").agg(np.ptp)
    print(f"\nOf {len(f1)} settings, k-convexity has the higher F1, and fewer or more pieces:")
    for rival in MODELS[:2]:
        wins, lead = (f1["k-convexity"] > f1[rival]).sum(), pieces[rival] - pieces["k-convexity"]
        print(f"  against {rival:11} {wins} higher, {(lead > 0).sum()} fewer, {(lead < 0).sum()} more")
    print("Range of mean F1 over theta:", ", ".join(f"{model} {spread[model]:.3f}" for model in MODELS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these scans")
    parser.add_argument("--voxel", type=float, default=4, metavar="MM")
    parser.add_argument("--table", type=Path, metavar="CSV", help="write every run here")
    arguments = parser.parse_args()
    liver = arguments.data / "liver"
    found = sorted(path.name.removesuffix("_image.nii.gz") for path in liver.glob("*_image.nii.gz"))
    names = arguments.only or [name for name in found if "mr" not in name]
    if not names:
        parser.error(f"{liver} has no scans")
    cases, tables = {name: resampled_case(liver, name, arguments.voxel) for name in names}, []
    for name, model in tqdm(list(product(names, MODELS)), disable=None):
        swept = kc.sweep(**cases[name], settings={"model": model, "energy": "paper"}, theta=THETAS, smoothness=LAMBDAS)
        tables.append(swept.table.rename(columns={"smoothness": "lambda"}).assign(scan=name, model=model))
    runs = pd.concat(tables, ignore_index=True)
    if arguments.table:
        runs.to_csv(arguments.table, index=False)
    report(runs)
