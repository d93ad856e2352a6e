"""Vectors of eight float64 lanes, and bare pointers, for use inside kernels.

LLVM lowers a `Lanes` to whatever the processor has. Every operation is plain IEEE arithmetic, lane by lane, so the
results are the same everywhere. Where lanes are expected, a number stands for eight copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from nearkin.jit import kernel

LANES = 8
NO_COUNT = 2.0**52  # From here, float64 counts in ones, and its low bits are the count.
Pointer: TypeAlias = Any
Lanes: TypeAlias = Any

# Most search kernels allocate nothing, so they can do without reference counts. Only an `entry` is called from Python.
entry = kernel(_nrt=False)
inner = kernel(_nrt=False, no_cpython_wrapper=True)
inline = kernel(_nrt=False, no_cpython_wrapper=True, inline=True)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def shared(function: _Function) -> _Function:
    """For a function that Python runs as it is, and that a kernel can call too."""
    register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    return function


# What `read` can read. A dtype's `kind` is a run-time value, so one compiled copy serves them all.
KINDS = {np.dtype(name): kind for kind, name in enumerate(("f8", "f4", "u1", "i1", "f2", "i2", "u2", "i4", "i8"))}

FLOAT64, FLOAT32, UINT8, INT8, INT32 = (KINDS[np.dtype(name)] for name in ("f8", "f4", "u1", "i1", "i4"))

I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
_VECTOR = ir.VectorType(F64, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def operation(typer: Callable[..., Any]) -> Any:
    """Numba's `intrinsic`, for a function that gives a result type and a `build(builder, *values)`.

    Arrays reach `build` as pointers to their data, and whole numbers as int64.
    """

    def define(context: Any, *arguments: Any) -> Any:
        packed = arguments[0]
        result, build = typer(*packed)

        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = zip(cgutils.unpack_tuple(builder, values[0]), packed, strict=True)
            built = build(builder, *(_plain(target, builder, value, kind) for value, kind in unpacked))
            return target.get_dummy_value() if result is types.none else built

        return result(types.StarArgTuple.from_types(packed)), generate

    defined = intrinsic(lambda context, *arguments: define(context, arguments))
    defined.__wrapped__ = typer
    return defined


def _plain(target: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return target.make_array(kind)(target, builder, value).data
    return target.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def shuffle(builder: Any, vector: Any, places: Any) -> Any:
    places = list(places)
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(places))


def repeat(builder: Any, value: Any, count: int) -> Any:
    return shuffle(builder, builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0)), [0] * count)


def address(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    value = builder.sitofp(value, F64) if value.type == I64 else value
    return value if value.type == _VECTOR else repeat(builder, value, LANES)


def _define(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _lanes if left is _lanes else None)

    def lower(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], _spread(builder, values[1]))

    lower_builtin(function, _LanesType, types.Any)(lower)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _choose(builder: Any, test: str, left: Any, right: Any) -> Any:
    right = _spread(builder, right) if left.type == _VECTOR else right
    return builder.select(builder.fcmp_ordered(test, left, right), left, right)


def _lanewise(name: str) -> Any:
    def build(builder: Any, value: Any) -> Any:
        return call(builder, f"llvm.{name}.{'v8f64' if value.type == _VECTOR else 'f64'}", value.type, value)

    return operation(lambda value: (value, build))


def _fold(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            halves = (shuffle(builder, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, I32(0))

    return operation(lambda vector: (types.float64, build))


# These five also take plain numbers. Given a NaN on the left, `larger` and `smaller` answer with the right.
larger = operation(lambda left, right: (left, lambda builder, *pair: _choose(builder, ">", *pair)))
smaller = operation(lambda left, right: (left, lambda builder, *pair: _choose(builder, "<", *pair)))
magnitude, root, rounded = _lanewise("fabs"), _lanewise("sqrt"), _lanewise("rint")
sum_of = _fold(lambda builder, left, right: builder.fadd(left, right))
largest_of = _fold(lambda builder, left, right: _choose(builder, ">", left, right))
smallest_of = _fold(lambda builder, left, right: _choose(builder, "<", left, right))
splat = operation(lambda value: (_lanes, _spread))
lowest_bit = operation(lambda mask: (types.int64, lambda builder, mask: builder.cttz(mask, ir.IntType(1)(1))))
bit_count = operation(lambda mask: (types.int64, lambda builder, mask: builder.ctpop(mask)))


@operation
def if_above(value: Any, bound: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if value > bound else otherwise`, for lanes or plain numbers."""

    def build(builder: Any, value: Any, *others: Any) -> Any:
        bound, *choices = (_spread(builder, other) if value.type == _VECTOR else other for other in others)
        return builder.select(builder.fcmp_ordered(">", value, bound), *choices)

    return value, build


@operation
def at(array: Any, offset: Any) -> Any:
    """A pointer to an element of a contiguous array, counted flat. Like those below, it takes a pointer too."""
    return types.CPointer(array.dtype), lambda builder, data, offset: builder.gep(data, [offset])


@operation
def as_words(pointer: Any) -> Any:
    """The same place, seen as int16."""
    return types.CPointer(types.int16), lambda builder, data: builder.bitcast(data, ir.IntType(16).as_pointer())


def _on_stack(builder: Any, element: Any, count: int) -> Any:
    """It begins on a cache line, so that no vector straddles two."""
    room = cgutils.alloca_once(builder, element, count)
    room.align = 64
    return room


def _scratch(dtype: Any, element: Any) -> Any:
    """Room for 128 elements on the stack of the calling kernel."""
    return operation(lambda: (types.CPointer(dtype), lambda builder: _on_stack(builder, element, 128)))


scratch_floats, scratch_ints = _scratch(types.float64, F64), _scratch(types.int64, I64)


def stack_array(dtype: Any, room: int) -> Any:
    """An operation that takes a shape, of at most `room` elements, and gives an array on the caller's stack."""

    def typer(*shape: Any) -> Any:
        kind, target = types.Array(dtype, len(shape), "C"), cpu_target.target_context

        def build(builder: Any, *shape: Any) -> Any:
            array, element = target.make_array(kind)(target, builder), target.get_data_type(dtype)
            size = I64(target.get_abi_sizeof(element))
            strides = [*(builder.mul(length, size) for length in shape[1:]), size]
            data = _on_stack(builder, element, room)
            target.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
            return array._getvalue()

        return kind, build

    return operation(typer)


@operation
def load(array: Any, offset: Any) -> Any:
    return _lanes, lambda builder, data, offset: builder.load(address(builder, data, offset, _VECTOR), align=8)


@operation
def store(array: Any, offset: Any, lanes: Any) -> Any:
    """Store lanes as float32, as small integers, or as they are, by the array's dtype."""

    def build(builder: Any, data: Any, offset: Any, lanes: Any) -> None:
        if array.dtype == types.float32:
            lanes = builder.fptrunc(lanes, ir.VectorType(ir.FloatType(), LANES))
        elif array.dtype in (types.uint8, types.int16):
            lanes = builder.trunc(
                builder.fptosi(lanes, ir.VectorType(I32, LANES)), ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
            )
        builder.store(lanes, address(builder, data, offset, lanes.type), align=1)

    return types.none, build


@operation
def copy_bytes(target: Any, source: Any, count: Any) -> Any:
    return types.none, lambda builder, target, source, count: cgutils.raw_memcpy(builder, target, source, count, 1)


def _transpose(builder: Any, source: Any, stride: Any, target: Any, step: Any, some: Any) -> None:
    """Load `some` lanes from each of eight rows, and store each lane's eight values together."""
    parts = [builder.load(address(builder, source, builder.mul(stride, I64(row)), some), align=1) for row in range(8)]
    while half := len(parts) // 2:
        count = parts[0].type.count
        zipped = ir.VectorType(I32, 2 * count)([place // 2 + place % 2 * count for place in range(2 * count)])
        parts = [builder.shuffle_vector(*pair, zipped) for pair in zip(parts[:half], parts[half:], strict=True)]
    for lane in range(some.count):
        eight = shuffle(builder, parts[0], range(8 * lane, 8 * lane + 8))
        builder.store(eight, address(builder, target, builder.mul(step, I64(lane)), eight.type), align=1)


@operation
def interleave(rows: Any, row_bytes: Any, lane_bytes: Any, panel: Any, target: Any) -> Any:
    """Copy eight rows, each a multiple of eight bytes, into a panel that is laid out as (lane, row of the panel)."""

    def build(builder: Any, rows: Any, row_bytes: Any, lane_bytes: Any, panel: Any, target: Any) -> None:
        long, step = builder.and_(row_bytes, I64(-32)), builder.mul(panel, lane_bytes)
        for size in (1, 2, 4, 8):
            with builder.if_then(builder.icmp_signed("==", lane_bytes, I64(size))):
                for first, last, run in ((I64(0), long, 32), (long, row_bytes, 8)):
                    with cgutils.for_range_slice(builder, first, last, I64(run)) as (start, _):
                        source, to = builder.gep(rows, [start]), builder.gep(target, [builder.mul(start, panel)])
                        _transpose(
                            builder, source, row_bytes, to, step, ir.VectorType(ir.IntType(8 * size), run // size)
                        )

    return types.none, build


@operation
def at_most(lanes: Any, limit: Any) -> Any:
    """One bit for each lane that is at most `limit`."""

    def build(builder: Any, lanes: Any, limit: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", lanes, _spread(builder, limit)), I8), I64)

    return types.int64, build


@operation
def word_at_most(values: Any, limit: Any) -> Any:
    """One bit for each of 64 values, float64 or int32, that is at most `limit`. For int32, that must be a whole number
    or infinity."""

    def build(builder: Any, data: Any, limit: Any) -> Any:
        floats = values.dtype == types.float64
        some = builder.load(address(builder, data, I64(0), ir.VectorType(F64 if floats else I32, 64)), align=4)
        limit = limit if floats else call(builder, "llvm.fptosi.sat.i32.f64", I32, limit)
        compare = builder.fcmp_ordered if floats else builder.icmp_signed
        return builder.bitcast(compare("<=", some, repeat(builder, limit, 64)), I64)

    return types.int64, build


@operation
def tally(counts: Any, value: Any, lanes: Any) -> Any:
    """Add one to each count whose lane is above `value`. It adds to the bits, so start counts at `NO_COUNT`."""

    def build(builder: Any, counts: Any, value: Any, lanes: Any) -> Any:
        whole = ir.VectorType(I64, LANES)
        above = builder.sext(builder.fcmp_ordered("<", _spread(builder, value), lanes), whole)
        return builder.bitcast(builder.sub(builder.bitcast(counts, whole), above), _VECTOR)

    return _lanes, build


def squared_byte_gaps(size: int) -> Any:
    """An operation for the sum of squared gaps between runs of `size` bytes, with the bits of `flip` inverted, and as
    many int16. As many bytes at `later` are fetched meanwhile."""

    def build(builder: Any, values: Any, flip: Any, others: Any, runs: Any, later: Any) -> Any:
        small, words, sums = ir.VectorType(I8, size), ir.VectorType(ir.IntType(16), size), ir.VectorType(I32, size // 2)
        flips, totals = repeat(builder, builder.trunc(flip, I8), size), cgutils.alloca_once_value(builder, sums(None))
        with cgutils.for_range(builder, runs) as run:
            start = builder.mul(run.index, I64(size))
            _prefetch(builder, later, start)
            some = builder.xor(builder.load(address(builder, values, start, small), align=1), flips)
            gaps = builder.sub(builder.zext(some, words), builder.load(address(builder, others, start, words), align=1))
            gaps = builder.sext(gaps, ir.VectorType(I32, size))
            squares = builder.mul(gaps, gaps)  # Added in pairs, these make one instruction.
            pairs = builder.add(*(shuffle(builder, squares, range(first, size, 2)) for first in (0, 1)))
            builder.store(builder.add(builder.load(totals), pairs), totals)
        return builder.zext(call(builder, f"llvm.vector.reduce.add.v{size // 2}i32", I32, builder.load(totals)), I64)

    return operation(lambda values, flip, others, runs, later: (types.int64, build))


def _prefetch(builder: Any, data: Any, offset: Any) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address(builder, data, offset, I8), I32(0), I32(3), I32(1))


prefetch = operation(lambda array, offset: (types.none, _prefetch))


def _widen(builder: Any, data: Any, offset: Any, dtype: np.dtype[Any], count: int) -> Any:
    def many(element: Any) -> Any:
        return ir.VectorType(element, count)

    floats = {4: ir.FloatType(), 8: F64} if dtype.kind == "f" else {}
    element = floats.get(dtype.itemsize, ir.IntType(8 * dtype.itemsize))
    values = builder.load(address(builder, builder.bitcast(data, element.as_pointer()), offset, many(element)), align=1)
    if dtype.kind != "f":
        return (builder.uitofp if dtype.kind == "u" else builder.sitofp)(values, many(F64))
    if dtype.itemsize == 2:  # Not every processor converts float16: move its bits into place, and correct the exponent.
        bits = builder.and_(builder.shl(builder.sext(values, many(I32)), many(I32)(13)), many(I32)(0x8FFFE000))
        values = builder.fmul(builder.bitcast(bits, many(ir.FloatType())), many(ir.FloatType())(2.0**112))
    return values if dtype.itemsize == 8 else builder.fpext(values, many(F64))


def _reader(count: int) -> Any:
    def build(builder: Any, data: Any, kind: Any, offset: Any) -> Any:
        result = cgutils.alloca_once(builder, ir.VectorType(F64, count))
        cases, done = [builder.append_basic_block() for _ in KINDS], builder.append_basic_block()
        switch = builder.switch(kind, cases[0])
        for number, (dtype, case) in enumerate(zip(KINDS, cases, strict=True)):
            switch.add_case(I64(number), case)
            builder.position_at_end(case)
            builder.store(_widen(builder, data, offset, dtype, count), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result) if count > 1 else builder.extract_element(builder.load(result), I32(0))

    return operation(lambda data, kind, offset: (_lanes if count > 1 else types.float64, build))


# Elements of any kind, from raw bytes, as float64.
read, read_one = _reader(LANES), _reader(1)
