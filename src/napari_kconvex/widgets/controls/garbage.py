"""Keeping Python's garbage collector from stalling the window."""

import gc
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Layer

from napari_kconvex.widgets.controls.connections import Connections


def spare_old_objects(viewer: ViewerModel, connections: Connections) -> None:
    """Leave the objects that exist now out of collections, until `connections` are closed.

    A full collection of napari's million objects takes a third of a second, and can fall in any edit. Only such a
    collection frees a removed layer's pixels, so nothing is spared from a removal until that layer is gone.
    """
    removed: WeakSet[Layer] = WeakSet()
    gc.freeze()
    connections.connect(viewer.layers.events.removing, lambda event: gc.unfreeze())
    connections.connect(viewer.layers.events.removed, lambda event: removed.add(event.value))
    connections.connect(viewer.layers.events.inserted, lambda event: None if removed else gc.freeze())
    connections.callback(gc.unfreeze)
