"""The organs and lesions by which the object model is judged, and the gestures that a simulated user makes on them."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import object_gestures
from scipy import ndimage as ndi

import napari_kconvex as kc
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch

# Kind: the files of labels, and the values that are objects. None is each value that holds 0.5 ml or more, and () is
# all values together.
KINDS = {
    "liver": ("liver/btcv*_organs", [6]),
    "spleen": ("liver/btcv*_organs", [1]),
    "kidney": ("liver/btcv*_organs", [2, 3]),
    "gallbladder": ("liver/btcv*_organs", [4]),
    "stomach": ("liver/btcv*_organs", [7]),
    "aorta": ("liver/btcv*_organs", [8]),
    "organs_mr": ("liver/chaosmr*_organs", [1, 2, 3, 6]),
    "liver_tumour": ("targets/liver_tumour/*_truth", None),
    "lung_nodule": ("targets/lung_nodule/*_truth", [1]),
    "brain_tumour": ("targets/brain_tumour/*_truth", [1]),
    "sarcoma_pet": ("targets/sarcoma_pet/*_truth", [1]),
    "left_ventricle": ("targets/heart/*_truth", [3]),
    "left_atrium": ("targets/left_atrium/*_truth", [1]),
    "breast_ultrasound": ("targets/breast_ultrasound/*_truth", [1]),
}
HELD_OUT = {
    "hippocampus": ("targets/hippocampus/*_truth", [1]),
    "sarcoma_ct": ("targets/sarcoma_ct/*_truth", [1]),
    "prostate": ("targets/prostate/*_truth", ()),
}
"""Nothing is fitted to these, and no choice was made by them."""
GESTURES = ("click", "stroke", "box", "lasso")


class Case(NamedTuple):
    """One object. Its `number` within its kind seeds its gestures."""

    kind: str
    number: int
    path: Path
    truth: Patch

    @property
    def scan(self) -> kc.Scan:
        return read(self.beside("image"))

    def beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name.rsplit('_', 1)[0]}_{ending}.nii.gz")

    def gesture(self, name: str, seed: int = 0) -> np.ndarray:
        """Return the pixels of a gesture."""
        box = boxes.grown(self.truth[0], 40, self.scan.shape)
        rng = np.random.default_rng([seed, self.number, GESTURES.index(name)])
        return patches.pixels(
            (box, getattr(object_gestures, name)(boxes.painted([self.truth], box), self.scan.spacing, rng))
        )

    def scores(self, result: kc.Segmentation) -> tuple[float, float]:
        """Return a result's Dice, and how many times too large it is."""
        if not result.parts:
            return 0.0, 0.0
        box, mask = patches.union(part.pixels for part in result.parts)
        found, true = np.count_nonzero(mask), np.count_nonzero(self.truth[1])
        return 2 * np.count_nonzero(mask & boxes.painted([self.truth], box)) / (found + true), found / true


@lru_cache(64)
def read(path: Path) -> kc.Scan:
    scan = kc.read(path)
    flat = scan.shape[0] == 1
    return kc.Scan(np.asarray(scan.data)[0], kc.Geometry(scan.spacing[1:])) if flat else scan


def cases(data: Path, kind: str, most: int | None = None) -> Iterator[Case]:
    """Yield the objects of a kind, or `most` that are spread over them."""
    (pattern, values), found = (KINDS | HELD_OUT)[kind], []
    for path in sorted(data.glob(f"{pattern}.nii.gz")):
        scan = read(path)
        labels = np.asarray(scan.data).astype(np.uint8) if values != () else (np.asarray(scan.data) > 0).view(np.uint8)
        for value, box in enumerate(ndi.find_objects(labels), 1):
            if box is not None and (not values or value in values):
                mask = labels[box] == value
                if values is not None or mask.sum() * np.prod(scan.spacing) >= 500:
                    found.append(Case(kind, len(found), path, (box, mask)))
    yield from (found[round(n)] for n in np.linspace(0, len(found) - 1, min(most or len(found), len(found))))


def mean_of_kinds(kinds: list[str], values: list[float] | np.ndarray) -> float:
    """Return the mean of each kind's mean, so that no kind outweighs another."""
    return float(np.mean([np.mean(np.compress(np.equal(kinds, kind), values)) for kind in set(kinds)]))
