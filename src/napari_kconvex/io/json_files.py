"""JSON files that state their format and version."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from napari_kconvex.errors import InputError
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike

_LARGEST_FILE = 2 * 10**7

Content = TypeVar("Content")


class Header(BaseModel):
    format: str = ""
    version: int = 0


def write_json(text: str, path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike | None]) -> None:
    with atomic(
        check_output(path, overwrite=overwrite, inputs=inputs, suffixes=(".json",)), overwrite=overwrite
    ) as file:
        file.write_text(text + "\n", "utf-8")


def read_json(path: Path, content: type[Content], latest: Header, what: str, maker: str) -> Content:
    """Return the validated content of a file that holds `what`, such as "mixture file", which `maker` saves."""
    text = path.read_text("utf-8-sig") if path.stat().st_size <= _LARGEST_FILE else "{}"
    try:
        header = Header.model_validate_json(text)
        if header.format != latest.format:
            raise InputError(f"{path} is not a {what}; save one with {maker}.")
        if header.version > latest.version:
            raise InputError(f"{path} is a {what} of version {header.version}; upgrade napari-kconvex to open it.")
        return TypeAdapter(content).validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the file"
        raise InputError(f"{path} is no valid {what} ({place}: {fault['msg']}); save it again.") from None
