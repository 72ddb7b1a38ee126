import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex import InputError
from napari_kconvex.workflows.phantom import cell_phantom, ct_phantom


def test_no_threshold_separates_the_organ_from_its_neighbours_and_its_marks_are_right():
    phantom = ct_phantom()
    assert ndimage.label(phantom.truth)[1] == 1
    assert np.unique(phantom.seeds).tolist() == [0, 1, 2, 3, 4]
    assert phantom.truth[phantom.seeds > 0].all()
    assert phantom.background.any()
    assert not phantom.truth[phantom.background].any()
    alike = (
        np.abs(ndimage.uniform_filter(phantom.scan.data, (1, 3, 3)) - np.median(phantom.scan.data[phantom.truth])) < 20
    )
    pieces = ndimage.label(alike)[0]
    leak = (pieces == np.median(pieces[phantom.seeds > 0])) & ~phantom.truth
    assert leak.sum() > 0.25 * phantom.truth.sum()


def test_lesions_are_dark_lie_deep_in_the_liver_and_leave_the_rest_of_it_alone():
    plain, phantom = ct_phantom(), ct_phantom(lesions=True)
    liver, first, second, spleen = phantom.objects.values()
    assert list(plain.objects) == ["liver", "spleen"] and np.array_equal(liver, plain.truth)
    near = ndimage.binary_dilation(first | second, iterations=2)
    assert ndimage.label(near)[1] == 2 and liver[near].all() and not phantom.seeds[near].any()
    rest = ndimage.binary_erosion(liver, iterations=2) & ~near
    assert np.array_equal(phantom.scan.data[rest], plain.scan.data[rest])
    medians = [np.median(phantom.scan.data[mask]) for mask in (liver, first, second, spleen)]
    assert medians == pytest.approx([110, 50, 62, 125], abs=5)


@pytest.mark.parametrize("rng", range(3))
def test_cells_overlap_and_each_click_is_in_its_own_cell_alone(rng):
    phantom = cell_phantom(rng)
    clicks = tuple(phantom.clicks.astype(int).T)
    assert phantom.truth.labels[clicks].tolist() == list(range(1, 25))
    assert (phantom.truth.overlap[clicks] == 1).all()
    means = ndimage.mean(phantom.scan.data, phantom.truth.overlap, [0, 1, 2])
    assert (np.diff(means) > 40).all()
    assert (cell_phantom(rng).scan.data == phantom.scan.data).all()


def test_more_cells_than_fit_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        cell_phantom(n_cells=30, shape=(100, 100))
