"""Measure cells or organs that are outlined already, by any tool. Their outlines are not changed.

kconvex measure image.tif cellpose_masks.png --table cells.csv
kconvex measure image.ome.tif RoiSet.zip --nuclei DAPI --out cells.geojson
kconvex measure ct.nii.gz case.seg.nrrd --objects --report case.html
"""

from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import filters, inputs, results
from napari_kconvex.cli.cells import channel
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_file(parser, "cells", "a label image, a mask, ImageJ ROIs, GeoJSON or a .seg.nrrd")
    parser.add_argument("--nuclei", type=channel, metavar="CHANNEL", help="a nuclear channel, by name or from 0")
    inputs.add_file(parser, "--nucleus-labels", "the nuclei, outlined already, in any of the formats of the cells")
    parser.add_argument(
        "--objects",
        action="store_true",
        help="the labels are organs and lesions; assumed if one lies in another or is cut",
    )
    filters.add_filters(parser)
    results.add_outputs(parser, required=False)


def run(args: Namespace) -> None:
    from dataclasses import replace

    from napari_kconvex.io.cells import read_cells
    from napari_kconvex.results.nuclei import Nuclei
    from napari_kconvex.workflows.cells import with_nuclei
    from napari_kconvex.workflows.given import from_labels

    if not (args.table or args.out or args.preview or args.report or args.mesh):
        raise InputError("There is no output; name one with --table, such as cells.csv, or with --out or --preview.")
    if args.nuclei is not None and args.nucleus_labels:
        raise InputError("--nuclei and --nucleus-labels each say where the nuclei are; give only one of them.")
    limits, scan = filters.read_filters(args), inputs.read_image(args)
    results.check(args, scan)
    result = read_cells(args.cells, scan, time=args.time)
    if args.objects or any(each.parent or each.cut for each in result.records):
        if limits or args.nuclei is not None or args.nucleus_labels:
            raise InputError("Filters and nuclei are for cells, and these are objects; leave those options out.")
        results.write(args, from_labels(args.cells, scan))
        return
    if args.nucleus_labels:
        nuclei = read_cells(args.nucleus_labels, scan, time=args.time)
        result = replace(result, nuclear=Nuclei(tuple(part.pixels for part in nuclei.parts)))
    elif args.nuclei is not None:
        with progress_bar(args) as progress:
            result = with_nuclei(result, args.nuclei, progress=progress)
    results.write(args, result.filtered({**result.filters, **limits}))
