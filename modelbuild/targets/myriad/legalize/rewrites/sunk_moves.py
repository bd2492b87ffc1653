"""A transpose or reshape that a rewrite added is put off until after elementwise operators.

There it often meets its inverse, and both go: the two convolutions that stand for an MLP's Linear
layers end up side by side, with their biases and the activation between them.
"""

from typing import Any

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import producer

ELEMENTWISE = (
    *("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"),
    *("Clip", "Elu", "Erf", "Exp", "LeakyRelu", "Neg", "Relu", "Sigmoid", "Softplus", "Tanh"),
)


@rule(*ELEMENTWISE, tidies=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    shape = node.outputs[0].shape
    variables = [tensor for tensor in node.inputs if tensor.name and isinstance(tensor, gs.Variable)]
    found = (producer(tensor, "Reshape", "Transpose") for tensor in variables)
    moves = [move for move in found if move and b.made(move) and move.outputs[0].shape == shape]
    if not moves or len(moves) < len(variables):
        return None
    if len({(move.op, str(move.attrs), tuple(move.inputs[0].shape)) for move in moves}) > 1:
        return None
    move = moves[0]
    operands = [_before(move, tensor) if tensor.name else tensor for tensor in node.inputs]
    if any(item is None for item in operands):
        return None
    result = b.like(node, *operands)
    return b.reshape(result, shape) if move.op == "Reshape" else b.transpose(result, move.attrs["perm"])


def _before(move: gs.Node, tensor: gs.Tensor) -> Any:
    """The operand as it must be before the move, or None if a constant cannot be put so."""
    if isinstance(tensor, gs.Variable):
        return tensor.inputs[0].inputs[0]
    constant, source = tensor.values, move.inputs[0].shape
    if constant.size == 1:
        return constant.reshape(())
    if move.op == "Transpose":
        aligned = constant.reshape((1,) * (len(source) - constant.ndim) + constant.shape)
        return aligned.transpose(np.argsort(move.attrs["perm"]))
    return constant.ravel() if constant.size == constant.shape[-1] == source[-1] else None
