"""What the whole objects of an image say of the size of a partly hidden one."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from napari_kconvex.models.completion.extrapolation import FIRM, ContourFit

MIN_WHOLE = 3
# By how much each whole object's radius is blurred, in logarithms.
BLUR = 0.1
# The density, for each whole object, that is kept at every size: the hidden one may be of another kind.
OTHER_KINDS = 0.03
# From its outline alone, LEAST plus the logarithm of an object's growth is log-normal about what `ContourFit` expects.
LEAST, SPREAD = 0.05, 0.7
_FACTORS = np.exp(SPREAD * ndtri((np.arange(48) + 0.5) / 48))


class Sizes:
    """The distribution of the `radii` of an image's whole objects."""

    def __init__(self, radii: list[float]) -> None:
        self._known = len(radii) >= MIN_WHOLE
        if self._known:
            logs, blur = np.log(radii), BLUR * math.sqrt(1 + 2 / len(radii))
            self._logs = np.arange(logs.min() - 4 * blur, logs.max() + 4 * blur, blur / 4)
            bells = np.array([np.exp(-0.5 * ((logs - log) / blur) ** 2).sum() for log in self._logs])
            self._odds = bells / (blur * math.sqrt(2 * math.pi) * OTHER_KINDS * (len(radii) + 10))

    def informed(self, contour: ContourFit) -> ContourFit:
        """Return a contour whose prior on size is the product of its own and this distribution, if it fits in."""
        if not self._known:
            return contour
        growths = (LEAST + math.log(contour.expected / contour.radius)) * _FACTORS - LEAST
        weights = 1 + np.interp(growths + math.log(contour.radius), self._logs, self._odds)
        if weights.max() < 2:  # at any size that it may have, it is more likely of another kind
            return contour
        below = weights.cumsum()
        low, middle, high = np.interp(below[-1] * np.array([0.16, 0.5, 0.84]), below - weights / 2, growths).tolist()
        prior = FIRM._replace(larger=1.5 / (high - middle) ** 2, smaller=1.5 / (middle - low) ** 2)
        return replace(contour, expected=contour.radius * math.exp(max(middle, 0.0)), prior=prior)
