"""What a study leaves for people: the combined table, the status of each case, and a contact sheet."""

from collections import Counter
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import pandas as pd

from napari_kconvex.io.tables import write_table
from napari_kconvex.workflows.batch.cases import Case
from napari_kconvex.workflows.batch.flags import Doubt, doubts

FILES = TABLE, STATUS, SHEET = ("table.csv", "status.csv", "index.html")

Status = Literal["done", "edited", "kept", "failed"]

_STYLE = """
body { margin: 1.5rem; background: #16181d; color: #e4e6eb; font: 15px/1.4 system-ui, sans-serif }
h1 { margin: 0; font-size: 1.3rem }
a { color: #7cc4ff }
main { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
figure { margin: 0; padding: .6rem; border-radius: 6px; background: #22252c; overflow-wrap: anywhere }
img { display: block; width: 100%; max-height: 30rem; margin-bottom: .4rem; object-fit: contain; background: #000 }
.failed { border-left: 4px solid #ff6b6b }
.flagged { border-left: 4px solid #ffa94d }
.flag { margin: .2rem 0 0; color: #ffa94d; font-weight: 600 }
.note { margin: .2rem 0 0; color: #ffd479 }
"""


@dataclass(frozen=True)
class Outcome:
    """How one case ended.

    "kept" means that the outputs of an earlier run still hold, and "edited" that a corrected result was measured.

    Attributes
    ----------
    message
        The result in one line, or why there is none.
    files
        The preview, the results and any report, relative to the output folder.
    table
        The measurements, as `columns` and rows of `data`.
    corrected
        Whether the result is one that was corrected in review.
    """

    case: Case
    status: Status
    message: str
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    table: dict[str, Any] | None = None
    corrected: bool = False


def tally(outcomes: list[Outcome]) -> str:
    """Return, for example, "16 cases: 3 done, 12 already up to date, 1 failed"."""
    counts = Counter(outcome.status for outcome in outcomes)
    words: dict[Status, str] = {
        "done": "done",
        "edited": "edited and measured again",
        "kept": "already up to date",
        "failed": "failed",
    }
    listed = ", ".join(f"{counts[status]} {word}" for status, word in words.items() if counts[status])
    return f"{len(outcomes)} case{'' if len(outcomes) == 1 else 's'}: {listed}"


def judged(outcomes: list[Outcome], *, cells: bool) -> dict[str, Doubt]:
    """Return by title what stands out about each case."""
    found = doubts([outcome.table for outcome in outcomes], cells=cells)
    return {outcome.case.title: doubt for outcome, doubt in zip(outcomes, found, strict=True)}


def _labels(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Return the columns that say which case a row is of."""
    timed = any(outcome.case.time is not None for outcome in outcomes)
    measured = {name for outcome in outcomes if outcome.table for name in outcome.table["columns"]}
    reserved = measured | {"case", "time", "status", "message", "notes", "result", "flags"}

    def labels(case: Case) -> dict[str, Any]:
        extras = {f"manifest_{name}" if name in reserved else name: value for name, value in case.extras.items()}
        return {"case": case.name, **({"time": "" if case.time is None else case.time} if timed else {}), **extras}

    return [labels(outcome.case) for outcome in outcomes]


def combined(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return the measurements of all cases, each row with its case and that case's columns of the manifest."""
    tables = []
    for outcome, labels in zip(outcomes, _labels(outcomes), strict=True):
        if outcome.table and outcome.table["data"]:
            table = pd.DataFrame(**outcome.table)
            tables.append(pd.concat([pd.DataFrame(labels, table.index), table], axis=1))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["case", "id"])


def write(outcomes: list[Outcome], folder: Path, *, cells: bool = False) -> None:
    """Write the three `FILES`. They do not say which cases were kept, so a resumed run leaves what a whole one does."""
    doubted = judged(outcomes, cells=cells)
    write_table(combined(outcomes), folder / TABLE)
    rows = [
        {
            **labels,
            "status": "failed" if outcome.status == "failed" else "done",
            "message": outcome.message,
            "notes": " ".join(outcome.notes),
            "result": "".join(outcome.files[1:2]),
            "flags": "; ".join(doubted[outcome.case.title].flags),
        }
        for outcome, labels in zip(outcomes, _labels(outcomes), strict=True)
    ]
    write_table(pd.DataFrame(rows), folder / STATUS)
    (folder / SHEET).write_text(_sheet(outcomes, doubted), encoding="utf-8", errors="replace")


def _sheet(outcomes: list[Outcome], doubted: dict[str, Doubt]) -> str:
    failed = sum(outcome.status == "failed" for outcome in outcomes)
    flags = [doubted[outcome.case.title].flags for outcome in outcomes]
    ordered = sorted(zip(outcomes, flags, strict=True), key=lambda pair: (pair[0].status != "failed", -len(pair[1])))
    cards = "\n".join(_card(*pair) for pair in ordered)
    flagged = f" &middot; {sum(map(bool, flags))} flagged, and shown first" if any(flags) else ""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>kconvex batch</title>
<style>{_STYLE}</style>
<h1>{len(outcomes) - failed} of {len(outcomes)} cases done</h1>
<p><a href="{TABLE}">Measurements</a> &middot; <a href="{STATUS}">Status of each case</a>{flagged}</p>
<main>
{cards}
</main>
</html>
"""


def _card(outcome: Outcome, flags: tuple[str, ...]) -> str:
    title, message = escape(outcome.case.title), escape(outcome.message)
    if outcome.status == "failed":
        return f'<figure class="failed"><figcaption><b>{title}</b> failed. {message}</figcaption></figure>'
    picture, result = (quote(name) for name in outcome.files[:2])
    pages = "".join(f' <a href="{quote(name)}">Report</a>' for name in outcome.files if name.startswith("reports/"))
    notes = "".join(f'<p class="flag">Check: {escape(flag)}.</p>' for flag in flags)
    figure = '<figure class="flagged">' if flags else "<figure>"
    notes += "".join(f'<p class="note">{escape(note)}</p>' for note in outcome.notes)
    return (
        f'{figure}<a href="{picture}"><img src="{picture}" loading="lazy" alt="The outlines of {title}"></a>'
        f'<figcaption><a href="{result}"><b>{title}</b></a> {message}{pages}{notes}</figcaption></figure>'
    )
