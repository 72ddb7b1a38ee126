"""Try a grid of theta and smoothness on one case that has an outline, to choose settings for the rest.

kconvex sweep ct.nii.gz --seeds strokes.nii.gz --truth liver.nii.gz --plot sweep.png --best liver.toml
"""

from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import inputs, outputs, settings
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_seeds(parser)
    inputs.add_file(parser, "--truth", "the right outline: a mask, a label image or a result", required=True)
    parser.add_argument("--label", type=int, metavar="N", help="the object's label, in a truth that has several")
    parser.add_argument("--cells", action="store_true", help="sweep `kconvex cells` instead of `kconvex segment`")
    parser.add_argument("--theta", type=float, nargs="+", metavar="X", help="the angles to try, in degrees")
    parser.add_argument("--smoothness", type=float, nargs="+", metavar="X", help="the smoothnesses to try")
    outputs.add_file(parser, "--table", "the scores, a row a run", suffixes=(".csv",))
    outputs.add_file(parser, "--plot", "Dice over the settings", suffixes=(".png", ".svg", ".pdf"))
    outputs.add_file(parser, "--best", "the best settings, as a file for --settings", suffixes=(".toml",))
    settings.add_settings(parser, skip=("theta", "smoothness"))


def run(args: Namespace) -> None:
    if args.cells and args.label is not None:
        raise InputError("--label picks one object, and --cells scores every label; give one or the other.")
    chosen = settings.read_settings(args)
    scan = inputs.read_image(args)
    seeds, background = inputs.read_seeds(args, scan)

    from napari_kconvex.io.tables import write_table
    from napari_kconvex.workflows.evaluate import read_object, read_truth
    from napari_kconvex.workflows.sweep import sweep

    truth = read_truth(args.truth, scan) if args.cells else read_object(args.truth, scan, args.label)
    grid = {name: getattr(args, name) for name in ("theta", "smoothness") if getattr(args, name)}
    with progress_bar(args) as progress:
        swept = sweep(scan, seeds, truth, background, settings=chosen, cells=args.cells, progress=progress, **grid)
    outputs.report(args, swept.table.dropna(axis=1).round(4).to_string(index=False))
    outputs.report(args, repr(swept))
    if args.table:
        write_table(swept.table, args.table, overwrite=args.overwrite)
    if args.plot:
        swept.plot(args.plot, overwrite=args.overwrite)
    if args.best:
        settings.write_settings(swept.best, args.best, overwrite=args.overwrite)
