"""Still pictures, drawn by Matplotlib with no window and no global state."""

from io import BytesIO
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from entroscale._core.atomic import PathLike, replacing
from entroscale._core.typing import Array, Floats
from entroscale.plot._coloring import (
    COLORMAP,
    MISSING,
    Categories,
    Scale,
    as_flags,
    categorize,
    per_row,
    scale,
    shortened,
)
from entroscale.plot._geometry import as_map, bounds, name_places, square_around

_INCHES = 7.0
_DOTS_PER_INCH = 144
_MOST_MARKERS = 150_000
_MOST_SHAPES = 10_000  # In a PDF or SVG. More become an image within it.
_BATCHES = 64
_LEGEND_ROW_INCHES = 0.23
_LEGEND_COLUMNS = 2
_PLAIN = "#1f5fa8"
_RING = "#d60f29"
# Without these, Matplotlib reads $x$ in a user's text as mathematics.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never started."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=96, bbox_inches="tight")
        return image.getvalue()


def draw_map(
    embedding: Any,
    path: PathLike | None = None,
    *,
    labels: Any = None,
    values: Any = None,
    flags: Any = None,
    legend: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a map, coloured by a category or by a number.

    Up to 150,000 points are markers. More are summed into pixels, each with the mean colour of its
    points and a shade for their number, so that no group hides another. Where a legend would not
    fit, the names are written on the clusters.

    Args:
        embedding: One row for each point. Three or more dimensions are seen from three sides.
        path: Where to write the picture. The suffix picks the format, such as .png, .pdf or .svg.
        labels: A category for each row, of any type. None, NaN and "" are drawn grey.
        values: A number for each row, instead of `labels`. NaN is drawn grey.
        flags: True for the rows to ring in red, such as outliers.
        legend: What the colours stand for.
        title: A line above the picture.
        ax: The Matplotlib axes to draw on, instead of a new figure.

    Returns:
        The Matplotlib figure.
    """
    points = as_map(embedding)
    n = len(points)
    if labels is not None and values is not None:
        raise ValueError("a map has one colour for each point: give labels or values, not both")
    categories = None if labels is None else categorize(per_row(labels, n, "labels"))
    numbers = None if values is None else scale(per_row(values, n, "values"))
    is_flagged = np.zeros(n, bool) if flags is None else as_flags(flags, n, "flags")
    coloring = categories or numbers
    codes, palette = (
        (coloring.codes, coloring.palette) if coloring else (np.zeros(n, int), [_PLAIN])
    )
    figure, axes = _canvas(title, ax)
    views = [points] if points.shape[1] == 2 else _three_views(axes, points)
    places, codes = np.vstack(views), np.tile(codes, len(views))
    left, bottom, side = square_around(places)
    size = min(6.5, 45 / n**0.32) * np.sqrt(min(_inches(axes)) / _INCHES / len(views))
    if len(places) <= _MOST_MARKERS:
        _add_markers(axes, places, codes, palette, size)
    else:
        pixels = _summed((places - (left, bottom)) / side, codes, palette)
        extent = (left, left + side, bottom, bottom + side)
        axes.imshow(pixels, origin="lower", extent=extent, interpolation="auto" if ax else "none")
    if is_flagged.any():
        x, y = places[np.tile(is_flagged, len(views))].T
        axes.plot(x, y, "o", ms=size + 3, mfc="none", mec=_RING, mew=min(1, size / 3), zorder=3)
    axes.set(xlim=(left, left + side), ylim=(bottom, bottom + side), aspect="equal")
    if numbers:
        _add_color_bar(axes, numbers, legend)
    elif categories and (_fits(axes, categories) or not _add_names(axes, views[0], categories)):
        _add_legend(axes, categories, legend)
    return _written(figure, path)


def draw_pixel_values(
    values: Any,
    path: PathLike | None = None,
    *,
    legend: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw one number for each pixel of an image, such as its bandwidth.

    Args:
        values: An array of shape (height, width).
        path: Where to write the picture, as in `draw_map`.
        legend: What the numbers are.
        title: A line above the picture.
        ax: The Matplotlib axes to draw on, instead of a new figure.
    """
    grid = _as_grid(values, "values")
    numbers = scale(grid.ravel())
    figure, axes = _canvas(title, ax)
    axes.imshow(_bytes(numbers.palette)[numbers.codes.reshape(grid.shape)])
    _add_color_bar(axes, numbers, legend)
    return _written(figure, path)


def draw_segmentation(
    segments: Any,
    path: PathLike | None = None,
    *,
    image: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the segment of each pixel of an image.

    Args:
        segments: An array of labels, of shape (height, width).
        path: Where to write the picture, as in `draw_map`.
        image: The image, grey or with channels last. It shows through the segments' colours.
        title: A line above the picture.
        ax: The Matplotlib axes to draw on, instead of a new figure.
    """
    grid = _as_grid(segments, "segments")
    categories = categorize(grid.ravel())
    pixels = _bytes(categories.palette)[categories.codes.reshape(grid.shape)]
    if image is not None:
        pixels = (0.5 * pixels + 127 * _brightness(image, grid.shape)).astype(np.uint8)
    figure, axes = _canvas(title, ax)
    axes.imshow(pixels)
    _add_legend(axes, categories, "segment")
    return _written(figure, path)


def _canvas(title: str | None, axes: Axes | None) -> tuple[Figure, Axes]:
    axes = axes or Picture((_INCHES, _INCHES), _DOTS_PER_INCH).add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    if title:
        axes.set_title(shortened(title, 70), **_LITERAL)
    return cast(Figure, axes.get_figure(root=True)), axes


def _inches(axes: Axes) -> tuple[float, float]:
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def _three_views(axes: Axes, points: Floats) -> list[Floats]:
    """Give the views of a technical drawing, which share their axes, and frame and name them."""
    lows, highs = bounds(points)
    (x, y, z), (width, _, depth) = (points - lows).T, highs - lows
    gap = 0.12 * (width or 1)
    views = {
        "front": np.column_stack([x, y]),
        "side": np.column_stack([width + gap + z, y]),
        "top": np.column_stack([x, z - depth - 1.3 * gap]),
    }
    for caption, view in views.items():
        corner, far = np.add(bounds(view), [[-gap / 4], [gap / 4]])
        frame = Rectangle(tuple(corner), *(far - corner), fill=False, ec="#c5ccd6", clip_on=False)
        axes.add_patch(frame)
        axes.text((corner[0] + far[0]) / 2, far[1], caption, ha="center", va="bottom", c="#5a6472")
    return list(views.values())


def _written(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        with replacing(path) as draft:
            kind = Path(path).suffix[1:].lower() or "png"
            quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if kind == "png" else {}
            figure.savefig(draft, format=kind, dpi=_DOTS_PER_INCH, bbox_inches="tight", **quick)
    return figure


def _add_markers(axes: Axes, points: Floats, codes: Array, palette: list[str], size: float) -> None:
    """Draw batches of one colour, which Matplotlib stamps several times faster than a scatter."""
    colors, color_numbers = np.unique(palette, return_inverse=True)
    # Random layers, so that no colour lies on top of all the others. Grey goes below.
    rng = np.random.default_rng(0)
    layers = rng.integers(max(1, _BATCHES // len(colors)), size=len(points))
    batches = (layers * len(colors) + color_numbers[codes]).astype(np.uint8)
    style: dict[str, Any] = {
        "marker": "o",
        "linestyle": "",
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": 0.85,
        "rasterized": len(points) > _MOST_SHAPES,
        "in_layout": False,
    }
    for batch in rng.permutation(np.unique(batches)):
        color = colors[batch % len(colors)]
        x, y = points[batches == batch].T
        axes.add_artist(Line2D(x, y, color=color, zorder=1 + (color != MISSING), **style))


def _summed(places: Floats, codes: Array, palette: list[str]) -> Array:
    """Give RGBA pixels for points in the unit square."""
    from scipy.ndimage import gaussian_filter

    side = round(_INCHES * _DOTS_PER_INCH)
    column, row = (places * side).astype(np.intp).T
    pixel = row * side + column
    channels = [*_bytes(palette)[codes].T, None]
    sums = np.array([np.bincount(pixel, weights, side**2) for weights in channels], np.float32)
    radius = max(0.45, 0.7 * (_MOST_MARKERS / len(places)) ** 0.3)
    sums = gaussian_filter(sums.reshape(4, side, side), (0, radius, radius), truncate=2.5)
    # In units of one point's peak. A lone point shows at any size, and a crowd is opaque.
    crowding = sums[3] * (2 * np.pi * radius**2)
    opacity = -np.expm1(-crowding * min(2.0, 0.4 + 2 / np.quantile(crowding.flat[pixel], 0.5)))
    pixels = np.empty((side, side, 4), np.uint8)
    pixels[..., :3] = np.moveaxis(np.rint(sums[:3] / np.maximum(sums[3], 1e-20)), 0, -1)
    pixels[..., 3] = 255 * opacity
    return pixels


def _legend_rows(axes: Axes) -> int:
    return max(2, int(_inches(axes)[1] / _LEGEND_ROW_INCHES))


def _fits(axes: Axes, categories: Categories) -> bool:
    return len(categories.names) <= _legend_rows(axes)


def _add_names(axes: Axes, points: Floats, categories: Categories) -> bool:
    """Write the names that have room on their clusters, unless most categories are scattered."""
    places = name_places(points, categories)
    if 2 * len(places) < min(len(categories.names), 100):
        return False
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 9, "path_effects": halo}
    axes.apply_aspect()
    taken: list[Any] = []
    for code, row in places:
        x, y = points[row]
        text = axes.text(x, y, shortened(categories.names[code], 26), zorder=4, **style, **_LITERAL)
        if (box := text.get_window_extent()).count_overlaps(taken):
            text.remove()
        else:
            taken.append(box)
    return True


def _add_legend(axes: Axes, categories: Categories, heading: str | None) -> None:
    shown = categories.largest(_legend_rows(axes) * _LEGEND_COLUMNS - 1)
    texts = [shortened(categories.names[code]) for code in shown]
    colors = [categories.palette[code] for code in shown]
    if n_more := len(categories.names) - len(shown):
        texts, colors = [*texts, f"and {n_more:,} more"], [*colors, "none"]
    markers = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors]
    legend = axes.legend(
        markers,
        texts,
        title=shortened(heading) if heading else None,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=-(-len(texts) // _legend_rows(axes)),
        frameon=False,
        alignment="left",
        handletextpad=0.2,
    )
    for text in [legend.get_title(), *legend.get_texts()]:
        text.set(**_LITERAL)


def _add_color_bar(axes: Axes, numbers: Scale, heading: str | None) -> None:
    colors = ScalarMappable(numbers.norm, COLORMAP)
    bar = axes.figure.colorbar(colors, axes.inset_axes((1.03, 0.2, 0.025, 0.6)), extend="both")
    if isinstance(numbers.norm, LogNorm):
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.12g}"))
    bar.set_label(shortened(heading or ""), **_LITERAL)


def _bytes(palette: list[str]) -> Array:
    return np.frombuffer(bytes.fromhex("".join(palette).replace("#", "")), np.uint8).reshape(-1, 3)


def _as_grid(entries: Any, name: str) -> Array:
    grid = np.asarray(entries)
    if grid.ndim != 2 or grid.size == 0:
        raise ValueError(f"{name} must have the shape (height, width); got {grid.shape}")
    return grid


def _brightness(image: Any, shape: tuple[int, ...]) -> Array:
    """Give an image as one channel from 0 to 1."""
    channels = np.atleast_3d(np.asarray(image, np.float32))
    if channels.shape[:-1] != shape:
        raise ValueError(f"image has shape {np.shape(image)}, but the segments have {shape}")
    grey = channels[..., : 3 if channels.shape[2] >= 3 else 1].mean(axis=2, keepdims=True)
    return np.asarray((grey - grey.min()) / (np.ptp(grey) or 1))
