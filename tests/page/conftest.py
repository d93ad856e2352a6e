import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin

pytest.importorskip("matplotlib", reason="the report extra is not installed")
pytest.importorskip("jinja2", reason="the report extra is not installed")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def houses():
    """Made up. The last four rows have no price."""
    random = np.random.default_rng(0)
    area, age, town = random.uniform(40, 200, 124), random.integers(0, 90, 124), random.choice(list("ABC"), 124)
    price = 2000 * area - 500 * age + 40_000 * (town == "A") + random.normal(0, 9000, 124)
    return pl.DataFrame({"area": area.round(), "age": age, "town": town, "price": [*price[:-4].round(), *[None] * 4]})


@pytest.fixture(scope="session")
def house_model(houses):
    return nearkin.fit(houses, "price")


@pytest.fixture(scope="session")
def house_page(house_model, tmp_path_factory):
    return nearkin.report(house_model, path=tmp_path_factory.mktemp("page") / "houses.html")


@pytest.fixture
def written(tmp_path):
    """Write a report, and give back its words and the numbers for its script."""

    def write(*arguments, **options):
        html = nearkin.report(*arguments, path=tmp_path / "report.html", **options).read_text(encoding="utf-8")
        numbers = re.search(r'id="numbers">(.*?)</script>', html, re.DOTALL)[1]
        words = re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", html, flags=re.DOTALL)
        return " ".join(words.split()), json.loads(numbers)

    return write


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright, which drives the browser, is missing")
    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip(f"there is no browser on PATH: looked for {', '.join(BROWSERS)}")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Open a page. The test fails if the page logs anything, throws, opens a dialogue or asks for another file."""
    context, trouble = browser.new_context(offline=True), []

    def open_page(path, width=1280):
        page, address = context.new_page(), path.as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        for event in ("console", "pageerror"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("dialog", lambda dialogue: (trouble.append(dialogue.message), dialogue.dismiss()))
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or trouble.append(asked.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert not trouble
