"""Small building blocks of the widgets."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from magicgui.widgets import ComboBox, Container, Label, PushButton, Select, Widget
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QComboBox, QFrame, QLabel, QScrollArea

_LABEL_WIDTH = 92


class Text(Label):
    """A wrapped label. What it shows is never taken for markup."""

    def __init__(self, value: str = "") -> None:
        super().__init__(value=value)
        self.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.native.setWordWrap(True)
        policy = self.native.sizePolicy()
        policy.setHorizontalPolicy(policy.Policy.Ignored)
        policy.setVerticalPolicy(policy.Policy.Minimum)
        self.native.setSizePolicy(policy)

    def keep_room(self, lines: int) -> None:
        """Stay this high with a shorter text, so that the buttons below do not move from under the cursor."""
        self.native.ensurePolished()
        self.min_height = lines * self.native.fontMetrics().lineSpacing() + 4


class Fold(Container):
    """A section that opens when its title is pressed."""

    def __init__(self, title: str, widgets: Sequence[Widget], *, labels: bool = True) -> None:
        self.body = column(*widgets, labels=labels)
        self._title = title
        self._handle = button(title, f"Show or hide: {title}", lambda: self.unfold(not self.unfolded))
        self._handle.native.setStyleSheet("text-align: left; background: transparent; font-weight: bold;")
        super().__init__(widgets=[self._handle, self.body], labels=False)
        self.margins = (0, 0, 0, 0)
        self.unfold(False)

    def unfold(self, unfolded: bool = True) -> None:
        self.unfolded = self.body.visible = unfolded
        self._handle.text = f"{'▾' if unfolded else '▸'} {self._title}"


class Choice(ComboBox):
    """A list that keeps its value when that is renamed, which magicgui's own does not."""

    def reset_choices(self, *_: Any) -> None:
        before = self.value
        with self.changed.blocked():
            super().reset_choices()
            if before in self.choices:
                self.value = before
        if self.value != before:
            self.changed.emit(self.value)


class Choices(Select):
    """Likewise, with several values."""

    def reset_choices(self, *_: Any) -> None:
        before = self.value
        with self.changed.blocked():
            super().reset_choices()
            self.value = [value for value in before if value in self.choices]
        if len(self.value) != len(before):
            self.changed.emit(self.value)


def button(text: str, tooltip: str, action: Callable[[], Any]) -> PushButton:
    pressed = PushButton(text=text, tooltip=tooltip)
    pressed.clicked.connect(lambda: action())
    return pressed


def row(*widgets: Widget, label: str = "") -> Container:
    return _tight(Container(widgets=widgets, layout="horizontal", labels=False, label=label))


def column(*widgets: Widget, labels: bool = False) -> Container:
    container = Container(widgets=widgets, labels=labels)
    for label in container.native.findChildren(QLabel) if labels else ():
        if label.text() in {widget.label for widget in widgets}:
            label.setMinimumWidth(_LABEL_WIDTH)
    return _tight(container)


def choice(**options: Any) -> ComboBox:
    """Return a list to choose from, whose longest entry does not widen the window."""
    box = Choice(**options)
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.native.setMinimumContentsLength(8)
    return box


def layer_choice(
    viewer: ViewerModel,
    kinds: tuple[type[Layer], ...],
    *,
    optional: bool = False,
    accept: Callable[[Layer], bool] = lambda layer: True,
    **options: Any,
) -> ComboBox:
    """Return a list of the viewer's layers of some kinds, which follows the viewer."""

    def layers(_: ComboBox) -> list[tuple[str, Layer]]:
        return [(layer.name, layer) for layer in viewer.layers if isinstance(layer, kinds) and accept(layer)]

    box = choice(choices=layers, nullable=optional, **options)
    events = viewer.layers.events
    for event in (events.inserted, events.removed, events.renamed):
        event.connect(box.reset_choices)
        box.native.destroyed.connect(lambda _=None, event=event: event.disconnect(box.reset_choices))
    return box


def delayed(owner: QObject, action: Callable[[], Any]) -> QTimer:
    """Return a timer that calls `action` once after each `start`, and that ends with `owner`."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer


def tooltip(text: str) -> str:
    """Return a tooltip that Qt wraps, and that shows `text` as it is."""
    return f"<p>{escape(text)}</p>"


def _tight(container: Container) -> Container:
    container.margins = (0, 0, 0, 0)
    return container


def add_scrolling(dock: Container, body: Container) -> None:
    """Put `body` in `dock`. magicgui's own `scrollable` has no effect here, since napari docks the inner widget."""
    dock.append(body)
    dock.margins = (4, 4, 4, 4)
    scroll = QScrollArea()
    scroll.setWidgetResizable(True)
    scroll.setFrameShape(QFrame.Shape.NoFrame)
    scroll.setMinimumSize(340, 240)
    scroll.setWidget(body.native)
    dock.native.layout().addWidget(scroll)
