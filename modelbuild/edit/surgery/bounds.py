"""How large a tensor's values can become, whatever the model's inputs."""

from __future__ import annotations

import math

from modelbuild.api.lazy import gs, np
from modelbuild.graph.edit import constant

MOVES_FIRST = frozenset(
    {"Abs", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"}
    | {"MaxPool", "Neg", "ReduceMax", "ReduceMean", "ReduceMin", "Relu", "Reshape", "Slice", "SpaceToDepth"}
    | {"Split", "Squeeze", "Tile", "TopK", "Transpose", "Unsqueeze"}
)
"""Operators whose values are no larger than those of their first input."""
WITHIN_ONE = frozenset({"Cos", "HardSigmoid", "Sigmoid", "Sign", "Sin", "Softmax", "Tanh"})


class Bounds:
    """Upper bounds on magnitudes. Where no rule gives one, it is the limit of the tensor's type."""

    def __init__(self, graph: gs.Graph) -> None:
        self._known: dict[int, float] = {}
        for each in [graph, *graph.subgraphs(recursive=True)]:
            for node in each.nodes:
                for index, output in enumerate(node.outputs):
                    self._known[id(output)] = min(self._of_output(node, index), _of_type(output))

    def __call__(self, tensor: gs.Tensor) -> float:
        # Large float constants are weights, which are not worth loading for this.
        if isinstance(tensor, gs.Constant) and (_is_integer(tensor) or math.prod(tensor.shape) <= 4096):
            return _largest(tensor.values)
        return self._known.get(id(tensor), _of_type(tensor))

    def _of_output(self, node: gs.Node, index: int) -> float:
        inputs = [tensor for tensor in node.inputs if tensor.name]
        match node.op:
            case "Constant":
                return _largest(constant(node.outputs[0]))
            case "ConstantOfShape":
                return _largest(node.attrs["value"].values) if "value" in node.attrs else 0
            case "ArgMax" | "ArgMin":
                return _sizes(inputs[0], node.attrs.get("axis", 0)) - 1
            case "TopK" if index:
                return _sizes(inputs[0], node.attrs.get("axis", -1)) - 1
            case "Shape" | "NonZero":
                return _sizes(inputs[0])
            case "Cast":
                return self(inputs[0])
            case "Ceil" | "Floor" | "Round":
                return float(np.ceil(self(inputs[0])))
            case "Div" if (divisor := constant(inputs[1])) is not None and np.all(divisor):
                return self(inputs[0]) / float(np.abs(divisor.astype(float)).min(initial=math.inf))
            case "Add" | "Sub" | "Sum":
                return sum(map(self, inputs))
            case "Mul":
                return math.prod(bounds) if all(bounds := list(map(self, inputs))) else 0
            case "Mod":
                return self(inputs[1])
            case "Clip" if len(inputs) == 3:
                return max(map(self, inputs[1:]))
            case "Clip" if {"min", "max"} <= node.attrs.keys():
                return max(abs(node.attrs["min"]), abs(node.attrs["max"]))
            case "Clip" if node.attrs:
                return math.inf
            case "Clip" | "Concat" | "Max" | "Min" | "Range" | "Where":
                return max(map(self, inputs))
            case op if op in MOVES_FIRST and (op == "Split" or not index):
                return self(inputs[0])
        return 1 if node.op in WITHIN_ONE else math.inf


def _is_integer(tensor: gs.Tensor) -> bool:
    return isinstance(tensor.dtype, np.dtype) and tensor.dtype.kind in "iu"


def _largest(values: np.ndarray | None) -> float:
    if values is None or values.dtype.kind not in "biuf":
        return math.inf
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def _of_type(tensor: gs.Tensor) -> float:
    if _is_integer(tensor) and tensor.dtype.itemsize < 4:
        return float(max(np.iinfo(tensor.dtype).max, -np.iinfo(tensor.dtype).min))
    return 1 if isinstance(tensor.dtype, np.dtype) and tensor.dtype.kind == "b" else math.inf


def _sizes(tensor: gs.Tensor, axis: int | None = None) -> float:
    """The size of that axis, or of the largest."""
    if tensor.shape is None:
        return math.inf
    dims = tensor.shape if axis is None else [tensor.shape[axis]]
    return max((dim if isinstance(dim, int) and dim >= 0 else math.inf for dim in dims), default=0)
