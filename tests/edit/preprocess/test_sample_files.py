"""Photographs and arrays, as people save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.check.verify import files

RGB = np.random.RandomState(0).randint(0, 256, (4, 6, 3), np.uint8)
GREY = RGB[..., 0]
PORT = Port("x", "uint8", [1, 4, 6, 3])


def read(path, port=PORT, **feed):
    return files.read(path, [port], {"x": feed}).inputs["x"]


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [
        (RGB, RGB),
        (np.dstack([RGB, GREY]), RGB),
        (GREY, np.dstack([GREY] * 3)),
        (GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)),
    ],
    ids=["RGB", "RGBA", "grey", "16 bits"],
)
def test_any_kind_of_picture_gives_three_channels(tmp_path, saved, wanted):
    Image.fromarray(saved).save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path / "a.png"), wanted[None])


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read(tmp_path / "a.png"), RGB[None])


def test_the_feed_gives_the_color_and_the_layout(tmp_path):
    Image.fromarray(square := RGB[:3, :3]).save(tmp_path / "a.png")
    port = Port("x", "float32", [1, 3, 3, 3])
    assert np.array_equal(read(tmp_path / "a.png", port, color="BGR", layout="NHWC")[0], square[..., ::-1])
    assert np.array_equal(read(tmp_path / "a.png", port, layout="NCHW")[0], square.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("shape", "wanted"), [([2, 1, 9, 5], (2, 1, 9, 5)), (["n", 3, "h", "w"], (1, 3, 4, 6))]
)
def test_a_picture_takes_the_ports_size_where_that_is_fixed(tmp_path, shape, wanted):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    assert read(tmp_path / "a.jpg", Port("x", "float32", shape)).shape == wanted


def test_arrays_go_by_name_and_gain_a_batch(tmp_path):
    np.savez(tmp_path / "a.npz", b=np.ones(2), a=np.zeros((1, 2)))
    ports = [Port(name, "float32", [1, 2]) for name in "abc"]
    inputs = files.read(tmp_path / "a.npz", ports[:2]).inputs
    assert {name: value.tolist() for name, value in inputs.items()} == {"a": [[0, 0]], "b": [[1, 1]]}
    with pytest.raises(BuildError, match="no array for c"):
        files.read(tmp_path / "a.npz", ports)


@pytest.mark.parametrize("value", [RGB[:2], RGB / 255, RGB.astype(str)], ids=["shape", "fractions", "text"])
def test_an_array_that_does_not_fit_is_refused(tmp_path, value):
    np.save(tmp_path / "a.npy", value)
    with pytest.raises(BuildError, match="does not fit the input"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.jpg", "a.npy"])
def test_a_pointer_in_place_of_a_sample_is_named(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(BuildError, match="Git LFS pointer"):
        read(tmp_path / name)
