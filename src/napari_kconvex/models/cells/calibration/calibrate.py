"""Weighing the hypotheses about an image as a whole: the scale of its cells, and the model that explains them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.threads import side_by_side
from napari_kconvex.models.cells.calibration.scale import FINEST, GLANCE, SIZE, WINDOW, Trial, octaves
from napari_kconvex.models.cells.detection.detect import detect
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.network.inputs import View
from napari_kconvex.models.cells.normalise import RayCalibration
from napari_kconvex.models.cells.polygons.initialise import fit_from_seeds
from napari_kconvex.models.cells.polygons.sketches import PolygonSketches
from napari_kconvex.progress import silent
from napari_kconvex.settings import Settings

AGREEMENT = 0.74
"""The ray model holds if its foreground agrees this well with the network's, beyond chance (Cohen's kappa)."""
RAY_FOREGROUND = 0.4
"""The normalised intensity above which the ray model sees a cell."""
RAY_SIZES = {False: (0.65, 1.5), True: (0.45, 1.5)}
"""Its radius must lie between these multiples of the network's; for nucleated cells, which overlap, the second."""
RAY_DIAMETER = 0.87
"""The ray model's typical cell is this much smaller than the network's, in which large cells count for more."""
RIVAL = 0.06
"""Nucleated cells show at two scales, so they may agree with any whose fit is within this of the best scale's."""
SURE = 0.7
"""The fit from which a scale other than the best counts, and one slice speaks for a volume."""
UNSURE, SURE_RAYS, CLEAN = 0.6, 0.77, 0.15
"""Below the first fit, or with few cells, the ray model stands alone at the second confidence and this noise."""
OPPOSED = 0.3
"""The share of the network's cells that may have another polarity than the user gave."""
ELONGATED = 2.3
"""Cells that are typically this much longer than wide are beyond the ray model."""
SOME, CROWD = 2, 3
"""Numbers of sure cells: the first vouches for doubtful ones; what holds the second is a field of view, and no cell."""
SMALLER = 0.4
"""Cells of less than this share of the typical diameter may be another kind."""
TAUGHT_SCALE, TAUGHT_SIZES = 1.0, 1.35
"""A classifier's own scale is favoured by this much, and kept while cells are within this factor of the taught size."""


@dataclass(frozen=True)
class Calibration:
    """All that is estimated from an image as a whole. Given it, every decision about a cell is local.

    Attributes
    ----------
    diameter, length
        Of a typical cell, in the image's units: that of the disc of its area, and its long axis.
    polarity
        Whether cells are mostly brighter or darker than what is round them.
    fit
        From 0 to 1: the mean confidence of the network in what it took for cells.
    view
        How the network is shown the image.
    rays
        The ray model's calibration, if cells are compact bodies that add up where they overlap. Otherwise None, and
        the network is the appearance.
    convincing
        Whether the network was fairly sure of some cells. If not, it takes more for a cell to be found.
    surrounded
        Whether the field of view lies in a dark surround.
    mixed
        Whether the image holds both bright and dark things, of which the user asked for those of `polarity`.
    stain
        The calibration of the nuclear channel, if there is one.
    """

    diameter: float
    length: float
    polarity: Literal["bright", "dark"]
    fit: float
    view: View
    rays: RayCalibration | None = None
    convincing: bool = True
    surrounded: bool = False
    mixed: bool = False
    stain: "Calibration | None" = None

    @property
    def nucleated(self) -> bool:
        return self.rays is not None and self.rays.nucleated

    @property
    def appearance(self) -> Literal["solid", "nucleated", "network"]:
        return "network" if self.rays is None else "nucleated" if self.nucleated else "solid"


def estimate(image: CellImage, clicks: np.ndarray, settings: Settings) -> Calibration:
    """Return the calibration of an image. `clicks` is (n, 3), and may be empty."""
    taught = image.classifier
    inner = image.without_surround() if taught is None else image
    by_network = taught is not None or image.is_probability or settings.appearance == "network"
    if not by_network and inner is image and (plain := _at_a_glance(image, clicks, settings)):
        return plain
    trials = _trials(inner, clicks, settings)
    crowded = any(trial.sure_cells > CROWD for trial in trials)
    if surrounded := inner is not image and crowded and not inner.is_outside(clicks).any():
        image = inner
    elif inner is not image:
        trials = _trials(image, clicks, settings)
    best = max(trials, key=lambda trial: trial.score + TAUGHT_SCALE * (taught is not None and trial is trials[0]))
    diameter = settings.diameter or 2 * best.radius * best.view.step
    length = max(2 * best.typical(best.cells.half_length) * best.view.step, diameter)
    view = _view(image, best, searched=len(trials) > 1)
    bright = image.bright_share(best)
    convincing = best.fit >= UNSURE or best.sure_cells >= SOME
    found = Calibration(
        diameter,
        length,
        "bright" if bright >= 0.5 else "dark",
        best.fit,
        view,
        None,
        convincing,
        surrounded,
    )
    if settings.polarity != "auto" and taught is None and OPPOSED < bright < 1 - OPPOSED:
        found = replace(found, polarity=settings.polarity, mixed=True)
    if by_network:
        return found
    own = _by_rays(image, clicks, settings, found, best, trials)
    return found if own is None else _with_rays(image, own, found)


def _with_rays(image: CellImage, own: RayCalibration, found: Calibration) -> Calibration:
    """The view then follows from the ray model's diameter, which does not change when the image is flipped."""
    step = max(_step_for(own.diameter / RAY_DIAMETER), FINEST * Grid.native(image.plane(), image.pixel).finest)
    view = replace(found.view, step=step)
    return replace(found, diameter=own.diameter, length=own.diameter, polarity=own.polarity, view=view, rays=own)


def _at_a_glance(image: CellImage, clicks: np.ndarray, settings: Settings) -> Calibration | None:
    """Return the calibration of solid cells, if the network bears the ray model out even in small windows."""
    if (settings.polarity, settings.appearance, settings.energy) != ("auto", "auto", "tuned"):
        return None
    own, trials = side_by_side(lambda: image.rays(settings), lambda: _trials(image, clicks, settings, GLANCE))
    best = max(trials, key=lambda trial: trial.score)
    if own.nucleated or best.fit < SURE or best.sure_cells < SOME or _is_beyond_network(image, best):
        return None
    # A small window shows few cells of a fine scale, so smaller cells, however few, call for a longer look.
    smaller = any(trial.sure_cells_below(SMALLER * own.diameter) >= SOME for trial in trials)
    if smaller or not (_is_compact(best) and _agree(image, own, best)):
        return None
    return _with_rays(image, own, Calibration(own.diameter, own.diameter, own.polarity, best.fit, best.view))


def _step_for(diameter: float) -> float:
    """Return the step at which the network sees round cells of this diameter best."""
    return diameter * 0.45 / SIZE


def _view(image: CellImage, best: Trial, *, searched: bool) -> View:
    """Return the view in which cells have the size that the network sees best, or was taught."""
    pixel, taught = Grid.native(image.plane(), image.pixel).finest, image.classifier
    if taught is None:
        return best.refined(pixel)
    if not searched or not best.cells.count:
        return best.view
    ratio = 2 * best.radius * best.view.step / taught.diameter
    step = taught.step * (1 if 1 / TAUGHT_SIZES < ratio < TAUGHT_SIZES else ratio)
    return replace(best.view, step=max(step, FINEST * pixel))


def _by_rays(
    image: CellImage, clicks: np.ndarray, settings: Settings, found: Calibration, best: Trial, trials: list[Trial]
) -> RayCalibration | None:
    """Return the ray model's calibration, if the user's settings call for that model or the image bears it out."""
    asked = settings.appearance != "auto" or settings.energy == "paper"
    if asked or _is_beyond_network(image, best):
        return image.rays(settings, clicks)
    compact = _is_compact(best)
    unsure = best.fit < UNSURE or best.sure_cells < SOME
    # A polarity that the network's cells lack may ask for other things than it found.
    opposed = found.mixed or settings.polarity not in ("auto", found.polarity)
    unsure |= opposed
    if not compact and not unsure:
        return None
    own = image.rays(settings, clicks if unsure else None)
    if own.nucleated and not unsure:
        # Only clicks tell how many cells share a clump. Solid cells show their size without them.
        own = image.rays(settings, clicks)
    rivals = [
        trial for trial in trials if trial is best or (own.nucleated and trial.fit >= max(best.fit - RIVAL, SURE))
    ]
    if (compact and any(_agree(image, own, trial) for trial in rivals)) or (unsure and _is_sure(image, own)):
        return own
    if not compact or not best.cells.count or opposed:
        return None
    # The ray model's own estimate of size and polarity is easily misled; it may still hold with the network's.
    diameter = settings.diameter or found.diameter * RAY_DIAMETER
    own = image.rays(settings.replace(polarity=found.polarity, diameter=diameter), clicks)
    return own if _agree(image, own, best) else None


def _trials(image: CellImage, clicks: np.ndarray, settings: Settings, window: int = WINDOW) -> list[Trial]:
    plane, taught = Grid.native(image.plane(), image.pixel), image.classifier
    least = FINEST * plane.finest
    if settings.diameter is not None:
        steps = [settings.diameter * (taught.step / taught.diameter) if taught else _step_for(settings.diameter)]
    elif taught is None:
        steps = octaves(plane.shape, plane.pixel)
    elif image.is_measured:
        steps = [taught.step]
    else:
        largest = octaves(plane.shape, plane.pixel)[-1]
        steps = [
            taught.step,
            *(s for s in taught.step * 2.0 ** np.array([-3, -2, -1, 1, 2, 3]) if least <= s <= largest),
        ]
    return image.trials([max(float(step), least) for step in steps], clicks, window)


def _is_compact(trial: Trial) -> bool:
    return trial.typical(trial.cells.half_length / trial.cells.half_width) <= ELONGATED


def _is_beyond_network(image: CellImage, best: Trial) -> bool:
    """Whether the network sees too little to overrule the ray model: a tiny image, or a dubious slice of a volume."""
    depth, *plane = boxes.extent(image.box)
    return min(plane) < 32 or (depth > 1 and (best.fit < SURE or min(plane) < 64))


def _is_sure(image: CellImage, own: RayCalibration) -> bool:
    """Whether the ray model is sure of the cells that it finds round the brightest place."""
    if own.noise > CLEAN:
        return False
    grid, whole = image.normalised(own)
    values = whole.values[..., 0]
    window = whole.around(whole.positions(np.array([np.unravel_index(values.argmax(), values.shape)])), 8)
    if not len(points := detect(window, silent)):
        return False
    polygons = fit_from_seeds(whole, list(points[:, None]), (), None, silent)
    return bool(PolygonSketches(whole, grid, polygons).confidence.mean() > SURE_RAYS)


def _agree(image: CellImage, own: RayCalibration, trial: Trial) -> bool:
    """Whether the ray model, so calibrated, sees what the network found."""
    cells = trial.cells
    least, most = RAY_SIZES[own.nucleated]
    if not least < own.diameter / (2 * trial.radius * trial.view.step) < most:
        return False
    grid, normalised = image.normalised(own)
    seen, found = resample(normalised.values[..., 0], grid, cells.maps.grid) > RAY_FOREGROUND, cells.owners[0] > 0
    chance = seen.mean() * (1 - found.mean()) + found.mean() * (1 - seen.mean())
    return bool((seen != found).mean() < (1 - AGREEMENT) * chance)
