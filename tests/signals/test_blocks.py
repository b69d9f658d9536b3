import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from entroscale.signals import image_blocks, sound_blocks


@pytest.mark.parametrize(
    ("cut", "shape"),
    [
        (image_blocks, (1, 1)),
        (image_blocks, (9, 12)),
        (image_blocks, (10, 7, 3)),
        (sound_blocks, (1,)),
        (sound_blocks, (100, 2)),
    ],
)
def test_any_size_comes_back(cut, shape):
    signal = np.random.default_rng(0).integers(-(2**31), 2**31, shape, np.int32)
    blocks = cut(signal, 3)
    assert_allclose(blocks.rows.sum(axis=1), 0, atol=1e-4)
    assert_array_equal(np.rint(blocks.assemble()), signal)


def test_blocks_run_in_reading_order_one_channel_at_a_time():
    image = np.random.default_rng(0).integers(256, size=(4, 6, 2), dtype=np.uint8)
    blocks = image_blocks(image, 2)
    patch = image[2:4, 2:4, 1].ravel()
    assert blocks.means[6 + 4] == patch.mean()
    assert_array_equal(blocks.rows[6 + 4], patch - patch.mean())
    assert blocks.assemble(np.zeros((12, 4)))[3, 3, 1] == patch.mean()


def test_flat_and_partial_blocks_are_not_informative():
    blocks = sound_blocks([1, 2, 3, 0.1, 0.1, 0.1, 4, 5], 3)
    assert blocks.informative().tolist() == [True, False, False]
    assert not blocks.rows[1].any()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: image_blocks(np.zeros(5)), "2 axes"),
        (lambda: sound_blocks([]), "empty"),
        (lambda: sound_blocks([0, np.nan]), "NaN"),
        (lambda: sound_blocks([1e308, -1e308], 2), "too large"),
        (lambda: sound_blocks([0, 1], 1), "size"),
        (lambda: image_blocks([[0]], 10**7), "memory"),
        (lambda: sound_blocks([0, 1], 2).assemble(np.zeros((2, 2))), "shape"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
