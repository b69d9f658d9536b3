"""Pictures of maps and images, and the interactive report. They need the `plot` extra."""

from entroscale._core.extras import needs_extra

with needs_extra("plot"):
    from entroscale.plot._bands import draw_bands
    from entroscale.plot._coloring import holds_amounts
    from entroscale.plot._figures import draw_map, draw_pixel_values, draw_segmentation
    from entroscale.plot._report import write_report

__all__ = [
    "draw_bands",
    "draw_map",
    "draw_pixel_values",
    "draw_segmentation",
    "holds_amounts",
    "write_report",
]
