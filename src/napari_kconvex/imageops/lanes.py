"""Short float32 vectors for kernels, where the compiler would not find them by itself. They work on any processor."""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class Lanes(types.Type):
    """`count` numbers in registers, a power of two. The four operators work lane by lane, also with one float32."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (types.float32, 1, "C")


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = context.cast(builder, arguments[1], signature.args[1], types.intp)
    for lane in (0, lanes.count - 1) if numba.config.BOUNDSCHECK else ():  # type: ignore[attr-defined]
        cgutils.do_boundscheck(context, builder, builder.add(start, start.type(lane)), array.nitems, 0)
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(lanes).as_pointer())


@_intrinsic
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Inside a kernel, return a constant `count` of the values of a flat float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, signature.return_type), align=4)

    if _is_flat(array) and isinstance(count, types.IntegerLiteral):
        return Lanes(count.literal_value)(array, start, count), generate
    return None


@_intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Inside a kernel, write `lanes` into a flat float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, lanes), align=4)
        return context.get_dummy_value()

    return (types.none(array, start, lanes), generate) if _is_flat(array) and isinstance(lanes, Lanes) else None


@_intrinsic
def slid(typing: Any, lanes: Any, distance: Any) -> Any:
    """Inside a kernel, return `lanes` moved up by a constant `distance`, or down if negative. Zeros move in."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sources = [n if 0 <= n < lanes.count else lanes.count for n in np.arange(lanes.count) - distance.literal_value]
        order = ir.VectorType(ir.IntType(32), lanes.count)([int(n) for n in sources])
        return builder.shuffle_vector(arguments[0], arguments[0].type(None), order)

    if isinstance(lanes, Lanes) and isinstance(distance, types.IntegerLiteral):
        return lanes(lanes, distance), generate
    return None


@_intrinsic
def summed(typing: Any, lanes: Any) -> Any:
    """Inside a kernel, return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (total,), half = arguments, lanes.count
        while half := half // 2:
            order = ir.VectorType(ir.IntType(32), half)
            low, high = (builder.shuffle_vector(total, total, order(list(range(n, n + half)))) for n in (0, half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, ir.IntType(32)(0))

    return (types.float32(lanes), generate) if isinstance(lanes, Lanes) else None


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Lanes) and b in (a, types.float32) else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.float32)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        if b.type != a.type:
            first = builder.insert_element(a, b, ir.IntType(32)(0))
            b = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), a.type.count)(None))
        return getattr(builder, instruction)(a, b, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
