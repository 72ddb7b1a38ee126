"""A small generated study: wells with a nuclear and a cell channel."""

import numpy as np
import tifffile

CENTRES = [(25, 25), (25, 75), (25, 120), (72, 30), (72, 52), (72, 105)]


def write_well(path, seed, count=6):
    """The last cell is a small one."""
    y, x = np.mgrid[:100, :145]
    radii = [14] * (count - 1) + [9]
    distances = [np.hypot(y - cy, x - cx) / radius for (cy, cx), radius in zip(CENTRES, radii, strict=False)]
    channels = [sum(level * (distance < reach) for distance in distances) for level, reach in ((150, 0.42), (80, 1))]
    data = (np.random.default_rng(seed).normal(20, 2, (2, *y.shape)) + channels).astype(np.uint16)
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, data, ome=True, metadata=metadata)


def write_study(folder):
    """Return the manifest of four wells, of which `c` has few cells."""
    folder.mkdir()
    for seed, name in enumerate("abcd"):
        write_well(folder / f"{name}.ome.tif", seed, 3 if name == "c" else 6)
    rows = "".join(
        f"{name}.ome.tif,{dose}\n" for name, dose in zip("abcd", ("low", "low", "high", "high"), strict=True)
    )
    (folder / "wells.csv").write_text("image,dose\n" + rows)
    return folder / "wells.csv"
