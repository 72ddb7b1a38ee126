"""Seeds from the XML of Fiji's Cell Counter. Each marker, of whatever type, is a part."""

from xml.etree import ElementTree

import numpy as np

from napari_kconvex.io.seeds.marks import Marks, Target, grouped


def read(target: Target) -> Marks:
    root = ElementTree.parse(target.path).getroot()
    if root.tag != "CellCounter_Marker_File":
        raise ValueError(f"its root element is {root.tag}")
    markers = [[marker.findtext(f"Marker{axis}", "") for axis in "ZYX"] for marker in root.iter("Marker")]
    positions = np.array(markers, float).reshape(-1, 3)
    positions[:, 0], times = target.from_stack(np.maximum(positions[:, 0], 1))
    ids = np.flatnonzero(target.is_now(times)) + 1
    return grouped(ids, target.pixels(positions[ids - 1], [f"marker {number}" for number in ids]))
