"""Bringing a frame that has bleached, or flickers, to the brightness of the one that was calibrated."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from skimage.filters import threshold_otsu

from napari_kconvex.scan import Scan

TOLERANCE = 1.25
"""A contrast within this ratio of the reference is left, since it also changes with the cells that are there."""
EMPTY = 2.0
"""A channel shows nothing if its contrast is under this many deviations of noise, and the reference's is twice that."""
_SAMPLE = 20_000


class Exposure(NamedTuple):
    """For each channel: its median, the median contrast of what stands out, and the deviation of its noise."""

    background: np.ndarray
    contrast: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "Exposure":
        step = max(1, int((math.prod(scan.shape) / _SAMPLE) ** 0.5))
        channels = scan.channels()
        pixels, beside = (channels[..., ::step, start::step].astype(float) for start in (0, min(1, scan.shape[-1] - 1)))
        steps = np.abs(pixels[..., : beside.shape[-1]] - beside).reshape(len(pixels), -1)
        pixels = pixels.reshape(len(pixels), -1)
        background = np.median(pixels, axis=1)
        deviations = np.abs(pixels - background[:, None])
        contrast = [np.median(own[own >= threshold_otsu(own)]) for own in deviations]
        return cls(background, np.array(contrast), 1.05 * np.median(steps, axis=1))


def matched(scan: Scan, reference: Exposure) -> Scan:
    """Return a frame with the background of `reference`, and its contrast to within the tolerance."""
    own = Exposure.of(scan)
    is_empty = (own.contrast <= EMPTY * own.noise) & (reference.contrast >= 2 * EMPTY * reference.noise)
    is_known = ~is_empty & (own.contrast > 0) & (reference.contrast > 0)
    ratio = np.divide(own.contrast, reference.contrast, out=np.ones(len(is_known)), where=is_known)
    gain = np.clip(ratio, 1 / TOLERANCE, TOLERANCE) / ratio
    if (gain == 1).all() and (np.abs(own.background - reference.background) <= 0.05 * reference.contrast).all():
        return scan
    channels = np.empty((len(gain), *scan.shape), np.float32)
    for at, pixels in enumerate(scan.channels()):
        channels[at] = (pixels - own.background[at]) * gain[at] + reference.background[at]
    return replace(scan, data=channels, channel_axis=0)
