"""Arithmetic on eight numbers at once, inside kernels.

numba vectorises only long loops well, and a Markov model's are short. A Block is an LLVM vector,
which becomes one SIMD register or a few, and gives the same bits on every processor. Blocks have
`+ - * /` and the functions below. Nothing here checks an index.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from densio.arrays import Floats

BLOCK = 8

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
"""Such a function is given types, and returns a signature and what writes its instructions."""

_VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)


class _BlockType(types.Type):  # type: ignore[misc]
    pass


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_BLOCK = _BlockType("Block")


def table(rows: int, columns: int) -> Floats:
    """Zeros, placed so that no block straddles two cache lines."""
    room = np.zeros(rows * columns + BLOCK)
    start = -room.ctypes.data // room.itemsize % BLOCK
    return room[start : start + rows * columns].reshape(rows, columns)


def padded(size: int) -> int:
    return math.ceil(size / BLOCK) * BLOCK


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, view, index)
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + BLOCK]"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _BLOCK(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, block: Any) -> Any:
    """array[row, column : column + BLOCK] = block"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, array, *args[:3]), align=8)

    return types.void(array, types.intp, types.intp, _BLOCK), emit


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    places = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), order)
    return builder.shuffle_vector(vector, vector, places)


@intrinsic
def full(_: Any, number: Any) -> Any:
    """A block with this number in every place."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], ir.IntType(32)(0))
        return _shuffled(builder, first, [0] * BLOCK)

    return _BLOCK(types.float64), emit


@intrinsic
def if_above(_: Any, left: Any, right: Any, chosen: Any) -> Any:
    """`chosen` where left > right, and 0 elsewhere."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), args[2], _VECTOR(None))

    return _BLOCK(_BLOCK, _BLOCK, _BLOCK), emit


@intrinsic
def total(_: Any, block: Any) -> Any:
    """The sum, by halves."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = args[0]
        for apart in 4, 2, 1:
            sums = builder.fadd(sums, _shuffled(builder, sums, [i ^ apart for i in range(BLOCK)]))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float64(_BLOCK), emit


def _instruction(name: str, context: Any, builder: Any, _: Any, args: Any) -> Any:
    return getattr(builder, name)(*args)


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _BLOCK(_BLOCK, _BLOCK), functools.partial(_instruction, name)

    @overload(operation)
    def on_blocks(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if left == right == _BLOCK else None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
