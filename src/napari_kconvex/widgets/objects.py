"""The widget that segments objects, such as a liver, from strokes."""

import napari

from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.controls.forms import choice, column, row
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.widgets.editing.objects_panel import ObjectsPanel
from napari_kconvex.widgets.editing.orientation import Orientation
from napari_kconvex.workflows.object_segmenter import DEFAULT_SMOOTHNESS
from napari_kconvex.workflows.objects import warm_up
from napari_kconvex.workflows.session.session import Session

CT_WINDOWS = {"Abdomen": (400, 50), "Liver": (150, 90), "Lung": (1500, -600), "Bone": (1800, 400), "Brain": (80, 40)}
"""Width and level in HU."""


def _usual(settings: Settings) -> dict[str, float]:
    return {"theta": PRESETS[settings.energy].theta, "smoothness": DEFAULT_SMOOTHNESS}


class ObjectWidget(EditingWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer, cells=False, usual=_usual)
        self.objects = ObjectsPanel(self.live)
        self.views = Orientation(self.live)
        self.window = choice(
            choices=[(f"{name} (W {width}, L {level})", name) for name, (width, level) in CT_WINDOWS.items()],
            nullable=True,
            label="CT window",
            tooltip="A usual range of Hounsfield units to display, by width and level. It does not change the result.",
        )
        self.window.changed.connect(self._on_window)
        view = [column(self.window, labels=True), row(self.views.row, self.views.switch)]
        self.assemble(warm_up, tools=[], folds=[self.objects.fold], view=view)

    def advice(self, session: Session) -> str:
        marks = session.state.current.prompts
        if not marks.strokes:
            return "Press New part, and draw a stroke inside the object."
        if not len(marks.background):
            return (
                "Add a New part for each other lobe. Then press Background, and draw round the object on a few slices."
            )
        return "Look through the result. Where it is wrong, press Include or Exclude and dab on the spot."

    def _on_window(self, name: str | None) -> None:
        with self.bar.reporting():
            layer = self.live.require().source.layer
            if name is None:
                layer.reset_contrast_limits()
            else:
                width, level = CT_WINDOWS[name]
                layer.contrast_limits = level - width / 2, level + width / 2
