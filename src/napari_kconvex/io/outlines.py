"""The outline of a mask as polygons along the edges of its pixels, so that filling them gives the mask again."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_kconvex.results.segmentation import Part

Polygon = list[np.ndarray]
"""An outer ring and then its holes. A ring is an (n, 2) array of (x, y) pixel corners, not closed."""


def outlines(part: Part) -> Iterator[tuple[int, list[Polygon]]]:
    """Yield each slice that a part has pixels in, with a polygon for each piece. A 2D part has the slice 0."""
    first = part.box[0].start if part.patch.ndim == 3 else 0
    for z, mask in enumerate(part.patch.reshape(-1, *part.patch.shape[-2:]), first):
        pieces, count = ndimage.label(mask)
        if count:
            corner = np.array([part.box[-1].start, part.box[-2].start])
            yield (
                z,
                [
                    [ring + corner + (box[1].start, box[0].start) for ring in _rings(pieces[box] == number)]
                    for number, box in enumerate(ndimage.find_objects(pieces), 1)
                ],
            )


def _rings(piece: np.ndarray) -> Polygon:
    """Trace a 4-connected piece with its inside on the right, seen with y downward.

    Where two of its pixels meet only at a corner the trace turns left, so no ring touches itself, as GeoJSON demands.
    """
    padded = np.zeros((piece.shape[0] + 2, piece.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = piece
    above_left, above, left, here = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    width = here.shape[1]
    moves = (1, width, -1, -width)
    leaving = (here & ~above, left & ~here, above_left & ~left, above & ~above_left)
    unused = [set(np.flatnonzero(edges).tolist()) for edges in leaving]
    rings = []
    for start in sorted(unused[0]):
        corner, heading, ring = start, 0, []
        if start not in unused[0]:
            continue
        while True:
            corner += moves[heading]
            turned = next(way % 4 for way in (heading - 1, heading, heading + 1) if corner in unused[way % 4])
            unused[turned].remove(corner)
            if turned != heading:
                ring.append(corner)
            heading = turned
            if (corner, heading) == (start, 0):
                break
        rings.append(np.stack(np.divmod(ring, width)[::-1], axis=1))
    return rings
