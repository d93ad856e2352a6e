"""The commands for the jobs without a target, and the filters."""

from pathlib import Path

import polars as pl

import nearkin


def test_pairs_count_from_one_and_keep_cells_as_typed(run, examples):
    found = run("pairs", examples / "customers.csv", "--max-distance", 1.5, "--groups", "--id", "id").table
    assert found.columns[:7] == ["first", "second", "distance", "group", "differences", "id_first", "id_second"]
    assert found.filter(first=1, second=5)["name_second"].item() == "MARIA LINDQUIST"
    assert len(run("pairs", examples / "fruit.csv", "--top", "all").table) == 15
    assert "*  email" in run("pairs", examples / "customers.csv", "--top", 1, "--text").stdout


def test_impute_writes_as_the_file_does_and_loses_nothing(run):
    lines = [f"{n};{n},50 €;{n + 13}.01.2024;0{n}0;{'Ja' if n > 5 else 'Nein'};{n}1,5" for n in range(1, 13)]
    whole = "\n".join(["n;price;day;code;sold;size", *lines, ""])
    Path("in.csv").write_text(whole.replace("3;3,50 €;16.01.2024;030;Nein;31,5", "3;;;030;;<5"), "utf-8")
    result = run("impute", "in.csv", "--k", 2, "--weights", "uniform", "-o", "out.csv")
    filled = pl.read_csv("out.csv", infer_schema=False)
    assert filled.row(2) == ("3", "3,5 €", "16.01.2024", "030", "Nein", "<5")
    assert filled.row(3) == tuple(lines[3].split(";"))
    assert "Did not fill 1 cell" in result.stderr
    log = run("impute", "in.csv", "--k", 2, "--weights", "uniform", "--log", "--fill", "price").table
    assert log["row", "column", "value"].rows() == [(3, "price", 3.5)]
    assert sorted(log["from_rows"][0].split()) == ["2", "4"]


def test_outliers_of_a_table_a_saved_model_and_new_rows(run, examples):
    found = run("outliers", examples / "homes.csv").table
    assert found.filter("outlier")["ref"].to_list() == ["H31"]
    run("fit", examples / "homes.csv", "--ignore", "price", "-o", "homes.nearkin")
    assert run("outliers", "homes.nearkin", examples / "new_homes.csv").table["ref"].to_list() == ["N1", "N2"]
    assert len(run("pairs", "homes.nearkin", examples / "new_homes.csv", "--top", 3).table) == 3
    assert run("impute", "homes.nearkin").table["area"].null_count() == 0


def test_filters_and_the_sheet_of_comparables(run, examples):
    files = examples / "homes.csv", examples / "new_homes.csv"
    flags = "--target", "price", "--id", "ref", "--same", "town", "--where", "built>1970", "--k", 3
    assert run("predict", *files, *flags).table["prediction"].is_null().to_list() == [False, True]
    assert run("explain", *files, *flags).table["query_ref", "row"].row(-1) == ("N2", None)
    assert run("neighbors", *files, *flags).table["town"].to_list() == ["Birchley"] * 3
    for command in ("predict", "explain"):
        run(command, *files, *flags, "-o", "out.xlsx")
        sheet = nearkin.read("out.xlsx", sheet="comparables")
        assert sheet["query_ref", "town"].rows() == [("N1", "Birchley")] * 3
        assert sheet["built"].min() > 1970
    run("impute", files[0], "-o", "out.xlsx")
    assert nearkin.read("out.xlsx", sheet="filled")["column"].to_list() == ["area", "heating", "rooms"]
