"""Measure `segment_cells` and Teach on nine kinds of microscopy, and on nuclei with artefacts.

    python benchmarks/microscopy.py --data FOLDER [--only SECTION ...]

FOLDER holds `microscopy/KIND/NAME_image.*` and `NAME_truth.tif`, and `nuclei2d` as for cells.py. A score is the mean of
the kinds' scores. The variable KINDS, a list with commas, restricts the kinds. `curve` writes teaching.png.
"""

import functools
import os
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cells
import imageio.v3 as iio
import numpy as np
import tifffile
from report import run, seconds, show
from scipy import ndimage, sparse
from skimage.morphology import skeletonize

import napari_kconvex as kc
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.results.segmentation import Part
from napari_kconvex.workflows.cell_segmenter import CellSegmenter
from napari_kconvex.workflows.inputs import as_scan, as_seeds

DESIGNED = ("bacteria", "endothelium", "histology", "phase", "phase_nuclear", "worms")
LEFT_OUT = ("cytoplasm", "membrane", "particles")
"""These took no part in designing the scenes or the model, nor in fitting any weight."""
KINDS = tuple(os.environ.get("KINDS", ",".join(DESIGNED + LEFT_OUT)).split(","))


class Case(NamedTuple):
    """Channels are last. Each true cell is a box and a mask, and has a click."""

    name: str
    image: np.ndarray
    truth: list[Patch]
    clicks: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape[:2]


def patches(truth: np.ndarray) -> list[Patch]:
    """Return the cells of a label image or of a stack of masks."""
    if truth.ndim == 3:
        return [(box, plane[box] > 0) for plane in truth for box in ndimage.find_objects((plane > 0).view(np.uint8))]
    return [(box, truth[box] == i) for i, box in enumerate(ndimage.find_objects(truth), 1) if box]


def clicks_in(truth: list[Patch]) -> np.ndarray:
    """Return a pixel well inside each cell, nearest to a point a little off its centroid."""
    rng, clicks = np.random.default_rng(0), []
    for box, mask in truth:
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        deep, aim = np.argwhere(depth >= 0.6 * depth.max()), np.argwhere(mask).mean(axis=0)
        aim += rng.normal(0, 0.2 * depth.max(), 2)
        clicks.append(deep[np.linalg.norm(deep - aim, axis=1).argmin()] + [side.start for side in box])
    return np.array(clicks)


@cache
def cases(data: Path, kind: str) -> list[Case]:
    found = []
    for path in sorted((data / "microscopy" / kind).glob("*_truth.tif")):
        name, truth = path.name.removesuffix("_truth.tif"), patches(tifffile.imread(path))
        picture = next(path.parent.glob(f"{name}_image.*"))
        image = tifffile.imread(picture) if picture.suffix == ".tif" else iio.imread(picture)
        found.append(Case(name, image, truth, clicks_in(truth)))
    return found


def overlaps(found: list[Patch], truth: list[Patch], shape: tuple[int, ...]) -> np.ndarray:
    """Return the intersection over union of each found cell with each true one."""
    numbers, tables = np.arange(np.prod(shape)).reshape(shape), []
    for group in (found, truth):
        pixels = [numbers[box][mask] for box, mask in group]
        starts = np.cumsum([0, *map(len, pixels)])
        columns = np.concatenate([numbers.ravel()[:0], *pixels])
        tables.append(sparse.csr_array((np.ones(starts[-1]), columns, starts), (len(group), numbers.size)))
    a, b = tables
    shared = (a @ b.T).toarray()
    return shared / (a.sum(axis=1)[:, None] + b.sum(axis=1) - shared)


def compared(result: "kc.Segmentation", case: Case) -> np.ndarray:
    return overlaps([(part.box, part.patch) for part in result.parts], case.truth, case.shape)


def counts(result: "kc.Segmentation", case: Case) -> tuple[int, int, int]:
    """Return the numbers of cells matched at an IoU above 0.5, found and true."""
    close = compared(result, case) > 0.5
    return min(close.any(axis=0).sum(), close.any(axis=1).sum()), *close.shape


def dices(result: "kc.Segmentation", case: Case) -> np.ndarray:
    iou = np.diag(compared(result, case))
    return 2 * iou / (1 + iou)


def found_f1(group: list[Case], **options: object) -> float:
    """Return F1, pooled over the images."""
    return cells.f1([counts(kc.segment_cells(case.image, **options), case) for case in group])


def clicked_dice(group: list[Case], every: int = 1, **options: object) -> float:
    group = [case._replace(truth=case.truth[::every], clicks=case.clicks[::every]) for case in group]
    return np.concatenate([dices(kc.segment_cells(c.image, c.clicks, **options), c) for c in group]).mean()


def by_kind(what: str, score: Callable[[str], float], target: float | None = None) -> None:
    scores = {kind: score(kind) for kind in KINDS}
    mean, beside = np.mean(list(scores.values())), ", ".join(f"{kind} {value:.2f}" for kind, value in scores.items())
    show(what, mean, *((f">= {target}", mean >= target) if target else ("", None)), beside)
    if set(KINDS) > set(LEFT_OUT):
        show("  of the kinds left out", np.mean([scores[kind] for kind in LEFT_OUT]))


def untaught(data: Path) -> None:
    by_kind("every cell clicked: Dice", lambda kind: clicked_dice(cases(data, kind)), 0.79)
    by_kind("no clicks: F1", lambda kind: found_f1(cases(data, kind)), 0.55)


def partial(data: Path) -> None:
    by_kind("every third cell clicked: Dice", lambda kind: clicked_dice(cases(data, kind), 3))


def confidence(data: Path) -> None:
    def correlation(kind: str) -> float:
        results = [(kc.segment_cells(case.image), case) for case in cases(data, kind)]
        stated = [part.confidence for result, _ in results for part in result.parts]
        return np.corrcoef(stated, np.concatenate([compared(*pair).max(axis=1) for pair in results]))[0, 1]

    by_kind("no clicks: correlation of confidence with IoU", correlation)


def lesson(case: Case, count: int = 10) -> np.ndarray:
    """Return the window that a user would outline to teach: the middle `count` cells, or a few more."""
    centres = np.array([np.argwhere(mask).mean(axis=0) + [side.start for side in box] for box, mask in case.truth])
    middle = centres[np.linalg.norm(centres - np.array(case.shape) / 2, axis=1).argmin()]
    half = np.sort(np.abs(centres - middle).max(axis=1))[:count][-1] + 8
    window = np.zeros(case.shape, bool)
    window[tuple(slice(max(int(at - half), 0), int(at + half)) for at in middle)] = True
    return window


def outlined(case: Case, window: np.ndarray) -> "kc.Segmentation":
    """Return the true cells, cut off at the window."""
    cut = [(box, mask & window[box]) for box, mask in case.truth]
    parts = (Part(i, *cell, np.empty((0, 2), int), f"cell {i}") for i, cell in enumerate(cut, 1) if cell[1].any())
    return kc.Segmentation(tuple(parts), case.shape, kc.Geometry((1.0, 1.0)), "cells")


@cache
def teach(data: Path, kind: str, images: int = 3, count: int = 10) -> "kc.Classifier":
    """Teach on the first images of a kind. It is scored on those after the third."""
    group = cases(data, kind)[:images]
    windows = [lesson(case, count) for case in group]
    return kc.train_classifier([case.image for case in group], list(map(outlined, group, windows)), windows)


def taught(data: Path) -> None:
    by_kind("taught, no clicks: F1", lambda k: found_f1(cases(data, k)[3:], classifier=teach(data, k)), 0.78)
    by_kind("taught, clicked: Dice", lambda k: clicked_dice(cases(data, k)[3:], classifier=teach(data, k)), 0.83)
    for case in cases(data, "membrane") if "membrane" in KINDS else ():
        tallies = (counts(kc.segment_cells(case.image, classifier=c), case) for c in (None, teach(data, "membrane")))
        show(f"  membrane {case.name}: AP, then taught", ", ".join(f"{m / (a + b - m):.3f}" for m, a, b in tallies))


def strokes(data: Path) -> None:
    scores, rng = [], np.random.default_rng(0)
    for case in cases(data, "worms"):
        drawn = {}
        for i, (box, mask) in enumerate(case.truth, 1):
            # The middle line, short of the thin ends, as a hand that strays by a pixel would draw it.
            depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
            line = np.argwhere(skeletonize(mask) & (depth >= 0.5 * depth.max()))
            line = line + np.rint(np.sin(line[:, ::-1] / 12 + rng.uniform(0, 7, 2))).astype(int)
            drawn[i] = np.clip(line + [side.start for side in box], 0, np.array(case.shape) - 1)
        scores.extend(dices(kc.segment_cells(case.image, drawn), case))
    show("a stroke along each worm: Dice", np.mean(scores), ">= 0.88", np.mean(scores) >= 0.88)


def curve(data: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.5, 3.6), layout="constrained")
    axes, rows = figure.subplots(), []
    for kind in KINDS:
        group, classifiers = cases(data, kind)[3:], [teach(data, kind, *size) for size in ((1, 3), (1, 10), (3, 10))]
        taught_cells = [0, *(classifier.cells for classifier in classifiers)]
        rows.append((taught_cells, [found_f1(group, classifier=c) for c in (None, *classifiers)]))
        axes.plot(*rows[-1], "o-", label=kind, linewidth=1, markersize=3)
    axes.plot(*np.mean(rows, axis=0), "ko-", label="mean", linewidth=2.5)
    for number, score in np.mean(rows, axis=0).T:
        show(f"{number:.0f} cells taught, whole or in part: F1", score)
    axes.set(xlabel="Cells taught, whole or in part", ylabel="F1 on other images", ylim=(0, 1))
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig("teaching.png", dpi=110)


def spoilt(image: np.ndarray) -> Iterator[tuple[str, np.ndarray, int]]:
    """Yield an 8-bit image with each artefact, and by how many pixels that shifts it."""
    rng, (y, x), plain = np.random.default_rng(0), np.indices(image.shape), image.astype(np.float32)
    noisy = plain + 1000 + rng.normal(0, 1, image.shape)

    def marked(where: object, value: object, base: np.ndarray = plain) -> np.ndarray:
        base = base.copy()
        base[where] = value
        return base

    yield "none", plain, 0
    yield "scale bar", marked(np.s_[-16:-10, -70:-10], 255), 0
    yield "scale bar, far brighter", marked(np.s_[-16:-10, -70:-10], 65535), 0
    yield (
        "lettering",
        marked((y > 8) & (y < 20) & (x > 8) & (x < 90) & ((x % 7 < 2) | (y % 5 == 0) & (x % 14 < 9)), 255),
        0,
    )
    yield "white frame", np.pad(plain, 6, constant_values=255), 6
    yield "30 hot pixels", marked(tuple(rng.integers(image.shape, size=(30, 2)).T), rng.uniform(2000, 4095, 30)), 0
    yield "saturated speck", marked(np.s_[40:45, 40:45], 4095), 0
    yield "dead column", marked(np.s_[:, 100], 0, noisy), 0
    yield "offset, padded with zeros", np.pad(noisy, 60), 60
    corner = np.pad(noisy, 40, "constant", constant_values=np.nan)
    corner[np.isnan(corner)] = np.quantile(noisy, 0.2) + rng.normal(0, 1, np.isnan(corner).sum())
    yield "mosaic with empty corners", marked(np.s_[:40, :120], 0, marked(np.s_[-40:, -150:], 0, corner)), 40
    rim = int(np.hypot(*image.shape) / 2 - min(image.shape) / 2) + 6
    wide = np.pad(plain, rim, constant_values=np.quantile(plain, 0.2)) + 200
    away = np.hypot(*(np.indices(wide.shape) - np.array(wide.shape)[:, None, None] / 2)) - np.hypot(*image.shape) / 2
    yield "eyepiece", wide * np.clip(1.5 - away / 3, 0, 1) + rng.normal(0, 1, wide.shape), rim
    yield "vignette", noisy * (1 - 0.05 * ((y / y.max() - 0.5) ** 2 + (x / x.max() - 0.5) ** 2)), 0
    yield "JPEG at quality 50", iio.imread(iio.imwrite("<bytes>", image, extension=".jpg", quality=50)), 0


def artefacts(data: Path) -> None:
    tallies: dict[str, list[tuple[int, int, int]]] = {}
    for case in cells.cases(data, cells.SETS["nuclei2d"])[:: int(os.environ.get("EVERY", 1))]:
        for name, image, shift in spoilt(case.image):
            truth = [(tuple(slice(s.start + shift, s.stop + shift) for s in box), m) for box, m in patches(case.truth)]
            tallies.setdefault(name, []).append(counts(kc.segment_cells(image), Case(name, image, truth, case.clicks)))
    clean = cells.f1(tallies.pop("none"))
    show("nuclei2d, no artefact: F1", clean)
    for name, tally in tallies.items():
        show(f"  lost to: {name}", clean - cells.f1(tally), "<= 0.05", clean - cells.f1(tally) <= 0.05)


def movie(data: Path) -> None:
    for path in sorted(data.glob("timelapse/*_image.tif")):
        frames = tifffile.imread(path)
        truth = tifffile.imread(path.with_name(path.name.replace("image", "truth")))
        some = range(0, len(frames), max(len(frames) // 12, 1))
        ratios = [len(kc.segment_cells(frames[t]).parts) / (len(np.unique(truth[t])) - 1) for t in some]
        show(f"{path.name}, frames apart: found / true", f"{min(ratios):.2f} to {max(ratios):.2f}")


def speed(data: Path) -> None:
    start, classifier = time.process_time(), teach.__wrapped__(data, "phase")
    took = seconds(lambda: teach.__wrapped__(data, "phase"), 1)
    show("teaching: seconds", took, "< 3", took < 3, f"CPU {(time.process_time() - start) / 2:.1f}")
    for kind in ("phase", "histology"):
        case, classifier = cases(data, kind)[3], teach(data, kind)
        image = np.tile(case.image, (3, 3, 1)[: case.image.ndim])[:1024, :1024]
        kc.segment_cells(case.image, classifier=classifier)
        start, took = time.process_time(), seconds(lambda i=image, c=classifier: kc.segment_cells(i, classifier=c))
        show(
            f"taught {kind}, 1,024 x 1,024: seconds",
            took,
            "< 1.5",
            took < 1.5,
            f"CPU {(time.process_time() - start) / 3:.2f}",
        )
        grey = image.mean(axis=-1) if image.ndim == 3 else image
        theirs = seconds(functools.partial(cells.distance_watershed, grey, kind == "histology"))
        show("  against distance watershed", f"{took / theirs:.1f} times as long", baseline=f"{theirs:.2f} s")
        found = functools.partial(kc.segment_cells, classifier=classifier)
        copies = np.tile(case.image, (2, 5, 1)[: case.image.ndim])
        cells.growth("  taught", functools.partial(found, case.image), functools.partial(found, copies))
        segmenter = CellSegmenter(as_scan(image))
        result = segmenter.solve(as_seeds(case.clicks[10:], None, image.shape[:2]), kc.Settings())
        start = time.process_time()
        took = max(seconds(lambda c=click, s=segmenter, r=result: s.include(r, c[None])) for click in case.clicks[:10])
        show(
            "  slowest of 10 clicks: seconds",
            took,
            "< 0.1",
            took < 0.1,
            f"CPU {(time.process_time() - start) / 30:.3f} on average",
        )


if __name__ == "__main__":
    run(__doc__, untaught, partial, confidence, taught, strokes, curve, artefacts, movie, speed)
