import numba
import numpy as np
import pytest
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.scan import Geometry
from napari_kconvex.workflows.classes import predict


def blobs(shape=(120, 130), contrast=25, size=7):
    rng = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(rng.normal(size=shape), size)
    truth = truth > np.quantile(truth, 0.7)
    return (100 + contrast * truth + rng.normal(0, 10, shape)).round().astype(np.uint8), truth + 1


@pytest.fixture(scope="module")
def fitted():
    image, truth = blobs()
    return image, truth, kc.fit_mixture(image, 2)


def test_unsmoothed_classes_follow_the_likelihood_or_the_posterior(fitted):
    image, _, mixture = fitted
    probabilities = mixture.probabilities(image)
    likelihoods = probabilities / mixture.weights[:, None, None]
    assert np.array_equal(mixture.predict(image, 0), likelihoods.argmax(axis=0) + 1)
    assert np.array_equal(mixture.predict(image, 0, rule="posterior"), probabilities.argmax(axis=0) + 1)
    assert not np.array_equal(likelihoods.argmax(axis=0), probabilities.argmax(axis=0))
    assert np.array_equal(mixture.probabilities(image.astype(float), 2), probabilities[1])


@pytest.mark.parametrize(("shape", "size"), [((120, 130), 7), ((24, 40, 44), 4)])
def test_smoothing_removes_most_errors_on_either_engine(shape, size):
    image, truth = blobs(shape, size=size)
    mixture = kc.fit_mixture(image, 2)
    labels = mixture.predict(image)
    assert np.mean(labels != truth) < np.mean(mixture.predict(image, 0) != truth) / 6
    assert np.array_equal(labels, mixture.predict(image, engine="pymaxflow"))


def test_thin_clear_lines_survive_smoothing():
    image = np.random.default_rng(0).normal(size=(150, 150))
    image[::10] += 15
    assert np.array_equal(kc.fit_mixture(image).predict(image) == 2, image > 7.5)


def test_smoothing_depends_on_the_ratio_of_the_spacing_alone():
    image = np.random.default_rng(0).normal(size=(12, 40, 40))
    image[::2] += 1.2
    mixture = kc.fit_mixture(image, 2)
    thick = mixture.predict(image, spacing=(20, 1, 1))
    assert np.array_equal(thick, mixture.predict(image, spacing=(20 / 1024, 1 / 1024, 1 / 1024)))
    assert np.mean(thick[::2] > thick[1::2]) > 0.95 > 0.5 > np.mean(np.diff(mixture.predict(image), axis=0) != 0)


@pytest.mark.parametrize("threads", [1, 3])
def test_tiles_leave_no_seams_on_any_number_of_threads(fitted, monkeypatch, threads):
    image, _, mixture = fitted
    whole = mixture.predict(image)
    monkeypatch.setitem(predict._TILE, 2, (50, 50))
    serial = mixture.predict(image)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    assert np.array_equal(mixture.predict(image), serial)
    assert np.mean(serial != whole) < 0.002


def test_another_image_is_clamped_to_the_fitted_range(fitted):
    image, _, mixture = fitted
    ends = np.array([[mixture.density.low[0], mixture.density.high[0]]])
    assert np.array_equal(mixture.probabilities([[-1e9, 1e9]]), mixture.probabilities(ends))
    assert mixture.predict(np.stack([image] * 2)).shape == (2, *image.shape)


def test_rebuilt_image_holds_the_mean_of_each_class(fitted):
    image, truth, mixture = fitted
    labels = truth.copy()
    labels[:5] = 0
    means = np.array([0, *ndimage.mean(image, labels, [1, 2])])
    assert mixture.rebuild(image, labels) == pytest.approx(np.where(labels, means[labels], image))


def test_table_gives_sizes_in_physical_units(fitted):
    _, truth, mixture = fitted
    table = mixture.table(truth, Geometry((0.5, 4), "um"))
    assert table["area"].tolist() == [2 * (truth == number).sum() for number in (1, 2)]
    assert table["mean"].to_numpy() == pytest.approx([100, 125], abs=2)


def test_plotted_mixture_lies_on_the_histogram(fitted):
    image, _, mixture = fitted
    (axes,) = mixture.plot(image).axes
    heights, edges, _ = axes.patches[0].get_data()
    assert [line.get_label() for line in axes.lines] == ["class 1", "class 2", "mixture"]
    assert np.abs(np.interp(edges[1:] - 0.5, *axes.lines[-1].get_data()) - heights).sum() < 0.1


def test_a_call_can_be_cancelled(fitted):
    def cancel(share, step):
        raise kc.Cancelled

    image, _, mixture = fitted
    with pytest.raises(kc.Cancelled):
        mixture.predict(image, progress=cancel)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda mixture, image: mixture.predict(image, -1), "smoothness"),
        (lambda mixture, image: mixture.predict(image, np.nan), "smoothness"),
        (lambda mixture, image: mixture.predict(image, "3"), "smoothness"),
        (lambda mixture, image: mixture.predict(image, rule="best"), "rule"),
        (lambda mixture, image: mixture.predict(image, engine="other"), "engine"),
        (lambda mixture, image: mixture.predict(np.dstack([image] * 3)), "fitted to 1 channel"),
        (lambda mixture, image: mixture.predict(np.dstack([image / 255] * 3)), "fitted to 1 channel"),
        (lambda mixture, image: mixture.probabilities(image, 3), "from 1 to 2"),
        (lambda mixture, image: mixture.rebuild(image, image), "labels"),
    ],
)
def test_bad_arguments_are_refused(fitted, call, cause):
    with pytest.raises(kc.InputError, match=cause):
        call(fitted[2], fitted[0])
