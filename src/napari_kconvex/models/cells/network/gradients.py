"""The cell network in NumPy, with its gradients, so that teaching it needs no PyTorch.

Arrays are (n, y, x, features). A kernel is (y, x, features in, features out).
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.lib.stride_tricks import as_strided

Weights = dict[str, np.ndarray]
Backward = Callable[[np.ndarray], np.ndarray]
"""Takes the gradient at a layer's output, records those of its weights, and returns the gradient at its input."""


def from_graph(weights: Mapping[str, np.ndarray]) -> Weights:
    """Return copies of weights in the graph's layout, (out, in, y, x), in this module's."""
    return {name: np.array(w.transpose(2, 3, 1, 0) if w.ndim > 1 else w, order="C") for name, w in weights.items()}


def to_graph(weights: Weights) -> Weights:
    return {name: w.transpose(3, 2, 0, 1) if w.ndim > 1 else w for name, w in weights.items()}


def _patches(x: np.ndarray, size: int, stride: int) -> np.ndarray:
    """Return the input of a convolution as a matrix with a row for each output pixel."""
    n, ny, nx, features = x.shape
    if size > stride:
        padded = np.zeros((n, ny + 2, nx + 2, features), np.float32)
        padded[:, 1:-1, 1:-1] = x
        x = padded
    x = np.ascontiguousarray(x)
    plane, row, column, item = x.strides
    shape = n, ny // stride, nx // stride, size, size * features
    return as_strided(x, shape, (plane, stride * row, stride * column, row, item)).reshape(-1, size * size * features)


def _doubled(x: np.ndarray, axis: int) -> np.ndarray:
    """Return `x` at twice the resolution along an axis, interpolated linearly."""
    x = np.moveaxis(x, axis, 0)
    fine = np.repeat(0.75 * x, 2, axis=0)
    fine[::2] += 0.25 * np.concatenate([x[:1], x[:-1]])
    fine[1::2] += 0.25 * np.concatenate([x[1:], x[-1:]])
    return np.moveaxis(fine, 0, axis)


def _halved(gradient: np.ndarray, axis: int) -> np.ndarray:
    """The transpose of `_doubled`."""
    fine = np.moveaxis(gradient, axis, 0)
    even, odd = fine[::2], fine[1::2]
    beside = np.concatenate([even[1:], odd[-1:]]) + np.concatenate([even[:1], odd[:-1]])
    return np.moveaxis(0.75 * (even + odd) + 0.25 * beside, 0, axis)


class Pass:
    """One pass through the network and back. `gradients` then holds those of all the weights."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.gradients: Weights = {}

    def convolve(self, name: str, x: np.ndarray, *, rectify: bool = True) -> tuple[np.ndarray, Backward]:
        kernel = self.weights[f"{name}.weight"]
        size, _, before, after = kernel.shape
        stride, (n, ny, nx, _) = 2 - size % 2, x.shape
        y = _patches(x, size, stride) @ kernel.reshape(-1, after)
        y += self.weights[f"{name}.bias"]
        y = (np.maximum(y, 0, out=y) if rectify else y).reshape(n, ny // stride, nx // stride, after)

        def backward(gradient: np.ndarray) -> np.ndarray:
            gradient = gradient * (y > 0) if rectify else gradient
            rows = gradient.reshape(-1, after)
            self.gradients[f"{name}.bias"] = np.ones(len(rows), np.float32) @ rows
            if stride == 1:
                around = _patches(gradient, size, 1)
                flipped = (around.T @ x.reshape(-1, before)).reshape(size, size, after, before)
                self.gradients[f"{name}.weight"] = flipped[::-1, ::-1].swapaxes(2, 3)
                return (around @ kernel[::-1, ::-1].swapaxes(2, 3).reshape(-1, before)).reshape(x.shape)
            self.gradients[f"{name}.weight"] = (_patches(x, size, stride).T @ rows).reshape(kernel.shape)
            if size > stride:
                return x  # The first layer: nothing before it needs a gradient.
            blocks = (rows @ kernel.reshape(-1, after).T).reshape(n, ny // 2, nx // 2, 2, 2 * before)
            return blocks.swapaxes(2, 3).reshape(x.shape)

        return y, backward

    def residual(self, name: str, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        inner, first = self.convolve(f"{name}.first", x)
        change, second = self.convolve(f"{name}.second", inner, rectify=False)
        y = np.maximum(x + change, 0)

        def backward(gradient: np.ndarray) -> np.ndarray:
            gradient = gradient * (y > 0)
            return gradient + first(second(gradient))

        return y, backward

    def level(self, depth: int, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        """Go down to a level of the U, through all below it, and up to it again."""
        x, enter = self.convolve(f"down.{depth}.0", x)
        x, refine = (self.residual if depth else self.convolve)(f"down.{depth}.2", x)
        if depth == 3:
            x, again = self.residual("down.3.3", x)
            return x, lambda gradient: enter(refine(again(gradient)))
        coarse, below = self.level(depth + 1, x)
        coarse, narrow = self.convolve(f"narrow.{2 - depth}", coarse, rectify=False)
        y, leave = self.residual(f"up.{2 - depth}", x + coarse.repeat(2, axis=2).repeat(2, axis=1))

        def backward(gradient: np.ndarray) -> np.ndarray:
            gradient = leave(gradient)
            rows = gradient[:, ::2] + gradient[:, 1::2]
            return enter(refine(gradient + below(narrow(rows[:, :, ::2] + rows[:, :, 1::2]))))

        return y, backward

    def maps(self, bands: np.ndarray) -> tuple[np.ndarray, Backward]:
        """Return the maps of `bands`, at their resolution."""
        features, body = self.level(0, bands)
        maps, head = self.convolve("head", features, rectify=False)
        return _doubled(_doubled(maps, 2), 1), lambda gradient: body(head(_halved(_halved(gradient, 1), 2)))
