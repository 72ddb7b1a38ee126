"""The label image of a result, block by block, for images too large to hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.results.segmentation import Part, Segmentation


def label_blocks(result: Segmentation, side: int = 1024) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield `result.labels` as square blocks with their boxes, plane by plane and in raster order."""
    steps = (1,) * (len(result.shape) - 2) + (side, side)
    meeting: dict[tuple[int, ...], list[Part]] = defaultdict(list)
    for part in result.stacked:
        spans = (range(s.start // step, -(-s.stop // step)) for s, step in zip(part.box, steps, strict=True))
        for index in product(*spans):
            meeting[index].append(part)
    dtype = result.label_type
    for index in np.ndindex(*(-(-n // step) for n, step in zip(result.shape, steps, strict=True))):
        start = np.multiply(index, steps)
        box = boxes.between(start, np.minimum(start + steps, result.shape))
        labels = np.zeros(boxes.extent(box), dtype)
        local = replace(result, parts=tuple(meeting[index]))
        for part in local.parts:
            common, own = boxes.shared(part.box, box), local.shares[part.id]
            np.copyto(labels[boxes.inside(common, box)], part.id, where=own[boxes.inside(common, part.box)])
        yield box, labels
