"""The band-pass responses of an image or a sound as samples."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from entroscale._core import progress
from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale.io.coding._coded import write_coded_bands
from entroscale.io.media._files import read_media
from entroscale.io.media._media import Media, media_kind
from entroscale.radial import spread_sample
from entroscale.signals import Bands, LocalDivisive, image_bands, magnitude_correlation, sound_bands

_MOST_ROWS = 1 << 17
_FLAT = 1e-9  # Of the largest sample. The filters' rounded taps leave as much of a flat area.


@dataclass(frozen=True)
class BandSamples:
    """An image's or a sound's bands. Each level of each channel is normalized by its own fit."""

    media: Media
    bands: Bands
    n_jobs: int | None = -1

    @classmethod
    def read(cls, path: Path, *, n_jobs: int | None = -1) -> Self:
        """Read a file, and split it by `signals.image_bands` or `signals.sound_bands`."""
        if media_kind(path) is None:
            raise bad_parameter("local", "is for images and sound, but the input is a table")
        media = read_media(path)
        return cls(media, _split(media, dither=True), n_jobs)

    @cached_property
    def divisors(self) -> list[Floats]:
        """Each response's divisor, in the shapes of `bands.levels`."""
        divisors = [np.empty(level.shape) for level in self.bands.levels]
        with progress.task("Normalizing", sum(level.size for level in divisors)) as advance:
            for level, outs in zip(self.bands.levels, divisors, strict=True):
                for responses, out in zip(level, outs, strict=True):
                    fitted = LocalDivisive(n_jobs=self.n_jobs).fit(responses)
                    out[:] = fitted.transform(responses, return_divisors=True)[1]
                    advance(out.size)
        return divisors

    def finest(self) -> tuple[Floats, Floats]:
        """Give the finest bands of the first channel that varies, before and after the division."""
        channels = np.moveaxis(self.media.values, -1, 0)
        first = next((k for k, each in enumerate(channels) if each.min() < each.max()), 0)
        before = self.bands.levels[0][first]
        return before, before / self.divisors[0][first]

    def magnitude_correlations(self) -> dict[str, float]:
        """Give `signals.magnitude_correlation` of those bands, as "before" and "after"."""
        return dict(
            zip(("before", "after"), map(magnitude_correlation, self.finest()), strict=True)
        )

    def training_rows(self) -> Array:
        """Give the finest bands in rows: those of one instant, or of one 2×2 patch of an image.

        Flat ones, such as those of silence or of an opaque alpha channel, are only dither, and are
        left out.
        """
        values = self.media.values
        flat = _FLAT * max(float(values.max()), -float(values.min()))
        is_live = (abs(_rows(_split(self.media, dither=False).levels[0])) > flat).any(axis=1)
        rows = _rows(self.bands.levels[0])
        if (n_live := np.count_nonzero(is_live)) <= rows.shape[1]:
            raise ValueError(
                f"the {self.media.kind} is too small or too flat: its bands give {n_live} rows "
                f"that are not flat, and this needs over {rows.shape[1]}"
            )
        return rows[spread_sample(np.flatnonzero(is_live), _MOST_ROWS)]

    def write_normalized(self, path: Path) -> None:
        """Write a coded `.npz`, from which each sample comes back exactly."""
        write_coded_bands(path, self.media, self.bands, self.divisors)


def _split(media: Media, *, dither: bool) -> Bands:
    return (image_bands if media.kind == "image" else sound_bands)(media.values, dither=dither)


def _rows(level: Floats) -> Floats:
    if level.ndim == 3:
        return level.swapaxes(1, 2).reshape(-1, level.shape[1])
    n_channels, n_bands, height, width = level.shape
    even = level[..., : height // 2 * 2, : width // 2 * 2]
    patches = even.reshape(n_channels, n_bands, height // 2, 2, width // 2, 2)
    return patches.transpose(0, 2, 4, 1, 3, 5).reshape(-1, 4 * n_bands)
