"""Writing the surface of a 3D result as STL, PLY or OBJ."""

from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.failures import PathLike
from napari_kconvex.io.names import ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.space import affine_of, transformed
from napari_kconvex.results.meshes import Mesh, merged, surfaces
from napari_kconvex.results.segmentation import Segmentation

MESH_FORMATS = {"STL": ".stl", "PLY": ".ply", "OBJ, with a named group an object": ".obj"}
_SPACE = "SPACE=LPS"  # 3D Slicer reads the coordinate system from the header comment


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
    write = {".stl": _write_stl, ".ply": _write_ply, ".obj": _write_obj}[ending(path, MESH_FORMATS.values())]
    with atomic(path, overwrite=overwrite, inputs=inputs) as temporary:
        write(meshes, temporary)


def _write_stl(meshes: dict[str, Mesh], path: Path) -> None:
    vertices, faces = merged(meshes.values())
    rows = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    corners = rows["corners"] = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    rows["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), np.finfo(float).tiny)
    path.write_bytes(_SPACE.ljust(80).encode() + len(rows).to_bytes(4, "little") + rows.tobytes())


def _write_ply(meshes: dict[str, Mesh], path: Path) -> None:
    vertices, faces = merged(meshes.values())
    rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    rows["count"], rows["corners"] = 3, faces
    header = [
        *("ply", "format binary_little_endian 1.0", f"comment {_SPACE}", f"element vertex {len(vertices)}"),
        *(f"property float {axis}" for axis in "xyz"),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    path.write_bytes("\n".join(header).encode() + vertices.astype("<f4").tobytes() + rows.tobytes())


def _write_obj(meshes: dict[str, Mesh], path: Path) -> None:
    first = 1
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {_SPACE}\n")
        for name, (vertices, faces) in meshes.items():
            # White space would end the name, and a backslash would join the next line to it.
            file.write("o " + "_".join(name.replace("\\", " ").split()) + "\n")
            np.savetxt(file, vertices, "v %.7g %.7g %.7g")
            np.savetxt(file, faces + first, "f %d %d %d")
            first += len(vertices)
