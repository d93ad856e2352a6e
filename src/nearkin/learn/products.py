"""The product of two small float32 matrices, for use inside kernels.

Between NumPy's products a thread needs the GIL, so lessons that run side by side mostly wait for each other. Numba's
own product would load SciPy's BLAS, which takes longer than a small table takes to learn.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.jit import kernel
from nearkin.search.simd import I64, address, at, call, operation, repeat
from nearkin.space import Array

_HIGH, _WIDE = 6, 16  # A tile of the result, which fills twelve of AVX2's sixteen registers.
_VECTOR = ir.VectorType(ir.FloatType(), _WIDE)


@operation
def _tile(left: Any, down: Any, across: Any, last: Any, panel: Any, depth: Any, into: Any, width: Any) -> Any:
    """Rows of `left`, whose steps are `down` and `across`, times `panel`. Those past `last` repeat it."""

    def build(builder: Any, *values: Any) -> None:
        left, down, across, last, panel, depth, into, width = values
        rows = [builder.select(builder.icmp_signed("<", I64(row), last), I64(row), last) for row in range(_HIGH)]
        totals = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as step:
            line = builder.load(address(builder, panel, builder.mul(step.index, I64(_WIDE)), _VECTOR), align=4)
            column = builder.gep(left, [builder.mul(step.index, across)])
            for row, total in zip(rows, totals, strict=True):
                factor = repeat(builder, builder.load(builder.gep(column, [builder.mul(row, down)])), _WIDE)
                builder.store(call(builder, "llvm.fmuladd.v16f32", _VECTOR, factor, line, builder.load(total)), total)
        for row, total in zip(rows, totals, strict=True):
            builder.store(builder.load(total), address(builder, into, builder.mul(row, width), _VECTOR), align=4)

    return types.none, build


@kernel(inline=True)
def product(left: Array, right: Array) -> Array:
    """`left @ right`, in any layouts."""
    (height, depth), width = left.shape, right.shape[1]
    steps = left.strides[0] // 4, left.strides[1] // 4, right.strides[0] // 4, right.strides[1] // 4
    result = np.empty(height * width + _WIDE, np.float32)
    _multiply(at(left, 0), at(right, 0), at(result, 0), height, depth, width, *steps)
    return result[: height * width].reshape(height, width)


@kernel(no_cpython_wrapper=True)
def _multiply(
    left: Any, right: Any, into: Any, height: int, depth: int, width: int, down: int, across: int, deep: int, wide: int
) -> None:
    """A tile is stored whole, and may run on into the next row. So the last panel goes first, to be written over."""
    panel = np.zeros((depth, _WIDE), np.float32)
    for start in range((width - 1) // _WIDE * _WIDE, -1, -_WIDE):
        count = min(_WIDE, width - start)
        for step in range(depth):
            source, target = at(right, step * deep + start * wide), at(panel, step * _WIDE)
            if wide == 1 and count == _WIDE:
                _copy(source, target)
            else:
                for place in range(count):
                    target[place] = source[place * wide]
        for row in range(0, height, _HIGH):
            _tile(
                at(left, row * down), down, across, height - 1 - row, panel, depth, at(into, row * width + start), width
            )


@operation
def _copy(source: Any, target: Any) -> Any:
    def build(builder: Any, *pointers: Any) -> None:
        source, target = (builder.bitcast(pointer, _VECTOR.as_pointer()) for pointer in pointers)
        builder.store(builder.load(source, align=4), target, align=4)

    return types.none, build
