"""Recognising completed objects with a decision tree that is trained from a few labelled ones."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import trees
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.models.completion.features import FORM, INTENSITY, form_features, intensity_features
from napari_kconvex.models.completion.measures import SHAPE, size_names
from napari_kconvex.models.completion.tree import MAX_DEPTH, Leaf, Tree, grow, leaf_of, nodes_of, rules_of
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.completion import Completion, Completions
from napari_kconvex.workflows.completion import complete

if TYPE_CHECKING:
    import pandas as pd

# By default the training objects are hidden in about this many ways in all, and each in at most that many.
COPIES_IN_ALL, MOST_COPIES = 4000, 24
COPIES_VISIBLE = (0.3, 0.85)


@dataclass(frozen=True, repr=False)
class Recogniser:
    """A decision tree on the measures of completed objects. Printing it shows its rules."""

    tree: Tree

    def __repr__(self) -> str:
        return f"<Recogniser of {', '.join(self.classes)}>"

    def __str__(self) -> str:
        return self.rules()

    @property
    def classes(self) -> list[str]:
        return sorted({node.name for node in nodes_of(self.tree.root) if isinstance(node, Leaf)})

    @property
    def measures(self) -> list[str]:
        """The measures that the rules ask for."""
        return sorted({node.measure for node in nodes_of(self.tree.root) if not isinstance(node, Leaf)})

    @property
    def accuracy(self) -> float | None:
        """The share of the training objects that was recognised in cross-validation; None if there were too few."""
        return self.tree.accuracy

    def rules(self) -> str:
        return "\n".join(rules_of(self.tree.root))

    def summary(self) -> str:
        rules = sum(isinstance(node, Leaf) for node in nodes_of(self.tree.root))
        tested = "" if self.accuracy is None else f"; {self.accuracy:.0%} right in cross-validation"
        return f"{rules} rule{'s' * (rules != 1)} for {', '.join(self.classes)}{tested}"

    def predict(self, objects: Completion | Iterable[Completion]) -> Any:
        """Return the class of one completed object, or a list with that of each of several."""
        names = [leaf.name for leaf in self._leaves([objects] if isinstance(objects, Completion) else objects)]
        return names[0] if isinstance(objects, Completion) else names

    def table(self, objects: Completions) -> "pd.DataFrame":
        """Return `objects.table()` with the columns `class` and `class_probability`."""
        leaves, table = self._leaves(objects), objects.table()
        table.insert(1, "class", [leaf.name for leaf in leaves])
        table.insert(2, "class_probability", [leaf.probability for leaf in leaves])
        return table

    def save(self, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> None:
        """Write the tree to a `.json` file, which `load_recogniser` reads."""
        trees.save(self.tree, path, overwrite=overwrite, inputs=inputs)

    def _leaves(self, objects: Iterable[Completion]) -> list[Leaf]:
        listed, asked = _completed(objects), self.measures
        for one in listed:
            _require_like(one, self.tree.ndim, self.tree.units, "the tree")
        return [leaf_of(self.tree.root, _features(one, asked)) for one in listed]


def load_recogniser(path: PathLike) -> Recogniser:
    """Read a decision tree that `Recogniser.save` wrote."""
    return Recogniser(trees.load(path))


def train_recogniser(
    objects: Completions | Iterable[Completion],
    classes: Mapping[int, Any] | Iterable[Any] | PathLike,
    *,
    size: bool = False,
    intensity: bool = False,
    copies: int | None = None,
    max_depth: int = MAX_DEPTH,
    progress: Progress = silent,
) -> Recogniser:
    """Train a decision tree on completed objects whose classes are known.

    Parameters
    ----------
    objects
        What `complete_labels` returned, or a list of completed objects from any number of images.
    classes
        A class for each object in turn; or, for one image, the classes of some ids as a mapping or as the path of a
        table with the columns `id` and `class`.
    size, intensity
        Whether the tree may also ask for sizes, and for grey values. By default it asks only for shape, which does not
        change with scale or rotation.
    copies
        In how many ways each object is also partly hidden and completed again, so that the tree learns what completion
        gets wrong. By default up to 24; with 0 the tree learns from the objects as they are.
    max_depth
        The most questions in a rule, from 1 to 16.
    """
    examples, names = _examples(_completed(objects), classes)
    if copies is None:
        copies = min(COPIES_IN_ALL // len(examples), MOST_COPIES)
    for option, value, low, high in (("copies", copies, 0, 1000), ("max_depth", max_depth, 1, MAX_DEPTH)):
        if not isinstance(value, int | np.integer) or not low <= value <= high:
            raise InputError(f"{option} is {value!r}; give a whole number from {low} to {high}.")
    ndim, units = examples[0].whole.mask.ndim, examples[0].units if size else None
    # A tree that has seen only whole objects has no use for the finer measures, which completion disturbs most.
    asked = [*SHAPE, *(FORM if copies else ()), *(size_names(ndim) if size else ()), *(INTENSITY if intensity else ())]
    rows, owners, weights, rng = [], [], [], np.random.default_rng(0)
    for number, one in enumerate(examples):
        progress(0.9 * number / len(examples), "Measuring the examples")
        _require_like(one, ndim, units, "the first example")
        views = [_features(one, asked), *(_features(copy, asked) for copy in _copies(one, copies, intensity, rng))]
        rows += views
        owners += [number] * len(views)
        weights += [max(1.0, (len(views) - 1) / 2)] + [1.0] * (len(views) - 1)
    progress(0.9, "Growing the tree")
    root, accuracy = grow(rows, [names[owner] for owner in owners], np.array(owners), np.array(weights), int(max_depth))
    sized = any(not isinstance(node, Leaf) and node.measure in size_names(ndim) for node in nodes_of(root))
    return Recogniser(Tree(root, ndim, units if sized else None, accuracy))


def _completed(objects: Any) -> list[Completion]:
    listed = list(objects) if isinstance(objects, Iterable) else [objects]
    if not all(isinstance(one, Completion) for one in listed):
        raise InputError("The objects are not completed ones; pass what `complete` or `complete_labels` returned.")
    return listed


def _examples(objects: list[Completion], classes: Any) -> tuple[list[Completion], list[str]]:
    if isinstance(classes, str) or hasattr(classes, "__fspath__"):
        classes = trees.read_classes(classes)
    if isinstance(classes, Mapping):
        by_id = {one.id: one for one in objects}
        if len(by_id) < len(objects):
            raise InputError("Several objects have the same id; give the classes as a list, one for each object.")
        if missing := [key for key in classes if key not in by_id]:
            raise InputError(f"There is no object {missing[0]!r}; give classes to the ids of this label image.")
        ids = sorted(classes)
        objects, classes = [by_id[key] for key in ids], [classes[key] for key in ids]
    given = list(classes) if isinstance(classes, Iterable) else []
    if len(given) != len(objects):
        raise InputError(f"There are {len(objects)} objects and {len(given)} classes; give each object one.")
    # None, NaN and blanks are the empty cells of a table: objects that nobody labelled.
    names = ["" if name is None or str(name) in ("nan", "<NA>") else " ".join(str(name).split()) for name in given]
    if len(set(names) - {""}) < 2:
        raise InputError("A tree needs examples of at least two classes; label more objects.")
    return [one for one, name in zip(objects, names, strict=True) if name], [name for name in names if name]


def _require_like(one: Completion, ndim: int, units: str | None, other: str) -> None:
    if one.whole.mask.ndim != ndim:
        raise InputError(f"Object {one.id} is {one.whole.mask.ndim}D and {other} is {ndim}D; use objects of one kind.")
    if units not in (None, one.units):
        raise InputError(
            f"Object {one.id} is measured in {one.units!r} and {other} in {units!r}; give the spacing in those units."
        )


def _features(one: Completion, asked: list[str]) -> dict[str, float]:
    features = one.measures
    if not set(FORM).isdisjoint(asked):
        features |= form_features(one.whole)
    if not set(INTENSITY).isdisjoint(asked):
        if (picture := one.picture()) is None:
            raise InputError("The tree asks for intensities; give the image of the objects too.")
        features |= intensity_features(one.whole.mask, picture.mean(axis=0, dtype=float))
    return {name: features[name] for name in asked}


def _copies(one: Completion, count: int, intensity: bool, rng: np.random.Generator) -> Iterator[Completion]:
    """Yield an object completed anew after round things of various sizes, from all sides, have hidden parts of it."""
    if one.flagged or not count:
        return
    margin = max(one.whole.mask.shape) // 3
    mask, spacing = np.pad(one.whole.mask, margin), one.stage.scene.spacing
    picture = one.picture() if intensity else None
    grey = None if picture is None else np.pad(picture.mean(axis=0, dtype=float), margin)
    places = np.ix_(*(np.arange(size) * step for size, step in zip(mask.shape, spacing, strict=True)))
    centre, radius = np.argwhere(mask).mean(axis=0) * spacing, one.whole.model.ellipse.radius
    for visible in np.linspace(*COPIES_VISIBLE, count + 2)[1:-1]:
        way = rng.normal(size=mask.ndim)
        middle = centre + way / np.linalg.norm(way) * radius * 1.3 / rng.uniform(0.1, 1)
        distance = np.asarray(sum((place - at) ** 2 for place, at in zip(places, middle, strict=True)))
        cover = distance < np.quantile(distance[mask], 1 - visible)
        yield complete(mask & ~cover, cover, grey, spacing)
