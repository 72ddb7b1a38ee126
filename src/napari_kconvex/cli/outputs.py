"""The output options that subcommands share. Every output is checked before any work is done."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path

from napari_kconvex.cli import inputs
from napari_kconvex.errors import InputError


def add_switches(parser: ArgumentParser, overwrite: str = "replace outputs that exist") -> None:
    """Add --overwrite and --quiet, once."""
    if parser.get_default("quiet") is None:
        parser.add_argument("--overwrite", action="store_true", help=overwrite)
        parser.add_argument("-q", "--quiet", action="store_true", help="print nothing but errors and notes")


def add_file(
    parser: ArgumentParser, name: str, about: str, *, required: bool = False, suffixes: Collection[str] | None = None
) -> None:
    """Add an option that names an output, which must end in one of `suffixes`."""
    add_switches(parser)
    action = parser.add_argument(name, type=Path, required=required, metavar="FILE", help=about)
    parser.set_defaults(output_suffixes={**(parser.get_default("output_suffixes") or {}), action.dest: suffixes})


def _named(args: Namespace) -> dict[str, Path]:
    return {name: getattr(args, name) for name in getattr(args, "output_suffixes", ()) if getattr(args, name)}


def check_files(args: Namespace) -> None:
    """Refuse an output that cannot or may not be written."""
    from napari_kconvex.io.outputs import check_output

    seen: dict[Path, str] = {}
    for name, path in _named(args).items():
        check_output(path, overwrite=args.overwrite, inputs=inputs.files(args), suffixes=args.output_suffixes[name])
        if seen.setdefault(path.resolve(), name) != name:
            raise InputError(f"--{seen[path.resolve()]} and --{name} both name {path}; give each a file of its own.")


def report(args: Namespace, line: str) -> None:
    if not args.quiet:
        print(line)


def report_files(args: Namespace) -> None:
    if paths := _named(args):
        report(args, f"Wrote {', '.join(map(str, paths.values()))}.")
