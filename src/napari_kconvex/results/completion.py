"""The results of completion: one whole object, and all the objects of a label image."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import find_objects

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.models.completion.complete import Status, Whole, complete_objects
from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.inpaint import rebuilt_pixels
from napari_kconvex.models.completion.measures import SHAPE, size_names
from napari_kconvex.models.completion.symmetry import Mirror, axes_of
from napari_kconvex.models.completion.window import BORDER, MARGIN, OCCLUDER, Scene, Window, padded
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Stage:
    """What the objects of one image share.

    Attributes
    ----------
    scene, ids
        The image of numbers, and the id of each number. A volume of one slice is a 2D scene.
    shape
        The shape of the input.
    scan
        The picture of the objects, if there is one.
    """

    scene: Scene
    ids: np.ndarray
    shape: tuple[int, ...]
    units: str
    scan: Scan | None = None

    @cached_property
    def flat_axis(self) -> int | None:
        """The axis of the input that the scene lacks."""
        return None if self.scene.numbers.ndim == len(self.shape) else self.shape.index(1)

    def placed(self, box: Box, patch: np.ndarray) -> tuple[Box, np.ndarray]:
        """Return what lies in the image of a patch over a box of the scene, with the axes of the input."""
        common, axis, shape = box, self.flat_axis, self.scene.numbers.shape
        if any(span.start < 0 or span.stop > size for span, size in zip(box, shape, strict=True)):
            common = boxes.shared(box, boxes.whole(shape))
            patch = patch[boxes.inside(common, box)]
        if axis is None:
            return common, patch
        return (*common[:axis], slice(0, 1), *common[axis:]), np.expand_dims(patch, axis)

    def channels(self, box: Box) -> np.ndarray | None:
        """Return the picture over a box of the scene, channels first, with zeros beyond the image."""
        if self.scan is None:
            return None
        common = boxes.shared(box, boxes.whole(self.scene.numbers.shape))
        known = self.scan.channels(self.placed(common, self.scene.numbers[common])[0])
        channels = np.zeros((len(known), *boxes.extent(box)), known.dtype)
        channels[:, *boxes.inside(common, box)] = known.reshape(len(known), *boxes.extent(common))
        return channels


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """One object, completed. Positions and sizes are in physical units: a pixel lies at its index times the spacing."""

    id: int
    whole: Whole
    stage: Stage

    def __repr__(self) -> str:
        return f"<Completion: {self.status}, {self.visible_fraction:.0%} visible, confidence {self.confidence:.2f}>"

    @property
    def status(self) -> Status:
        """What was done: "completed"; nothing, as it is "whole"; or nothing, as it is flagged for the reason given."""
        return self.whole.status

    @property
    def flagged(self) -> bool:
        """Whether it is partly hidden but was left unchanged: too small, too hidden or not symmetric."""
        return self.status not in ("whole", "completed")

    @property
    def visible_fraction(self) -> float:
        """The share of the whole object that is seen. For a flagged object it is a rough guess."""
        return self.whole.visible_fraction

    @property
    def confidence(self) -> float:
        """The expected IoU of the result with the true object; 0 if it is flagged."""
        return self.whole.confidence

    @property
    def hidden_by(self) -> list[int | str]:
        """The ids of the objects that hide it, and "occluder" or "border"."""
        others = {OCCLUDER: "occluder", BORDER: "border"}
        return [others.get(number) or int(self.stage.ids[number]) for number in self.whole.hiders]

    @property
    def hidden_outline(self) -> np.ndarray:
        """The points of the visible outline that run along whatever hides it."""
        return self.whole.hidden_outline

    @property
    def ellipse(self) -> Ellipse:
        """Its ellipse or ellipsoid; that of its rim, if only a part of it is one."""
        return self.whole.ellipse

    @cached_property
    def axes(self) -> list[Mirror]:
        """Its symmetry axes or planes, each a `point` and a `normal`. An irregular object has none."""
        model = self.whole.model
        if self.status == "whole":
            number = int(np.searchsorted(self.stage.ids, self.id))
            (again,) = complete_objects(self.stage.scene, [(number, padded(self.whole.box, -MARGIN))], mirrors=True)
            model = again.model
        return list(model.mirrors) or (axes_of(self.ellipse) if model.trusted else [])

    @property
    def measures(self) -> dict[str, float]:
        """The size and shape of the whole object, also where it leaves the image."""
        return dict(self.whole.after)

    @property
    def measures_before(self) -> dict[str, float]:
        """The same of the visible part."""
        return dict(self.whole.before)

    @property
    def units(self) -> str:
        return self.stage.units

    @cached_property
    def mask(self) -> np.ndarray:
        """The whole object, as a boolean mask of the input's shape."""
        return self._full_size(self.whole.mask)

    @property
    def rebuilt(self) -> np.ndarray:
        """The pixels of `mask` that were not seen."""
        return self._full_size(self.whole.rebuilt)

    @cached_property
    def image(self) -> np.ndarray | None:
        """A copy of the image in which the `rebuilt` pixels show the object; None if no image was given."""
        return _painted(self.stage, [self])

    def picture(self) -> np.ndarray | None:
        """Return the image over `whole.box`, channels first, with the object rebuilt; None without an image."""
        whole, channels = self.whole, self.stage.channels(self.whole.box)
        if channels is None or whole.status != "completed":
            return channels
        view = Window(np.empty(whole.mask.shape, np.int32), whole.box, self.stage.scene.spacing)
        mirrors = self.axes or axes_of(self.ellipse)
        return rebuilt_pixels(channels, whole.seen, whole.rebuilt, view, mirrors, whole.model.ellipse)

    def part(self) -> Part:
        """Return what lies in the image of it, as a part of a segmentation."""
        mask, box = self.whole.mask, self.whole.box
        if self.status == "completed":
            tight = find_objects(mask.view(np.uint8), 1)[0]
            box, patch = self.stage.placed(boxes.shifted(tight, box), mask[tight])
        else:
            box, patch = self.stage.placed(padded(box, -MARGIN), mask[(slice(MARGIN, -MARGIN),) * mask.ndim])
        return Part.of_pixels(self.id, (box, patch), f"object {self.id}")

    def _full_size(self, patch: np.ndarray) -> np.ndarray:
        box, patch = self.stage.placed(self.whole.box, patch)
        return boxes.reframed(patch, box, boxes.whole(self.stage.shape))


@dataclass(frozen=True, eq=False, repr=False)
class Completions(Segmentation):
    """The completed objects of a label image. It is a segmentation whose parts are the whole, overlapping objects.

    `completions[id]` is one object's `Completion`, and `completed` has them all by id. In `labels`, and so in a flat
    label file, every visible pixel keeps its object.
    """

    completed: dict[int, Completion] = field(kw_only=True)
    stage: Stage = field(kw_only=True)

    def __repr__(self) -> str:
        return f"<Completions: {self.summary()}>"

    def __getitem__(self, object_id: int) -> Completion:
        return self.completed[self.part(object_id).id]

    def __iter__(self) -> Any:
        return iter(self.completed.values())

    @cached_property
    def shares(self) -> dict[int, np.ndarray]:
        numbers = self.stage.scene.numbers.reshape(self.shape)
        free, shares = numbers == OCCLUDER, {}
        for part in self.parts:
            uncovered = part.patch & free[part.box]
            free[part.box] &= ~uncovered
            shares[part.id] = uncovered | (numbers[part.box] == np.searchsorted(self.stage.ids, part.id))
        return shares

    @property
    def rebuilt(self) -> np.ndarray:
        """A label image of the rebuilt regions alone. Where two overlap, it has the higher id."""
        labels = np.zeros(self.shape, self.label_type)
        for one in self:
            box, patch = self.stage.placed(one.whole.box, one.whole.rebuilt)
            labels[box][patch] = one.id
        return labels

    @cached_property
    def image(self) -> np.ndarray | None:
        """A copy of the image with the `rebuilt` regions brought to the front; None if no image was given."""
        return _painted(self.stage, list(self))

    def id_at(self, pixel: np.ndarray) -> int:
        """Return the id of the object that is seen at a pixel, or 0."""
        if not boxes.holds(boxes.whole(self.shape), pixel[None])[0]:
            return 0
        return int(self.stage.ids[max(self.stage.scene.numbers.reshape(self.shape)[tuple(pixel)], 0)])

    def summary(self) -> str:
        counts = Counter(one.status for one in self)
        listed = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        return f"{len(self.completed)} object{'s' * (len(self.completed) != 1)}{': ' * bool(counts)}{listed}"

    def table(self) -> "pd.DataFrame":
        """Return a row an object: what was done, its measures after and before, and its ellipse."""
        import pandas as pd

        ndim = self.stage.scene.numbers.ndim
        letters = [letter for axis, letter in enumerate("zyx"[-len(self.shape) :]) if axis != self.stage.flat_axis]
        measures = (*size_names(ndim), *SHAPE)
        columns = [
            *("id", "status", "hidden_by", "visible_fraction", "confidence"),
            *measures,
            *(f"{name}_before" for name in measures),
            *(f"ellipse_{letter}" for letter in letters),
            *(f"ellipse_radius_{axis + 1}" for axis in range(ndim)),
            *("ellipse_angle", "units"),
        ]
        rows = [
            [
                *(one.id, one.status, " ".join(map(str, one.hidden_by)), one.visible_fraction, one.confidence),
                *one.whole.after.values(),
                *one.whole.before.values(),
                *one.ellipse.centre.tolist(),
                *one.ellipse.radii.tolist(),
                *(one.ellipse.angle, self.units),
            ]
            for one in self
        ]
        return pd.DataFrame(rows, columns=columns)


def _painted(stage: Stage, objects: list[Completion]) -> np.ndarray | None:
    if stage.scan is None:
        return None
    image, axis = np.array(stage.scan.data), stage.scan.channel_axis
    planes = image[None] if axis is None else np.moveaxis(image, axis, 0)
    for one in objects:
        if one.status == "completed" and (picture := one.picture()) is not None:
            box, rebuilt = stage.placed(one.whole.box, one.whole.rebuilt)
            for plane, values in zip(planes, picture, strict=True):
                np.copyto(plane[box], stage.placed(one.whole.box, values)[1], where=rebuilt)
    return image
