"""Measure how right and how quick the table of cells is.

    python benchmarks/cell_table.py --data FOLDER [--only nuclei unmixing speed]

FOLDER holds `cervical`, with NAME_nuclei.png beside the files that `cells.py` reads.
"""

import time
from pathlib import Path

import numpy as np
from cells import cases, true_masks
from report import run, show
from scipy import ndimage
from skimage.io import imread

import napari_kconvex as kc
from napari_kconvex.imageops import patches
from napari_kconvex.results.segmentation import Part


def _given(masks: list[np.ndarray], image: np.ndarray) -> kc.Segmentation:
    geometry, no_seeds = kc.Geometry((1.0, 1.0)), np.empty((0, 2), int)
    parts = tuple(Part(i, *patches.of_mask(mask), no_seeds, f"cell {i}") for i, mask in enumerate(masks, 1))
    return kc.Segmentation(parts, image.shape, geometry, "cells", scan=kc.Scan(image, geometry))


def nuclei(data: Path) -> None:
    """Each true nucleus is compared with the found one that covers most of it. One that is missed counts as 100%."""
    for name, pattern in (("composited", "cervical/synth*"), ("real", "cervical/real*")):
        files = sorted(data.glob(f"{pattern}_nuclei.png"))
        for source in ("true cells", "clicks"):
            errors = []
            for case, file in zip(cases(data, pattern), files, strict=True):
                given = source == "true cells"
                result = _given([*true_masks(case)], case.image) if given else kc.segment_cells(case.image, case.clicks)
                areas = result.measure().set_index("id").get("nucleus_area_px2")
                found = np.zeros(result.shape, int)
                for cell, (box, mask) in result.nuclei.items():
                    found[box][mask] = cell
                truth, count = ndimage.label(imread(file))
                for under in (found[truth == label] for label in range(1, count + 1)):
                    cell = np.bincount(under[under > 0], minlength=1).argmax()
                    errors.append(abs(areas[cell] / len(under) - 1) if cell else 1)
            error, judged = float(np.median(errors)), name == "composited"
            rest = f"{np.mean(np.less(errors, 0.3)):.0%} of {len(errors)} within 30%"
            target = ("at most 0.12", error <= 0.12) if judged else ("", None)
            show(f"Nuclear area, {name}, {source}: median error", error, *target, rest)


def unmixing(data: Path) -> None:
    """Pairs of blurred, noisy discs. The truth is the mean that the covered one has in an image of its own."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:96, :128]
    for covered, shift in ((0.2, 27.5), (0.4, 19.7), (0.6, 12.8)):
        errors: dict[str, list[float]] = {"true cells": [], "clicks": [], "not unmixed": []}
        for _ in range(20):
            angle, levels = rng.uniform(0, 2 * np.pi), rng.uniform(60, 180, 2)
            centres = np.array([48, 64]) + np.outer([-0.5, 0.5], shift * np.array([np.sin(angle), np.cos(angle)]))
            masks = [np.hypot(y - cy, x - cx) < 20 for cy, cx in centres]
            own = [ndimage.gaussian_filter(level * mask, 1) for level, mask in zip(levels, masks, strict=True)]
            image = 30 + sum(own) + rng.normal(0, 8, y.shape)
            truth = np.array([alone[mask].mean() for alone, mask in zip(own, masks, strict=True)])
            given, clicked = _given(masks, image).measure(), kc.segment_cells(image, centres).measure()
            found = given.mean_unmixed_corrected, clicked.mean_unmixed_corrected, given.mean_corrected
            for listed, means in zip(errors.values(), found, strict=True):
                listed += list(abs(means / truth - 1))
        plain = f"not unmixed: {np.median(errors.pop('not unmixed')):.2f}"
        for source, listed in errors.items():
            error, rest = float(np.median(listed)), f"worst {max(listed):.3f}; {plain}"
            show(f"Unmixed mean, {covered:.0%} covered, {source}: median error", error, "0.05", error <= 0.05, rest)


def speed(data: Path) -> None:
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-12:13, -12:13]
    corners = (24 * np.indices((100, 100)).reshape(2, -1).T + rng.integers(0, 8, (10_000, 2))).tolist()
    parts = tuple(
        Part(i, (slice(a, a + 25), slice(b, b + 25)), np.hypot(y, x) < rng.uniform(9, 12), np.array([[a, b]]) + 12, "")
        for i, (a, b) in enumerate(corners, 1)
    )
    result = kc.Segmentation(parts, (2410, 2410), kc.Geometry((1.0, 1.0)), "cells")
    image = rng.integers(0, 4096, (*result.shape, 3), np.uint16)
    for what in ("Table of 10,000 cells in 3 channels, CPU s", "The same again, as after an edit"):
        start = time.process_time()
        result.measure(image)
        show(what, time.process_time() - start)


if __name__ == "__main__":
    run(__doc__, nuclei, unmixing, speed)
