"""Outline one object, such as an organ or a lesion, from strokes in it or from a box or loop round it.

kconvex segment ct.nii.gz --seeds strokes.nii.gz --background loops.nii.gz --out liver.seg.nrrd --preview liver.png
"""

from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import inputs, results, settings
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_seeds(parser)
    inputs.add_file(parser, "--around", "boxes or loops round the object, in any of the same formats")
    inputs.add_file(parser, "--within", "a mask that the object may not leave")
    inputs.add_file(parser, "--probability", "another tool's map, from 0 to 1, in place of the image's look")
    parser.add_argument("--name", default="object", help="what the object is called in the outputs, such as liver")
    results.add_outputs(parser)
    settings.add_settings(parser, "object")


def run(args: Namespace) -> None:
    if not (args.seeds or args.around):
        raise InputError("Nothing says where the object is; give --seeds or --around.")
    chosen = settings.read_settings(args)
    scan = inputs.read_image(args)
    results.check(args, scan)

    from napari_kconvex.io.object_inputs import read_object_inputs
    from napari_kconvex.workflows.objects import segment

    given = read_object_inputs(vars(args), scan, time=args.time, units=args.seed_units, note=inputs.print_note)
    with progress_bar(args) as progress:
        result = segment(scan, **given, settings=chosen, name=args.name, progress=progress)
    results.write(args, result)
