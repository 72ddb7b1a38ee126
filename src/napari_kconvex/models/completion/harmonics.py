"""The waves by which an outline departs from its ellipse: circular or spherical harmonics of degree 3 and up.

The lower degrees are the ellipse's own size, centre and elongation.
"""

import numpy as np

from napari_kconvex.imageops.kernels import kernel

DEGREES = {2: np.repeat(np.arange(3, 8), 2), 3: np.repeat([3, 4], [7, 9])}
"""The degree of each wave, by the number of dimensions."""


@kernel
def harmonics(direction: np.ndarray, values: np.ndarray) -> None:
    """Fill `values` with the waves at a unit vector. They are orthogonal, and each has a mean square of 1 / 2."""
    if len(values) == 0:
        return
    x, y = direction[0], direction[1]
    c2, s2 = x * x - y * y, 2 * x * y
    c3, s3 = c2 * x - s2 * y, s2 * x + c2 * y
    if len(direction) == 2:
        for j in range(0, len(values), 2):
            values[j], values[j + 1] = c3, s3
            c3, s3 = c3 * x - s3 * y, s3 * x + c3 * y
        return
    z = direction[2]
    cosines, sines = (x, c2, c3, c3 * x - s3 * y), (y, s2, s3, s3 * x + c3 * y)
    third = (21 / 16) ** 0.5 * (5 * z * z - 1), (105 / 8) ** 0.5 * z, (35 / 16) ** 0.5
    fourth = (45 / 16) ** 0.5 * z * (7 * z * z - 3), (45 / 32) ** 0.5 * (7 * z * z - 1), (315 / 16) ** 0.5 * z
    values[0], values[7] = (7 / 8) ** 0.5 * z * (5 * z * z - 3), (9 / 128) ** 0.5 * (35 * z**4 - 30 * z * z + 3)
    for m in range(3):
        values[1 + 2 * m], values[2 + 2 * m] = third[m] * cosines[m], third[m] * sines[m]
        values[8 + 2 * m], values[9 + 2 * m] = fourth[m] * cosines[m], fourth[m] * sines[m]
    values[14], values[15] = (315 / 128) ** 0.5 * cosines[3], (315 / 128) ** 0.5 * sines[3]
