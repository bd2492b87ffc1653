"""A `preprocess` section joined with the model's input: all that was left out, filled in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.port import Port
from modelbuild.check.verify.frames import FRAMES
from modelbuild.edit.preprocess.options import Preprocess, channels, miscount


@dataclass(frozen=True)
class Side:
    port: Port
    color: str | None
    layout: str

    def dim(self, letter: str) -> Any:
        return (self.port.shape or [])[self.layout.index(letter)]


@dataclass(frozen=True)
class Pipeline:
    feed: Side
    """The image that is sent, once it is out of its frame."""
    model: Side
    options: Preprocess

    @property
    def frame(self) -> str | None:
        return self.options.feed.color if self.options.feed.color in FRAMES else None

    @property
    def sent(self) -> Port:
        """The input as the application sees it."""
        if not self.frame:
            return self.feed.port
        dims = {letter: self.feed.dim(letter) for letter in "NHW"} | {"C": 1}
        dims |= {"H": dims["H"] * 3 // 2} if self.frame == "NV12" else {"W": dims["W"] * 2}
        shape = [dims[letter] for letter in self.feed.layout]
        return Port(self.feed.port.name, self.options.feed.dtype or "uint8", shape)

    @property
    def sizes(self) -> tuple[tuple[int, int], tuple[int, int]] | None:
        """The height and width that the image is scaled to, and those that it is then padded or cut to."""
        if (sent := self.options.feed.size) is None:
            return None
        wanted = self.model.dim("H"), self.model.dim("W")
        if (sent.height, sent.width) == wanted:
            return None
        if self.options.resize in (None, "stretch"):
            return wanted, wanted
        pick = min if self.options.resize == "letterbox" else max
        scale = pick(wanted[0] / sent.height, wanted[1] / sent.width)
        return (max(1, round(sent.height * scale)), max(1, round(sent.width * scale))), wanted


def pipelines(sections: Mapping[str, Any], ports: list[Port]) -> dict[str, Pipeline]:
    """One for each section, in the order of the model's inputs."""
    names = [port.name for port in ports]
    for name in sections:
        if name not in names:
            raise BuildError(f'the model has no input "{name}". {closest(name, names)}', ("preprocess", name))
    return {
        port.name: _pipeline(Preprocess.model_validate(sections[port.name]), port)
        for port in ports
        if port.name in sections
    }


def feed_ports(found: Mapping[str, Pipeline], ports: list[Port]) -> list[Port]:
    """The inputs as the application sees them."""
    return [found[port.name].sent if port.name in found else port for port in ports]


def _pipeline(options: Preprocess, port: Port) -> Pipeline:
    feed, trained = options.feed, options.model
    model = Side(port, trained.color or options.sent_color, trained.layout or feed.layout or "NCHW")
    color, layout = options.sent_color, feed.layout or model.layout
    shape = port.shape
    if model.color or feed.size or layout != model.layout or len(options.mean) > 1 or len(options.std) > 1:
        _check_image(options, model)
        dims = {letter: model.dim(letter) for letter in "NCHW"}
        if color:
            dims["C"] = channels(color)
        if feed.size:
            dims |= {"H": feed.size.height, "W": feed.size.width}
        shape = [dims[letter] for letter in layout]
    dtype = "float32" if feed.color in FRAMES else feed.dtype or port.dtype
    pipeline = Pipeline(Side(Port(port.name, dtype, shape), color, layout), model, options)
    if pipeline.frame:
        _check_frame(pipeline)
    return pipeline


def _check_frame(pipeline: Pipeline) -> None:
    sizes, key = (
        [pipeline.feed.dim(letter) for letter in "HW"],
        ("preprocess", pipeline.feed.port.name, "feed"),
    )
    if not all(isinstance(size, int) for size in sizes):
        raise BuildError(
            f"{pipeline.frame} needs a fixed size. The surgery step `set_shapes` gives one.", key
        )
    if pipeline.frame == "NV12" and any(size % 2 for size in sizes):
        raise BuildError(f"NV12 has even sides, and this image is {sizes}. Give such a `feed.size`.", key)


def _check_image(options: Preprocess, model: Side) -> None:
    port = model.port
    key = ("preprocess", port.name)
    if port.shape is None or len(port.shape) != 4:
        raise BuildError(f"the input {port} is not an image: that has four dimensions, NCHW or NHWC.", key)
    count = model.dim("C")
    if model.color and isinstance(count, int) and count != channels(model.color):
        raise BuildError(
            f"read as {model.layout}, the input {port} has {count} channels, and {model.color} has "
            f"{channels(model.color)}. Say what the network takes in `model: {{color, layout}}`.",
            (*key, "model"),
        )
    for name, values in (("mean", options.mean), ("std", options.std)):
        if isinstance(count, int) and len(values) not in (1, count):
            raise BuildError(
                f"{miscount(name, len(values), count)} It is {port}, as {model.layout}.", (*key, name)
            )
    if len(options.padding) > 1 and not model.color:
        raise BuildError(
            "give one number, or say which colours are sent, in `feed.color`.", (*key, "pad_color")
        )
    if options.feed.size and not all(isinstance(model.dim(letter), int) for letter in "HW"):
        raise BuildError(
            f"the input {port} has no fixed size to resize to. The surgery step `set_shapes` gives one.",
            (*key, "feed", "size"),
        )
