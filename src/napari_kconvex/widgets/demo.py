"""Opening the demo in napari."""

import os
import sys

from napari_kconvex.errors import InputError
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.workflows.phantom import Phantom


def show(phantom: Phantom, result: Segmentation) -> None:
    """Show the phantom and its result, ready to be edited, until the window is closed."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise InputError("There is no display to open napari on; run the demo without --view.")
    try:
        import qtpy  # noqa: F401
    except ImportError:
        raise InputError("napari needs a Qt binding; install one with: pip install 'napari-kconvex[all]'") from None
    import napari
    from napari.layers import Layer

    from napari_kconvex.widgets.samples import phantom_layers
    from napari_kconvex.workflows.session.state import State

    viewer = napari.Viewer()
    viewer.add_layer(Layer.create(*phantom_layers(phantom)[0]))  # the session brings the seeds
    _, widget = viewer.window.add_plugin_dock_widget("napari-kconvex", "Segment object")
    widget.live.restore([(widget.live.require().source, State.of(result))])
    viewer.dims.set_current_step(0, int(result.parts[0].seeds[0, 0]))
    napari.run()
