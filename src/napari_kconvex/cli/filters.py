"""The option that filters cells."""

import re
from argparse import ArgumentParser, Namespace

from napari_kconvex.errors import InputError


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN=LOW:HIGH",
        help="keep only the cells within these limits of a column of the table, as in area_um2=20:400, "
        "confidence=0.5: or touches_border=no; may be repeated",
    )


def read_filters(args: Namespace) -> dict[str, tuple[float | None, float | None]]:
    from napari_kconvex.results.filters import as_filters

    filters: dict[str, object] = {}
    for text in args.keep:
        column, _, limits = (word.strip() for word in text.rpartition("="))
        try:
            if not column or column[-1] in "<>":
                raise ValueError
            if re.fullmatch("yes|true|no|false", limits, re.IGNORECASE):
                filters[column] = limits.lower() in ("yes", "true")
            else:
                low, high = (float(end) if end.strip() else None for end in limits.split(":"))
                filters[column] = low, high
        except ValueError:
            raise InputError(f"--keep {text} is no filter; write it as area_um2=20:400, or area_um2=20:.") from None
    return dict(as_filters(filters))
