"""The Cells widget and its panels."""

from napari_kconvex.widgets.cells.widget import CellsWidget

__all__ = ["CellsWidget"]
