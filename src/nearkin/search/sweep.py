"""A tile's sweep over a cell, written as LLVM code, since its scores must stay in registers."""

from functools import cache, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from nearkin.search.codes import Scoring
from nearkin.search.exact import CHEBYSHEV, EUCLIDEAN
from nearkin.search.simd import I8, I32, I64, address, call, operation, repeat, shuffle
from nearkin.search.tile import Tile

_BYTES = I8.as_pointer()
_ARGUMENTS = {
    "codes": _BYTES,  # (panel, step, row of the panel, byte of the lane)
    "biases": _BYTES,  # (panel, segment, row of the panel), as lanes.
    "count": I64,  # Of rows.
    "row_bytes": I64,
    "segment_bytes": I64,
    "shift": I64,
    "queries": _BYTES,  # (place, byte)
    "terms": _BYTES,  # (place, segment), as int64.
    "places": _BYTES,  # An int64 for each seat, as is its limit.
    "limits": _BYTES,
    "words": _BYTES,  # Scratch space: four times a row's bytes for each seat.
    "scores": _BYTES,  # (seat, row), as 32 bits.
    "masks": _BYTES,  # (seat, row), as one bit.
    "size": I64,  # The rows that those two have room for.
}
_SIGNATURE = ir.FunctionType(I64, list(_ARGUMENTS.values()))


def _step(builder: Any, tile: Tile, scores: Any, query: Any, rows: Any) -> Any:
    """Take one lane's width of bytes into each score. In a product, the rows' bytes are signed."""
    lanes = scores.type
    if "dpbusd" in tile.instruction or "sdot" in tile.instruction:
        return call(builder, tile.instruction, lanes, scores, query, rows)
    if tile.instruction:
        return builder.add(scores, call(builder, tile.instruction, lanes, query, rows))

    def byte(vector: Any, shift: int, signed: bool) -> Any:
        top = builder.shl(builder.bitcast(vector, lanes), lanes(shift))
        return (builder.ashr if signed else builder.lshr)(top, lanes(tile.lane_bits - 8 * tile.code_bytes))

    if tile.norm != EUCLIDEAN:
        above = builder.icmp_unsigned(">", query, rows)
        gaps = builder.sub(builder.select(above, query, rows), builder.select(above, rows, query))
        if tile.norm == CHEBYSHEV:
            return builder.select(builder.icmp_unsigned(">", gaps, scores), gaps, scores)
    for shift in range(0, tile.lane_bits, 8 * tile.code_bytes):
        if tile.norm == EUCLIDEAN:
            term = builder.mul(byte(query, shift, not tile.offset), byte(rows, shift, True))
        else:
            term = byte(gaps, shift, False)
        scores = builder.add(scores, term)
    return scores


class _Writer:
    """Writes a function that scores every panel of a cell, and gives a bit for each 64 rows in which some passed.

    A score starts as the row's bias plus the query's term. In a panel where some score is at most its query's limit,
    all scores are stored, and a bit is set in the masks for each that passed.
    """

    def __init__(self, function: Any, tile: Tile, seats: int, scoring: Scoring) -> None:
        self.tile, self.seats, self.scoring = tile, seats, scoring
        self.given = dict(zip(_ARGUMENTS, function.args, strict=True))
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.lanes = ir.VectorType(ir.IntType(tile.lane_bits), tile.vector_bits // tile.lane_bits)
        self.vector_bytes, self.lane_bytes = tile.vector_bits // 8, tile.lane_bits // 8
        self.copies = max(1, 4 // self.lane_bytes)  # Only four bytes or more can be broadcast by a load alone.
        self.held = [[cgutils.alloca_once(builder, self.lanes) for _ in range(tile.vectors)] for _ in range(seats)]

    def write(self) -> None:
        builder, found = self.builder, cgutils.alloca_once_value(self.builder, I64(0))
        self.places = [self.load(I64, "places", (seat, 8)) for seat in range(self.seats)]
        if self.copies > 1:
            self.make_words()
        self.limits = [self.each("limits", (seat, 8)) for seat in range(self.seats)]
        self.terms = [self.each("terms", (place, 8)) for place in self.places]
        panels = builder.udiv(builder.add(self.given["count"], I64(self.tile.panel - 1)), I64(self.tile.panel))
        with cgutils.for_range(builder, panels) as panel:
            self.done = builder.append_basic_block()
            self.score(panel.index)
            word = builder.udiv(self.sum((panel.index, self.tile.panel)), I64(64))
            builder.store(builder.or_(builder.load(found), builder.shl(I64(1), word)), found)
            self.record(panel.index)
            builder.branch(self.done)
            builder.position_at_end(self.done)
        builder.ret(builder.load(found))

    def make_words(self) -> None:
        """Repeat each lane's width of the queries' bytes to fill a word, and lay the words out by step, then query."""
        builder, row_bytes, lane = self.builder, self.given["row_bytes"], range(self.lane_bytes)
        starts = [8 * seat + start for start in range(0, 8, self.lane_bytes) for seat in range(self.seats)]
        pattern = [start + byte for start in starts for _ in range(self.copies) for byte in lane]
        with cgutils.for_range(builder, builder.udiv(row_bytes, I64(8))) as eight:
            some = ir.VectorType(I64, self.seats)(None)
            for seat, place in enumerate(self.places):
                own = self.load(I64, "queries", (builder.mul(place, row_bytes), 1), (eight.index, 8))
                some = builder.insert_element(some, own, I32(seat))
            some = builder.bitcast(some, ir.VectorType(I8, 8 * self.seats))
            self.store(shuffle(builder, some, pattern), "words", (eight.index, len(pattern)))

    def score(self, panel: Any) -> None:
        """Score a panel, and leave for the next as soon as no score can pass."""
        builder, row_bytes, length = self.builder, self.given["row_bytes"], self.given["segment_bytes"]
        slots = [slot for slots in self.held for slot in slots]
        totals = [cgutils.alloca_once(builder, self.lanes) for _ in slots] if self.scoring == "shifted" else slots
        for total in totals:
            builder.store(self.lanes(None), total)
        segments = builder.udiv(builder.add(row_bytes, builder.sub(length, I64(1))), length)
        segments = I64(1) if self.scoring == "whole" else segments
        shift = repeat(builder, builder.trunc(self.given["shift"], self.lanes.element), self.lanes.count)
        with cgutils.for_range(builder, segments) as segment:
            start = builder.mul(segment.index, length)
            self.score_segment(panel, segments, segment.index, start, self.lower(builder.add(start, length), row_bytes))
            if self.scoring != "shifted":
                self.leave_unless_passed()
                return
            for slot, total in zip(slots, totals, strict=True):
                builder.store(builder.add(builder.load(total), builder.lshr(builder.load(slot), shift)), total)
        for slot, total in zip(slots, totals, strict=True):
            builder.store(builder.load(total), slot)
        self.leave_unless_passed()

    def leave_unless_passed(self) -> None:
        builder = self.builder
        lowest = (reduce(self.lower, map(builder.load, slots)) for slots in self.held)
        passed = reduce(builder.or_, map(self.at_most, lowest, self.limits))
        bits = builder.bitcast(passed, ir.IntType(self.lanes.count))
        with builder.if_then(builder.icmp_unsigned("==", bits, bits.type(0)), likely=True):
            builder.branch(self.done)

    def score_segment(self, panel: Any, segments: Any, segment: Any, start: Any, stop: Any) -> None:
        builder, tile, size, row_bytes = self.builder, self.tile, self.vector_bytes, self.given["row_bytes"]
        biases = (builder.add(builder.mul(panel, segments), segment), size * tile.vectors)
        for seat, slots in enumerate(self.held):
            own = builder.add(builder.mul(self.places[seat], segments), segment)
            term = self.terms[seat] if self.scoring == "whole" else self.each("terms", (own, 8))
            for vector, slot in enumerate(slots):
                first = builder.add(self.load(self.lanes, "biases", biases, (vector, size)), term)
                if self.scoring == "staged":
                    first = builder.add(first, builder.load(slot))
                builder.store(first if tile.norm == EUCLIDEAN else self.lanes(None), slot)
        codes = ir.VectorType(ir.IntType(8 * tile.code_bytes), size // tile.code_bytes)
        panel_start = builder.mul(panel, row_bytes), tile.panel
        steps = (builder.udiv(place, I64(self.lane_bytes)) for place in (start, stop))
        with cgutils.for_range_slice(builder, *steps, I64(1)) as (step, _):
            offsets = panel_start, (step, size * tile.vectors)
            rows = [self.load(codes, "codes", *offsets, (vector, size)) for vector in range(tile.vectors)]
            for seat, slots in enumerate(self.held):
                query = builder.bitcast(self.spread(seat, step), codes)
                for slot, row in zip(slots, rows, strict=True):
                    builder.store(_step(builder, tile, builder.load(slot), query, row), slot)

    def spread(self, seat: int, step: Any) -> Any:
        """A query's bytes for one step, in every lane."""
        size, start = self.lane_bytes * self.copies, self.builder.mul(self.places[seat], self.given["row_bytes"])
        if self.copies > 1:
            word = self.load(ir.IntType(8 * size), "words", (step, self.seats * size), (seat, size))
        else:
            word = self.load(ir.IntType(8 * size), "queries", (start, 1), (step, size))
        return repeat(self.builder, word, self.vector_bytes // size)

    def at_most(self, scores: Any, others: Any) -> Any:
        # AVX2 compares 64-bit lanes only as signed; they never wrap, so that is the same.
        compare = self.builder.icmp_signed if self.tile.lane_bits == 64 else self.builder.icmp_unsigned
        return compare("<=", scores, others)

    def lower(self, scores: Any, others: Any) -> Any:
        return self.builder.select(self.at_most(scores, others), scores, others)

    def record(self, panel: Any) -> None:
        builder, count, rows, size = self.builder, self.lanes.count, self.tile.panel, self.given["size"]
        resize, bits = builder.trunc if self.tile.lane_bits > 32 else builder.zext, ir.IntType(rows)
        for seat, slots in enumerate(self.held):
            mask = bits(0)
            for vector, scores in enumerate(map(builder.load, slots)):
                some = builder.bitcast(self.at_most(scores, self.limits[seat]), ir.IntType(count))
                mask = builder.or_(mask, builder.shl(builder.zext(some, bits), bits(vector * count)))
                place = (size, 4 * seat), (panel, 4 * rows), (vector, 4 * count)
                self.store(resize(scores, ir.VectorType(I32, count)), "scores", *place)
            self.store(mask, "masks", (builder.udiv(size, I64(8)), seat), (panel, rows // 8))

    def each(self, name: str, *offsets: tuple[Any, int]) -> Any:
        """A query's term or limit, in every lane."""
        return repeat(self.builder, self.load(self.lanes.element, name, *offsets), self.lanes.count)

    def sum(self, *products: tuple[Any, int]) -> Any:
        total = I64(0)
        for index, stride in products:
            total = self.builder.add(
                total, self.builder.mul(I64(index) if isinstance(index, int) else index, I64(stride))
            )
        return total

    def load(self, kind: Any, name: str, *offsets: tuple[Any, int]) -> Any:
        return self.builder.load(address(self.builder, self.given[name], self.sum(*offsets), kind), align=1)

    def store(self, value: Any, name: str, *offsets: tuple[Any, int]) -> None:
        self.builder.store(value, address(self.builder, self.given[name], self.sum(*offsets), value.type), align=1)


def sweep_module(tile: Tile, seats: int, scoring: Scoring, name: str) -> Any:
    module = ir.Module(name)
    _Writer(ir.Function(module, _SIGNATURE, name), tile, seats, scoring).write()
    return module


_libraries: list[Any] = []


@cache
def sweep_address(tile: Tile, seats: int, scoring: Scoring) -> int:
    """Where a tile's compiled sweep lies. It takes a few hundredths of a second, so it is not cached on disk."""
    with global_compiler_lock:
        name = f"nearkin_sweep_{len(_libraries)}"
        _libraries.append(cpu_target.target_context.codegen().create_library(name))
        _libraries[-1].add_ir_module(sweep_module(tile, seats, scoring, name))
        return int(_libraries[-1].get_pointer_to_function(name))


@operation
def sweep(*arguments: Any) -> Any:
    """Call the sweep at an address, from a kernel, with the arguments listed above."""

    def build(builder: Any, where: Any, *values: Any) -> Any:
        cast = (builder.bitcast(value, kind) for value, kind in zip(values, _SIGNATURE.args, strict=True))
        return builder.call(builder.inttoptr(where, _SIGNATURE.as_pointer()), list(cast))

    return types.int64, build
