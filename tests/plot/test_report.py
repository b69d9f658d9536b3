import csv
import shutil

import numpy as np
import pytest

import entroscale as es
from entroscale import plot
from entroscale.plot._coloring import categorize, scale
from entroscale.plot._findings import find

AWKWARD = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "=1+1",
    "$$x$$ {{7*7}}",
]
BROWSER_FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def four_clusters(n):
    """Rows that are their own map. Row 0 is far from all, and row 1 has the wrong label."""
    groups = np.arange(n) % 4
    rows = np.random.default_rng(0).uniform(size=(n, 2)) + 2 * np.eye(4)[:, :2][groups]
    rows[groups == 3] += 2
    rows[0], groups[1] = (1.5, 1.5), 2
    return rows, groups


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Write a report and open it. It must fetch nothing, and raise no error and no dialog."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def write_and_open(rows, **options):
        plot.write_report(
            tmp_path / "report.html", rows, es.EntropicAffinity(5).fit(rows), **options
        )
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#map[aria-busy=false]")
        return page

    yield write_and_open
    page.close()
    assert faults == []


def test_rows_are_selected_exported_found_filtered_and_saved(visit):
    rows, groups = four_clusters(400)
    names = [f"{AWKWARD[row % 4]} #{row}" for row in range(398)] + ["Joanna", "Anna"]
    labels, values = {"kind": np.array(AWKWARD)[groups]}, {"price": 134905 + np.arange(400)}
    page = visit(rows, names=names, labels=labels, values=values, features=rows, title=AWKWARD[0])
    assert page.inner_text("h1") == AWKWARD[0]
    page.click("#legend button:has-text('=1+1')")
    assert page.inner_text("#size") == "101 rows selected"
    assert "column 0" in page.inner_text(".markers")
    with page.expect_download() as saved:
        page.click("#download")
    table = list(csv.reader(saved.value.path().read_text("utf-8-sig").splitlines()))
    assert (len(table), table[2][:4]) == (102, ["2", "'=1+1 #2", "'=1+1", "134907"])

    page.click("#tools [data-mode=box]")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] * 0.45)
    page.mouse.up()
    assert page.inner_text("#size") == f"{(rows[:, 1] > 2).sum()} rows selected"

    page.fill("#search", "anna")
    page.press("#search", "Enter")
    assert page.inner_text("#matches") == "2 rows found."
    assert page.inner_text("#card-lines div") == "Anna (row 399)"
    page.uncheck("#legend .row:has-text('7*7') input")
    page.wait_for_selector("#card", state="hidden")
    page.select_option("#coloring", "price")
    assert page.inner_text("#shown") == "300 of 400 rows shown."
    with page.expect_download() as saved:
        page.click("#save")
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")
    assert page.locator("img").count() == 0


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_each_finding_names_the_planted_rows():
    rows, groups = four_clusters(400)
    rows[-12:], groups[-12:] = rows[-1], groups[-1]
    points = rows.copy()
    points[2] = rows[3]
    graph = es.EntropicAffinity(5).fit(rows).graph_
    found = find(points, graph, {"kind": categorize(groups)}, {"score": scale(np.arange(400))}, {})
    listed = {finding.heading: finding.rows.tolist() for finding in found}
    assert set(listed["Missed the perplexity"]) & set(range(388, 400))
    assert listed["Highest score"] == [399, 398, 397, 396]
    assert listed["Far from every other row"][0] == 0
    assert set(listed["Unlike their neighbours in kind"]) - {0} == {1}
    assert listed["Drawn away from their neighbours"][0] == 2


@pytest.mark.parametrize("rows", [np.eye(2), np.ones((50, 3)), np.arange(30.0)[:, None]])
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning", "error::RuntimeWarning")
def test_degenerate_data_get_a_report(rows, tmp_path):
    model = es.TSNE(max_iter=10).fit(rows)
    plot.write_report(tmp_path / "report.html", model.embedding_, model, labels=range(len(rows)))
    assert f"{len(rows)} rows, each with" in (tmp_path / "report.html").read_text("utf-8")


def test_a_graph_of_other_rows_is_refused(tmp_path):
    with pytest.raises(ValueError, match="the map's 3 rows"):
        plot.write_report(tmp_path / "report.html", np.eye(3), es.EntropicAffinity().fit(np.eye(2)))
    assert not list(tmp_path.iterdir())
