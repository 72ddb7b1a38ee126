"""The Segment object widget and its panels."""

from napari_kconvex.widgets.objects.widget import ObjectWidget

__all__ = ["ObjectWidget"]
