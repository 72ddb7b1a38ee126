"""Checking what the user gave to read cells by: channels, a classifier or a probability map."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.io.geometry import factor, is_length
from napari_kconvex.models.cells.calibration.artefacts import cleaned
from napari_kconvex.models.cells.image import CellImage
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.inputs import as_probability, require_finite


def channel_indices(scan: Scan, channels: Any) -> list[int]:
    """Return the indices of `channels`: one or several indices or names, or None for all."""
    count = scan.n_channels
    if channels is None:
        return list(range(count))
    names, indices = [name.strip().casefold() for name in scan.channel_names], []
    for channel in [channels] if isinstance(channels, str) or not np.iterable(channels) else channels:
        if isinstance(channel, str) and channel.strip() and names.count(channel.strip().casefold()) == 1:
            indices.append(names.index(channel.strip().casefold()))
        elif isinstance(channel, int | np.integer) and not isinstance(channel, bool) and -count <= channel < count:
            indices.append(int(channel) % count)
        else:
            named = f", named {', '.join(scan.channel_names)}" if any(names) else ""
            raise InputError(
                f"There is no channel {channel!r:.40}: the image has {count}{named}. "
                "Give indices from 0, or names that the file has, and name any channel_axis."
            )
    if not indices:
        raise InputError("channels is empty; list at least one, or leave it out to use all.")
    return list(dict.fromkeys(indices))


def require_one_source(seeds: Any, nuclei: Any, labels: Any) -> None:
    if sum(source is not None for source in (seeds, nuclei, labels)) > 1:
        raise InputError("More than one of seeds, nuclei and labels is given; each seeds the cells, so pass one.")


def require_one_appearance(channels: Any, classifier: Any, probability: Any) -> None:
    if classifier is not None and not isinstance(classifier, Classifier):
        raise InputError(
            f"classifier is {classifier!r:.60}; pass what `train_classifier` or `load_classifier` returned."
        )
    if probability is not None and (classifier is not None or channels is not None):
        raise InputError("A probability map takes the place of the image's channels and of a classifier; pass one.")


def cell_image(scan: Scan, channels: Any = None, classifier: Any = None, probability: Any = None) -> CellImage:
    """Return the pixels that the cell models read."""
    require_one_appearance(channels, classifier, probability)
    size = int(np.prod(scan.shape))
    require_memory(60 * size, f"An image of {size:,} pixels", "crop it, or run `kconvex cells`, which works in tiles")
    if probability is not None:
        values = as_probability(probability, scan.shape)
        return CellImage(values.reshape(1, *scan.solid_shape), scan.solid_spacing, is_probability=True)
    indices, pixels = channel_indices(scan, channels), scan.channels()
    if classifier is not None:
        indices, classifier = _taught_channels(scan, classifier, channels, indices)
    pixels = pixels if indices == list(range(len(pixels))) else pixels[indices]
    require_finite(pixels)
    pixels, outside = cleaned(pixels if pixels.ndim == 4 else pixels[:, None])
    if classifier is None:
        return CellImage(pixels, scan.solid_spacing, outside)
    measured = is_length(scan.units) and is_length(classifier.units)
    # With units on one side only, the sizes cannot be compared, and the scale is searched for from a pixel up.
    scale = factor(classifier.units, scan.units) if measured or scan.units == classifier.units else None
    scale = min(scan.spacing) / classifier.step if scale is None else scale
    classifier = replace(classifier, step=classifier.step * scale, diameter=classifier.diameter * scale)
    return CellImage(pixels, scan.solid_spacing, outside, classifier, is_measured=measured)


def _taught_channels(
    scan: Scan, classifier: Classifier, channels: Any, indices: list[int]
) -> tuple[list[int], Classifier]:
    """Return the channels that a classifier looks at, and the classifier as it sees just those."""
    used = [i for group in classifier.groups for i in group]
    wanted = [classifier.channel_names[i].casefold() for i in used] if classifier.channel_names else []
    names = [name.casefold() for name in scan.channel_names]
    if channels is not None and len(indices) == len(used) != classifier.n_channels:
        chosen = [indices[sorted(used).index(i)] for i in used]
    elif channels is None and wanted and all(name and names.count(name) == 1 for name in wanted):
        chosen = [names.index(name) for name in wanted]
    elif channels is None and wanted and all(wanted) and names and all(names):
        raise InputError(
            f"The classifier was taught on the channels {', '.join(classifier.channel_names)}, but this image has "
            f"{', '.join(scan.channel_names)}; if they show the same, list them in that order as `channels`."
        )
    elif len(indices) == classifier.n_channels:
        chosen = [indices[i] for i in used]
    else:
        raise InputError(
            f"The classifier was taught on images of {classifier.n_channels} channel(s), but this one has "
            f"{len(indices)}; choose the matching ones with `channels`, teach a classifier on images like this, "
            "or do without one (in the Cells widget, Teach > Forget)."
        )
    return chosen, replace(classifier, groups=tuple(tuple(map(used.index, group)) for group in classifier.groups))
