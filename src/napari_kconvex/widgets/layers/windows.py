"""The usual ranges of Hounsfield units in which to show a CT."""

import numpy as np

from napari_kconvex.scan import Scan

CT_WINDOWS = {"Abdomen": (400, 50), "Liver": (150, 90), "Lung": (1500, -600), "Bone": (1800, 400), "Brain": (80, 40)}
"""Width and level in HU."""

_AIR, _SOFT_TISSUE = (-1100, -850), (-150, 250)
_LEAST_SHARE = 0.02


def limits_of(window: str) -> tuple[float, float]:
    width, level = CT_WINDOWS[window]
    return level - width / 2, level + width / 2


def is_ct(scan: Scan) -> bool:
    """Return whether a scan in millimetres shows both air and soft tissue, as Hounsfield units have them."""
    if scan.units != "mm" or scan.channel_axis is not None or np.dtype(scan.data.dtype).kind not in "if":
        return False
    plane = np.asarray(scan.data[tuple(n // 2 for n in scan.data.shape[:-2])])
    return all(((low < plane) & (plane < high)).mean() > _LEAST_SHARE for low, high in (_AIR, _SOFT_TISSUE))
