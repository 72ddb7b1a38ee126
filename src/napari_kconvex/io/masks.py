"""Binary masks, which mark pixels without saying to which cell each belongs."""

import numpy as np

from napari_kconvex.errors import InputError

ON = (1, 255, 65535)
"""The values that programs save for "true"."""

_MOSTLY = 0.9


class Mask(dict[int, np.ndarray]):
    """The seeds that a binary mask holds: one part of an object, or a cell for each connected piece."""


def is_binary(labels: np.ndarray) -> bool:
    """Whether an array holds only 0 and one of the values `ON`."""
    highest = labels.max(initial=0)
    return highest in ON and np.count_nonzero(labels) == np.count_nonzero(labels == highest)


def numbered(mask: np.ndarray) -> np.ndarray:
    """Number the pieces of a mask from 1, in raster order. Pixels that touch at a corner are connected."""
    from napari_kconvex.imageops.morphology import connected_components  # which is slow to import

    return connected_components(mask)[0]


def require_sparse(marked: int, size: int) -> None:
    """Refuse a mask of cells that leaves next to nothing unmarked, as dark dots on white do."""
    if _MOSTLY * size < marked < size:
        raise InputError(
            f"The mask of the cells marks {marked / size:.0%} of the image, so it seems to be dark on white; "
            "invert it, so that 0 is what is not marked."
        )
