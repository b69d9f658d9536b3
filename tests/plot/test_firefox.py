"""The report's main uses in Firefox, which Playwright cannot drive unless it is its own build."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from entroscale import plot
from tests.plot.planted import shop

# The browser looks up no host, and saves files without asking.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "browser.download.folderList": 2,
}


@pytest.fixture
def firefox(tmp_path):
    program, driver = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not program or not driver:
        pytest.skip("needs firefox and geckodriver on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    for name, value in (PREFERENCES | {"browser.download.dir": str(tmp_path)}).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_rows_are_selected_exported_found_filtered_and_saved(firefox, tmp_path):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def find(selector):
        return firefox.find_element("css selector", selector)

    def until(condition):
        return WebDriverWait(firefox, 60, 0.05).until(lambda _: condition())

    def saved(button, name):
        find(button).click()
        path = tmp_path / name
        until(lambda: path.exists() and path.stat().st_size and not list(tmp_path.glob("*.part")))
        return path

    plot.write_report(tmp_path / "report.html", **shop() | {"title": "shop"})
    firefox.get((tmp_path / "report.html").as_uri())
    until(lambda: find("#map").get_attribute("aria-busy") == "false")

    find("#tools [data-mode=lasso]").click()
    size, lasso = find("#map").size, ActionChains(firefox, duration=0)
    for step, (x, y) in enumerate([(-0.49, -0.49), (-0.05, -0.49), (-0.05, -0.05), (-0.49, -0.05)]):
        lasso.move_to_element_with_offset(find("#map"), x * size["width"], y * size["height"])
        if step == 0:
            lasso.click_and_hold()
    lasso.release().perform()
    until(lambda: find("#size").text == "100 rows selected")
    lines = saved("#download", "shop-rows.csv").read_text("utf-8-sig").splitlines()
    assert [int(row["row"]) for row in csv.DictReader(lines)] == list(range(1, 400, 4))

    find("#search").send_keys("anna", Keys.ENTER)
    until(lambda: find("#card-lines div").text == "Anna (row 399)")
    for selector in "#clear", "#reset", "#legend input":
        find(selector).click()
    until(lambda: find("#shown").text == "300 of 400 rows shown.")
    pixels = np.asarray(Image.open(saved("#save", "shop-map.png")).convert("RGB"), int)
    blue, orange = (
        (np.abs(pixels - color).max(axis=2) < 40).sum()
        for color in ((31, 119, 180), (255, 127, 14))
    )
    assert blue < 100 < 2000 < orange
