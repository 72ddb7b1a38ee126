"""Session files of version 1.

Beside its record such a file has `masks`, the packed bits of each part's box in turn, and `pixels`, the (n, ndim) rows
of all strokes, backgrounds and corrections in turn. The record says how much of the two belongs to what.
"""

from math import prod

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.io.prompts import describe_patch, describe_prompts
from napari_kconvex.io.records import Record
from napari_kconvex.prompts import Correction, Prompts


def from_version_1(record: Record, masks: np.ndarray, pixels: np.ndarray) -> Record:
    """Return the record that the present version would have written."""
    unread = {"masks": masks, "pixels": pixels.astype(np.int64)}

    def take(array: str, count: int) -> np.ndarray:
        if not 0 <= count <= len(unread[array]):
            raise ValueError("it holds less than its record says")
        taken, unread[array] = unread[array][:count], unread[array][count:]
        return taken

    def prompts(marks: Record) -> Record:
        strokes = {part_id: take("pixels", count) for part_id, count in marks["strokes"]}
        background = take("pixels", marks["background"])
        # A target of -1 excludes, 0 includes in any part, and an id includes in that part.
        corrections = tuple(Correction(take("pixels", n), to >= 0, max(to, 0)) for to, n in marks["corrections"])
        return describe_prompts(Prompts(strokes, background, corrections=corrections), tuple(record["shape"]))

    def part(limits: list[list[int]]) -> Record:
        box = boxes.between(*zip(*limits, strict=True))
        size = prod(boxes.extent(box))
        return describe_patch((box, np.unpackbits(take("masks", -(-size // 8)), count=size)))

    objects = [
        {
            **saved,
            "parent": None,
            "parent_chosen": False,
            "prompts": prompts(saved["marks"]),
            "solved_prompts": prompts(saved["solved_marks"]),
            "parts": [part(limits) for limits in saved["boxes"]],
        }
        for saved in record["objects"]
    ]
    return {**record, "view": {}, "frames": [{**record, "time": [], "objects": objects}]}
