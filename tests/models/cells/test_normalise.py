import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.models.cells.normalise import RayCalibration, aligned, normalise, period

PIXEL = (1.0, 1.0, 1.0)


def calibration_of(diameter):
    return RayCalibration((1.0,), diameter, 1.5, 0.0, 0.1, 0.1, False)


def cloud(shape):
    return ndimage.gaussian_filter(np.random.default_rng(0).random(shape, np.float32), 3)


@pytest.mark.parametrize("diameter", [20, 70, 115])
def test_a_flipped_image_has_the_flipped_density_in_any_number_of_bands(diameter, monkeypatch):
    grey = cloud((1, 203, 190))
    plain = normalise(grey, PIXEL, calibration_of(diameter)).values[..., 0]
    monkeypatch.setattr(
        "napari_kconvex.models.cells.normalise._bands",
        lambda rows, pixels: [slice(0, rows // 3), slice(rows // 3, rows)],
    )
    assert np.allclose(
        np.flip(normalise(np.flip(grey), PIXEL, calibration_of(diameter)).values[..., 0]), plain, atol=1e-4
    )


@pytest.mark.parametrize("diameter", [20, 70])
def test_an_aligned_crop_has_the_images_density_away_from_its_ends(diameter):
    grey, calibration = cloud((1, 40, 2001)), calibration_of(diameter)
    crop = aligned(boxes.between((0, 0, 467), (1, 40, 1523)), period(calibration, grey.shape, PIXEL), grey.shape)
    whole, part = (normalise(pixels, PIXEL, calibration) for pixels in (grey, grey[crop]))
    middle = np.argwhere(np.ones((1, 40, 100))) + np.array([0, 0, 950])
    assert np.allclose(part.at((middle - boxes.corner(crop)) * part.pixel), whole.at(middle * whole.pixel), atol=1e-4)
