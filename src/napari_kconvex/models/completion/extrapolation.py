"""Extrapolating a contour behind an occluder: the most probable ellipse, with low harmonics.

The constants maximise the IoU of completed real nuclei and exact ellipses, 30% to 95% of them visible.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.fitting import FitWeights, fit_ellipse, refine_ellipse
from napari_kconvex.models.completion.harmonics import DEGREES
from napari_kconvex.models.completion.outline import Outline, spread

FITTED_POINTS = {2: 96, 3: 400}
# The typical radius of a partly hidden object, in those of its visible part.
LARGER = 1.3
# More closely, by the share of its visible outline that is its own; and the rate at which a curved cut changes that.
OWN_SHARES = np.array([0.25, 0.45, 0.56, 0.66, 0.78, 0.88, 1.0])
EXPECTED = np.array([1.70, 1.35, 1.28, 1.28, 1.18, 1.03, 1.0])
BITE = 0.15
FIRM = FitWeights(roundness=10.5, larger=19.0, smaller=360.0, noise=4.0, independent=11.0, tails=20.0)
# The waves of degree 3 are this many times as high as the visible outline is rough, up to a limit in radii.
WAVE_HEIGHT, WAVE_LIMIT = 3.9, 0.08
# Their variance falls with this power of the degree.
WAVE_DECAY = 4.6
_STIFFNESS = {ndim: (degrees / 3) ** WAVE_DECAY * len(degrees) / 10 for ndim, degrees in DEGREES.items()}


@dataclass(frozen=True, eq=False)
class ContourFit:
    """The fit to an object's own outline.

    Attributes
    ----------
    ellipse
        The ellipse that the points alone suggest.
    misfit
        Their root mean square distance from it in radii, pixel noise aside.
    radius
        That of a disc or ball as large as the visible part.
    expected
        The radius that such an object typically has when whole.
    prior
        How firmly the contour in hiding keeps to that.
    """

    points: np.ndarray
    sizes: np.ndarray
    ellipse: Ellipse
    misfit: float
    radius: float
    pixel: float
    expected: float
    prior: FitWeights = FIRM

    @classmethod
    def of(cls, outline: Outline, own: np.ndarray, centroid: np.ndarray, radius: float, pixel: float) -> "ContourFit":
        """Fit the faces `own` of a visible part with `centroid` and `radius`."""
        faces = own.nonzero()[0]
        guess = expected = radius
        if len(faces) < len(own):
            bite = min(max(outline.bulge(~own) * radius, -1.0), 0.0)
            # Cuts on opposite sides, as by a bar, cancel: they hide little however long they are.
            cut = sum(map(abs, (~own @ outline.normals).tolist()))
            larger = np.interp(1 - cut / (cut + float(own @ outline.sizes) + 1e-300), OWN_SHARES, EXPECTED) * math.exp(
                BITE * bite
            )
            guess, expected = LARGER * radius, radius * max(1.0, float(larger)) ** (2 / len(centroid))
        faces = faces[spread(len(faces), FITTED_POINTS[len(centroid)])]
        points, sizes = outline.points.take(faces, axis=0), outline.sizes[faces]
        ellipse, misfit = _fitted(points, sizes, centroid, guess, pixel)
        return cls(points, sizes, ellipse, misfit, radius, pixel, expected)

    def along(self, points: np.ndarray) -> "ContourFit":
        """Return the contour of some points of the same outline."""
        points = points[spread(len(points), FITTED_POINTS[points.shape[1]])]
        sizes = np.ones(len(points))
        ellipse, misfit = _fitted(points, sizes, points.mean(axis=0), self.expected, self.pixel)
        return replace(self, points=points, sizes=sizes, ellipse=ellipse, misfit=misfit)

    @property
    def strays(self) -> float:
        """The misfit in pixels."""
        return self.misfit * self.ellipse.radius / self.pixel

    def continued(self) -> Ellipse:
        """Return the ellipse and waves to expect in hiding.

        The rougher the outline, the less its contour says of the rest, and the more the expected size decides.
        """
        start = self.ellipse
        centre, matrix = start.centre.copy(), start.matrix.copy()
        rough = math.hypot(self.misfit * start.radius, 1.8 * self.pixel / max(len(self.points), 1)) / self.radius
        height = 1 / (1 / (WAVE_HEIGHT * rough) + 1 / WAVE_LIMIT)
        stiffness = _STIFFNESS[len(centre)] / height**2
        waves = np.zeros(len(stiffness))
        fitted = self.points, self.sizes, centre, matrix, waves, stiffness
        scatter, uncertainty = refine_ellipse(*fitted, self.expected, self.pixel, self.prior)
        return Ellipse(centre, matrix, scatter, uncertainty, waves)


def _fitted(
    points: np.ndarray, sizes: np.ndarray, inside: np.ndarray, radius: float, pixel: float
) -> tuple[Ellipse, float]:
    ellipse = Ellipse(*fit_ellipse(points, sizes, inside, radius, pixel))
    variance = _mean_square(ellipse.distance(points), sizes)
    return ellipse, max(variance - pixel**2 / 16, 0) ** 0.5 / ellipse.radius


@kernel
def _mean_square(values: np.ndarray, weights: np.ndarray) -> float:
    squares, total = 0.0, 1e-300
    for i in range(len(values)):
        squares, total = squares + weights[i] * values[i] ** 2, total + weights[i]
    return squares / total
