"""Print a settings file with every setting and its help, to edit and pass to --settings.

kconvex settings --out liver.toml
kconvex settings --settings liver.seg.nrrd     the settings that made a result
"""

import json
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

from napari_kconvex.cli import inputs, outputs
from napari_kconvex.errors import InputError
from napari_kconvex.settings import PartSettings, Settings
from napari_kconvex.settings_fields import Field, fields


def add_arguments(parser: ArgumentParser) -> None:
    outputs.add_file(parser, "--out", "write it to this file instead", suffixes=(".toml",))
    add_settings(parser)


def run(args: Namespace) -> None:
    if args.out:
        write_settings(read_settings(args), args.out, overwrite=args.overwrite)
    else:
        print(as_toml(read_settings(args)), end="")


def add_settings(parser: ArgumentParser, workflow: str = "", skip: Collection[str] = ()) -> None:
    """Add an option for each setting that `workflow`, "object" or "cells", reads; without one, for all."""
    inputs.add_file(parser, "--settings", "a TOML or JSON settings file, or a .seg.nrrd result; options override it")
    group = parser.add_argument_group("settings")
    for field in fields(Settings, workflow):
        if field.name in skip:
            continue
        form: dict[str, Any]
        if field.type is bool:
            form = {"action": BooleanOptionalAction}
        elif field.choices:
            form = {"choices": field.choices, "type": str.lower if field.type is str else field.type}
        else:
            form = {"type": field.type, "metavar": "N" if field.type is int else "X"}
        about = field.about if field.type is bool or field.choices else f"{field.about} ({field.values})"
        about += "" if field.type is bool else f" Default: {field.shown_default}."
        group.add_argument(field.option, dest=_key(field), default=SUPPRESS, help=about.replace("%", "%%"), **form)
    names = ", ".join(field.name for field in fields(PartSettings, workflow))
    group.add_argument(
        "--part",
        action="append",
        default=[],
        metavar="ID:NAME=VALUE",
        help=f"what differs for one part, as in 3:theta=10,prior=star; may be repeated. Names: {names}.",
    )


def _key(field: Field) -> str:
    return f"setting_{field.name}"


def read_settings(args: Namespace, base: Settings | None = None) -> Settings:
    """Return the settings of the file, or else `base`, overridden by the options."""
    from napari_kconvex.io.settings import read_settings as read_file
    from napari_kconvex.io.settings import settings_of

    values = (read_file(args.settings) if args.settings else base or Settings()).model_dump(exclude_defaults=True)
    values |= {field.name: getattr(args, _key(field)) for field in fields(Settings) if _key(field) in args}
    for text in args.part:
        part, _, changes = (piece.strip() for piece in text.partition(":"))
        pairs = [[word.strip().lower() for word in change.split("=")] for change in changes.split(",")]
        if not part.isdecimal() or any(len(pair) != 2 for pair in pairs):
            raise InputError(f"--part {text} is not of the form ID:NAME=VALUE, as in 3:theta=10.5,prior=hedgehog.")
        own = values.setdefault("parts", {}).setdefault(int(part), {})
        own |= {name.replace("-", "_"): value for name, value in pairs}
    return settings_of(values)


def write_settings(settings: Settings, path: Path, *, overwrite: bool) -> None:
    from napari_kconvex.io.outputs import atomic

    with atomic(path, overwrite=overwrite) as draft:
        draft.write_text(as_toml(settings), encoding="utf-8")


def as_toml(settings: Settings) -> str:
    """Return a settings file in which what is left at its default is a comment."""
    lines = ["# Settings of napari-kconvex. Remove the # before a setting to change it.", "version = 1"]
    for field in fields(Settings):
        value = getattr(settings, field.name)
        lines += ["", f"# {field.about}{field.scope} Values: {field.values}. Default: {field.shown_default}."]
        shown = json.dumps(field.example if value is None else value)
        lines.append(f"{'# ' if value == field.default else ''}{field.name} = {shown}")
    lines += ["", f"# What differs for one part: {', '.join(field.name for field in fields(PartSettings))}."]
    if not settings.parts:
        lines += ["# [parts.3]", "# theta = 10"]
    for part_id, part in sorted(settings.parts.items()):
        lines.append(f"[parts.{part_id}]")
        lines += [f"{name} = {json.dumps(value)}" for name, value in part.model_dump(exclude_defaults=True).items()]
    return "\n".join(lines) + "\n"
