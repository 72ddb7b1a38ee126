"""COCO instance annotations of one 2D image. Run lengths keep each mask exact, with its holes and overlaps.

No output names its source, so `file_name` is the output's own name with the ending of the image's format.
"""

from pathlib import Path

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.io import records
from napari_kconvex.io.images import IMAGE_SUFFIXES
from napari_kconvex.io.names import ending, stem
from napari_kconvex.results.segmentation import Part, Segmentation


def write(path: Path, result: Segmentation) -> None:
    height, width = result.shape
    parts = [part for part in result.parts if part.patch.any()]
    names = ["cell" if result.kind == "cells" else part.object for part in parts]
    categories = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    # The source's name may identify a patient, also after its last dot; the output's name is the user's choice.
    source = result.scan.sources[0] if result.scan and result.scan.sources else Path("image.png")
    picture = stem(path) + ending(source, IMAGE_SUFFIXES)
    annotations = []
    for part, name in zip(parts, names, strict=True):
        box = boxes.shifted(boxes.around_mask(part.patch), part.box)
        annotations.append(
            {
                "id": part.id,
                "image_id": 1,
                "category_id": categories[name],
                "name": part.title,
                "iscrowd": 0,
                "area": int(part.patch.sum()),
                "bbox": [box[1].start, box[0].start, *boxes.extent(box)[::-1]],
                "segmentation": {"size": [height, width], "counts": _runs(part, height, width)},
            }
        )
    document = {
        "info": {"description": "k-convexity segmentation", **records.provenance(result)},
        "licenses": [],
        "images": [{"id": 1, "file_name": picture, "height": height, "width": width}],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in categories.items()],
        "annotations": annotations,
    }
    path.write_text(records.to_text(document), "ascii")


def _runs(part: Part, height: int, width: int) -> list[int]:
    """Return the lengths of the runs outside and inside, in turn, down the columns of the whole image."""
    x, y = np.nonzero(part.patch.T)
    flat = (x + part.box[1].start) * height + y + part.box[0].start
    runs = np.diff(np.setxor1d(flat, flat + 1, assume_unique=True), prepend=0, append=height * width).tolist()
    return runs if runs[-1] else runs[:-1]
