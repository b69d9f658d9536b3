import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from PIL import Image

from entroscale import plot
from entroscale.plot._coloring import MISSING, categorize, per_row, scale

AWKWARD = ["<script>alert(1)</script>", "=1+1", r"$\frac$", "$x$", "_hidden"]


def two_clusters(n):
    """Label 0 on the left and label 1 on the right."""
    labels = np.arange(n) % 2
    noise = np.random.default_rng(0).normal(size=(n, 2))
    return noise + np.outer(labels, [12, 0]), labels


def columns_with(path, color):
    pixels = np.asarray(Image.open(path).convert("RGB"))[:, :1000] / 255
    return np.nonzero(np.abs(pixels - to_rgb(color)).max(axis=2) < 0.15)[1]


@pytest.mark.parametrize("n", [500, 100_000, 1_000_000])
def test_each_label_shows_in_its_colour_and_place(n, tmp_path):
    points, labels = two_clusters(n)
    plot.draw_map(points, tmp_path / "map.png", labels=labels)
    left, right = (
        columns_with(tmp_path / "map.png", color) for color in ("tab:blue", "tab:orange")
    )
    assert min(len(left), len(right)) > 5000
    assert np.median(left) < 350 < 650 < np.median(right)


def test_a_lone_point_shows_beside_a_crowd():
    points = np.vstack([np.random.default_rng(0).normal(size=(200_000, 2)), [[30, 30]]])
    opacity = plot.draw_map(points).axes[0].images[0].get_array()[..., 3]
    assert opacity[900:, 900:].max() > 70


def test_text_is_drawn_as_it_is_written(tmp_path):
    import matplotlib

    points, _ = two_clusters(5)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot.draw_map(points, tmp_path / "a.svg", labels=AWKWARD, legend="$a$", title="$b$")
        plot.draw_map(points, tmp_path / "b.svg", values=range(5), legend="$c$")
    drawn = (tmp_path / "a.svg").read_text() + (tmp_path / "b.svg").read_text()
    for text in "&lt;script&gt;alert(1)&lt;/script&gt;", *AWKWARD[1:], "$a$", "$b$", "$c$":
        assert f">{text}</text>" in drawn


def test_a_label_for_every_row_gives_a_short_legend():
    legend = plot.draw_map(two_clusters(2000)[0], labels=range(2000)).axes[0].get_legend()
    assert len(legend.get_texts()) == 60
    assert legend.get_texts()[-1].get_text() == "and 1,941 more"


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["c10", None, "c9", "", np.nan], ["c9", "c10", "(unlabelled)"]),
        (np.array([10.0, np.nan, 9.0, np.nan, np.nan]), ["9", "10", "(unlabelled)"]),
        (pd.Series([10, None, 9, None, None], dtype="Int64"), ["9", "10", "(unlabelled)"]),
        (pd.Categorical(["b", None, "A", None, None]), ["A", "b", "(unlabelled)"]),
    ],
)
def test_labels_sort_naturally_and_gaps_are_grey(labels, names):
    categories = categorize(per_row(labels, 5, "labels"))
    assert categories.names == names
    assert categories.codes.tolist() == [1, 2, 0, 2, 2]
    assert categories.palette[2] == MISSING


def test_numbers_keep_their_order_whatever_the_extremes():
    numbers = scale([0, *np.geomspace(1, 1e4, 500), 1e300, np.inf, np.nan])
    assert isinstance(numbers.norm, LogNorm)
    assert (np.diff(numbers.codes[:-1].astype(int)) >= 0).all()
    assert abs(int(numbers.codes[250]) - 31) < 2
    assert numbers.palette[numbers.codes[-1]] == MISSING


@pytest.mark.parametrize("points", [np.zeros((1, 2)), np.ones((160_000, 2)), np.eye(3), [[0], [1]]])
@pytest.mark.parametrize("value", [0, np.nan])
def test_degenerate_maps_are_drawn(points, value):
    axes = plot.draw_map(points, values=np.full(len(points), value)).axes[0]
    left, right = axes.get_xlim()
    assert left < np.asarray(points)[0, 0] < right


def test_pixel_values_and_segments_keep_the_images_orientation():
    grid = np.zeros((4, 6), int)
    grid[0, 5] = 1
    for figure in (
        plot.draw_pixel_values(grid),
        plot.draw_segmentation(grid, image=np.ones((4, 6, 4))),
    ):
        pixels = figure.axes[0].images[0].get_array()
        np.testing.assert_array_equal((pixels != pixels[0, 0]).any(axis=2), grid)
        assert figure.axes[0].yaxis_inverted()


def test_a_failed_picture_leaves_the_old_file(tmp_path):
    path = tmp_path / "map.txt"
    path.write_text("old")
    with pytest.raises(ValueError, match="not supported"):
        plot.draw_map(np.eye(2), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.draw_map([[0, np.nan]]), "embedding holds NaN"),
        (lambda: plot.draw_map(np.eye(2), labels=[1]), "labels must have one entry"),
        (lambda: plot.draw_map(np.eye(2), values=["a", "b"]), "real numbers"),
        (lambda: plot.draw_map(np.eye(2), labels=[1, 2], values=[1, 2]), "not both"),
        (lambda: plot.draw_pixel_values([1, 2]), "height, width"),
        (lambda: plot.draw_segmentation(np.eye(2), image=np.eye(3)), "image has shape"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_each_picture_goes_on_the_axes_that_it_is_given():
    figure = Figure()
    first, second, third, spare = figure.subplots(1, 4)
    points, labels = two_clusters(100)
    assert plot.draw_map(points, labels=labels, ax=first) is figure
    assert plot.draw_pixel_values(np.eye(3), ax=second) is figure
    assert plot.draw_segmentation(np.eye(3), ax=third) is figure
    assert sum(len(line.get_xdata()) for line in first.lines) == 100
    assert (len(second.images), len(third.images), spare.has_data()) == (1, 1, False)


def test_names_go_on_the_clusters_where_a_legend_would_not_fit():
    centres, labels = 10 * np.indices((6, 6)).reshape(2, -1).T, np.arange(1800) % 36
    points = centres[labels] + np.random.default_rng(0).normal(size=(1800, 2))
    axes = plot.draw_map(points, labels=labels).axes[0]
    assert axes.get_legend() is None
    places = {int(text.get_text()): text.get_position() for text in axes.texts}
    np.testing.assert_allclose([places[label] for label in range(36)], centres, atol=2)


def test_three_dimensions_are_seen_from_three_sides():
    noise = np.random.default_rng(0).normal(size=(400, 3)) * (9, 6, 0.1)
    labels = np.arange(400) % 2
    axes = plot.draw_map(noise + np.outer(labels, [0, 0, 6]), labels=labels).axes[0]
    captions = {text.get_text(): text.get_position() for text in axes.texts}
    assert list(captions) == ["front", "side", "top"]
    blue, orange = (
        np.vstack([line.get_xydata() for line in axes.lines if line.get_color() == color])
        for color in ("#1f77b4", "#ff7f0e")
    )
    assert len(blue) == len(orange) == 600
    # The labels overlap from the front, and part in the side view, which is farthest right.
    left, right = sorted((np.sort(each[:, 0])[-200:] for each in (blue, orange)), key=np.mean)
    assert left.max() < captions["side"][0] < right.min()
