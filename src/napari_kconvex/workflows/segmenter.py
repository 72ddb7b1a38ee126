"""What a session needs of a method that turns prompts into a segmentation."""

from collections.abc import Hashable
from typing import Any, Protocol

from napari_kconvex.progress import Progress, silent
from napari_kconvex.prompts import Correction, Prompts
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.settings import Settings

Memo = dict[Hashable, Any]
"""Work that a segmenter keeps from one correction of an object to the next."""


class Segmenter(Protocol):
    """Solves and corrects one object, or the cells, of one scan.

    Attributes
    ----------
    replays
        Whether `basis` leaves the corrections out, so that each must be made again after `solve`.
    """

    replays: bool

    def basis(
        self, prompts: Prompts, before: Prompts, result: Segmentation, locked: frozenset[int], next_id: int
    ) -> Prompts:
        """Return what to `solve` from, where `result` was made from the prompts `before`."""

    def solve(
        self,
        prompts: Prompts,
        settings: Settings,
        progress: Progress = silent,
        *,
        name: str = "object",
        previous: Segmentation | None = None,
        locked: frozenset[int] = frozenset(),
        next_id: int = 1,
    ) -> Segmentation:
        """Return the parts for the prompts' strokes, loop and background.

        Those that are `locked` stay as in `previous`. Parts without a stroke get free ids from `next_id` on.
        """

    def correct(
        self,
        result: Segmentation,
        correction: Correction,
        prompts: Prompts,
        progress: Progress,
        *,
        locked: frozenset[int],
        new_id: int,
        memo: Memo,
    ) -> Segmentation:
        """Return a result of `prompts` changed near one correction. If that takes a new part, its id is `new_id`."""
