"""Compare DTGLMM-K with the paper's rivals on photographs, and score and time the defaults and `regions`.

    python benchmarks/classes.py --data FOLDER [--only rivals objects regions speed]

FOLDER holds `bsds` (NAME_image.jpg, and NAME_truth.tif with a plane a human segmentation), `nuclei2d` and
`microscopy/KIND` (NAME_image.* and NAME_truth.tif), and `liver/ircad17_image.nii.gz`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pandas as pd
import tifffile
from report import run, seconds, show
from skimage.color import rgb2gray, rgb2lab
from skimage.filters import threshold_multiotsu
from skimage.util import img_as_ubyte
from sklearn.mixture import GaussianMixture

import napari_kconvex as kc
from napari_kconvex.models.mixture.histogram import tabulate
from napari_kconvex.models.mixture.n_classes import count_peaks
from napari_kconvex.results.scores import image_scores, partition_scores
from napari_kconvex.workflows.classes.count import count_with_tails

VARIANTS = {"DTGLMM-K": {}, "GLMM-K": {"truncated": False}, "GLMM-H": {"truncated": False, "start": "hierarchical"}}
TUNED_ON = {"nuclei2d": 0.87, "microscopy/histology": 0.74}
"""The kinds on which the default number of classes was chosen, and their targets. The other kinds had no say."""
LOWER_IS_BETTER = ("gce", "voi", "mse")


def read_photographs(data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each photograph with its human segmentations."""
    paths = sorted((data / "bsds").glob("*_image.jpg"))
    if not paths:
        raise SystemExit(f"{data} has no bsds/*_image.jpg")
    return [(kc.read(path).data, tifffile.imread(str(path).replace("_image.jpg", "_truth.tif"))) for path in paths]


def grey(image: np.ndarray) -> np.ndarray:
    return img_as_ubyte(rgb2gray(image))


def peaks(image: np.ndarray) -> int:
    """Return the K that every method gets: the peaks and tails of the grey histogram, and at least 2."""
    histogram = tabulate(grey(image).reshape(-1, 1), 512)
    count = count_peaks(histogram, np.zeros(1))
    return max(2, count_with_tails(count, partial(kc.fit_mixture, grey(image)), histogram))


def samples(image: np.ndarray) -> np.ndarray:
    return rgb2lab(image).reshape(-1, 3) if image.ndim == 3 else image.reshape(-1, 1).astype(float)


def compared(image: np.ndarray, truths: np.ndarray, count: int) -> list[dict]:
    """Fit each method to a random half of the pixels, label them all, and take the likelihood of the other half.

    The held-out values are spread evenly over their rounding interval, or a spike on a common value would win.
    """
    rng = np.random.default_rng(0)
    fitted = rng.random(image.shape[:2]) < 0.5
    spread = image + rng.uniform(-0.5, 0.5, image.shape)
    spread = spread if image.ndim == 2 else (spread / 255).clip(0, 1)
    results = {}
    for name, options in VARIANTS.items():
        mixture = kc.fit_mixture(image, count, mask=fitted, **options)
        results[name] = mixture.predict(image, 0), mixture.log_likelihood(spread, mask=~fitted)
    values = samples(image)
    gaussian = GaussianMixture(count, reg_covar=1 / 12, random_state=0).fit(values[fitted.ravel()])
    labels = gaussian.predict(values).reshape(fitted.shape) + 1
    results["Gaussian"] = labels, gaussian.score(samples(spread)[~fitted.ravel()])
    return [
        {"method": name, "held_out": likelihood}
        | partition_scores(labels, truths)
        | image_scores(mixture.rebuild(image, labels), image, 2 if image.ndim == 3 else None)
        for name, (labels, likelihood) in results.items()
    ]


def rivals(data: Path) -> None:
    photographs = read_photographs(data)
    counts = [peaks(image) for image, _ in photographs]
    for kind, convert in (("Grey", grey), ("Colour", np.asarray)):
        rows = [
            {"image": number, **row}
            for number, (image, truths) in enumerate(photographs)
            for row in compared(convert(image), truths, counts[number])
        ]
        table = pd.DataFrame(rows).set_index(["method", "image"]).sort_index()
        print(f"\n{kind}, unsmoothed, K from {min(counts)} to {max(counts)}: means over {len(counts)} images")
        print(table.groupby("method").mean().round(3).to_string())
        signs = [-1 if name in LOWER_IS_BETTER else 1 for name in table.columns]
        for rival in table.index.unique("method").drop("DTGLMM-K"):
            lead = (table.loc["DTGLMM-K"] - table.loc[rival]) * signs
            gains = (f"{name} {lead[name].mean():+.3f} ({lead[name].sem():.3f})" for name in table.columns[:4])
            print(f"DTGLMM-K's lead over {rival} (standard error): {', '.join(gains)}", flush=True)
    print()


def class_dice(classes: np.ndarray, truth: np.ndarray) -> float:
    """Return the Dice of the best union of classes. More classes raise it, so compare at equal numbers too."""
    sizes = np.bincount(classes.ravel())
    inside = np.bincount(classes[truth], minlength=len(sizes))
    order = np.argsort(-inside / np.maximum(sizes, 1))
    return float((2 * np.cumsum(inside[order]) / (np.cumsum(sizes[order]) + truth.sum())).max())


def scored(truth_path: Path) -> dict[str, float]:
    """Score the default classes of an image, and Otsu's thresholds of its mean channel for two and five classes."""
    path = next(truth_path.parent.glob(truth_path.name.replace("_truth.tif", "_image.*")))
    image, truth = tifffile.imread(path) if path.suffix == ".tif" else iio.imread(path), tifffile.imread(truth_path)
    truth = truth.any(axis=0) if truth.ndim == 3 else truth > 0
    mixture = kc.fit_mixture(image, channel_axis=-1 if image.ndim == 3 else None)
    labels, mean = mixture.predict(image), np.atleast_3d(image).mean(axis=2)
    otsu = {f"otsu_{n}": class_dice(np.digitize(mean, threshold_multiotsu(mean, n, 64)), truth) for n in (2, 5)}
    empty = mixture.n_classes - len(np.unique(labels))
    return {"dice": class_dice(labels, truth), "classes": mixture.n_classes, "empty": empty, **otsu}


def objects(data: Path) -> None:
    others = sorted(f"microscopy/{path.name}" for path in (data / "microscopy").iterdir() if path.is_dir())
    for kind in dict.fromkeys([*TUNED_ON, *others]):
        table = pd.DataFrame(map(scored, sorted((data / kind).glob("*_truth.tif"))))
        if table.empty:
            continue
        mean, target = table.mean(), TUNED_ON.get(kind)
        note = (
            f"{len(table)} images, {mean.classes:.1f} classes, {table['empty'].sum()} empty; "
            f"Otsu {mean.otsu_2:.3f}, with five classes {mean.otsu_5:.3f}"
        )
        if target:
            show(f"{kind}: Dice of the best union", mean.dice, f"at least {target}", mean.dice >= target, note)
        else:
            show(f"{kind}: Dice of the best union", mean.dice, baseline=note)


def regions(data: Path) -> None:
    table = pd.DataFrame(
        partition_scores(kc.fit_mixture(image, regions=True).predict(image), truths)
        for image, truths in read_photographs(data)
    )
    pri, gce, voi = table.mean()
    show("Regions: PRI", pri, "at least 0.70", pri >= 0.70, "Gaussian mixture on Lab: 0.638")
    show("Regions: VOI, bits", voi, "at most 2.3", voi <= 2.3, "Gaussian mixture on Lab: 2.41")
    show("Regions: GCE", gce)
    show("Regions: PRI of the worst image", table["pri"].min())


def speed(data: Path) -> None:
    def ours(image: np.ndarray, count: int | None = None, smoothness: float | None = 0) -> None:
        kc.fit_mixture(image, count).predict(image, smoothness)

    def once(job: Callable[..., object], *arguments: object) -> float:
        return seconds(partial(job, *arguments), repeats=1)

    def theirs(image: np.ndarray, count: int) -> None:
        GaussianMixture(count, random_state=0).fit_predict(samples(image))

    images = [image for image, _ in read_photographs(data)]
    counts = [peaks(image) for image in images]
    ours(images[0], None, None)
    theirs(images[0], 2)
    for kind, convert, target in (("Grey", grey, 10), ("Colour", np.asarray, 3)):
        cases = [(convert(image), count) for image, count in zip(images, counts, strict=True)]
        own, other = np.mean([(once(ours, *case), once(theirs, *case)) for case in cases], axis=0)
        note = f"{own:.4f} s against {other:.3f} s an image"
        show(
            f"{kind}, unsmoothed: times faster than scikit-learn",
            other / own,
            f"at least {target}",
            other >= target * own,
            note,
        )
    mixtures = [(kc.fit_mixture(image, regions=True), image) for image in images]
    added = [once(mixture.predict, image) - once(mixture.predict, image, 0) for mixture, image in mixtures]
    show("Colour: seconds that smoothing adds, mean", float(np.mean(added)))
    show("Colour: seconds that smoothing adds, slowest image", max(added), "under 0.5", max(added) < 0.5)
    scan = kc.read(data / "liver" / "ircad17_image.nii.gz")
    ours(np.asarray(scan.data[50:70, 200:260, 200:260]), None, None)  # It compiles the kernels of volumes.
    taken = once(ours, scan)
    show("ircad17, unsmoothed: seconds to fit and label", taken, "under 1", taken < 1)
    taken = once(ours, scan, None, None)
    show("ircad17, smoothed: seconds to fit and label", taken, "under 1", taken < 1)


if __name__ == "__main__":
    run(__doc__, rivals, objects, regions, speed)
