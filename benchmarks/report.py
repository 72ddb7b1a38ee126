"""What all benchmarks share: their command line, their clock, their score and their output."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def show(what: str, figure: object, target: str = "", met: bool | None = None, baseline: str = "") -> None:
    """Print one figure beside its target and its baseline."""
    text = f"{figure:.3f}" if isinstance(figure, float) else str(figure)
    verdict = "" if met is None else "met" if met else "NOT MET"
    print(f"{what:52} {text:22} {target:16} {verdict:8} {baseline}".rstrip(), flush=True)


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Return the Dice coefficient of two masks."""
    return 2 * np.count_nonzero(a & b) / max(np.count_nonzero(a) + np.count_nonzero(b), 1)


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the least wall time that `job` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run(about: str, *sections: Callable[[Path], None]) -> None:
    """Run the sections that the command line names, or all, on the data folder that it names."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    args = parser.parse_args()
    for name in args.only:
        by_name[name](args.data)
