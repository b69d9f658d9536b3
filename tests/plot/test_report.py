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
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Where the page draws a point of its unit square, in the window's pixels.
ON_SCREEN = """(row) => {
    const model = (name) => Bokeh.documents[0].get_model_by_name(name);
    const view = Bokeh.index.find_one(model("map")), box = view.el.getBoundingClientRect();
    return [box.x + view.frame.x_scale.compute(row[0]), box.y + view.frame.y_scale.compute(row[1])];
}"""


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
        page.wait_for_selector("#shown:has-text('in view')")
        return page

    yield write_and_open
    page.close()
    assert faults == []


def test_the_page_shows_text_as_text_and_answers_the_mouse(visit):
    rows, groups = four_clusters(400)
    names = [f"{AWKWARD[row % 4]} #{row}" for row in range(400)]
    labels = {AWKWARD[1]: np.array(AWKWARD)[groups]}
    page = visit(
        rows, names=names, labels=labels, values={AWKWARD[0]: rows[:, 0]}, title=AWKWARD[0]
    )
    assert page.title() == page.inner_text("h1") == AWKWARD[0]
    assert page.locator("option").all_inner_texts() == [AWKWARD[1], AWKWARD[0], "bandwidth"]
    assert set(page.locator("#legend span:not(.dot)").all_inner_texts()) == set(AWKWARD)
    assert page.locator("img").count() == 0

    page.mouse.move(*page.evaluate(ON_SCREEN, [0.5, 0.5]))
    page.wait_for_selector("#tip")
    assert page.locator("#tip div").all_inner_texts()[:3] == [
        f"{names[0]} (row 0)",
        f"{AWKWARD[1]}: {AWKWARD[0]}",
        f"{AWKWARD[0]}: 1.5",
    ]

    page.click("#legend button:has-text('=1+1')")
    assert page.inner_text("#shown") == "Rows in view: 101."
    by_label = page.locator("#map").screenshot()
    page.select_option("#coloring", "bandwidth")
    assert page.inner_text("#shown") == "Rows in view: 400."
    assert page.locator("#map").screenshot() != by_label

    page.click("section:has-text('Unlike their neighbours') button[data-row='1']")
    assert page.inner_text("#tip div") == f"{names[1]} (row 1)"
    page.fill("#search", "#399")
    page.press("#search", "Enter")
    assert page.inner_text("#tip div") == f"{names[399]} (row 399)"


def test_zooming_brings_in_the_rows_that_a_large_map_leaves_out(visit):
    page = visit(four_clusters(52_000)[0])
    assert page.inner_text("#shown").startswith("A random 50,000 of the 52,000 rows")
    page.mouse.move(*page.evaluate(ON_SCREEN, [0.2, 0.2]))
    page.mouse.wheel(0, -200)
    page.wait_for_selector("#shown:has-text('Rows in view:')")


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_each_finding_names_the_planted_rows():
    rows, groups = four_clusters(400)
    rows[-12:], groups[-12:] = rows[-1], groups[-1]
    points = rows.copy()
    points[2] = rows[3]
    graph = es.EntropicAffinity(5).fit(rows).graph_
    found = find(points, graph, {"kind": categorize(groups)}, {"score": scale(np.arange(400))})
    listed = {finding.heading: [row for row, _ in finding.rows] for finding in found}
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
