"""Drop one term of an energy at a time, and print by how much each score changes.

    [EVERY=1] python benchmarks/ablation.py --data FOLDER [--only rays outlines detection]

FOLDER is that of cells.py. By default every third case of each set is used, which is too few to
judge small changes of F1.
A term earns its place if some column falls by more than 0.002 without it.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import cells
import numpy as np
from generated import ellipsoids
from report import run

from napari_kconvex.models.cells import weights as cell_weights
from napari_kconvex.models.cells.detection import detect

EVERY = int(os.environ.get("EVERY", 3))
Scores = dict[str, Callable[[], float]]


def table(title: str, scores: Scores, terms: Iterable[str], without: Callable[[str], AbstractContextManager]) -> None:
    """Print the scores with all terms, and their changes `without` each."""
    print(f"{title:18}", *(f"{name:>13}" for name in scores))
    base = np.array([score() for score in scores.values()])
    print(f"{'all terms':18}", *(f"{value:13.4f}" for value in base), flush=True)
    for term in terms:
        with without(term):
            changes = np.array([score() for score in scores.values()]) - base
        idle = "  idle" * bool(changes.min() >= -0.002)
        print(f"{term:18}", *(f"{change:+13.4f}" for change in changes), idle, flush=True)


def zeroed(records: dict, term: str, keys: Iterable[object] = ("tuned",)) -> AbstractContextManager:
    """Return a context in which `term` is 0 in the records under `keys`."""
    old = {key: getattr(records[key], term) for key in keys}
    # Zeros keep their type, so that no kernel is compiled again.
    new = {
        key: {"stretches": (1,), "outline": (0,) * 3}[term] if type(x) is tuple else type(x)() for key, x in old.items()
    }
    return _replaced(records, {key: records[key]._replace(**{term: zero}) for key, zero in new.items()})


@contextmanager
def _replaced(records: dict, new: dict) -> Iterator[None]:
    old = {key: records[key] for key in new}
    records.update(new)
    try:
        yield
    finally:
        records.update(old)


def clicked_scores(data: Path) -> Scores:
    sets = {name.replace("cervical, ", ""): cells.cases(data, pattern) for name, pattern in cells.SETS.items()}
    sets = {name: group if name == "real" else group[::EVERY] for name, group in sets.items()}
    sets["ellipses"] = [cells.Case(*ellipsoids(noise=0.1 * n, rng=n), (1.0, 1.0)) for n in (1, 2, 3, 4)]

    def mean_dice(group: list[cells.Case]) -> float:
        return np.concatenate([cells.dice_of(cells.solved(case, case.clicks).mask, case) for case in group]).mean()

    return {name: partial(mean_dice, group) for name, group in sets.items()}


def detected_scores(data: Path) -> Scores:
    def f1(name: str) -> float:
        group = cells.cases(data, cells.SETS[name])[::EVERY]
        return cells.f1([cells.instance_counts(cells.solved(case), case.truth) for case in group])

    smears = [cells.smear(path) for path in sorted(data.glob("blood/*_image.jpg"))[::EVERY]]
    scores = {name: partial(f1, name) for name in ("nuclei2d", "nuclei3d")}
    return scores | {"blood": lambda: cells.f1([cells.smear_counts(*smear) for smear in smears])}


def rays(data: Path) -> None:
    terms = (
        "edge texture oblique shared_edge off_image early_end foreground background inner_edges overlap residual "
        "other_seed other_depth size ellipse ball smoothness rounding anchoring neighbour_blur"
    )
    without = partial(zeroed, vars(cell_weights), keys=("SOLID", "SOLID_3D", "NUCLEATED"))
    table("Rays, Dice", clicked_scores(data), terms.split(), without)


def outlines(data: Path) -> None:
    terms = "union polygon outline outline_per_pixel edge elliptical"
    table("Outlines, Dice", clicked_scores(data), terms.split(), partial(zeroed, cell_weights.PRESETS))


def detection(data: Path) -> None:
    terms = cell_weights.DetectionWeights._fields
    table("Detection, F1", detected_scores(data), terms, partial(zeroed, vars(detect), keys=("DETECTION",)))


if __name__ == "__main__":
    run(__doc__, rays, outlines, detection)
