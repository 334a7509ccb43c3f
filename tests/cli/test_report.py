"""The HTML report, rendered in Chromium."""

import csv
import json
import os
import shutil

import pytest

from streamart.drift import Circle

X_NAME = '<img src=x onerror="document.title=1">'
Y_NAME = "price $a_b$ 温度"
CLASSES = {True: "</svg><script>document.title=1</script>", False: "_out & <b>bold</b>"}
CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --window-size=1100,900"""


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    browser_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*CHROMIUM_FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as chrome:
        chrome.set_network_conditions(offline=True, latency=0, throughput=0)
        yield chrome


def test_report_renders_offline_and_escapes_names(run_evaluate, browser, tmp_path):
    with open("<i>.csv", "w", newline="", encoding="utf-8") as file:
        rows = ([x["x"], x["y"], CLASSES[y ^ (i >= 1500)]] for i, (x, y) in enumerate(Circle(3000)))
        csv.writer(file).writerows([[X_NAME, Y_NAME, "y"], *rows])
    models = ["-m", "ExplicitImplicitARTMAP", "-m", "tree.HoeffdingTreeClassifier"]
    options = ["-t", "y", "--drift-at", "1500", "--json", "--report", "report.html"]
    record = json.loads(run_evaluate("<i>.csv", *models, *options).stdout.splitlines()[0])
    browser.get((tmp_path / "report.html").as_uri())

    def find_elements(selector):
        return browser.find_elements("css selector", selector)

    def get_texts(selector):
        return [element.get_attribute("textContent") for element in find_elements(selector)]

    def count_visible_figures():
        return sum(figure.size["height"] > 200 for figure in find_elements("figure > svg"))

    assert browser.title == "<i>.csv: streamart report"
    assert get_texts("#scores td")[:2] == ["ExplicitImplicitARTMAP", f"{record['accuracy']:.2%}"]
    assert "drift, row 1,500" in get_texts("#drifts td")
    assert {X_NAME, Y_NAME, *CLASSES.values()} <= set(get_texts("td"))
    svg_text = "".join(get_texts("#regions svg text"))  # Long names are wrapped.
    assert all(name in svg_text for name in (X_NAME, Y_NAME, *CLASSES.values()))
    assert not find_elements("script, img, b, i, link, iframe")
    assert count_visible_figures() == 7
    assert len(find_elements("#thresholds table")) == len(find_elements("#confusion table")) == 2
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []

    browser.set_window_size(420, 800)
    assert count_visible_figures() == 7
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
