"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

Function = TypeVar("Function", bound=Callable[..., Any])

lowest_bit = cast(Callable[[Any], int], trailing_zeros)
"""Inside a kernel, the position of an integer's lowest set bit."""
zeros_above = cast(Callable[[Any], int], leading_zeros)
"""Inside a kernel, the number of clear bits above an integer's highest set bit."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache the code on disk, and run it without the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
