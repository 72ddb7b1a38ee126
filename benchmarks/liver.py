"""Measure the accuracy and the speed of one object on the liver scans.

    python benchmarks/liver.py --data FOLDER [--only accuracy strokes exact speed textbook variety engines]

FOLDER holds `liver`, with NAME_image.nii.gz and its `_seeds`, `_background` and `_truth`. The rivals of `speed` and
`textbook` are in rivals.py.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from livers import load, names, other_strokes
from report import dice, run, seconds, show
from rivals import timed as rival

from napari_kconvex.solver.cut import grid, pymaxflow
from napari_kconvex.workflows.objects import warm_up


def summary(what: str, scores: list[float], mean: float | None = None, least: float = 0) -> None:
    target = "" if mean is None else f"{mean}" + f" ({least})" * bool(least)
    met = None if mean is None else np.mean(scores) >= mean and min(scores) >= least
    show(what, f"{np.mean(scores):.4f} ({min(scores):.3f})", target, met)


def accuracy(data: Path) -> None:
    print("Dice: default, k-regions, no background; least share of a part, and greatest")
    rows = {}
    for name in names(data) + names(data, "MR"):
        liver = load(data, name)
        results = liver.segment(), liver.segment(model="k-regions"), liver._replace(background=None).segment()
        assert results[0].check(), name
        volume = np.count_nonzero(results[0].union)
        rows[name] = [dice(result.union, liver.truth) for result in results]
        least = min(np.count_nonzero(share) for share in results[0].shares.values()) / volume
        most = max(np.count_nonzero(part.patch) for part in results[0].parts) / volume
        show(f"  {name}", " ".join(f"{score:.3f}" for score in rows[name]), f"{least:.0%} to {most:.0%}")
    default, regions, unaided = zip(*(rows[name] for name in names(data)), strict=True)
    summary("CT, mean (least)", default, 0.955, 0.93)
    summary("CT, k-regions", regions)
    summary("CT, no background", unaided, 0.92)
    summary("MR", [rows[name][0] for name in names(data, "MR")], 0.9)


def strokes(data: Path) -> None:
    print("Dice on CT with strokes that the defaults were not chosen on: mean (least)")
    rng, rows = np.random.default_rng(0), []
    for name in names(data):
        liver = load(data, name)
        five, two = (other_strokes(liver, count, rng) for count in (5, 2))
        marks = (five, liver.background), (five, None), (five, [[len(liver.image) // 2, 2, 2]]), (two, None)
        rows.append([dice(liver._replace(seeds=s, background=b).segment().union, liver.truth) for s, b in marks])
    kinds = "five, with the loops", "five, no background", "five, one background click in the air", "two, no background"
    for kind, scores in zip(kinds, zip(*rows, strict=True), strict=True):
        summary(f"  {kind}", scores)


def exact(data: Path) -> None:
    livers = (load(data, name) for name in names(data) if name.startswith("btcv"))
    scores = [dice(liver.segment().union, liver.segment(exact=True).union) for liver in livers]
    summary("Default against exact on btcv, mean (least)", scores, 0.99, 0.99)


class Timing(NamedTuple):
    """Seconds from arrays to mask, and peak GB. The `first` solve also pays for all the memory that it touches."""

    first: float
    second: float
    peak: float


def _alone(data: Path, name: str, slices: int, settings: dict) -> Timing:
    liver = load(data, name)
    if slices:
        margin = ((slices - len(liver.image)) // 2, (slices - len(liver.image) + 1) // 2), (0, 0), (0, 0)
        image, seeds, background = np.pad(liver.image, margin, "edge"), *(np.pad(a, margin) for a in liver[1:3])
        liver = liver._replace(image=image, seeds=seeds, background=background)
    warm_up()
    first, second = (seconds(lambda: liver.segment(**settings).union, repeats=1) for _ in range(2))
    return Timing(first, second, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def alone(data: Path, name: str, slices: int = 0, **settings: object) -> Timing:
    """Time two solves, which share nothing, in a process of their own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_alone, data, name, slices, settings).result()


def speed(data: Path) -> None:
    ours = {}
    for name in names(data):
        ours[name], theirs = alone(data, name), rival(data, "watershed", name)
        target = 12 if name.startswith("btcv") else 25
        for which, took in (("first", ours[name].first), ("second", ours[name].second)):
            what, figure = f"{name}, {which} solve, {took:.2f} s", f"{theirs / took:.1f} times"
            show(what, figure, f"{target} times", theirs >= target * took, f"watershed {theirs:.1f} s")
    for name in ("btcv0002", "chaosct03", "ircad17"):
        show(f"{name}, peak GB", ours[name].peak, "under 1", ours[name].peak < 1)
    for name, target in (("btcv0002", 1), ("ircad17", 3)):
        ratio = rival(data, "graphcut", name) / ours[name].first
        show(f"{name} against graphcut", f"{ratio:.1f} times", f"{target} times", ratio >= target)
    took, _, peak = alone(data, "ircad17", slices=1000)
    ratio = took / ours["ircad17"].first
    show("ircad17 in 1,000 slices", f"{ratio:.2f} times, {peak:.2f} GB", "2 times, 3 GB", ratio < 2 and peak < 3)


def textbook(data: Path) -> None:
    theirs = rival(data, "textbook", "btcv0002")
    for is_exact, target in ((False, 200), (True, 20)):
        took = alone(data, "btcv0002", exact=is_exact).first
        what, met = f"btcv0002, exact={is_exact}, {took:.2f} s", theirs >= target * took
        show(what, f"{theirs / took:.0f} times", f"{target} times", met, f"textbook {theirs:.1f} s")


def variety(data: Path) -> None:
    liver, rng = load(data, "btcv0005"), np.random.default_rng(1)
    thick = liver._replace(
        image=liver.image[:75].reshape(25, 3, 256, 256).mean(axis=1),
        truth=liver.truth[1:75:3],
        background=liver.background[1:75:3],
        spacing=(3 * liver.spacing[0], *liver.spacing[1:]),
    )
    cases = {
        "as given": (liver, {}),
        **{f"{n} parts": (liver._replace(seeds=other_strokes(liver, n, rng)), {}) for n in (1, 10, 20)},
        **{f"theta {theta}": (liver, {"theta": theta}) for theta in (5, 20, 90)},
        "smoothness 10": (liver, {"smoothness": 10}),
        "paper's energy": (liver, {"energy": "paper"}),
        "noise of 40 HU": (liver._replace(image=liver.image + rng.normal(0, 40, liver.image.shape)), {}),
        "9 mm slices": (thick._replace(seeds=other_strokes(thick, 5, rng)), {}),
        "all 16 bits": (liver._replace(image=(liver.image + 125).astype(np.uint16) * 163), {}),
    }
    warm_up()
    for what, (case, settings) in cases.items():
        took = seconds(lambda case=case, settings=settings: case.segment(**settings), repeats=1)
        show(f"btcv0005, {what}", f"{took:.2f} s, Dice {dice(case.segment(**settings).union, case.truth):.3f}")


def engines(data: Path) -> None:
    liver = load(data, "chaosct03")
    z = int(np.argmax(liver.background.sum(axis=(1, 2))))
    clicks = np.argwhere(liver.truth[z])
    flat = liver._replace(
        image=liver.image[z], seeds=clicks[[len(clicks) // 3]], background=liver.background[z], spacing=None
    )
    jobs = {
        "3D": lambda: load(data, "btcv0002").segment(),
        "3D, paper's energy": lambda: load(data, "btcv0002").segment(energy="paper"),
        "2D": lambda: [flat.segment(exact=is_exact) for is_exact in (False, True)],
    }
    every = []
    for what, job in jobs.items():
        with mock.patch.object(grid, "solve", wraps=grid.solve) as watched:
            job()
        moves = [call.args for call in watched.call_args_list if len(call.args[0].unary) >= 1000]
        ratios = [seconds(lambda m=m: pymaxflow.solve(*m), 2) / seconds(lambda m=m: grid.solve(*m), 2) for m in moves]
        show(f"  {len(moves)} moves, {what}", f"{np.exp(np.log(ratios).mean()):.1f} ({min(ratios):.1f}) times")
        every += ratios
    mean = np.exp(np.log(every).mean())
    show(
        "grid against pymaxflow, geometric mean (least)",
        f"{mean:.1f} ({min(every):.1f}) times",
        "3 (1)",
        mean >= 3 and min(every) >= 1,
    )


if __name__ == "__main__":
    run(__doc__, accuracy, strokes, exact, speed, textbook, variety, engines)
