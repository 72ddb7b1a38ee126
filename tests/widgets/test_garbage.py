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
    viewer.add_image(np.ones((8, 8)), name="named, or napari would keep this frame's variables")
    cycle = [pixels]
    cycle.append(cycle)
    alive = weakref.ref(pixels)
    with Connections() as connections:
        spare_old_objects(viewer, connections)
        del pixels, cycle
        gc.collect()
        assert alive() is not None
        viewer.layers.pop()
        gc.collect()
        assert alive() is None
        viewer.add_image(np.ones((8, 8)))
        assert gc.get_freeze_count()
    assert not gc.get_freeze_count()
