"""Turn what callers pass into a checked scan and checked seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.points import among
from napari_kconvex.io import masks
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Geometry, Scan, is_channel_like
from napari_kconvex.settings import Settings

MAX_ANISOTROPY = 1e3


def seeds_of(result: Segmentation) -> Prompts:
    """Return the seeds that a result carries."""
    nowhere = np.empty((0, len(result.shape)), np.int64)
    parts = {part.id: part.seeds for part in sorted(result.parts, key=lambda part: part.id) if len(part.seeds)}
    return Prompts(parts, nowhere if result.background is None else result.background)


def as_settings(settings: Settings | Mapping[str, Any] | None) -> Settings:
    if isinstance(settings, Settings):
        return settings
    if settings is not None and not isinstance(settings, Mapping):
        raise InputError(f"settings is a {type(settings).__name__}; pass a Settings.")
    return Settings(**(settings or {}))


def changed_settings(before: Settings, settings: Settings | Mapping[str, Any]) -> Settings:
    """Return `settings`. A mapping changes only those of `before` that it names."""
    return before.replace(**settings) if isinstance(settings, Mapping) else as_settings(settings)


def as_scan(
    image: Any,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    units: str | None = None,
    like: Any = None,
) -> Scan:
    """Return `image` as a 2D or 3D scan of one time point. The arguments override what a `Scan` says.

    `like` is the seeds or a mask of the same job, if any; its shape tells channels from slices.
    """
    if isinstance(image, Scan):
        if image.time_axis is not None:
            raise InputError("The image has a time axis; pick one time point, or run `kconvex batch` over all.")
        data, known = image.data, image.geometry
        channel_axis = image.channel_axis if channel_axis is None else channel_axis
    else:
        data, known = image if hasattr(image, "chunks") else _as_array(image, "The image"), None
    if channel_axis is None and (not isinstance(image, Scan) or image.is_z_assumed):
        channel_axis = _channel_axis(data, spacing, like)
    if np.dtype(data.dtype).kind not in "buif":
        raise InputError(f"The image holds {data.dtype} values; pass real numbers, or open a file with `read` first.")
    if channel_axis is not None:
        if not isinstance(channel_axis, int | np.integer) or not -data.ndim <= channel_axis < data.ndim:
            raise InputError(f"channel_axis is {channel_axis}, but the image has {data.ndim} axes.")
        channel_axis = int(channel_axis) % data.ndim
    ndim = data.ndim - (channel_axis is not None)
    if ndim not in (2, 3) or 0 in data.shape:
        raise InputError(
            f"The image has shape {data.shape}; it needs 2 or 3 spatial axes, with any channel_axis named."
        )
    if known is None or len(known.spacing) != ndim:
        known = Geometry((1.0,) * ndim)
    elif spacing is None:
        spacing = known.spacing
    geometry = replace(known, spacing=as_spacing(spacing, ndim), units=units or known.units)
    if not isinstance(image, Scan):
        return Scan(data, geometry, channel_axis)
    names = image.channel_names if channel_axis == image.channel_axis else ()
    return replace(image, geometry=geometry, channel_axis=channel_axis, channel_names=names, is_z_assumed=False)


def as_spacing(spacing: Sequence[float] | float | None, ndim: int) -> tuple[float, ...]:
    steps = _as_array(1.0 if spacing is None else spacing, "spacing")
    if (
        steps.dtype.kind not in "uif"
        or steps.shape not in ((), (ndim,))
        or not (np.isfinite(steps) & (steps > 0)).all()
    ):
        raise InputError(f"spacing is {spacing}; give {ndim} positive numbers, in the order of the array's axes.")
    if steps.max() > MAX_ANISOTROPY * steps.min() or steps.max() > 1e12 or steps.min() < 1e-12:
        raise InputError(
            f"spacing is {spacing}; use one unit, steps from 1e-12 to 1e12, and a ratio up to {MAX_ANISOTROPY:g}."
        )
    return tuple(float(step) for step in np.broadcast_to(steps, ndim))


def as_seeds(seeds: Any, background: Any, shape: tuple[int, ...], *, cells: bool = False) -> Prompts:
    """Return checked seeds from label arrays, masks, points, or a mapping from part id to points.

    For `cells`, each connected piece of a binary mask is a part.
    """
    if isinstance(seeds, Mapping):
        given = {as_id(i): as_points(points, shape, f"Seed {i}") for i, points in seeds.items()}
        parts = {i: given[i] for i in sorted(given) if len(given[i])}
        if cells and isinstance(seeds, masks.Mask) and len(parts) == 1:
            parts = _pieces(parts[min(parts)], shape)
    elif seeds is None:
        parts = {}
    elif _is_picture(seeds := _as_array(seeds, "The seeds"), shape):
        parts = _labelled(seeds)
        if cells and len(parts) == 1 and min(parts) in masks.ON:
            parts = _pieces(parts[min(parts)], shape)
    else:
        parts = {row: point[None] for row, point in enumerate(as_points(seeds, shape, "A seed"), 1)}
    outside = as_pixels([] if background is None else background, shape, "A background seed")
    return with_seeds(Prompts.none(len(shape)), parts, outside)


def with_seeds(prompts: Prompts, strokes: dict[int, np.ndarray], background: np.ndarray) -> Prompts:
    """Return `prompts` with the strokes that are not empty, and a background that shares no pixel with them."""
    inside = prompts.gathered(strokes.values())
    if (both := among(inside, background)).any():
        part_id = np.repeat(list(strokes), [len(points) for points in strokes.values()])[both][0]
        raise InputError(
            f"Pixel {tuple(inside[both][0].tolist())} is marked as both part {part_id} and background "
            f"({both.sum()} in all); erase one of the two marks."
        )
    return replace(prompts, strokes={i: strokes[i] for i in sorted(strokes) if len(strokes[i])}, background=background)


def as_cell_labels(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return another tool's cells as a label image. Each connected piece of a binary mask is a cell."""
    labels = _as_array(labels, "The label image")
    if not _is_picture(labels, shape):
        raise InputError(f"The label image has shape {labels.shape}; it needs numbers in the image's shape {shape}.")
    if not masks.is_binary(labels):
        return labels
    masks.require_sparse(int(np.count_nonzero(labels)), labels.size)
    return masks.numbered(labels)


def as_probability(probability: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return another tool's map of the foreground, checked."""
    values = _as_array(probability, "The probability map")
    if not _is_picture(values, shape):
        raise InputError(
            f"The probability map has shape {values.shape}; it needs one number for each pixel of the image, {shape}. "
            "Of a map with a channel for each class, pass that of the foreground."
        )
    if not 0 <= values.min() <= values.max() <= 1:
        raise InputError(
            f"The probability map runs from {values.min():g} to {values.max():g}; scale it to lie between 0 and 1."
        )
    return values


def as_id(part_id: Any) -> int:
    """Digits will do, since they are what the keys of JSON are."""
    part_id = int(part_id) if isinstance(part_id, str) and part_id.isdecimal() else part_id
    if not isinstance(part_id, Real) or not 0 < float(part_id) < 2**31 or part_id % 1:
        raise InputError(f"Part ids are whole numbers from 1 to {2**31 - 1}, and {part_id!r} is not one.")
    return int(float(part_id))


def as_points(points: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Return points as the (n, ndim) indices of the pixels that they lie in."""
    points = _as_array(points, what)
    if points.size == 0:
        return np.empty((0, len(shape)), np.int64)
    if points.dtype.kind not in "uif" or points.ndim not in (1, 2) or points.shape[-1] != len(shape):
        raise InputError(
            f"{what} array has shape {points.shape} and type {points.dtype}; "
            f"pass labels of the image's shape {shape}, or points of shape (n, {len(shape)})."
        )
    pixels = np.floor(np.atleast_2d(points).astype(float) + 0.5)
    lost = ~boxes.holds(boxes.whole(shape), pixels)
    if lost.any():
        raise InputError(
            f"{what} at {tuple(np.atleast_2d(points)[lost][0].tolist())} lies outside the image of shape {shape}; "
            f"points are in pixels, in the order ({', '.join('zyx'[-len(shape) :])})."
        )
    return pixels.astype(np.int64)


def as_stroke(points: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels of at least one point."""
    pixels = as_points(points, shape, "A point")
    if not len(pixels):
        raise InputError("There are no points; pass an array of shape (n, ndim) with at least one row.")
    return pixels


def as_field(field: Any, shape: tuple[int, ...], part_id: int) -> np.ndarray | None:
    """Return a part's vector field as the solver takes it, (3, z, y, x)."""
    if field is None:
        return None
    field = _as_array(field, f"The field of part {part_id}")
    if field.shape != (len(shape), *shape) or field.dtype.kind not in "uif" or not np.isfinite(field).all():
        raise InputError(f"The field of part {part_id} must be finite numbers of shape {(len(shape), *shape)}.")
    return field if len(shape) == 3 else np.concatenate([np.zeros((1, *shape)), field])[:, None]


def require_finite(pixels: np.ndarray) -> None:
    """Refuse pixels that are NaN or infinite."""
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError("The image holds NaN or infinite values; replace them, for example with numpy.nan_to_num.")


def _as_array(value: Any, what: str) -> np.ndarray:
    if isinstance(value, str | PathLike):
        raise InputError(f"{what} is text or a path, not numbers; open a file with `read` first.")
    if np.ma.is_masked(value):
        raise InputError(f"{what} is a masked array, whose hidden values would count; pass its `filled(...)` instead.")
    try:
        return np.asarray(value.data if isinstance(value, Scan) else value)
    except ValueError as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from None


def _channel_axis(data: np.ndarray, spacing: Any, like: Any) -> int | None:
    """Return the axis of an array that holds channels, where the caller has named none.

    The other arguments decide, if they show the number of spatial axes. Otherwise a short last axis holds channels,
    as in napari. A short first axis may as well hold slices, so it is asked about.
    """
    if isinstance(like, Mapping):
        like = next((np.atleast_2d(_as_array(points, "The seeds")) for points in like.values()), None)
    hint = () if like is None else np.shape(like) if hasattr(like, "shape") else _as_array(like, "The seeds").shape
    if data.ndim < 3 or hint == data.shape or np.size(spacing) == data.ndim:
        return None
    if hint in (data.shape[:-1], data.shape[1:]):
        return -1 if hint == data.shape[:-1] else 0 if is_channel_like(data.shape, 0) else None
    ndim = hint[-1] if len(hint) in (1, 2) and hint[-1] in (2, 3) else np.size(spacing) if np.ndim(spacing) else 0
    if ndim == data.ndim:
        return None
    is_flatter = ndim == data.ndim - 1
    if is_channel_like(data.shape, -1) or (data.shape[-1] in (3, 4) and (is_flatter or data.dtype == np.uint8)):
        return -1
    if data.ndim == 3 and is_channel_like(data.shape, 0):
        if is_flatter:
            return 0
        raise InputError(
            f"The image has shape {data.shape}, so its first axis may hold channels or slices; "
            "pass channel_axis=0 for channels, or three steps as spacing for slices (--channel-axis, --spacing)."
        )
    return None


def _is_picture(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return array.shape == shape and array.dtype.kind in "buif"


def _set_pixels(picture: np.ndarray) -> np.ndarray:
    """Return the indices of the non-zero pixels. Strokes fill few slices, so only those are searched."""
    planes = picture.reshape(len(picture), -1)
    used = np.flatnonzero(planes.any(axis=1))
    found = [np.flatnonzero(planes[n].astype(bool, copy=False)) + n * planes.shape[1] for n in used]
    return np.stack(np.unravel_index(np.concatenate([used[:0], *found]), picture.shape), axis=1)


def _pieces(pixels: np.ndarray, shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    """Return the connected pieces of a mask's pixels, numbered from 1."""
    masks.require_sparse(len(pixels), math.prod(shape))
    box = boxes.around_points(pixels)
    pieces = _labelled(masks.numbered(boxes.marked(pixels, box)))
    return {number: piece + boxes.corner(box) for number, piece in pieces.items()}


def _labelled(picture: np.ndarray) -> dict[int, np.ndarray]:
    pixels = _set_pixels(picture)
    values = picture[tuple(pixels.T)].astype(float)
    if not (np.isfinite(values) & (values == np.floor(values))).all():
        raise InputError("The seed labels are not all whole numbers; use 0 for no seed and 1, 2, ... for the parts.")
    order = np.argsort(values, kind="stable")
    ids, starts = np.unique(values[order], return_index=True)
    return {as_id(int(i)): group for i, group in zip(ids, np.split(pixels[order], starts[1:]), strict=False)}


def as_patch(pixels: Any, shape: tuple[int, ...], what: str) -> Patch:
    """Return a mask of the image's shape, or points, as a patch that holds at least one pixel."""
    if isinstance(pixels, tuple) and len(pixels) == 2 and isinstance(pixels[1], np.ndarray) and pixels[1].dtype == bool:
        return pixels  # a patch already
    pixels = _as_array(pixels, what)
    if _is_picture(pixels, shape):
        patch = patches.of_mask(pixels != 0)
        if patch[1].size:
            return patch
    elif len(points := as_points(pixels, shape, what)):
        return patches.of_points(points)
    raise InputError(f"{what} holds no pixel; pass a mask that is not empty, or points of shape (n, {len(shape)}).")


def require_parts(settings: Settings, ids: Iterable[int]) -> None:
    """Refuse settings for a part that does not exist."""
    if unknown := sorted(settings.parts.keys() - set(ids)):
        raise InputError(f"The settings name part {unknown[0]}, which has no seed; remove it from `parts`, or seed it.")


def as_pixels(pixels: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Return a mask of the image's shape, or points, as the (n, ndim) indices of pixels."""
    pixels = _as_array(pixels, what)
    return _set_pixels(pixels) if _is_picture(pixels, shape) else as_points(pixels, shape, what)
