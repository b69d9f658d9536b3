"""The report's Bokeh figures. The map starts empty, and report.js fills it."""

from typing import Any

from bokeh.embed import json_item
from bokeh.events import MouseLeave, MouseMove, RangesUpdate, Reset
from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    CustomJSTickFormatter,
    LinearColorMapper,
    Range1d,
    WheelZoomTool,
)
from bokeh.plotting import figure
from bokeh.resources import Resources
from bokeh.transform import transform

from entroscale._core.typing import Array

_MAP_PIXELS = 680
_INK = "#1f5fa8"


def charts(histogram: tuple[Array, Array]) -> tuple[list[str], dict[str, Any]]:
    """Give Bokeh's scripts, and the figures by the id of the element that shows each."""
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw
    return library, {"map": json_item(_map()), "histogram": json_item(_histogram(*histogram))}


def _map() -> Any:
    zoom = WheelZoomTool(maintain_focus=False, speed=1 / 300)
    plot: Any = figure(
        name="map",
        frame_width=_MAP_PIXELS,
        frame_height=_MAP_PIXELS,
        x_range=Range1d(start=0, end=1),
        y_range=Range1d(start=0, end=1),
        x_axis_type=None,
        y_axis_type=None,
        tools=["pan", zoom, "zoom_in", "zoom_out", "reset", "save"],
        active_scroll=zoom,
        # A plain canvas, thinned while it moves, is quick on machines with no GPU too.
        lod_threshold=5000,
    )
    plot.toolbar.logo = None
    points = ColumnDataSource({"x": [], "y": [], "shade": []})
    colors = transform("shade", LinearColorMapper(palette=[_INK], low=0, high=1, name="colors"))
    plot.scatter(source=points, x="x", y="y", fill_color=colors, line_color=None, name="points")
    plot.scatter(
        x=[], y=[], size=18, fill_color=None, line_color="black", line_width=2, name="ring"
    )
    calls = {MouseMove: "hover(cb_obj)", MouseLeave: "hover(null)", RangesUpdate: "drawSoon()"}
    for event, call in {**calls, Reset: "drawSoon()"}.items():
        plot.js_on_event(event, CustomJS(code=f"report.{call}"))
    return plot


def _histogram(counts: Array, edges: Array) -> Any:
    plot: Any = figure(
        height=240,
        sizing_mode="stretch_width",
        x_axis_type="log",
        x_axis_label="bandwidth",
        y_axis_label="rows",
        toolbar_location=None,
        tools="",
        tooltips=[("bandwidth", "@left to @right"), ("rows", "@top")],
    )
    bars = {"left": edges[:-1], "right": edges[1:], "top": counts}
    plot.quad("left", "right", "top", 0, source=bars, fill_color=_INK, line_color="white")
    plot.xaxis.formatter = CustomJSTickFormatter(code="return String(+tick.toPrecision(4))")
    plot.axis.axis_label_text_font_style = "normal"
    plot.y_range.start = 0
    plot.xgrid.visible = False
    return plot
