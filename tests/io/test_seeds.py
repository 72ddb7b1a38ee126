import json
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from file_samples import itk_image, lps_matrix, ragged, turned
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi
from skimage.measure import points_in_poly

import napari_kconvex as kc
from napari_kconvex.imageops.rasterise import within
from napari_kconvex.io.labels import read_labels
from napari_kconvex.io.seeds import read_background, read_seeds
from napari_kconvex.scan import Geometry, Scan

FLAT = Scan(np.zeros((40, 2000)), Geometry((1.0, 1.0)))
CALIBRATED = Scan(np.zeros((40, 60)), Geometry((0.3, 0.3), "um"))
VOLUME = Scan(np.zeros((6, 20, 27)), turned())
STROKES = np.zeros(VOLUME.shape, np.uint8)
STROKES[2, 5, 3:20], STROKES[4, 8:15, 22] = 1, 5


def listed(seeds):
    return {label: sorted(pixels.tolist()) for label, pixels in seeds.items()}


EXPECTED = {label: np.argwhere(label == STROKES).tolist() for label in (1, 5)}


@pytest.fixture
def typed(tmp_path):
    def read(text, scan=FLAT, name="seeds.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return listed(read_seeds(tmp_path / name, scan, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1234.2,7.6\n3,30\n",
        "\ufeffX;Y\r\n1234,2;7,6\r\n3;30\r\n",
        "Seeds of day 3; x and y in pixels\n\n Y \t X\t\n7.6\t1234.2\n\t\n\n30\t3",
        'x,y,note\n"1234,2","7,6",\n3,30,"two\nlines"\n,,\n',
        "x,y,part,\n1234.2,7.6,,a note\n3,30,,\n",
        "sep=;\nx;y\n1.234,2;7,6\nx;y\n3;30\n",
        "# x, y\r1234.2, 7.6\r# a comment\r3e0, +30\r",
        "index,axis-0,axis-1\n0,7.6,1234.2\n1,30,3\n",
        "index,axis-0,axis-1\n0,7.6,1234.2\n1,30,3\nTotal,37.6,1237.2\n",
        ",row,col\n0,7.6,1234.2\n1,30,3\n",
        "id,X (px),Y [pixels]\n0,1 234.2,7.6\n1,3,30\n",
        " ;X;Y\n1;1234,900;8,500\n2;3,000;30,999\n",
        " ,Label,XM,YM\n1,a.tif,1234.5,8.5\n2,a.tif,3.5,30.5\n3,Mean,619,19.5\n4,SD,870,15\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(typed, text):
    assert typed(text) == {1: [[8, 1234]], 2: [[30, 3]]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12,30\n4,5\n", "no header"),
        ("x,y\n12,5,30,5\n", "line 2.*more cells"),
        ('x,y\n"1,234",5\n', "line 2.*thousands"),
        ("x;y\n1.234;5\n17;6\n", "line 2.*thousands"),
        ("x;y\n1.234;5,5\n", "line 2.*thousands"),
        ("x,y\n3,4\n5,\n", "line 3.*not a number"),
        ("x,y\nnan,4\n", "line 2.*not a number"),
        ("x,y\n3,40\n", "line 2.*outside"),
        ("x,y,z\n3,4,2\n", "outside"),
        ("x,x,y\n3,4,2\n", "2 columns"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "never closed"),
        ("x,y,part\n1,2,lobe\n3,4,\n", "line 3.*empty"),
        ("x,y,label\n1,2,0\n3,4,1\n", "background"),
        ("x (um),y (um)\n1,2\n", "pixel size is unknown"),
        ("x,y,t\n1,2,0\n1,2,1\n", "several time points"),
        ("axis-0,axis-1,axis-2\n3,4,5\n", "3 axes"),
        ("\n\n", "no header"),
        (" ,Area,X,Y\n1,5,3,\n2,7,,\n", "no position in any row"),
        ("label,x,y\nMax,1,2\nMoritz,3,4\n", "line 2.*summary"),
    ],
)
def test_an_ambiguous_or_wrong_table_is_refused_with_its_cause(typed, text, cause):
    with pytest.raises(kc.InputError, match=cause):
        typed(text)


def test_imagej_rows_without_a_position_are_named_and_the_others_keep_their_numbers(typed):
    notes = []
    assert typed(" ,Area,X,Y\n1,5,3,4\n2,7,,\n3,0,NaN,NaN\n4,7,8,9\n", note=notes.append) == {1: [[4, 3]], 4: [[9, 8]]}
    assert len(notes) == 1 and "lines 3, 4" in notes[0]


@pytest.mark.parametrize("text", [" ,X,Y\n7,3.15,6.15\n", "Y,X, \n6.15,3.15,1\n", " ,X,Y\n1.0,3.15,6.15\n"])
def test_imagej_results_that_were_sorted_or_rearranged_are_not_taken_for_pixels(typed, text):
    with pytest.raises(kc.InputError, match="both in pixels and in um"):
        typed(text, CALIBRATED)
    assert typed(text, CALIBRATED, units="physical") == {1: [[20, 10]]}


def test_a_pandas_table_without_its_first_rows_keeps_its_parts(typed):
    assert typed(",label,y,x\n2,7,20,10\n3,7,21.6,10.6\n", CALIBRATED) == {7: [[20, 10], [22, 11]]}


def test_the_seeds_of_another_scan_from_the_same_scanner_are_refused(tmp_path):
    scan = Scan(np.zeros(STROKES.shape), Geometry((3.0, 1.0, 1.0), "mm", (-13.0, -10.0, 0.0)))
    nib.save(nib.Nifti1Image(STROKES.T[..., :5], np.diag([-0.8, -0.8, 3, 1])), tmp_path / "other.nii")
    for read in read_seeds, read_labels:
        with pytest.raises(kc.InputError, match=r"0\.8 times as wide.*another scan"):
            read(tmp_path / "other.nii", scan)


def test_an_image_given_as_seeds_is_refused_but_a_full_partition_is_not(tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", np.random.default_rng(0).poisson(3, (40, 60)).astype(np.uint8))
    with pytest.raises(kc.InputError, match="swapped"):
        read_seeds(tmp_path / "image.tif", CALIBRATED)
    tifffile.imwrite(
        tmp_path / "labels.tif", np.arange(1, 25, dtype=np.uint8).reshape(4, 6).repeat(10, 0).repeat(10, 1)
    )
    assert len(read_seeds(tmp_path / "labels.tif", CALIBRATED)) == 24


def test_rows_are_grouped_by_part_and_picked_by_time(typed):
    assert typed("x,y,part\n1,2,7\n3,4,2\n5,6,7\n") == {2: [[4, 3]], 7: [[2, 1], [6, 5]]}
    assert typed("x,y,part\n1,2,lobe\n3,4,tip\n5,6,Lobe\n") == {1: [[2, 1], [6, 5]], 2: [[4, 3]]}
    assert (
        typed("x,y,t\n1,2,0\n3,4,1\n", time=1) == typed("axis-0,axis-1,axis-2\n0,2,1\n1,4,3\n", time=1) == {2: [[4, 3]]}
    )
    assert typed("x,y\n") == typed("index,axis-0,axis-1\n") == typed(" ,X,Y,Slice\n") == {}


def test_a_volume_needs_z(typed):
    assert typed("z,x,y\n1,2,3\n", VOLUME) == typed(" ,X,Y,Slice\n1,2,3,2\n", VOLUME, units="pixel") == {1: [[1, 3, 2]]}
    with pytest.raises(kc.InputError, match="no columns for z"):
        typed("x,y\n1,2\n", VOLUME)


def test_physical_columns_are_converted(typed):
    assert (
        typed("x_nm,y (\u00b5m)\n3000,6\n", CALIBRATED)
        == typed("x,y\n3,6\n", CALIBRATED, units="physical")
        == {1: [[20, 10]]}
    )
    x, y, z, _ = lps_matrix(turned()) @ [3, 4, 5, 1]
    for text in (f"l,p,s\n{x},{y},{z}", f"label,r,a,s\nF-1,{-x},{-y},{z}", f"x (mm),y (mm),z (mm)\n{x},{y},{z}"):
        assert typed(text, VOLUME) == {1: [[5, 4, 3]]}


def test_the_units_of_imagej_results_are_proved_or_asked_for(typed):
    assert typed(" ,X,Y\n1,50.5,20.5\n", CALIBRATED) == {1: [[20, 50]]}
    assert typed(" ,Area,X,Y\n1,1.170,3.15,6.15\n", CALIBRATED) == {1: [[20, 10]]}
    assert typed(" ,Area,X,Y\n1,13,3.15,6.15\n", CALIBRATED) == {1: [[6, 3]]}
    with pytest.raises(kc.InputError, match="--seed-units"):
        typed(" ,X,Y\n1,3.15,6.15\n", CALIBRATED)
    assert typed(" ,X,Y\n1,3.15,6.15\n", CALIBRATED, units="physical") == {1: [[20, 10]]}


def test_napari_shapes_are_drawn(typed):
    rows = [
        "0,path,0,1,1",
        "0,path,1,1,3",
        *(f"1,rectangle,0,{y},{x}" for y, x in [(4.5, 4.5), (4.5, 6.5), (5.5, 6.5), (5.5, 4.5)]),
    ]
    assert typed("\n".join(["index,shape-type,vertex-index,axis-0,axis-1", *rows])) == {
        1: [[1, 1], [1, 2], [1, 3]],
        2: [[5, 5], [5, 6]],
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_holds_the_pixels_whose_centres_are_inside(seed):
    ring, grid = np.random.default_rng(seed).uniform(-5, 25, (7, 2)), np.argwhere(np.ones((15, 20)))
    np.testing.assert_array_equal(within([ring], (15, 20)), grid[points_in_poly(grid, ring)])


def test_cell_counter_counts_planes_over_channels(typed):
    marker = "<Marker><MarkerX>3</MarkerX><MarkerY>4</MarkerY><MarkerZ>6</MarkerZ></Marker>"
    text = f"<CellCounter_Marker_File><Marker_Type>{marker}</Marker_Type></CellCounter_Marker_File>"
    assert typed(text, VOLUME, "a.xml") == {1: [[5, 4, 3]]}
    assert typed(text, Scan(np.zeros((2, 6, 9, 9)), turned(), 0), "a.xml") == {1: [[2, 4, 3]]}
    with pytest.raises(kc.InputError, match="outside"):
        typed(text, FLAT, "a.xml")


@pytest.mark.parametrize(("system", "signs"), [("LPS", (1, 1, 1)), ("RAS", (-1, -1, 1))])
def test_slicer_markups_are_placed_in_either_system(typed, system, signs):
    a, b = (((lps_matrix(turned()) @ [x, 4, 5, 1])[:3] * signs).tolist() for x in (3, 5))
    points = [{"position": a}, {"position": b}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    markups = [{"type": kind, "coordinateSystem": system, "controlPoints": points} for kind in ("Fiducial", "Curve")]
    seeds = typed(json.dumps({"markups": markups}), VOLUME, "a.mrk.json")
    assert seeds == {1: [[5, 4, 3]], 2: [[5, 4, 5]], 3: [[5, 4, 3], [5, 4, 4], [5, 4, 5]]}
    assert typed(f"# CoordinateSystem = {system}\n1,{a[0]},{a[1]},{a[2]},0\n", VOLUME, "a.fcsv") == {1: [[5, 4, 3]]}


def test_imagej_points_lines_and_areas(tmp_path):
    points = ImagejRoi.frompoints([[3, 4], [5, 6]], position=1)
    points.roitype = ROI_TYPE.POINT
    line = ImagejRoi(roitype=ROI_TYPE.LINE, x1=1, y1=2, x2=3, y2=2, z_position=3)
    rectangle = ImagejRoi(roitype=ROI_TYPE.RECT, left=25, right=40, top=1, bottom=2, position=1)
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=0, right=10, top=0, bottom=20, position=1)
    with zipfile.ZipFile(path := tmp_path / "RoiSet.zip", "w") as archive:
        archive.writestr("__MACOSX/._0.roi", "not a ROI")
        for number, roi in enumerate((points, line, rectangle, oval)):
            archive.writestr(f"{number}.roi", roi.tobytes())
    seeds = listed(read_seeds(path, VOLUME))
    assert len(seeds.pop(5)) == pytest.approx(np.pi * 5 * 10, rel=0.04)
    assert seeds == {1: [[1, 4, 3]], 2: [[1, 6, 5]], 3: [[2, 2, 1], [2, 2, 2], [2, 2, 3]], 4: [[0, 1, 25], [0, 1, 26]]}
    ImagejRoi.frompoints([[1, 1], [1, 5], [5, 5]]).tofile(tmp_path / "a.roi")
    with pytest.raises(kc.InputError, match="no slice"):
        read_seeds(tmp_path / "a.roi", VOLUME)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SLA", "IPR"])
def test_a_seed_volume_in_another_orientation_is_placed_by_its_geometry(tmp_path, orientation):
    cropped = itk_image(STROKES, turned())[2:25, 1:, :]
    sitk.WriteImage(sitk.DICOMOrient(cropped, orientation), str(path := tmp_path / "a.nii.gz"))
    assert listed(read_seeds(path, VOLUME)) == EXPECTED
    np.testing.assert_array_equal(read_labels(path, VOLUME), STROKES)
    assert len(read_background(path, VOLUME)) == 24


def test_seeds_on_a_coarser_grid_are_filled_and_on_a_finer_one_survive(tmp_path):
    coarse = sitk.BinShrink(itk_image(STROKES * 8, turned()), (2, 2, 2)) > 0
    sitk.WriteImage(coarse, str(tmp_path / "coarse.nrrd"))
    expected = sitk.Resample(coarse, itk_image(STROKES, turned()), sitk.Transform(), sitk.sitkNearestNeighbor)
    assert listed(read_seeds(tmp_path / "coarse.nrrd", VOLUME)) == {
        1: np.argwhere(sitk.GetArrayFromImage(expected)).tolist()
    }
    fine = sitk.Expand(itk_image(0 * STROKES, turned()), (3, 3, 3))
    fine[9, 12, 6] = 4
    sitk.WriteImage(fine, str(tmp_path / "fine.nrrd"))
    assert listed(read_seeds(tmp_path / "fine.nrrd", VOLUME)) == {4: [[2, 4, 3]]}


def test_seeds_stay_on_their_pixels_when_the_spacing_is_corrected(tmp_path):
    sitk.WriteImage(itk_image(STROKES, turned()), str(path := tmp_path / "a.nrrd"))
    assert listed(read_seeds(path, kc.read(path, spacing=(500, 400, 300), units="um"))) == EXPECTED


@pytest.fixture
def corrected(tmp_path):
    """Return how to read an oblique image with another spacing than its file has."""
    sitk.WriteImage(itk_image(STROKES, turned()), str(path := tmp_path / "image.nrrd"))
    return lambda *spacing, **options: kc.read(path, spacing=spacing or None, **options)


def test_seeds_on_another_grid_follow_the_spacing_that_they_were_drawn_by(tmp_path, corrected):
    scan = corrected(3, 1, 0.9)
    ragged(geometry=scan.geometry).save(tmp_path / "result.seg.nrrd")
    for geometry in (turned(), scan.geometry):
        sitk.WriteImage(sitk.DICOMOrient(itk_image(STROKES, geometry)[2:25, 1:, :], "IPR"), path := tmp_path / "a.nii")
        assert listed(read_seeds(path, scan)) == EXPECTED
        np.testing.assert_array_equal(read_labels(path, kc.load(tmp_path / "result.seg.nrrd")), STROKES)
    sitk.WriteImage(sitk.Expand(itk_image(STROKES, turned()), (3, 3, 3), sitk.sitkNearestNeighbor), path)
    with pytest.raises(kc.InputError, match="spacing was replaced"):
        read_seeds(path, scan)
    assert listed(read_seeds(path, corrected(units="um"))) == EXPECTED


def test_physical_seeds_on_a_replaced_spacing_are_placed_only_if_certain(typed, corrected):
    x, y, z, _ = lps_matrix(turned()) @ [20, 15, 4, 1]
    markups = json.dumps({"markups": [{"type": "Fiducial", "controlPoints": [{"position": [x, y, z]}]}]})
    for name, text in (
        ("a.csv", f"l,p,s\n{x},{y},{z}"),
        ("a.csv", f"x (mm),y (mm),z (mm)\n{x},{y},{z}"),
        ("a.csv", " ,X,Y,Slice\n1,12.3,12.4,5"),
        ("a.mrk.json", markups),
    ):
        for scan in (corrected(1, 0.1, 0.1), corrected(units="m")):
            assert typed(text, scan, name, units="physical") == {1: [[4, 15, 20]]}
        with pytest.raises(kc.InputError, match="the one that replaces it"):
            typed(text, corrected(3, 1, 0.9), name, units="physical")


def test_a_spacing_given_to_an_image_without_one_places_physical_seeds(typed, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((40, 60), np.uint8))
    assert typed("x (um),y (um)\n3,6\n", kc.read(path, spacing=0.3, units="um")) == {1: [[20, 10]]}
    assert typed("x,y\n3,6\n", kc.read(path, spacing=0.3), units="physical") == {1: [[20, 10]]}


def test_seeds_without_a_position_need_the_images_shape(tmp_path):
    nib.save(nib.Nifti1Image(STROKES.T.astype(float), np.eye(4)), tmp_path / "a.nii")
    tifffile.imwrite(tmp_path / "a.tif", STROKES, imagej=True)
    assert listed(read_seeds(tmp_path / "a.nii", VOLUME)) == listed(read_seeds(tmp_path / "a.tif", VOLUME)) == EXPECTED
    tifffile.imwrite(tmp_path / "b.tif", STROKES.T)
    with pytest.raises(kc.InputError, match="another order"):
        read_seeds(tmp_path / "b.tif", VOLUME)
    tifffile.imwrite(tmp_path / "c.tif", 0 * STROKES)
    assert read_seeds(tmp_path / "c.tif", VOLUME) == {} and read_background(tmp_path / "c.tif", VOLUME).shape == (0, 3)


def test_seeds_of_another_scan_or_with_fractions_are_refused(tmp_path):
    sitk.WriteImage(itk_image(STROKES, turned("flipped"))[:, :, 4:], str(tmp_path / "a.nrrd"))
    for read in (read_seeds, read_labels):
        with pytest.raises(kc.InputError, match="outside the image"):
            read(tmp_path / "a.nrrd", VOLUME)
    tifffile.imwrite(tmp_path / "a.tif", STROKES / 2)
    with pytest.raises(kc.InputError, match="whole numbers"):
        read_seeds(tmp_path / "a.tif", VOLUME)


@pytest.mark.parametrize(
    ("mode", "paper", "inks"),
    [("P", 0, (1, 2)), ("RGB", "white", ("blue", "red")), ("RGBA", (9, 9, 9, 0), ("black", "red"))],
)
def test_a_painted_picture_has_a_part_a_colour(tmp_path, mode, paper, inks):
    picture = Image.new(mode, (60, 40), paper)
    if mode == "P":
        picture.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    for x, ink in enumerate(inks):
        picture.paste(ink, (x, 3, x + 1, 4))
    picture.save(tmp_path / "a.png")
    assert listed(read_seeds(tmp_path / "a.png", CALIBRATED)) == {1: [[3, 0]], 2: [[3, 1]]}
