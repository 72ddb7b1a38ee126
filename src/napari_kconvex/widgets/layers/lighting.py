"""Surface layers that are lit from behind the viewer.

napari's own light comes from the wrong side once a camera axis is flipped, as it is for a radiological view, and its
normals ignore the voxels' shape. So the shading is put into the vertices' colours.
"""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Surface
from napari.utils.color import ColorValue

from napari_kconvex.io.geometry import transformed
from napari_kconvex.results.meshes import Mesh
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.transforms import LayerData, about, noted


def surface_layer(mesh: Mesh, source: Source, name: str, colour: Any, *, translucent: bool = False) -> LayerData:
    """Return a layer for `light` to shade. `colour` is one, or a row for each vertex."""
    corners = transformed(mesh.vertices, source.matrix)[mesh.faces]
    across = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).repeat(3, axis=0)
    normals = np.stack([np.bincount(mesh.faces.ravel(), along, len(mesh.vertices)) for along in across.T], axis=1)
    normals *= np.sign(np.linalg.det(source.matrix)) / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    look = {"opacity": 0.45 if translucent else 1, "blending": "translucent_no_depth" if translucent else "translucent"}
    data, meta, kind = source.layer_data(tuple(mesh), "surface", name, shading="none", **look)
    tint = colour if np.ndim(colour) == 2 else ColorValue(colour)[:3]
    return data, noted(meta, normals=normals.astype(np.float32), colour=tint), kind


def light(layer: Surface, viewer: ViewerModel) -> None:
    """Shade a surface for the camera's present direction."""
    camera, notes = viewer.scene.camera, about(layer)
    towards = 0.5 * np.array(camera.up_direction) - camera.view_direction
    towards = towards[np.argsort(viewer.dims.displayed)] / np.linalg.norm(towards)
    facing = (notes["normals"] @ towards.astype(np.float32)).clip(0, 1)[:, None]
    layer.vertex_colors = ((0.22 + 0.72 * facing) * notes["colour"] + 0.15 * facing**24).clip(0, 1)
