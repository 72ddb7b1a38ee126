"""Settings files."""

import json
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from napari_kconvex.errors import InputError
from napari_kconvex.io.failures import reading
from napari_kconvex.settings import Settings

VERSION = 1


def read_settings(path: str | PathLike[str]) -> Settings:
    """Return the settings of a TOML or JSON file, or those that made a saved result."""
    path = Path(path)
    if path.name.lower().endswith(".seg.nrrd"):
        from napari_kconvex.io.results import load

        return load(path).settings
    with reading(path, "a TOML or JSON settings file"):
        text = path.read_text(encoding="utf-8-sig")
        values = _lowered(json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text))
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings by name; `kconvex settings` prints a file to start from.")
    if (version := values.pop("version", VERSION)) != VERSION:
        raise InputError(f"{path} is a settings file of version {version}; update napari-kconvex to read it.")
    try:
        return Settings(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _lowered(value: Any) -> Any:
    """Every name and choice is lower-case, so another case can mean nothing else."""
    if not isinstance(value, dict):
        return value.strip().lower() if isinstance(value, str) else value
    lowered = {_lowered(name).replace("-", "_"): _lowered(item) for name, item in value.items()}
    if len(lowered) < len(value):
        raise ValueError("it gives a setting twice")
    return lowered
