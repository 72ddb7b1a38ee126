"""One gesture on each of many kinds of organ and lesion; corrections; refining masks; and what each ingredient adds.

    python benchmarks/objects.py --data FOLDER [--only gestures corrections refining scribbles ingredients]

FOLDER holds liver/ and targets/; see docs/validation.md. All sections take about ten minutes on one core.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import object_gestures
from object_suite import GESTURES, HELD_OUT, KINDS, Case, cases, mean_of_kinds, read
from report import dice, run, show
from scipy import ndimage as ndi
from scipy.stats import spearmanr

import napari_kconvex as kc
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.models.objects import weights
from napari_kconvex.prompts import Correction
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.workflows import object_segmenter
from napari_kconvex.workflows.inputs import as_seeds
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

TARGETS = {"click": 0.63, "stroke": 0.75, "box": 0.77, "lasso": 0.80}
LESIONS = ("liver_tumour", "lung_nodule", "breast_ultrasound", "sarcoma_pet")
Scores = dict[str, list[tuple[str, float]]]
"""By column, each object's kind and score."""


def table(scores: Scores) -> dict[str, float]:
    """Print each kind's means, and return each column's mean of the kinds that are not held out."""
    print(f"| {'Kind':18} | Objects |", " | ".join(scores), "|")
    for kind in dict.fromkeys(kind for column in scores.values() for kind, _ in column):
        own = [[score for its, score in column if its == kind] for column in scores.values()]
        print(f"| {kind:18} | {len(own[0])} |", " | ".join(f"{np.mean(values):.3f}" for values in own), "|")
    suite = {name: [row for row in column if row[0] in KINDS] for name, column in scores.items()}
    means = {name: mean_of_kinds(*map(list, zip(*rows, strict=True))) for name, rows in suite.items()}
    print(f"| {'mean of the suite':18} | |", " | ".join(f"{mean:.3f}" for mean in means.values()), "|", flush=True)
    return means


def gestures(data: Path) -> None:
    scores, rows = defaultdict(list), []
    for kind in KINDS | HELD_OUT:
        for case in cases(data, kind):
            if not case.number:
                kc.segment(case.scan, around=case.gesture("lasso"))  # It compiles the kernels, and reads the image.
            for gesture in GESTURES:
                points, scan = case.gesture(gesture), case.scan
                given = {"around": points} if gesture in ("box", "lasso") else {"seeds": {1: points}}
                start = time.process_time()
                result = kc.segment(scan, **given)
                seconds, (score, size) = time.process_time() - start, case.scores(result)
                scores[gesture].append((kind, score))
                passed = bool(result.check()) if gesture == GESTURES[case.number % 4] else True
                rows.append(
                    (kind, gesture, score, size, result.parts[0].confidence, seconds, len(result.parts), passed)
                )
    means = table(scores)
    kind, gesture, score, size, sure, seconds, parts, passed = map(np.array, zip(*rows, strict=True))
    suite = np.isin(kind, list(KINDS))
    for name, target in TARGETS.items():
        own, most = suite & (gesture == name), 0.06 if name == "click" else 0.02
        show(f"Dice from a {name}", means[name], f">= {target}", means[name] >= target)
        show("  over five times too large", share := np.mean(size[own] > 5), f"<= {most}", share <= most)
        show("  Spearman correlation of confidence and Dice", spearmanr(sure[own], score[own]).statistic)
        show("  CPU seconds for a lesion, median", np.median(seconds[own & np.isin(kind, LESIONS)]), "< 0.1")
        show("  CPU seconds for a liver, median", np.median(seconds[own & (kind == "liver")]))
        show("  CPU seconds for any object, most", seconds[own].max(), "< 0.6")
    show(
        "Spearman correlation, all gestures",
        rank := spearmanr(sure[suite], score[suite]).statistic,
        ">= 0.6",
        rank >= 0.6,
    )
    show("  on the held-out kinds", spearmanr(sure[~suite], score[~suite]).statistic)
    show("Mean difference of confidence and Dice", np.abs(sure - score)[suite].mean())
    show("Results with added parts", np.mean(parts[suite] > 1))
    show("Results that fail check(), of every fourth", int((~passed).sum()), "0", passed.all())


def dab(case: Case, result: kc.Segmentation) -> Correction | None:
    """Return a dab at the deepest point of the error."""
    outline = result.outline("object")
    box = boxes.grown(boxes.enclosing([outline[0], case.truth[0]]), 4, result.shape)
    made = object_gestures.correction(
        *(boxes.painted([own], box) for own in (outline, case.truth)), np.array(result.spacing)
    )
    return made and Correction(made[1].astype(np.int64) + boxes.corner(box), made[0])


def corrections(data: Path) -> None:
    """Five dabs after a lasso, on up to eight objects of each kind; and how often the most doubtful place is wrong."""
    scores, falls, hits, chances = defaultdict(list), [], [], []
    for kind in KINDS | HELD_OUT:
        for case in cases(data, kind, 8):
            session = kc.Session(case.scan, around=case.gesture("lasso"))
            result, place = session.result, session.doubtful_places()[:1]
            hits.append(patches.covers(result.outline("object"), place) != patches.covers(case.truth, place))
            box, mask = result.outline("object")
            rim = patches.pixels((box, mask > ndi.binary_erosion(mask)))
            chances.append(1 - patches.covers(case.truth, rim).mean())
            curve = [case.scores(result)[0]]
            for _ in range(5):
                if made := dab(case, session.result):
                    (session.add if made.include else session.exclude)(made.points)
                curve.append(case.scores(session.result)[0])
            for count in (0, 1, 5):
                scores[f"{count} dabs"].append((kind, curve[count]))
            falls += (-np.diff(curve)).tolist()
    mean = table(scores)["5 dabs"]
    show("Dice after five corrections", mean, ">= 0.86", mean >= 0.86)
    show(
        "Greatest fall from one",
        max(falls),
        "<= 0.03",
        max(falls) <= 0.03,
        f"{np.sum(np.array(falls) > 0.03)} of {len(falls)} over",
    )
    show(
        "The most doubtful place is an error", np.mean(hits), baseline=f"a pixel of the outline: {np.mean(chances):.3f}"
    )


def refining(data: Path) -> None:
    """Four damaged masks and the true one, of six objects of each kind."""
    names, before, after = (
        ("too small", "too large", "shifted", "leaking", "true"),
        defaultdict(list),
        defaultdict(list),
    )
    for kind in ("liver", "spleen", "kidney"):
        for case in cases(data, kind, 6):
            truth = boxes.painted([case.truth], boxes.whole(case.scan.shape))
            masks = object_gestures.damaged(truth, np.array(case.scan.spacing), np.random.default_rng(case.number))
            for name, mask in zip(names, [*masks, truth], strict=True):
                before[name].append((kind, dice(mask, truth)))
                after[name].append((kind, case.scores(kc.refine(case.scan, mask))[0]))
    start, end = (np.mean(list(table(own).values())[:4]) for own in (before, after))
    show("Dice of damaged masks, refined", end, ">= 0.93", end >= 0.93, f"before: {start:.3f}")
    falls = [old - new for name in names[:4] for (_, old), (_, new) in zip(before[name], after[name], strict=True)]
    show("Greatest fall of a damaged mask", max(falls))


def scribbles(data: Path) -> None:
    """Each structure of the heart from people's scribbles, with those of the others as background."""
    scores = defaultdict(list)
    for case in cases(data, "left_ventricle"):
        drawn, truth = (np.asarray(read(case.beside(ending)).data) for ending in ("scribbles", "truth"))
        for value, name in enumerate(("right ventricle", "myocardium", "left ventricle"), 1):
            result = kc.segment(case.scan, drawn == value, (drawn > 0) & (drawn != value))
            scores[name].append(dice(result.union, truth == value))
    for name, values in scores.items():
        show(f"  {name}", np.mean(values))
    show("Dice from scribbles", mean := np.mean(list(scores.values())), ">= 0.87", mean >= 0.87)


@contextmanager
def without(ingredient: str) -> Iterator[None]:
    tuned, constraints = weights.PRESETS["tuned"], ShapePrior.constraints

    def unconstrained(*given: object) -> object:
        edges, distance = constraints(*given)
        edges.edge_bits[:] = 0
        return edges, distance

    geodesic = {
        name: 0 for name in weights.FITTED["unary"] if name.startswith(("contest", "marks", "reach", "consensus"))
    }
    with {
        "all": patch.dict({}),
        "no prior": patch.object(ShapePrior, "constraints", unconstrained),
        "no added parts": patch.object(object_segmenter, "adds_parts", lambda settings: False),
        "no DTGLMM-K": patch.dict(weights.PRESETS, tuned=tuned._replace(log_odds=0.0)),
        "no geodesic terms": patch.dict(weights.FITTED["unary"], geodesic),
        "no edges": patch.dict(weights.PRESETS, tuned=tuned._replace(outline=(0.0,) * 3)),
    }[ingredient]:
        yield


def ingredients(data: Path) -> None:
    """A stroke on up to four objects of each kind, and five on each of four livers, with one ingredient left out."""
    scores, jobs = defaultdict(list), []
    for kind in KINDS:
        jobs += [(kind, case, {1: case.gesture("stroke")}, None) for case in cases(data, kind, 4)]
    for case in cases(data, "liver", 4):
        jobs.append(("five strokes", case, *(read(case.beside(ending)) for ending in ("seeds", "background"))))
    for kind, case, seeds, background in jobs:
        segmenter, prompts = ObjectSegmenter(case.scan), as_seeds(seeds, background, case.scan.shape)
        for name in ("all", "no prior", "no added parts", "no DTGLMM-K", "no geodesic terms", "no edges"):
            with without(name):
                segmenter.located(prompts).models.clear()
                scores[name].append((kind, case.scores(segmenter.solve(prompts, kc.Settings()))[0]))
    table(scores)


if __name__ == "__main__":
    run(__doc__, gestures, corrections, refining, scribbles, ingredients)
