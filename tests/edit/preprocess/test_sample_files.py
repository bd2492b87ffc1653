"""Photographs and arrays, as people save them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.check.verify import files
from modelbuild.edit.preprocess import inputs
from modelbuild.edit.preprocess.pipeline import pipelines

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


DEPTH = np.random.RandomState(0).randint(400, 4000, (4, 6)).astype(np.uint16)
FLOATS = Port("x", "float32", [1, 1, 4, 6])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", DEPTH),
        ("a.pgm", DEPTH),
        ("a.tif", DEPTH),
        ("a.tif", DEPTH.astype(">u2")),
        ("a.tif", -100 * DEPTH.astype(np.int32)),
        ("a.tif", DEPTH / np.float32(-7000)),
    ],
)
def test_a_deep_image_keeps_its_values(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name, FLOATS)[0, 0], values)
    larger = read(tmp_path / name, Port("x", "float32", [1, 3, 8, 12]))
    assert larger.mean() == pytest.approx(values.mean(), rel=1e-4)


def test_a_pgm_of_12_bits_is_not_stretched(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 6 4 4095\n" + DEPTH.astype(">u2").tobytes())
    assert np.array_equal(read(tmp_path / "a.pgm", FLOATS)[0, 0], DEPTH)


def test_a_colour_png_keeps_its_16_bits(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    values = np.dstack([DEPTH, DEPTH * 3, DEPTH * 11])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    header = chunk(b"IHDR", struct.pack(">2I5B", 6, 4, 16, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
    assert np.array_equal(read(tmp_path / "a.png", Port("x", "float32", [1, 4, 6, 3]))[0], values)


def test_floats_that_are_no_bytes_do_not_go_into_bytes(tmp_path):
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "a.tif")
    with pytest.raises(BuildError, match="do not fit the input"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("saved", "span", "wanted"),
    [(GREY, [-1, 1], GREY / 127.5 - 1), (DEPTH, [0, 1], DEPTH / 65535), (DEPTH, [0, 4095], DEPTH)],
)
def test_the_feeds_range_gives_black_and_white(tmp_path, saved, span, wanted):
    Image.fromarray(saved).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path / "a.png", FLOATS, range=span)[0, 0], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("saved", "section", "white"), [(GREY, {"mean": 0.5, "std": 0.2}, 1), (DEPTH, {"divide": 255}, 255)]
)
def test_int8_is_not_calibrated_on_values_that_the_normalization_contradicts(tmp_path, saved, section, white):
    Image.fromarray(saved).save(path := tmp_path / "a.png")
    found = pipelines({"x": section}, [FLOATS])
    with pytest.raises(BuildError, match=r"feed\.range"):
        inputs.read(path, [FLOATS], found, may_guess=False)
    scaled = inputs.read(path, [FLOATS], found)["x"]
    assert scaled.max() == pytest.approx(saved.max() / np.iinfo(saved.dtype).max * white)
    said = pipelines({"x": section | {"feed": {"range": [0, white]}}}, [FLOATS])
    assert np.array_equal(inputs.read(path, [FLOATS], said, may_guess=False)["x"], scaled)


def test_what_file_managers_leave_is_skipped(tmp_path):
    for name in (
        "a.png",
        "Thumbs.db",
        "desktop.ini",
        ".DS_Store",
        "._a.png",
        "a.png:Zone.Identifier",
        "Icon\r",
    ):
        (tmp_path / name).touch()
    assert files.find([tmp_path]) == [tmp_path / "a.png"]
