"""Give each cell its whole outline, also under its neighbours: from a click in each, or from none.

    kconvex cells nuclei.tif --out nuclei.seg.nrrd --table nuclei.csv --preview nuclei.png
    kconvex cells smear.png --seeds clicks.csv --out RoiSet.zip

An image of more than 33 million pixels is solved in overlapping tiles.
"""

from argparse import ArgumentParser, Namespace
from functools import partial

from napari_kconvex.cli import filters, inputs, results, settings
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_seeds(parser)
    inputs.add_file(parser, "--labels", "another tool's label image, whose cells are extended under their neighbours")
    add_cell_options(parser)
    inputs.add_file(parser, "--probability", "another tool's map of the cells, from 0 to 1, to outline them by")
    results.add_outputs(parser)
    add_cluster(parser, "tiles")
    settings.add_settings(parser, "cells")


def channel(text: str) -> int | str:
    """Return a channel's index, or its name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def add_channels(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--channels",
        type=lambda text: tuple(channel(word.strip()) for word in text.split(",")),
        metavar="A,B",
        help="the channels to segment on, by name or from 0; all are measured",
    )


def add_appearance(parser: ArgumentParser) -> None:
    add_channels(parser)
    inputs.add_file(parser, "--classifier", "what `kconvex train`, or Teach in the Cells widget, has learnt")
    parser.add_argument(
        "--nuclei",
        type=channel,
        metavar="CHANNEL",
        help="a nuclear channel, by name or from 0; its nuclei seed the cells",
    )


def add_cell_options(parser: ArgumentParser) -> None:
    add_appearance(parser)
    filters.add_filters(parser)
    parser.add_argument(
        "--tile", type=int, metavar="PIXELS", help="solve cells in tiles of this side, whatever the image's size"
    )


def add_cluster(parser: ArgumentParser, jobs: str) -> None:
    group = parser.add_argument_group(f"where the {jobs} run").add_mutually_exclusive_group()
    group.add_argument(
        "--workers", type=int, metavar="N", help="local processes; default: one a core; 0: none, run in this one"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="a running dask scheduler whose workers see the files")


def require_one_source(args: Namespace) -> None:
    if sum(source is not None for source in (args.seeds, args.labels, args.nuclei)) > 1:
        raise InputError("--seeds, --labels and --nuclei each say where the cells are; give only one of them.")


def run(args: Namespace) -> None:
    require_one_source(args)
    chosen, limits = settings.read_settings(args), filters.read_filters(args)
    scan = inputs.read_image(args)
    results.check(args, scan)
    seeds, background = inputs.read_seeds(args, scan)

    import napari_kconvex as kc
    from napari_kconvex.io.labels import read_labels
    from napari_kconvex.io.object_inputs import read_probability
    from napari_kconvex.workflows.cluster import Cluster
    from napari_kconvex.workflows.tiles import segment_any_size

    labels = read_labels(args.labels, scan, time=args.time) if args.labels else None
    with Cluster(args.scheduler, args.workers) as cluster, progress_bar(args) as progress:
        result = segment_any_size(
            scan,
            seeds,
            background,
            chosen,
            tile=args.tile,
            cluster=cluster,
            reopen=partial(inputs.read_image, args, args.image.absolute()),
            nuclei=args.nuclei,
            labels=labels,
            channels=args.channels,
            classifier=kc.load_classifier(args.classifier) if args.classifier else None,
            probability=read_probability(args.probability, scan, time=args.time) if args.probability else None,
            progress=progress,
        )
    results.write(args, result.filtered(limits))
