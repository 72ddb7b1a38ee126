"""The settings as the widgets, the command's options, the settings file and the reference page show them."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

_TYPES = {"number": float, "integer": int, "boolean": bool, "string": str}


@dataclass(frozen=True)
class Field:
    """One setting that holds a single value. `only` names the one workflow that reads it, if not both do."""

    name: str
    about: str
    type: type
    choices: tuple[Any, ...]
    values: str
    default: Any
    example: Any
    only: str
    units: str
    optional: bool
    limits: tuple[float, float]

    @property
    def option(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def shown_default(self) -> str:
        return "automatic" if self.default is None else json.dumps(self.default).strip('"')

    @property
    def scope(self) -> str:
        return {"": "", "object": " One object only.", "cells": " Cells only."}[self.only]


@cache
def fields(model: type[BaseModel], workflow: str = "") -> list[Field]:
    """Return the single-valued fields of a settings model that `workflow` reads; without one, all."""
    found = []
    for name, schema in model.model_json_schema()["properties"].items():
        form, only = schema.get("anyOf", [schema])[0], schema.get("only", "")
        if form.get("type") in _TYPES and (not workflow or only in ("", workflow)):
            kind, choices = _TYPES[form["type"]], tuple(form.get("enum", ()))
            example = choices[0] if choices else min(form.get("maximum", 10), max(form.get("minimum", 10), 10))
            units, optional = schema.get("units", ""), "anyOf" in schema
            limits = form.get("minimum", 0.001 if "exclusiveMinimum" in form else 0), form.get("maximum", 1e6)
            shown = schema["description"], kind, choices, _values(form, units), schema["default"], example
            found.append(Field(name, *shown, only, units, optional, limits))
    return found


def _values(form: dict[str, Any], units: str) -> str:
    if form["type"] == "boolean":
        return "true, false"
    if "enum" in form:
        return ", ".join(map(str, form["enum"]))
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}
    limits = " ".join(f"{word} {form[key]:g}" for key, word in words.items() if key in form) or f"any {form['type']}"
    return f"{limits}, in {units}" if units else limits
