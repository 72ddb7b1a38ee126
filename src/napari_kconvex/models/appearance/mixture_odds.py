"""The default appearance: the likelihood ratio of DTGLMM-K mixtures, fitted to the strokes and the background seeds."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.scale import Scale
from napari_kconvex.models.appearance.protocol import Appearance
from napari_kconvex.models.mixture.mixture import Mixture, fit_samples

UNIFORM = 0.05
"""The share of the object's density that is uniform, so that one odd pixel cannot outweigh everything."""
MIN_SIGMA = 0.8
"""The least width of a component, in standard deviations of the strokes."""
_LEVELS = 2048
"""The size of the lookup table for images of one channel."""


class MixtureOdds(Appearance):
    """A mixture for each intensity model, and one for the background. With no background seeds that is uniform."""

    def __init__(self, inside: Sequence[np.ndarray], outside: np.ndarray, scale: Scale) -> None:
        def fit(samples: np.ndarray) -> Mixture:
            return fit_samples(samples.T.astype(float), scale.low, scale.high, min_sigma=MIN_SIGMA)

        self.inside, self.outside = [fit(samples) for samples in inside], fit(outside) if outside.size else None
        self._low, self._high = scale.low, scale.high
        self._tables: dict[tuple[int, float], np.ndarray] = {}

    def log_odds(self, values: np.ndarray, grid: Grid, model: int, unseen: float) -> np.ndarray:
        """Return the log-likelihood ratio, divided by the number of channels."""
        if len(values) > 1:
            return self._evaluate(values.reshape(len(values), -1).T, model, unseen).reshape(values.shape[1:])
        low, high = self._low[0], self._high[0]
        if (model, unseen) not in self._tables:
            levels = low + (np.arange(_LEVELS)[:, None] + 0.5) / _LEVELS * (high - low)
            self._tables[model, unseen] = self._evaluate(levels, model, unseen)
        ratio = np.empty(values.shape[1:], np.float32)
        rate = np.float32(_LEVELS / (high - low))
        _look_up(values[0].ravel(), np.float32(low), rate, self._tables[model, unseen], ratio.ravel())
        return ratio

    def _evaluate(self, samples: np.ndarray, model: int, unseen: float) -> np.ndarray:
        channels = samples.shape[1]
        uniform = -np.log(self._high - self._low).mean()

        def density(mixture: Mixture | None, share: float) -> np.ndarray | float:
            if mixture is None:
                return uniform
            return np.logaddexp(np.log1p(-share) + mixture.log_density(samples) / channels, np.log(share) + uniform)

        return np.asarray(density(self.inside[model], UNIFORM) - density(self.outside, unseen), np.float32)


@kernel
def _look_up(values: np.ndarray, low: np.float32, rate: np.float32, table: np.ndarray, found: np.ndarray) -> None:
    last = np.float32(len(table) - 1)
    for i in range(len(values)):
        at = (values[i] - low) * rate
        found[i] = table[np.uint32(min(at, last) if at > 0 else np.float32(0))]
