"""Fitted mixtures as JSON, and their plots as pictures."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_kconvex.errors import InputError
from napari_kconvex.io.json_files import Header, read_json, write_json
from napari_kconvex.io.names import ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike, reading
from napari_kconvex.models.mixture.laplace import MAX_R
from napari_kconvex.models.mixture.mixture import Mixture
from napari_kconvex.models.mixture.model import MAX_CLASSES, MAX_SMOOTHNESS, ClassModel, Space

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LATEST = Header(format="napari-kconvex mixture", version=1)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

_Number = Annotated[float, Field(ge=-1e110, le=1e110)]
_Positive = Annotated[float, Field(ge=1e-110, le=1e110)]


class _Class(BaseModel):
    model_config = ConfigDict(extra="forbid")

    weight: _Positive
    mu: list[_Number]
    sigma: list[_Positive]
    r: list[Annotated[int, Field(ge=0, le=MAX_R)]]


class _File(Header):
    """A bound of null is no truncation."""

    model_config = ConfigDict(extra="forbid")

    space: Space
    ndim: Literal[2, 3]
    channel_axis: Annotated[int, Field(ge=-1, le=3)] | None
    smoothness: Annotated[float, Field(ge=0, le=MAX_SMOOTHNESS)]
    low: Annotated[list[_Number | None], Field(min_length=1)]
    high: list[_Number | None]
    classes: Annotated[list[_Class], Field(min_length=1, max_length=MAX_CLASSES)]

    @model_validator(mode="after")
    def _one_number_a_channel(self) -> Self:
        needed = {"lab": 3, "grey": 1}.get(self.space, len(self.low))
        lists = [self.low, self.high, *(values for one in self.classes for values in (one.mu, one.sigma, one.r))]
        if any(len(values) != needed for values in lists):
            raise ValueError(f"low, high, mu, sigma and r must each hold {needed} numbers, one a channel")
        return self


def save(model: ClassModel, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> None:
    """Write a mixture to a `.json` file."""
    density = model.density
    low, high = ([float(x) if np.isfinite(x) else None for x in bounds] for bounds in (density.low, density.high))
    rows = zip(density.weights.tolist(), density.mu.tolist(), density.sigma.tolist(), density.r.tolist(), strict=True)
    content = _File(
        **dict(LATEST),
        **{name: getattr(model, name) for name in ("space", "ndim", "channel_axis", "smoothness")},
        low=low,
        high=high,
        classes=[_Class(weight=weight, mu=mu, sigma=sigma, r=r) for weight, mu, sigma, r in rows],
    )
    write_json(content.model_dump_json(indent=2), path, overwrite=overwrite, inputs=inputs)


def load(path: PathLike) -> ClassModel:
    """Read a mixture file. The weights are scaled to add up to 1."""
    with reading(path, "a mixture file") as path:
        content = read_json(path, _File, LATEST, "mixture file", "--save-model or `mixture.save`")
    weights, mu, sigma, r = (np.array([getattr(one, name) for one in content.classes]) for name in _Class.model_fields)
    low = np.array([-np.inf if x is None else x for x in content.low])
    high = np.array([np.inf if x is None else x for x in content.high])
    if not ((high - low >= 1e-6 * sigma) & (np.abs(np.clip(mu, low, high) - mu) <= 1e6 * sigma)).all():
        raise InputError(f"{path} has a class with no density between low and high; correct them, or save it again.")
    total = weights.sum()
    density = Mixture(weights if abs(total - 1) < 1e-12 else weights / total, mu, sigma, r, low, high)
    return ClassModel(density, content.space, content.ndim, content.channel_axis, content.smoothness)


def write_plot(
    figure: "Figure", path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Write a figure in the format that the ending names."""
    path = check_output(path, overwrite=overwrite, inputs=inputs, suffixes=PLOT_SUFFIXES)
    with atomic(path, overwrite=overwrite) as draft:
        figure.savefig(draft, format=ending(path, PLOT_SUFFIXES)[1:], dpi=150)
