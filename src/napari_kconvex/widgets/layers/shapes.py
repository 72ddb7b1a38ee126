"""Read what is drawn on a Labels, Points or Shapes layer as pixels of a scan."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from napari.layers import Labels, Layer, Points, Shapes

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.rasterise import napari_shape, nearest
from napari_kconvex.io.geometry import transformed
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.transforms import (
    about,
    header_matrix,
    matrix_of,
    place_of,
    restricted,
    unit_ratio,
    units_of,
)
from napari_kconvex.workflows.inputs import as_seeds

DRAWABLE = (Labels, Points, Shapes)


@dataclass(frozen=True)
class Link:
    """How a layer lies on a scan.

    Attributes
    ----------
    spatial, matrix
        The layer's spatial axes, and the homogeneous matrix from coordinates along them to the scan's pixels.
    time
        The layer's coordinate of the scan's time point, by axis. What is drawn along any other axis counts.
    """

    spatial: list[int]
    matrix: np.ndarray
    time: dict[int, int]

    @classmethod
    def between(cls, layer: Layer, source: Source) -> "Link":
        ndim, shift = len(source.spatial), layer.ndim - len(source.axes)
        spatial = list(range(ndim)) if layer.ndim == ndim else [axis + shift for axis in source.spatial]
        if layer.ndim < ndim or spatial[0] < 0:
            raise InputError(
                f"Layer '{layer.name}' has {layer.ndim} axes and the image has {len(source.axes)}; "
                "draw on a layer with as many axes as the image."
            )
        own, image = matrix_of(place_of(layer), layer.ndim), matrix_of(source.place, len(source.axes))
        units, image_units = units_of(place_of(layer), layer.ndim), units_of(source.place, len(source.axes))
        ratios = [unit_ratio(units[a], image_units[b]) for a, b in zip(spatial, source.spatial, strict=True)]
        matrix = np.linalg.solve(source.matrix, np.diag([*ratios, 1]) @ restricted(own, spatial))
        header, geometry = about(layer).get("geometry"), source.scan.geometry
        if header and len(header.spacing) == ndim == 3 and _stored_differently(header, geometry):
            # Layers lie along their own axes, so only the headers can relate the two.
            matrix = np.linalg.solve(header_matrix(geometry), header_matrix(header))
        time = {
            axis + shift: round(
                (image[axis, axis] * index + image[axis, -1] - own[axis + shift, -1]) / own[(axis + shift,) * 2]
            )
            for axis, index in source.time.items()
            if axis + shift >= 0 and axis + shift not in spatial
        }
        return cls(spatial, matrix, time)

    def shows(self, coordinates: np.ndarray) -> np.ndarray:
        """Return which of the layer's (n, layer.ndim) coordinates are at the scan's time point."""
        return (np.round(coordinates[:, list(self.time)]) == list(self.time.values())).all(axis=1)


def drawn(layer: Layer | None, source: Source, *, filled: bool = True, strict: bool = True) -> dict[int, np.ndarray]:
    """Return the (n, ndim) pixels of each label, point or shape. Points and shapes are numbered by row, from 1.

    What reaches past the image is cut off, and what lies wholly outside it is refused, or is empty if not `strict`.
    Closed shapes give only their outline unless `filled`.
    """
    if layer is None or (not isinstance(layer, Labels) and not len(layer.data)):
        return {}
    link, whole = Link.between(layer, source), boxes.whole(source.scan.shape)
    if isinstance(layer, Labels):
        groups = {i: resampled(pixels, link.matrix) for i, pixels in _painted(layer, link).items()}
    elif isinstance(layer, Points):
        rows = np.flatnonzero(link.shows(layer.data))
        pixels = nearest(transformed(layer.data[rows][:, link.spatial], link.matrix))
        groups = dict(zip((rows + 1).tolist(), pixels[:, None], strict=True))
    else:
        groups = {
            row: napari_shape(
                transformed(vertices[:, link.spatial], link.matrix), kind, source.scan.shape, filled=filled
            )
            for row, (vertices, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True), 1)
            if link.shows(vertices).all()
        }
    if not groups or boxes.holds(whole, np.concatenate(list(groups.values()))).all():
        return groups
    groups = {number: pixels[boxes.holds(whole, pixels)] for number, pixels in groups.items()}
    if strict and (complaint := strays(layer, groups)):
        raise InputError(complaint)
    return groups


def strays(layer: Layer, groups: dict[int, np.ndarray]) -> str:
    """Return a sentence on the first thing drawn that has no pixel in the image, if there is one."""
    thing = "Label" if isinstance(layer, Labels) else "Point" if isinstance(layer, Points) else "Shape"
    for number, pixels in groups.items():
        if not len(pixels):
            return (
                f"{thing} {number} of layer '{layer.name}' lies outside the image; "
                "delete it, or give the layer the image's scale and position."
            )
    return ""


def drawn_labels(layer: Layer, source: Source) -> np.ndarray:
    """Return what is drawn as a label image on the scan's grid."""
    groups = drawn(layer, source)
    labels = np.zeros(source.scan.shape, np.min_scalar_type(max(groups, default=0)))
    for number, pixels in groups.items():
        labels[tuple(pixels.T)] = number
    return labels


def drawn_mask(layer: Layer, source: Source) -> np.ndarray:
    return drawn_labels(layer, source) > 0


def resampled(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the pixels of another grid that these cover: a thin stroke is not lost, and a coarse one has no gaps."""
    if np.allclose(matrix, np.round(matrix), atol=1e-4) and np.allclose(np.abs(matrix[:-1, :-1]).sum(axis=0), 1):
        return nearest(transformed(pixels, matrix))
    counts = np.ceil(np.linalg.norm(matrix[:-1, :-1], axis=0) - 1e-6).astype(int)
    require_memory(
        100.0 * len(pixels) * np.prod(counts, dtype=float), "Placing the seeds", "draw them on a finer layer"
    )
    offsets = np.array(list(product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts))))
    return np.unique(nearest(transformed((pixels[:, None] + offsets).reshape(-1, len(counts)), matrix)), axis=0)


def _stored_differently(a: Geometry, b: Geometry) -> bool:
    return bool(a.direction and b.direction and not np.allclose(a.direction, b.direction, atol=1e-4))


def _painted(layer: Labels, link: Link) -> dict[int, np.ndarray]:
    """Return the pixels of each label, along the layer's own spatial axes."""
    data = layer.data[0] if layer.multiscale else layer.data
    if any(not 0 <= index < data.shape[axis] for axis, index in link.time.items()):
        return {}
    data = data[tuple(link.time.get(axis, slice(None)) for axis in range(layer.ndim))]
    if not isinstance(data, np.ndarray):
        require_memory(float(data.nbytes), f"Reading layer '{layer.name}'", "draw on a Points or Shapes layer instead")
    data = np.asarray(data)
    kept = [axis for axis in range(layer.ndim) if axis not in link.time]
    others = tuple(at for at, axis in enumerate(kept) if axis not in link.spatial)
    data = data.max(axis=others) if others else data
    return as_seeds(data, None, data.shape).strokes
