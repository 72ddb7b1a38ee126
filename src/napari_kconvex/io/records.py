"""What a file records beside its pixels: the version that made it, and everything of a result but the masks."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_kconvex import __version__
from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import affine_of, corrected, factor
from napari_kconvex.scan import Geometry

if TYPE_CHECKING:
    from napari_kconvex.results.cut import Cut
    from napari_kconvex.results.layers import Masks
    from napari_kconvex.results.segmentation import Segmentation

SOFTWARE = "napari-kconvex"
FORMAT = 2
KEY = "kconvex"
"""The name of the field that holds the record, in formats whose fields have names."""

Record = dict[str, Any]


def stamped(geometry: Geometry, content: Mapping[str, Any] | None = None) -> Record:
    """Return `content` with the format's version, the program's, and the geometry at full precision."""
    stored = asdict(geometry, dict_factory=lambda items: {k: v for k, v in items if k != "frame_of_reference"})
    stamp = {"software": SOFTWARE, "format": FORMAT, "version": __version__, "geometry": stored}
    return {**stamp, **(content or {}), **stamp}


def provenance(result: "Segmentation") -> Record:
    """Return the version and the settings that made a result."""
    return stamped(result.geometry, {"kind": result.kind, "settings": result.settings.model_dump(mode="json")})


def describe(result: "Segmentation") -> Record:
    """Return all that `restore` needs beside the masks, ready for JSON. It names no file."""
    from napari_kconvex.io.cell_records import describe_cells
    from napari_kconvex.io.prompts import describe_points, describe_prompts
    from napari_kconvex.results.saved_priors import prior_to_json

    return {
        **provenance(result),
        "shape": list(result.shape),
        "energy": result.energy,
        "notes": list(result.notes),
        "background": None if result.background is None else describe_points(result.background, result.shape),
        "parts": {
            "id": result.ids,
            "object": [part.object for part in result.parts],
            "name": [part.name for part in result.parts],
            "colour": [part.colour for part in result.parts],
            "seeds": [describe_points(part.seeds, result.shape) for part in result.parts],
            "prior": [prior_to_json(part.prior, part.seeds) for part in result.parts],
            "confidence": [part.confidence for part in result.parts],
        },
        "objects": [
            {
                "name": each.name,
                "parent": each.parent,
                "colour": each.colour,
                "cut": describe_cut(each.cut),
                "settings": each.settings.model_dump(mode="json"),
                "prompts": each.prompts and describe_prompts(each.prompts, result.shape),
            }
            for each in result.records
        ],
        **describe_cells(result),
    }


def restore(record: Record, masks: "Masks") -> "Segmentation":
    """Undo `describe`. A part without a mask is empty, and a mask without a part becomes an object of its own."""
    from napari_kconvex.io.cell_records import restore_cells
    from napari_kconvex.io.prompts import restore_points, restore_prompts
    from napari_kconvex.results.saved_priors import prior_from_json
    from napari_kconvex.results.segmentation import Object, Part, Segmentation
    from napari_kconvex.settings import Settings

    _require_known(record)
    shape, columns = tuple(record["shape"]), record["parts"]
    known = {label: {key: column[at] for key, column in columns.items()} for at, label in enumerate(columns["id"])}
    nothing, parts = ((slice(0, 1),) * len(shape), np.zeros((1,) * len(shape), bool)), []
    for label in dict.fromkeys([*columns["id"], *sorted(masks)]):
        row, (box, patch) = known.get(label, {}), masks.get(label, nothing)
        seeds, colour = restore_points(row.get("seeds", []), shape), row.get("colour")
        owner, name = row.get("object", f"label {label}"), row.get("name", "")
        prior = prior_from_json(row.get("prior"), seeds)
        parts.append(
            Part(label, box, patch, seeds, owner, name, colour and tuple(colour), prior, row.get("confidence"))
        )
    return Segmentation(
        tuple(parts),
        shape,
        recorded_geometry(record),
        record["kind"],
        Settings(**record["settings"]),
        record["energy"],
        None if record["background"] is None else restore_points(record["background"], shape),
        tuple(record["notes"]),
        records=tuple(
            Object(
                each["name"],
                Settings(**each["settings"]),
                each["prompts"] and restore_prompts(each["prompts"], shape),
                each["parent"],
                each.get("colour") and tuple(each["colour"]),
                restore_cut(each.get("cut")),
            )
            for each in record.get("objects") or _objects_of_format_1(record)
        ),
        **restore_cells(record, shape),
    )


def describe_cut(cut: "Cut | None") -> Record | None:
    return None if cut is None else {"lines": [line.tolist() for line in cut.lines], "axis": cut.axis, "keep": cut.keep}


def restore_cut(saved: Record | None) -> "Cut | None":
    from napari_kconvex.results.cut import Cut

    return Cut.through(saved["lines"], saved["keep"], saved["axis"]) if saved else None


def _objects_of_format_1(record: Record) -> list[Record]:
    """Format 1 has no records of objects, and states the prior and theta of several objects part by part."""
    settings, columns = record["settings"], record["parts"]
    names = dict.fromkeys(columns["object"]) if record["kind"] == "object" and settings["parts"] else {}
    objects = []
    for name in names if len(names) > 1 else ():
        ids = (str(i) for i, owner in zip(columns["id"], columns["object"], strict=True) if owner == name)
        parts = {i: settings["parts"][i] for i in ids if i in settings["parts"]}
        values = {key: {part[key] for part in parts.values()} for key in ("prior", "theta")}
        common = (
            {key: value for key, (value, *others) in values.items() if value is not None and not others}
            if parts
            else {}
        )
        own = {**settings, **common, "parts": {i: part | dict.fromkeys(common) for i, part in parts.items()}}
        objects.append({"name": name, "parent": None, "settings": own, "prompts": None})
    return objects


def blank(shape: tuple[int, ...], geometry: Geometry) -> Record:
    """Return the record of a result of which only the masks are known."""
    from napari_kconvex.results.segmentation import Segmentation

    return describe(Segmentation((), shape, geometry))


def recorded_geometry(record: Record) -> Geometry:
    return _geometry(record["geometry"])


def _geometry(stored: Record) -> Geometry:
    origin, direction = (stored[key] and tuple(stored[key]) for key in ("origin", "direction"))
    xforms = tuple((code, tuple(matrix)) for code, matrix in stored.get("xforms") or ()) or None
    geometry = Geometry(tuple(stored["spacing"]), stored["units"], origin, direction, xforms=xforms)
    return corrected(geometry, _geometry(stored["stated"])) if "stated" in stored else geometry


def exact_geometry(header: Geometry, record: Record | None) -> Geometry:
    """Return the recorded geometry, which no format has rounded, unless another program has changed the header."""
    if record is None:
        return header
    recorded = recorded_geometry(record)
    recorded = replace(recorded, xforms=header.xforms or recorded.xforms)
    if header.origin is None:
        steps = np.multiply(recorded.spacing, factor(recorded.units, header.units))
        stated = (header.spacing[-1], *header.spacing)[-len(steps) :]
        return recorded if np.allclose(steps, stated, rtol=1e-4, atol=0) else header
    ours, theirs = affine_of(recorded, header.units), affine_of(header)
    return recorded if np.allclose(ours, theirs, rtol=1e-5, atol=1e-4 * min(header.spacing)) else header


def to_text(record: Mapping[str, Any]) -> str:
    """Return JSON on one line of ASCII."""
    return json.dumps(record, separators=(",", ":"), default=lambda value: value.tolist())


def from_text(text: str | None) -> Record | None:
    """Return the record in a comment field, or None if the field holds something else."""
    if not text or not text.startswith(f'{{"software":"{SOFTWARE}"'):
        return None
    record = json.loads(text)
    _require_known(record)
    return record


def _require_known(record: Record) -> None:
    if record["format"] > FORMAT:
        raise InputError(f"The file was saved by the later {SOFTWARE} {record['version']}; upgrade to open it.")
