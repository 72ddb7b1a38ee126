"""Strokes from a painting program, whose smoothed (anti-aliased) edges have many shades of each ink."""

import numpy as np

from napari_kconvex.io.masks import numbered

_LEAST_CONTRAST = 64
"""An ink differs from the paper by at least this. Lower values are the ids of a label image."""

_SAME_HUE = 0.98
"""The cosine between two colours, measured from the paper's, above which they are shades of one ink."""


def smoothed_strokes(picture: np.ndarray) -> np.ndarray | None:
    """Return the labels of anti-aliased strokes in a (y, x, channel) 8-bit picture, or None if its edges are sharp.

    A stroke ends where it has half its strength. Each hue is a label; if there is only one, each stroke is.
    """
    is_white = (picture == 255).all(axis=-1)
    ink = 255 - picture if is_white.mean() > 0.5 else picture
    strength = ink.max(axis=-1)
    marked = strength > 0
    if strength.max() < _LEAST_CONTRAST or marked.mean() > 0.5:
        return None
    # The border of paper gives every marked pixel eight neighbours.
    ink, strength = np.pad(ink, [(1, 1), (1, 1), (0, 0)]), np.pad(strength, 1)
    at = np.flatnonzero(strength)
    steps = [y * strength.shape[1] + x for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
    colours, values = ink.reshape(-1, ink.shape[-1]), strength.ravel()
    if not _is_smoothed(colours, values, at, steps):
        return None
    pieces = numbered(strength).ravel()[at]
    peaks = np.zeros(pieces.max() + 1, int)
    np.maximum.at(peaks, pieces, values[at])
    # Resampling leaves faint ripples beside a stroke, which are no strokes.
    at = at[(values[at] >= peaks[pieces] / 2) & (peaks[pieces] >= _LEAST_CONTRAST / 2)]
    labels = np.zeros(strength.shape, np.int32)
    labels.flat[at] = _inks(_hues(colours[at]), at, steps)
    return (numbered(labels) if labels.max() == 1 else labels)[1:-1, 1:-1]


def _hues(colours: np.ndarray) -> np.ndarray:
    colours = colours.astype(np.float32)
    return colours / np.maximum(np.linalg.norm(colours, axis=-1, keepdims=True), 1)


def _is_smoothed(colours: np.ndarray, strength: np.ndarray, at: np.ndarray, steps: list[int]) -> bool:
    """Whether most colours are shades: found mainly beside a stronger pixel of the same hue."""
    hues, is_fringe = _hues(colours[at]), np.zeros(len(at), bool)
    for step in steps:
        lower = np.flatnonzero(strength[at + step] > strength[at])
        is_fringe[lower] |= (hues[lower] * _hues(colours[at[lower] + step])).sum(axis=1) > _SAME_HUE
    codes = np.unique(colours[at] @ 256 ** np.arange(colours.shape[1]), return_inverse=True)[1]
    is_shade = np.bincount(codes, is_fringe) > 0.75 * np.bincount(codes)
    return bool(is_shade.sum() >= max(2, len(is_shade) / 2))


def _inks(hues: np.ndarray, at: np.ndarray, steps: list[int]) -> np.ndarray:
    """Return the number of each pixel's ink. A hue that lies mainly beside commoner ones is where two inks blend."""
    inks, left = [], np.ones(len(at), bool)
    taken = np.zeros(at.max() + max(steps) + 1, bool)
    while left.any():
        rounded, counts = np.unique(hues[left].round(1), axis=0, return_counts=True)
        hue = rounded[counts.argmax()] / np.linalg.norm(rounded[counts.argmax()])
        same = left & (hues @ hue > _SAME_HUE)
        if taken[at[same, None] + steps].any(axis=1).mean() < 0.5:
            inks.append(hue)
        taken[at[same]], left = True, left & ~same
    # As with flat colours, the numbers rise from blue over green to red.
    return (hues @ np.array(sorted(inks, key=tuple)).T).argmax(axis=1) + 1
