"""The byte filter's tile, for each processor: six queries against a panel of rows, scored in registers.

Each lane of a vector belongs to one row, and takes a lane's width of that row's bytes at each step. Only that step
differs between processors. Scores wrap around, which is safe: a score that is truly within its limit is too small to
wrap, so wrapping only lets a few far rows through to the exact check. That is what allows 16-bit lanes, and so twice
the work per instruction, on processors without a byte dot product.
"""

from functools import cache
from typing import NamedTuple

from numba.core.registry import cpu_target

from nearkin.search.exact import CHEBYSHEV, EUCLIDEAN, MANHATTAN

QUERIES, FEW_QUERIES = 6, 2  # The seats in a tile, and in a smaller one.


class Tile(NamedTuple):
    norm: int
    lane_bits: int
    vector_bits: int
    vectors: int  # Per query. With the rows and a query, the scores must fit the registers.
    instruction: str = ""  # Without one, it is plain vector arithmetic, which LLVM lowers anywhere.
    offset: int = 128  # Added to a query's codes, to make them unsigned.
    bound: int = 127  # The largest code.
    code_bytes: int = 1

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
    # For very many columns of noise, where distances differ by less than a byte's rounding.
    ("avx512bw", Tile(EUCLIDEAN, 32, 512, 4, "llvm.x86.avx512.pmaddw.d.512", 0, 2**14, code_bytes=2)),
    ("avx2", Tile(EUCLIDEAN, 32, 256, 2, "llvm.x86.avx2.pmadd.wd", 0, 2**14, code_bytes=2)),
    ("", Tile(EUCLIDEAN, 32, 128, 2, "", 0, 2**14, code_bytes=2)),
    ("avx512bw", Tile(MANHATTAN, 64, 512, 4, "llvm.x86.avx512.psad.bw.512")),
    ("avx2", Tile(MANHATTAN, 64, 256, 2, "llvm.x86.avx2.psad.bw")),
    ("", Tile(MANHATTAN, 16, 128, 2)),
    ("avx512bw", Tile(CHEBYSHEV, 8, 512, 1)),
    ("avx2", Tile(CHEBYSHEV, 8, 256, 1)),
    ("", Tile(CHEBYSHEV, 8, 128, 2)),
)


def features_of(processor: str, listed: str) -> set[str]:
    """The features switched on in an LLVM list such as "+avx2,-avx512f". Switching one off takes its heirs along."""
    switches = listed.split(",")
    features = {switch[1:] for switch in switches if switch.startswith("+") and f"-{switch[1:]}" not in switches}
    for parent, heirs in (("avx", "avx"), ("avx2", "avx"), ("avx512f", "avx512")):
        features = {name for name in features if f"-{parent}" not in switches or not name.startswith(heirs)}
    return features | ({"dotprod"} if processor.startswith("apple-m") and not listed else set())


@cache
def tile_for(norm: int, code_bytes: int) -> Tile:
    """The best tile among the features that Numba compiles for, which NUMBA_CPU_FEATURES can narrow."""
    _, processor, listed = cpu_target.target_context.codegen().magic_tuple()
    features = features_of(processor, listed)
    usable = (tile for needs, tile in TILES if not needs or needs in features)
    return next(tile for tile in usable if (tile.norm, tile.code_bytes) == (norm, code_bytes))


def sweep_cost(width: int, code_bytes: int) -> float:
    """Roughly, the cycles to filter one row for one query."""
    return width * code_bytes / (100 if tile_for(EUCLIDEAN, 1).vector_bits == 512 else 52)
