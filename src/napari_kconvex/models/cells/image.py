"""An image made ready for the cell models: cleaned of artefacts, with what the user gave to read it by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.calibration.artefacts import filled, surround
from napari_kconvex.models.cells.calibration.rays import estimate
from napari_kconvex.models.cells.calibration.scale import ENOUGH_CLICKS, WINDOW, Trial
from napari_kconvex.models.cells.calibration.subsample import busiest
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.models.cells.network.inputs import View, channel_groups, exposed
from napari_kconvex.models.cells.network.instances import Instances, found_cells
from napari_kconvex.models.cells.network.maps import Maps, read_maps, shipped
from napari_kconvex.models.cells.network.probability import with_foreground
from napari_kconvex.models.cells.normalise import NormalisedImage, RayCalibration, grey_image, normalise, working_grid
from napari_kconvex.settings import Settings

_REMEMBERED = 20


@dataclass(frozen=True, eq=False)
class CellImage:
    """The pixels of one job, (c, z, y, x), whose size is `pixel`.

    Attributes
    ----------
    outside
        A mask of what is not specimen, if there is any.
    classifier
        Stands in for the shipped network. Its sizes are in the units of `pixel`, and its groups are of `channels`.
    is_measured
        Whether the classifier and the image both state a physical pixel size.
    is_probability
        Whether the one channel is the probability of foreground. The network then only divides it into cells.
    """

    channels: np.ndarray
    pixel: tuple[float, ...]
    outside: np.ndarray | None = None
    classifier: Classifier | None = None
    is_measured: bool = False
    is_probability: bool = False
    _found: dict[tuple[object, ...], Instances] = field(default_factory=dict, init=False, repr=False)
    _normalised: dict[RayCalibration, tuple[Grid, NormalisedImage]] = field(
        default_factory=dict, init=False, repr=False
    )

    _busiest: dict[float, Box] = field(default_factory=dict, init=False, repr=False)
    _rays: dict[tuple[object, ...], RayCalibration] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def box(self) -> Box:
        """The least box round the specimen."""
        return boxes.whole(self.channels.shape[1:]) if self.outside is None else boxes.around_mask(~self.outside)

    @cached_property
    def groups(self) -> Sequence[Sequence[int]]:
        return channel_groups(self.channels[:, *self.box]) if self.classifier is None else self.classifier.groups

    @cached_property
    def view(self) -> View:
        """The exposure of this image, at its own resolution."""
        if self.is_probability:
            return View(((2.0,),), (0.0,), min(self.pixel))
        return exposed(self.channels[:, *self.box], self.groups, min(self.pixel))

    @cached_property
    def _band(self) -> np.ndarray:
        first = replace(self.view, mixing=self.view.mixing[:1], offsets=self.view.offsets[:1])
        return first.mixed(self.channels[:, *self.box])[0]

    def is_outside(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(len(points), bool) if self.outside is None else self.outside[*points.T]

    def without_surround(self) -> "CellImage":
        """Return the image less the dark surround of its field of view, if it has one."""
        return self._inner or self

    @cached_property
    def _inner(self) -> "CellImage | None":
        if self.is_probability or (found := surround(self._band, self.pixel)) is None:
            return None
        outside = ~boxes.reframed(~found, self.box, boxes.whole(self.channels.shape[1:]))
        outside = outside if self.outside is None else outside | self.outside
        return replace(self, channels=filled(self.channels, np.zeros_like(outside), outside), outside=outside)

    def rays(self, settings: Settings, clicks: np.ndarray | None = None) -> RayCalibration:
        """Return the ray model's calibration. One that rests on no clicks is remembered."""
        channels, key = self.channels[:, *self.box], (settings.polarity, settings.appearance, settings.diameter)
        if clicks is not None and len(clicks := clicks[boxes.holds(self.box, clicks)]):
            return estimate(channels, self.pixel, clicks - boxes.corner(self.box), settings)
        if key not in self._rays:
            self._rays[key] = estimate(channels, self.pixel, np.empty((0, 3), np.int64), settings)
        return self._rays[key]

    def normalised(self, calibration: RayCalibration) -> tuple[Grid, NormalisedImage]:
        """Return what the ray model reads, and its grid. The last is remembered."""
        if (known := self._normalised.get(calibration)) is None:
            self._normalised.clear()
            grey = grey_image(self.channels[:, *self.box], calibration.weights)
            image, grid = (
                normalise(grey, self.pixel, calibration),
                working_grid(grey.shape, self.pixel, calibration.diameter / 2),
            )
            image = image._replace(shift=image.shift - boxes.corner(self.box) / grid.stride)
            known = self._normalised[calibration] = replace(grid, box=boxes.shifted(grid.box, self.box)), image
        return known

    def contrasts(self, cells: Instances) -> np.ndarray:
        """Return by how much the inside of each cell is brighter than what usually lies round the cells."""
        grid, depth, labels = cells.maps.grid, cells.maps.depth, cells.owners[0]
        grey = resample(
            self.view.mixed(self.channels[:, *grid.box]).sum(axis=0), Grid.native(grid.box, self.pixel), grid
        )
        around, cores = grey[dilated(labels > 0, 4) & (depth < -2)], depth > -1
        total, count = (np.bincount(labels[cores], w, cells.count + 1)[1:] for w in (grey[cores], None))
        return total / np.maximum(count, 1) - (quantile(around) if len(around) else 0)

    def bright_share(self, trial: Trial) -> float:
        """Return the share, by volume, of the cells found that are brighter than what lies round them."""
        volume = trial.cells.volume
        return 1 - float(volume @ (self.contrasts(trial.cells) < 0)) / max(volume.sum(), 1)

    def maps(
        self, view: View, box: Box, seeds: np.ndarray | None = None, check_cancelled: Callable[[], None] = lambda: None
    ) -> Maps:
        network = shipped() if self.classifier is None else self.classifier.network
        maps = read_maps(network, view, self.channels, self.pixel, box, seeds, check_cancelled)
        native = Grid.native(box, self.pixel)
        if self.is_probability:
            maps = with_foreground(maps, resample(self.channels[0][box], native, maps.grid))
        if self.outside is not None and self.outside[box].any():
            maps.foreground[resample(self.outside[box], native, maps.grid) > 0.5] = -10
        return maps

    def found(self, view: View, box: Box, check_cancelled: Callable[[], None] = lambda: None) -> Instances:
        """Return the cells that the network finds in `box`. The last few are remembered, but only one large one."""
        key = view, *((side.start, side.stop) for side in box)
        if (cells := self._found.get(key)) is None:
            cells = found_cells(self.maps(view, box, None, check_cancelled))
            large = [
                old
                for old, each in list(self._found.items())
                if min(each.inside.size, cells.inside.size) > 2 * WINDOW**2
            ]
            for old in {*large, *list(self._found)[:-_REMEMBERED]}:
                self._found.pop(old, None)  # Another thread may have been first.
            self._found[key] = cells
        return cells

    @cached_property
    def _busiest_slice(self) -> int:
        return int(np.argmax(np.abs(np.diff(np.arcsinh(self._band[:, ::4, ::4]), axis=-1)).sum(axis=(1, 2))))

    def plane(self) -> Box:
        """Return the box of the plane on which scales are tried: of a volume, the slice with the most contrast."""
        if min(self._band.shape) == 1:
            return self.box
        z = self.box[0].start + self._busiest_slice
        return slice(z, z + 1), *self.box[1:]

    def trials(self, steps: Sequence[float], clicks: np.ndarray, window: int = WINDOW) -> list[Trial]:
        """Return what the network finds at each scale, in the `window` with the most contrast, or else clicks."""
        plane = self.plane()
        clicks = clicks[boxes.holds(plane, clicks)] if plane == self.box else clicks[:0]
        band, local = self._band[boxes.inside(plane, self.box)], clicks - boxes.corner(plane)

        def tried(step: float) -> Trial:
            if (side := window * step) not in self._busiest:
                self._busiest[side] = busiest(band, self.pixel, local[:0], side)
            view, box = replace(self.view, step=step), self._busiest[side]
            if np.count_nonzero(boxes.holds(box, local)) < min(len(local), ENOUGH_CLICKS):
                box = busiest(band, self.pixel, local, side)
            trial = Trial(view, self.found(view, boxes.shifted(box, plane)), clicks[boxes.holds(box, local)])
            _ = trial.score  # It is cached, and this is the time when both cores work.
            return trial

        return in_parallel(tried, steps)
