"""The kconvex command.

A subcommand is a module of this package with `add_arguments(parser)` and `run(args)`. Only the chosen one is imported.
"""

import atexit
import gc
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from napari_kconvex.errors import InputError

SUBCOMMANDS = {
    "demo": "segment a generated CT-like phantom, to see that all works",
    "segment": "outline one object from strokes, a box or a loop",
    "refine": "move another tool's masks to the image's edges",
    "cells": "outline overlapping cells, from a click in each or from none",
    "train": "teach a classifier from outlined cells",
    "measure": "measure another tool's cells, unchanged",
    "track": "follow the cells of a movie through overlaps, gaps and divisions",
    "classes": "sort pixels into intensity classes, without seeds",
    "complete": "complete partly hidden objects",
    "score": "compare a result with the truth",
    "sweep": "try values of theta and smoothness on one outlined case",
    "batch": "run a study: a manifest or a folder of images",
    "settings": "print a settings file to edit",
}
BAD_INPUT = 2
INTERRUPTED = 130


class _Parser(ArgumentParser):
    """Reports a wrong command line as any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Without `argv`, the process is the command's own."""
    if argv is None:
        # Imports make a great many objects that all stay. Searching them for cycles, as they are made and again at
        # exit, would be a sixth of a short run.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        # A case's name that the terminal cannot show must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        print("kconvex: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except (InputError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "The job ran out of memory; crop the image or free some memory."
    print("kconvex:", *message.split(), file=sys.stderr)
    return BAD_INPUT


def _run(argv: list[str]) -> int:
    parser = _Parser(
        prog="kconvex",
        description="Seeded segmentation of organs and overlapping cells with k-convexity shape priors.",
        epilog="Start with `kconvex demo`. `kconvex COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, summary in SUBCOMMANDS.items():
        subparser = choices.add_parser(
            name, help=summary, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False
        )
        if argv[:1] == [name]:
            module = import_module(f"{__name__}.{name}")
            subparser.description = module.__doc__
            module.add_arguments(subparser)
    args = parser.parse_args(argv)
    if args.version:
        print("kconvex", import_module("napari_kconvex").__version__)
    elif args.command is None:
        parser.print_help()
    else:
        from napari_kconvex.cli import outputs

        outputs.check_files(args)
        status = module.run(args)
        outputs.report_files(args)
        return status or 0
    return 0
