"""The outputs of a segmentation, which subcommands share: the result, its table, preview, report and meshes."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from napari_kconvex.cli import inputs, outputs
from napari_kconvex.errors import InputError
from napari_kconvex.io.names import MESH_FORMATS
from napari_kconvex.io.previews import PREVIEW_SUFFIXES

if TYPE_CHECKING:
    from napari_kconvex.results.segmentation import Segmentation
    from napari_kconvex.scan import Scan

MOST_NOTES = 10


def add_outputs(parser: ArgumentParser, *, required: bool = True) -> None:
    about = "the result; .seg.nrrd keeps overlaps and settings, .nii.gz and .tif hold a label image"
    outputs.add_file(parser, "--out", about, required=required)
    add_content(parser)
    outputs.add_file(parser, "--table", "a CSV table of measurements, a row an object or cell", suffixes=(".csv",))
    outputs.add_file(parser, "--preview", "a PNG or JPEG picture of the outlines", suffixes=PREVIEW_SUFFIXES)
    outputs.add_file(parser, "--report", "an HTML page with the measures and the outlined slices", suffixes=(".html",))
    outputs.add_file(
        parser, "--mesh", "the objects' surfaces: .glb, .stl, .ply or .obj", suffixes=MESH_FORMATS.values()
    )
    parser.add_argument("--separate-meshes", action="store_true", help="write --mesh as a file for each object")


def add_content(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--content",
        choices=("objects", "labels", "union", "parts"),
        default="objects",
        help="a label or segment an object (default), one a part, one mask of all, or a stack with a mask a part",
    )


def check(args: Namespace, scan: "Scan") -> None:
    """Refuse a format that cannot hold the result of this scan, and an output that is one of the scan's files."""
    from napari_kconvex.io.outputs import check_output
    from napari_kconvex.io.results import check_result_path

    if args.out:
        check_result_path(args.out, scan, content=args.content, overwrite=args.overwrite)
    if args.mesh:
        check_result_path(args.mesh, scan, overwrite=args.overwrite)
    elif args.separate_meshes:
        raise InputError("--separate-meshes needs a name for the files; add --mesh, such as --mesh case.stl.")
    for path in filter(None, (args.table, args.preview, args.report)):
        check_output(path, overwrite=args.overwrite, inputs=scan.sources)


def write(args: Namespace, result: "Segmentation") -> None:
    from napari_kconvex.results.summary import summary

    options = {"overwrite": args.overwrite, "inputs": inputs.files(args)}
    for path in filter(None, (args.out, args.table)):
        result.save(path, content=args.content, **options)
    if args.preview:
        from napari_kconvex.io.previews import write_preview
        from napari_kconvex.results.preview import preview

        write_preview(preview(result), args.preview, **options)
    if args.report:
        result.save(args.report, **options)
    if args.mesh:
        from napari_kconvex.io.meshes import write_meshes

        args.mesh = ", ".join(map(str, write_meshes(result, args.mesh, separate=args.separate_meshes, **options)))
    outputs.report(args, f"{summary(result)}.")
    notes = result.notes
    for note in notes[:MOST_NOTES]:
        inputs.print_note(note)
    if len(notes) > MOST_NOTES:
        print(f"There are {len(notes) - MOST_NOTES} more notes.", file=sys.stderr)
