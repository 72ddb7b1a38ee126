import meshio
import numpy as np
import pytest

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.io.meshes import write_meshes
from napari_kconvex.results import meshes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry


def ball(flip=1, name="liver"):
    """A ball of radius 18 mm round LPS (34, 200 + 24 * flip, -70), in thick slices."""
    z, y, x = np.ogrid[:21, :49, :49]
    mask = (3 * (z - 10)) ** 2 + (y - 24) ** 2 + (x - 24) ** 2 < 18**2
    geometry = Geometry((3.0, 1.0, 1.0), "mm", (10.0, 200.0, -100.0), (1, 0, 0, 0, flip, 0, 0, 0, 1))
    return Segmentation((Part(1, boxes.whole(mask.shape), mask, np.empty((0, 3)), name),), mask.shape, geometry)


def triangles(path):
    mesh = meshio.read(path)
    return mesh.points[mesh.cells_dict["triangle"]]


def volume(corners):
    return np.linalg.det(corners.astype(float)).sum() / 6


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize("ending", [".stl", ".ply", ".obj"])
def test_a_mesh_is_smooth_faces_outward_and_lies_where_the_header_says(tmp_path, ending, flip):
    path = tmp_path / f"liver{ending}"
    write_meshes(ball(flip, "a\nv 9 9 9\\"), path)
    corners = triangles(path) - (34, 200 + 24 * flip, -70)
    errors = np.abs(np.linalg.norm(corners, axis=-1) - 18)
    assert errors.max() < 1.5
    assert errors.mean() < 0.25
    assert volume(corners) == pytest.approx(4 / 3 * np.pi * 18**3, rel=0.03)


def test_a_large_object_keeps_its_place_and_volume_when_averaged_down(monkeypatch):
    monkeypatch.setattr(meshes, "_MOST_CELLS", 1e4)
    vertices, faces = meshes.surfaces(ball())["liver"]
    assert vertices.mean(axis=0) == pytest.approx((10, 24, 24), abs=0.2)
    assert 3 * volume(vertices[faces]) == pytest.approx(4 / 3 * np.pi * 18**3, rel=0.05)


def test_a_single_voxel_has_a_surface_and_a_flat_image_has_none(tmp_path):
    speck = Part(1, boxes.whole((1, 1, 1)), np.ones((1, 1, 1), bool), np.empty((0, 3)), "speck")
    assert len(meshes.surfaces(Segmentation((speck,), (4, 4, 4), Geometry((5.0, 1.0, 1.0))))["speck"].faces) >= 8
    with pytest.raises(InputError, match="3D"):
        write_meshes(Segmentation((), (4, 4), Geometry((1.0, 1.0))), tmp_path / "flat.stl")
