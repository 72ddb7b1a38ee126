"""Small files in the microscope makers' formats, for which there is no writer. `pixels` are (z, channel, y, x)."""

import struct

import numpy as np
import tifffile


def write_lsm(path, pixels, spacing, names):
    """Each plane is followed by its thumbnail, and the first holds the `CZ_LSMINFO` record."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    info["MagicNumber"], info["StructureSize"], info["DimensionTime"] = 0x0400494C, info.nbytes, 1
    for axis, size in zip(("Z", "Channels", "Y", "X"), pixels.shape, strict=True):
        info[f"Dimension{axis}"] = size
    for axis, step in zip("ZYX", spacing, strict=True):
        info[f"VoxelSize{axis}"] = step * 1e-6
    for _ in range(2):  # the second time, the record knows where the file ends and the names will follow
        with tifffile.TiffWriter(path, byteorder="<") as file:
            for z, plane in enumerate(pixels):
                tags = [(34412, "B", info.nbytes, info.tobytes(), True)] * (z == 0)
                options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
                file.write(plane, extratags=tags, **options)
                file.write(np.zeros((3, 4, 4), np.uint8), subfiletype=1, **options)
        info["OffsetChannelColors"] = path.stat().st_size
    text = b"".join(struct.pack("<I", len(name) + 1) + name.encode() + b"\0" for name in names)
    start = 24 + 4 * len(names)
    header = struct.pack("<6I", start + len(text), len(names), len(names), 24, start, 0)
    content, bits = path.read_bytes(), struct.pack("<HHI", 258, 3, 2)
    # With two channels, the first page's bits per sample stand elsewhere, although they would fit into their tag.
    content = content.replace(bits + b"\x10\0\x10\0", bits + struct.pack("<I", len(content) + start + len(text)), 1)
    path.write_bytes(content + header + bytes(start - 24) + text + b"\x10\0\x10\0")


def write_lif(path, pixels, spacing, names):
    """An XML header, and one block of memory."""
    z, _, y, x = pixels.strides
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
        f'Max="65535" Unit="" LUTName="{name}" IsLUTInverted="0" BytesInc="{at * pixels.strides[1]}" BitInc="0"/>'
        for at, name in enumerate(names)
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="0" '
        f'Length="{(size - 1) * step * 1e-6}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for number, size, step, stride in zip(
            (1, 2, 3), pixels[:, 0].shape[::-1], spacing[::-1], (x, y, z), strict=True
        )
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data><Experiment/></Data><Children>'
        f'<Element Name="stack"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{pixels.nbytes}" MemoryBlockID="MemBlock_1"/><Children/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 34, 0x2A, pixels.nbytes, 0x2A, 10) + "MemBlock_1".encode("utf-16-le")
    path.write_bytes(header + block + pixels.tobytes())


def write_nd2(path, pixels, spacing, names):
    """Named chunks, and a map of them at the end. A `spacing` of None is an uncalibrated objective."""
    depth, count, height, width = pixels.shape
    attributes = {"uiWidth": width, "uiWidthBytes": 2 * count * width, "uiHeight": height, "uiComp": count}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": depth}
    probe = {"m_ExcitationSpectrum": {"pPoint": {"Point0": {"dWavelength": 400.0}}}}
    planes = {f"a{at}": {"sDescription": name, "pFluorescentProbe": probe} for at, name in enumerate(names)}
    picture = {"bCalibrated": bool(spacing), "dCalibration": spacing[-1] if spacing else 0.0}
    picture["sPicturePlanes"] = {"uiCount": count, "sPlaneNew": planes}
    loop = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": spacing[0] if spacing else 0.0}}
    chunks = {
        b"ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": _variant("SLxExperiment", loop),
        b"CustomData|AcqTimesCache!": np.arange(depth, dtype=float).tobytes(),
        **{b"ImageDataSeq|%d!" % z: bytes(8) + np.moveaxis(plane, 0, -1).tobytes() for z, plane in enumerate(pixels)},
    }
    content, places = _chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, data in chunks.items():
        places += name + struct.pack("<QQ", len(content), len(data))
        content += _chunk(name.ljust(4072, b"\0"), data)
    places += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + _chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", places))


def _chunk(name, data):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data


def _variant(name, value):
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_variant(*item) for item in value.items())
        return head + struct.pack("<IQ", len(value), len(head) + 12 + len(items)) + items + bytes(8 * len(value))
    if isinstance(value, str):
        return head + f"{value}\0".encode("utf-16-le")
    return head + struct.pack({1: "?", 3: "<I", 6: "<d"}[kind], value)


def write_czi(path, pixels, spacing, names):
    """Zeiss's own library writes this one."""
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for z, channel in np.ndindex(pixels.shape[:2]):
            file.write(np.atleast_3d(pixels[z, channel]), plane={"Z": z, "C": channel})
        scales = {f"scale_{axis}": step * 1e-6 for axis, step in zip("zyx", spacing or (), strict=False)}
        file.write_metadata(channel_names=dict(enumerate(names)), **scales)
