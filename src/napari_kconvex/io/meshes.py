"""Writing the surfaces of a 3D result as GLB, STL, PLY or OBJ."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import affine_of, factor, transformed
from napari_kconvex.io.names import MESH_FORMATS, ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.results.colours import as_bytes, colour_of, object_colours
from napari_kconvex.results.segmentation import Colour, Segmentation

if TYPE_CHECKING:
    import trimesh


_PARENT_OPACITY = 0.35
_LPS_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
"""In glTF, y points up and z to the front."""


def write_meshes(
    result: Segmentation,
    path: PathLike,
    *,
    separate: bool = False,
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
) -> list[Path]:
    """Write a smooth surface of each object, in the LPS coordinates and the units of the image's header.

    With `separate`, each object has a file, such as `case_liver.stl` for `case.stl`. The files are returned.
    """
    inputs = (*inputs, *(result.scan.sources if result.scan else ()))
    path = check_output(path, overwrite=overwrite or separate, inputs=inputs, suffixes=MESH_FORMATS.values())
    suffix, meshes = ending(path, MESH_FORMATS.values()), _placed(result)
    if not meshes:
        raise InputError("The result is empty, so it has no surface; segment something first.")
    files = {path: meshes}
    if separate:
        stem, words = path.name[: -len(suffix)], _words(meshes)
        files = {path.with_name(f"{stem}_{words[name]}{suffix}"): {name: mesh} for name, mesh in meshes.items()}
        for file in files:
            check_output(file, overwrite=overwrite, inputs=inputs)
    cells = result.kind == "cells"
    colours = {part.object: colour_of(part) for part in result.parts} if cells else object_colours(result)
    for file, own in files.items():
        with atomic(file, overwrite=overwrite, inputs=inputs) as draft:
            if suffix == ".glb":
                _scene(own, colours, result).export(str(draft), "glb", include_normals=True)  # they smooth the shading
            else:
                _joined(own, colours, suffix).export(str(draft), suffix[1:])
    return list(files)


def _placed(result: Segmentation) -> "dict[str, trimesh.Trimesh]":
    import trimesh

    from napari_kconvex.results.meshes import surfaces

    affine = affine_of(result.geometry)
    # Reversing (z, y, x) is a mirroring, and so may the header be; each one turns the faces inside out.
    turn = slice(None, None, -1 if np.linalg.det(affine) > 0 else 1)
    return {
        name: trimesh.Trimesh(transformed(mesh.vertices[:, ::-1], affine), mesh.faces[:, turn], process=False)
        for name, mesh in surfaces(result).items()
    }


def _words(names: Iterable[str]) -> dict[str, str]:
    """Return each name as one word that is safe in a file's name, and differs from the others in more than case."""
    words: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        word = re.sub(r"[^\w-]+", "_", name)[:50].strip("_") or "object"
        while word.casefold() in taken:
            word += f"_{len(words) + 1}"
        words[name] = word
        taken.add(word.casefold())
    return words


def _scene(meshes: "dict[str, trimesh.Trimesh]", colours: dict[str, Colour], result: Segmentation) -> "trimesh.Scene":
    """Return a node an object, which turns its mesh upright and scales it to glTF's metres. Parents are translucent."""
    import trimesh

    scene, upright = trimesh.Scene(), np.eye(4)
    upright[:3, :3] = _LPS_TO_GLTF * factor(result.units, "m")
    parents = {each.parent for each in result.objects if each.name in meshes}
    scene.graph.base_frame = next(name for n in range(len(meshes) + 1) if (name := "world" + "_" * n) not in meshes)
    for name, mesh in meshes.items():
        srgb = np.array(colours[name])
        linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
        material = trimesh.visual.material.PBRMaterial(
            name,
            baseColorFactor=[*linear, _PARENT_OPACITY if name in parents else 1.0],
            alphaMode="BLEND" if name in parents else "OPAQUE",
            metallicFactor=0.0,
            roughnessFactor=0.6,
        )
        mesh.visual = trimesh.visual.TextureVisuals(material=material)
        scene.add_geometry(mesh, name, name, transform=upright)
    return scene


def _joined(meshes: "dict[str, trimesh.Trimesh]", colours: dict[str, Colour], suffix: str) -> "trimesh.parent.Geometry":
    import trimesh

    if suffix == ".obj":
        groups: dict[str, trimesh.parent.Geometry] = {word: meshes[name] for name, word in _words(meshes).items()}
        return trimesh.Scene(groups)
    for name, mesh in meshes.items() if suffix == ".ply" else ():
        mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=as_bytes(colours[name]))
    return trimesh.util.concatenate(list(meshes.values()))
