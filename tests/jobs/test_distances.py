"""Text, places and Gower's distance."""

import numpy as np
import polars as pl
import pytest

import nearkin


def distances(model, new, rows):
    return model.neighbors(new, k=rows).sort("query", "row")["distance"].to_numpy().reshape(-1, rows)


def test_a_typo_is_near_and_case_accents_and_punctuation_are_nothing():
    names = ["Zoë O'Connell", "Martin Achterberg", "Priya Raman", "Иван Петров", "(555) 123-4567", None]
    asked = ["ZOE  OCONNELL", "Martin Achtreberg", "Priya Ramn", "Иван Петрова", "555 123 4567"]
    found = distances(nearkin.fit({"name": names}), {"name": asked}, 6)
    assert found[0, 0] == found[4, 4] == 0
    assert (np.diag(found) < 0.8).all()
    assert (found[~np.eye(5, 6, dtype=bool)] > 1.2).all()


def test_text_has_bounded_width_and_a_row_its_own_place():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"remark": [" ".join(map(str, rng.integers(10**6, size=40))) + " x" for _ in range(600)]})
    model = nearkin.fit(table)
    placed = model.transform(table)
    assert placed.width == 256
    assert model.transform(table[[599]]).equals(placed[[599]])


def test_what_counts_without_a_target(examples):
    table = nearkin.read(examples / "customers.csv").with_columns(ref=pl.format("K{}", pl.int_range(500, 512)))
    table = table.with_columns(fax=pl.int_range(12) * 7919 + 5_550_000)
    kinds = {column.name: column.kind for column in nearkin.fit(table).decided.space.sources}
    assert kinds == dict.fromkeys(["name", "email", "phone", "fax"], "text") | {"town": "category", "joined": "date"}


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_text_can_be_made_to_count_with_a_target(scale):
    remarks = [f"{word} on day {day} of the month" for day in range(25) for word in ("leaking roof", "fresh paint")]
    table = {"remark": remarks, "repair": ["yes please", "not needed"] * 25}
    model = nearkin.fit(table, "repair", kinds={"remark": "text"}, scale=scale)
    answers = model.predict({"remark": ["the rooof is leaking", "painted fresh"]})
    assert answers["prediction"].to_list() == ["yes please", "not needed"]


def test_degrees_give_kilometres():
    found = nearkin.fit({"latitude": [51, 56.283], "longitude": [0, 0]}).neighbors({"latitude": 50, "longitude": 0}, 1)
    assert found["row", "distance"].row(0) == (0, pytest.approx(111.195, abs=1e-3))
    globe = np.random.default_rng(0).uniform([-90, -180], [90, 180], (40, 2))
    table, kinds = pl.DataFrame(globe, ["a", "b"]), {"a": "latitude", "b": "longitude"}
    wanted = nearkin.Index(globe, "haversine").pairs(radius=3000)
    found = nearkin.pairs(table, max_distance=3000, kinds=kinds)
    assert found["first", "second"].rows() == list(zip(wanted.first, wanted.second, strict=True))
    assert np.allclose(found["distance"], wanted.distances, rtol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "standard", "range"])
def test_the_date_line_is_no_border_and_a_place_has_one_share(scale):
    rng = np.random.default_rng(0)
    east = np.r_[rng.uniform(160, 172, 60), rng.uniform(-180, -178, 30), rng.uniform(-170, -160, 30)]
    table = {"lat": rng.uniform(-20, -19, 120), "lon": east, "depth": rng.random(120), "warmth": east % 360}
    kinds = {} if scale == "auto" else {"lat": "latitude", "lon": "longitude"}
    model = nearkin.fit(table, "warmth", scale=scale, kinds=kinds)
    (explanation,) = model.explain({"lat": -19.5, "lon": 179.9, "depth": 0.5})
    assert explanation.prediction == pytest.approx(180.5, abs=2)
    shares = explanation.neighbors[0].shares
    assert list(shares) == ["lat, lon", "depth"]
    assert sum(shares.values()) == pytest.approx(1)
    assert " km" in str(explanation)


def test_bad_places_and_metrics():
    table, kinds = {"a": [10.0, 95.0], "b": [1.0, 2.0]}, {"a": "latitude", "b": "longitude"}
    for options, message in [
        ({"kinds": kinds}, "'a' holds 95"),
        ({"kinds": {"b": "latitude"}}, "needs both"),
        ({"metric": "haversine"}, "needs a latitude"),
        ({"metric": "manhatan"}, "Did you mean 'manhattan'"),
    ]:
        with pytest.raises(nearkin.NearkinError, match=message):
            nearkin.fit(table, **options)


def test_gower_keeps_its_scale_and_takes_whole_numbers():
    model = nearkin.fit({"x": [1, 3, 5]}, metric="gower")
    assert distances(model, {"x": [2]}, 3)[0, 0] == distances(model, {"x": [2, 101]}, 3)[0, 0] == 0.25
    assert nearkin.pairs({"x": [1, 2, 5]}, top=1, metric="gower").row(0)[:3] == (0, 1, 0.25)


def gower(first, second, ranges, weights):
    terms = [
        (weights.get(name, 1), abs(ours - theirs) / ranges[name] if name in ranges else ours != theirs)
        for name in first
        if (ours := first[name]) is not None and (theirs := second[name]) is not None
    ]
    return sum(weight * term for weight, term in terms) / sum(weight for weight, _ in terms) if terms else 1


@pytest.mark.parametrize("gaps", [True, False])
def test_gower_is_the_textbooks(houses, gaps):
    table = houses(90)["area", "town", "garden", "age", "sold"].with_columns(country=pl.lit("Chile"))
    table = pl.concat([table, table.clear(1)]) if gaps else table.drop_nulls()
    known, new, weights = table[20:], table[:20].with_columns(pl.col("town").replace("Elm", "Oak")), {"age": 2}
    ranges = {name: known[name].max() - known[name].min() for name in ("area", "age")}
    wanted, among = (
        np.array([[gower(row, other, ranges, weights) for other in known.to_dicts()] for row in rows.to_dicts()])
        for rows in (new, known)
    )
    model = nearkin.fit(known, metric="gower", column_weights=weights)
    assert np.allclose(distances(model, new, len(known)), wanted)
    assert np.allclose(model.neighbors(new, 3)["distance"], np.sort(wanted)[:, :3].ravel())
    assert np.allclose(nearkin.pairs(model, top=50)["distance"], np.sort(among[np.triu_indices(len(known), 1)])[:50])
    voting = nearkin.fit(known, np.arange(len(known)) / 7, metric="gower", column_weights=weights, k=3)
    for explanation, own in zip(voting.explain(new), wanted, strict=True):
        assert np.allclose(explanation.votes["distance"], own[explanation.votes["row"]])


@pytest.mark.parametrize(
    "options", [{}, {"metric": "gower"}, {"columns": ["lat", "lon"]}, {"kinds": {"code": "category"}}]
)
def test_each_distance_is_saved_and_takes_more_rows(tmp_path, options):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"lat": rng.uniform(-90, 90, 600), "lon": rng.uniform(-180, 180, 600)})
    table = table.with_columns(code=pl.Series([f"plot {n} {'ab'[n % 2] * (n % 7)}" for n in range(600)]))
    table = table.with_columns(street=pl.col("code").reverse() + " long winding lane")
    model, more = nearkin.fit(table, **options), {"lat": [None, 3.0], "lon": [1, 2], "code": ["new", None]}
    model.add(more := more | {"street": [None, "x"]})
    model.save(tmp_path / "saved")
    found = nearkin.load(tmp_path / "saved").neighbors(more, 2)
    assert found.equals(model.neighbors(more, 2))
    assert found.filter(query=1, rank=1)["row", "distance"].row(0) == (601, 0)


def test_a_column_named_by_a_unit_is_no_identifier():
    table = {"#": [1, 2, 3, 4], "%": [10, 25, 40, 33], "€": [100, 250, 120, 300], "x": [1, 2.5, 3, 1]}
    assert sorted(nearkin.fit(table).columns) == ["%", "x", "€"]
