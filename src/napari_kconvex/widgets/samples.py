"""The samples under File > Open Sample. They are generated, so nothing is downloaded."""

import numpy as np

from napari_kconvex.scan import Scan
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.styles import mark_style
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted, placed
from napari_kconvex.workflows.phantom import Phantom, cell_phantom, ct_phantom
from napari_kconvex.workflows.tracking.phantom import movie_phantom


def phantom_layers(phantom: Phantom | None = None) -> list[LayerData]:
    """Return a CT-like phantom, with seeds and background that the object widget takes up."""
    phantom = phantom or ct_phantom()
    marks = {"seeds": phantom.seeds.copy(), "background": phantom.background.astype(np.uint8)}
    return _with_marks(phantom.scan, "phantom", marks, cells=False, contrast_limits=phantom.window)


def cell_layers() -> list[LayerData]:
    """Return generated overlapping cells, with clicks that the cells widget takes up."""
    phantom = cell_phantom()
    return _with_marks(phantom.scan, "generated", {"seeds": phantom.clicks}, cells=True)


def movie_layers() -> list[LayerData]:
    """Return a generated movie of cells that wander over each other and divide."""
    return scan_layers(movie_phantom(1)[0], "movie")


def _with_marks(scan: Scan, name: str, marks: dict[str, np.ndarray], cells: bool, **style: object) -> list[LayerData]:
    ((data, meta, kind),) = scan_layers(scan, name)
    layers = [(data, meta | style, kind)]
    for role, drawn in marks.items():
        kind = "labels" if drawn.shape == scan.shape else "points"
        own = placed(scan.geometry, f"{name} {role}", **mark_style(role, kind, scan.shape))
        layers.append((drawn, noted(own, role=role, own=True, fresh=True, owner=(about(meta)["scan"], cells)), kind))
    return layers
