"""Complete the partly hidden objects of a label image by ellipse and symmetry, measure them, and recognise them.

Objects may be hidden by their neighbours, by the image border or by --occluder. One that is too small, too hidden or
not symmetric is left unchanged and flagged in the table.
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from napari_kconvex.cli import inputs, outputs, results
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError
from napari_kconvex.progress import within

if TYPE_CHECKING:
    from napari_kconvex.scan import Scan

# Options that mean nothing without another.
_NEEDS = [
    ("rebuilt", "image"),
    ("intensity", "image"),
    ("intensity", "train"),
    ("save_tree", "train"),
    ("size", "train"),
]


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser, "labels", "a label image, a binary mask or a .seg.nrrd file")
    inputs.add_file(parser, "--image", "the picture of the objects, for --rebuilt and --intensity")
    inputs.add_file(parser, "--occluder", "a mask of things that hide objects but are none themselves")
    inputs.add_file(parser, "--tree", "recognise the objects with this saved decision tree")
    inputs.add_file(parser, "--train", "train a tree from this table, with the columns id and class, and apply it")
    parser.add_argument("--size", action="store_true", help="let the trained tree ask for sizes as well as shape")
    parser.add_argument("--intensity", action="store_true", help="let the trained tree ask for grey values too")
    outputs.add_file(parser, "--out", "the whole objects; .seg.nrrd, .zip and .geojson keep overlaps", required=True)
    results.add_content(parser)
    outputs.add_file(parser, "--table", "a row an object, with its measures before and after", suffixes=(".csv",))
    outputs.add_file(parser, "--rebuilt", "the image with the rebuilt regions brought to the front")
    outputs.add_file(parser, "--save-tree", "the trained tree, for --tree", suffixes=(".json",))


def run(args: Namespace) -> None:
    for option, needed in _NEEDS:
        if getattr(args, option) and not getattr(args, needed):
            raise InputError(f"--{option.replace('_', '-')} needs --{needed}; give both.")
    if args.tree and args.train:
        raise InputError("--train makes a new tree, and --tree is one already; give one of the two.")

    from napari_kconvex.io.arrays import ARRAY_SUFFIXES, require_fit, write_array
    from napari_kconvex.io.labels import read_labels
    from napari_kconvex.io.names import ending
    from napari_kconvex.io.outputs import check_output
    from napari_kconvex.io.results import check_result_path
    from napari_kconvex.io.tables import write_table
    from napari_kconvex.io.trees import read_classes
    from napari_kconvex.workflows.completion import complete_labels
    from napari_kconvex.workflows.recognition import load_recogniser, train_recogniser

    recogniser = load_recogniser(args.tree) if args.tree else None
    classes = read_classes(args.train) if args.train else None
    image = inputs.read_image(args, args.image) if args.image else None
    labels = _read_labels(args, image)
    occluder = read_labels(args.occluder, labels, time=args.time) if args.occluder else None
    safely: dict[str, Any] = {"overwrite": args.overwrite, "inputs": image.sources if image else ()}
    check_result_path(args.out, image or labels, content=args.content, overwrite=args.overwrite)
    if args.rebuilt:
        require_fit(check_output(args.rebuilt, suffixes=ARRAY_SUFFIXES, **safely), labels.shape)
    with progress_bar(args) as progress:
        split = 1.0 if classes is None else 0.3
        result = complete_labels(labels, occluder, image, progress=within(progress, 0, split))
        if classes is not None:
            options = {"size": args.size, "intensity": args.intensity}
            recogniser = train_recogniser(result, classes, progress=within(progress, split, 1), **options)
    table = recogniser.table(result) if recogniser else result.table() if args.table else None

    if args.rebuilt and image and result.image is not None:
        write_array(result.image, result.geometry, args.rebuilt, channel_axis=image.channel_axis, **safely)
    result.save(args.out, content=args.content, **safely)
    if args.table:
        write_table(table, args.table, **safely)
    if args.save_tree and recogniser:
        recogniser.save(args.save_tree, **safely)
    outputs.report(args, f"{result.summary()}.")
    if recogniser and table is not None:
        if args.train:
            outputs.report(args, f"{recogniser.rules()}\n{recogniser.summary()}.")
        counts = ", ".join(f"{count} {name}" for name, count in table["class"].value_counts().items())
        outputs.report(args, f"Recognised {counts or 'nothing'}.")
    flat = (
        args.content in ("objects", "labels")
        and ending(args.out, ARRAY_SUFFIXES)
        and not ending(args.out, [".seg.nrrd"])
    )
    if flat and any(isinstance(hider, int) for one in result if not one.flagged for hider in one.hidden_by):
        outputs.report(
            args,
            f"{args.out} has one label a pixel, so it lacks what lies behind other objects; "
            "write .seg.nrrd, or add --content parts.",
        )


def _read_labels(args: Namespace, image: "Scan | None") -> "Scan":
    """Return the labels on the image's grid, if there is an image, with the spacing of whichever file has one."""
    from napari_kconvex.io import images
    from napari_kconvex.io.labels import label_scan, read_labels
    from napari_kconvex.io.results import load
    from napari_kconvex.scan import Scan

    if image is not None and (image.units != "pixel" or args.spacing):
        return Scan(read_labels(args.labels, image, time=args.time), image.geometry)
    if images.is_segmentation(args.labels):
        result = load(args.labels)
        labels = Scan(result.labels, result.geometry)
    else:
        labels = label_scan(images.open_stored(args.labels, as_labels=True), image, args.time)
    return images.with_scale(labels, args.spacing, args.units)
