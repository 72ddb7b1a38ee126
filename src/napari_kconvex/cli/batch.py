"""Run a study: every case of a manifest or a folder, and every time point of each.

    kconvex batch cases.csv --out livers          columns: image, seeds, background
    kconvex batch images/ --cells --out cells     pairs NAME.tif with NAME_seeds.csv, if there is one
    kconvex batch images/ --recipe recipe.json --out cells

The folder gets results/, previews/, reports/, table.csv, status.csv and index.html. Run the same command again to
resume: only what is missing, or whose input or settings changed, is redone, and results that you have corrected are
measured again. The exit status is 1 if any case failed.
"""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_kconvex.cli import cells, filters, inputs, outputs, results, settings
from napari_kconvex.cli.progress import progress_bar

if TYPE_CHECKING:
    from napari_kconvex.workflows.batch.recipe import Recipe

SOME_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_file(parser, "manifest", "a CSV table with a row a case, a folder of images, or one time series")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the output folder; made if need be")
    parser.add_argument(
        "--cells", action="store_true", help="outline cells, not an object; assumed if no case has seeds"
    )
    inputs.add_file(parser, "--recipe", "what the Cells widget saved under Study; other options override it")
    inputs.add_seeds(parser, scope=", for cases without their own")
    parser.add_argument("--name", help="what the object is called in the outputs, such as liver")
    cells.add_cell_options(parser)
    parser.add_argument(
        "--probability",
        metavar="PATTERN",
        help="another tool's map of each image's cells, as in maps/{name}_prob.tif, where {name} is the image's",
    )
    parser.add_argument(
        "--format",
        action="append",
        default=[],
        metavar="ENDING",
        help="the results' format, such as .nii.gz; may be repeated. Default: .seg.nrrd",
    )
    results.add_content(parser)
    parser.set_defaults(content=None)
    outputs.add_switches(parser, "also replace files that were edited, or that are another study's or program's")
    cells.add_cluster(parser, "cases")
    inputs.add_reading(parser, time=False)
    settings.add_settings(parser)


def _recipe(args: Namespace) -> "Recipe":
    """Return the recipe of the file, if any, overridden by the options."""
    from napari_kconvex.workflows.batch.recipe import Recipe, checked_formats, load_recipe

    base = load_recipe(args.recipe) if args.recipe else Recipe()
    names = ("seed_units", "content", "name", "tile", "nuclei", "channels", "classifier")
    reading = {name: value for name, value in inputs.reading_options(args).items() if value is not None}
    recipe = replace(
        base,
        settings=settings.read_settings(args, base.settings),
        reading=base.reading | reading,
        formats=checked_formats(args.format or base.formats),
        filters={**base.filters, **filters.read_filters(args)},
        **{name: getattr(args, name) for name in names if getattr(args, name) is not None},
    )
    return replace(recipe, kind="cells") if args.cells or args.probability or recipe.is_for_cells else recipe


def run(args: Namespace) -> int:
    from tqdm import tqdm

    from napari_kconvex.workflows.batch import report
    from napari_kconvex.workflows.batch.cases import find_cases, with_probabilities
    from napari_kconvex.workflows.batch.study import own_folders, run_batch
    from napari_kconvex.workflows.cluster import Cluster

    recipe = _recipe(args)
    shared = {role: getattr(args, role).absolute() for role in ("seeds", "background") if getattr(args, role)}
    cases = find_cases(args.manifest, skip=[*own_folders(args.out), *shared.values()])
    cases = [replace(case, **{**shared, **case.files}) for case in cases]
    cases = with_probabilities(cases, args.probability) if args.probability else cases

    def ended(outcome: report.Outcome) -> None:
        if outcome.status == "failed":
            tqdm.write(f"kconvex: {outcome.case.title} failed: {outcome.message}", file=sys.stderr)
        elif outcome.status != "kept" and not args.quiet:
            tqdm.write(f"{outcome.case.title}: {' '.join((f'{outcome.message}.', *outcome.notes[:1]))}")

    with Cluster(args.scheduler, args.workers) as cluster, progress_bar(args) as progress:
        options = {"overwrite": args.overwrite, "inputs": inputs.files(args), "progress": progress, "ended": ended}
        outcomes = run_batch(cases, args.out, recipe, cluster=cluster, **options)
    outputs.report(args, f"{report.tally(outcomes)}. Check the outlines in {args.out / report.SHEET}.")
    if recipe.kind is None and any(one.case.seeds and one.status == "done" and one.notes for one in outcomes):
        inputs.print_note("The seeds of a case were taken as the parts of one object; pass --cells if each is a cell.")
    return SOME_FAILED if any(outcome.status == "failed" for outcome in outcomes) else 0
