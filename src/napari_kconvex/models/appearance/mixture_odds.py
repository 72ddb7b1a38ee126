"""What an object looks like: the scale of its intensities, and its odds against the background."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from napari_kconvex.imageops.scale import Scale
from napari_kconvex.models.mixture.mixture import Mixture, fit_samples

UNIFORM = 0.05
"""The share of each density that is uniform, so that one odd pixel cannot outweigh everything."""
_LEVELS = 2048


@dataclass(frozen=True, eq=False)
class Odds:
    """DTGLMM-K densities of an object and of its background, on a scale.

    Attributes
    ----------
    outside
        None stands for a uniform density.
    unseen
        The share of the background that its seeds do not stand for, and that is taken as uniform.
    """

    inside: Mixture
    outside: Mixture | None
    scale: Scale
    unseen: float = UNIFORM

    @staticmethod
    def model(samples: np.ndarray, scale: Scale) -> Mixture:
        """Fit a density to scaled samples of shape (channels, n)."""
        return fit_samples(samples.T.astype(float), scale.low, scale.high, min_sigma=0.8)

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """Return `log(p(object) / p(background))`, per channel, at scaled `values` with channels first."""
        if len(values) > 1:
            return self._evaluate(values.reshape(len(values), -1).T).reshape(values.shape[1:])
        low, high = self.scale.low[0], self.scale.high[0]
        ratio = np.empty(values.shape[1:], np.float32)
        for plane, out in zip(values[0], ratio, strict=True):
            levels = (plane - np.float32(low)) * np.float32(_LEVELS / (high - low))
            self._table.take(levels.astype(np.intp), mode="clip", out=out)
        return ratio

    def unlikeness(self, values: np.ndarray) -> np.ndarray:
        """Return how many standard deviations scaled `values` lie from the object's nearest component."""
        means, deviations = self.inside.moments()[:2, ..., None, None, None].astype(np.float32)
        squares = (np.square((values - mean) / np.maximum(sd, 1)) for mean, sd in zip(means, deviations, strict=True))
        return np.sqrt(reduce(np.minimum, (square.mean(axis=0) for square in squares)))

    @cached_property
    def _table(self) -> np.ndarray:
        low, high = self.scale.low, self.scale.high
        return self._evaluate(low + (np.arange(_LEVELS)[:, None] + 0.5) / _LEVELS * (high - low))

    def _evaluate(self, samples: np.ndarray) -> np.ndarray:
        channels = samples.shape[1]
        uniform = -np.log(self.scale.high - self.scale.low).mean()

        def density(mixture: Mixture | None, share: float) -> np.ndarray | float:
            if mixture is None:
                return uniform
            return np.logaddexp(np.log1p(-share) + mixture.log_density(samples) / channels, np.log(share) + uniform)

        return np.asarray(density(self.inside, UNIFORM) - density(self.outside, self.unseen), np.float32)
