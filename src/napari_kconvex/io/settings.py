"""Settings files."""

import json
import tomllib
from collections.abc import Collection
from typing import Any

from napari_kconvex.errors import InputError
from napari_kconvex.io.names import ending
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.settings import PartSettings, Settings

VERSION = 1


def read_settings(path: PathLike) -> Settings:
    """Return the settings of a TOML or JSON file, or those that made a saved result."""
    path = as_path(path)
    if ending(path, [".seg.nrrd"]):
        from napari_kconvex.io.results import load

        return load(path).settings
    with reading(path, "a TOML or JSON settings file"):
        text = path.read_text(encoding="utf-8-sig")
        is_json = path.suffix.lower() == ".json"
        try:
            values = json.loads(text, object_pairs_hook=_lowered) if is_json else _lowered(tomllib.loads(text).items())
        except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(
                f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}; put words in quotes and use decimal "
                "points, or start from the file that `kconvex settings` prints."
            ) from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings by name; `kconvex settings` prints a file to start from.")
    if (version := values.pop("version", VERSION)) != VERSION:
        raise InputError(f"{path} is a settings file of version {version}; update napari-kconvex to read it.")
    try:
        return settings_of(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def settings_of(values: dict[str, Any]) -> Settings:
    """Return the settings that a user typed."""
    parts = values.get("parts")
    tables: list[tuple[Any, type[Settings | PartSettings]]] = [
        (values, Settings),
        *((part, PartSettings) for part in (parts.values() if isinstance(parts, dict) else ())),
    ]
    for table, model in tables:
        known = {name: field for name, field in model.model_fields.items() if not field.exclude}
        for name, value in table.items() if isinstance(table, dict) else ():
            if name not in known:
                owner = "" if model is Settings else " of a part"
                raise InputError(f"There is no setting{owner} called {name!r}; there are {', '.join(known)}.")
            if isinstance(value, bool) and known[name].annotation is not bool:
                raise InputError(f"{name} is not a switch, so it cannot be {str(value).lower()}; give it a value.")
    return Settings(**values)


def _lowered(pairs: Collection[tuple[str, Any]]) -> dict[str, Any]:
    """Every name and choice is lower-case, so another case can mean nothing else."""
    lowered = {}
    for name, value in pairs:
        if (name := name.strip().lower().replace("-", "_")) in lowered:
            raise ValueError(f"it gives {name} twice")
        if isinstance(value, dict):
            value = _lowered(value.items())
        lowered[name] = value.strip().lower() if isinstance(value, str) else value
    return lowered
