"""Microscopy files are read as their metadata says, and nothing physical is made up."""

import json
import pickle
import sys

import cloudpickle
import numpy as np
import pytest
import tifffile
import zarr
from file_samples import ragged
from PIL import Image
from vendor_files import write_czi, write_lif, write_lsm, write_nd2

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.io.formats import tiff
from napari_kconvex.io.labels import read_labels
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.workflows.inputs import as_scan

SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
NAMES = ("DAPI", "GFP")


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


@pytest.fixture(params=["at once", "lazily"])
def either_way(request, monkeypatch):
    if request.param == "lazily":
        monkeypatch.setattr(tiff, "LAZY", 10)


def write_zarr(path, pixels, scale, translation=None, units="micrometer", **pyramid):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group["0"] = pixels
    units = units if isinstance(units, tuple) else (units,) * pixels.ndim
    axes = [{"name": a, "type": "space", "unit": unit} for a, unit in zip("zyx"[-pixels.ndim :], units, strict=True)]
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
    level = {"path": "0", "coordinateTransformations": steps[: 1 + bool(translation)]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level], **pyramid}]
    return path


WITHOUT_STEP = {
    "a.ome.tif": lambda path, data: tifffile.imwrite(path, data, metadata={"axes": "ZYX", **SIZES}),
    "imagej.tif": lambda path, data: tifffile.imwrite(
        path, data, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "unit": "um"}
    ),
    "plain.tif": lambda path, data: tifffile.imwrite(path, data, resolution=(2e4, 2e4), resolutionunit="centimeter"),
    "a.zarr": lambda path, data: write_zarr(path, data, [1, 0.5, 0.5], units=(None, "micrometer", "micrometer")),
}


@pytest.mark.parametrize("name", WITHOUT_STEP)
def test_a_stack_without_a_z_step_needs_one(tmp_path, name):
    WITHOUT_STEP[name](path := tmp_path / name, noise(5, 8, 9))
    with pytest.raises(kc.InputError, match=r"no step.*--spacing Z 0\.5 0\.5.*in um"):
        kc.read(path)
    with pytest.raises(kc.InputError, match="Z 500 500"):
        kc.read(path, units="nm")
    scan = kc.read(path, spacing=(2, 0.5, 0.5))
    assert (scan.spacing, scan.units) == ((2, 0.5, 0.5), "um")
    assert kc.read(path, channel_axis=0).spacing == (0.5, 0.5)
    (tmp_path / "seeds.csv").write_text("x (um),y (um),z (um)\n2,3,4\n")
    in_nanometres = kc.read(path, spacing=(2000, 500, 500), units="nm")
    assert read_seeds(tmp_path / "seeds.csv", in_nanometres)[1].tolist() == [[2, 6, 4]]


def test_labels_without_a_z_step_are_placed_but_have_no_physical_volume(tmp_path):
    WITHOUT_STEP["a.ome.tif"](path := tmp_path / "a.ome.tif", labels := noise(5, 8, 9) // 200)
    np.testing.assert_array_equal(read_labels(path, kc.read(path, spacing=(2, 0.5, 0.5))), labels)
    assert kc.load(path).measure()["volume_px3"].tolist() == [labels.sum()]


def test_the_command_asks_for_a_z_step(tmp_path, capsys):
    WITHOUT_STEP["a.ome.tif"](path := tmp_path / "a.ome.tif", noise(5, 8, 9))
    assert main(["cells", str(path), "--out", str(tmp_path / "out.csv")]) == 2
    assert "--spacing Z 0.5 0.5" in capsys.readouterr().err and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("count", "dtype"), [(4, "u2"), (4, "u1"), (4, "f4"), (2, "u2")])
def test_stains_that_were_saved_channels_last_are_all_kept(tmp_path, either_way, count, dtype):
    options = {"photometric": "rgb"} if count == 4 else {}  # as skimage.io.imsave does
    tifffile.imwrite(tmp_path / "a.tif", pixels := noise(40, 50, count, dtype=dtype), **options)
    np.testing.assert_array_equal(kc.read(tmp_path / "a.tif").channels(), np.moveaxis(pixels, -1, 0))


def test_true_opacity_is_dropped(tmp_path):
    Image.fromarray(pixels := noise(8, 9, 4, dtype="u1")).save(tmp_path / "a.tif")
    tifffile.imwrite(tmp_path / "b.tif", np.dstack([pixels[..., :3], np.full((8, 9), 255, "u1")]), photometric="rgb")
    for name in ("a.tif", "b.tif"):
        np.testing.assert_array_equal(kc.read(tmp_path / name).data, pixels[..., :3])


def test_two_unnamed_planes_are_asked_about(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", noise(2, 40, 50))
    with pytest.raises(kc.InputError, match="channels or slices"):
        kc.segment_cells(kc.read(path))
    assert main(["cells", str(path), "--out", str(tmp_path / "out.csv")]) == 2
    assert as_scan(kc.read(path, channel_axis=0)).shape == as_scan(kc.read(path), like=[(3, 4)]).shape == (40, 50)
    assert as_scan(kc.read(path, spacing=(1, 1, 1))).shape == kc.read(path).shape == (2, 40, 50)


def test_a_ct_saved_by_imagej_is_in_hounsfield_units(tmp_path, either_way):
    stored = (np.array([[-1000, 0, 60]]) + 32768).astype(np.uint16)
    tifffile.imwrite(path := tmp_path / "a.tif", np.tile(stored, (3, 1)), imagej=True, metadata=_function(0, -32768, 1))
    assert kc.read(path).channels()[0, 0].tolist() == [-1000, 0, 60]
    tifffile.imwrite(path, stored[:, 1:], imagej=True, metadata=_function(0, -32768, 1))
    assert read_labels(path).tolist() == [[0, 60]]


def _function(number, *coefficients):
    return {"cf": number, **{f"c{at}": value for at, value in enumerate(coefficients)}}


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ((0, -3.0, 0.5), 47.0),
        ((3, 1.0, 2.0, 0.01, 0.001, 1e-05), 2301.0),
        ((4, 2.0, 0.01), 5.43656),
        ((5, 2.0, 0.7), 50.2377),
        ((6, 2.0, 3.0), 11.4076),
        ((7, 1.0, 2.0, 100.0, 300.0), 150.5),
        ((8, 10.0, 2.0, 1.5, 40.0), 179.983),
        ((9, 1.0, 2.0, -3.0), 10.2695),
        ((10, 10.0, 2.0, 50.0, 200.0), 47.4342),
        ((11, 2.0, 0.01, 5.0), 5.73576),
        ((21,), 0.40654),
    ],
)
def test_a_calibration_function_gives_what_imagej_gives(tmp_path, either_way, function, value):
    """The values are ImageJ 1.53t's."""
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 5), 100, np.uint8), imagej=True, metadata=_function(*function))
    np.testing.assert_allclose(kc.read(tmp_path / "a.tif").channels(), value, rtol=1e-5)
    assert read_labels(tmp_path / "a.tif").max() == 100


@pytest.mark.parametrize("is_grey", [False, True])
def test_a_palette_shows_alike_in_tiff_and_png_and_keeps_its_indices_as_labels(tmp_path, either_way, is_grey):
    indices, palette = noise(8, 9, dtype="u1"), noise(256, 3, dtype="u1")
    palette = palette[:, [0, 0, 0]] if is_grey else palette
    picture = Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    for path in (tmp_path / "a.tif", tmp_path / "a.png"):
        picture.save(path)
        shown = pickle.loads(pickle.dumps(kc.read(path))).data
        np.testing.assert_array_equal(shown, palette[indices, 0] if is_grey else palette[indices])
        np.testing.assert_array_equal(read_labels(path), indices)


def test_false_colour_in_imagej_leaves_the_intensities(tmp_path):
    green = np.arange(256, dtype=np.uint16) * np.array([[0], [256], [0]], np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels := noise(8, 9, dtype="u1"), imagej=True, colormap=green)
    np.testing.assert_array_equal(kc.read(tmp_path / "a.tif").data, pixels)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), (bool, 1)])
def test_white_as_zero_is_inverted_in_an_image_but_not_in_labels(tmp_path, dtype, white):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels := (noise(8, 9) // 100).astype(dtype), photometric="miniswhite")
    np.testing.assert_array_equal(kc.read(path).data, white - pixels.astype(int))
    np.testing.assert_array_equal(read_labels(path), pixels)


@pytest.fixture(params=["a.companion.ome", "0.ome.tif"])
def split_set(tmp_path, request):
    """Write a channel to each of two files, with the metadata in a companion or in the first of them."""
    pixels, holder = noise(2, 5, 8, 9), request.param
    root = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    planes = "".join(f'<Channel ID="Channel:{c}" Name="{name}"/>' for c, name in enumerate(NAMES)) + "".join(
        f'<TiffData FirstC="{c}" PlaneCount="5"><UUID FileName="{c}.ome.tif">urn:uuid:{c}.ome.tif</UUID></TiffData>'
        for c in range(2)
    )
    image = root.format(
        holder,
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="9" SizeY="8" SizeZ="5" '
        f'SizeC="2" SizeT="1" PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeZ="2">{planes}</Pixels></Image>',
    )
    (tmp_path / holder).write_text(image)
    for name, stack in zip(("0.ome.tif", "1.ome.tif"), pixels, strict=True):
        pointer = root.format(name, f'<BinaryOnly MetadataFile="{holder}" UUID="urn:uuid:{holder}"/>')
        tifffile.imwrite(tmp_path / name, stack, description=image if name == holder else pointer, metadata=None)
    return pixels, tmp_path / holder


def test_a_binary_only_file_is_read_by_its_companion(tmp_path, either_way, split_set):
    pixels, holder = split_set
    scan = kc.read(tmp_path / "1.ome.tif")
    np.testing.assert_array_equal(scan.channels(), pixels)
    assert (scan.spacing, scan.units, scan.channel_names) == ((2, 0.5, 0.5), "um", NAMES)
    assert set(scan.sources) == set(tmp_path.iterdir())
    holder.unlink()
    with pytest.raises(kc.InputError, match=f"{holder.name}; put that file beside it"):
        kc.read(tmp_path / "1.ome.tif")


def test_a_missing_file_of_a_set_is_refused(tmp_path, split_set):
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(kc.InputError, match="planes are missing"):
        kc.read(tmp_path / "0.ome.tif")


def test_imagej_and_ome_zarr_name_their_channels(tmp_path):
    metadata = {"axes": "ZCYX", "Labels": list(NAMES * 3)}
    tifffile.imwrite(tmp_path / "a.tif", noise(3, 2, 8, 9), imagej=True, metadata=metadata)
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group["0"] = noise(2, 8, 9)
    pyramid = {"axes": ["c", "y", "x"], "datasets": [{"path": "0"}]}
    group.attrs["ome"] = {"multiscales": [pyramid], "omero": {"channels": [{"label": name} for name in NAMES]}}
    assert kc.read(tmp_path / "a.tif").channel_names == kc.read(tmp_path / "a.zarr").channel_names == NAMES


def test_nested_chunks_are_found_without_a_declared_separator(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    pixels, nested = noise(1, 1, 1, 8, 9), {"name": "v2", "separator": "/"}
    zarr.create_array(
        group.store, name="0", data=pixels, chunks=(1, 1, 1, 4, 4), chunk_key_encoding=nested, zarr_format=2
    )
    group.attrs["multiscales"] = [{"version": "0.2", "datasets": [{"path": "0"}]}]
    header = json.loads((file := tmp_path / "a.zarr/0/.zarray").read_text())
    del header["dimension_separator"]
    file.write_text(json.dumps(header))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kc.read(tmp_path / "a.zarr"))).data, pixels[0, 0, 0])


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_translation_places_seeds_and_cropped_labels(tmp_path, ndim):
    labels, scale, corner = np.zeros((6, 20, 30)[-ndim:], np.uint8), [2, 0.5, 0.5][-ndim:], [4, 3, -2][-ndim:]
    labels[point := (3, 10, 12)[-ndim:]] = 7
    scan = kc.read(write_zarr(tmp_path / "a.zarr", labels, scale, corner))
    position = np.add(corner, np.multiply(point, scale))
    for names in (["z (um)", "y (um)", "x (um)"][-ndim:], [f"axis-{axis}" for axis in range(ndim)]):
        (tmp_path / "a.csv").write_text(f"{','.join(names)}\n{','.join(map(str, position))}\n")
        assert read_seeds(tmp_path / "a.csv", scan, units="physical")[1].tolist() == [list(point)]
    crop = write_zarr(
        tmp_path / "crop.zarr", labels[(slice(2, None),) * ndim], scale, np.add(corner, 2 * np.array(scale)).tolist()
    )
    whole = write_zarr(tmp_path / "whole.zarr", labels, [1] * ndim, units=None)
    for path in (crop, whole):
        np.testing.assert_array_equal(read_labels(path, scan), labels)
    for name in ("out.seg.nrrd", "out.nii.gz", "out.ome.tif", "out.nrrd"):
        kc.load(tmp_path / "a.zarr").save(tmp_path / name)
        np.testing.assert_array_equal(read_labels(tmp_path / name, scan), labels)
    with pytest.raises(kc.InputError, match="no position"):
        read_labels(write_zarr(tmp_path / "small.zarr", labels[..., :20], [1] * ndim, units=None), scan)


def test_the_transforms_of_all_levels_follow_those_of_one(tmp_path):
    after = [{"type": "scale", "scale": [2, 2]}, {"type": "translation", "translation": [10, 20]}]
    scan = kc.read(write_zarr(tmp_path / "a.zarr", noise(8, 9), [1, 1], [3, 4], coordinateTransformations=after))
    assert (scan.spacing, scan.geometry.origin) == ((2, 2), (28, 16))


VENDORS = {"lsm": write_lsm, "czi": write_czi, "nd2": write_nd2, "lif": write_lif}


@pytest.mark.parametrize("kind", VENDORS)
def test_a_makers_format_has_its_channels_and_spacing(tmp_path, kind):
    pytest.importorskip("tifffile" if kind == "lsm" else f"bioio_{kind}")
    VENDORS[kind](path := tmp_path / f"a.{kind}", pixels := noise(5, 2, 8, 10), (2.0, 0.5, 0.5), NAMES)
    scan = kc.read(path)
    np.testing.assert_array_equal(scan.channels(), pixels.swapaxes(0, 1))
    assert (scan.spacing, scan.units, scan.channel_names) == (pytest.approx((2, 0.5, 0.5)), "um", NAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(kc.InputError, match=path.name):
        kc.read(path)


@pytest.mark.parametrize("kind", ["czi", "nd2", "lif"])
def test_a_large_file_of_a_maker_is_lazy_and_can_go_to_a_worker(tmp_path, monkeypatch, kind):
    pytest.importorskip(f"bioio_{kind}")
    monkeypatch.setattr("napari_kconvex.io.formats.vendors.LAZY", 10)
    VENDORS[kind](path := tmp_path / f"A.{kind.upper()}", pixels := noise(5, 2, 8, 10), (2.0, 0.5, 0.5), NAMES)
    scan = pickle.loads(cloudpickle.dumps(kc.read(path)))
    assert not isinstance(scan.data, np.ndarray)
    np.testing.assert_array_equal(scan.channels(np.s_[1:3, 2:5, :]), pixels.swapaxes(0, 1)[:, 1:3, 2:5])


@pytest.mark.parametrize("kind", ["czi", "nd2"])
def test_an_uncalibrated_file_of_a_maker_is_in_pixels(tmp_path, kind):
    pytest.importorskip(f"bioio_{kind}")
    VENDORS[kind](path := tmp_path / f"a.{kind}", noise(1, 2, 8, 10), None, NAMES)
    assert (kc.read(path).shape, kc.read(path).units) == ((8, 10), "pixel")


def test_a_colour_czi_has_red_first(tmp_path):
    pytest.importorskip("bioio_czi")
    write_czi(tmp_path / "a.czi", pixels := noise(1, 1, 8, 10, 3, dtype="u1"), (1, 0.5, 0.5), ["colour"])
    np.testing.assert_array_equal(kc.read(tmp_path / "a.czi").data, pixels[0, 0, ..., ::-1])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bioio", None)
    write_lif(tmp_path / "a.lif", noise(2, 2, 8, 10), (2, 1, 1), NAMES)
    with pytest.raises(kc.InputError, match=r"napari-kconvex\[bioio\]"):
        kc.read(tmp_path / "a.lif")


def test_a_slide_is_its_finest_level_without_thumbnail_and_label(tmp_path):
    pixels, title = noise(64, 96, 3, dtype="u1"), "Aperio Image Library v12\n"
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(pixels, tile=(32, 32), description=f"{title}96x64|AppMag = 20|MPP = 0.499", metadata=None)
        file.write(pixels[::8, ::8], description=f"{title}96x64 -> 12x8", metadata=None)
        file.write(pixels[::2, ::2], tile=(32, 32), description=f"{title}96x64 -> 48x32", metadata=None)
        file.write(pixels[:9, :9], description=f"{title}label 9x9", subfiletype=1, metadata=None)
    scan = kc.read(tmp_path / "a.svs")
    np.testing.assert_array_equal(scan.data, pixels)
    assert (scan.spacing, scan.units) == ((0.499, 0.499), "um")


def test_each_class_in_geojson_has_the_one_colour_that_qupath_needs(tmp_path):
    ragged().save(tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    classes = {(one["name"], *one["color"]) for one in (each["properties"]["classification"] for each in features)}
    assert len(classes) == len({name for name, *_ in classes}) > 0
    assert all(len(colour) == 3 and all(0 <= value < 256 for value in colour) for _, *colour in classes)
