"""What the record of a result holds for cells alone: their nuclei, the filters, and the cells that fail those."""

from typing import Any

from napari_kconvex.io.prompts import describe_patch, describe_points, restore_patch, restore_points
from napari_kconvex.results.filters import as_filters
from napari_kconvex.results.nuclei import Nuclei
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name


def describe_cells(result: Segmentation) -> dict[str, Any]:
    record: dict[str, Any] = {}
    stained = result.nuclear is not None and not result.nuclear.smear
    if stained or result.nuclei:
        outlines = result.nuclear.outlines if result.nuclear and stained else result.nuclei.values()
        record["nuclei"] = {"smear": not stained, "outlines": [describe_patch(patch) for patch in outlines]}
    if result.filters:
        record["filters"] = dict(result.filters)
        record["excluded"] = [
            {
                "id": part.id,
                "name": part.name,
                "confidence": part.confidence,
                "seeds": describe_points(part.seeds, result.shape),
                "pixels": describe_patch(part.pixels),
            }
            for part in result.excluded
        ]
    return record


def restore_cells(record: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """Undo `describe_cells`: return fields of a `Segmentation`."""
    nuclei, taken = record.get("nuclei"), set(record["parts"]["id"])
    excluded = (
        Part(
            int(cell["id"]),
            *restore_patch(cell["pixels"], shape),
            restore_points(cell["seeds"], shape),
            cell_name(cell["id"]),
            cell["name"],
            confidence=cell["confidence"],
        )
        for cell in record.get("excluded", ())
        if cell["id"] not in taken  # another program may have given the id to a new segment
    )
    return {
        "nuclear": nuclei and Nuclei(tuple(restore_patch(own, shape) for own in nuclei["outlines"]), nuclei["smear"]),
        "filters": as_filters(record.get("filters")),
        "excluded": tuple(excluded),
    }
