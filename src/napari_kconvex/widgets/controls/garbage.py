"""Keeping Python's garbage collector from stalling the window."""

import gc

from napari.components import ViewerModel

from napari_kconvex.widgets.controls.connections import Connections


def spare_old_objects(viewer: ViewerModel, connections: Connections) -> None:
    """Leave the objects that exist now out of collections, until `connections` are closed.

    A full collection of napari's million objects takes a third of a second, and can fall in any edit. They are all
    looked at again when a layer is removed, since napari then frees its pixels by a collection.
    """
    gc.freeze()
    connections.connect(viewer.layers.events.removing, lambda event: gc.unfreeze())
    connections.connect(viewer.layers.events.inserted, lambda event: gc.freeze())
    connections.callback(gc.unfreeze)
