import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.contacts import greedy_colouring, meeting_boxes


def test_meeting_boxes_are_those_that_share_a_pixel_and_no_group_holds_two():
    rng = np.random.default_rng(0)
    starts = rng.integers(0, 60, (80, 2))
    frames = [boxes.between(start, start + rng.integers(1, rng.choice([6, 40]), 2)) for start in starts]
    meeting = meeting_boxes(frames)
    for i, a in enumerate(frames):
        assert meeting[i] == [j for j, b in enumerate(frames) if j != i and min(boxes.extent(boxes.shared(a, b)))]
    groups = greedy_colouring(meeting, range(80))
    assert sorted(i for group in groups for i in group) == list(range(80))
    assert not any(set(meeting[i]) & set(group) for group in groups for i in group)
