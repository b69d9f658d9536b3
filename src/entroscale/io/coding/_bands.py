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


@dataclass(frozen=True)
class BandSamples:
    """An image's or a sound's bands. Each level of each channel is normalized by its own fit."""

    media: Media
    bands: Bands
    n_jobs: int | None = -1

    @classmethod
    def read(cls, path: Path, *, n_jobs: int | None = -1) -> Self:
        """Read a file, and split it by `signals.image_bands` or `signals.sound_bands`."""
        if (kind := media_kind(path)) is None:
            raise bad_parameter("local", "is for images and sound, but the input is a table")
        media = read_media(path)
        return cls(media, (image_bands if kind == "image" else sound_bands)(media.values), n_jobs)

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
        """Give the first channel's finest bands, before and after normalization."""
        before = self.bands.levels[0][0]
        return before, before / self.divisors[0][0]

    def magnitude_correlations(self) -> dict[str, float]:
        """Give `signals.magnitude_correlation` of those bands, as "before" and "after"."""
        return dict(
            zip(("before", "after"), map(magnitude_correlation, self.finest()), strict=True)
        )

    def training_rows(self) -> Array:
        """Give the finest bands in rows: those of one instant, or of one 2×2 patch of an image."""
        level = self.bands.levels[0]
        if self.media.kind == "sound":
            rows = level.swapaxes(1, 2).reshape(-1, level.shape[1])
        else:
            n_channels, n_bands, height, width = level.shape
            even = level[..., : height // 2 * 2, : width // 2 * 2]
            patches = even.reshape(n_channels, n_bands, height // 2, 2, width // 2, 2)
            rows = patches.transpose(0, 2, 4, 1, 3, 5).reshape(-1, 4 * n_bands)
        return spread_sample(rows, _MOST_ROWS)

    def write_normalized(self, path: Path) -> None:
        """Write a coded `.npz`, from which each sample comes back exactly."""
        write_coded_bands(path, self.media, self.bands, self.divisors)
