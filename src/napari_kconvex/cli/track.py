"""Follow the cells of a movie, under ids that last through overlaps, short gaps and divisions.

    kconvex track movie.tif --out movie.ktracks --table cells.csv --lineage lineage.csv
    kconvex track 01 --out 01_RES      a folder of frames to Cell Tracking Challenge files

Frames are read as they are needed. In a file without a time axis, a first axis that has no name is time.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_kconvex.cli import inputs, outputs, settings
from napari_kconvex.cli.cells import add_appearance, require_one_source
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError
from napari_kconvex.workflows.tracking import MAX_GAP


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_file(parser, "movie", "an image with a time axis, or a folder with a file a frame")
    inputs.add_reading(parser, time=False)
    inputs.add_seeds(parser, scope=", for the first frame")
    parser.set_defaults(time=0)
    inputs.add_file(parser, "--labels", "another tool's cells in each frame, as a movie or a folder; they are linked")
    add_appearance(parser)
    inputs.add_file(parser, "--probability", "another tool's map of the cells in each frame, from 0 to 1")
    group = parser.add_argument_group("linking")
    group.add_argument(
        "--max-gap", type=int, default=MAX_GAP, metavar="N", help=f"frames that a cell may be missed in ({MAX_GAP})"
    )
    group.add_argument("--no-divisions", action="store_true", help="for things that do not divide")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        action="append",
        metavar="PATH",
        help=".ktracks keeps everything and opens in napari, .ome.tif is the label movie, and a name without an "
        "ending is a folder of Cell Tracking Challenge files; may be repeated",
    )
    outputs.add_file(parser, "--table", "a CSV table with a row a cell and frame", suffixes=(".csv",))
    outputs.add_file(parser, "--lineage", "a CSV table with a row a track: id, first, last, parent", suffixes=(".csv",))
    outputs.add_file(parser, "--plot", "a picture of a measure over time", suffixes=(".png", ".svg", ".pdf"))
    parser.add_argument("--measure", metavar="COLUMN", help="the table's column to plot; default: area or volume")
    settings.add_settings(parser, "cells")


def run(args: Namespace) -> None:
    import napari_kconvex as kc
    from napari_kconvex.io.movies import read_label_movie, read_movie, read_probability_movie
    from napari_kconvex.io.outputs import atomic
    from napari_kconvex.io.tables import write_table
    from napari_kconvex.io.tracks import check_tracks_path
    from napari_kconvex.progress import within
    from napari_kconvex.results.track_plot import track_plot
    from napari_kconvex.workflows.tracking.frames import as_movie
    from napari_kconvex.workflows.tracking.track import track

    require_one_source(args)
    if len({path.resolve() for path in args.out}) < len(args.out):
        raise InputError("--out names the same path twice; give each a name of its own.")
    chosen = settings.read_settings(args)
    movie = as_movie(read_movie(args.movie, **inputs.reading_options(args)))
    labels = read_label_movie(args.labels, movie[0]) if args.labels else None
    probability = read_probability_movie(args.probability) if args.probability else None
    files = (file for each in (movie, labels, probability) if each for file in each.sources)
    safely = {"overwrite": args.overwrite, "inputs": (*inputs.files(args), *files)}
    for path in args.out:
        check_tracks_path(path, **safely)
    seeds, background = inputs.read_seeds(args, movie[0])
    with progress_bar(args) as progress:
        tracks = track(
            movie,
            seeds,
            background,
            settings=chosen,
            nuclei=args.nuclei,
            labels=labels,
            channels=args.channels,
            classifier=kc.load_classifier(args.classifier) if args.classifier else None,
            probability=probability,
            max_gap=args.max_gap,
            divisions=not args.no_divisions,
            progress=within(progress, 0, 0.9),
        )
        for path in args.out:
            tracks.save(path, **safely)
        table = tracks.measure(progress=within(progress, 0.9, 1)) if args.table or args.plot else None
    if args.lineage:
        write_table(tracks.lineage, args.lineage, **safely)
    if table is not None and args.table:
        write_table(table, args.table, **safely)
    if table is not None and args.plot:
        with atomic(args.plot, **safely) as draft:
            track_plot(table, args.measure).savefig(draft, dpi=150)
    outputs.report(args, f"{tracks.summary}, in {', '.join(map(str, args.out))}.")
    for note in tracks.notes:
        inputs.print_note(note)
