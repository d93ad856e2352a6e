"""Subtotals among the data go, and rows that only resemble them stay."""

import numpy as np
import pytest

HEADER = "region,item,units,price\n"
GROUPS = {
    "North": [("pens", 10, 1.5), ("ink", 4, 7.25), ("pads", 7, 3.25)],
    "South": [("pens", 12, 1.75)],
    "West": [("ink", 3, 8.0), ("pads", 9, 3.5)],
}
ROWS = [(region, *row) for region, rows in GROUPS.items() for row in rows]


def sheet(subtotal, above=False):
    text = HEADER
    for region, rows in GROUPS.items():
        _, units, prices = zip(*rows, strict=True)
        lines = [",".join(map(str, (region, *row))) for row in rows]
        figures = {
            "units": sum(units),
            "price": sum(prices),
            "mean": round(np.mean(prices), 2),
            "usual": np.mean(units),
        }
        lines.insert(0 if above else len(lines), subtotal.format(region=region, **figures))
        text += "\n".join(lines) + "\n"
    return text


@pytest.mark.parametrize("end", ["", "Grand Total,,45,25.25\n", "Total,,45,25.25\n\nSource: the tills\n"])
@pytest.mark.parametrize(
    "subtotal",
    [
        "Subtotal,,{units},{price}",
        "{region} Total,,{units},{price}",
        "Total for {region}:,,{units},\n",
        "{region},Total,{units},{mean}",
        "Zwischensumme,,{units},{price}",
        "{region} Average,,{usual},{mean}",
        ",,{units},{price}",
    ],
)
def test_subtotals_are_not_data(loaded, subtotal, end, caplog):
    assert loaded(sheet(subtotal) + end).frame.rows() == ROWS
    assert "as subtotals, first row 5" in caplog.text


def test_subtotals_may_come_first_and_may_be_kept(loaded):
    text = sheet("{region} Total,,{units},{price}", above=True)
    assert loaded(text).frame.rows() == ROWS
    assert len(loaded(text, footer=0)) == len(ROWS) + len(GROUPS)


def test_groups_within_groups(loaded):
    year = "Q1,1\nQ1,{0}\nQ1 total,{1}\nQ2,5\nQ2,7\nQ2 total,12\nYear total,{2}\n"
    assert loaded("when,n\n" + year.format(2, 3, 15) + year.format(8, 9, 21)).frame["n"].sum() == 36


def test_long_groups(loaded):
    assert len(loaded("g,n\n" + "a,2\n" * 3000 + "a total,6000\n" + "b,3\n" * 3000 + "b total,9000\n")) == 6000


def test_a_subtotal_that_does_not_add_up_is_kept_and_pointed_out(loaded, caplog):
    assert len(loaded(sheet("Subtotal,,{units},").replace(",21,", ",22,"))) == len(ROWS) + 1
    assert "Kept 1 row(s)" in caplog.text
    assert len(loaded(sheet("Subtotal,,99,"))) == len(ROWS) + len(GROUPS)
    assert "Kept 3 row(s)" in caplog.text


@pytest.mark.parametrize("levels", [["Total", "Partial", "Minor"], ["Average", "Good", "Below average"], ["", *"abc"]])
@pytest.mark.parametrize("rows", [30, 300])
def test_levels_that_sound_like_subtotals_stay(loaded, levels, rows):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        text = "kind,n\n" + "".join(f"{rng.choice(levels)},{rng.integers(1, 4)}\n" for _ in range(rows)) + "x,1\n"
        assert len(loaded(text)) == rows + 1


@pytest.mark.parametrize("label", ["Total", "Average", ""])
@pytest.mark.parametrize(
    "numbers",
    [
        lambda rng: (rng.normal(40.7, 0.02), rng.normal(-74, 0.03), rng.choice([2, 4, 6, 8, 12])),
        lambda rng: (rng.integers(2020, 2024), "a", "b"),
        lambda rng: (2, 7, rng.integers(99)),
        lambda rng: rng.choice(3, 3, p=[0.9, 0.06, 0.04]),
    ],
    ids=["places", "years", "constants", "mostly zeros"],
)
def test_numbers_that_barely_vary_prove_no_subtotal(loaded, label, numbers):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = [(rng.choice([label, *"pqrs"]), *numbers(rng)) for _ in range(300)]
        text = "kind,a,b,c\n" + "".join(",".join(map(str, row)) + "\n" for row in [*rows, ("x", *numbers(rng))])
        assert len(loaded(text)) == 301


def test_one_sum_alone_may_be_chance(loaded):
    text = "brand,pumps,city\nShell,4,Paris\nBP,4,Lyon\n{},8,Nice\nEsso,4,Metz\nShell,6,Pau\n"
    assert len(loaded(text.format("Total"))) == 5
    assert len(loaded(text.format("Subtotal"))) == 4
