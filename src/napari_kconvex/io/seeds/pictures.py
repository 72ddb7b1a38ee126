"""Seeds painted in a label image or a segmentation."""

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.io import images
from napari_kconvex.io.geometry import transformed
from napari_kconvex.io.labels import Grid, grid_mapping, label_scan, resampled
from napari_kconvex.io.masks import Mask, is_binary
from napari_kconvex.io.seeds.marks import Marks, Target, grouped


def read(target: Target) -> Marks:
    grid: Grid
    kind: type[Marks]
    if images.is_segmentation(target.path):
        from napari_kconvex.io.results import load

        grid = result = load(target.path, target.scan)
        kind = dict
        marks = {part.id: patches.pixels(part.pixels) for part in result.parts if part.patch.any()}
    else:
        stored = images.open_stored(target.path, as_labels=True)
        grid = labels = label_scan(stored, target.scan, target.time)
        box = boxes.around_mask(labels.data)
        patch = labels.data[box]
        if 2 * np.count_nonzero(patch) > labels.data.size > 1000 and (patch[..., 1:] != patch[..., :-1]).mean() > 0.3:
            raise InputError(
                f"{target.path} looks like an image, not like seeds: most pixels are marked, and neighbours differ; "
                "check that the two are not swapped, and use 0 for what is not marked."
            )
        pixels = np.stack(np.unravel_index(np.flatnonzero(patch != 0), patch.shape), axis=1)
        marks = grouped(patch[tuple(pixels.T)], pixels + boxes.corner(box))
        kind = Mask if is_binary(patch) and "parts" not in (stored.record or {}) else dict
    mapping = grid_mapping(target.path, grid, target.scan)
    if mapping is None:
        return kind({label: _with_z(pixels)[:, -len(target.scan.shape) :] for label, pixels in marks.items()})
    return kind({label: _placed(target, label, pixels, mapping) for label, pixels in marks.items()})


def _with_z(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[1] == 3 else np.insert(pixels, 0, 0, axis=1)


def _placed(target: Target, label: int, pixels: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Return the image's pixels whose centres the seed covers; if it is too thin for that, those that it lies in."""
    positions = transformed(_with_z(pixels), mapping)
    held = target.holds(positions)
    if not held.any():
        raise InputError(
            f"By its header, label {label} of {target.path} lies outside the image; check that they belong together."
        )
    covered = patches.pixels(resampled(*patches.of_points(pixels), mapping, target.scan.shape))
    touched = np.unique(target.pixels(positions[held], ""), axis=0)
    return covered if 2 * len(covered) > len(touched) else touched
