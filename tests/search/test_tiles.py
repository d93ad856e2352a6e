"""Every processor's tile: compiled to its instruction, and run, by that instruction or by plain vectors."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from numba.core.registry import cpu_target

from nearkin.search import Neighbors, cells, codes, fresh, plan, scan, sweep, tile
from nearkin.search.exact import CHEBYSHEV, EUCLIDEAN, MANHATTAN

METRICS = {EUCLIDEAN: "euclidean", MANHATTAN: "manhattan", CHEBYSHEV: "chebyshev"}
HERE = tile.features_of(*cpu_target.target_context.codegen().magic_tuple()[1:])


def name_of(entry):
    feature, shape = entry
    return f"{feature or 'plain'}-{METRICS[shape.norm]}-{shape.code_bytes}"


def assembly(shape, triple, processor):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=processor, opt=3)
    scoring = "shifted" if shape.lane_bits == 16 else "whole"
    module = llvm.parse_assembly(str(sweep.sweep_module(shape, tile.QUERIES, scoring, "sweep")))
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


@pytest.mark.parametrize(
    ("feature", "norm", "code_bytes", "processor", "instruction"),
    [
        ("avx512vnni", EUCLIDEAN, 1, "znver5", r"vpdpbusd\s.*zmm"),
        ("avx512vnni", EUCLIDEAN, 1, "sapphirerapids", r"vpdpbusd\s.*zmm"),
        ("avx512bw", EUCLIDEAN, 1, "skylake-avx512", r"vpmaddubsw\s.*zmm"),
        ("avx512bw", EUCLIDEAN, 2, "znver5", r"(vpmaddwd|vpdpwssd)\s.*zmm"),
        ("avx512bw", MANHATTAN, 1, "znver5", r"vpsadbw\s.*zmm"),
        ("avx512bw", CHEBYSHEV, 1, "znver5", r"vpminub\s.*zmm"),
        ("avxvnni", EUCLIDEAN, 1, "alderlake", r"vpdpbusd\s.*ymm"),
        ("avx2", EUCLIDEAN, 1, "haswell", r"vpmaddubsw\s.*ymm"),
        ("avx2", EUCLIDEAN, 2, "haswell", r"vpmaddwd\s.*ymm"),
        ("avx2", MANHATTAN, 1, "haswell", r"vpsadbw\s.*ymm"),
        ("dotprod", EUCLIDEAN, 1, "neoverse-n1", r"sdot\s+v"),
        ("dotprod", EUCLIDEAN, 1, "apple-m1", r"sdot\s+v"),
        ("", EUCLIDEAN, 2, "neoverse-n1", r"(mla|smlal2?)\s+v"),
        ("", MANHATTAN, 1, "neoverse-n1", r"uabd\s+v"),
        ("", CHEBYSHEV, 1, "neoverse-n1", r"uabd\s+v"),
    ],
)
def test_each_tile_compiles_to_its_instruction_and_stays_in_registers(
    feature, norm, code_bytes, processor, instruction
):
    shape = next(
        shape for needs, shape in tile.TILES if (needs, shape.norm, shape.code_bytes) == (feature, norm, code_bytes)
    )
    triple = "aarch64-unknown-linux-gnu" if feature in ("dotprod", "") else "x86_64-unknown-linux-gnu"
    blocks = re.split(r"\n\.LBB\w+:", assembly(shape, triple, processor))
    loop = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    loop = re.split(r"\n\s+(?:j\w+|b\.\w+)\s", loop[loop.index(re.search(instruction, loop)[0]) :])[0]
    assert len(re.findall(instruction, loop)) >= tile.QUERIES * shape.vectors
    assert not re.search(r"[yz]mm.*\(%rsp\)|\(%rsp\).*[yz]mm|q\d+, \[sp", loop)


def use(entry, monkeypatch, **planned):
    feature, shape = entry
    if feature not in HERE:
        shape = shape._replace(instruction="")
    choose, decide, planned["code_bytes"] = tile.tile_for, plan.plan_for, shape.code_bytes
    monkeypatch.setattr(cells, "_MANY_ROWS", 0)
    monkeypatch.setattr(cells, "tile_for", lambda norm, size: shape if size == shape.code_bytes else choose(norm, size))
    monkeypatch.setattr(cells, "plan_for", lambda *given: decide(*given)._replace(**planned))
    return shape


@pytest.mark.parametrize("entry", tile.TILES, ids=name_of)
def test_each_tile_finds_the_nearest(entry, monkeypatch, oracle):
    shape = use(entry, monkeypatch)
    for data, width in (
        ("normal", 37),
        ("structured", 70),
        ("heavy tails", 9),
        ("far queries", 24),
        ("ties", 16),
        ("normal", 405),
    ):
        rows, queries = oracle.make(data, 1500 if width < 400 else 400, width)
        index, truth = (
            oracle.routed("cells", rows, METRICS[shape.norm]),
            oracle.distances(queries, rows, METRICS[shape.norm]),
        )
        oracle.assert_nearest(index.search(queries, 10), truth)
        oracle.assert_nearest(index.search(queries[0], 10), truth[:1])


@pytest.mark.parametrize("entry", tile.TILES, ids=name_of)
def test_each_tile_serves_fresh_cells(entry, monkeypatch, oracle):
    shape = use(entry, monkeypatch)
    monkeypatch.setattr(fresh, "tile_for", lambda *_: shape)
    for count, width in ((700, 21), (150, 405)):
        rows, queries = oracle.make("structured", count, width)
        found = Neighbors(np.empty((20, 6)), np.empty((20, 6), np.int64))
        assert fresh.by_fresh_cells(shape.norm, rows, queries, *found)
        oracle.assert_nearest(found, oracle.distances(queries, rows, METRICS[shape.norm]))


@pytest.mark.parametrize("entry", tile.TILES, ids=name_of)
@pytest.mark.parametrize(("alike", "cached"), [(False, 1), (True, 2**13)])
def test_many_tiles_sweep_a_cell_in_blocks(entry, alike, cached, monkeypatch, oracle):
    shape = use(entry, monkeypatch, size=2048, formless=alike)
    monkeypatch.setattr(codes, "_CACHED_BYTES", cached)
    values = oracle.make("wild row" if alike else "normal", 3000 + 131, 24)[0]
    rows, queries, metric = values[:3000], values[3000:], METRICS[shape.norm]
    index, truth = oracle.routed("cells", rows, metric, threads=1), oracle.distances(queries, rows, metric)
    coded = index._parts[0].built._coded
    assert coded.coding.block < coded.size
    assert scan.seats_for(coded) > tile.QUERIES
    oracle.assert_nearest(index.search(queries, 10), truth)
    radius = np.quantile(truth, 0.02)
    oracle.assert_within(index.within(queries, radius), truth, radius)


def test_no_pair_of_products_saturates():
    for _, shape in tile.TILES:
        if "ub.sw" in shape.instruction or "ubs.w" in shape.instruction:
            assert 2 * (shape.offset + shape.bound) * shape.bound < 2**15
        if shape.offset:
            assert 0 <= shape.offset - shape.bound <= shape.offset + shape.bound < 256


def test_switching_a_feature_off_takes_its_heirs():
    assert tile.features_of("znver5", "+avx2,+avx512f,+avx512vnni,+fma,-avx512f") == {"avx2", "fma"}
    assert tile.features_of("apple-m2", "") == {"dotprod"}


@pytest.mark.parametrize("change", [lambda queries: queries * -1000, lambda queries: queries[:, ::-1] * 3])
@pytest.mark.parametrize("piece", [64, 4096])
def test_a_blunt_filter_is_refined(change, piece, monkeypatch, oracle):
    monkeypatch.setattr(cells, "largest_cell", lambda _: piece)
    rows = oracle.make("structured", 4000, 64)[0] + oracle.make("normal", 4000, 64, 1)[0] / 10
    index, queries = oracle.routed("cells", rows), change(np.random.default_rng(0).normal(size=(150, 64)) * 9)
    code, made = cells.Cells._code, []
    monkeypatch.setattr(cells.Cells, "_code", lambda self, *given: made.append(given[1]) or code(self, *given))
    oracle.assert_nearest(index.search(queries, 5), oracle.distances(queries, rows, "euclidean"))
    assert {(plan.code_bytes, plan.size <= piece) for plan in made} == {(2, True)}
