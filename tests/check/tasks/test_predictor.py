"""A photograph goes in, and positions come back in its own pixels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rectangles import picture, predictor

from modelbuild.check.tasks import drawing, photograph


def bright_box(inputs):
    """The box around the red pixels, as the decoder `boxes` reads it."""
    red = inputs["image"][0, 0]
    rows, columns = np.nonzero(red > 127)
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / (red.shape[::-1] * 2)
    return {"boxes": box.reshape(1, 1, 4), "scores": np.array([[[0.9, 0, 0]]])}


@settings(max_examples=25)
@given(
    st.sampled_from(
        [{}, {"resize": "letterbox"}, {"resize": "crop"}, {"resize": "crop", "crop_ratio": 0.875}]
    ),
    st.booleans(),
    st.tuples(st.integers(40, 200), st.integers(40, 200)),
)
def test_a_box_comes_back_where_the_object_is(fit, antialias, size):
    x, y = size[0] // 2, size[1] // 2
    box = [x - 12, y - 8, x + 6, y + 11]
    found = predictor(bright_box, shape=[1, 3, 48, 64], antialias=antialias, **fit)(picture({0: box}, size))
    np.testing.assert_allclose(found.prediction.boxes, [box], atol=max(size) / 48 / 2 + 0.75)


def test_letterboxing_pads_with_its_colour_and_the_feed_is_followed():
    feed = {"color": "BGR", "layout": "NHWC", "range": [0, 1]}
    model = predictor(None, shape=[2, 4, 4, 3], feed=feed, resize="letterbox", pad_color=[51, 0, 0])
    sent = model.fit(Image.new("RGB", (8, 4), (0, 102, 255))).inputs["image"]
    np.testing.assert_allclose(sent[1, :, 0], [[0, 0, 0.2], [1, 0.4, 0], [1, 0.4, 0], [0, 0, 0.2]], atol=1e-6)


def test_a_photograph_is_turned_as_its_exif_tag_says(tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    picture({0: [0, 0, 16, 16]}, (32, 16)).save(tmp_path / "a.JPG", exif=tags)
    upright = photograph.read(tmp_path / "a.JPG")
    assert upright.size == (16, 32) and upright.getpixel((8, 4))[0] > 200


@pytest.mark.parametrize("longest", [None, 64])
def test_a_box_is_drawn_in_its_place(longest):
    image = picture({0: [32, 40, 96, 80]})
    found = predictor(bright_box)(image)
    drawn, scale = drawing.draw(image, found, ["<b>\n", "g", "b"], longest), (longest or 128) / 128
    assert drawn.getpixel((int(64 * scale), int(79.5 * scale))) == drawing.COLORS[0]
    assert drawn.getpixel((int(64 * scale), int(60 * scale))) == (255, 0, 0)
    assert image.getpixel((64, 79)) == (255, 0, 0)
