"""Small images with known answers, and a way to run the command on them."""

import numpy as np
import tifffile

from napari_kconvex.cli import main


def two_discs(shift=0):
    """Return a noisy image of two overlapping discs, a seed label in each, and their union."""
    y, x = np.ogrid[:48, :64]
    truth = (np.hypot(y - 24, x - 22 - shift) < 12) | (np.hypot(y - 24, x - 38 - shift) < 12)
    image = 40 + 120 * truth + np.random.default_rng(shift).normal(0, 5, truth.shape)
    seeds = np.zeros(truth.shape, np.uint8)
    seeds[22:27, 22 + shift], seeds[22:27, 38 + shift] = 1, 2
    return image.astype(np.uint8), seeds, truth


def write_case(folder, name, shift=0):
    """Write NAME.tif and NAME_seeds.tif, and return the true mask."""
    image, seeds, truth = two_discs(shift)
    tifffile.imwrite(folder / f"{name}.tif", image)
    tifffile.imwrite(folder / f"{name}_seeds.tif", seeds)
    return truth


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def kconvex(line, *more):
    return main([*line.split(), *more])


def refusal(line, capsys):
    """Run a command that must be refused, and return its one line."""
    capsys.readouterr()
    assert kconvex(line) == 2
    captured = capsys.readouterr()
    assert captured.out == ""
    assert len(captured.err.splitlines()) == 1
    return captured.err
