"""A Matplotlib figure in a dock, in the viewer's colours."""

import numpy as np
from magicgui.widgets import Container
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.components import ViewerModel
from napari.utils.theme import get_theme


class PlotView(Container):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self._viewer = viewer
        self.canvas: FigureCanvasQTAgg | None = None

    def draw(self, figure: Figure) -> None:
        """Show `figure` in place of the last. A number on each curve stands for the legend, which has no room."""
        theme = get_theme(self._viewer.theme)
        ink, paper = theme.text.as_hex(), theme.background.as_hex()
        figure.legends.clear()
        figure.set_facecolor(paper)
        for axes in figure.axes:
            axes.set_facecolor(paper)
            axes.set_ylabel("")
            axes.set_xlabel(axes.get_xlabel(), color=ink, fontsize=7, labelpad=1)
            axes.tick_params(colors=ink, labelsize=7)
            axes.spines[:].set_color(ink)
        first = figure.axes[0]
        for number, line in enumerate(first.lines[:-1], 1):
            x, y = np.asarray(line.get_data())
            top = x[y.argmax()], min(y.max(), 0.7 * first.get_ylim()[1])
            first.annotate(str(number), top, (0, 3), textcoords="offset points", color=line.get_color(), fontsize=8)
        if self.canvas is not None:
            self.native.layout().removeWidget(self.canvas)
            self.canvas.deleteLater()
        height = 70 + 55 * len(figure.axes)
        figure.set_size_inches(3, height / figure.dpi)
        self.canvas = FigureCanvasQTAgg(figure)
        self.canvas.setFixedHeight(height)
        self.native.layout().addWidget(self.canvas)
