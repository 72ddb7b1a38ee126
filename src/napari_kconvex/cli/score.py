"""Compare a result with the truth.

    mask       one object: Dice, IoU, precision, recall and surface distances
    instances  cells, paired one to one: mean Dice, F1, precision and recall
    partition  classes, against one human segmentation or a stack of them: PRI, GCE and VOI
    image      a rebuilt image against its original: fidelity, MSE, SNR and quality index

The first three are told apart by what the files hold. A truth on another grid is placed by its geometry.
"""

import json
import math
from argparse import ArgumentParser, Namespace

from napari_kconvex.cli import inputs, outputs

_DISTANCES = ("mean_surface_distance", "hausdorff_95", "hausdorff")


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_file(parser, "result", "a .seg.nrrd result or any label image")
    inputs.add_file(parser, "truth", "the same, or a stack with a plane a cell or annotator")
    parser.add_argument("--as", dest="kind", choices=("mask", "instances", "partition", "image"), help="how to compare")
    parser.add_argument("--label", type=int, metavar="N", help="the object's label, in a truth that has several")
    parser.add_argument(
        "--iou", type=float, default=0.5, metavar="X", help="the IoU at which cells match; default: 0.5"
    )
    parser.add_argument("--json", action="store_true", help="print JSON; a score that is infinite is null")
    outputs.add_file(parser, "--table", "the scores as a CSV table of one row", suffixes=(".csv",))


def run(args: Namespace) -> None:
    from napari_kconvex.workflows.evaluate import compare

    kind, units, scores = compare(args.result, args.truth, args.kind, label=args.label, iou=args.iou)
    row = {"scored_as": kind, **({"units": units} if units else {})}
    if args.json:
        print(json.dumps(row | {name: value if math.isfinite(value) else None for name, value in scores.items()}))
        args.quiet = True
    else:
        outputs.report(args, f"{'scored_as':22} {kind}")
        for name, value in scores.items():
            number = str(value) if isinstance(value, int) else f"{value:.4f}"
            print(f"{name:22} {number}{f' {units}' if name in _DISTANCES else ''}")
    if args.table:
        import pandas as pd

        from napari_kconvex.io.tables import write_table

        names = {"result": str(args.result), "truth": str(args.truth)}
        write_table(pd.DataFrame([names | row | scores]), args.table, overwrite=args.overwrite)
