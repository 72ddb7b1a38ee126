"""Carrying a correction of one frame forward.

A corrected cell is followed by matching its picture from frame to frame, and solved again from its core, until the
cells that were found there agree with it. The track that agrees then goes on under its id.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.feature import match_template

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.patches import iou
from napari_kconvex.progress import Progress
from napari_kconvex.results.segmentation import Part, Segmentation, under
from napari_kconvex.results.tracks import DELETED, centre_of
from napari_kconvex.scan import Scan
from napari_kconvex.workflows.tracking.draft import Draft
from napari_kconvex.workflows.tracking.frames import FrameSolver

SLIGHT = 0.85
"""A change that leaves this IoU with the old outline is within the noise between frames, and stays in its own."""
AGREEING, FOUND = 0.75, 0.45
"""The IoU at which a found cell agrees with a corrected one at the most, and with an added one."""
PATIENCE = 8
"""A correction is over when the found cells have agreed with it for this many frames, since errors come and go."""
LIKENESS = 0.45
"""A cell has faded, or left, when its picture correlates less than this with any place near it."""
SEARCH = 0.8
"""In diameters, how far from where it was heading a cell is looked for."""
SISTERS = 1.3
"""Two tracks that start within this many diameters of an added cell are its daughters."""
CORE = 0.5
"""The share of a cell's greatest depth from which its pixels seed it in the next frame."""
SIZE_RATIO = 1.8


@dataclass
class _Carried:
    """A cell that is being followed.

    Attributes
    ----------
    outside
        What the user took from it, which moves with it.
    former
        The id that the uncorrected rest of its track has meanwhile.
    agreeing, agreed
        The IoU at which a found cell agrees with it, and in how many frames in a row one has.
    """

    cell: Part
    step: np.ndarray
    outside: np.ndarray
    former: int | None = None
    agreeing: float = FOUND
    agreed: int = 0


class Correction:
    """Puts edited cells in place of those of one frame, and has the later frames follow."""

    def __init__(self, draft: Draft, solver: FrameSolver, time: int, max_gap: int) -> None:
        self.draft, self.solver, self.time, self.max_gap = draft, solver, time, max_gap
        self._due: dict[int, list[_Carried]] = defaultdict(list)
        self._loose: set[int] = set()
        """The rests of the tracks that were edited. Any carried cell may go on as one of them."""
        self._doomed: set[int] = set()
        self._overruling: set[int] = set()
        """The tracks that may go on over deleted cells: those that the user has put where one lay."""

    def apply(self, edited: Segmentation, progress: Progress) -> dict[int, int]:
        """Return the track of each id of `edited`. One that the frame did not have is a new cell."""
        draft, time = self.draft, self.time
        old = {part.id: part for part in draft.frames[time].parts() if part.id != DELETED}
        deleted = [part for part in draft.frames[time].parts() if part.id == DELETED]
        new = {part.id: part for part in edited.parts if part.patch.any()}
        tracks = {i: i for i in new if i in old}
        for i in sorted(new.keys() - old.keys()):
            tracks[i] = self._predecessor(new[i], set(tracks.values()))
            if any(iou(new[i].pixels, cell.pixels) > FOUND for cell in deleted):
                self._overruling.add(tracks[i])
        for i in old.keys() - new.keys():
            self._doomed.add(draft.detach(i, time + 1))
            draft.delete(i, time)
        self._loose |= self._doomed
        changed = []
        for i, cell in new.items():
            if i not in old:
                changed.append(replace(cell, id=tracks[i]))
            elif (overlap := iou(cell.pixels, old[i].pixels)) < 1 or cell.name != old[i].name:
                # Deleting a sister may have given the cell her mother's id.
                tracks[i] = self._track_at(old[i])
                changed.append(cell := replace(cell, id=tracks[i]))
                if overlap < SLIGHT:
                    self._loose.add(former := draft.detach(cell.id, time + 1))
                    lost = patches.difference(old[i].pixels, (part.pixels for part in new.values()))
                    outside = _core(lost, self.solver.first) if lost[1].size else cell.seeds[:0]
                    agreeing = min((1 + overlap) / 2, AGREEING)
                    self._due[time + 1].append(_Carried(cell, np.zeros(cell.patch.ndim), outside, former, agreeing))
        draft.frames[time] = draft.frames[time].with_parts(changed, pinned=[cell.id for cell in changed])
        for i in new.keys() - old.keys():
            self._resume(tracks[i])
        self._carry(progress)
        return tracks

    def _track_at(self, cell: Part) -> int:
        frame = self.draft.frames[self.time]
        distances = np.abs(frame.centres - centre_of(cell.pixels)).sum(axis=1)
        return cell.id if cell.id in frame.ids else int(frame.ids[np.where(frame.ids, distances, np.inf).argmin()])

    def _predecessor(self, cell: Part, taken: set[int]) -> int:
        """Return the track that was lost at this place a moment ago, or else a new id."""
        draft = self.draft
        for time in range(self.time - 1, max(self.time - self.max_gap - 2, -1), -1):
            frame = draft.frames[time]
            for track in frame.ids[cell.covers(np.rint(frame.centres).astype(np.int64))].tolist():
                if track != DELETED and track not in taken and track not in draft.frames[self.time].ids:
                    times = draft.times(track)
                    if times[-1] > self.time or not (draft.daughters(track) or draft.is_pinned(track, times[-1])):
                        return track
        return draft.new_id()

    def _resume(self, track: int) -> None:
        """Follow a track on from its end, unless it divides there or the user has ended it."""
        draft = self.draft
        last = draft.times(track)[-1]
        if not draft.daughters(track) and (last == self.time or not draft.is_pinned(track, last)):
            cell = next(part for part in draft.frames[last].parts() if part.id == track)
            self._due[last + 1].append(_Carried(cell, np.zeros(cell.patch.ndim), cell.seeds[:0]))

    def _carry(self, progress: Progress) -> None:
        draft, count = self.draft, len(self.draft.frames)
        for time in range(self.time + 1, count):
            if carried := self._due.pop(time, None):
                progress((time - self.time) / (count - self.time), f"Carrying it to frame {time}")
                unsettled = [each for each in carried if self._advance(each, time) and not self._settle(each, time)]
                if unsettled:
                    self._solve(unsettled, time)
        for each in self._due[count]:
            self._let_go(each)
        for track in self._doomed:
            times = draft.times(track)
            pinned = next((time for time in times if draft.is_pinned(track, time)), None)
            if pinned is not None:
                draft.detach(track, pinned)
            draft.rename({track: DELETED})

    def _let_go(self, each: _Carried) -> None:
        if each.former is not None:
            self._loose.discard(each.former)
            daughters = self.draft.daughters(each.former)
            self.draft.append(each.cell.id, each.former)
            self.draft.parents |= dict.fromkeys(daughters, each.cell.id)

    def _advance(self, each: _Carried, time: int) -> bool:
        """Move a cell to where it is in the next frame. Return whether it is still to be followed there."""
        draft, former = self.draft, each.former
        has_divided = draft.daughters(each.cell.id) or (former and draft.daughters(former) and not draft.times(former))
        if former is not None and (has_divided or draft.is_pinned(former, time)):
            self._let_go(each)
            return False
        before, after = self.solver.frame(time - 1), self.solver.frame(time)
        reach = np.ceil(SEARCH * self.solver.diameter / np.array(after.spacing))
        step, likeness = _matched(each.cell.pixels, before, after, each.step, reach)
        pixels = patches.pixels(each.cell.pixels) + step
        inside = boxes.holds(boxes.whole(after.shape), pixels)
        if likeness < LIKENESS or inside.mean() < 0.5:
            self._let_go(each)
            return False
        box, patch = patches.of_points(pixels[inside])
        each.cell = replace(each.cell, box=box, patch=patch, seeds=pixels[:0], prior=None, confidence=None)
        each.step, each.outside = step, each.outside + step
        return True

    def _settle(self, each: _Carried, time: int) -> bool:
        """Hand a cell over to what was found in a frame, if that agrees with it. Return whether it was."""
        draft, cell = self.draft, each.cell
        near = [part for part in draft.frames[time].parts() if patches.meet(part.pixels, cell.pixels)]
        if each.former is not None or cell.id in self._overruling:
            near = [part for part in near if part.id != DELETED]
        overlap, best = max(((iou(p.pixels, cell.pixels), p.id) for p in near), default=(0.0, DELETED))
        free = [p for p in near if p.id != DELETED and self._is_free(p.id, time)]
        if each.former is None and free and len(daughters := self._newborn(cell, time)) == 2:
            draft.parents |= dict.fromkeys(daughters, cell.id)
            return True
        if best in [part.id for part in free] and overlap >= each.agreeing:
            self._loose.discard(best)
            self._doomed.discard(best)
            draft.append(cell.id, best)
            if each.former is None or each.agreed + 1 >= PATIENCE:
                self._resume(cell.id)
            else:
                self._loose.add(former := draft.detach(cell.id, time + 1))
                found = replace(next(part for part in free if part.id == best), id=cell.id)
                self._due[time + 1].append(replace(each, cell=found, former=former, agreed=each.agreed + 1))
            return True
        if overlap >= AGREEING and best not in self._loose:  # another track has it, or the user has deleted it
            self._let_go(each)
            return True
        return False

    def _newborn(self, cell: Part, time: int) -> list[int]:
        """Return the tracks without a mother that start beside a cell."""
        frame = self.draft.frames[time]
        distances = np.linalg.norm((frame.centres - centre_of(cell.pixels)) * self.solver.first.spacing, axis=1)
        known = {DELETED, *self._loose, *self.draft.parents}
        near = frame.ids[distances < SISTERS * self.solver.diameter].tolist()
        return [track for track in near if track not in known and self._is_free(track, time)]

    def _is_free(self, track: int, time: int) -> bool:
        """Return whether a cell has no past that the user or the linker has given it."""
        draft = self.draft
        if draft.is_pinned(track, time) and draft.times(track)[0] == time and track not in self._loose:
            return False
        return track in self._loose or (track not in draft.frames[time - 1].ids and draft.times(track)[0] == time)

    def _solve(self, carried: list[_Carried], time: int) -> None:
        """Outline the carried cells in a frame, in place of what was wrongly found for them."""
        draft, scan = self.draft, self.solver.frame(time)
        frame, cells = draft.frames[time], [each.cell for each in carried]
        formers = {each.former for each in carried}
        wrong: list[Part] = []
        others: list[Part] = []
        for part in (part for part in frame.parts() if part.id != DELETED):
            is_piece = part.id in self._doomed or (
                under(cells, patches.pixels(part.pixels)).mean() > AGREEING and self._is_free(part.id, time)
            )
            is_wrong = (part.id in formers or is_piece) and not draft.is_pinned(part.id, time)
            (wrong if is_wrong else others).append(part)
        self._loose.update(part.id for part in wrong)
        seeds = {cell.id: _core(cell.pixels, scan, [c for c in cells if c is not cell]) for cell in cells}
        outside = np.concatenate([each.outside for each in carried])
        outside = outside[~under([*others, *cells], outside)]
        found = self.solver.outline(time, seeds, others, outside)
        for each in carried:
            solved = found.get(each.cell.id)
            if solved is not None and 1 / SIZE_RATIO < solved.patch.sum() / each.cell.patch.sum() < SIZE_RATIO:
                each.cell = replace(solved, name=each.cell.name)
            found[each.cell.id] = each.cell  # what the solver cannot outline moves on as it is
            self._due[time + 1].append(replace(each, agreed=0))
        changed = (cell for cell in found.values() if not draft.is_pinned(cell.id, time))
        draft.frames[time] = frame.with_parts(changed, without=[part.id for part in wrong])


def _core(patch: Patch, scan: Scan, rivals: list[Part] | None = None) -> np.ndarray:
    """Return the pixels deep inside a patch, and of those only the ones that no rival has, if there are any."""
    depth = ndimage.distance_transform_edt(np.pad(patch[1], 1), scan.spacing)[(slice(1, -1),) * patch[1].ndim]
    core = patches.pixels((patch[0], depth > CORE * depth.max()))
    own = core[~under(rivals or (), core)]
    return own if len(own) else core


def _matched(cell: Patch, before: Scan, after: Scan, step: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the shift, near `step` or none, at which a cell's picture best fits the next frame, and how well."""
    box = boxes.grown(cell[0], np.ceil(reach / 5), before.shape)
    window = boxes.grown(box, reach + np.abs(step), before.shape)
    blur = reach / 16
    template = ndimage.gaussian_filter(before.channels(box).mean(axis=0, dtype=float), blur)
    image = ndimage.gaussian_filter(after.channels(window).mean(axis=0, dtype=float), blur)
    likeness = match_template(image - image.mean(), template)
    shifts = np.indices(likeness.shape).reshape(likeness.ndim, -1).T + boxes.corner(window) - boxes.corner(box)
    # Of several cells that look alike, the one that lies on its course is meant.
    best = (likeness.ravel() - 0.3 * np.square((shifts - step) / reach).sum(axis=1)).argmax()
    moved = boxes.inside(boxes.between(*(np.array([(s.start, s.stop) for s in box]).T + shifts[best])), window)
    has_faded = image[moved].std() < 0.3 * template.std()
    return shifts[best], 0.0 if has_faded else float(likeness.ravel()[best])
