"""Fit the few weights that follow the network, and write them to the package's fitted.json.

    python training/objects/fit.py --data FOLDER [--only hypothesis unary cut confidence]

FOLDER is that of benchmarks/objects.py. The gestures are not the benchmark's, and its held-out kinds are not read. Each
group's score is printed twice: with the weights of all kinds, and with each kind left out of its own weights.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from scipy.stats import spearmanr

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

from object_suite import GESTURES, KINDS, Case, cases, mean_of_kinds, read
from report import run

import napari_kconvex as kc
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.points import as_3d
from napari_kconvex.models.objects import weights
from napari_kconvex.models.objects.confidence import confidence_terms
from napari_kconvex.models.objects.cues import SURE, share_on
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.search import Search
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import outline_3d
from napari_kconvex.workflows.inputs import as_seeds
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

MOST, SEED, SAMPLES = 8, 1, 4000
"""The objects of each kind that are used, the seed of their gestures, and the voxels sampled from each."""
MANY_STROKES, SCRIBBLES = "liver from five strokes", "heart from scribbles"
SAME_IMAGES = {MANY_STROKES: "liver", SCRIBBLES: "left_ventricle"}
KIND_WEIGHTS = {MANY_STROKES: 16.0}
"""These results are near the best that can be had, so without more weight their small errors would not count."""
CUT_VALUES = {"outline": (0.2, 0.4, 0.8), "appearance": (0.4, 0.8, 1.3)}
TIE = 0.0003
"""Of values that score within this of each other, the larger is taken: it gives smoother, more exact outlines."""

Objective = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]
"""Takes the weights and each case's share, and returns what is to be least and its gradient."""


def fitted(group: str, names: list[str], kinds: list[str], objective: Objective, score: Callable) -> np.ndarray:
    """Fit and save a group. Return each case's `score` of the weights that its kind was left out of."""
    labels = np.array(kinds)
    shares = np.array([KIND_WEIGHTS.get(kind, 1) / kinds.count(kind) for kind in kinds]) / len(set(kinds))

    def best(own: np.ndarray, start: np.ndarray) -> np.ndarray:
        return minimize(objective, start, (own,), "L-BFGS-B", True, options={"maxiter": 60, "ftol": 1e-6}).x

    overall, left_out = best(shares, np.zeros(len(names))), np.zeros(len(kinds))
    for kind in set(kinds):
        twins = np.array([SAME_IMAGES.get(own, own) == SAME_IMAGES.get(kind, kind) for own in kinds])
        left_out[labels == kind] = score(best(shares * ~twins, overall))[labels == kind]
    weights.FITTED[group] = dict(zip(names, overall.round(3).tolist(), strict=True))
    save()
    both = (mean_of_kinds(kinds, own) for own in (score(overall), left_out))
    print(group, weights.FITTED[group], "all kinds {:.3f}, left out {:.3f}".format(*both), sep="\n  ", flush=True)
    return left_out


def save() -> None:
    weights.FITTED_FILE.write_text(json.dumps(weights.FITTED, indent=2) + "\n")


def all_cases(data: Path) -> Iterator[Case]:
    return (case for kind in KINDS for case in cases(data, kind, MOST))


def hypothesis(data: Path) -> None:
    """Score windows so that the Dice after following the best is highest."""
    kinds, rows, outcomes = [], [], []
    for case in all_cases(data):
        sampler, stroke = ObjectSegmenter(case.scan).sampler, as_3d(case.gesture("stroke", SEED))
        short = stroke[np.argsort(np.square(stroke - stroke.mean(axis=0)).sum(axis=1))[: len(stroke) // 4 + 1]]
        for points in (as_3d(case.gesture("click", SEED)), stroke, *[short] * (case.number % 2)):
            search = Search(sampler, Marks(points))
            tried, dice = search.hypotheses(), []
            for grid, odds in map(search.followed, tried):
                shared = share_on(patches.as_3d(case.truth), grid, sampler.shape)[odds > 0].sum()
                dice.append(2 * shared / ((odds > 0).sum() + case.truth[1].sum() / grid.stride.prod()))
            kinds.append(case.kind), rows.append(search.support(tried)), outcomes.append(dice)
    names, most = list(rows[0][0]), max(map(len, rows))
    terms = np.array([[list(own[min(n, len(own) - 1)].values()) for n in range(most)] for own in rows])
    dices = np.array([np.pad(own, (0, most - len(own))) for own in outcomes])
    absent = np.where(np.arange(most) < np.array(list(map(len, rows)))[:, None], 0, -np.inf)

    def objective(w: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(terms @ w + absent, axis=1)
        expected = (chances * dices).sum(axis=1)
        slope = np.einsum("c,ch,cht->t", shares, chances * (dices - expected[:, None]), terms)
        return 1.5e-4 * w @ w - shares @ expected, 3e-4 * w - slope

    fitted("hypothesis", names, kinds, objective, lambda w: dices[range(len(dices)), (terms @ w + absent).argmax(1)])
    print(f"  the best of each: {mean_of_kinds(kinds, dices.max(axis=1)):.3f}")


def three_strokes(case: Case) -> dict[int, np.ndarray]:
    """Return a stroke in each third of an object's slices."""
    (box, mask), strokes = case.truth, {}
    for part, rows in enumerate(np.array_split(np.arange(len(mask)), min(3, len(mask))), 1):
        third = mask & np.isin(np.arange(len(mask)), rows)[:, None, None]
        if third.any():
            strokes[part] = case._replace(truth=(box, third)).gesture("stroke", SEED + part)
    return strokes


@cache
def prompted(data: Path) -> list[tuple[str, Case, ObjectSegmenter, Prompts]]:
    """Return cases with two gestures, some with three strokes, livers with theirs, and hearts with scribbles."""
    found = []
    for number, case in enumerate(all_cases(data)):
        none = Prompts.none(len(case.scan.shape))
        for name in GESTURES[number % 2 :: 2]:
            points = case.gesture(name, SEED)
            prompts = replace(none, around=points) if name in ("box", "lasso") else replace(none, strokes={1: points})
            found.append((case.kind, case, ObjectSegmenter(case.scan), prompts))
        if len(case.scan.shape) == 3 and case.number % 2 == 0:
            found.append((case.kind, case, ObjectSegmenter(case.scan), replace(none, strokes=three_strokes(case))))
    for case in cases(data, "liver", MOST):
        prompts = as_seeds(*(read(case.beside(ending)) for ending in ("seeds", "background")), case.scan.shape)
        for own in (prompts, replace(prompts, background=prompts.background[:0])):
            found.append((MANY_STROKES, case, ObjectSegmenter(case.scan), own))
    for case in cases(data, "left_ventricle", MOST // 2):
        drawn, truth = (np.asarray(read(case.beside(ending)).data) for ending in ("scribbles", "truth"))
        for value in (1, 2, 3):
            prompts = as_seeds(drawn == value, (drawn > 0) & (drawn != value), drawn.shape)
            own = case._replace(truth=patches.of_mask(truth == value))
            found.append((SCRIBBLES, own, ObjectSegmenter(case.scan), prompts))
    return found


def unary(data: Path) -> None:
    """Weigh the terms so that the voxels with a positive sum have the highest Dice."""
    rng, kinds, rows, truths, sizes = np.random.default_rng(0), [], [], [], []
    for kind, case, segmenter, prompts in prompted(data):
        model = segmenter.model(prompts, kc.Settings())
        odds = model.appearance.log_odds(model.means, model.grid, 0, model.weights.unseen)
        terms = model.terms | {"network": model.terms["network"] + model.weights.log_odds * odds}
        band = np.flatnonzero(model.terms["network"] > 0.5 - SURE)
        some = rng.choice(band, SAMPLES)
        rows.append(np.stack([np.broadcast_to(term, odds.shape).flat[some] for term in terms.values()], axis=1))
        truths.append(share_on(patches.as_3d(case.truth), model.grid, model.sampler.shape).ravel()[some] > 0.5)
        kinds.append(kind), sizes.append(case.truth[1].sum() / model.grid.stride.prod() * SAMPLES / len(band))
    stacked, truth, size = np.array(rows, np.float32), np.array(truths, np.float32), np.array(sizes, np.float32)
    network, others = stacked[..., 0].copy(), stacked[..., 1:].copy()
    penalty = 2e-4 * np.square(others).mean(axis=(0, 1))

    def objective(w: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
        likely = 0.5 + 0.5 * np.tanh(network + others @ w.astype(np.float32))
        total = likely.sum(axis=1) + size
        dice = 2 * (likely * truth).sum(axis=1) / total
        slope = (2 * truth - dice[:, None]) * (shares / total)[:, None].astype(np.float32) * 2 * likely * (1 - likely)
        return penalty * w @ w - shares @ dice, 2 * penalty * w - slope.ravel() @ others.reshape(-1, len(w))

    def score(w: np.ndarray) -> np.ndarray:
        likely = network + others @ w > 0
        return 2 * (likely * truth).sum(axis=1) / (likely.sum(axis=1) + size)

    fitted("unary", list(terms)[1:], kinds, objective, score)


def cut(data: Path) -> None:
    """Choose, each in turn from a few values, the weights that act on pixels and so show only in whole solves."""
    jobs = [job for number, job in enumerate(prompted(data)) if number % 3 == 0 or job[0] == MANY_STROKES]
    kinds = [kind for kind, *_ in jobs]
    shares = np.array([KIND_WEIGHTS.get(kind, 1) / kinds.count(kind) for kind in kinds])

    def use(outline: float, appearance: float) -> None:
        weights.PRESETS["tuned"] = weights.PRESETS["tuned"]._replace(outline=(outline,) * 3, log_odds=appearance)

    @cache
    def score(outline: float, appearance: float) -> float:
        use(outline, appearance)
        for _, _, segmenter, prompts in jobs:
            segmenter.located(prompts).models.clear()
        dices = [case.scores(segmenter.solve(prompts, kc.Settings()))[0] for _, case, segmenter, prompts in jobs]
        print(f"  outline {outline}, appearance {appearance}: {np.average(dices, weights=shares):.4f}", flush=True)
        return np.average(dices, weights=shares)

    chosen = weights.FITTED["cut"]
    for name, values in CUT_VALUES.items():
        scores = {value: score(**{**chosen, name: value}) for value in values}
        chosen[name] = max(value for value in values if scores[value] > max(scores.values()) - TIE)
    use(**chosen)
    save()


def confidence(data: Path) -> None:
    """Predict each result's Dice by logistic regression."""
    kinds, rows, dices = [], [], []
    for kind, case, segmenter, prompts in prompted(data):
        if kind in KINDS:
            located = segmenter.located(prompts)
            located.models.clear()
            result = segmenter.solve(prompts, kc.Settings())
            rows.append(
                confidence_terms(located.found, segmenter.model(prompts, kc.Settings()), outline_3d(result.parts))
            )
            kinds.append(kind), dices.append(case.scores(result)[0])
    terms, dice = np.array([list(row.values()) for row in rows]), np.array(dices)

    def objective(w: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
        odds = terms @ w
        loss = shares @ (np.logaddexp(0, odds) - dice * odds)
        return loss + 5e-4 * w @ w, shares * (expit(odds) - dice) @ terms + 1e-3 * w

    left_out = fitted("confidence", list(rows[0]), kinds, objective, lambda w: expit(terms @ w))
    print(f"  Dice {mean_of_kinds(kinds, dice):.3f}; Spearman, left out: {spearmanr(left_out, dice).statistic:.3f}")


if __name__ == "__main__":
    run(__doc__, hypothesis, unary, cut, confidence)
