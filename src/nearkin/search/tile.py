"""The byte filter's inner loop, as LLVM code: six queries against a cell's rows, scored in registers.

Each lane of a vector belongs to one row, and takes a lane's width of that row's bytes at each step. Only that step
differs between processors. Scores wrap around, which is safe: a score that is truly within its limit is too small to
wrap, so wrapping only lets a few far rows through to the exact check. That is what allows 16-bit lanes, and so twice
the work per instruction, on processors without a byte dot product.
"""

from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from nearkin.search.exact import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from nearkin.search.simd import I8, I32, I64, address, call, operation, repeat, shuffle

QUERIES = 6


class Tile(NamedTuple):
    norm: int
    lane_bits: int
    vector_bits: int
    vectors: int  # Per query. With the rows and a query, the scores must fit the registers.
    instruction: str = ""  # Without one, it is plain vector arithmetic, which LLVM lowers anywhere.
    offset: int = 128  # Added to a query's codes, to make them unsigned.
    bound: int = 127  # The largest code.

    @property
    def panel(self) -> int:
        """The rows that are scored together."""
        return self.vectors * self.vector_bits // self.lane_bits


# For each norm, the first whose feature the processor has. pmaddubsw saturates a pair of products at 32,767, which
# 2 x 180 x 90 stays below.
TILES = (
    ("avx512vnni", Tile(EUCLIDEAN, 32, 512, 4, "llvm.x86.avx512.vpdpbusd.512")),
    ("avx512bw", Tile(EUCLIDEAN, 16, 512, 2, "llvm.x86.avx512.pmaddubs.w.512", offset=90, bound=90)),
    ("avxvnni", Tile(EUCLIDEAN, 32, 256, 2, "llvm.x86.avx512.vpdpbusd.256")),
    ("avx2", Tile(EUCLIDEAN, 16, 256, 2, "llvm.x86.avx2.pmadd.ub.sw", offset=90, bound=90)),
    ("dotprod", Tile(EUCLIDEAN, 32, 128, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", offset=0)),
    ("", Tile(EUCLIDEAN, 16, 128, 2)),
    ("avx512bw", Tile(MANHATTAN, 64, 512, 4, "llvm.x86.avx512.psad.bw.512")),
    ("avx2", Tile(MANHATTAN, 64, 256, 2, "llvm.x86.avx2.psad.bw")),
    ("", Tile(MANHATTAN, 16, 128, 2)),
    ("avx512bw", Tile(CHEBYSHEV, 8, 512, 1)),
    ("avx2", Tile(CHEBYSHEV, 8, 256, 1)),
    ("", Tile(CHEBYSHEV, 8, 128, 2)),
)


@cache
def tile_for(norm: int) -> Tile:
    """The best tile among the features that Numba compiles for, which NUMBA_CPU_FEATURES can narrow."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return next(tile for needs, tile in TILES if tile.norm == norm and (not needs or f"+{needs}" in features))


def _step(builder: Any, tile: Tile, scores: Any, query: Any, rows: Any) -> Any:
    """Take one lane's width of bytes into each score. In a product, the rows' bytes are signed."""
    lanes = scores.type
    if "dpbusd" in tile.instruction or "sdot" in tile.instruction:
        return call(builder, tile.instruction, lanes, scores, query, rows)
    if tile.instruction:
        return builder.add(scores, call(builder, tile.instruction, lanes, query, rows))

    def byte(vector: Any, shift: int, signed: bool) -> Any:
        top = builder.shl(builder.bitcast(vector, lanes), lanes(shift))
        return (builder.ashr if signed else builder.lshr)(top, lanes(tile.lane_bits - 8))

    if tile.norm != EUCLIDEAN:
        above = builder.icmp_unsigned(">", query, rows)
        gaps = builder.sub(builder.select(above, query, rows), builder.select(above, rows, query))
        if tile.norm == CHEBYSHEV:
            return builder.select(builder.icmp_unsigned(">", gaps, scores), gaps, scores)
    for shift in range(0, tile.lane_bits, 8):
        if tile.norm == EUCLIDEAN:
            term = builder.mul(byte(query, shift, not tile.offset), byte(rows, shift, True))
        else:
            term = byte(gaps, shift, False)
        scores = builder.add(scores, term)
    return scores


# codes, biases, panels, columns, queries, words, terms, limits, scores, masks, stride of the last two
_SIGNATURE = ir.FunctionType(I64, [I64 if letter == "n" else I8.as_pointer() for letter in "ppnnppppppn"])


def sweep_module(tile: Tile, name: str, queries: int = QUERIES) -> Any:
    """A function that scores every panel of a cell, and says whether any row passed.

    A score starts as the row's bias plus the query's term. In a panel where some score is at most its query's limit,
    all scores are stored as uint32, and a bit is set in `masks` for each that passed. `words` is scratch space.
    """
    module = ir.Module(name)
    function = ir.Function(module, _SIGNATURE, name)
    builder = ir.IRBuilder(function.append_basic_block())
    codes, biases, panels, columns, query_codes, words, terms, limits, scores, masks, stride = function.args
    lane, count, size = ir.IntType(tile.lane_bits), tile.vector_bits // tile.lane_bits, tile.vector_bits // 8
    lanes, octets, group = ir.VectorType(lane, count), ir.VectorType(I8, size), tile.lane_bits // 8
    word_bytes = max(4, group)  # Four bytes or more can be broadcast by a load alone.
    copies = word_bytes // group

    def place(*factors: Any) -> Any:
        total = I64(0)
        for index, scale in zip(factors[::2], factors[1::2], strict=True):
            index, scale = (I64(value) if isinstance(value, int) else value for value in (index, scale))
            total = builder.add(total, builder.mul(index, scale))
        return total

    def fetch(kind: Any, pointer: Any, *factors: Any) -> Any:
        return builder.load(address(builder, pointer, place(*factors), kind), align=1)

    def put(value: Any, pointer: Any, *factors: Any) -> None:
        builder.store(value, address(builder, pointer, place(*factors), value.type), align=1)

    with cgutils.for_range(builder, builder.udiv(place(columns, queries), I64(8))) as eight:
        pattern = [start + byte for start in range(0, 8, group) for _ in range(copies) for byte in range(group)]
        put(
            shuffle(builder, fetch(ir.VectorType(I8, 8), query_codes, eight.index, 8), pattern),
            words,
            eight.index,
            8 * copies,
        )

    def each(pointer: Any, query: int) -> Any:
        return repeat(builder, fetch(lane, pointer, query, 8), count)

    held = [[cgutils.alloca_once(builder, lanes) for _ in range(tile.vectors)] for _ in range(queries)]
    found = cgutils.alloca_once_value(builder, I64(0))
    with cgutils.for_range(builder, panels) as panel:
        for query, slots in enumerate(held):
            for vector, slot in enumerate(slots):
                bias = fetch(lanes, biases, panel.index, size * tile.vectors, vector, size)
                builder.store(builder.add(bias, each(terms, query)) if tile.norm == EUCLIDEAN else lanes(None), slot)
        start = place(panel.index, place(columns, tile.panel))
        with cgutils.for_range(builder, builder.udiv(columns, I64(group))) as step:
            rows = [
                fetch(octets, codes, start, 1, step.index, size * tile.vectors, vector, size)
                for vector in range(tile.vectors)
            ]
            for query, slots in enumerate(held):
                word = fetch(ir.IntType(8 * word_bytes), words, columns, query * copies, step.index, word_bytes)
                spread = builder.bitcast(repeat(builder, word, size // word_bytes), octets)
                for slot, row in zip(slots, rows, strict=True):
                    builder.store(_step(builder, tile, builder.load(slot), spread, row), slot)

        compare = builder.icmp_signed if tile.lane_bits == 64 else builder.icmp_unsigned
        passed = ir.VectorType(ir.IntType(1), count)(None)
        for query, slots in enumerate(held):
            for slot in slots:
                passed = builder.or_(passed, compare("<=", builder.load(slot), each(limits, query)))
        with builder.if_then(
            builder.icmp_unsigned("!=", builder.bitcast(passed, ir.IntType(count)), ir.IntType(count)(0)), likely=False
        ):
            builder.store(I64(1), found)
            bits, wide = ir.IntType(tile.panel), ir.VectorType(I32, count)
            for query, slots in enumerate(held):
                mask = bits(0)
                for vector, slot in enumerate(slots):
                    score = builder.load(slot)
                    some = builder.bitcast(compare("<=", score, each(limits, query)), ir.IntType(count))
                    mask = builder.or_(mask, builder.shl(builder.zext(some, bits), bits(vector * count)))
                    score = (builder.trunc if tile.lane_bits > 32 else builder.zext)(score, wide)
                    put(score, scores, stride, 4 * query, panel.index, 4 * tile.panel, vector, 4 * count)
                put(mask, masks, builder.udiv(stride, I64(8)), query, panel.index, tile.panel // 8)
    builder.ret(builder.load(found))
    return module


_libraries: dict[tuple[Tile, int], tuple[Any, int]] = {}


def sweep_address(tile: Tile, queries: int) -> int:
    """Where a tile's compiled sweep lies. It takes a few hundredths of a second, so it is not cached on disk."""
    if (tile, queries) not in _libraries:
        with global_compiler_lock:
            name = f"nearkin_sweep_{len(_libraries)}"
            library = cpu_target.target_context.codegen().create_library(name)
            library.add_ir_module(sweep_module(tile, name, queries))
            _libraries.setdefault((tile, queries), (library, library.get_pointer_to_function(name)))
    return _libraries[tile, queries][1]


@operation
def sweep(*arguments: Any) -> Any:
    """Call the sweep at an address, from a kernel."""

    def build(builder: Any, where: Any, *values: Any) -> Any:
        cast = (builder.bitcast(value, kind) for value, kind in zip(values, _SIGNATURE.args, strict=True))
        return builder.call(builder.inttoptr(where, _SIGNATURE.as_pointer()), list(cast))

    return types.int64, build
