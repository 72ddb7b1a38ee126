"""What is done to every case of a study, and the file that keeps it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import factor, is_length
from napari_kconvex.io.json_files import Header, read_json, write_json
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.io.results import RESULT_SUFFIXES, Content
from napari_kconvex.io.settings import settings_of
from napari_kconvex.models.cells.calibration.calibrate import Calibration
from napari_kconvex.results.filters import Filters, as_filters
from napari_kconvex.scan import Scan
from napari_kconvex.settings import Settings

NATIVE = ".seg.nrrd"
_LATEST = Header(format="kconvex-recipe", version=1)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Typical(_Strict):
    """What was estimated on the image that a recipe was tuned on, so that all images are read alike.

    `polarity` is that of cells that the ray model outlines, and None for those that the network reads.
    """

    diameter: PositiveFloat
    units: str = "pixel"
    polarity: Literal["bright", "dark"] | None = None

    @classmethod
    def of(cls, calibration: Calibration, units: str) -> "Typical":
        polarity = None if calibration.appearance == "network" else calibration.polarity
        return cls(diameter=calibration.diameter, units=units, polarity=polarity)


@dataclass(frozen=True)
class Recipe:
    """What is done to every case. A change to it has the cases run again.

    Attributes
    ----------
    kind
        None stands for "cells" if no case has seeds, and otherwise for "object".
    reading
        Keywords of `read`.
    formats, content
        The endings of the result files, and what a label image holds.
    tile, nuclei, channels
        As in `segment_tiled`.
    classifier
        The file of a classifier.
    calibration
        Stands in for the settings `diameter`, `polarity` and `appearance`, where those are not set.
    filters
        As in `Segmentation.filtered`.
    """

    kind: Literal["object", "cells"] | None = None
    settings: Settings = field(default_factory=Settings)
    reading: dict[str, Any] = field(default_factory=dict)
    seed_units: Literal["pixel", "physical"] | None = None
    formats: tuple[str, ...] = (NATIVE,)
    content: Content = "objects"
    name: str = "object"
    tile: int | None = None
    nuclei: int | str | None = None
    channels: tuple[int | str, ...] | None = None
    classifier: Path | None = None
    calibration: Typical | None = None
    filters: Filters = field(default_factory=dict)

    @property
    def is_for_cells(self) -> bool:
        """Whether it has anything that only cells can use."""
        options = (self.tile, self.nuclei, self.channels, self.classifier, self.calibration)
        return bool(self.filters) or any(option is not None for option in options)

    def settings_for(self, scan: Scan) -> Settings:
        """Return the settings, with the calibration in the units of an image."""
        settings, typical = self.settings, self.calibration
        if typical is None:
            return settings
        if settings.polarity == settings.appearance == "auto":
            look = {"polarity": typical.polarity} if typical.polarity else {"appearance": "network"}
            settings = settings.replace(**look)
        if settings.diameter is not None:
            return settings
        if typical.units != scan.units and not (is_length(typical.units) and is_length(scan.units)):
            raise InputError(
                f"The recipe's cells measure {typical.diameter:.3g} {typical.units}, but this image is measured in "
                f"{scan.units}; give it a spacing and units, or set the diameter."
            )
        return settings.replace(diameter=typical.diameter * factor(typical.units, scan.units))

    def with_classifier_at(self, path: Path, *, overwrite: bool, inputs: Iterable[PathLike | None] = ()) -> "Recipe":
        """Copy the classifier, if there is one, to `path`, and return the recipe that uses the copy."""
        if self.classifier is None:
            return self
        if Path(self.classifier).resolve() != path.resolve():
            with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
                draft.write_bytes(Path(self.classifier).read_bytes())
        return replace(self, classifier=path)

    def save(self, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> None:
        """Write it as JSON. A classifier is copied beside it, as NAME.classifier.npz."""
        path = check_output(path, overwrite=overwrite, inputs=inputs, suffixes=(".json",)).absolute()
        recipe = self.with_classifier_at(path.with_suffix(".classifier.npz"), overwrite=overwrite, inputs=inputs)
        text = RecipeFile.of(recipe, path.parent).model_dump_json(indent=2, exclude_none=True)
        write_json(text, path, overwrite=overwrite, inputs=inputs)


class _Reading(_Strict):
    series: int | str | None = None
    spacing: PositiveFloat | list[PositiveFloat] | None = None
    units: str | None = None
    channel_axis: int | None = None
    time_axis: int | None = None


class RecipeFile(_Strict):
    """A recipe as JSON. The classifier's path starts from the folder of the file."""

    format: str = _LATEST.format
    version: int = _LATEST.version
    kind: Literal["object", "cells"] | None = None
    settings: dict[str, Any] = {}
    reading: _Reading = _Reading()
    channels: tuple[int | str, ...] | None = None
    nuclei: int | str | None = None
    classifier: str | None = None
    calibration: Typical | None = None
    filters: dict[str, Any] = {}
    formats: tuple[str, ...] = (NATIVE,)
    content: Content = "objects"
    name: str = "object"
    tile: int | None = None
    seed_units: Literal["pixel", "physical"] | None = None

    @classmethod
    def of(cls, recipe: Recipe, folder: Path) -> "RecipeFile":
        classifier = recipe.classifier and Path(recipe.classifier).absolute()
        if classifier is not None and classifier.anchor == folder.anchor:
            classifier = Path(os.path.relpath(classifier, folder))
        plain = {
            "settings": recipe.settings.model_dump(mode="json", exclude_defaults=True),
            "classifier": classifier and classifier.as_posix(),
            "filters": dict(as_filters(recipe.filters)),
        }
        return cls.model_validate(vars(recipe) | plain)

    def recipe(self, folder: Path) -> Recipe:
        values = {name: value for name, value in self if name not in Header.model_fields}
        values["settings"], values["filters"] = settings_of(self.settings), as_filters(self.filters)
        values["reading"] = self.reading.model_dump(exclude_none=True)
        values["classifier"] = folder / self.classifier if self.classifier else None
        values["formats"] = checked_formats(self.formats)
        return Recipe(**values)


def checked_formats(endings: Iterable[str]) -> tuple[str, ...]:
    formats = tuple(dict.fromkeys(f".{ending.lower().lstrip('.')}" for ending in endings)) or (NATIVE,)
    if unknown := [ending for ending in formats if ending not in RESULT_SUFFIXES]:
        raise InputError(f"The format {unknown[0]} is not known; use one of {', '.join(RESULT_SUFFIXES)}.")
    return formats


def load_recipe(path: PathLike) -> Recipe:
    """Read a recipe that `Recipe.save` or the Cells widget wrote."""
    path = as_path(path)
    with reading(path, "a recipe"):
        content = read_json(path, RecipeFile, _LATEST, "recipe", "the Cells widget, under Study")
    try:
        recipe = content.recipe(path.absolute().parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if recipe.classifier is not None and not recipe.classifier.is_file():
        raise InputError(f"{path} needs the classifier {content.classifier}; keep the two files together.")
    return recipe
