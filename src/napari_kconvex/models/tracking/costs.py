"""How unlikely it is that two pieces of track are one cell, by its motion and by its looks.

A cell's velocity is an autoregressive process and its measured centre is noisy, so that its positions are jointly
Gaussian. Speed, persistence and noise are not known, and differ between cells. The likelihood is therefore a mixture
over a bank of such models: a cell that has moved straight is expected to go on, and one that has jiggled to stay.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from napari_kconvex.models.tracking import weights
from napari_kconvex.models.tracking.spots import NONE, Spots, trail

_BANK = np.array(list(product(weights.SPEEDS, weights.PERSISTENCES, weights.JITTERS)))
_BATCH = 2048


@dataclass(frozen=True, eq=False)
class Costs:
    """The costs of links between the spots of one movie.

    Attributes
    ----------
    change
        The deviation of each of a cell's looks from frame to frame.
    log_prior
        The logarithm of each motion model's share of the cells.
    """

    spots: Spots
    change: np.ndarray
    log_prior: np.ndarray

    @classmethod
    def of(cls, spots: Spots) -> "Costs":
        """Return the costs before any link is known. Nearest neighbours show how much looks change."""
        near = spots.nearest(spots.time + 1, spots.centre, 1, weights.REACH)[:, 0]
        changes = np.abs(spots.looks[near] - spots.looks)[near != NONE]
        change = 1.5 * np.median(changes, axis=0) if len(changes) else np.zeros(2)
        return cls(spots, np.maximum(change, weights.LEAST_CHANGE), np.full(len(_BANK), -np.log(len(_BANK))))

    def fitted(self, before: np.ndarray) -> "Costs":
        """Return the costs with the shares of the motion models that suit the links `before` each spot."""
        tails = trail(np.arange(0, len(before), 1 + len(before) // _BATCH), before, weights.WINDOW)
        tails = tails[tails[:, -1] != NONE]
        if not len(tails):
            return self
        likelihoods = _log_likelihoods(self.spots.centre[tails], tuple(range(weights.WINDOW))) + self.log_prior
        shares = np.exp(likelihoods - np.logaddexp.reduce(likelihoods, axis=1, keepdims=True)).mean(axis=0)
        return replace(self, log_prior=np.log(0.8 * shares + 0.2 / len(_BANK)))

    def motion(self, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Return the cost of going on from each tail to its head. Both are trails that start at the link."""
        spots = self.spots
        gaps = spots.time[heads[:, 0]] - spots.time[tails[:, 0]]
        forms, which = np.unique(
            np.stack([(tails != NONE).sum(axis=1), gaps, (heads != NONE).sum(axis=1)]), axis=1, return_inverse=True
        )
        smooth = np.empty(len(tails))
        for number, (back, gap, on) in enumerate(forms.T.tolist()):
            rows = np.flatnonzero(which.ravel() == number)
            times = (*range(0, -back, -1), *range(gap, gap + on))
            for batch in np.array_split(rows, 1 + len(rows) // _BATCH):
                path = spots.centre[np.hstack([tails[batch, :back], heads[batch, :on]])]
                apart = self._log_density(path[:, :back], times[:back]) + self._log_density(path[:, back:], range(on))
                smooth[batch] = self._log_density(path, times) - apart
        variance, ndim = weights.JUMP**2 * np.sqrt(gaps), spots.centre.shape[1]
        distance = spots.distance(heads[:, 0], spots.centre[tails[:, 0]])
        jump = np.log(weights.JUMP_ODDS) - (distance**2 / variance + ndim * np.log(2 * np.pi * variance)) / 2
        return -np.logaddexp(smooth, jump)

    def looks(self, before: np.ndarray, after: np.ndarray, gaps: np.ndarray | int = 1) -> np.ndarray:
        """Return the cost of looking like `before`, and `gaps` frames later like `after`."""
        return surprise((after - before) / self.change / np.reshape(gaps, (-1, 1)) ** 0.25).sum(axis=1) / 2

    def _log_density(self, paths: np.ndarray, times: "tuple[int, ...] | range") -> np.ndarray | float:
        if len(times) == 1:
            return 0.0
        terms = _log_likelihoods(paths, tuple(times)) + self.log_prior
        top = terms.max(axis=1)
        return top + np.log(np.exp(terms - top[:, None]).sum(axis=1))


def surprise(deviations: np.ndarray) -> np.ndarray:
    """Return the cost of an error of so many deviations under Student's t with 3 degrees, which forgives outliers."""
    return 2 * np.log1p(deviations**2 / 3)


def _log_likelihoods(paths: np.ndarray, times: tuple[int, ...]) -> np.ndarray:
    """Return the log density of each of the paths, (n, times, ndim), from its first point on, under each model."""
    precisions, log_norms = _gaussians(times)
    moves = paths[:, 1:] - paths[:, :1]
    products = (moves @ moves.mT).reshape(len(paths), -1)
    return -(products @ precisions.T + paths.shape[2] * log_norms) / 2


@lru_cache(256)
def _gaussians(times: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's flattened precision of the moves from `times[0]` to the other times, and its normaliser."""
    speed, persistence, jitter = _BANK.T[..., None, None]
    lags = np.abs(np.subtract.outer(times, times))
    spread = (lags * (1 - persistence**2) - 2 * persistence * (1 - persistence**lags)) / (1 - persistence) ** 2
    squared = speed**2 * spread + 2 * jitter**2 * (lags > 0)  # the mean squared displacement along one axis
    covariance = (squared[:, :1, 1:] + squared[:, 1:, :1] - squared[:, 1:, 1:]) / 2
    return np.linalg.inv(covariance).reshape(len(_BANK), -1), np.linalg.slogdet(2 * np.pi * covariance)[1]
