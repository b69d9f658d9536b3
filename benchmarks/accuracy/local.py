"""Local normalization of scikit-image's photographs, beside a fixed Gaussian window.

It was tuned on camera and astronaut, which are left out here.
"""

import numpy as np
from scipy import ndimage, stats
from skimage import color, data

import entroscale as es
from entroscale.signals import image_bands, magnitude_correlation

PHOTOGRAPHS = [
    *("brick", "cell", "chelsea", "clock", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "page", "retina", "rocket", "text"),
]
MOST_CORRELATION = 0.15


def grey(name):
    image = getattr(data, name)()
    return np.rint(255 * color.rgb2gray(image)).astype(np.uint8) if image.ndim == 3 else image


def fixed_window(bands):
    return bands / np.sqrt(1 / 12 + ndimage.gaussian_filter(bands**2, (0, 2, 2)))


def noise_with_zeros_of(bands):
    """Give the best that a division could leave: independent noise wherever the bands are not 0."""
    is_zero = abs(bands) < 1e-9 * abs(bands).max()
    return np.where(is_zero, bands, np.random.default_rng(0).normal(size=bands.shape))


def report():
    print(
        "| Photograph | Before | Fixed window | Ours | Ours, no dither | Noise, same zeros "
        "| Kurtosis before | After |"
    )
    print("|---" * 8 + "|")
    table = []
    for name in PHOTOGRAPHS:
        bands, plain = (image_bands(grey(name), dither=d).levels[0][0] for d in (True, False))
        ours, undithered = (es.LocalNormalization().fit_transform(X) for X in (bands, plain))
        results = bands, fixed_window(bands), ours, undithered, noise_with_zeros_of(plain)
        row = [magnitude_correlation(X) for X in results]
        table.append(row + [stats.kurtosis(X, axis=(1, 2)).mean() for X in (bands, ours)])
        print(f"| {name} |", " | ".join(f"{x:.2f}" for x in table[-1]), "|")
    sizes = abs(np.array(table))
    for name, summary in ("Median size", np.median(sizes, axis=0)), ("Largest", sizes.max(axis=0)):
        print(f"| {name} |", " | ".join(f"{x:.2f}" for x in summary), "|")
    lost = [name for name, row in zip(PHOTOGRAPHS, sizes, strict=True) if row[1] < row[2]]
    print("\nThe fixed window leaves less in:", ", ".join(lost) or "none")
    return bool(sizes[:, 2].max() < MOST_CORRELATION)
