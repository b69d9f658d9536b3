"""Images and sounds split into bands by orthonormal filter banks, and put together again."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array, Floats
from entroscale.signals._blocks import as_signal

DITHER = 0.45
"""The most that dither moves a sample, so that rounding takes it off again."""

_FLOAT_STEP = 2.0**-15  # Of the largest sample, as if it had 16 bits.
_WAVELET = {"wavelet": "db4", "mode": "periodization"}
_LEVELS = 3
_SOUND_BANDS = 32
_PAIRS_RANKED = 1 << 15


@dataclass(frozen=True)
class Bands:
    """A signal's band-pass responses.

    Attributes:
        levels: Arrays of shape (channels, bands, ...), the finest first. An image has three, each
            with horizontal, vertical and diagonal detail. A sound has one, with 32 frequencies.
        rest: What the bands leave of an image: a small, blurred copy. For a sound it is empty.
        shape: The signal's shape.
        noise: The dither of a signal of floats, if it has any, since rounding cannot remove that.
    """

    levels: list[Floats]
    rest: Floats
    shape: tuple[int, ...]
    noise: Floats | None = None

    def assemble(self, levels: list[Floats] | None = None) -> Floats:
        """Put the signal together again, from `levels` in place of its own if they are given.

        The result is float64. Round it to get whole numbers back, which also removes the dither.
        """
        given = self.levels if levels is None else [np.asarray(each) for each in levels]
        n_axes = self.levels[0].ndim - 2
        shapes = _level_shapes(self.shape, n_axes)
        if [each.shape for each in given] != shapes:
            raise ValueError(f"the levels of a signal of shape {self.shape} have shapes {shapes}")
        if n_axes == 1:
            frames = _lapped(_dct(given[0].swapaxes(1, 2)), -1)
            channels = frames.reshape(len(frames), -1)
        else:
            channels = self.rest
            for level in reversed(given):
                coarse = channels[:, : level.shape[2], : level.shape[3]]
                channels = _pywt().idwt2((coarse, tuple(level.swapaxes(0, 1))), **_WAVELET)
        signal = np.moveaxis(channels, 0, -1)[tuple(map(slice, self.shape[:n_axes]))]
        signal = signal.reshape(self.shape)
        return signal if self.noise is None else signal - self.noise


def image_bands(image: ArrayLike, *, dither: bool = True) -> Bands:
    """Split an image into three levels of PyWavelets' db4 wavelets.

    Args:
        image: Pixels of shape (height, width) or (height, width, channels).
        dither: Add noise of under half a step, the same every time, so that a flat area does not
            give exact zeros. Floats have no step, so only their flat areas get it, as for 16 bits.
    """
    signal = as_signal(image, 2, "image")
    (rest, noise), levels = _channels(signal, 2, dither), []
    for _ in range(_LEVELS):
        rest, details = _pywt().dwt2(rest, **_WAVELET)
        levels.append(np.stack(details, axis=1))
    return Bands(levels, rest, signal.shape, noise)


def sound_bands(samples: ArrayLike, *, dither: bool = True) -> Bands:
    """Split a sound into 32 bands of equal width, by the modified discrete cosine transform.

    Args:
        samples: Samples of shape (frames,) or (frames, channels).
        dither: As for `image_bands`.
    """
    signal = as_signal(samples, 1, "samples")
    channels, noise = _channels(signal, 1, dither)
    channels = np.pad(channels, [(0, 0), (0, -len(signal) % _SOUND_BANDS)])
    frames = _lapped(channels.reshape(len(channels), -1, _SOUND_BANDS), 1)
    level = np.ascontiguousarray(_dct(frames).swapaxes(1, 2))
    return Bands([level], np.empty(0), signal.shape, noise)


def magnitude_correlation(responses: ArrayLike) -> float:
    """Give the rank correlation between the magnitudes of adjacent responses.

    It is Spearman's, averaged over the bands and the further axes of an array of shape
    (bands, ...), on up to 32,768 pairs for each. A band of equal magnitudes counts as 0.
    """
    from scipy.stats import spearmanr

    found = []
    for band in abs(np.asarray(responses)):
        for along in (np.moveaxis(band, axis, 0) for axis in range(band.ndim)):
            pairs = along[:-1].ravel(), along[1:].ravel()
            if len(pairs[0]) > _PAIRS_RANKED:
                chosen = np.random.default_rng(0).choice(len(pairs[0]), _PAIRS_RANKED, False)
                pairs = pairs[0][chosen], pairs[1][chosen]
            if len(pairs[0]) > 2:
                found.append(spearmanr(*pairs).statistic if np.ptp(pairs, axis=1).all() else 0.0)
    return float(np.mean(found)) if found else 0.0


def _dct(frames: Floats) -> Floats:
    """Give the cosine transform of type 4, which is its own inverse."""
    from scipy import fft

    return np.asarray(fft.dct(frames, 4, norm="ortho"))


def _pywt() -> Any:
    with needs_extra("signals"):
        import pywt
    return pywt


def _channels(signal: Array, n_axes: int, dither: bool) -> tuple[Floats, Floats | None]:
    """Give the signal as floats with its channels first, and the `noise` of its `Bands`."""
    channels = np.moveaxis(signal.reshape(*signal.shape[:n_axes], -1), -1, 0)
    is_flat = _is_flat(channels) if dither and signal.dtype.kind == "f" else np.array(dither)
    if not is_flat.any():
        return channels.astype(np.float64, order="C"), None
    noise = np.random.default_rng(0x5CA1E_D17).uniform(-DITHER, DITHER, channels.shape)
    if signal.dtype.kind != "f":
        return np.add(noise, channels, out=noise), None
    noise *= is_flat
    noise *= _FLOAT_STEP * float(abs(signal).max())
    return noise + channels, np.moveaxis(noise, 0, -1).reshape(signal.shape)


def _is_flat(channels: Array) -> Array:
    """Mark the samples that equal the one before them, along any axis."""
    is_flat = np.zeros(channels.shape, bool)
    for axis in range(1, channels.ndim):
        along = channels.swapaxes(0, axis)
        is_flat.swapaxes(0, axis)[1:] |= along[1:] == along[:-1]
    return is_flat


def _level_shapes(shape: tuple[int, ...], n_axes: int) -> list[tuple[int, ...]]:
    n_channels = math.prod(shape[n_axes:])
    if n_axes == 1:
        return [(n_channels, _SOUND_BANDS, -(-shape[0] // _SOUND_BANDS))]
    return [(n_channels, 3, *(-(-n // 2**k) for n in shape[:2])) for k in range(1, _LEVELS + 1)]


def _lapped(frames: Floats, sign: int) -> Floats:
    """Fold each frame's ends into its neighbours' by a sine window, in place. −1 unfolds them."""
    half = _SOUND_BANDS // 2
    angles = sign * np.pi / 4 * (1 - (np.arange(half) + 0.5) / half)
    before, after = frames[:, :-1, : half - 1 : -1], frames[:, 1:, :half]
    before[:], after[:] = (
        np.cos(angles) * before - np.sin(angles) * after,
        np.cos(angles) * after + np.sin(angles) * before,
    )
    return frames
