"""Reports and notebook displays, as a real browser shows them."""

import shutil
import tomllib

import pandas as pd
import pytest
from models import decay, decay_data, presets
from playwright.sync_api import sync_playwright

import bnode_stan as bnode
from bnode_stan.cli import main

HOSTILE = "<img src=x onerror=document.title=1>$^$</table>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, path):
    """The page, on a narrow screen, once it is seen to be whole and to have fetched nothing."""
    page, requests, messages = browser.new_page(viewport={"width": 400, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not messages
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 200 && image.alt)")
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    return page


def test_a_forecasts_folder_has_a_report(browser, rising, tmp_path):
    rising.save(tmp_path / "saved.nc")
    assert main(["forecast", str(tmp_path / "saved.nc"), "--horizon", "3", "--out", str(tmp_path)]) == 0
    page = opened(browser, tmp_path / "report.html")
    assert page.get_by_role("status").inner_text().startswith("The checks found nothing amiss")
    assert "rising" in page.locator(".answer").inner_text()
    assert page.locator("li", has_text="expect").count() == 3
    assert pd.read_csv(tmp_path / "overview.csv")["origin"].tolist() == ["2024-02-24"]
    assert "doubles in about" in page.inner_text("body")
    assert page.get_by_role("img").count() == 1
    page.get_by_text("Diagnostics").click()
    assert page.get_by_role("img").count() == 3
    medians = page.locator("table").first.locator("tbody td:nth-child(2)").all_inner_texts()
    assert [float(text.replace(",", "")) for text in medians] == rising.forecast(3).quantiles([0.5])[
        "value"
    ].tolist()


def test_the_overview_of_several_series_sorts_without_a_script(browser, tmp_path):
    counts = {"a": [90, 70, 50, 35, 25], "b": [3, 6, 11, 20, 36], HOSTILE: [500, 510, 490, 505, 495]}
    frame = pd.DataFrame(counts, pd.RangeIndex(5, name="time")).melt(
        None, None, "series", "cases", ignore_index=False
    )
    fit = bnode.fit(bnode.forecaster(), frame.reset_index())
    bnode.report(fit, tmp_path / "report.html", fit.forecast(2))
    page = opened(browser, tmp_path / "report.html")
    first = page.locator(".sortable table:visible tbody td").first
    assert first.inner_text() == "b"
    page.get_by_label("next").click()
    assert first.inner_text() == HOSTILE


def test_many_series_keep_the_threshold_and_the_last_forecast_and_fit_on_paper(browser, tmp_path):
    counts = {f"place {n}": [50 * n, 60 * n, 72 * n, 85 * n, 100 * n, 120 * n] for n in range(1, 5)}
    table = pd.DataFrame(counts | {"jump": [20, 21, 19, 20, 21, 900]}, pd.RangeIndex(6, name="time"))
    frame = table.melt(None, None, "series", "cases", ignore_index=False).reset_index()
    fit = bnode.fit(bnode.forecaster(), frame)
    forecast, earlier = fit.forecast(2), bnode.fit(bnode.forecaster(), frame.query("time < 5")).forecast(2)
    said = bnode.briefing(fit, forecast, threshold=1e6, previous=earlier.quantiles())
    assert "None is more likely than not to pass 1,000,000." in str(said)
    assert "range in 4 series, above it in 1 and below it in 0." in str(said)
    bnode.report(fit, tmp_path / "report.html", forecast, said)
    page = opened(browser, tmp_path / "report.html")
    assert page.locator(".sortable tr:visible", has_text="jump").inner_text().endswith("above")
    assert [image.bounding_box()["width"] > 300 for image in page.locator(".panels img").all()] == [True] * 5
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 800})
    assert page.evaluate("[...document.querySelectorAll('table')].every(x => x.offsetWidth <= 680 - 32)")


def test_an_unconverged_fit_is_the_first_thing_said_and_names_stay_text(browser, tmp_path):
    model = decay(
        parameters={"k": "lognormal(0, 1)", HOSTILE: "normal(0, 1)"}, observe={HOSTILE + "!": "normal(y, 1)"}
    )
    fit = bnode.fit(model, decay_data().rename(columns={"y": HOSTILE + "!"}).assign(series=HOSTILE), draws=10)
    bnode.report(fit, tmp_path / "report.html", fit.forecast(2))
    page = opened(browser, tmp_path / "report.html")
    assert page.get_by_role("status").inner_text().startswith("Do not rely on these results")
    assert page.title() == "Forecast"
    for shown in (fit, model):
        page.set_content(shown._repr_html_())
        assert HOSTILE in page.inner_text("body")
        assert page.locator("img").count() == 0


def test_a_backtests_folder_has_a_report(browser, tmp_path):
    model = decay(observe={"y": "normal(y, 0.05)"})
    (tmp_path / "model.toml").write_text(model.to_toml(), encoding="utf-8")
    model.fix({"k": 0.3}).simulate(range(10)).to_csv(tmp_path / "data.csv", index=False)
    options = [
        "--model",
        str(tmp_path / "model.toml"),
        "--origins",
        "2",
        "--cores",
        "1",
        "--out",
        str(tmp_path),
    ]
    assert main(["backtest", str(tmp_path / "data.csv"), *options]) == 0
    verdict = opened(browser, tmp_path / "report.html").get_by_role("status").inner_text()
    assert verdict.startswith("The forecasts beat the baseline.")


def test_a_model_prints_as_a_file_that_reads_back():
    for model, _ in presets().values():
        assert bnode.Model(**tomllib.loads(model.to_toml())).system == model.system
