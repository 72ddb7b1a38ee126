"""The one settings model. The widget form, the command's options, settings files and the reference come from it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from napari_kconvex.errors import InputError
from napari_kconvex.solver.priors import PRIORS

if TYPE_CHECKING:
    PriorName = str
else:
    PriorName = Literal[*PRIORS]


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


_NUMBER = BeforeValidator(_not_a_switch)
Theta = Annotated[float, Field(ge=0, le=90), _NUMBER]


def _setting(default: Any, text: str, *, units: str = "", only: Literal["object", "cells", ""] = "") -> Any:
    """Return a field with its help, its units, and the one workflow that reads it, if not both do."""
    return Field(default=default, description=text, json_schema_extra={"units": units, "only": only})


class PartSettings(BaseModel):
    """What differs for one part."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    prior: PriorName | None = _setting(None, "This part's shape prior.")
    theta: Theta | None = _setting(None, "This part's hedgehog angle.", units="degrees")
    own_intensity: bool = _setting(False, "Fit an intensity model to this part's seeds alone.", only="object")
    field: Any = Field(
        default=None,
        exclude=True,
        repr=False,
        description="The hedgehog's outward vectors, an array of shape (ndim, *image shape). Python only; not saved.",
        json_schema_extra={"units": "", "only": ""},
    )


class Settings(BaseModel):
    """How to segment. Every default suits real images; None stands for the workflow's own choice.

    Examples
    --------
    >>> Settings(theta=30, parts={3: {"theta": 10}}).of_part(3).theta
    10.0
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    prior: PriorName = _setting("hedgehog", "The shape that each part must have.")
    model: Literal["k-convexity", "k-regions", "k-disjoint"] = _setting(
        "k-convexity", "Whether parts may overlap, keep to their seed's side, or exclude each other.", only="object"
    )
    theta: Theta | None = _setting(
        None, "How far a hedgehog's outline may turn from its seed's shape: 0 is tight, 90 a star.", units="degrees"
    )
    smoothness: Annotated[float, Field(ge=0, le=1000), _NUMBER] | None = _setting(
        None, "The cost of outline (lambda). Higher is smoother. It scales with the object."
    )
    energy: Literal["tuned", "paper"] = _setting(
        "tuned", "The measured best energy, or the plain one of the k-convexity paper."
    )
    connected: bool = _setting(False, "Make the object one connected piece.", only="object")
    polarity: Literal["auto", "bright", "dark"] = _setting(
        "auto", "Whether cells are brighter or darker than the background.", only="cells"
    )
    appearance: Literal["auto", "solid", "nucleated", "network"] = _setting(
        "auto",
        "Solid bodies, pale sheets round a dense nucleus as in a smear, or any other look, read by the network.",
        only="cells",
    )
    diameter: Annotated[float, Field(gt=0), _NUMBER] | None = _setting(
        None, "A typical cell's diameter.", units="the image's units", only="cells"
    )
    engine: Literal["grid", "pymaxflow"] = _setting(
        "grid", "The minimum-cut solver. Both give the same result; grid is faster."
    )
    exact: bool = _setting(
        False, "No coarse-to-fine: cut at full resolution wherever a part could reach. Slower, and rarely different."
    )
    parts: dict[int, PartSettings] = _setting({}, "What differs for single parts, by part id.")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc'])) or 'settings'}: {fault['msg']}" for fault in error.errors())
            raise InputError(f"Bad setting. {'; '.join(faults)}.") from None

    @model_validator(mode="after")
    def _convexity_needs_overlap(self) -> Self:
        if self.model != "k-convexity" and "convex" in {self.prior, *(part.prior for part in self.parts.values())}:
            raise ValueError(
                f"{self.model} needs a prior made of hard edges, and regular convexity is not; use k-convexity"
            )
        return self

    def of_part(self, part_id: int) -> PartSettings:
        """Return one part's settings, with the common prior and theta where it has none of its own."""
        own = self.parts.get(part_id, PartSettings())
        theta = self.theta if own.theta is None else own.theta
        return own.model_copy(update={"prior": own.prior or self.prior, "theta": theta})

    def replace(self, **changes: Any) -> "Settings":
        """Return a validated copy with `changes`."""
        return Settings(**{**dict(self), **changes})
