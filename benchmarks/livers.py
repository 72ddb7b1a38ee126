"""The liver scans, and simulated users who mark them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

import napari_kconvex as kc
from napari_kconvex.imageops import boxes


class Liver(NamedTuple):
    image: np.ndarray
    seeds: np.ndarray
    background: np.ndarray
    truth: np.ndarray
    spacing: tuple[float, ...]

    def segment(self, **settings: object) -> "kc.Segmentation":
        return kc.segment(self.image, self.seeds, self.background, self.spacing, settings=settings)


def names(data: Path, kind: str = "CT") -> list[str]:
    found = sorted(path.name.split("_")[0] for path in (data / "liver").glob("*_image.nii.gz"))
    return [name for name in found if ("mr" in name) == (kind == "MR")]


def load(data: Path, name: str) -> Liver:
    scans = [kc.read(data / "liver" / f"{name}_{kind}.nii.gz") for kind in Liver._fields[:4]]
    image, seeds, background, truth = (np.asarray(scan.data) for scan in scans)
    return Liver(image, seeds, background > 0, truth > 0, scans[0].spacing)


def other_strokes(liver: Liver, count: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Return straight axial strokes of up to 40 mm, each through a random point of the third farthest from the last."""
    reach = [max(1, round(6 / step)) for step in liver.spacing]
    deep = ndi.minimum_filter(liver.truth, 2 * np.array(reach) + 1)
    places = np.argwhere(deep)[::50]
    apart, strokes = np.full(len(places), np.inf), {}
    for part in range(1, count + 1):
        centre, angle = rng.choice(places[apart >= np.sort(apart)[2 * len(apart) // 3]]), rng.uniform(0, np.pi)
        line = centre + np.outer(np.arange(-20, 20, 0.5), (0, np.sin(angle), np.cos(angle))) / liver.spacing
        line = np.clip(np.rint(line).astype(int), 0, np.array(deep.shape) - 1)
        runs = ndi.label(deep[*line.T])[0]
        strokes[part] = np.unique(line[runs == runs[40]], axis=0)
        apart = np.minimum(apart, np.linalg.norm((places - centre) * liver.spacing, axis=1))
    return strokes


def next_dab(mask: np.ndarray, truth: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Return the pixels within 3 mm of the error's deepest point, in its slice and on its side of the true outline."""
    box = boxes.grown(boxes.around_mask(mask != truth), 1, mask.shape)
    depth = ndi.distance_transform_edt(mask[box] != truth[box], spacing)
    z, y, x = np.unravel_index(depth.argmax(), depth.shape) + boxes.corner(box)
    rows, columns = np.ogrid[: mask.shape[1], : mask.shape[2]]
    disc = np.hypot((rows - y) * spacing[1], (columns - x) * spacing[2]) <= 3
    return np.insert(np.argwhere(disc & (truth[z] == truth[z, y, x])), 0, z, axis=1)
