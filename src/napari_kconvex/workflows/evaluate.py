"""Scoring a saved result against a saved truth, in the way that suits what they hold."""

from pathlib import Path
from typing import Literal

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.images import open_stored, read
from napari_kconvex.io.labels import grid_mapping, read_labels
from napari_kconvex.io.names import ending
from napari_kconvex.io.results import load
from napari_kconvex.results import scores
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan

Kind = Literal["mask", "instances", "partition", "image"]


def compare(
    result_path: Path, truth_path: Path, kind: Kind | None = None, *, label: int | None = None, iou: float = 0.5
) -> tuple[Kind, str, dict[str, float]]:
    """Return the kind of comparison, the unit of its distances, and the scores. `label` picks one true object."""
    if label is not None and kind not in (None, "mask"):
        raise InputError(f"A label picks one mask of the truth, so it cannot be scored as {kind}; give one of the two.")
    if kind == "image":
        rebuilt, original = read(result_path), read(truth_path)
        if rebuilt.time_axis is not None or original.time_axis is not None:
            raise InputError("An image to score has a time axis; score one time point at a time.")
        return kind, "", scores.image_scores(rebuilt.channels(), original.channels(), channel_axis=0)
    result = load(result_path)
    truth = read_truth(truth_path, result)
    chosen = kind or ("mask" if label is not None else _suiting(result, truth))
    if chosen == "instances":
        return chosen, "", scores.instance_scores(result, truth, iou)
    if chosen == "partition":
        partitions = truth.labels if isinstance(truth, Segmentation) else truth
        return chosen, "", scores.partition_scores(result.labels, partitions)
    mask = _object(truth, truth_path, len(result.shape), label, joined=kind == "mask")
    return chosen, result.units, scores.mask_scores(result.union, mask, result.spacing)


def read_truth(path: Path, like: Scan | Segmentation) -> Segmentation | np.ndarray:
    """Return a segmentation, a stack with a plane an instance or annotator, or labels on the grid of `like`."""
    if ending(path, [".seg.nrrd", ".dcm"]):
        truth = load(path, like)
        if truth.shape == like.shape and grid_mapping(path, truth, like) is None:
            return truth
    else:
        data = open_stored(path, as_labels=True).data
        if data.shape[1:] == like.shape and len(data) > 1:
            return np.asarray(data)
    return read_labels(path, like)


def read_object(path: Path, like: Scan | Segmentation, label: int | None = None) -> np.ndarray:
    """Return the mask of the truth's one object, or of the one that `label` picks."""
    return _object(read_truth(path, like), path, len(like.shape), label, joined=False)


def _suiting(result: Segmentation, truth: Segmentation | np.ndarray) -> Kind:
    if isinstance(truth, np.ndarray) and truth.ndim > len(result.shape):
        return "partition" if any(len(np.unique(plane[plane != 0])) > 1 for plane in truth) else "instances"
    if _objects(truth) <= 1 and (result.kind == "object" or len(result.parts) > 1):
        return "mask"
    if result.kind == "cells":
        return "instances"
    if any(len(part.seeds) for part in result.parts):
        return "mask"
    return "partition" if result.union.all() else "instances"


def _object(truth: Segmentation | np.ndarray, path: Path, ndim: int, label: int | None, *, joined: bool) -> np.ndarray:
    """Return one object's mask. Several objects count as one only if they are to be `joined`."""
    if label is None and not joined and _objects(truth) > 1:
        raise InputError(f"{path} has the labels {_listed(_labels_of(truth))}; pick the object's with --label.")
    if label is not None and label not in _labels_of(truth):
        raise InputError(f"{path} has no label {label}; its labels are {_listed(_labels_of(truth))}.")
    if isinstance(truth, Segmentation):
        return truth.union if label is None else truth.mask(label)
    mask = truth != 0 if label is None else truth == label
    return mask.any(axis=0) if mask.ndim > ndim else mask


def _objects(truth: Segmentation | np.ndarray) -> int:
    return len({part.object for part in truth.parts} if isinstance(truth, Segmentation) else _labels_of(truth))


def _labels_of(truth: Segmentation | np.ndarray) -> list[int]:
    return truth.ids if isinstance(truth, Segmentation) else np.unique(truth[truth != 0]).tolist()


def _listed(labels: list[int]) -> str:
    return ", ".join(map(str, labels[:12])) + (", ..." if len(labels) > 12 else "") or "none"
