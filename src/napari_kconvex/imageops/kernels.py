"""The one way that loops are compiled."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from napari_kconvex\.([\w.]+) import ", re.MULTILINE)
_COMPILED = re.compile(rb"^@kernel|^@_intrinsic|NamedTuple\)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache the code on disk if some folder allows it, and run it without the GIL."""
    # numba files cached code by this name. It checks neither other source files nor whether bounds are checked.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
    function.__qualname__ += f"_{_source_digest(function.__code__.co_filename)}{checked}"
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:
        _warn_uncached()
        return cast(Function, jit()(function))


@cache
def _source_digest(filename: str) -> str:
    """Return a digest of a file, and of the files with kernels or named tuples that it imports, directly or not."""
    sources, waiting = set(), [_source(Path(filename))]
    while waiting:
        if (source := waiting.pop()) not in sources and _COMPILED.search(source):
            sources.add(source)
            modules = (name.decode().replace(".", "/") for name in _IMPORT.findall(source))
            waiting += [_source(_PACKAGE / f"{module}.py") for module in modules]
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()[:8]


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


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
