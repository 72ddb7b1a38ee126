"""Controls generated from the fields of the settings model."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import CheckBox, Container, FloatSpinBox, Slider, SpinBox
from psygnal import Signal
from pydantic import BaseModel

from napari_kconvex.settings import Settings
from napari_kconvex.settings_fields import Field, fields
from napari_kconvex.widgets.controls.forms import choice, tooltip

Usual = Callable[[Settings], dict[str, float]]
"""Gives the numbers that a workflow chooses for settings that are left unset."""

_LONGEST_SLIDER = 100


class Optional(Container):
    """A number that may be left unset. Changing the number sets it."""

    edited = Signal(object)

    def __init__(self, number: Any, unset: str) -> None:
        self.number, self.unset = number, CheckBox(text=unset, value=True)
        super().__init__(widgets=[number, self.unset], layout="horizontal", labels=False)
        self.margins = (0, 0, 0, 0)
        number.changed.connect(self.edited)
        self.unset.changed.connect(lambda unset: self.edited.emit(None if unset else number.value))

    def display(self, value: float | None, usual: float) -> None:
        with self.edited.blocked():
            self.number.value = usual if value is None else value
            self.unset.value = value is None


class SettingsForm:
    """A control for each field of `model` that a workflow reads, with the field's range, units and help.

    `edited` is called with a field's name and its new value.
    """

    def __init__(self, model: type[BaseModel], workflow: str, edited: Callable[[str, Any], None], unset: str) -> None:
        self.controls: dict[str, Any] = {}
        for field in fields(model, workflow):
            name, control = field.name, _control(field, unset)
            control.label = name.replace("_", " ").capitalize() + (" (°)" if field.units == "degrees" else "")
            if isinstance(control, CheckBox):
                control.text = control.label
            control.tooltip = tooltip(field.about + (f" In {field.units}." if field.units else ""))
            signal = control.edited if isinstance(control, Optional) else control.changed
            signal.connect(
                lambda value, name=name: edited(name, None if value == unset else value), check_nargs=False, max_args=1
            )
            self.controls[name] = control
        self._unset = unset

    def display(self, settings: BaseModel, usual: dict[str, float]) -> None:
        """Show settings, without calling `edited`. `usual` has the number to show for a field that is unset."""
        for name, control in self.controls.items():
            value = getattr(settings, name)
            if isinstance(control, Optional):
                control.display(value, usual.get(name, control.number.value))
            else:
                with control.changed.blocked():
                    control.value = self._unset if value is None else value


def _control(field: Field, unset: str) -> Any:
    if field.choices:
        return choice(choices=[unset] * field.optional + [*field.choices])
    if field.type is bool:
        return CheckBox()
    low, high = field.limits
    number: Slider | SpinBox | FloatSpinBox
    if 10 < high <= _LONGEST_SLIDER:
        number = Slider(min=int(low), max=int(high))
    else:
        box: Any = SpinBox if field.type is int else FloatSpinBox
        number = box(value=min(max(low, 1), high), min=low, max=high)
        if field.type is float:
            number.native.setDecimals(3)
            number.native.setMinimum(low)
        number.native.setKeyboardTracking(False)
    return Optional(number, unset) if field.optional else number
