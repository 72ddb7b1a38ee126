"""Move another tool's masks to the edges of the image, keeping their names.

kconvex refine ct.nii.gz organs.nii.gz --out organs.seg.nrrd --table organs.csv
"""

from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import inputs, results, settings
from napari_kconvex.cli.progress import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_file(parser, "labels", "a label image, a segmentation, or a folder with a mask for each structure")
    results.add_outputs(parser)
    settings.add_settings(parser, "object")


def run(args: Namespace) -> None:
    chosen = settings.read_settings(args)
    scan = inputs.read_image(args)
    results.check(args, scan)

    from napari_kconvex.workflows.refine import refine

    with progress_bar(args) as progress:
        result = refine(scan, args.labels, settings=chosen, progress=progress)
    results.write(args, result)
