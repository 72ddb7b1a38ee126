"""The microscope makers' own formats, through bioio: Zeiss CZI, Nikon ND2 and Leica LIF."""

import re
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_kconvex.errors import InputError
from napari_kconvex.io.formats.raw_image import RawImage, Series, Window, require_room, size_text, stated_geometry

LAZY = 2**28
"""The size in bytes above which pixels are read only when they are used."""

_MADE_UP_NAME = re.compile(r"Channel:\d+:\d+")
"""What bioio calls a channel that has no name."""


def series(path: Path) -> list[Series]:
    image, found = _opened(path), []
    for at, name in enumerate(image.scenes):
        image.set_scene(at)
        sizes = {axis: size for axis, size in image.dims.items() if size > 1}
        about = f"{name} {size_text(list(sizes.values()))} ({''.join(sizes)})"
        found.append(Series((name,), about, partial(_read, path, at)))
    return found


def _opened(path: Path) -> Any:
    kind = path.suffix.lower()[1:]
    try:
        bioio, plugin = import_module("bioio"), import_module(f"bioio_{kind}")
    except ImportError:
        raise InputError(
            f"{path} is {kind.upper()}, which needs the extra bioio; "
            'run pip install "napari-kconvex[bioio]", or export the image as OME-TIFF.'
        ) from None
    return bioio.BioImage(path.resolve(), reader=plugin.Reader)


def _read(path: Path, at: int) -> RawImage:
    image = _opened(path)
    image.set_scene(at)
    # BioImage keeps only the first index of an axis that it does not know, such as a light sheet's views.
    own = image.reader.dims
    if lost := [axis for axis, size in own.items() if size > 1 and axis not in f"{image.dims.order}M"]:
        raise InputError(f"{path} has the further axis {lost[0]}; export the part that you need as OME-TIFF.")
    lazy = image.dask_data
    if lazy.nbytes > LAZY:
        data = Window(path, lazy.shape, lazy.dtype, lazy.__getitem__).lazy(lazy.chunksize)
    else:
        require_room(path, lazy.shape, 2 * lazy.dtype.itemsize)
        data = image.data
    axes = re.sub("[^TZCSYX]", "Q", image.dims.order)
    if axes[-1] == "S" and path.suffix.lower() == ".czi":
        data = data[..., 2::-1]  # CZI stores blue first
    if data.shape[axes.index("Z")] == 1:
        axes = axes.replace("Z", "Q")
    geometry = stated_geometry([(size and abs(float(size)), "um") for size in _pixel_sizes(path, image)])
    names = tuple("" if _MADE_UP_NAME.fullmatch(name) else name for name in map(str, image.channel_names))
    return RawImage(data, axes, geometry, (path,), channel_names=names)


def _pixel_sizes(path: Path, image: Any) -> list[float | None]:
    """Return the sizes along z, y and x in micrometres. Of ND2, bioio gives 1 for an axis that was not calibrated."""
    if path.suffix.lower() == ".czi":  # bioio raises if one is absent
        scaling = "./Metadata/Scaling/Items/Distance[@Id='{}']/Value"
        return [1e6 * float(image.metadata.findtext(scaling.format(axis)) or 0) for axis in "ZYX"]
    sizes = list(image.physical_pixel_sizes)
    if path.suffix.lower() != ".nd2":
        return sizes
    with import_module("nd2").ND2File(path) as file:
        channels = getattr(file.metadata, "channels", None)
        calibrated = channels[0].volume.axesCalibrated[::-1] if channels else (False,) * 3
    return [size if known else None for size, known in zip(sizes, calibrated, strict=True)]
