"""Preview pictures as files."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from napari_kconvex.io.outputs import atomic

if TYPE_CHECKING:
    import numpy as np

PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg")


def write_preview(
    picture: "np.ndarray",
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write an 8-bit RGB picture as PNG or JPEG."""
    from PIL import Image

    with atomic(path, overwrite=overwrite, inputs=tuple(inputs)) as temporary:
        Image.fromarray(picture).save(temporary, compress_level=3, quality=90, subsampling=0)
