import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from darknet_py.dataset.resize import resize_frame, resize_image


@given(st.tuples(*[st.integers(1, 70)] * 4), st.sampled_from([1, 3, 4]))
def test_a_frame_is_resized_to_the_same_bits_as_an_image(sides, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (*sides[:2], channels), np.uint8)
    assert np.array_equal(resize_frame(pixels, *sides[2:]), resize_image(pixels, *sides[2:]))
