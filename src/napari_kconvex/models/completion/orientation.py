"""The canonical orientation of an object.

The search for rims and mirrors samples an outline in the order of its pixels. Each object is therefore completed in a
pose that depends on its shape alone, so that a flipped or transposed image gives exactly the matching result.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.model import ShapeModel
from napari_kconvex.models.completion.rim import Rim
from napari_kconvex.models.completion.symmetry import Mirror
from napari_kconvex.models.completion.window import Scene


@dataclass(frozen=True, eq=False)
class Pose:
    """`source` with each axis read forward or backward, as `signs` says, and the axes then put in `order`."""

    source: Scene
    signs: tuple[int, ...]
    order: tuple[int, ...]

    @cached_property
    def scene(self) -> Scene:
        numbers = self.source.numbers[self._flips].transpose(self.order)
        return Scene(numbers, tuple(self.source.spacing[axis] for axis in self.order))

    def posed(self, box: Box) -> Box:
        """Return a box of the source as one of the posed `scene`. The other methods lead back."""
        flipped = self._flipped(box)
        return tuple([flipped[axis] for axis in self.order])

    def box(self, box: Box) -> Box:
        return self._flipped(tuple([box[axis] for axis in self._back]))

    def mask(self, mask: np.ndarray) -> np.ndarray:
        return mask.transpose(self._back)[self._flips].copy()

    def points(self, points: np.ndarray) -> np.ndarray:
        return points.dot(self._turn) + self._shift

    def model(self, model: ShapeModel) -> ShapeModel:
        rim = model.rim and Rim(self._ellipse(model.rim.ellipse), model.rim.share, model.rim.cover)
        mirrors = [
            Mirror(self.points(one.point), one.normal @ self._turn, one.score, one.match, one.conflict)
            for one in model.mirrors
        ]
        return ShapeModel(self._ellipse(model.ellipse), model.misfit, rim, tuple(mirrors), model.trusted)

    def _ellipse(self, one: Ellipse) -> Ellipse:
        return Ellipse(self.points(one.centre), one.matrix.dot(self._turn), one.scatter, one.uncertainty, one.waves)

    def _flipped(self, box: Box) -> Box:
        axes = zip(box, self.source.numbers.shape, self.signs, strict=True)
        return tuple([span if sign > 0 else slice(n - span.stop, n - span.start) for span, n, sign in axes])

    @cached_property
    def _flips(self) -> Box:
        return tuple(slice(None, None, sign) for sign in self.signs)

    @cached_property
    def _back(self) -> list[int]:
        return np.argsort(self.order).tolist()

    @cached_property
    def _turn(self) -> np.ndarray:
        return np.diag(self.signs)[list(self.order)].astype(float)

    @cached_property
    def _shift(self) -> np.ndarray:
        return np.less(self.signs, 0) * np.subtract(self.source.numbers.shape, 1) * self.source.spacing


def standard_poses(scene: Scene, objects: Iterable[tuple[int, Box]]) -> Iterator[Pose]:
    """Yield for each number and box the pose in which the object leans forward, and most along the last axis."""
    pose = cache(partial(Pose, scene))
    for number, box in objects:
        mask = np.equal(scene.numbers[box], number, order="C")
        leans = _leans(mask.reshape((1, *mask.shape)[-3:])).tolist()[-mask.ndim :]
        ranks = sorted(zip(map(abs, leans), mask.shape, scene.spacing, range(mask.ndim), strict=True))
        yield pose(tuple([-1 if lean < 0 else 1 for lean in leans]), tuple([rank[-1] for rank in ranks]))


@kernel
def _leans(mask: np.ndarray) -> np.ndarray:
    """Return a mask's third moment about the middle of each axis, in whole numbers so that no rounding decides."""
    leans = np.zeros(3, np.int64)
    nz, ny, nx = mask.shape
    for z in range(nz):
        for y in range(ny):
            count = along = 0
            for x in range(nx):
                count, along = count + mask[z, y, x], along + mask[z, y, x] * (2 * x + 1 - nx) ** 3
            leans[0] += count * (2 * z + 1 - nz) ** 3
            leans[1] += count * (2 * y + 1 - ny) ** 3
            leans[2] += along
    return leans
