"""Completion and recognition against their targets.

python benchmarks/completion.py --data FOLDER [--only nuclei tableware photographs blood speed]
"""

from collections import Counter

import numpy as np
import pandas as pd
import tifffile
from photographs import blood_cells, coffee_objects, coin_labels
from report import run, seconds, show
from scipy import ndimage, stats
from sklearn.tree import DecisionTreeClassifier
from tableware import KINDS, disc_over, draw

import napari_kconvex as kc
from napari_kconvex.imageops.boxes import around_mask
from napari_kconvex.models.completion.measures import SHAPE

# Visible share: the target, and the IoU of a direct least-squares ellipse fit under a disc.
NUCLEI = {0.3: (0.72, 0.619), 0.54: (0.88, 0.807), 0.7: (0.92, 0.873)}
CELL_TYPES = (
    "normal macrocyte microcyte spherocyte target stomatocyte ovalocyte teardrop burr schistocyte other hypochromic"
)


def iou(whole, truth):
    """Return the IoU with the true object, counting what was rebuilt beyond the image too."""
    pixels = np.argwhere(whole.whole.mask) + np.array([span.start for span in whole.whole.box])
    shared = np.count_nonzero(truth[tuple(pixels[((pixels >= 0) & (pixels < truth.shape)).all(axis=1)].T)])
    return shared / (len(pixels) + np.count_nonzero(truth) - shared)


def real_nuclei(data):
    """Yield the label image and the label of each nucleus of 300 pixels or more that does not touch the border."""
    for path in sorted((data / "nuclei2d").glob("*_truth.tif")):
        labels = tifffile.imread(path)
        for number, box in enumerate(ndimage.find_objects(labels), 1):
            inside = box and all(s.start > 0 and s.stop < n for s, n in zip(box, labels.shape, strict=True))
            if inside and np.count_nonzero(labels[box] == number) >= 300:
                yield labels, number


def nuclei_masks(data):
    """Return the masks of those nuclei, with room round them."""
    return [np.pad(labels[around_mask(labels == number)] == number, 30) for labels, number in real_nuclei(data)]


def under_disc(mask, visible, rng):
    cover = disc_over(mask, visible, rng)
    whole = kc.complete(mask & ~cover, cover)
    return whole, iou(whole, mask)


def rows_showing(mask, visible):
    return np.abs(np.cumsum(mask.sum(axis=1)) / mask.sum() - visible).argmin() + 1


def at_border(mask, visible, rng):
    mask = np.rot90(mask, rng.integers(4))
    whole = kc.complete(mask[: rows_showing(mask, visible)])
    return whole, iou(whole, mask)


def in_its_image(nucleus, visible, rng):
    """Crop the whole label image through the nucleus. Its close neighbours go, so that only the border hides it."""
    labels, number = np.rot90(nucleus[0], rng.integers(4)), nucleus[1]
    mask = labels == number
    kept = mask | ~np.isin(labels, labels[ndimage.maximum_filter(mask, 7)])
    whole = kc.complete_labels((labels * kept)[: rows_showing(mask, visible)])[number]
    return whole, iou(whole, mask)


def nuclei(data):
    masks, rng, completed = nuclei_masks(data), np.random.default_rng(0), []
    ways = {
        "under a disc": (under_disc, masks),
        "at the border, alone": (at_border, masks),
        "at the border, in its image": (in_its_image, list(real_nuclei(data))),
    }
    print(f"Mean IoU with the whole, {len(masks)} real nuclei, flagged ones included")
    for levels in (NUCLEI, {0.1: None}):
        for name, (cut, cases) in ways.items():
            for visible, goal in levels.items():
                results = [cut(case, visible, rng) for case in cases]
                score, flagged = np.mean([(score, whole.flagged) for whole, score in results], axis=0)
                verdict = (
                    (f"at least {goal[0]}", score >= goal[0], f"direct fit under a disc: {goal[1]}") if goal else ()
                )
                show(f"{visible:.0%} visible {name}", f"{score:.3f}, {flagged:.0%} flagged", *verdict)
                completed += [(whole.confidence, score) for whole, score in results if not whole.flagged]
    confidences, scores = np.transpose(completed)
    show("Rank correlation of confidence and IoU", stats.spearmanr(confidences, scores)[0])
    for fifth in np.array_split(np.argsort(confidences), 5):
        show(f"Mean IoU at a mean confidence of {confidences[fifth].mean():.2f}", scores[fifth].mean())


def tableware(data):
    rng = np.random.default_rng(0)
    training, test = ([(kind, draw(kind, rng)[0]) for _ in range(50) for kind in KINDS] for _ in range(2))
    kinds, truth = [kind for kind, _ in training], np.array([kind for kind, _ in test])
    examples = [kc.complete(mask) for _, mask in training]
    default, plain = kc.train_recogniser(examples, kinds), kc.train_recogniser(examples, kinds, copies=0)

    def before(wholes):
        return [[whole.measures_before[name] for name in SHAPE] for whole in wholes]

    uncompleted = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(before(examples), kinds)
    print(f"Generated cups, plates, bowls and pans: {len(training)} to train on, {len(test)} others to recognise")
    print("  visible  without completion  completed, copies=0  completed (default)  IoU")
    for visible in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        repeats = 3 if visible == 0.5 else 1
        wholes, scores = zip(*(under_disc(mask, visible, rng) for _, mask in test * repeats), strict=True)
        guesses = uncompleted.predict(before(wholes)), plain.predict(wholes), default.predict(wholes)
        rates = [np.mean(np.tile(truth, repeats) == np.array(guess)) for guess in guesses]
        print(f"  {visible:7.0%} {rates[0]:19.1%} {rates[1]:20.1%} {rates[2]:20.1%} {np.mean(scores):5.2f}")
        if visible == 0.5:
            half = rates[2]
    show("Recognised at 50% visible", f"{half:.1%}", "at least 90%", half >= 0.9, "the paper: about 80%")


def photographs(data):
    rng, labels = np.random.default_rng(0), coin_labels()
    groups = {"coins": [labels == number for number in range(1, labels.max() + 1)]}
    groups |= {f"coffee, {name}": [mask] * 12 for name, mask in coffee_objects().items()}
    print("Photographs, 60% visible under a disc: mean IoU with the mask of the uncovered object")
    for name, masks in groups.items():
        scores = [under_disc(mask, 0.6, rng)[1] for mask in masks]
        show(name, f"{np.mean(scores):.3f}, worst {min(scores):.3f}", baseline="without completion: 0.600")


def blood(data):
    images, names, clicked = [], CELL_TYPES.split(), 0
    for path in sorted((data / "blood").glob("*_image.jpg")):
        points = pd.read_csv(str(path).replace("_image.jpg", "_points.csv"))
        scan = kc.read(path)
        found = kc.complete_labels(blood_cells(scan.data, points[["y", "x"]].to_numpy()), image=scan)
        images.append([(one, names[points.cell_type[one.id - 1]]) for one in found if one.id <= len(points)])
        clicked += len(points)
    truth = np.array([name for cells in images for _, name in cells])
    commonest, count = Counter(truth.tolist()).most_common(1)[0]
    print(
        f"Red cells: {len(truth)} of {clicked} outlined; each image is recognised by a tree trained on the other seven"
    )
    show(f"Always {commonest}", f"{count / clicked:.1%}")
    for title, options in (("shape", {}), ("shape, size and intensity", {"size": True, "intensity": True})):
        guesses = []
        for cells in images:
            others = [cell for other in images if other is not cells for cell in other]
            recogniser = kc.train_recogniser(*zip(*others, strict=True), copies=0, **options)
            guesses += recogniser.predict([one for one, _ in cells])
        right = truth == np.array(guesses)
        recall = {name: f"{right[truth == name].sum()}/{np.sum(truth == name)}" for name in names if name in truth}
        show(f"By {title}", f"{right.sum() / clicked:.1%}", baseline=", ".join(f"{k} {v}" for k, v in recall.items()))
    cells = [cell for cells in images for cell in cells]
    recogniser = kc.train_recogniser(*zip(*cells[::2], strict=True), copies=1, size=True, intensity=True)
    right = truth[1::2] == np.array(recogniser.predict([one for one, _ in cells[1::2]]))
    show("Trained on every other cell of the same images", f"{right.mean():.1%}")


def speed(data):
    masks, rng = nuclei_masks(data), np.random.default_rng(0)
    labels = np.zeros((25 * 130, 20 * 130), np.uint16)
    for number in range(1000):
        # Real nuclei in pairs, the second of which lies over the first.
        pixels = np.argwhere(masks[rng.integers(len(masks))])
        centre = np.array(divmod(number // 2, 20)) * 130 + 65 + rng.choice([-1, 1], 2) * 15 * (number % 2)
        places = np.clip(pixels - pixels.mean(axis=0).astype(int) + centre, 0, np.array(labels.shape) - 1)
        labels[tuple(places.T)] = number + 1
    result = kc.complete_labels(labels)
    taken = seconds(lambda: kc.complete_labels(labels))
    show("Seconds for 1,000 overlapping real nuclei", taken, "under 1", taken < 1, result.summary())
    show("Seconds for their table", seconds(result.table))


if __name__ == "__main__":
    run(__doc__, nuclei, tableware, photographs, blood, speed)
