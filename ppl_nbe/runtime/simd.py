"""Short vectors that stay in registers, for use inside kernels.

LLVM vectorises a loop over an array, but will not keep a running sum of array rows in registers,
which is most of a mixture's work. `load` gives a value of one or more cache lines of floats that
supports `+`, `-`, `*` and `/`, with others or with a scalar. LLVM maps it onto whatever vector
unit the processor has.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from ppl_nbe.runtime.jit import CHECKS_BOUNDS, kernel

LINE_BYTES = 64

_EMPTY = {char: np.empty(0, char) for char in "fd"}

# An intrinsic is defined with a typing context as its first argument, and called without it.
intrinsic: Any = extending.intrinsic


def aligned_zeros(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """Zeros with at least this many columns, and every row starting on a cache line.

    A row has an odd number of lines, so that a column's cells spread over all the cache's sets.
    """
    return aligned_like(rows, columns, _EMPTY[np.dtype(dtype).char])


@kernel
def aligned_like(rows: int, columns: int, like: np.ndarray) -> np.ndarray:
    """`aligned_zeros` for kernels, with the dtype of `like`."""
    lanes = LINE_BYTES // like.itemsize
    padded = (-(-columns // lanes) | 1) * lanes
    memory = np.zeros(rows * padded + lanes, like.dtype)
    start = -np.int64(memory.ctypes.data) % LINE_BYTES // like.itemsize
    return memory[start : start + rows * padded].reshape(rows, padded)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy of a 2-D array, aligned and padded like `aligned_zeros`."""
    copy = aligned_zeros(len(array), array.shape[1], array.dtype)
    copy[:, : array.shape[1]] = array
    return copy


class Vector(types.Type):
    """The numba type of `lanes` floats."""

    def __init__(self, dtype: types.Float, lanes: int):
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector):
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, row: Any, column: Any, lines: Any) -> Any:
    """A constant number of cache lines from `array[row, column:]`."""
    if not isinstance(lines, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lines.literal_value * LINE_BYTES * 8 // array.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, types.intp, types.intp, lines), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector to `array[row, column:]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.intp, types.intp, vector), generate


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """An operation on a vector and either another vector or a scalar."""

    def operation(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = args[1] if right == left else _splat(builder, args[1], args[0].type)
            return instruction(builder, args[0], other)

        return left(left, right if right == left else left.dtype), generate

    return intrinsic(operation)


def _define(operators: list[Any], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))

    def implementation(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Vector) else None

    for symbol in operators:
        overload(symbol)(implementation)


# An instruction with flags of its own is spared the kernel's, which would let LLVM reorder `exp`.
_FUSE = ("contract",)
_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul, operator.imul], "fmul")
_define([operator.truediv], "fdiv")

maximum = _lanewise(lambda builder, a, b: _larger(builder, a, b))
"""The larger of each pair of lanes."""


def _across(instruction: Callable[..., Any]) -> Any:
    """A reduction of a vector to a scalar, by repeated halving."""

    def reduction(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = (_shuffle(builder, value, range(i, i + half)) for i in (0, half))
                value = instruction(builder, low, high)
            return builder.extract_element(value, cgutils.int32_t(0))

        return vector.dtype(vector), generate

    return intrinsic(reduction)


total = _across(lambda builder, a, b: builder.fadd(a, b))
"""The sum of the lanes."""

largest = _across(lambda builder, a, b: _larger(builder, a, b))
"""The largest lane."""


@intrinsic
def any_above(typing: Any, vector: Any, threshold: Any) -> Any:
    """Whether a lane is above the threshold."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], _splat(builder, args[1], args[0].type))
        bits = builder.bitcast(above, ir.IntType(vector.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector, vector.dtype), generate


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """e to the power of lanes that are at most 40; zero for NaN, and where that would be tiny.

    With x = n log 2 + r and |r| ≤ (log 2) / 2, e^x is a Taylor series in r, times 2^n.
    """
    bits = vector.dtype.bitwidth
    degree, mantissa, lowest = (6, 23, -40.0) if bits == 32 else (12, 52, -700.0)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        integers = ir.VectorType(ir.IntType(bits), vector.lanes)

        multiply_add = partial(_multiply_add, builder)

        # Adding this rounds to a whole number, and leaves it in the mantissa's lowest bits.
        rounder = x.type(1.5 * 2**mantissa)
        rounded = multiply_add(x, x.type(1 / math.log(2)), rounder)
        r = multiply_add(builder.fsub(rounded, rounder, flags=_FUSE), x.type(-math.log(2)), x)
        series = x.type(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, r, x.type(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(rounded, integers), integers(mantissa))
        result = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
        return builder.select(builder.fcmp_ordered(">", x, x.type(lowest)), result, x.type(0.0))

    return vector(vector), generate


@intrinsic
def log(typing: Any, vector: Any) -> Any:
    """The logarithm of lanes that are positive and finite.

    With x = 2^n m, m within a factor of √2 of 1, and s = (m − 1) / (m + 1), log m is 2 atanh s.
    """
    width = vector.dtype.bitwidth
    degree, mantissa = (9, 23) if width == 32 else (19, 52)
    root_half = int(np.sqrt(0.5).astype(f"float{width}").view(f"int{width}"))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, integers = args[0].type, ir.VectorType(ir.IntType(width), vector.lanes)
        bits = builder.bitcast(args[0], integers)
        n = builder.ashr(builder.sub(bits, integers(root_half)), integers(mantissa))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, integers(mantissa))), floats)
        s = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)), flags=_FUSE)
        square, series = builder.fmul(s, s), floats(2 / degree)
        for power in range(degree - 2, 0, -2):
            series = _multiply_add(builder, series, square, floats(2 / power))
        whole = builder.fmul(builder.sitofp(n, floats), floats(math.log(2)))
        return _multiply_add(builder, series, s, whole)

    return vector(vector), generate


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, args[0])
    if CHECKS_BOUNDS:
        last = builder.add(args[2], args[2].type(vector.lanes - 1))
        for corner in (args[1:3], [args[1], last]):
            cgutils.get_item_pointer(context, builder, array_type, array, corner, boundscheck=True)
    cell = cgutils.get_item_pointer(context, builder, array_type, array, args[1:3])
    return builder.bitcast(cell, context.get_value_type(vector).as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _splat(builder: Any, scalar: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, cgutils.int32_t(0))
    return _shuffle(builder, first, [0] * vector.count)


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, vector, mask)
