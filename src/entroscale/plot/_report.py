"""The report: one HTML file that holds its data, its code and Bokeh, and fetches nothing."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np

from entroscale._core.atomic import PathLike, replacing
from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.plot._coloring import (
    Categories,
    Scale,
    as_map,
    categorize,
    per_row,
    scale,
    square_around,
)
from entroscale.plot._findings import find

_LEGEND_ROWS = 100
_BINS = 50


def write_report(
    path: PathLike,
    embedding: Any,
    graph: Any,
    *,
    names: Any = None,
    labels: Mapping[str, Any] | None = None,
    values: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> None:
    """Write a page with the map, the bandwidths and the rows that need a look.

    The page works offline. It holds every row, draws up to 50,000 of those in view, and brings
    in the rest on zooming.

    Args:
        path: The HTML file.
        embedding: The map, one row for each of the graph's.
        graph: The fitted `TSNE` or `EntropicAffinity` behind the map.
        names: A name for each row, shown on hovering.
        labels: Categories to colour by, such as `{"species": species}`.
        values: Numbers to colour by. The bandwidth is always among them.
        title: The page's heading.
    """
    with needs_extra("plot"):  # Those who only draw pictures need not wait for these.
        import jinja2

        from entroscale.plot._charts import charts

    points, graph = as_map(embedding), getattr(graph, "graph_", graph)
    n = len(points)
    if not isinstance(graph, Graph) or graph.n_points != n:
        raise ValueError(
            f"graph must be a TSNE or an EntropicAffinity fitted to the map's {n} rows"
        )
    groups = {key: categorize(per_row(v, n, key)) for key, v in _by_name(labels, "label").items()}
    numbers = {key: scale(per_row(v, n, key)) for key, v in _by_name(values, "value").items()}
    bandwidth = scale(graph.bandwidth.reshape(n, -1).mean(axis=1))
    row_names = None if names is None else list(map(str, per_row(names, n, "names").tolist()))
    left, bottom, side = square_around(points)
    x, y = ((points - (left, bottom)) / side).astype(np.float32).T
    colorings: list[tuple[str, Categories | Scale]] = [*groups.items(), *numbers.items()]
    data = {
        "x": _packed(x),
        "y": _packed(y),
        "names": row_names,
        "colorings": [_described(*named) for named in [*colorings, ("bandwidth", bandwidth)]],
    }
    folder = files(__package__)
    environment = jinja2.Environment(autoescape=True)
    # Bokeh's references depend on the order of the keys, which Jinja would sort.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(folder.joinpath("report.html").read_text("utf-8"))
    library, figures = charts(_histogram(bandwidth.values))
    page = template.stream(
        title=title or "t-SNE map",
        graph=graph,
        bandwidths=_summary(bandwidth.values),
        findings=find(points, graph, groups, numbers),
        data=data,
        library=library,
        figures=figures,
        script=folder.joinpath("report.js").read_text("utf-8"),
    )
    with replacing(path) as draft:
        page.dump(str(draft), "utf-8", errors="replace")


def _by_name(columns: Any, name: str) -> dict[str, Any]:
    """Take a dict or a data frame, or one bare column."""
    if columns is None:
        return {}
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        return {str(key): column for key, column in columns.items()}
    return {name: columns}


def _packed(array: Array) -> dict[str, str]:
    """Give what the page turns back into a typed array."""
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return {
        "type": f"{array.dtype.name.capitalize()}Array",
        "bytes": base64.b64encode(raw).decode(),
    }


def _described(name: str, coloring: Categories | Scale) -> dict[str, Any]:
    codes = coloring.codes.astype(np.min_scalar_type(len(coloring.palette) - 1))
    common = {"name": name, "codes": _packed(codes), "palette": coloring.palette}
    if isinstance(coloring, Scale):
        ticks = [f"{tick:.3g}" for tick in coloring.norm.inverse(np.linspace(0, 1, 3))]
        with np.errstate(over="ignore"):
            return {**common, "values": _packed(coloring.values.astype(np.float32)), "ticks": ticks}
    listed = coloring.largest(_LEGEND_ROWS)
    legend = np.column_stack([listed, coloring.counts[listed]]).tolist()
    return {**common, "names": coloring.names, "legend": legend}


def _histogram(bandwidths: Floats) -> tuple[Array, Array]:
    logs = np.log(bandwidths[(bandwidths > 0) & (bandwidths < np.inf)])
    span = (logs.min() - 0.05, logs.max() + 0.05) if len(logs) else (-1, 1)
    counts, edges = np.histogram(logs, _BINS, span)
    return counts, np.exp(edges)


def _summary(bandwidths: Floats) -> dict[str, str]:
    shares = {"least": 0, "5%": 0.05, "median": 0.5, "95%": 0.95, "greatest": 1}
    quantiles = np.quantile(bandwidths, list(shares.values()), method="nearest")
    return {name: f"{value:.3g}" for name, value in zip(shares, quantiles, strict=True)}
