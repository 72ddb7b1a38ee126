"""Segment a generated CT-like phantom, and write the result, a picture and the inputs into the current folder.

The phantom's organ has four lobes and touches neighbours of the same brightness. Files that are already there are
kept: where one differs from what the demo would write, the new ones get a number.
"""

import filecmp
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from napari_kconvex.cli import outputs
from napari_kconvex.cli.progress import progress_bar

STEM = "kconvex-demo"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--view", action="store_true", help="then open the phantom and the result in napari")
    outputs.add_switches(parser, "replace the files of an earlier demo, even if they were edited")


def run(args: Namespace) -> None:
    import numpy as np

    from napari_kconvex.io.arrays import write_array
    from napari_kconvex.io.outputs import check_output, draft_folder
    from napari_kconvex.io.previews import write_preview
    from napari_kconvex.results.preview import preview
    from napari_kconvex.results.summary import summary
    from napari_kconvex.workflows.objects import segment
    from napari_kconvex.workflows.phantom import ct_phantom

    check_output(f"{STEM}.png", overwrite=True)
    with progress_bar(args) as progress, draft_folder(Path()) as made:
        progress(0, "Drawing the phantom")
        phantom = ct_phantom()
        result = segment(phantom.scan, phantom.seeds, phantom.background, name="organ", progress=progress)
        result.save(made / f"{STEM}.seg.nrrd")
        write_preview(preview(result), made / f"{STEM}.png")
        write_array(phantom.scan.data, phantom.scan.geometry, made / f"{STEM}-phantom.nii.gz")
        for role in ("seeds", "background", "truth"):
            write_array(getattr(phantom, role).astype(np.uint8), phantom.scan.geometry, made / f"{STEM}-{role}.nii.gz")
        stem = _move_here(made, args.overwrite)

    union = result.union
    dice = 2 * (union & phantom.truth).sum() / (union.sum() + phantom.truth.sum())
    outputs.report(
        args,
        f"Segmented the organ of a generated CT-like phantom: {summary(result)}, Dice {dice:.3f} against its truth.\n"
        f"Wrote {stem}.seg.nrrd and {stem}.png, and the inputs, so that you can try\n"
        f"  kconvex segment {stem}-phantom.nii.gz --seeds {stem}-seeds.nii.gz --background {stem}-background.nii.gz"
        f" --out organ.seg.nrrd\n"
        f"  kconvex score organ.seg.nrrd {stem}-truth.nii.gz",
    )
    if args.view:
        from napari_kconvex.widgets.demo import show

        show(phantom, result)


def _move_here(folder: Path, overwrite: bool) -> str:
    """Move the files under the first stem at which none would replace other contents, and return that stem."""
    for number in count(1):
        stem = STEM if number == 1 else f"{STEM}-{number}"
        moves = {path: Path(path.name.replace(STEM, stem)) for path in folder.iterdir()}
        if overwrite or all(not new.exists() or filecmp.cmp(path, new, shallow=False) for path, new in moves.items()):
            break
    for path, new in moves.items():
        path.replace(new)
    return stem
