"""Opening a session file by drag and drop: its image is found, and its widget goes on with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Layer

from napari_kconvex.errors import InputError
from napari_kconvex.io import images
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.widgets.readers import is_attended, read_layers
from napari_kconvex.workflows.session.files import read_session


def get_reader(path: str | list[str]) -> Any:
    return open_session if isinstance(path, str) and Path(path).is_file() else None


def open_session(path: str) -> list[tuple[None]]:
    """Add the layers to the viewer here, since the widget has to take them up. So there are none to return."""
    viewer, (frames, view) = napari.current_viewer(), read_session(path)
    if viewer is None:
        raise InputError("A session opens in a napari window; in Python, use `kc.Session.open`.")
    cells = next(iter(frames.values())).state.current.result.kind == "cells"
    widget = viewer.window.add_plugin_dock_widget("napari-kconvex", "Cells" if cells else "Segment object")[1]
    before, failure = list(viewer.layers), InputError(f"The image of {path} was not found; open it first.")
    for layer in _candidates(viewer, Path(path), view.get("image")):
        try:
            widget.choice.image.value = layer
            widget.files.go_on(layer, frames, view)
            return [(None,)]
        except InputError as error:
            failure = error
            for added in [other for other in viewer.layers if other not in before]:
                viewer.layers.remove(added)
    raise failure


def _candidates(viewer: "napari.Viewer", session: Path, recorded: str | None) -> Iterator[Image]:
    """Yield the open images, then the file that the session names or that is named like it, then the user's choice."""
    yield from [layer for layer in viewer.layers if isinstance(layer, Image) and "role" not in about(layer)]
    alike = (file for file in sorted(session.parent.iterdir()) if images.stem(file) == session.stem)
    for file in dict.fromkeys([*([(session.parent / recorded).resolve()] if recorded else []), *alike]):
        if file.exists() and images.is_image(file) and not images.is_segmentation(file):
            yield from _opened(viewer, file)
    if is_attended() and (chosen := dialogs.ask_to_open(None, f"Where is the image of {session.name}?", "Images", "")):
        yield from _opened(viewer, chosen.parent if images.is_dicom(chosen) else chosen)


def _opened(viewer: "napari.Viewer", file: Path) -> list[Image]:
    layers = [viewer.add_layer(Layer.create(*layer)) for layer in read_layers(str(file)) if layer[0] is not None]
    return [layer for layer in layers if isinstance(layer, Image)][:1]
