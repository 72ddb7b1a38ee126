"""napari readers, for the files that napari by itself opens wrongly or not at all."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_kconvex.io import images
from napari_kconvex.io.formats.raw_image import RawImage, Series
from napari_kconvex.io.labels import label_scan
from napari_kconvex.io.masks import is_binary
from napari_kconvex.io.results import from_stored, load
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.results import result_layers
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted, placed

_LABEL_NAMES = re.compile(r"(?<![a-z])(seg|segmentation|labels?|masks?|truth|gt|seeds?)(?![a-z])")
_FEW_LABELS = 32
_SPARSE, _LONE = 0.01, 0.02
"""The most that clicks mark of an image, and the most that a label image has of pixels unlike all their neighbours."""


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """Return a reader, or None to leave the file to napari: pictures, and TIFF that states nothing but its pixels."""
    paths = [Path(one) for one in (path if isinstance(path, list) else [path])]
    if len(paths) != 1 or not paths[0].exists():
        return None
    kind = images.format_of(paths[0])
    if kind == "tiff":
        from napari_kconvex.io.formats.tiff import says_more_than_pixels

        return read_layers if says_more_than_pixels(paths[0]) else None
    return None if kind in (None, "pictures") else read_layers


def get_plain_reader(path: str | list[str]) -> Callable[[Any], Any] | None:
    """Return napari's own reader for the TIFF and folders that `get_reader` declines.

    napari remembers a choice of plugin for all names of one pattern, and then asks no other.
    """
    from napari_builtins.io import napari_get_reader

    first = Path(path[0] if isinstance(path, list) else path)
    return napari_get_reader(path) if images.format_of(first) in (None, "tiff") and not get_reader(path) else None


def missed_header(layer: Layer) -> str:
    """Return a sentence if another reader has opened a layer's TIFF without the pixel size or axes that it states."""
    path = layer.source.path
    if path and not about(layer) and set(layer.scale) == {1} and Path(path).is_file() and get_reader(str(path)):
        return (
            f"Layer '{layer.name}' was opened without the pixel size or axes that its file states. "
            "Open it with File > Open with Plugin, and pick k-convexity."
        )
    return ""


def read_layers(path: str | list[str]) -> list[LayerData]:
    file = Path(path[0] if isinstance(path, list) else path)
    name = images.stem(file)
    if images.is_segmentation(file):
        return result_layers(load(file), name)
    found = images.find_series(file)
    if len(found) == 1:
        return _series_layers(file, found, 0, name)
    layers: list[LayerData] = []
    for number in _chosen(name, [f"{number}: {one.about}" for number, one in enumerate(found, 1)]):
        shown = {"visible": False} if layers else {}
        more = _series_layers(file, found, number, f"{name} series {number + 1}")
        layers += [(data, meta | shown, kind) for data, meta, kind in more]
    nothing: Any = [(None,)]
    return layers or nothing


def is_attended() -> bool:
    """Whether an event loop runs, so that someone is there to answer a dialog."""
    from qtpy.QtCore import QThread

    thread = QThread.currentThread()
    return thread is not None and thread.loopLevel() > 0


def _chosen(name: str, series: list[str]) -> list[int]:
    """Ask which series to open. A script, which nobody is there to answer for, gets them all."""
    from napari.utils.notifications import show_info
    from qtpy.QtWidgets import QApplication, QInputDialog

    everything = list(range(len(series)))
    if not is_attended():
        show_info(f"{len(series)} series were opened, each as a layer; only the first is visible.")
        return everything
    choices = [*series, "All"]
    question = f"There are {len(series)} series. Which one shall be opened?"
    answer, accepted = QInputDialog.getItem(QApplication.activeWindow(), name, question, choices, editable=False)
    return [] if not accepted else everything if answer == "All" else [choices.index(answer)]


def _series_layers(file: Path, found: list[Series], number: int, name: str) -> list[LayerData]:
    """A TIFF that is named as labels is tried as stored numbers first, since a palette would turn them into colours."""
    if _LABEL_NAMES.search(name.lower()) and images.format_of(file) == "tiff":
        layers = _layers(images.read_series(file, images.find_series(file, as_labels=True)[number]), name)
        if layers[0][2] == "labels":
            return layers
    stored = images.read_series(file, found[number])
    return _layers(_with_z_step(stored, name), name)


def _with_z_step(stored: RawImage, name: str) -> RawImage:
    """Ask for the step between slices where the file lacks it. Without an answer the stack is measured in pixels."""
    from napari.utils.notifications import show_warning
    from qtpy.QtWidgets import QApplication, QInputDialog

    if "content" in (stored.record or {}) or not images.lacks_z_step(stored, images.as_scan(stored)):
        return stored
    (height, width), units = stored.geometry.spacing, stored.geometry.units
    fact = f"'{name}' has pixels of {height:g} x {width:g} {units}, but states no step between its slices."
    if is_attended():
        question = f"{fact}\nStep in {units}:"
        step, accepted = QInputDialog.getDouble(QApplication.activeWindow(), name, question, 0, 0, 1e9, 6)
        if accepted and step > 0:
            return images.with_z_step(stored, step)
    show_warning(f"{fact} It is measured in pixels until you set the layer's scale and units.")
    return stored


def _layers(stored: RawImage, name: str) -> list[LayerData]:
    is_lazy = not isinstance(stored.data, np.ndarray)
    if not is_lazy and stored.record and "content" in stored.record:
        return result_layers(from_stored(stored), name)
    scan = images.as_scan(stored)
    if not is_lazy and scan.data.ndim == len(scan.shape) and (stored.label_names or _are_labels(scan.data, name)):
        return [(label_scan(stored).data, noted(placed(scan.geometry, name), names=stored.label_names), "labels")]
    if not stored.coarser:
        return scan_layers(scan, name)
    levels = [scan_layers(level, name) for level in images.pyramid(stored)]
    return [
        ([data for data, _, _ in channel], channel[0][1] | {"multiscale": True}, "image")
        for channel in zip(*levels, strict=True)
    ]


def _are_labels(data: np.ndarray, name: str) -> bool:
    """Whether whole numbers are labels: they are few or the file's name says so, and they form flat regions."""
    is_named, low, high = bool(_LABEL_NAMES.search(name.lower())), data.min(), data.max()
    if low != 0 or not (high < 2**31 if is_named else high <= _FEW_LABELS and data.dtype.kind != "f"):
        return False
    if data.dtype.kind == "f" and (data != np.floor(data)).any():
        return False
    is_clicks = is_named and int(np.count_nonzero(data)) < _SPARSE * data.size
    return is_binary(data) or is_clicks or _is_piecewise_flat(data, may_be_nested=is_named)


def _is_piecewise_flat(data: np.ndarray, *, may_be_nested: bool) -> bool:
    """Whether an array has neither the lone pixels of noise nor, like a smooth image, mostly steps of 1."""
    planes = data.reshape(-1, *data.shape[-2:])
    used = np.flatnonzero(planes.any(axis=(1, 2)))
    planes = planes[used[:: len(used) // 8 + 1]].astype(np.int32)
    padded, (height, width) = np.pad(planes, [(0, 0), (1, 1), (1, 1)]), planes.shape[1:]
    is_lone, steps, borders = planes > 0, 0, 0
    for y, x in product(range(3), repeat=2):
        if (y, x) != (1, 1):
            beside = padded[:, y : y + height, x : x + width]
            is_lone &= beside != planes
            steps += int(((planes == beside + 1) & (beside > 0)).sum())
            borders += int(((planes > 0) & (beside == 0)).sum())
    return bool(is_lone.sum() <= _LONE * np.count_nonzero(planes)) and (may_be_nested or steps <= 2 * borders)
