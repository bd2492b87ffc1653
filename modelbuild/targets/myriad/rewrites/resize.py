"""Resizing."""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import evaluate
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

COORDINATES = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
NEAREST = (("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"))
"""The forms that most networks use, and so the first to stand in for another."""
NUDGE = 1e-4
"""Of a pixel: more than float32 can move a coordinate in an image of the usual size."""


@rewrite("Resize")
def resize(node: Node, b: Rewriter) -> Results:
    """A Resize that the compiler lacks or gets wrong is done by a constant matrix or a Gather for each axis.

    1. It has only nearest and linear over the height and width of rank 4. Rank 3 is given a height of 1.
    2. A blob keeps no scale, only the sizes, whose ratio differs if the scale gives a fractional size.
    3. How the firmware rounds a coordinate that lies between two pixels is unknown.

    The matrices are what onnxruntime makes of an identity, so every mode is exact.
    """
    x, shape = node.inputs[0], _shape(node)
    if node["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return None
    node.outputs[0].shape = shape
    if shape == x.shape:
        return x
    scales = node.inputs[2].value.tolist()
    changed = [
        axis for axis, size in enumerate(shape) if size != x.shape[axis] or (scales and scales[axis] != 1)
    ]
    if node["mode"] != "cubic" and x.kind == "f" and min(changed) >= 2 and len(shape) in (3, 4):
        changes = _form_for_device(node, b, changed)
        if changes is not None and len(shape) == 3:
            target = _target([], [*shape[:2], 1, shape[2]])
            return b.reshape(b.like(node, b.reshape(x, [*x.shape[:2], 1, -1]), *target, **changes), shape)
        if changes is not None:
            is_whole = not scales or np.array_equal(np.multiply(x.shape, scales), shape)
            return None if is_whole and not changes else b.like(node, x, *_target([], shape), **changes)
    for axis in changed:
        if node["mode"] == "nearest":
            x = b.gather(x, _positions(node, b, axis), axis)
        else:
            matrix = _resized(node, b, axis, np.eye(x.shape[axis]))
            picks = np.isin(matrix, (0, 1)).all()
            x = b.gather(x, matrix.argmax(axis=0), axis) if picks else b.mix(x, axis, matrix)
    return x


def _shape(node: Node) -> list[int]:
    """The result's. Runtimes multiply in float32, where 20 * 1.3 is 26. ONNX's inference makes 25 of it."""
    scales = node.inputs[2].value
    if not scales.size:
        return node.outputs[0].shape
    return (np.array(node.inputs[0].shape, np.float32) * scales).astype(int).tolist()


def _form_for_device(node: Node, b: Rewriter, axes: list[int]) -> dict[str, str] | None:
    """The attributes to change, so that one stage is sure to give this result. None if none can."""
    lines = [(node.inputs[0].shape[n], node.outputs[0].shape[n], _positions(node, b, n)) for n in axes]
    own = node["coordinate_transformation_mode"], node["nearest_mode"]
    if node["mode"] == "linear":
        is_same = own[0] in COORDINATES and all(
            np.allclose(_coordinates(old, new, own[0]).clip(0, old - 1), wanted, rtol=1e-6, atol=1e-5)
            for old, new, wanted in lines
        )
        return {} if is_same else None
    for form in (own, *NEAREST):
        if form[0] in COORDINATES and all(_picks_surely(*line, *form) for line in lines):
            return {} if form == own else {"coordinate_transformation_mode": form[0], "nearest_mode": form[1]}
    return None


def _picks_surely(old: int, new: int, wanted: np.ndarray, coordinates: str, rounding: str) -> bool:
    at = _coordinates(old, new, coordinates)
    ratio = max(old, new) / min(old, new)
    # By a power of two, whole coordinates are exact in any arithmetic.
    is_exact = (coordinates, rounding) == NEAREST[0] and np.log2(ratio).is_integer()
    round_ = {"floor": np.floor, "ceil": np.ceil}.get(rounding, np.rint)
    nudges = (0,) if is_exact else (-NUDGE, NUDGE)
    return all(np.array_equal(round_(at + nudge).clip(0, old - 1), wanted) for nudge in nudges)


def _coordinates(old: int, new: int, mode: str) -> np.ndarray:
    """Where each output pixel lies in the input, by the two sizes alone."""
    at = np.arange(new)
    if mode == "align_corners":
        return at * (old - 1) / max(new - 1, 1)
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and new == 1):
        return at * old / new
    return (at + 0.5) * old / new - 0.5


def _positions(node: Node, b: Rewriter, axis: int) -> np.ndarray:
    """Where each output pixel lies in the input, as the node has it."""
    return _resized(node, b, axis, np.arange(node.inputs[0].shape[axis])[None])[0]


def _resized(node: Node, b: Rewriter, axis: int, rows: np.ndarray) -> np.ndarray:
    """What the node does along `axis`, done to each row."""
    scales, new = node.inputs[2].value.tolist(), node.outputs[0].shape[axis]
    # The height is doubled because onnxruntime ignores the scales if no size changes.
    target = _target(scales and [1, 1, 2, scales[axis]], [1, len(rows), 2, new])
    image = rows.astype(np.float32)[None, :, None]
    feed = dict(zip(("x", "roi", "scales", "sizes"), (image, *target), strict=False))
    probe = onnx.helper.make_node("Resize", list(feed), ["y"], **node.attrs)
    return evaluate.run(probe, feed, b.opset)["y"][0, :, 0]


def _target(scales: list[float], sizes: list[int]) -> list[np.ndarray]:
    """A Resize's inputs after the first: its scales or, if there are none, its sizes."""
    nothing = np.zeros(0, np.float32)
    return (
        [nothing, np.array(scales, np.float32)] if scales else [nothing, nothing, np.array(sizes, np.int64)]
    )
