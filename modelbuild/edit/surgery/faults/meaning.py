"""What a faulty file was meant to compute, worked out with no help from the repairs."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.edit.surgery.interpreter import Interpreter
from modelbuild.graph.run import RunError


class Meaning(Interpreter):
    """Runs the file as it is, but:

    1. A BatchNormalization with `spatial`, and one parameter a channel, is its formula in NumPy.
    2. So is a PRelu with a flat slope, which goes along the channels if it fits only those, or if
       the node's output is in `by_channel`.
    3. A node that is given float64 beside float32 gets it rounded.
    """

    tries_both_branches = True

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model)
        self.by_channel: set[str] = set()
        self.slope_axes: dict[str, set[int]] = defaultdict(lambda: {1, -1})
        """For each PRelu with a flat slope, by its output: the axes that the slope fitted in every run."""
        self.ranks: dict[str, int] = {}

    def evaluate(self, node: onnx.NodeProto, inputs: list[Any], captured: dict[str, Any]) -> list[Any]:
        attributes = {each.name: each for each in node.attribute}
        if node.op_type == "BatchNormalization" and "spatial" in attributes and inputs[1].ndim == 1:
            x, scale, bias, mean, variance = (
                inputs[0],
                *(_along_channels(each, inputs[0]) for each in inputs[1:]),
            )
            epsilon = attributes["epsilon"].f if "epsilon" in attributes else 1e-5
            return [((x - mean) / np.sqrt(variance + epsilon) * scale + bias).astype(x.dtype)]
        if node.op_type == "PRelu" and inputs[1].ndim == 1 and inputs[1].size > 1 and inputs[0].ndim > 2:
            x, slope = inputs
            if axes := {axis for axis in (1, -1) if x.shape[axis] == slope.size}:
                self.slope_axes[node.output[0]] &= axes
                self.ranks[node.output[0]] = x.ndim
                if axes == {1} or node.output[0] in self.by_channel:
                    slope = _along_channels(slope, x)
                return [np.where(x < 0, x * slope, x).astype(x.dtype)]
        try:
            return super().evaluate(node, inputs, captured)
        except RunError:
            if not any(map(_is_double, inputs)):
                raise
        return super().evaluate(
            node, [x.astype(np.float32) if _is_double(x) else x for x in inputs], captured
        )


def _along_channels(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    if x.ndim < 2 or values.size != x.shape[1]:
        raise RunError(f"{values.size} values do not fit the channels of a tensor of shape {list(x.shape)}.")
    return values.reshape([-1] + [1] * (x.ndim - 2))


def _is_double(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float64
