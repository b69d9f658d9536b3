"""The report: one HTML file that holds its data and its code, and fetches nothing."""

import base64
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np

from entroscale._core.atomic import PathLike, replacing
from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph, graph_in
from entroscale.plot._coloring import Categories, Scale, as_flags, categorize, per_row, scale, tick
from entroscale.plot._findings import Finding, find
from entroscale.plot._geometry import as_map, bounds, name_places

_LEGEND_ROWS = 100
_BINS = 50
_MOST_INLINE = 20_000_000
_SCRIPTS = "data", "painter", "map", "describe", "table", "picture", "report"


@dataclass(frozen=True)
class Report:
    """A finished page, which a notebook shows. `html` is its text."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        if len(self.html) > _MOST_INLINE:
            return (
                f"<p>At {len(self.html) / 1e6:.0f} MB, this report is too large for a notebook. "
                "Write it to a file, and open that.</p>"
            )
        return (
            '<iframe title="Report" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 680px; border: 1px solid #dfe4ea" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


def write_report(
    path: PathLike | None,
    embedding: Any,
    graph: Any = None,
    *,
    names: Any = None,
    labels: Mapping[str, Any] | None = None,
    values: Mapping[str, Any] | None = None,
    flags: Mapping[str, Any] | None = None,
    features: Any = None,
    feature_names: Sequence[str] | None = None,
    row_numbers: Any = None,
    color_by: str | None = None,
    title: str | None = None,
) -> Report:
    """Write a page on which to explore a map, and to select, describe and export its rows.

    The page works offline, and draws every row.

    Args:
        path: The HTML file, or None to write none.
        embedding: Any map. One of three or more dimensions can be turned.
        graph: The fitted graph or estimator behind the map. It adds the bandwidths, each row's
            share of neighbours kept, and the rows that need a look.
        names: A name for each row. If they are sentences, groups are described by keywords.
        labels: Categories to colour by, such as `{"species": species}`.
        values: Numbers to colour by. Any that come as text are shown as they are written.
        flags: True for the rows to ring and list, such as `{"outlier": is_outlier}`.
        features: The rows that were mapped, to say which columns set a group apart. The page gets
            summaries of groups, and no row's own values.
        feature_names: The names of those columns, if `features` is no data frame.
        row_numbers: The number to show for each row, if not its place counted from 0.
        color_by: The colouring on which the page opens. By default it is the first.
        title: The page's heading.

    Returns:
        The page. As a cell's last value, it shows in a notebook.
    """
    from entroscale.plot._summaries import FEWEST_ROWS, Features, stop_words

    points = as_map(embedding)
    n = len(points)
    fitted = _graph_behind(graph, n)
    groups = {key: categorize(per_row(v, n, key)) for key, v in _by_name(labels, "label").items()}
    numbers = {key: scale(per_row(v, n, key)) for key, v in _by_name(values, "value").items()}
    flagged = {key: as_flags(v, n, key) for key, v in _by_name(flags, "flag").items()}
    columns = None if features is None else Features.of(features, feature_names, n)
    texts = None if names is None else list(map(str, per_row(names, n, "names").tolist()))
    measured = _measured(fitted, embedding) if fitted else {}
    colorings: list[tuple[str, Categories | Scale]] = [
        *groups.items(),
        *numbers.items(),
        *((key, _yes_or_no(each)) for key, each in flagged.items()),
        *measured.items(),
    ]
    keys = [key for key, _ in colorings]
    if color_by is not None and color_by not in keys:
        raise ValueError(f"color_by must be one of {keys}; got {color_by!r}")
    opens_on = 0 if color_by is None else keys.index(color_by)
    first = colorings[opens_on][1] if colorings else None
    patches = columns and columns.patches(points)
    data = {
        **_placed(points),
        "names": texts,
        "stopWords": stop_words(texts),
        "rowNumbers": None if row_numbers is None else _row_numbers(row_numbers, n),
        "marked": np.any(list(flagged.values()), axis=0) if flagged else None,
        "markedAs": " and ".join(f"{each.sum():,} flagged as {k}" for k, each in flagged.items()),
        "colorings": [_described(*named, points, columns) for named in colorings],
        "opensOn": opens_on,
        "patches": patches and patches._asdict(),
        "findings": [
            _listed(finding) for finding in find(points, fitted, groups, numbers, flagged, first)
        ],
    }
    page = _render(
        title=title or "Map",
        n_rows=f"{n:,}",
        graph=fitted,
        data=data,
        fewest_summarized=FEWEST_ROWS,
        **(_bandwidths(measured["bandwidth"].values) if fitted else {}),
    ).encode(errors="replace")
    if path is not None:
        with replacing(path) as draft:
            draft.write_bytes(page)
    return Report(page.decode())


def _graph_behind(given: Any, n: int) -> Graph | None:
    if given is None:
        return None
    graph = graph_in(given)
    if graph is None or graph.n_points != n:
        raise ValueError(f"graph must be a graph or an estimator fitted to the map's {n} rows")
    return graph


def _by_name(columns: Any, name: str) -> dict[str, Any]:
    """Take a dict or a data frame, or one bare column."""
    if columns is None:
        return {}
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        return {str(key): column for key, column in columns.items()}
    return {name: columns}


def _row_numbers(given: Any, n: int) -> Array:
    numbers = per_row(np.asarray(given), n, "row_numbers")
    if numbers.dtype.kind not in "iu":
        raise ValueError("row_numbers must be whole numbers")
    return numbers


def _yes_or_no(flags: Array) -> Categories:
    counts = np.bincount(flags, minlength=2)
    return Categories(flags.astype(np.uint8), ["#9db7d5", "#d60f29"], ["no", "yes"], counts)


def _measured(graph: Graph, embedding: Any) -> dict[str, Scale]:
    from entroscale.embedding import map_quality

    # The neighbours alone give the rows' scores, and spare the search for the other scores.
    kept = map_quality(graph.neighbors, embedding, min(10, graph.n_neighbors)).row_scores
    bandwidth = graph.bandwidth.reshape(graph.n_points, -1).mean(axis=1)
    return {
        "bandwidth": scale(bandwidth.astype(np.float32)),
        "neighbours kept": scale(kept.astype(np.float32)),
    }


def _placed(points: Floats) -> dict[str, Any]:
    """Give coordinates about the map's centre, and the room that they need however it turns."""
    lows, highs = bounds(points)
    centred = (points - (lows + highs) / 2) / ((highs - lows).max() or 1)
    reach = np.linalg.norm(centred[:, ::2], axis=1).max(), np.abs(centred[:, 1]).max()
    extent = [max(2 * float(each), 0.01) for each in reach]
    return {"axes": list(centred.T.astype(np.float32)), "extent": extent}


def _described(
    name: str, coloring: Categories | Scale, points: Floats, features: Any
) -> dict[str, Any]:
    common = {"name": name, "codes": coloring.codes, "palette": coloring.palette}
    if isinstance(coloring, Scale):
        numbers = {"values": coloring.values, "texts": coloring.texts, "ticks": coloring.ticks()}
        return common | numbers
    listed = coloring.largest(_LEGEND_ROWS)
    return {
        **common,
        "names": coloring.names,
        "unlabelled": coloring.unlabelled,
        "legend": np.column_stack([listed, coloring.counts[listed]]).tolist(),
        "places": name_places(points, coloring),
        "markers": features.markers(coloring, listed) if features else {},
    }


def _listed(finding: Finding) -> dict[str, Any]:
    return {**vars(finding), "count": len(finding.rows)}


def _bandwidths(bandwidths: Floats) -> dict[str, Any]:
    logs = np.log(bandwidths[(bandwidths > 0) & (bandwidths < np.inf)].astype(np.float64))
    span = (logs.min() - 0.05, logs.max() + 0.05) if len(logs) else (-1, 1)
    counts = np.histogram(logs, _BINS, span)[0]
    quantiles = np.quantile(bandwidths, [0, 0.5, 1], method="nearest")
    return {
        "histogram": np.ceil(100 * counts / max(1, counts.max())).astype(int).tolist(),
        "bandwidths": dict(zip(("least", "median", "greatest"), map(tick, quantiles), strict=True)),
    }


def _packed(array: Array) -> dict[str, str]:
    """Give what the page turns back into a typed array. Whole numbers take the fewest bytes."""
    if array.dtype.kind != "f":
        kind = np.min_scalar_type(int(array.max(initial=0)))
        array = array.astype(kind if kind.itemsize < 8 and array.min(initial=0) >= 0 else float)
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    name = f"{array.dtype.name.capitalize()}Array"
    return {"type": name, "bytes": base64.b64encode(raw).decode()}


def _render(**parts: Any) -> str:
    with needs_extra("plot"):  # Those who only draw pictures need not wait for it.
        import jinja2

    def text_of(name: str) -> str:
        return files(__package__).joinpath(f"page/{name}").read_text("utf-8")

    environment = jinja2.Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": _packed}
    return environment.from_string(text_of("report.html")).render(
        style=text_of("report.css"),
        libraries=text_of("libraries/bundle.js"),
        script="\n".join(text_of(f"{name}.js") for name in _SCRIPTS),
        **parts,
    )
