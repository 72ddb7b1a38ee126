"""Teach a classifier what your cells look like, from images in which some or all are outlined.

    kconvex train --example a.tif a_labels.tif --example b.tif RoiSet.zip b_region.png --out cells.npz
    kconvex batch images/ --classifier cells.npz --out study

Without a region, all that is not outlined in an image is taken as background.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_kconvex.cli import cells, inputs, outputs
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--example",
        type=Path,
        nargs="+",
        action="append",
        required=True,
        metavar="FILE",
        help="IMAGE CELLS [REGION]: an image; its cells as a label image, ImageJ ROIs, GeoJSON or .seg.nrrd; and a "
        "mask or ROIs of where all cells are outlined. May be repeated",
    )
    cells.add_channels(parser)
    outputs.add_file(parser, "--out", "the classifier, a .npz file", required=True, suffixes=(".npz",))
    inputs.add_reading(parser)


def run(args: Namespace) -> None:
    import napari_kconvex as kc
    from napari_kconvex.imageops import boxes
    from napari_kconvex.io.seeds import read_background

    for files in args.example:
        if len(files) not in (2, 3):
            raise InputError(f"--example {files[0]} has {len(files)} file(s); give IMAGE CELLS, and perhaps REGION.")
    scans, labels, regions = [], [], []
    for image, outlined, *region in args.example:
        scans.append(scan := inputs.read_image(args, image))
        labels.append(kc.read_cells(outlined, scan, time=args.time))
        pixels = read_background(region[0], scan, time=args.time) if region else None
        regions.append(None if pixels is None else boxes.marked(pixels, boxes.whole(scan.shape)))
    with progress_bar(args) as progress:
        classifier = kc.train_classifier(scans, labels, regions, channels=args.channels, progress=progress)
    classifier.save(args.out, overwrite=args.overwrite)
    outputs.report(args, f"Learnt from {classifier.cells:,} cells in {len(scans)} image{'s' * (len(scans) > 1)}.")
