"""Seeds in tables: napari's points and shapes, x/y/z columns, ImageJ's Results, and 3D Slicer's control points.

Axis order comes from the header, never from the numbers. napari's `axis-0`, `axis-1`, ... are in the array's order,
time first. Closing rows titled Total, Sum, Mean, Average, SD, Min or Max are not seeds; among the seeds such a row is
an error.

ImageJ's Results give `X`, `Y` or else `XM`, `YM`, from the origin saved in the image's TIFF, and `Slice` and `Frame`
from 1. They do not record whether they are calibrated, so they are accepted when only one reading lies inside the
image, or when `Area` is a whole number of pixels under only one. A row without a position seeds nothing, the others
keep their numbers, and a note names its line.
"""

import re

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops.rasterise import napari_shape
from napari_kconvex.io.geometry import factor, is_length, unit_name, versions
from napari_kconvex.io.images import format_of
from napari_kconvex.io.seeds.marks import Marks, Target, grouped, lps_positions
from napari_kconvex.io.tables import Table, read_table
from napari_kconvex.scan import Geometry

_COORDINATE = re.compile(
    r"(?:(?:centroid|center|centre|position|pos|location)[ _.-]*)?([xyz])(?:[ _]*[(\[]|[ _]+|$)(\w*)[)\]]?"
)
_NUMBERED_AXIS = re.compile(r"(?:axis|centroid)[ _-]?(\d)")
_ALIASES = {"row": "y", "col": "x", "column": "x"}
_ID_COLUMNS = ("part", "part_id", "part id", "label", "id")
_IMAGEJ_COLUMNS = {"xm", "slice", "stddev", "%area", "intden", "perim.", "circ.", "feret", "bx", "counter"}
_UNMEASURED = {"", "NaN"}
_SUMMARY_ROWS = {"mean", "sd", "min", "max", "total", "sum", "average"}


def read(target: Target) -> Marks:
    table = read_table(target.path, ("x, y (and z)", "or napari's axis-0, axis-1"), knows=_is_coordinate)
    table = _without_summary(table)
    if any(map(_NUMBERED_AXIS.fullmatch, table.columns)):
        return _napari(target, table)
    for names, signs in (("lps", (1, 1, 1)), ("ras", (-1, -1, 1))):
        if all(name in table for name in names):
            points = np.stack([table.numbers(name) for name in names], axis=1) * signs
            return _marks(target, table, target.from_lps(points, "mm"), np.arange(len(table)) + 1)
    return _imagej(target, table) if _is_imagej(table) else _plain(target, table)


def _is_imagej(table: Table) -> bool:
    """Whether a table has ImageJ's measurements, or its row numbers, which run from 1 and may have been sorted.

    ImageJ heads the numbers with a space. pandas leaves that heading empty, and may have filtered out its row 0,
    so an empty heading counts only beside a capital X and Y, and then with ImageJ's Area or Mean or all rows from 1.
    """
    if not _IMAGEJ_COLUMNS.isdisjoint(table.columns):
        return True
    has_ids = any(cell.isdecimal() for name in _ID_COLUMNS if name in table for cell in table.text(name))
    if "x" not in table or "y" not in table or "z" in table or "part" in table or has_ids:
        return False
    written = set(map(str.strip, table.headings))
    for at, heading in enumerate(table.headings):
        found = [re.fullmatch(r"([1-9]\d*)([.,]0+)?", row[at]) for row in table.rows]
        if heading.strip() or not found or not found[0] or any(row[at] == "0" for row in table.rows):
            continue
        is_complete = {int(one[1]) for one in found if one} == set(range(1, len(found) + 1))
        if heading or ({"X", "Y"} <= written and (is_complete or not written.isdisjoint({"Area", "Mean"}))):
            return True
    return False


def _without_summary(table: Table) -> Table:
    """Leave out the totals and means under the seeds. Among them, such a title may as well be a seed's name."""
    titles = [at for at, name in enumerate(table.columns[:2]) if name != "part"]
    is_seed = [_SUMMARY_ROWS.isdisjoint(row[at].lower().rstrip(":") for at in titles) for row in table.rows]
    if not all(is_seed[: sum(is_seed)]):
        raise InputError(
            f"{table.path}, line {table.lines[is_seed.index(False)]}: the row is titled like a summary, but seeds "
            "follow it; delete it, or rename it if it is a seed."
        )
    return table.where(is_seed)


def _is_coordinate(name: str) -> bool:
    return name in ("xm", "ym", *"lpras") or bool(_axis_of(name) or _NUMBERED_AXIS.fullmatch(name))


def _axis_of(name: str) -> tuple[str, str] | None:
    """Return the axis that a column holds, and the unit that its name gives, or ""."""
    match = _COORDINATE.fullmatch(_ALIASES.get(name, name))
    if match is None or not (is_length(match[2]) or unit_name(match[2]) == "pixel"):
        return None
    return match[1], match[2] and unit_name(match[2])


def _marks(
    target: Target, table: Table, positions: np.ndarray, ids: np.ndarray, times: np.ndarray | None = None
) -> Marks:
    """Return the marks of the rows at the chosen time point."""
    now = np.ones(len(table), bool) if times is None else target.is_now(times)
    return grouped(ids[now], target.pixels(positions[now], [f"line {line}" for line in table.where(now).lines]))


def _ids(table: Table) -> np.ndarray:
    """Return each row's part: the number in a column of ids, one for each name in `part`, or else the row's own."""
    rows = np.arange(len(table)) + 1
    for column in filter(table.__contains__, _ID_COLUMNS):
        cells = table.text(column)
        if not any(re.fullmatch(r"[-+\d.,]+", cell) for cell in cells):
            if column != "part" or not any(cells):
                continue
            if not all(cells):
                raise InputError(f"{table.path}, line {table.lines[cells.index('')]}: part is empty; name it.")
            numbers = {name: number for number, name in enumerate(dict.fromkeys(map(str.lower, cells)), 1)}
            return np.array([numbers[cell.lower()] for cell in cells], int)
        ids = table.numbers(column)
        if ids.min() == 0 and len(set(ids)) == len(ids) and column != "label":
            ids += 1
        if (bad := np.flatnonzero((ids < 1) | (ids >= 2**31) | (ids % 1 != 0))).size:
            raise InputError(
                f"{table.path}, line {table.lines[bad[0]]}: {column} is {cells[bad[0]]}; "
                "number the parts from 1, and give background seeds in a file of their own."
            )
        return ids.astype(np.int64)
    return rows


def _napari(target: Target, table: Table) -> Marks:
    """Columns are in the order of the array's axes, after time if there is one more."""
    columns = sorted(filter(_NUMBERED_AXIS.fullmatch, table.columns), key=lambda name: name[-1])
    ndim, scan = len(target.scan.shape), target.scan
    values = np.stack([table.numbers(column) for column in columns], axis=1)
    has_time = target.time is not None or scan.time_axis is not None
    extra, positions = values[:, :-ndim], values[:, -ndim:]
    if len(columns) < ndim - (target.volume[0] == 1 and ndim == 3) or np.round(extra[:, has_time:]).any():
        raise InputError(
            f"{table.path} has {len(columns)} axes and the image {ndim}; "
            f"keep only the columns for ({', '.join('zyx'[-ndim:])}), or name them x, y and z."
        )
    positions = np.pad(positions, [(0, 0), (3 - positions.shape[1], 0)])
    if target.units == "physical":
        positions = target.settled([_on_stage(positions * factor(scan.units, one.units), one) for one in target.scales])
    times = np.round(extra[:, 0]) if has_time and extra.shape[1] else None
    if "shape-type" not in table:
        return _marks(target, table, positions, _ids(table), times)
    now = np.ones(len(table), bool) if times is None else target.is_now(times)
    kinds, marks = table.text("shape-type"), {}
    for number, rows in grouped(table.numbers("index")[now] + 1, np.flatnonzero(now)).items():
        name = f"line {table.lines[rows[0]]}"
        target.require_near(positions[rows], name)
        marks[number] = target.clipped(napari_shape(positions[rows], kinds[rows[0]].lower(), target.volume), name)
    return marks


def _plain(target: Target, table: Table) -> Marks:
    """Columns are named for their axes, and are in pixels from 0 unless their names or the user say otherwise."""
    scan, named = target.scan, {name: found for name in table.columns if (found := _axis_of(name))}
    _require_axes(target, table, [axis for axis, _ in named.values()])
    points, physical = np.zeros((len(table), 3)), np.zeros(3, bool)
    for name, (axis, unit) in named.items():
        if is_length(unit) and not is_length(scan.units):
            raise InputError(
                f"{table.path} is in {unit}, but the image's pixel size is unknown; give spacing and units."
            )
        points[:, "zyx".index(axis)] = table.numbers(name) * factor(unit, scan.units)
        physical["zyx".index(axis)] = is_length(unit) or (not unit and target.units == "physical")
    if physical.all() and scan.geometry.origin is not None and scan.geometry.direction is not None:
        points = target.settled([_in_patient(target, points[:, ::-1], one) for one in target.scales])
    else:
        readings = [_on_stage(points * factor(scan.units, one.units), one) for one in target.scales]
        points = target.settled([np.where(physical, reading, points) for reading in readings])
    column = next(filter(table.__contains__, ("t", "time", "frame")), None)
    has_time = column and (target.time is not None or scan.time_axis is not None or column != "time")
    return _marks(target, table, points, _ids(table), table.numbers(column) if column and has_time else None)


def _on_stage(lengths: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Return the positions of (z, y, x) lengths, which count from the stage's origin or else from the first pixel."""
    origin = geometry.origin if geometry.origin is not None and geometry.direction is None else (0, 0)
    return (lengths - (*origin, 0)[2::-1]) / (1, *geometry.spacing)[-3:]


def _require_axes(target: Target, table: Table, axes: list[str]) -> None:
    for axis in "xyz":
        if axes.count(axis) > 1 or (axis not in axes and (axis != "z" or target.volume[0] > 1)):
            raise InputError(
                f"{table.path} has {axes.count(axis) or 'no'} columns for {axis}; "
                f"seeds in this image need one each for {'x, y and z' if target.volume[0] > 1 else 'x and y'}."
            )


def _in_patient(target: Target, points: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Physical x, y and z are LPS for ITK and DICOM, and RAS for NIfTI and Slicer. Only one reading may fit."""
    lps, ras = (lps_positions(points * signs, target.scan.units, geometry) for signs in ((1, 1, 1), (-1, -1, 1)))
    if target.holds(ras).all() and target.holds(lps).all() and not np.allclose(lps, ras):
        raise InputError(
            f"The positions in {target.path} fit the image both as LPS and as RAS; name the columns l, p, s or r, a, s."
        )
    return ras if target.holds(ras).all() else lps


def _imagej(target: Target, table: Table) -> Marks:
    """ImageJ measures from the corner of the first pixel, in the image's units, and counts slices from 1."""
    pairs = [(x, y) for x, y in (("x", "y"), ("xm", "ym")) if x in table and y in table]
    if not pairs or "z" in table:
        return _plain(target, table)
    _require_axes(target, table, ["x", "y"] + ["z"] * ("slice" in table))
    # The centre of mass stands in where the centroid is missing.
    centres = np.full((len(table), 2), np.nan)
    for x, y in reversed(pairs):
        whole = np.array([_UNMEASURED.isdisjoint(row) for row in zip(table.text(x), table.text(y), strict=True)], bool)
        centres[whole] = np.stack([table.where(whole).numbers(name) for name in (y, x)], axis=1)
    placed = ~np.isnan(centres[:, 0])
    if lines := table.where(~placed).lines:
        if not placed.any():
            raise InputError(f"{table.path} has no position in any row; measure again with Centroid ticked.")
        target.note(
            f"{table.path.name} has no position on line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:10]))}"
            f"{f' and {len(lines) - 10} more' * (len(lines) > 10)}, so {len(table) - len(lines)} of its {len(table)} "
            "rows are used; they keep their numbers."
        )
    table, centres = table.where(placed), centres[placed]
    z, times = np.zeros(len(table)), None
    if "frame" in table:
        times = table.numbers("frame") - 1
    if "slice" in table and ("ch" in table or "frame" in table):
        z = table.numbers("slice") - 1
    elif "slice" in table:
        z, times = target.from_stack(table.numbers("slice"))
    measured = np.column_stack([z, centres])
    return _marks(target, table, _uncalibrated(target, table, measured), np.flatnonzero(placed) + 1, times)


def _uncalibrated(target: Target, table: Table, measured: np.ndarray) -> np.ndarray:
    """Return positions from a table that does not say whether it is calibrated, if only one reading is possible."""
    sizes: list[tuple[float, ...]] = [(1.0, 1.0)] * (target.units != "physical")
    sizes += [one.spacing[-2:] for one in target.scales if target.units != "pixel"]
    # ImageJ prints three decimals, which can put a point on a pixel's edge just before it.
    readings = {size: (measured + 5e-4 * (size != (1, 1))) / (1, *size) for size in sizes}
    # Removing an image's scale in ImageJ also removes its origin.
    for size in readings.keys() & {one.spacing[-2:] for one in versions(target.scan.geometry)}:
        readings[size][:, 1:] = _from_imagej_origin(target, readings[size][:, 1:])
    readings = {size: np.floor(positions) for size, positions in readings.items()}
    possible = [size for size, positions in readings.items() if target.holds(positions).all()]
    if not possible:
        return readings[sizes[-1]]
    if len(possible) > 1 and "area" in table:
        areas = table.where(cell not in _UNMEASURED for cell in table.text("area")).numbers("area")
        possible = [size for size in possible if _are_multiples(areas, size[0] * size[1])] or possible
    if target.units is None and (1, 1) in possible and any((readings[one] != readings[1, 1]).any() for one in possible):
        raise InputError(
            f"{table.path} fits the image both in pixels and in {target.scan.units}, and ImageJ does not say which it "
            "used; pass --seed-units physical if the image had a scale there, or else --seed-units pixel."
        )
    return target.settled([readings[size] for size in possible])


def _from_imagej_origin(target: Target, positions: np.ndarray) -> np.ndarray:
    """Return (y, x) positions from the image's corner, given those from the origin that ImageJ saved in its TIFF."""
    source = next(iter(target.scan.sources), None)
    if source is None or not source.is_file() or format_of(source) != "tiff":
        return positions
    from napari_kconvex.io.formats.tiff import from_imagej_origin

    return from_imagej_origin(source, positions)


def _are_multiples(areas: np.ndarray, pixel: float) -> bool:
    return bool((np.abs(areas - pixel * np.round(areas / pixel)) < 1e-3 + 1e-5 * areas).all())
