"""Scores of a result against the truth. Each function returns named numbers, ready to print or to put in a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.results.segmentation import Segmentation

Instances = Segmentation | np.ndarray
"""A result, a label image, or a stack with one mask a plane. A stack has an axis more than what it is compared with,
unless both are boolean stacks."""


def mask_scores(result: ArrayLike, truth: ArrayLike, spacing: Sequence[float] | None = None) -> dict[str, float]:
    """Compare two masks; any non-zero pixel is in.

    Returns `dice`, `iou`, `precision` and `recall`, and in the units of `spacing` the `mean_surface_distance`,
    `hausdorff_95` and `hausdorff`: the mean, 95th percentile and greatest distance from a surface pixel of either mask
    to the nearest of the other. Two empty masks agree fully; if only one is empty the distances are infinite.

    Examples
    --------
    >>> mask_scores([[1, 1, 1, 0]], [[0, 0, 1, 0]])["dice"]
    0.5
    """
    a, b = (_numbers(mask, "A mask").astype(bool, copy=False) for mask in (result, truth))
    _require_same(a.shape, b.shape)
    steps = np.ones(a.ndim) if spacing is None else np.asarray(spacing, float)
    if steps.shape != (a.ndim,) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"spacing is {spacing}; give {a.ndim} positive numbers.")
    axes = tuple(axis for axis, n in enumerate(a.shape) if n > 1) or (0,)
    box = boxes.around_mask(a | b)
    a, b = a[box], b[box]
    found, true, both = (int(np.count_nonzero(mask)) for mask in (a, b, a & b))
    if found and true:
        ours, theirs = (np.argwhere(_surface(mask, axes)) * steps for mask in (a, b))
        distances = np.r_[KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]]
        mean, most, greatest = distances.mean(), np.percentile(distances, 95), distances.max()
    else:
        mean = most = greatest = np.inf if found or true else 0.0
    return {
        **_agreement(both, found, true, "dice"),
        "iou": both / (found + true - both) if found or true else 1.0,
        "mean_surface_distance": float(mean),
        "hausdorff_95": float(most),
        "hausdorff": float(greatest),
    }


@dataclass(frozen=True, eq=False)
class Matching:
    """A one-to-one pairing. Each array has an entry a true instance, by rising id; `partner` is 0 for none."""

    truth_ids: np.ndarray
    partner: np.ndarray
    dice: np.ndarray
    iou: np.ndarray
    n_found: int


def match_instances(result: Instances, truth: Instances, iou: float = 0.5, *, by_order: bool = False) -> Matching:
    """Pair instances, which may overlap: as many pairs as possible at `iou` or above, then the greatest total IoU.

    With `by_order` the i-th of the result is paired with the i-th of the truth, as when each came from a click.
    """
    if not 0 < iou <= 1:
        raise InputError(f"The IoU threshold is {iou}; give a number above 0 and up to 1.")
    result, truth = (x if isinstance(x, Segmentation) else _numbers(x, "A label image") for x in (result, truth))
    ndim = min(len(result.shape), len(truth.shape))
    if ndim > 2 and all(isinstance(x, np.ndarray) and x.dtype == bool for x in (result, truth)):
        ndim = max(len(result.shape), len(truth.shape)) - 1
    _require_same(result.shape[-ndim:], truth.shape[-ndim:])
    (ids, ours), (truth_ids, theirs) = _members(result, ndim), _members(truth, ndim)
    shared = (theirs @ ours.T).tocoo()
    sizes = np.diff(theirs.indptr)[shared.row] + np.diff(ours.indptr)[shared.col]
    overlap = shared.data / (sizes - shared.data)
    rows, columns = len(truth_ids), len(ids)
    if by_order and rows != columns:
        raise InputError(f"The result has {columns} instances and the truth {rows}; match them by overlap instead.")
    chosen = np.arange(rows)
    if rows and not by_order:
        # A pair that counts outweighs all that do not, and each true instance has a spare column to stay single in.
        worth = sparse.coo_array((1 + overlap + (overlap >= iou) * rows, (shared.row, shared.col)), shared.shape)
        choices = sparse.csr_matrix(sparse.hstack([worth, sparse.eye_array(rows)]))
        chosen = min_weight_full_bipartite_matching(choices, maximize=True)[1]
    paired = np.zeros(rows)
    kept = chosen[shared.row] == shared.col
    paired[shared.row[kept]] = overlap[kept]
    partner = np.append(ids, 0)[np.minimum(chosen, columns)]
    return Matching(truth_ids, partner, 2 * paired / (1 + paired), paired, columns)


def instance_scores(
    result: Instances, truth: Instances, iou: float = 0.5, *, by_order: bool = False
) -> dict[str, float]:
    """Compare instances, paired as by `match_instances`.

    Returns the counts `found`, `true` and `matched` (at `iou` or above), their `f1`, `precision` and `recall`, and
    `mean_dice` over every true instance, one without a partner counting 0.
    """
    matching = match_instances(result, truth, iou, by_order=by_order)
    found, true, matched = matching.n_found, len(matching.truth_ids), int((matching.iou >= iou).sum())
    mean_dice = float(matching.dice.mean()) if true else float(not found)
    counts = {"found": found, "true": true, "matched": matched}
    return {"mean_dice": mean_dice, **_agreement(matched, found, true, "f1"), **counts}


def partition_scores(labels: ArrayLike, truths: ArrayLike) -> dict[str, float]:
    """Compare a partition with one other, or with a stack of them. Every value is a region, 0 too.

    Returns the means over the stack of the Rand index (`pri`, the probabilistic Rand index), the global consistency
    error (`gce`) and the variation of information in bits (`voi`).
    """
    from skimage.metrics import variation_of_information
    from sklearn.metrics import rand_score
    from sklearn.metrics.cluster import contingency_matrix

    labels, truths = _numbers(labels, "A partition"), _numbers(truths, "A partition")
    truths = truths if truths.ndim > labels.ndim else truths[None]
    _require_same(labels.shape, truths.shape[1:])
    ours, rows = np.unique(labels.ravel(), return_inverse=True)[1], []
    for truth in truths:
        theirs = np.unique(truth.ravel(), return_inverse=True)[1]
        table = sparse.csr_array(contingency_matrix(ours, theirs, sparse=True), dtype=float)
        kept = max((table.power(2).sum(axis=axis) / table.sum(axis=axis)).sum() for axis in (0, 1))
        rows.append((rand_score(theirs, ours), 1 - kept / ours.size, variation_of_information(theirs, ours).sum()))
    return dict(zip(("pri", "gce", "voi"), np.mean(rows, axis=0).clip(min=0).tolist(), strict=True))


def image_scores(rebuilt: ArrayLike, original: ArrayLike, channel_axis: int | None = None) -> dict[str, float]:
    """Compare an image with its original, over the pixels that are finite in both.

    Returns the image `fidelity`, `1 - sum(error^2) / sum(original^2)`; the mean squared error `mse`; the
    signal-to-noise ratio `snr` in decibels; and Wang and Bovik's `quality_index` over the whole image, averaged over
    the channels.
    """
    from skimage.metrics import mean_squared_error

    rebuilt, original = np.asarray(rebuilt), np.asarray(original)
    _require_same(rebuilt.shape, original.shape)
    if {rebuilt.dtype.kind, original.dtype.kind} - set("buif"):
        raise InputError("An image to score does not hold real numbers; pass an array of pixels.")
    if channel_axis is None:
        rebuilt, original = rebuilt[None], original[None]
    elif -original.ndim <= channel_axis < original.ndim:
        rebuilt, original = np.moveaxis(rebuilt, channel_axis, 0), np.moveaxis(original, channel_axis, 0)
    else:
        raise InputError(f"channel_axis is {channel_axis}, but the image has {original.ndim} axes.")
    known = (np.isfinite(rebuilt) & np.isfinite(original)).all(axis=0)
    if not known.any():
        raise InputError("No pixel is finite in both images; check that they are the right ones.")
    y, x = rebuilt[:, known].astype(float), original[:, known].astype(float)
    error, power = float(mean_squared_error(x, y)), float(np.mean(x**2))
    loss = error / power if power else np.inf if error else 0.0
    mean_x, mean_y = x.mean(axis=1), y.mean(axis=1)
    covariance = ((x - mean_x[:, None]) * (y - mean_y[:, None])).mean(axis=1)
    quality = np.ones(len(x))
    for top, bottom in (covariance, x.var(axis=1) + y.var(axis=1)), (mean_x * mean_y, mean_x**2 + mean_y**2):
        quality *= np.divide(2 * top, bottom, out=np.ones(len(x)), where=bottom > 0)
    snr = -10 * float(np.log10(loss)) if loss else np.inf
    return {"fidelity": 1 - loss, "mse": error, "snr": snr, "quality_index": float(quality.mean())}


def _agreement(both: int, found: int, true: int, harmonic_mean: str) -> dict[str, float]:
    return {
        harmonic_mean: 2 * both / (found + true) if found or true else 1.0,
        "precision": both / found if found else float(not true),
        "recall": both / true if true else float(not found),
    }


def _surface(mask: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Return the pixels of a mask that share a face, along one of `axes`, with its outside."""
    inner = mask.copy()
    for axis in axes:
        inner &= ndimage.minimum_filter1d(mask, 3, axis, mode="constant")
    return mask & ~inner


def _members(instances: Instances, ndim: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the rising ids, and a matrix with a row an instance that is 1 at its flat pixels."""
    shape = instances.shape[-ndim:]
    if len(instances.shape) > ndim + isinstance(instances, np.ndarray):
        raise InputError(f"Instances of shape {instances.shape} cannot be compared with an image of shape {shape}.")
    if isinstance(instances, Segmentation):
        parts = sorted(instances.parts, key=lambda part: part.id)
        groups = [np.ravel_multi_index(tuple(patches.pixels(p.pixels).T), shape) for p in parts]
        ids, pixels = np.array([part.id for part in parts], int), np.concatenate([np.empty(0, int), *groups])
        rows = np.repeat(np.arange(len(parts)), [len(group) for group in groups])
    elif instances.ndim > ndim:
        ids = np.arange(1, len(instances) + 1)
        rows, pixels = np.divmod(np.flatnonzero(instances), np.prod(shape))
    else:
        pixels = np.flatnonzero(instances)
        ids, rows = np.unique(instances.ravel()[pixels].astype(np.int64), return_inverse=True)
    return ids, sparse.csr_array((np.ones(len(rows), np.int64), (rows, pixels)), (len(ids), int(np.prod(shape))))


def _numbers(value: Any, what: str) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "buif" or not array.ndim or 0 in array.shape[-2:]:
        raise InputError(f"{what} has shape {array.shape} and type {array.dtype}; pass an array of labels.")
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.floor(array))).all():
        raise InputError(f"{what} holds values that are not whole numbers; threshold or label it first.")
    return array


def _require_same(result: tuple[int, ...], truth: tuple[int, ...]) -> None:
    if result != truth:
        raise InputError(f"The result has shape {result} and the truth {truth}; score images of the same grid.")
