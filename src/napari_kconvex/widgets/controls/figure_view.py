"""A Matplotlib figure in a dock, in the viewer's colours."""

from magicgui.widgets import Container, Widget
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.components import ViewerModel
from napari.utils.theme import get_theme


class FigureView(Container):
    """The figure lies below `widgets`."""

    def __init__(self, viewer: ViewerModel, *widgets: Widget) -> None:
        super().__init__(widgets=widgets, labels=False)
        self.margins = (0, 0, 0, 0)
        self._viewer = viewer
        self.canvas: FigureCanvasQTAgg | None = None

    def show_figure(self, figure: Figure, height: int) -> FigureCanvasQTAgg:
        """Show `figure` in place of the last, `height` screen pixels high."""
        self.remove_figure()
        theme = get_theme(self._viewer.theme)
        ink, paper = theme.text.as_hex(), theme.background.as_hex()
        figure.set_facecolor(paper)
        figure.set_size_inches(3, height / figure.dpi)
        for axes in figure.axes:
            axes.set(facecolor=paper, ylabel="")
            axes.set_xlabel(axes.get_xlabel(), color=ink, fontsize=7, labelpad=1)
            axes.tick_params(colors=ink, labelsize=7)
            axes.spines[:].set_color(ink)
        self.canvas = FigureCanvasQTAgg(figure)
        self.canvas.setFixedHeight(height)
        self.native.layout().addWidget(self.canvas)
        return self.canvas

    def remove_figure(self) -> None:
        if self.canvas is not None:
            self.native.layout().removeWidget(self.canvas)
            self.canvas.hide()
            self.canvas.deleteLater()
            self.canvas = None
