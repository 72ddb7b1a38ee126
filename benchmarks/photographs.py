"""Masks of the objects in real photographs, made by plain thresholds and watersheds, as a user might."""

import numpy as np
from scipy import ndimage
from skimage import data, filters, segmentation


def coin_labels() -> np.ndarray:
    """Return the 24 coins of scikit-image's `coins`."""
    image = data.coins()
    marks = np.select([image < 30, image > 150], [1, 2])
    coins = ndimage.binary_fill_holes(segmentation.watershed(filters.sobel(image), marks) == 2)
    return ndimage.label(ndimage.binary_opening(coins, iterations=3))[0]


def coffee_objects() -> dict[str, np.ndarray]:
    """Return the mouth of the cup, and the coffee in it, in scikit-image's `coffee`."""
    image = ndimage.gaussian_filter(data.coffee().astype(float), (1, 1, 0))
    pale = image[..., 2] > 0.42 * image[..., 0]
    pieces = ndimage.label(ndimage.binary_opening(pale & (image[..., 0] > 130), iterations=2))[0]
    mouth = ndimage.binary_fill_holes(pieces == pieces[60, 290])
    pieces = ndimage.label(ndimage.binary_opening(mouth & ~pale, iterations=3))[0]
    return {"cup's rim": mouth, "the drink": ndimage.binary_fill_holes(pieces == pieces[145, 290])}


def blood_cells(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the red cells of a smear, split between `points`. Row i is label i + 1; other pieces get higher labels."""
    green = ndimage.gaussian_filter(image[..., 1].astype(float), 1)
    green /= ndimage.gaussian_filter(ndimage.grey_closing(green, 81), 20)
    dark = green < filters.threshold_otsu(green[green > 0.5])
    holes = ndimage.label(~dark)[0]
    cells = dark | (np.bincount(holes.ravel())[holes] < 500)
    marks = np.zeros(cells.shape, np.int32)
    marks[tuple(np.clip(points, 0, np.array(cells.shape) - 1).astype(int).T)] = np.arange(1, len(points) + 1)
    marks = segmentation.expand_labels(marks, 4) * cells
    depth = ndimage.distance_transform_edt(cells)
    peaks = (
        (depth == ndimage.maximum_filter(depth, 21)) & (depth > 6) & (ndimage.distance_transform_edt(marks == 0) > 20)
    )
    others = ndimage.label(ndimage.binary_dilation(peaks, iterations=4))[0]
    return segmentation.watershed(-depth, np.where(others > 0, others + len(points), marks), mask=cells)
