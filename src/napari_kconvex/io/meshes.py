"""Writing the surface of a 3D result as STL, PLY or OBJ."""

import numpy as np
import trimesh

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import affine_of, transformed
from napari_kconvex.io.names import ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.results.meshes import Mesh, merged, surfaces
from napari_kconvex.results.segmentation import Segmentation

MESH_FORMATS = {"STL": ".stl", "PLY": ".ply", "OBJ, with a named group an object": ".obj"}


def write_meshes(result: Segmentation, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a smooth surface of each object, in the LPS coordinates and the units of the image's header."""
    inputs = result.scan.sources if result.scan else ()
    check_output(path, overwrite=overwrite, inputs=inputs, suffixes=MESH_FORMATS.values())
    affine = affine_of(result.geometry)
    # Reversing (z, y, x) is a mirroring, and so may the header be; each one turns the faces inside out.
    turn = slice(None, None, -1 if np.linalg.det(affine) > 0 else 1)
    meshes = {
        name: Mesh(transformed(mesh.vertices[:, ::-1], affine), mesh.faces[:, turn])
        for name, mesh in surfaces(result).items()
    }
    if not meshes:
        raise InputError("The result is empty, so it has no surface; segment something first.")
    kind = ending(path, MESH_FORMATS.values())[1:]
    surface: trimesh.Scene | trimesh.Trimesh
    if kind == "obj":
        surface = trimesh.Scene()
        for name, mesh in meshes.items():
            # White space would end the name, and a backslash would join the next line to it.
            word = "_".join(name.replace("\\", " ").split())
            surface.add_geometry(trimesh.Trimesh(*mesh, process=False), geom_name=word)
    else:
        surface = trimesh.Trimesh(*merged(meshes.values()), process=False)
    with atomic(path, overwrite=overwrite, inputs=inputs) as temporary:
        surface.export(str(temporary), kind)
