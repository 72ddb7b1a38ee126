import gc
import weakref

import numpy as np
from napari.components import ViewerModel

from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.garbage import spare_old_objects


def test_old_objects_are_spared_until_a_layer_goes_or_the_widget_closes(request):
    if gc.get_freeze_count():
        request.addfinalizer(gc.freeze)
    viewer, pixels = ViewerModel(), np.zeros((8, 8))
    cycle, alive = [pixels], weakref.ref(pixels)
    cycle.append(cycle)
    # Without a name, napari would look for one among this frame's variables, and so keep them.
    layer = weakref.ref(viewer.add_image(np.ones((8, 8)), name="first"))
    with Connections() as connections:
        spare_old_objects(viewer, connections)
        del pixels, cycle
        gc.collect()
        assert alive() is not None
        viewer.layers.pop()
        viewer.add_image(np.ones((8, 8)), name="second")
        gc.collect()
        assert alive() is None and layer() is None
        viewer.add_image(np.ones((8, 8)), name="third")
        assert gc.get_freeze_count()
    assert not gc.get_freeze_count()
