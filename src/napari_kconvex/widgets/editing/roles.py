"""The three roles of a layer that is drawn on, and what each means to a session."""

import numpy as np
from napari.layers import Labels, Layer

from napari_kconvex.imageops.points import without
from napari_kconvex.prompts import ANY_PART, Prompts
from napari_kconvex.results.segmentation import covering
from napari_kconvex.widgets.editing.layer_binding import Groups
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.styles import mark_style
from napari_kconvex.widgets.layers.transforms import LayerData, move, noted
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.session import Session

ROLES = ("seeds", "background", "corrections")


def mark_layer(source: Source, role: str, *, points: bool = False) -> LayerData:
    """Return an empty layer to draw one kind of marks on."""
    shape, place = source.canvas()
    kind = "points" if points else "labels"
    meta = {"name": role, **place, **mark_style(role, kind, source.scan.shape)}
    data = np.empty((0, len(shape))) if points else np.zeros(shape, np.uint8)
    return data, noted(meta, role=role, own=True, fresh=True, geometry=source.scan.geometry), kind


def correction_label(include: bool, part: int | None) -> int:
    """Return the label that includes in, or excludes from, one part or any."""
    return 1 + 2 * (part or ANY_PART) + include


def groups_of(target: ObjectState, role: str) -> Groups:
    """Return what an object's layer of one role should hold."""
    if role == "seeds":
        return target.drawn
    if role == "background":
        return {1: target.prompts.background} if len(target.prompts.background) else {}
    return {correction_label(*kind): pixels for kind, pixels in target.prompts.grouped_corrections().items()}


def record(session: Session, role: str, groups: Groups) -> None:
    """Make the edit that gives the current object what its layer of one role holds."""
    target = session.state.current
    nowhere = target.prompts.background[:0]
    if role == "seeds":
        session.update(seeds=Prompts(groups, nowhere))  # they are checked already
    elif role == "background":
        session.update(background=groups.get(1, nowhere))
    else:
        before = groups_of(target, role)
        if len(erased := without(target.prompts.gathered(before.values()), target.prompts.gathered(groups.values()))):
            session.withdraw(erased)
        for label, pixels in groups.items():
            if len(new := without(pixels, before.get(label, nowhere))):
                part, include = divmod(label - 1, 2)
                if include:
                    session.add(new, part if part in target.ids else None)
                else:  # a dab that misses the selected cell is not about it
                    session.exclude(new, part if part in covering(target.result.parts, new) else None)


def follow_image(layer: Layer, source: Source) -> None:
    """Keep a layer of the widget's own making on the image, when that has been moved or rescaled."""
    shape, place = source.canvas()
    if layer.data.shape == shape or (
        not isinstance(layer, Labels) and not source.layer.multiscale and layer.ndim == len(shape)
    ):
        move(layer, place)
