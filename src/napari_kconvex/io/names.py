"""The endings of file names, of which some have two pieces."""

from collections.abc import Iterable
from pathlib import Path

from napari_kconvex.io.read_errors import PathLike

_DOUBLE = (".nii.gz", ".seg.nrrd", ".ome.tif", ".ome.tiff", ".ome.zarr", ".mrk.json")

MESH_FORMATS = {
    "STL": ".stl",
    "GLB, with names and colours": ".glb",
    "PLY, with colours": ".ply",
    "OBJ, with a named group an object": ".obj",
}


def ending(path: PathLike, among: Iterable[str]) -> str:
    """Return the longest of the lower-case endings `among` that the name has in any letter case, or ""."""
    name = Path(path).name.lower()
    return max((end for end in among if name.endswith(end)), key=len, default="")


def stem(path: PathLike) -> str:
    """Return the name without its ending: "ct" for "ct.nii.gz"."""
    path, double = Path(path), ending(path, _DOUBLE)
    if double:
        return path.name[: -len(double)]
    return path.name if path.is_dir() and path.suffix.lower() != ".zarr" else path.stem
