"""Sort the pixels of an image into intensity classes, without seeds.

A mixture of truncated generalised Laplace densities is fitted to the histogram, and the classes are smoothed by graph
cuts. They are numbered from 1 by rising mean; 0 is outside the mask, or NaN.
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from napari_kconvex.cli import inputs, outputs
from napari_kconvex.cli.progress import progress_bar
from napari_kconvex.errors import InputError
from napari_kconvex.progress import within

if TYPE_CHECKING:
    from napari_kconvex.scan import Scan

_FITTING = {
    "classes": "n_classes",
    "regions": "regions",
    "untruncated": "truncated",
    "start": "start",
    "r": "r",
    "colour": "colour",
}
_MARKS = ("seeds", "background")


def add_arguments(parser: ArgumentParser) -> None:
    inputs.add_image(parser)
    inputs.add_file(parser, "--mask", "a label image; only its non-zero pixels are fitted and labelled")
    inputs.add_file(parser, "--model", "apply this saved mixture instead of fitting one")
    fit = parser.add_argument_group("fitting")
    fit.add_argument("--classes", type=int, metavar="K", help="how many, 1 to 32; default: from the image")
    fit.add_argument("--regions", action="store_const", const=True, help="a few large regions, as suits a photograph")
    fit.add_argument("--r", type=int, metavar="R", help="every class's shape, 0 to 5; default: each by likelihood")
    fit.add_argument("--untruncated", action="store_const", const=False, help="do not truncate to the image's range")
    fit.add_argument("--start", choices=("k-means", "hierarchical"), help="how EM is started; default: k-means")
    fit.add_argument("--colour", choices=("yes", "no"), help="whether the channels are RGB; default: by their type")
    label = parser.add_argument_group("labelling")
    label.add_argument(
        "--smoothness", type=float, metavar="X", help="the cost of outline, 0 for none; default: from the image"
    )
    label.add_argument(
        "--rule", choices=("likelihood", "posterior"), default="likelihood", help="posterior favours common classes"
    )
    outputs.add_file(parser, "--out", "the classes: .tif, .png, .nii.gz, .nrrd, .mha or .seg.nrrd", required=True)
    outputs.add_file(parser, "--probabilities", "each class's probability, a channel a class")
    outputs.add_file(parser, "--rebuilt", "the image rebuilt from the classes' means")
    outputs.add_file(
        parser,
        "--table",
        "a row a class: its size, and its fitted density; mean and sd are those of the density, not the pixels",
        suffixes=(".csv",),
    )
    outputs.add_file(parser, "--plot", "the histogram with the fitted classes", suffixes=(".png", ".svg", ".pdf"))
    outputs.add_file(parser, "--save-model", "the mixture, for --model", suffixes=(".json",))
    for role in _MARKS:
        outputs.add_file(parser, f"--save-{role}", f"marks inside a class, for the --{role} of segment or cells")
        parser.add_argument(
            f"--{role}-class",
            type=int,
            action="append",
            metavar="N",
            help=f"the class for --save-{role}; repeat it to join classes",
        )


def run(args: Namespace) -> None:
    options = _fitting_options(args)
    for role in _MARKS:
        if (getattr(args, f"save_{role}") is None) != (getattr(args, f"{role}_class") is None):
            raise InputError(f"--save-{role} and --{role}-class go together; give both.")

    from napari_kconvex.io.arrays import write_array
    from napari_kconvex.io.labels import read_labels
    from napari_kconvex.io.mixtures import write_plot
    from napari_kconvex.io.names import ending
    from napari_kconvex.io.tables import write_table
    from napari_kconvex.workflows.classes.fit import fit_mixture
    from napari_kconvex.workflows.classes.mixture import load_mixture
    from napari_kconvex.workflows.classes.seeds import class_background, class_seeds

    mixture = load_mixture(args.model) if args.model else None
    scan = inputs.read_image(args)
    mask = read_labels(args.mask, scan, time=args.time) if args.mask else None
    safely: dict[str, Any] = {"overwrite": args.overwrite, "inputs": scan.sources}
    _check_formats(args, scan)
    with progress_bar(args) as progress:
        mixture = mixture or fit_mixture(scan, mask=mask, progress=within(progress, 0, 0.2), **options)
        labels = mixture.predict(scan, args.smoothness, mask=mask, rule=args.rule, progress=within(progress, 0.2, 1))
    # Everything is computed before anything is written, so that a refusal leaves no half of the outputs.
    arrays: list[tuple[Any, Any, int | None]] = [(args.out, labels, None)]
    if args.probabilities:
        arrays.append((args.probabilities, mixture.probabilities(scan, mask=mask), 0))
    if args.rebuilt:
        arrays.append((args.rebuilt, mixture.rebuild(scan, labels, keep_type=True), scan.channel_axis))
    for role, marks in zip(_MARKS, (class_seeds, class_background), strict=True):
        if path := getattr(args, f"save_{role}"):
            for number in (numbers := getattr(args, f"{role}_class")):
                if not 1 <= number <= mixture.n_classes:
                    raise InputError(f"--{role}-class is {number}; choose a class from 1 to {mixture.n_classes}.")
            arrays.append((path, marks(labels, numbers, scan.spacing), None))

    smoothness = mixture.smoothness if args.smoothness is None else args.smoothness
    record = {"classes": {"n_classes": mixture.n_classes, "smoothness": smoothness, "rule": args.rule}}
    for path, array, channel_axis in arrays:
        if ending(path, [".seg.nrrd"]):
            mixture.segmentation(scan, array).save(path, **safely)
        else:
            write_array(array, scan.geometry, path, channel_axis=channel_axis, record=record, **safely)
    if args.table:
        write_table(mixture.table(labels, scan.geometry), args.table, **safely)
    if args.plot:
        write_plot(mixture.plot(scan, mask=mask), args.plot, **safely)
    if args.save_model:
        mixture.save(args.save_model, **safely)
    outputs.report(args, mixture.summary(labels, args.smoothness))


def _fitting_options(args: Namespace) -> dict[str, Any]:
    given = {name: getattr(args, name) for name in _FITTING if getattr(args, name) is not None}
    if given and args.model:
        raise InputError(f"--{next(iter(given))} is for fitting, and --model is already fitted; give one of the two.")
    return {_FITTING[name]: value == "yes" if name == "colour" else value for name, value in given.items()}


def _check_formats(args: Namespace, scan: "Scan") -> None:
    """Refuse, before the work, an image output that its format cannot hold or that would replace a source."""
    from napari_kconvex.io.arrays import ARRAY_SUFFIXES, require_fit
    from napari_kconvex.io.names import ending
    from napari_kconvex.io.outputs import check_output

    for name in ("out", "probabilities", "rebuilt", "save_seeds", "save_background"):
        if path := getattr(args, name):
            check_output(path, overwrite=args.overwrite, inputs=scan.sources, suffixes=ARRAY_SUFFIXES)
            require_fit(path, scan.shape)
            if name != "out" and ending(path, [".seg.nrrd"]):
                raise InputError(f"{path} would be taken for a segmentation; end it in .nrrd or .tif.")
            plain = scan.data.dtype.kind in "bu" and (scan.channel_axis is None or scan.data.dtype.itemsize == 1)
            if ending(path, [".png"]) and (name == "probabilities" or (name == "rebuilt" and not plain)):
                raise InputError(f"PNG cannot hold the values of --{name}; write .tif.")
