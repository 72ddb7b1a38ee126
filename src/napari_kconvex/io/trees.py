"""Decision trees as JSON, and the tables of classes that they learn from."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict

from napari_kconvex.errors import InputError
from napari_kconvex.io.json_files import Header, read_json, write_json
from napari_kconvex.io.read_errors import PathLike, reading
from napari_kconvex.io.tables import read_table
from napari_kconvex.models.completion.features import FORM, INTENSITY
from napari_kconvex.models.completion.measures import SHAPE, size_names
from napari_kconvex.models.completion.tree import Leaf, Tree, nodes_of

LATEST = Header(format="napari-kconvex decision tree", version=1)


def save(tree: Tree, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> None:
    write_json(json.dumps({**dict(LATEST), **asdict(tree)}, indent=1), path, overwrite=overwrite, inputs=inputs)


def load(path: PathLike) -> Tree:
    with reading(path, "a decision tree") as path:
        tree = read_json(path, Tree, LATEST, "decision tree", "--save-tree or `recogniser.save`")
    if tree.ndim not in (2, 3):
        raise InputError(f"{path} is for objects of {tree.ndim} dimensions; ndim must be 2 or 3.")
    known = (*SHAPE, *FORM, *INTENSITY, *size_names(tree.ndim))
    for node in nodes_of(tree.root):
        if not isinstance(node, Leaf) and not (node.measure in known and math.isfinite(node.threshold)):
            raise InputError(
                f"{path} compares {node.measure!r:.40} with {node.threshold}; "
                f"use a finite threshold and one of {', '.join(known)}."
            )
    return tree


def read_classes(path: PathLike) -> dict[int, str]:
    """Return the class of each id that has one, from a table with the columns `id` (or `label`) and `class`."""
    table = read_table(path, ("id", "label", "class", "example"))
    # The widget's table has the user's classes under `example`, and the tree's guesses under `class`.
    column = "example" if "example" in table else "class"
    table = table.where(map(bool, table.text(column)))
    ids = table.numbers("label" if "label" in table and "id" not in table else "id")
    classes: dict[int, str] = {}
    spellings: dict[str, str] = {}
    for number, name, line in zip(ids, table.text(column), table.lines, strict=True):
        name = " ".join(name.split())
        name = spellings.setdefault(name.casefold(), name)
        if number != int(number):
            raise InputError(f"{table.path}, line {line}: the id is {number:g}; ids are whole numbers.")
        if classes.setdefault(int(number), name) != name:
            raise InputError(f"{table.path}, line {line}: object {number:.0f} already has another class; give it one.")
    return classes
