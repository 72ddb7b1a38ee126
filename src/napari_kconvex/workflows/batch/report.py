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
    """

    case: Case
    status: Status
    message: str
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    table: dict[str, Any] | None = None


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


def write(outcomes: list[Outcome], folder: Path) -> None:
    """Write the three `FILES`. They do not say which cases were kept, so a resumed run leaves what a whole one does."""
    timed = any(outcome.case.time is not None for outcome in outcomes)
    measured = {name for outcome in outcomes if outcome.table for name in outcome.table["columns"]}
    reserved = measured | {"case", "time", "status", "message", "notes", "result"}

    def labels(case: Case) -> dict[str, Any]:
        extras = {f"manifest_{name}" if name in reserved else name: value for name, value in case.extras.items()}
        return {"case": case.name, **({"time": "" if case.time is None else case.time} if timed else {}), **extras}

    tables = []
    for outcome in outcomes:
        if outcome.table and outcome.table["data"]:
            table = pd.DataFrame(**outcome.table)
            tables.append(pd.concat([pd.DataFrame(labels(outcome.case), table.index), table], axis=1))
    write_table(pd.concat(tables) if tables else pd.DataFrame(columns=["case", "id"]), folder / TABLE)
    rows = [
        {
            **labels(outcome.case),
            "status": "failed" if outcome.status == "failed" else "done",
            "message": outcome.message,
            "notes": " ".join(outcome.notes),
            "result": "".join(outcome.files[1:2]),
        }
        for outcome in outcomes
    ]
    write_table(pd.DataFrame(rows), folder / STATUS)
    (folder / SHEET).write_text(_sheet(outcomes), encoding="utf-8", errors="replace")


def _sheet(outcomes: list[Outcome]) -> str:
    failed = sum(outcome.status == "failed" for outcome in outcomes)
    cards = "\n".join(_card(outcome) for outcome in sorted(outcomes, key=lambda outcome: outcome.status != "failed"))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>kconvex batch</title>
<style>{_STYLE}</style>
<h1>{len(outcomes) - failed} of {len(outcomes)} cases done</h1>
<p><a href="{TABLE}">Measurements</a> &middot; <a href="{STATUS}">Status of each case</a></p>
<main>
{cards}
</main>
</html>
"""


def _card(outcome: Outcome) -> str:
    title, message = escape(outcome.case.title), escape(outcome.message)
    if outcome.status == "failed":
        return f'<figure class="failed"><figcaption><b>{title}</b> failed. {message}</figcaption></figure>'
    picture, result = (quote(name) for name in outcome.files[:2])
    pages = "".join(f' <a href="{quote(name)}">Report</a>' for name in outcome.files if name.startswith("reports/"))
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in outcome.notes)
    return (
        f'<figure><a href="{picture}"><img src="{picture}" loading="lazy" alt="The outlines of {title}"></a>'
        f'<figcaption><a href="{result}"><b>{title}</b></a> {message}{pages}{notes}</figcaption></figure>'
    )
