import polars as pl
import pytest

import nearkin
from nearkin.wording import percent

HOSTILE = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "<!--<script>",
    "{{ 7 * 7 }} &amp; $\\frac$",
    "</svg></style><b id=leak>",
    'style="fill: #1b2230"',
]
# What sticks out of the window or of its card, and which labels of a figure lie on each other.
FAULTS = """() => {
  const box = (node) => node.getBoundingClientRect(), faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page");
  for (const card of document.querySelectorAll(".card")) {
    for (const node of card.querySelectorAll("table, li, p, text"))
      if (box(node).width && (box(node).left < box(card).left || box(node).right > box(card).right))
        faults.push(node.textContent);
    const labels = [...card.querySelectorAll("text")];
    for (const [at, one] of labels.entries()) for (const other of labels.slice(0, at)) {
      const a = box(one), b = box(other);
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
          Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3)
        faults.push(one.textContent + " on " + other.textContent);
    }
  }
  return faults;
}"""


def cells(page, table):
    return [line.locator("th, td").all_text_contents() for line in page.locator(f"{table} tbody tr").all()]


def number(text):
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-"))


def slide_to(page, k):
    page.focus("#k")
    page.keyboard.press("Home")
    for _ in range(k - 1):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#k-value") == str(k)


def test_a_row_and_a_k_give_the_librarys_vote(opened, examples, tmp_path):
    known, new, options = examples / "shapes.csv", examples / "new_shapes.csv", {"scale": "none", "weights": "distance"}
    page = opened(nearkin.report(known, "shape", new, tmp_path / "shapes.html", **options))
    scores = nearkin.evaluate(known, "shape", **options)
    assert page.inner_text("#score") == f"{scores.scores['accuracy']:.1%}"
    assert page.inner_text("#baseline") == f"{scores.baseline['accuracy']:.1%}"

    page.select_option("#row", index=1)
    regions = set()
    for k in (1, 4, 9):
        slide_to(page, k)
        explanation = nearkin.fit(known, "shape", k=k, **options).explain(new)[1]
        assert page.inner_text("#answer") == explanation.prediction
        assert percent(explanation.confidence) in page.inner_text("#detail")
        assert page.locator("#lines line").count() == len(explanation.neighbors)
        voting = [line for line in cells(page, "#neighbours") if line[-1]]
        for (row, target, distance, vote), neighbour in zip(voting, explanation.neighbors, strict=True):
            assert (int(row), target, vote) == (neighbour.row + 1, neighbour.target, percent(neighbour.weight))
            assert number(distance) == pytest.approx(neighbour.distance, abs=1e-3)
        regions.add(page.get_attribute("#regions", "href"))
    assert len(regions) == 3

    page.locator("#neighbours tbody tr").nth(2).click()
    shares = {column: share for column, *_, share in cells(page, "#comparison")}
    assert shares == {column: percent(share) for column, share in explanation.neighbors[2].shares.items()}


def test_a_regression_works_from_the_keyboard(opened, house_model, house_page):
    page = opened(house_page)
    for key in ("Tab", "Tab", "Tab", "Enter"):  # The list, the previous row, the next row.
        page.keyboard.press(key)
    (explanation,) = house_model.explain(rows=[121])
    assert page.inner_text("#title") == "Row 122"
    assert number(page.inner_text("#answer")) == pytest.approx(explanation.prediction, abs=0.5)
    assert "{:,.0f} to {:,.0f}".format(*explanation.interval) in page.inner_text("#detail")

    near = page.locator("#voters .halo").bounding_box()
    for key in ("Tab", "Tab", "Space"):  # k, the zoom.
        page.keyboard.press(key)
    assert page.locator("#voters .halo").bounding_box() != near
    for key in ("Tab", "Tab", "Enter"):  # The first neighbour, the second.
        page.keyboard.press(key)
    second = explanation.neighbors[1]
    assert page.inner_text("#theirs") == f"Row {second.row + 1}"
    assert page.evaluate("document.activeElement.textContent") == str(second.row + 1)
    _, target, adjustment, *_ = cells(page, "#neighbours")[1]
    assert (number(target), number(adjustment)) == pytest.approx((second.target, second.adjustment), abs=0.5)


@pytest.mark.parametrize("width", [340, 860, 1280])
def test_nothing_overlaps_or_is_cut_off(opened, house_page, width):
    assert opened(house_page, width).evaluate(FAULTS) == []


@pytest.mark.parametrize("columns", [2, 4])
def test_hostile_text_stays_text(opened, tmp_path, columns):
    names = HOSTILE[: columns + 1]
    table = pl.DataFrame({name: (HOSTILE[at:] + HOSTILE[:at]) * 3 for at, name in enumerate(names)})
    table.write_csv(source := tmp_path / "a&b{{c}}.csv")
    page = opened(nearkin.report(source, names[0], path=tmp_path / "hostile.html", scale="standard"), 375)
    assert page.locator("img, #leak").count() == 0
    assert page.locator("script").count() == 2
    assert page.inner_text("h1") == f"Predicting {HOSTILE[0]}"
    assert set(HOSTILE) <= set(page.locator(".map .legend li").all_text_contents())
    assert page.inner_text("#answer") in HOSTILE
    assert {line[0] for line in cells(page, "#comparison")} == set(names[1:])
    assert "<!--<script>" in page.locator("figure.card text").all_text_contents()
    assert "contains rows of the data" in page.inner_text("header")
    assert page.evaluate(FAULTS) == []


def test_without_a_target_it_shows_the_librarys_pairs_and_outliers(opened, houses, tmp_path):
    table = pl.concat([houses[:100], houses[7], houses[3].with_columns(area=pl.lit(900.0))])
    model = nearkin.fit(table)
    page = opened(nearkin.report(model, path=tmp_path / "plain.html"), 375)
    pairs = [f"{first + 1} and {second + 1}" for first, second in nearkin.pairs(model)["first", "second"].rows()]
    assert [line[0] for line in cells(page, "#pairs")] == pairs
    assert pairs[0] == "8 and 101"
    odd = nearkin.outliers(model).row(101, named=True)
    assert cells(page, "#oddest")[0] == ["102", f"{odd['score']:.2f}", "yes", odd["reason"]]

    page.click("#pairs a")
    slide_to(page, 3)
    assert page.locator("#lines line").count() == 3
    nearest = model.neighbors(k=10).filter(query=7)["row"] + 1
    assert [int(line[0]) for line in cells(page, "#neighbours")] == nearest.to_list()
    assert page.evaluate(FAULTS) == []


def test_one_of_many_classes_can_be_seen_alone(opened, tmp_path):
    table = {"x": [row / 3 for row in range(30)], "label": [*"abcdef"] * 4 + ["b"] * 6}
    page = opened(nearkin.report(table, "label", path=tmp_path / "many.html", scale="none"))
    for shown in (10, 30):
        page.get_by_role("button", name="b", exact=True).press("Enter")
        assert page.locator("#known use:not(.aside)").count() == shown
