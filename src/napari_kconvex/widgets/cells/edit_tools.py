"""The tools that draw, split, merge and delete cells, each with one movement of the mouse."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches, rasterise
from napari_kconvex.results.segmentation import covering
from napari_kconvex.results.tracks import centre_of
from napari_kconvex.widgets.cells.sketches import Sketches
from napari_kconvex.widgets.editing.base import EditingWidget
from napari_kconvex.workflows.session.cell_edits import plane_of
from napari_kconvex.workflows.session.session import Session

_SAME_CELL = 0.5
"""An outline that has more than this intersection over union with a cell is that cell, drawn anew."""

Edit = Callable[[Session, np.ndarray], None]


class EditTools:
    def __init__(self, widget: EditingWidget) -> None:
        self._widget, self._live = widget, widget.live
        self._edit: Edit = self._draw
        self.sketches = Sketches(widget.live, widget.history_keys, self._on_drawn)
        tools: list[tuple[str, str, str, Edit]] = [
            ("Draw", "Shift-L", "Draw round a cell, to add it or to replace its outline.", self._draw),
            ("Split", "Shift-S", "Drag a line across a cell. In a clump, select the cell first.", self._split),
            ("Merge", "Shift-M", "Drag a line from one cell into another, or through several.", self._merge),
            ("Delete", "Shift-X", "Draw round the cells to delete.", self._delete),
        ]
        self.buttons = [
            widget.tool(text, key, tooltip, partial(self._take_up, edit, tooltip)) for text, key, tooltip, edit in tools
        ]

    def _take_up(self, edit: Edit, advice: str) -> None:
        self._edit = edit
        mode = "add_polygon_lasso" if edit in (self._draw, self._delete) else "add_line"
        self._widget.take_up(self.sketches.layer(), mode)
        self._widget.hint.value = advice

    def _on_drawn(self, vertices: np.ndarray) -> None:
        self._live.edit(lambda session: self._edit(session, vertices), solve=self._edit == self._delete or None)

    def _draw(self, session: Session, outline: np.ndarray) -> None:
        pixels, result = rasterise.area([outline], session.scan.shape), session.result
        shared = {i: int(covered.sum()) for i, covered in covering(result.parts, pixels).items()}
        scores = {i: count / (len(pixels) + result.part(i).patch.sum() - count) for i, count in shared.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        session.draw(outline, best if best is not None and scores[best] > _SAME_CELL else None)

    def _split(self, session: Session, line: np.ndarray) -> None:
        selected = self._widget.selection.id
        session.split(line, selected if selected in covering(session.result.parts, rasterise.line(line)) else None)

    def _merge(self, session: Session, line: np.ndarray) -> None:
        """Where cells overlap, a pixel of the line means the one whose middle is nearest."""
        pixels, result = rasterise.line(line), session.result
        met = covering(result.parts, pixels)
        distances = [np.linalg.norm((pixels - centre_of(result.part(i).pixels)) * result.spacing, axis=1) for i in met]
        nearest = np.where([*met.values()], distances, np.inf)
        chosen = nearest.argmin(axis=0)[np.isfinite(nearest).any(axis=0)] if met else []
        session.merge({[*met][at] for at in chosen})

    def _delete(self, session: Session, loop: np.ndarray) -> None:
        """A cell goes if most of it, in the slice on show, lies in the loop."""
        box, inside = patches.of_points(rasterise.area([loop], session.scan.shape))
        plane = plane_of(box, loop, session.scan.shape)
        ids = [
            part.id
            for part in session.result.parts
            if 2 * np.count_nonzero(part.patch & boxes.painted([(box, inside)], part.box))
            > np.count_nonzero(part.patch[boxes.inside(boxes.shared(part.box, plane), part.box)])
            and part.id not in session.locked
        ]
        if not ids:
            raise InputError("No cell that is free to change lies in the loop; draw right round those to delete.")
        session.remove(ids)
