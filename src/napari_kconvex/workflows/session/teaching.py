"""Teaching within a session: the cells of a region are the examples, and the others are found again."""

from typing import TYPE_CHECKING, Any

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.progress import within
from napari_kconvex.workflows.inputs import as_patch
from napari_kconvex.workflows.session import cell_edits
from napari_kconvex.workflows.teach import train_classifier

if TYPE_CHECKING:
    from napari_kconvex.workflows.session.session import Session

_LEARNING = 0.7
"""The share of the time that it takes to learn."""


def teach(session: "Session", region: Any, examples: list[tuple[Any, Any, Any]], channels: Any, nuclei: Any) -> None:
    """Make the edits of `Session.teach`, within a step that puts the session back if one fails."""
    live, progress, shape = session.live, session.progress, session.scan.shape
    result, patch = session.solve(), None if region is None else as_patch(region, shape, "The region")
    if patch is not None:
        examples = [*examples, (session.scan, result, boxes.painted([patch], boxes.whole(shape)))]
    if not examples:
        raise InputError("There is nothing to learn from; mark a region whose cells are right.")
    images, cells, regions = map(list, zip(*examples, strict=True))
    channels = session.appearance.get("channels") if channels is None else channels
    classifier = train_classifier(images, cells, regions, channels=channels, progress=within(progress, 0, _LEARNING))

    session.live, session.progress = False, within(progress, _LEARNING, 1)
    taught = {part.id: part.pixels for part in result.parts if patch is not None and patches.meet(part.pixels, patch)}
    session.restore(session.state.with_object(cell_edits.redrawn(session.state.current, taught)))
    session.use(classifier=classifier, channels=None, probability=None)
    session.detect(nuclei, afresh=True)
    target = session.state.current
    # The user has said that the region holds no other cells.
    found = (i for i, seed in target.found.items() if target.prompts.strokes.get(i) is seed)
    session.remove([i for i in found if patch is not None and patches.covers(patch, target.found[i]).any()])
    session.solve()
    session.live, session.progress = live, progress
