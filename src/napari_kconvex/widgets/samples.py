"""The samples under File > Open Sample. They are generated or come with scikit-image, so nothing is downloaded."""

import numpy as np
from skimage import data

from napari_kconvex.scan import Geometry, Scan
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.styles import mark_style
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted, placed
from napari_kconvex.workflows.cells import segment_cells
from napari_kconvex.workflows.phantom import Phantom, cell_phantom, ct_phantom
from napari_kconvex.workflows.tracking.phantom import movie_phantom

_PIXELS = Geometry((1.0, 1.0))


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


def lesion_layers() -> list[LayerData]:
    """Return a CT-like phantom with a liver, its lesions and a spleen, and no seeds."""
    return scan_layers(ct_phantom(lesions=True).scan, "phantom")


def tissue_layers() -> list[LayerData]:
    """Return colonic glands, with blue nuclei and a brown stain (Center for Microscopy and Molecular Imaging)."""
    return scan_layers(Scan(data.immunohistochemistry(), _PIXELS, channel_axis=2), "tissue")


def coin_layers() -> list[LayerData]:
    """Return Greek coins from Pompeii (Brooklyn Museum) under two bars, with the labels of what is left to see."""
    image = data.coins().copy()
    labels = segment_cells(image).labels
    rows, columns = np.indices(image.shape)
    bars = (np.abs(rows - 0.05 * columns - 128) < 11) | (np.abs(columns + 0.08 * rows - 246) < 13)
    image[bars], labels[bars] = 20, 0
    marks = {"visible coins": labels, "bars": bars.astype(np.uint8)}
    return scan_layers(Scan(image, _PIXELS), "coins") + [
        (picture, placed(_PIXELS, name, opacity=0.3), "labels") for name, picture in marks.items()
    ]


def _with_marks(scan: Scan, name: str, marks: dict[str, np.ndarray], cells: bool, **style: object) -> list[LayerData]:
    ((pixels, meta, kind),) = scan_layers(scan, name)
    layers = [(pixels, meta | style, kind)]
    for role, drawn in marks.items():
        kind = "labels" if drawn.shape == scan.shape else "points"
        own = placed(scan.geometry, f"{name} {role}", **mark_style(role, kind, scan.shape))
        layers.append((drawn, noted(own, role=role, own=True, fresh=True, owner=(about(meta)["scan"], cells)), kind))
    return layers
