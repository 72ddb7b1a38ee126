"""Prompts, pixels and masks as plain values for JSON."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.prompts import Correction, Prompts

_PATCHES = ("masks", "painted", "erased")


def describe_prompts(prompts: Prompts, shape: tuple[int, ...]) -> dict[str, Any]:
    return {
        "strokes": [[i, describe_points(points, shape)] for i, points in prompts.strokes.items()],
        "background": describe_points(prompts.background, shape),
        "around": describe_patch(patches.of_points(prompts.around)) if len(prompts.around) else None,
        "within": prompts.within and describe_patch(prompts.within),
        "corrections": [[describe_points(c.points, shape), c.include, c.part] for c in prompts.corrections],
        "deleted": describe_points(prompts.deleted, shape),
        **{key: [[i, describe_patch(patch)] for i, patch in getattr(prompts, key).items()] for key in _PATCHES},
    }


def restore_prompts(record: dict[str, Any], shape: tuple[int, ...]) -> Prompts:
    """Undo `describe_prompts`."""
    masks, painted, erased = ({int(i): restore_patch(patch, shape) for i, patch in record[key]} for key in _PATCHES)
    return Prompts(
        {int(i): restore_points(steps, shape) for i, steps in record["strokes"]},
        restore_points(record["background"], shape),
        patches.pixels(restore_patch(record["around"], shape)) if record["around"] else restore_points([], shape),
        record["within"] and restore_patch(record["within"], shape),
        masks,
        tuple(Correction(restore_points(steps, shape), *target) for steps, *target in record["corrections"]),
        painted,
        erased,
        restore_points(record["deleted"], shape),
    )


def describe_points(points: np.ndarray, shape: tuple[int, ...]) -> list[int]:
    """Return pixels as the differences of their flat indices, which along a stroke have one digit."""
    flat: Any = np.ravel_multi_index(tuple(np.asarray(points, np.int64).reshape(-1, len(shape)).T), shape)
    flat[1:] -= flat[:-1].copy()
    return flat.tolist()


def restore_points(steps: list[int], shape: tuple[int, ...]) -> np.ndarray:
    return np.array(np.unravel_index(np.cumsum(steps, dtype=np.int64), shape)).T


def describe_patch(patch: Patch) -> dict[str, Any]:
    """Return a patch as the limits of its box and the bits of its mask, deflated and in Base64."""
    bits = base64.b64encode(zlib.compress(np.packbits(patch[1]).tobytes())).decode()
    return {"box": [[side.start, side.stop] for side in patch[0]], "bits": bits}


def restore_patch(record: dict[str, Any], shape: tuple[int, ...]) -> Patch:
    box = boxes.between(*zip(*record["box"], strict=True))
    if boxes.shared(box, boxes.whole(shape)) != box:
        raise ValueError("a mask lies outside the image")
    size = math.prod(boxes.extent(box))
    length = -(-size // 8)
    bits = np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(record["bits"]), length + 1), np.uint8)
    if len(bits) != length:
        raise ValueError("a mask does not fill its box")
    return box, np.unpackbits(bits, count=size).reshape(boxes.extent(box)).astype(bool)
