"""Band-pass responses before and after normalization."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from entroscale._core.atomic import PathLike
from entroscale.plot._figures import Picture, _written

_MOST_BANDS = 8
_MOST_SIDE = 1500  # Larger bands are thinned: averaging them would grey out the normalized ones.


def draw_bands(before: ArrayLike, after: ArrayLike, path: PathLike | None = None) -> Figure:
    """Draw responses above their normalized values, with 0 as mid grey.

    Args:
        before: Responses of shape (bands, height, width), of which up to 8 bands are drawn side by
            side; or of shape (bands, time), which are drawn as one picture with a row for each.
        after: The normalized responses. Of complex ones, the real part is drawn.
        path: Where to write the picture. The suffix picks the format, such as .png, .pdf or .svg.
    """
    stages = {"before": np.real(before), "after": np.real(after)}
    shape = stages["before"].shape
    if len(shape) not in (2, 3) or 0 in shape or stages["after"].shape != shape:
        raise ValueError(
            "before and after must share a shape: (bands, time) or (bands, rows, columns)"
        )
    is_sound = len(shape) == 2
    n_columns = 1 if is_sound else min(shape[0], _MOST_BANDS)
    aspect = 0.28 if is_sound else min(max(shape[1] / shape[2], 0.25), 2) / max(n_columns, 2)
    figure = Picture((9, 18 * aspect + 0.6), layout="constrained")
    step = -(-max(shape[1:]) // _MOST_SIDE)
    rows = figure.subplots(2, n_columns, squeeze=False)
    for row, (stage, responses) in zip(rows, stages.items(), strict=True):
        panels = responses[None, :, ::step] if is_sound else responses[:n_columns, ::step, ::step]
        reach = float(np.quantile(abs(panels), 0.99)) or 1.0
        for band, (axes, panel) in enumerate(zip(row, panels, strict=True)):
            image = axes.imshow(panel, "gray", vmin=-reach, vmax=reach, interpolation="nearest")
            if is_sound:
                image.set_extent((0, shape[1], shape[0] - 0.5, -0.5))
                axes.set(title=stage, xlabel="frame", ylabel="band", aspect="auto")
                axes.invert_yaxis()
            else:
                axes.set(title=f"band {band}, {stage}", xticks=[], yticks=[])
    return _written(figure, path)
