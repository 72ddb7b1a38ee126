"""The input options that subcommands share."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_kconvex.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from napari_kconvex.scan import Scan


def add_file(parser: ArgumentParser, name: str, about: str, **options: Any) -> None:
    """Add a positional or an option that names an input. No output may replace it."""
    metavar = "FILE" if name.startswith("-") else name.upper()
    action = parser.add_argument(name, type=Path, help=about, metavar=metavar, **options)
    parser.set_defaults(input_names=(*(parser.get_default("input_names") or ()), action.dest))


def files(args: Namespace) -> list[Path]:
    """Return the inputs that the command line names."""
    return [path for name in getattr(args, "input_names", ()) if (path := getattr(args, name))]


def add_image(
    parser: ArgumentParser, name: str = "image", about: str = "an image file, or a DICOM or OME-Zarr folder"
) -> None:
    """Add the positional image, and the options that say how to read it."""
    add_file(parser, name, about)
    parser.set_defaults(image_name=name)
    add_reading(parser)


def add_reading(parser: ArgumentParser, *, time: bool = True) -> None:
    group = parser.add_argument_group("reading the image")
    group.add_argument(
        "--spacing", type=float, nargs="+", metavar="STEP", help="pixel size as [Z] Y X, in place of the file's"
    )
    group.add_argument("--units", help="the unit of the spacing, such as mm or um")
    group.add_argument("--channel-axis", type=int, metavar="AXIS", help="the axis of the channels, from 0")
    group.add_argument("--time-axis", type=int, metavar="AXIS", help="the axis of time, where the file names none")
    group.add_argument("--series", help="which series of a file or folder that holds several: its number or name")
    if time:
        group.add_argument("--time", type=int, metavar="T", help="which time point, from 0")


def reading_options(args: Namespace) -> dict[str, Any]:
    """Return the keywords of `kc.read`."""
    spacing = args.spacing[0] if args.spacing and len(args.spacing) == 1 else args.spacing
    plain = {name: getattr(args, name) for name in ("series", "units", "channel_axis", "time_axis")}
    return {"spacing": spacing, **plain}


def read_image(args: Namespace, path: Path | None = None) -> "Scan":
    """Return one checked time point of the positional image, or of `path`."""
    from napari_kconvex.io.images import read, time_point, time_points
    from napari_kconvex.workflows.inputs import as_scan

    path = path or getattr(args, args.image_name)
    scan = read(path, **reading_options(args))
    count = time_points(scan)
    if args.time is None and count > 1:
        raise InputError(f"{path} has {count} time points; pick one with --time, or run all with `kconvex batch`.")
    if not 0 <= (args.time or 0) < count:
        raise InputError(f"--time is {args.time}, but the time points of {path} run from 0 to {count - 1}.")
    return as_scan(time_point(scan, args.time or 0))


def add_seeds(parser: ArgumentParser, *, scope: str = "") -> None:
    add_file(parser, "--seeds", f"a label image, points table, ImageJ ROIs or Slicer markups{scope}")
    add_file(parser, "--background", f"marks on what is outside, in any of the same formats{scope}")
    parser.add_argument(
        "--seed-units", choices=("pixel", "physical"), help="what a table of points is in, if it does not say"
    )


def print_note(note: str) -> None:
    print(f"Note: {note}", file=sys.stderr)


def read_seeds(args: Namespace, scan: "Scan") -> "tuple[dict[int, np.ndarray] | None, np.ndarray | None]":
    """Return the seeds and the background, each None if not given."""
    from napari_kconvex.io import seeds

    options = {"time": args.time, "units": args.seed_units, "note": print_note}
    return (
        seeds.read_seeds(args.seeds, scan, **options) if args.seeds else None,
        seeds.read_background(args.background, scan, **options) if args.background else None,
    )
