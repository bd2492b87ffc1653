"""Resizing."""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import evaluate
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

COORDINATES = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")


@rewrite("Resize")
def resize(node: Node, b: Rewriter) -> Results:
    """A Resize that the compiler lacks is done one axis at a time, by a constant matrix or a Gather.

    It has only nearest and linear over the height and width of rank 4. Rank 3 is given a height of 1.
    The matrices are what onnxruntime makes of an identity, so every mode is exact.
    """
    x, shape = node.inputs[0], node.outputs[0].shape
    coordinates = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "tf_crop_and_resize":
        return None
    scales = node.inputs[2].value.tolist()
    changed = [
        axis for axis, size in enumerate(shape) if size != x.shape[axis] or (scales and scales[axis] != 1)
    ]
    is_plain = node.attrs.get("mode") != "cubic" and coordinates in COORDINATES
    if is_plain and x.kind == "f" and min(changed, default=0) >= 2:
        if len(shape) == 4:
            return None
        if len(shape) == 3:
            image = b.reshape(x, [*x.shape[:2], 1, -1])
            target = _target(scales and [1, 1, 1, scales[2]], [*shape[:2], 1, shape[2]])
            return b.reshape(b.like(node, image, *target), shape)
    for axis in changed:
        matrix = _matrix(node, b, axis, scales)
        picks = np.isin(matrix, (0, 1)).all()
        x = b.gather(x, matrix.argmax(axis=0), axis) if picks else b.mix(x, axis, matrix)
    return x


def _target(scales: list[float], sizes: list[int]) -> list[np.ndarray]:
    """A Resize's inputs after the first: its scales or, if there are none, its sizes."""
    nothing = np.zeros(0, np.float32)
    return (
        [nothing, np.array(scales, np.float32)] if scales else [nothing, nothing, np.array(sizes, np.int64)]
    )


def _matrix(node: Node, b: Rewriter, axis: int, scales: list[float]) -> np.ndarray:
    old, new = node.inputs[0].shape[axis], node.outputs[0].shape[axis]
    identity = np.eye(old, dtype=np.float32).reshape(1, old, 1, old)
    target = _target(scales and [1, 1, 1, scales[axis]], [1, old, 1, new])
    feed = dict(zip(("x", "roi", "scales", "sizes"), (identity, *target), strict=False))
    probe = onnx.helper.make_node("Resize", list(feed), ["y"], **node.attrs)
    return evaluate.run(probe, feed, b.opset)["y"].reshape(old, new)
