"""Tables as people save them, and tables that spreadsheets open safely.

A table may have a byte-order mark and up to 49 title lines. A number such as `1,234` is refused, with its line, where
the rest of the table does not show which mark is the decimal one.
"""

import csv
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.outputs import atomic
from napari_kconvex.io.read_errors import PathLike, reading

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 30_000_000
MAX_TITLE_LINES = 50

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Table:
    """The cells of a text table, without white space round them.

    Attributes
    ----------
    columns
        The names, in lower case.
    headings
        The names as they are written, with any white space.
    lines
        The line of the file on which each row ends.
    """

    path: Path
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str
    headings: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def where(self, keep: Iterable[bool]) -> "Table":
        """Return the rows at which `keep` is true."""
        kept = [at for at, wanted in enumerate(keep) if wanted]
        rows, lines = [self.rows[at] for at in kept], [self.lines[at] for at in kept]
        return replace(self, rows=rows, lines=lines)

    def text(self, column: str) -> list[str]:
        if (count := self.columns.count(column)) != 1:
            raise InputError(f"{self.path} has {count or 'no'} columns named {column!r}; it needs one.")
        at = self.columns.index(column)
        return [row[at] for row in self.rows]

    def numbers(self, column: str) -> np.ndarray:
        """Return a column of finite numbers, written with decimal points or decimal commas."""
        cells = [
            re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", cell).replace("\u2212", "-") for cell in self.text(column)
        ]
        mark = self._decimal_mark or self._assumed_mark(cells)
        values = np.empty(len(cells))
        for at, cell in enumerate(cells):
            try:
                values[at] = _number(cell, mark)
            except ValueError as fault:
                raise InputError(f"{self.path}, line {self.lines[at]}: {column} is {cell!r:.40}, {fault}.") from None
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The decimal mark, if some number shows it and none shows the other. "1,234" shows nothing."""
        shown = {
            mark
            for row in self.rows
            for cell in row
            for mark in ".,"
            if mark in cell
            and _NUMBER.fullmatch(re.sub(rf"[{_OTHER[mark]}](?=\d{{3}}[.,])", "", cell).replace(mark, "."))
            and cell.rfind(mark) > cell.rfind(_OTHER[mark])
            and not _GROUPED[mark].fullmatch(cell)
        }
        return shown.pop() if len(shown) == 1 else None

    def _assumed_mark(self, cells: list[str]) -> str | None:
        """Commas between cells go with decimal points. Otherwise a mark that every cell has is a fixed format's."""
        if self.separator == ",":
            return None if any("," in cell for cell in cells) else "."
        return next((mark for mark in ".," if all(mark in cell for cell in cells if cell)), None)


def _number(cell: str, mark: str | None) -> float:
    if any(grouped.fullmatch(cell) for other, grouped in _GROUPED.items() if other != mark) and (
        mark is None or sum(map(cell.count, ".,")) == 1
    ):
        raise ValueError("which could be a decimal or a number in the thousands; use no thousands separators")
    if mark and mark in cell and _GROUPED[_OTHER[mark]].fullmatch(cell.partition(mark)[0]):
        cell = cell.replace(_OTHER[mark], "")
    cell = cell.replace(",", ".")
    if not _NUMBER.fullmatch(cell) or not np.isfinite(float(cell)):
        raise ValueError("which is not a number; correct it or delete the row")
    return float(cell)


def read_table(path: PathLike, expected: Collection[str], *, knows: Callable[[str], object] | None = None) -> Table:
    """Read a table whose cells are separated by commas, semicolons or tabs.

    The header is the first row with the most of the `expected` lower-case names, or of names that `knows` accepts.
    What stands above it, rows without content, repeats of it and comment lines that start with # are left out.
    """
    knows = knows or expected.__contains__
    with reading(path, "a table") as path:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES // 10**6} MB that a table may have; split it.")
        with path.open(encoding="utf-8-sig", newline="") as file:
            text = file.readlines()
        candidates = [
            (sum(bool(knows(name)) for name in names), -at, len(names), separator)
            for at, line in islice(((at, line) for at, line in enumerate(text) if line.strip()), MAX_TITLE_LINES)
            for separator in ",;\t"
            for names in [_names(next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")))]
        ]
        hits, start, _, separator = max(candidates, key=lambda found: found[:3], default=(0, 0, 0, ","))
        if not hits:
            raise InputError(f"{path} has no header row that names its columns; expected: {', '.join(expected)}.")
        return _parsed(path, text, -start, separator)


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.lower().lstrip("#").split()) for cell in cells]


def _parsed(path: Path, text: list[str], start: int, separator: str) -> Table:
    reader = csv.reader(text[start:], delimiter=separator, skipinitialspace=separator != "\t")
    columns, rows, lines = _names(next(reader)), [], []
    odd_quotes, line = sum(line.count('"') for line in text[start:]) % 2, start + reader.line_num
    for cells in reader:
        last = line - start
        row, line = [cell.strip() for cell in cells], start + reader.line_num
        if not any(row) or _names(row[: len(columns)]) == columns or (row[0].startswith("# ") and not any(row[1:])):
            continue
        if any(row[len(columns) :]):
            raise InputError(
                f"{path}, line {line}: there are more cells than the {len(columns)} of the header; "
                f"put quotes round cells that hold {separator!r}, and use decimal points."
            )
        if odd_quotes and reader.line_num - last > 1:
            raise InputError(f"{path}: a quotation mark above line {line} is never closed; close or remove it.")
        rows.append((row + [""] * len(columns))[: len(columns)])
        lines.append(line)
    headings = next(csv.reader(text[start:], delimiter=separator))
    return Table(path, columns, rows, lines, separator, headings if len(headings) == len(columns) else columns)


def write_table(
    frame: "pd.DataFrame", path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Write a table as CSV, without its index. Text that a spreadsheet would run gets an apostrophe before it."""
    safe = frame.rename(columns=_as_text)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufcmM":
            safe.isetitem(at, frame.iloc[:, at].astype(object).map(_as_text))
    with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
        safe.to_csv(draft, index=False, lineterminator="\r\n", compression=None, errors="replace")


def _as_text(cell: object) -> object:
    """A spreadsheet set to semicolons or tabs starts a new cell after each, so those places are guarded too."""
    if not isinstance(cell, str | Path):
        return cell
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", str(cell))
