import numpy as np
import pytest

from napari_kconvex.errors import InputError
from napari_kconvex.workflows.classes.seeds import class_background, class_seeds

CENTRES = [(20, 20), (20, 41), (55, 60)]


@pytest.fixture
def labels():
    y, x = np.mgrid[:80, :80]
    labels = 1 + np.any([np.hypot(y - cy, x - cx) < 12 for cy, cx in CENTRES], axis=0)
    labels[70, 5:30] = labels[50, 10] = 2
    return labels


def test_each_round_piece_gets_one_seed_and_specks_get_none(labels):
    seeds = class_seeds(labels, 2)
    assert [seeds[centre] for centre in CENTRES] == [1, 2, 3] == np.unique(seeds)[1:].tolist()
    assert (labels[seeds > 0] == 2).all()


def test_background_keeps_away_from_other_classes(labels):
    assert class_background(labels, 1)[66:75, 15].tolist() == [1, 1, 0, 0, 0, 0, 0, 1, 1]


def test_thick_slices_are_not_eroded_away(labels):
    volume = np.stack([labels * 0 + 1, labels, labels * 0 + 1])
    assert class_background(volume, 2, (8, 1, 1))[1].any()
    with pytest.raises(InputError, match="nowhere"):
        class_seeds(volume, 2)


def test_several_classes_are_marked_as_their_union(labels):
    striped = np.where((labels == 2) & (np.arange(80) % 4 < 2), 3, labels)
    assert np.array_equal(class_seeds(striped, [2, 3]), class_seeds(labels, 2))
