"""Outline one object, such as a liver, from a stroke in each of its parts.

kconvex segment ct.nii.gz --seeds strokes.nii.gz --background loops.nii.gz --out liver.seg.nrrd --preview liver.png
"""

from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import inputs, results, settings
from napari_kconvex.cli.progress import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_seeds(parser, required=True)
    parser.add_argument("--name", default="object", help="what the object is called in the outputs, such as liver")
    results.add_outputs(parser)
    settings.add_settings(parser, "object")


def run(args: Namespace) -> None:
    chosen = settings.read_settings(args)
    scan = inputs.read_image(args)
    results.check(args, scan)
    seeds, background = inputs.read_seeds(args, scan)

    from napari_kconvex.workflows.objects import segment

    with progress_bar(args) as progress:
        result = segment(scan, seeds, background, settings=chosen, name=args.name, progress=progress)
    results.write(args, result)
