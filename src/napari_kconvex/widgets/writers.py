"""The napari writer: Labels layers to any format that a result can be saved in."""

import napari
import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import affine_of
from napari_kconvex.io.results import save
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets.layers.image_source import source_of
from napari_kconvex.widgets.layers.results import result_of
from napari_kconvex.widgets.layers.transforms import LayerData, about


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Save the layers as one result. napari's dialog has asked before replacing a file; an open image's is kept."""
    try:
        _write(path, layers)
    except InputError as error:
        # napari takes a ValueError to mean that no writer fits, and drops its message.
        raise OSError(str(error)) from None
    return [path]


def _write(path: str, layers: list[LayerData]) -> None:
    result, viewer = result_of(layers), napari.current_viewer()
    opened = [layer for layer in viewer.layers if about(layer).get("sources")] if viewer else []
    source = result.scan
    if source is None:
        beneath = (
            source_of(layer, viewer).scan for layer in opened if _lie_alike(about(layer)["geometry"], result.geometry)
        )
        source = next((scan for scan in beneath if scan.shape == result.shape), None)
    inputs = [file for layer in opened for file in about(layer)["sources"]]
    save(result, path, overwrite=True, inputs=inputs, source=source)


def _lie_alike(a: Geometry, b: Geometry) -> bool:
    return np.allclose(affine_of(a), affine_of(b, a.units), atol=1e-3)
