import numpy as np
import pytest

from entroscale._core import simd
from entroscale._core.compile import inlined, kernel


@inlined
def _blend(a, b):
    return simd.where(a < b, simd.multiply_add(a, 2, b), simd.sqrt(simd.absolute(1 - a)) / b)


@kernel
def _arithmetic(a, b, out):
    x, y = simd.load(a, 0), simd.load(b, 0)
    simd.store(out, 0, _blend(x, y))
    x += 1
    simd.store(out, 16, simd.maximum(simd.floor(x), simd.minimum(simd.rint(y), 0)))
    simd.store(out, 32, simd.swap_lanes(y, 5))
    simd.store(out, 48, simd.gather(b, 15 - simd.lane_numbers()) * simd.splat(simd.entry(a, 3)))
    return simd.total(y), simd.smallest(y), simd.largest(y)


@kernel
def _masks(values, n, kept):
    simd.prefetch(values, 0)
    inside = simd.lane_numbers() < n
    x = simd.load_where(values, 0, inside)
    chosen = inside & (x > 0)
    simd.store_where(kept, 0, x, chosen)
    return simd.count(chosen)


@kernel
def _powers_of_two(exponents, out):
    biased = simd.convert(simd.load(exponents, 0), np.int64) + 1023
    simd.store(out, 0, simd.reinterpret(biased << 52, np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_matches_numpy(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 16)).astype(dtype)
    out = np.empty((4, 16), dtype)
    reductions = _arithmetic(a, b, out)
    expected = [
        np.where(a < b, 2 * a + b, np.sqrt(abs(1 - a)) / b),
        np.maximum(np.floor(a + 1), np.minimum(np.rint(b), 0)),
        b[np.arange(16) ^ 5],
        b[::-1] * a[3],
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    np.testing.assert_allclose(reductions, [b.sum(), b.min(), b.max()], rtol=1e-5)


def test_masks_touch_only_their_lanes():
    values = np.array([1, -2, 3, 4, 5], np.float32)
    kept = np.full(5, 9, np.float32)
    assert _masks(values, 4, kept) == 3
    assert kept.tolist() == [1, 9, 3, 4, 9]


@kernel
def _pack_positive(values, out):
    for row in range(len(values)):
        lanes = simd.load(values[row], 0)
        simd.store_packed(out[row], 0, lanes, lanes > 0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float64])
def test_every_choice_of_lanes_is_packed_in_order_within_one_vector(dtype):
    chosen = (np.arange(1 << 16)[:, None] >> np.arange(16)) & 1 == 1
    values = np.where(chosen, np.arange(1, 17), -1).astype(dtype)
    out = np.full((len(values), 17), 99, dtype)
    _pack_positive(values, out)
    np.testing.assert_array_equal(out[np.arange(17) < chosen.sum(axis=1)[:, None]], values[chosen])
    assert (out[:, 16] == 99).all()


def test_bits_can_be_reinterpreted():
    exponents, out = np.arange(-8.0, 8.0), np.empty(16)
    _powers_of_two(exponents, out)
    np.testing.assert_array_equal(out, 2**exponents)
