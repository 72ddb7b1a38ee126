"""A Matplotlib figure in a dock, in the viewer's colours."""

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
        """Show `figure` in place of the last. Its legend is left out, since the table names the colours."""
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
        if self.canvas is not None:
            self.native.layout().removeWidget(self.canvas)
            self.canvas.deleteLater()
        height = 60 + 65 * len(figure.axes)
        figure.set_size_inches(3, height / figure.dpi)
        self.canvas = FigureCanvasQTAgg(figure)
        self.canvas.setFixedHeight(height)
        self.native.layout().addWidget(self.canvas)
