"""A camera's frames, whose bytes are not one for each value. A port that takes one has a single channel.

NV12 is the rows of luma, then half as many rows of U and V in turn. RAW16 is two bytes a pixel, low first.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.api.port import Port

FRAMES = {"NV12": "RGB", "RAW16": "GRAY"}
"""The colour of the image that each holds."""


def unpacked(port: Port, feed: Mapping[str, Any]) -> tuple[Port, Mapping[str, Any]]:
    """The port and the feed of the image in a frame. They are the same if the feed is no frame."""
    if (frame := feed.get("color")) not in FRAMES:
        return port, feed
    shape, layout = list(port.shape or ()), feed.get("layout") or "NCHW"
    dims: dict[str, Any] = dict(zip(layout[-len(shape) :], shape, strict=True))
    dims |= {"C": 3, "H": dims["H"] * 2 // 3} if frame == "NV12" else {"W": dims["W"] // 2}
    image = replace(port, dtype="uint8" if frame == "NV12" else "uint16", shape=list(dims.values()))
    return image, {"color": FRAMES[frame], "layout": layout}


def packed(image: np.ndarray, port: Port, feed: Mapping[str, Any]) -> np.ndarray:
    """The frame for `port`, from an image as `unpacked` describes it."""
    if (frame := feed.get("color")) not in FRAMES:
        return image
    if frame == "RAW16":
        data = np.ascontiguousarray(image, "<u2").view(np.uint8)
    else:
        data = _nv12(image if feed.get("layout") == "NHWC" else np.moveaxis(image, -3, -1))
    shape = [dim if isinstance(dim, int) else -1 for dim in port.shape or ()]
    return (data.astype(np.int16) - 128 * (port.dtype == "int8")).astype(port.dtype).reshape(shape)


def _nv12(rgb: np.ndarray) -> np.ndarray:
    """BT.601 in the limited range, with the chroma of each square of four pixels averaged."""
    height, width = rgb.shape[-3:-1]
    luma = rgb @ [0.2568, 0.5041, 0.0979] + 16
    squares = rgb.reshape(-1, height // 2, 2, width // 2, 2, 3).mean(axis=(2, 4))
    chroma = squares @ [[-0.1482, 0.4392], [-0.2910, -0.3678], [0.4392, -0.0714]] + 128
    planes = (plane.reshape(len(squares), -1) for plane in (luma, chroma))
    return np.concatenate(list(planes), axis=1).round().astype(np.uint8)
