"""Fit the weights of the cells' confidence and of the choice of scale, and print them for the package's weights files.

    python training/cells/fit.py FOLDER

FOLDER is that of benchmarks/microscopy.py. The kinds that it lists as left out are never read.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scenes import scene
from scipy import ndimage
from scipy.optimize import minimize
from scipy.special import expit, softmax

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, regridded
from napari_kconvex.imageops.points import as_3d
from napari_kconvex.models.cells.calibration.calibrate import estimate
from napari_kconvex.models.cells.calibration.scale import FINEST, SIZE, Trial, octaves
from napari_kconvex.models.cells.model import CellModel
from napari_kconvex.models.cells.network import weights
from napari_kconvex.models.cells.network.instances import seeded_cells
from napari_kconvex.models.cells.outlines import outline_cells
from napari_kconvex.models.cells.sketches import CellTask
from napari_kconvex.progress import silent
from napari_kconvex.settings import Settings
from napari_kconvex.solver.priors.hedgehog import Hedgehog
from napari_kconvex.workflows.cell_inputs import cell_image
from napari_kconvex.workflows.inputs import as_scan

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import cells
import microscopy
from microscopy import Case, clicks_in, overlaps, patches

PIXEL, NO_CLICKS = (1.0, 1.0, 1.0), np.empty((0, 3), int)
RAY_KINDS = {"nuclei": "nuclei2d/*", "composited": "cervical/synth*", "smears": "cervical/real*"}


def generated() -> Iterator[Case]:
    """Yield scenes at one to three times their size, with noise at the new pixels; and noise alone."""
    rng = np.random.default_rng(0)
    for seed in range(10**7, 10**7 + 45):
        made, zoom = scene(seed), rng.choice([1, 1, 2, 3])
        image = ndimage.zoom(made.image, (1, zoom, zoom), order=1).transpose(1, 2, 0).squeeze()
        truth = patches(made.cells.labels.repeat(zoom, 0).repeat(zoom, 1))
        if truth and made.form.radius * zoom > 2.5:
            yield Case(
                "", image + rng.normal(0, 0.2 * rng.random() * image.std(), image.shape), truth, clicks_in(truth)
            )
    for image in (rng.poisson(0.5, (200, 200)), rng.poisson(20, (200, 200)), rng.normal(size=(200, 200))):
        yield Case("", image, [], NO_CLICKS[:, 1:])


def kinds(data: Path) -> dict[str, list[Case]]:
    found = {kind: microscopy.cases(data, kind) for kind in microscopy.DESIGNED}
    for kind, pattern in RAY_KINDS.items():
        group = cells.cases(data, pattern)
        found[kind] = [Case("", c.image, patches(c.truth), c.clicks) for c in group[:: max(len(group) // 8, 1)]]
    return found | {"generated": list(generated())}


def agreement(instances, case: Case) -> np.ndarray:
    """Return the IoU of each of the network's cells with each true cell, cut to the window."""
    grid = instances.maps.grid
    fine = Grid.native(grid.box, PIXEL)
    labels = np.zeros(case.shape, np.int32)
    labels[grid.box[1:]] = regridded(instances.owners[0], grid, fine, tuple(map(slice, fine.shape)))[0]
    window = np.zeros(case.shape, bool)
    window[grid.box[1:]] = True
    places = [box or np.s_[:1, :1] for box in ndimage.find_objects(labels, instances.count)] if instances.count else []
    found = [(box, labels[box] == i) for i, box in enumerate(places, 1)]
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(overlaps(found, [(box, mask & window[box]) for box, mask in case.truth], case.shape))


def best_step(case: Case) -> float:
    radii = np.array([np.sqrt(mask.sum() / np.pi) for _, mask in case.truth])
    widths = np.array([ndimage.distance_transform_edt(np.pad(mask, 1)).max() for _, mask in case.truth])
    return max(np.quantile(np.sqrt(radii * widths), 0.5, weights=radii, method="inverted_cdf") / SIZE, FINEST)


def logistic(rows: list[tuple[dict, np.ndarray, float]]) -> dict[str, float]:
    """Fit features to IoUs. Each entry of `rows` has the given weight in all."""
    rows = [row for row in rows if len(row[1])]
    names = list(rows[0][0])
    x = np.concatenate([np.stack([features[name] for name in names], axis=1) for features, _, _ in rows])
    y, w = np.concatenate([row[1] for row in rows]), np.concatenate([np.full(len(y), w / len(y)) for _, y, w in rows])

    def loss(beta):
        return w @ (np.logaddexp(0, x @ beta) - y * (x @ beta)) / w.sum() + 1e-5 * beta @ beta

    beta = minimize(loss, np.zeros(len(names))).x
    print(f"# correlation with the IoU: {np.corrcoef(expit(x @ beta), y)[0, 1]:.2f}")
    return dict(zip(names, beta.round(2).tolist(), strict=True))


def choice(rows: list[tuple[str, list[Trial], np.ndarray, float]], names: list[str]) -> np.ndarray:
    """Fit the scores under which a good scale is likeliest to be chosen."""
    tables = [(np.array([[t.features[n] for n in names] for t in trials]), good, w) for _, trials, good, w in rows]

    def loss(beta):
        return -sum(w * np.log(softmax(x @ beta) @ good + 0.01) for x, good, w in tables) + 0.002 * beta @ beta

    return minimize(loss, np.zeros(len(names))).x


def main(data: Path) -> None:
    by_network, by_rays, looks = [], [], []
    for kind, group in kinds(data).items():
        share = (3 if kind == "generated" else 0.5 if kind in ("composited", "smears") else 1) / len(group)
        for case in group:
            image, clicks = cell_image(as_scan(case.image)), as_3d(case.clicks)
            trials = image.trials(octaves((1, *case.shape), PIXEL), NO_CLICKS)
            step = best_step(case) if case.truth else 1
            for trial in trials:
                near = abs(np.log2(trial.view.step / max(step, 1))) <= 0.5
                iou = agreement(trial.cells, case).max(axis=1, initial=0)
                by_network.append((trial.cells.features, iou, share * (1 if near else 0.1)))
                if near and len(clicks):
                    maps = image.maps(trial.view, image.box, clicks)
                    seeded = seeded_cells(maps, list(maps.grid.containing(clicks)[:, None]))
                    by_network.append((seeded.features, np.diag(agreement(seeded, case)), share / 2))
            if case.truth:
                looks.append((kind, trials, clicks, step, share))
            if kind in RAY_KINDS or kind == "histology":
                calibration = estimate(image, clicks, Settings(polarity="bright" if kind == "nuclei" else "dark"))
                task = CellTask(Grid.native(image.box, PIXEL), [Hedgehog(click[None], 55) for click in clicks])
                sketches = CellModel(image, calibration).sketch(task, silent)
                found = [(cell.box[1:], cell.patch[0]) for cell in outline_cells(task, sketches, silent)[0]]
                by_rays.append((sketches.features, np.diag(overlaps(found, case.truth, case.shape)), share))
    print("RAY_CONFIDENCE =", logistic(by_rays))
    weights.CONFIDENCE.update(logistic(by_network))
    for _, trials, *_ in looks:
        for trial in trials:
            vars(trial.cells).pop("confidence", None)
    print("CONFIDENCE =", weights.CONFIDENCE)

    rows = []
    for kind, trials, clicks, step, share in looks:
        for some in (NO_CLICKS, clicks, clicks[::4]):
            seen = [Trial(t.view, t.cells, some[boxes.holds(t.cells.maps.grid.box, some)]) for t in trials]
            good = np.exp(-2 * np.log2(np.array([trial.refined(1).step for trial in seen]) / step) ** 2)
            rows.append((kind, seen, good, share * (0.5 if len(some) else 1)))
    names = list(rows[0][1][0].features)
    print("SCALE =", dict(zip(names, choice(rows, names).round(2).tolist(), strict=True)))
    for kind in dict.fromkeys(row[0] for row in rows):
        beta = choice([row for row in rows if row[0] != kind], names)
        own = [row for row in rows if row[0] == kind]
        picked = [good[np.argmax([[t.features[n] for n in names] @ beta for t in ts])] for _, ts, good, _ in own]
        print(f"# {kind}, left out: closeness {np.mean(picked[::3]):.2f}, clicked {np.mean(picked[1::3]):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
