import numpy as np
import pytest
from skimage import color

from entroscale.signals import pixel_rows, zigzag_order


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("dtype", "full"), [(np.uint8, 255), (np.uint16, 65535), (float, 1)])
def test_colours_match_scikit_image(channels, dtype, full):
    image = (np.random.default_rng(0).random((130, 131, channels)) * full).astype(dtype)
    image[0, :2] = [[0], [full]]
    rgb = (image / full)[..., {1: [0, 0, 0], 2: [0, 0, 0, 1]}.get(channels, slice(None))]
    expected = color.rgb2luv(rgb if channels % 2 else color.rgba2rgb(rgb))
    rows = pixel_rows(image)
    np.testing.assert_array_equal(rows[:, :2], np.argwhere(np.ones((130, 131))))
    np.testing.assert_allclose(rows[:, 2:], expected.reshape(-1, 3), atol=1e-9)


def test_grey_needs_no_channel_axis():
    assert pixel_rows([[False, True]])[:, 2] == pytest.approx([0, 100])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros(4), "shape"),
        (np.zeros((2, 2, 5)), "shape"),
        (np.full((2, 2), 255.0), "from 0 to 1"),
        (np.full((2, 2), np.nan), "from 0 to 1"),
    ],
)
def test_what_is_no_image_is_refused(image, cause):
    with pytest.raises(ValueError, match=cause):
        pixel_rows(image)


def test_zigzag_turns_at_the_end_of_each_row():
    assert zigzag_order(3, 3).tolist() == [0, 1, 2, 5, 4, 3, 6, 7, 8]
