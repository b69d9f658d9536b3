"""The report in Chromium, used as a person would use it."""

import base64
import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.sparse import csr_matrix
from typer.testing import CliRunner

from entroscale import plot
from entroscale.cli import app
from tests.plot.planted import AWKWARD, four_clusters, shop

BROWSER_FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
BLUE, ORANGE, GREEN, RED, RING = "tab:blue", "tab:orange", "tab:green", "tab:red", "#d60f29"
# In shares of the map's frame, this goes around the cluster at the top left and no other row.
AROUND_TOP_LEFT = [(0.01, 0.01), (0.3, 0.005), (0.45, 0.01), (0.45, 0.45), (0.01, 0.45)]


def places_of(color, image):
    """Give the pixels that have a colour, as pairs of x and y."""
    pixels = np.asarray(image.convert("RGBA")) / 255
    is_near = np.abs(pixels[..., :3] - to_rgb(color)).max(axis=2) < 0.06
    return np.argwhere(is_near & (pixels[..., 3] > 0.5))[:, ::-1]


class Visitor:
    """Someone with a mouse or, on a phone, a finger."""

    def __init__(self, page, has_touch):
        self.page, self.has_touch = page, has_touch
        self.session = page.context.new_cdp_session(page)

    def press(self, selector):
        (self.page.tap if self.has_touch else self.page.click)(selector)

    def reads(self, selector, text):
        from playwright.sync_api import expect

        expect(self.page.locator(selector)).to_have_text(text, timeout=30_000)

    def frame(self):
        self.page.locator("#map").scroll_into_view_if_needed()
        return np.reshape(list(self.page.locator("#map").bounding_box().values()), (2, 2))

    def touch(self, *moments):
        """Each moment gives the places of the fingers."""
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(fingers)]
            self.session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def drag(self, shares):
        corner, size = self.frame()
        path = (corner + size * shares).tolist()
        if self.has_touch:
            return self.touch(*([place] for place in path))
        self.page.mouse.move(*path[0])
        self.page.mouse.down()
        for place in path[1:]:
            self.page.mouse.move(*place)
        return self.page.mouse.up()

    def layer(self, name="points"):
        self.page.wait_for_selector("#map[aria-busy=false]")
        url = self.page.eval_on_selector(f"#{name}", "canvas => canvas.toDataURL()")
        return Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))

    def sees(self, color):
        return places_of(color, self.layer())

    def search(self, text):
        self.page.fill("#search", text)
        self.page.press("#search", "Enter")

    def saved(self, button):
        with self.page.expect_download() as download:
            self.press(button)
        return download.value.path()

    def exported(self):
        return list(csv.DictReader(io.StringIO(self.saved("#download").read_text("utf-8-sig"))))

    def column(self, number):
        return self.page.locator(f"#rows td:nth-child({number})").all_inner_texts()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open report.html, written first if there are options for it.

    It must fetch nothing, and raise no error and no dialog.
    """
    monkeypatch.chdir(tmp_path)
    pages, faults = [], []

    def write_and_open(device=LAPTOP, script="", **options):
        if options:
            plot.write_report("report.html", **options)
        pages.append(page := browser.new_page(**device, offline=True))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))
        page.add_init_script(script)
        page.goto((tmp_path / "report.html").as_uri())
        page.frames[-1].wait_for_selector("#map[aria-busy=false]")
        return Visitor(page, device is PHONE)

    yield write_and_open
    for page in pages:
        page.close()
    assert faults == []


def run(line, table):
    table.to_csv("in.csv", index=False)
    result = CliRunner().invoke(app, f"{line} in.csv -o out.csv --report report.html".split())
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_rows_are_selected_exported_found_filtered_and_saved(visit, device):
    user = visit(device, **shop())
    page, window = user.page, np.array(list(device["viewport"].values()))
    user.reads("h1", AWKWARD[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= window[0]
    assert (sum(user.frame()) <= window).all()
    drawn = np.reshape(user.layer().getbbox(), (2, 2))
    assert ((drawn > 0) & (drawn < user.layer().size)).all()

    user.press("#tools [data-mode=lasso]")
    user.drag(AROUND_TOP_LEFT)
    user.reads("#size", "100 rows selected")
    assert f"high {AWKWARD[1]}" in page.inner_text(".markers")
    assert [int(row["row"]) for row in user.exported()] == list(range(1, 400, 4))
    user.press("#tools [data-mode=box]")
    user.drag([(0.01, 0.01), (0.5, 0.2), (0.99, 0.45)])
    user.reads("#size", "200 rows selected")
    user.press("#legend button:has-text('=1+1')")
    user.reads("#size", "101 rows selected")
    row = {"row": "2", "name": "'=1+1 #2", "kind": "'=1+1", "half": "early", "price": "134907"}
    assert user.exported()[1] == row

    user.search("anna")
    user.reads("#matches", "2 rows found.")
    user.reads("#card-lines div >> nth=0", "Anna (row 399)")
    assert [(row["name"], row["kind"]) for row in user.exported()] == [
        ("Anna", AWKWARD[3]),
        ("Joanna", "'=1+1"),
    ]
    user.press("#clear")
    user.press("#reset")

    user.press("#legend .row:has-text('7*7') input")
    user.reads("#shown", "300 of 400 rows shown.")
    assert [len(user.sees(color)) > 0 for color in (BLUE, ORANGE, GREEN, RED)] == [0, 1, 1, 1]
    picture, width = Image.open(user.saved("#save")), user.layer().width
    for color in ORANGE, GREEN, RED:
        across = places_of(color, picture)[:, 0]
        assert across.min() < width < across.max()  # It is both on the map and in the key.
    assert not len(places_of(BLUE, picture))
    page.select_option("#coloring", "half")
    user.press("#legend .row:has-text('late') input")
    page.select_option("#coloring", "price")
    user.reads("#shown", "150 of 400 rows shown.")
    assert places_of("#fde725", Image.open(user.saved("#save")))[:, 0].min() > width
    assert page.locator("img").count() == 0


def test_a_tap_shows_the_row_and_fingers_move_the_map(visit):
    rows, _ = four_clusters(400)
    user = visit(PHONE, embedding=rows, labels=np.arange(400) == 0)
    lone, corner = user.sees(ORANGE).mean(axis=0), user.frame()[0]
    user.page.touchscreen.tap(*(corner + lone + 8))
    user.reads("#card-lines div", ["row 0", "label: True"])
    user.press("#unpin")
    user.page.wait_for_selector("#card", state="hidden")
    user.drag([(0.5, 0.5), (0.55, 0.5), (0.6, 0.5)])
    assert user.sees(ORANGE).mean(axis=0) == pytest.approx(np.add(lone, (37.5, 0)), abs=2)
    x, y = (corner + lone).tolist()
    user.touch(*([(x - gap, y), (x + gap, y)] for gap in (30, 45, 60)))
    assert user.sees(ORANGE).mean(axis=0) == pytest.approx(np.add(lone, (75, 0)), abs=3)


def test_the_card_and_ring_follow_their_row_and_can_be_cleared(visit):
    rows, _ = four_clusters(400)
    user = visit(embedding=rows, labels=np.where(np.arange(400) == 7, "", "x"))

    def ring():
        return user.layer("overlay").getbbox()

    user.press("#legend .row:has-text('x') input")
    user.search("7")
    searched = ring()
    user.press("#reset")
    row = places_of("#c4c4c4", user.layer()).mean(axis=0)
    assert ring() != searched
    assert np.reshape(ring(), (2, 2)).mean(axis=0) == pytest.approx(row, abs=2)
    card = user.page.locator("#card").bounding_box()
    assert card["y"] == pytest.approx(user.frame()[0, 1] + row[1] + 14, abs=2)
    user.press("#none")
    assert (ring(), user.page.is_visible("#card")) == (None, False)
    user.press("#legend .row:has-text('unlabelled') input")
    assert ring()
    assert user.page.is_visible("#card")
    user.page.keyboard.press("Escape")
    assert (ring(), user.page.is_visible("#card")) == (None, False)


def test_the_keyboard_alone_selects_searches_and_copies(visit):
    user = visit(**shop())
    keyboard = user.page.keyboard
    for key in ["Tab"] * 6 + ["Enter"]:
        keyboard.press(key)
    user.reads("#size", "400 rows selected")
    for key in ["+"] * 6 + ["Enter"]:
        keyboard.press(key)
    user.reads("#rows td:first-child", ["0"])
    for key in ["0"] + ["ArrowUp"] * 6 + ["Enter"]:
        keyboard.press(key)
    user.reads("#size", "200 rows selected")
    keyboard.type("/joanna\n")
    user.reads("#matches", "1 row found.")
    user.page.press("#copy", "Enter")
    user.page.evaluate("document.body.append(document.createElement('textarea'))")
    user.page.press("textarea", "ControlOrMeta+v")
    pasted = "row\tname\tkind\thalf\tprice\n398\tJoanna\t'=1+1\tlate\t135303\n"
    assert user.page.input_value("textarea") == pasted


def test_every_flagged_row_can_be_reached(visit):
    rows, scores = four_clusters(4000)[0], np.random.default_rng(0).permutation(4000)
    user = visit(embedding=rows, values={"score": scores}, flags={"odd": scores >= 879})
    worst = np.argsort(-scores)[:3121].tolist()
    user.press(".entry:has-text('Flagged as odd')")
    turn_pages = """() => {
        const [seen, next] = [[], document.getElementById("next")];
        for (;; next.click()) {
            for (const cell of document.querySelectorAll("td button")) seen.push(+cell.textContent);
            if (next.disabled) return seen;
        }
    }"""
    assert user.page.evaluate(turn_pages) == worst
    user.press("#previous")
    user.reads("#range", "3,051–3,100")
    user.press("th button:text-is('row')")
    assert user.column(1) == list(map(str, sorted(worst)[:50]))


def test_sentences_give_keywords_and_a_legible_table(visit):
    rows, groups = four_clusters(400)
    topics = np.array(["rockets", "cheese", "violins", "glaciers"])[groups]
    names = [f"This is one more of the long letters about {topic}, " * 3 for topic in topics]
    user = visit(embedding=rows, names=names, labels={"the cluster": groups})
    user.reads("#groups .note", ["rockets", "cheese", "violins", "glaciers"])
    user.page.keyboard.down("Shift")
    user.drag(AROUND_TOP_LEFT)
    user.reads(".keywords p", "cheese")
    assert user.page.locator("thead").bounding_box()["height"] < 50  # That is two lines.
    assert user.page.locator("td.long").first.bounding_box()["width"] > 200


@pytest.mark.parametrize("form", [pd.DataFrame, csr_matrix])
def test_a_selection_is_described_among_many_columns_with_gaps(visit, form):
    rows, groups = four_clusters(400)
    features = np.random.default_rng(0).poisson(0.3, (400, 300)).astype(float)
    features[:, 250] += 5 * (groups == 1)
    features[::7, 3], features[:, 4], features[:, 5] = np.nan, np.nan, 1
    user = visit(embedding=rows, labels=groups, features=form(features))
    user.press("#legend button[title='Select 1']")
    exact = user.page.inner_text(".markers .bar >> nth=0").split()
    user.press("#tools [data-mode=lasso]")
    user.drag(AROUND_TOP_LEFT)
    user.reads(".markers h3", "Set apart by (estimated)")
    estimated = user.page.inner_text(".markers .bar >> nth=0").split()
    assert (exact[0], exact[-3]) == (estimated[0], estimated[-3]) == ("high", "250")
    own, others = features[groups == 1, 250], features[groups != 1, 250]
    effect = (own.mean() - others.mean()) / np.sqrt((own.var() + others.var()) / 2)
    assert float(exact[-2]) == pytest.approx(effect, rel=0.05)
    assert float(estimated[-2]) == pytest.approx(effect, rel=0.25)


def test_a_map_of_three_dimensions_turns(visit):
    noise = np.random.default_rng(0).normal(size=(400, 3)) * (9, 6, 0.2)
    user = visit(embedding=noise + np.outer(np.arange(400) % 2, [0, 0, 6]), labels=[0, 1] * 200)

    def gap():
        left, right = sorted((user.sees(color)[:, 0] for color in (BLUE, ORANGE)), key=np.mean)
        return np.quantile(right, 0.1) - np.quantile(left, 0.9)

    assert gap() < 0
    user.page.fill("#turn", "90")
    assert gap() > 0


def test_without_webgl_the_picture_is_the_same(visit):
    refusal = """const { getContext } = HTMLCanvasElement.prototype;
        HTMLCanvasElement.prototype.getContext = function (kind, options) {
            return kind === "2d" ? getContext.call(this, kind, options) : null;
        };"""
    users = visit(**shop()), visit(script=refusal)
    for color in BLUE, ORANGE, GREEN, RED:
        usual, plain = (user.sees(color) for user in users)
        assert len(plain) == pytest.approx(len(usual), rel=0.2)
        assert plain.mean(axis=0) == pytest.approx(usual.mean(axis=0), abs=2)


def test_a_large_map_is_drawn_to_its_last_row(visit):
    lone = np.column_stack([np.arange(20) / 20, np.full(20, 1.2)])
    user = visit(embedding=np.vstack([np.random.default_rng(0).random((60_000, 2)), lone]))
    opacity = np.asarray(user.layer())[..., 3]
    top = opacity[: np.flatnonzero(opacity.any(axis=1))[0] + 20].any(axis=0)
    assert (np.diff(top.astype(int)) == 1).sum() == 20


def test_a_notebooks_frame_works_and_downloads(visit, tmp_path):
    (tmp_path / "report.html").write_text(
        '<meta charset="utf-8">' + plot.write_report(None, **shop())._repr_html_(), "utf-8"
    )
    page = visit().page
    page.frames[1].click("#legend button:has-text('=1+1')")
    with page.expect_download() as download:
        page.frames[1].click("#download")
    assert len(download.value.path().read_bytes().splitlines()) == 102


def test_cluster_keeps_the_inputs_labels_as_they_were_written(visit):
    rows, groups = four_clusters(120)
    labels = {
        "cluster": np.array(list("wxyz"))[groups],
        "price": [f"{134905 + row / 4:.2f}" for row in range(119)] + ["NA"],
        "year": [str(1900 + row) for row in range(120)],
        "postcode": [f"{137 * row:05}" for row in range(120)],
    }
    table = pd.DataFrame(rows, columns=["a", "b"]).assign(**labels)
    run("cluster " + " ".join(f"--label {name}" for name in labels), table)
    user = visit()
    assert user.page.input_value("#coloring") == "cluster"
    for name, is_ramp in {"cluster (input)": 0, "price": 1, "year": 1, "postcode": 0}.items():
        user.page.select_option("#coloring", name)
        assert user.page.locator(".ramp").count() == is_ramp
    user.page.press("#map", "Enter")
    exported = pd.DataFrame(user.exported())
    assert exported["cluster"].tolist() == pd.read_csv("out.csv", dtype=str).iloc[:, -1].tolist()
    for name in labels:
        shown = name.replace("cluster", "cluster (input)")
        assert exported[shown].tolist() == table[name].tolist()
    user.search("2019")
    user.reads("#card-lines div:has-text('year')", "year: 2019")
    user.search("00274")
    user.reads("#card-lines div:has-text('price')", "price: 134905.50")


def test_outliers_open_on_their_scores_with_rings(visit):
    rows = np.random.default_rng(0).normal(size=(150, 3))
    rows[17] = 30
    run("outliers --label kind", pd.DataFrame(rows, columns=list("abc")).assign(kind="x"))
    user = visit()
    assert user.page.input_value("#coloring") == "outlier score"
    assert len(user.sees(RING)) > 10
    user.press(".entry:has-text('Flagged as outlier')")
    assert user.column(1)[0] == "17"
    user.page.select_option("#coloring", "outlier")
    user.press("#legend .row:has-text('yes') input")
    assert not len(user.sees(RING))
