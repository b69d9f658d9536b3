"""Local normalization beside scipy.ndimage, and the GDN layer beside CompressAI's."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks.harness import Case, Peer, whole
from benchmarks.suites.normalization import values_agree


def fitted_bands(name):
    from skimage import data

    bands = es.signals.image_bands(getattr(data, name)()).levels[0][0]
    return bands, es.LocalNormalization().fit(bands)


def our_bands(job):
    bands, fitted = job
    return fitted.transform(bands)


def ndimage_bands(job):
    from scipy import ndimage

    bands, fitted = job
    energies, out = bands**2, np.empty(bands.shape)
    for band, windows in enumerate(fitted.weights_):
        pool = np.full(bands.shape[1:], fitted.constants_[band])
        for other, window in enumerate(windows, band - fitted.band_radius):
            if window.any():  # Within a window, ndimage skips the zeros, as we do.
                pool += ndimage.correlate(energies[other], window, mode="mirror")
        np.divide(bands[band], np.sqrt(pool, out=pool), out=out[band])
    return out


def layers_and_batch(*shape):
    import torch

    from benchmarks.compressai_layer import gdn_class

    torch.manual_seed(0)
    layers = {"ours": es.torch.GDN(shape[1]), "theirs": gdn_class()(shape[1])}
    return layers, torch.randn(shape, requires_grad=True), torch.randn(shape)


def both_passes(who, job):
    import torch

    layers, x, slopes = job
    layer = layers[who]
    return torch.autograd.grad(layer(x), (x, layer.beta, layer.gamma), slopes)[2].numpy()


def gradients_agree(_, ours, theirs):
    error = abs(ours - theirs).max() / abs(theirs).max()
    assert error < 1e-4, f"the gradients in γ differ by {error:.0e}"
    return f"gradients in γ within {error:.0e}"


CASES = [
    *(
        Case(
            f"local normalization, the finest bands of {size} pixels",
            partial(fitted_bands, name),
            our_bands,
            [Peer("scipy.ndimage", ndimage_bands, 3)],
            values_agree,
            whole,
        )
        for name, size in [("camera", "512×512"), ("retina", "1,411×1,411")]
    ),
    *(
        Case(
            f"GDN forward and backward, {'×'.join(map(str, shape))}",
            partial(layers_and_batch, *shape),
            partial(both_passes, "ours"),
            [Peer("CompressAI", partial(both_passes, "theirs"), floor)],
            gradients_agree,
            whole,
        )
        # A small batch runs the same operations as CompressAI's, and is level by construction.
        for shape, floor in [((8, 128, 128, 128), 1), ((8, 192, 32, 32), 0.7)]
    ),
]
