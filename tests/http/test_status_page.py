"""The status page, in a real browser."""

import random

from tests.cli.test_report import browser  # noqa: F401
from tests.http.client import start_service
from tests.runtime.helpers import read_run_summary

KEY_FIELD = "<i>unit</i>"
FEATURE = '<img src=x onerror="document.title=1">'
KEYS = ["</a><script>document.title=1</script>", '" onclick="document.title=1" &?#', "温度" * 100]
CLASSES = ["<b>fault</b>", "{{ 7 * 7 }}"]


def test_page_shows_metrics_and_escapes_names(tmp_path, browser):  # noqa: F811
    rng, rows = random.Random(0), []
    for i in range(1500):
        load, key = rng.random(), rng.choice(KEYS)
        is_fault = (rng.random() if key == KEYS[1] else load) > 0.8
        x = {KEY_FIELD: key, "load": load, FEATURE: rng.gauss(5 * (i > 1200), 1)}
        rows.append(x | ({"y": CLASSES[not is_fault]} if i < 1490 else {"id": i}))

    def find_elements(selector):
        return browser.find_elements("css selector", selector)

    def get_texts(selector):
        return [element.get_attribute("textContent") for element in find_elements(selector)]

    with start_service(tmp_path / "state", "--key", KEY_FIELD) as service:
        browser.delete_network_conditions()
        browser.get(url := f"http://127.0.0.1:{service.port}/")
        assert "No labels received." in get_texts("p")
        service.post(rows)
        browser.get(url)
        assert browser.title == "y: streamart"
        error_rate = read_run_summary(tmp_path / "state")["error_rate"]
        assert get_texts("#error-rate") == [f"{error_rate:.1%}"]
        assert get_texts("#pending") == ["10"]
        assert get_texts("#drift bdi") == [FEATURE]
        assert get_texts("#classes td:first-child") == CLASSES
        assert get_texts("#keys a")[0] == KEYS[1]
        assert set(get_texts("#keys a")) == set(KEYS)
        assert find_elements("#history polyline")[0].size["width"] > 200
        assert not find_elements("script, img, i, td b, iframe, [onclick]")
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == []
        browser.set_window_size(420, 800)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        find_elements("#keys a")[0].click()
        assert '"rows_learned"' in browser.page_source
