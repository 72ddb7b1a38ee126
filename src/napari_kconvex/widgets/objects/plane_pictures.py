"""One slice of a scan along any axis, with its objects and prompts, as a colour picture."""

from collections.abc import Collection

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.results.colours import REMNANT, RESECTED
from napari_kconvex.results.resection import Resection
from napari_kconvex.results.segmentation import Segmentation, union_over
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.workflows.session.state import State

_TINT, _CUT_TINT = 0.2, 0.3


def plane_picture(
    source: Source,
    result: Segmentation,
    state: State,
    hidden: Collection[int],
    resection: Resection | None,
    axes: tuple[int, ...],
    pixel: np.ndarray,
) -> np.ndarray:
    """Return the slice across `axes[0]` through a pixel, with rows along `axes[1]`, in the layer's window."""
    box = tuple(slice(pixel[a], pixel[a] + 1) if a == axes[0] else slice(0, n) for a, n in enumerate(source.scan.shape))

    def flat(array: np.ndarray) -> np.ndarray:
        return array.transpose(axes)[0]

    channel = source.channels.index(source.layer) if len(source.channels) > 1 else 0
    low, high = getattr(source.layer, "contrast_limits", (0, 1))
    grey = (flat(source.scan.channels(box)[channel]).astype(np.float32) - low) * (255 / (high - low))
    rgb = np.nan_to_num(grey).clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=-1)
    if resection is not None:
        for side, tint in ((resection.remnant, REMNANT), (resection.resected, RESECTED)):
            mask = flat(boxes.reframed(side, resection.box, box))
            rgb[mask] = (1 - _CUT_TINT) * rgb[mask] + _CUT_TINT * 255 * np.array(tint)
    shown = {each.name: each for each in state.objects if each.key not in hidden}
    for name in dict.fromkeys(part.object for part in result.stacked if part.object in shown):
        if (mask := flat(union_over(result.parts_of(name), box))).any():
            colour, padded = 255 * np.array(shown[name].colour), np.pad(mask, 1, mode="edge")
            if name == state.current.name and resection is None:
                rgb[mask] = (1 - _TINT) * rgb[mask] + _TINT * colour
            rgb[mask > (padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])] = colour
    prompts = state.current.prompts
    for points, colour in (
        (prompts.gathered(prompts.strokes.values()), 255 * np.array(state.current.colour)),
        (prompts.background, (63, 140, 255)),
        (prompts.corrected(include=True), (64, 255, 96)),
        (prompts.corrected(include=False), (255, 64, 64)),
    ):
        rgb[flat(boxes.marked(points, box))] = colour
    return rgb
