"""A case as one HTML page, with its pictures inside. It has no script, and names no patient, study or file."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from napari_kconvex import __version__
from napari_kconvex.io import records
from napari_kconvex.results.anatomy import lesions_of
from napari_kconvex.results.colours import as_hex, object_colours
from napari_kconvex.results.figures import Figure, Figures, jpeg_address
from napari_kconvex.results.measurements import channel_suffixes, size_word
from napari_kconvex.results.object_table import size_unit
from napari_kconvex.results.preview import preview
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.results.summary import SIDE_WORDS, quantity, summary

MOST_PICTURED = 40

_STYLE = """
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1b1f27; background: #fff;
  font: 15px/1.45 system-ui, sans-serif; print-color-adjust: exact }
h1 { margin: 0; font-size: 1.6rem } h2 { margin: 2rem 0 .4rem; font-size: 1.15rem; overflow-wrap: anywhere }
p { margin: .3rem 0 .6rem } .aside, figcaption { color: #5b6472; font-size: .85rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; margin-bottom: .6rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d9dde3; text-align: right }
th { font-size: .85rem; vertical-align: bottom } td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
i { display: inline-block; width: .8em; height: .8em; margin-right: .45em; border-radius: 2px }
section { break-inside: avoid } img { max-width: 100% }
.planes, .series { display: grid; gap: .5rem; margin-top: .5rem; grid-template-columns: repeat(3, 1fr) }
.series { grid-template-columns: repeat(6, 1fr) }
figure { display: flex; flex-direction: column; margin: 0 } figure > svg { flex: 1; width: 100%; background: #000 }
path { stroke-linejoin: round; vector-effect: non-scaling-stroke }
.outline { fill: none; stroke-width: 1.5 } .resected { fill-opacity: .2; fill-rule: evenodd }
.cut { fill: none; stroke: #fff; stroke-width: 1.5; stroke-dasharray: 5 3 }
.diameter { stroke: #fffb00; stroke-width: 1.3 } .bar { stroke: #fff; stroke-width: 2 }
text { fill: #fff; stroke: #000; stroke-width: 2.5; paint-order: stroke; font-size: 13px }
"""


def write(path: Path, result: Segmentation) -> None:
    shape, spacing = (" &times; ".join(f"{n:.5g}" for n in each) for each in (result.shape, result.spacing))
    unit = escape(result.geometry.length_unit)
    body = "\n".join(_cells(result) if result.kind == "cells" else _objects(result))
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Case report</title>
<style>{_STYLE}</style>
<h1>Case report</h1>
<p class="aside">{shape} {"voxels" if len(result.shape) == 3 else "pixels"} of {spacing} {unit}.
Made with {records.SOFTWARE} {escape(__version__)}, for research.</p>
{body}
</html>
"""
    path.write_text(page, "utf-8", "replace")


def _cells(result: Segmentation) -> Iterator[str]:
    yield f"<p>{escape(summary(result))}.</p>"
    if result.scan is not None:
        yield f'<img alt="The outlines of the cells" src="{jpeg_address(preview(result))}">'
    spread = result.measure().drop(columns="id").select_dtypes("number").quantile([0, 0.25, 0.5, 0.75, 1]).T
    yield _table(
        {"Measure": [escape(name) for name in spread.index]}
        | {
            title: [_known(value) for value in spread.iloc[:, n]]
            for n, title in enumerate(("Least", "Lower quartile", "Median", "Upper quartile", "Most"))
        }
    )


def _objects(result: Segmentation) -> Iterator[str]:
    if not result.parts:
        yield "<p>Nothing is outlined.</p>"
        return
    table, colours = result.measure(by="object").set_index("object"), object_colours(result)
    titles = {name: f'<i style="background:{as_hex(colours[name])}"></i>{escape(name)}' for name in table.index}
    yield "<h2>Objects</h2>"
    yield _table({"Object": list(titles.values()), **_measures(result, table)})
    for name in table.index[table.touches_border]:
        yield f'<p class="aside">{escape(name)} reaches the edge of the image, so it may be larger than measured.</p>'
    for name in (each.name for each in result.objects if each.cut):
        yield from _cut(result, table, name, titles)
    figures, pictured = Figures(result), table.pixels.nlargest(MOST_PICTURED).index
    for name in table.index[table.index.isin(pictured)]:
        planes, series = figures.of(name)
        yield f"<section><h2>{titles[name]}</h2>{_row(planes, 'planes')}{_row(series, 'series')}</section>"
    left_out = f" Only the {MOST_PICTURED} largest objects are pictured." * (len(pictured) < len(table))
    yield (
        '<p class="aside">Yellow lines are the longest diameter in a slice and the longest at right angles to it. '
        f"An object's measures include all that lies in it. Slices count from 0.{left_out}</p>"
    )


def _measures(result: Segmentation, table: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns that have a value for some object."""
    size, unit, length = size_word(result), size_unit(result)[0], result.geometry.length_unit

    def cells(pattern: str, *names: str) -> list[str]:
        rows = table[list(names)].to_numpy().tolist()
        return ["" if pd.isna(row).any() else pattern.format(*map(quantity, row)) for row in rows]

    columns = {
        "Lies in": [escape(parent) for parent in table.parent],
        f"{size.title()} ({unit})": cells("{}", f"{size}_{unit}"),
        "Share of parent": cells("{}%", "percent_of_parent"),
        f"Diameters ({length})": cells(
            "{} &times; {}", *(f"{n}_diameter_{length}" for n in ("longest", "perpendicular"))
        ),
    }
    for suffix in channel_suffixes(result.scan):
        columns[f"Intensity {suffix[1:]}".strip() + ", mean and SD"] = cells(
            "{} &plusmn; {}", f"mean{suffix}", f"std{suffix}"
        )
    columns["Lesions"] = ["" if pd.isna(count) else f"{count:.0f}" for count in table.lesions]
    columns["Tumour burden"] = cells(f"{{}} {escape(unit)}, {{}}%", f"lesion_{size}_{unit}", "tumour_burden_percent")
    columns["Confidence"] = ["" if pd.isna(value) else f"{value:.2f}" for value in table.confidence]
    return {title: values for title, values in columns.items() if any(values)}


def _cut(result: Segmentation, table: pd.DataFrame, name: str, titles: dict[str, str]) -> Iterator[str]:
    unit, length, row = size_unit(result)[0], result.geometry.length_unit, table.loc[name]
    yield f"<h2>Cut through {escape(name)}</h2>"
    yield _table(
        {
            "Side": ["Remnant", "Resected (red below)"],
            f"Volume ({unit})": [quantity(row[f"{side}_{unit}"]) for side in ("remnant", "resected")],
            "Share, without lesions": [
                _known(share, "%") for share in (row.remnant_percent, 100 - row.remnant_percent)
            ],
        }
    )
    if lesions := lesions_of(result, name):
        yield _table(
            {
                "Lesion": [titles[lesion] for lesion in lesions],
                "Side": [SIDE_WORDS[table.cut_side[lesion]] for lesion in lesions],
                f"Distance to the cut ({length})": [_known(table[f"cut_distance_{length}"][one]) for one in lesions],
            }
        )


def _known(value: Any, unit: str = "") -> str:
    return "" if pd.isna(value) else quantity(value) + unit


def _table(columns: dict[str, list[str]]) -> str:
    """The titles are plain text, and the cells are HTML."""
    head = "".join(f"<th>{escape(title)}</th>" for title in columns)
    rows = ("".join(f"<td>{cell}</td>" for cell in row) for row in zip(*columns.values(), strict=True))
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table>\n<tr>{head}</tr>\n{body}\n</table></div>'


def _row(figures: Iterable[Figure], kind: str) -> str:
    shown = "\n".join(f"<figure>{one.svg}<figcaption>{one.caption}</figcaption></figure>" for one in figures)
    return f'<div class="{kind}">{shown}</div>'
