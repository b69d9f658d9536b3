import base64
import json
import re

import numpy as np
import pytest

import entroscale as es
from entroscale import plot
from entroscale.plot._coloring import categorize, holds_amounts, scale
from entroscale.plot._findings import find
from tests.plot.planted import four_clusters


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


@pytest.mark.parametrize("perplexity", [5, 30])
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_copies_do_not_make_their_neighbours_look_far(perplexity):
    rows = np.random.default_rng(0).normal(size=(400, 5))
    rows[-12:], rows[3] = 0, 12
    found = find(rows[:, :2], es.EntropicAffinity(perplexity).fit(rows).graph_, {}, {}, {})
    assert (found[0].heading, found[0].rows.tolist()) == ("Far from every other row", [3])


def test_the_long_tail_of_a_number_is_listed():
    confidence = np.r_[0.4, 0.2, np.ones(398)]
    (found,) = find(four_clusters(400)[0], None, {}, {"confidence": scale(confidence)}, {})
    assert (found.heading, found.rows.tolist()) == ("Lowest confidence", [1, 0])


@pytest.mark.parametrize(
    ("label", "is_ramp"),
    [
        (["1.50", "0.25", "", "3", "NA"], True),
        (["1.50", "0.25", "#N/A", "3", "null"], True),
        (np.arange(1990, 2020), True),
        (np.arange(50), False),
        (["2007", "2008", "2009"], False),
        ([f"{99 * code:04}" for code in range(50)], False),
        (["1.5", "2.5", "3.5", "many"], False),
        (["", ""], False),
    ],
)
def test_amounts_get_a_ramp_and_codes_do_not(label, is_ramp):
    assert holds_amounts(np.array(label)) == is_ramp


def test_numbers_are_written_in_full():
    assert scale([2019, 2020, 2021] * 50).ticks() == ["2019", "2020", "2021"]
    assert scale([134905, 134925] * 50).ticks() == ["134905", "134915", "134925"]


def test_the_page_holds_no_rows_own_values_and_says_so():
    points, groups = four_clusters(400)
    features = np.random.default_rng(1).normal(size=(400, 3)) + 5 * groups[:, None]
    groups[5] = 9  # A category of one row must get no summary.

    def page(rows):
        return plot.write_report(None, points, labels={"kind": groups}, features=rows).html

    text = page(features)
    data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    patches = np.frombuffer(base64.b64decode(data["patches"]["codes"]["bytes"]), np.uint8)
    assert np.bincount(patches).min() >= 10
    assert list(data["colorings"][0]["markers"]) == ["0", "1", "2", "3"]
    # Rows of one kind and patch can trade all their values, and no byte of the page tells.
    traded = features.copy()
    for cell in np.unique(cells := 10 * patches.astype(int) + groups):
        traded[cells == cell] = np.roll(features[cells == cell], 1, axis=0)
    assert (traded != features).mean() > 0.95
    assert page(traded) == text
    holds = " ".join(re.search(r'id="holds".*?>(.*?)</p>', text, re.DOTALL)[1].split())
    assert "its number, counted from 0, kind and its place on the map. For groups of 10" in holds
