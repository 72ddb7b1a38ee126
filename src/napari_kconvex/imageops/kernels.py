"""The one way that loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache the code on disk if some folder allows it, and run it without the GIL."""
    if numba.config.BOUNDSCHECK:  # type: ignore[attr-defined]
        # numba files cached code by this name, and does not record whether it checks bounds.
        function.__qualname__ += "_checked"
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:
        _warn_uncached()
        return cast(Function, jit()(function))


@cache
def _warn_uncached() -> None:
    logging.getLogger(__name__).warning(
        "napari-kconvex has no writable folder for its compiled code, so every run compiles it again; "
        "set NUMBA_CACHE_DIR to a folder that you can write to."
    )


def _zero_count(instruction: str) -> Callable[[Any], int]:
    """Return a function for kernels that applies LLVM's "cttz" or "ctlz" to an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero_is_undefined = context.get_constant(types.boolean, False)
        return getattr(builder, instruction)(arguments[0], zero_is_undefined)

    def count(context: Any, bits: Any) -> Any:
        return (bits(bits), generate) if isinstance(bits, types.Integer) else None

    return cast(Callable[[Any], int], intrinsic(count))


lowest_bit = _zero_count("cttz")
"""Inside a kernel, the position of an integer's lowest set bit."""
zeros_above = _zero_count("ctlz")
"""Inside a kernel, the number of clear bits above an integer's highest set bit."""
