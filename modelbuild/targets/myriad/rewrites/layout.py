"""Concats, transposes and reshapes, each of which is a stage on the device."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
ELEMENTWISE = (
    *("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"),
    *("Clip", "Elu", "Erf", "Exp", "LeakyRelu", "Neg", "Relu", "Sigmoid", "Softplus", "Tanh"),
)


@rewrite("Add", "Div", "Mul", "Sub", cleanup=True)
def broadcast(node: Node, b: Rewriter) -> Results:
    """An Expand is dropped where the arithmetic that reads it broadcasts to the same shape anyway."""
    for index, tensor in enumerate(node.inputs):
        expansion = tensor.producer("Expand")
        if expansion and list(node.inputs[1 - index].shape) == list(node.outputs[0].shape):
            operands = list(node.inputs)
            operands[index] = expansion.inputs[0]
            return b.like(node, *operands)
    return None


@rewrite("Concat")
def constant_concat(node: Node, b: Rewriter) -> Results:
    """A constant that is joined to a tensor, such as a class token, is added to the padded tensor instead.

    Where the parts lie one after another in memory, the 2021.4 CPU plugin writes the constant into the
    result only once, and later layers overwrite it.
    """
    shape, parts = node.outputs[0].shape, node.inputs
    axis = node.attrs["axis"] % len(shape)
    if parts[0].kind != "f" or math.prod(shape[:axis]) > 1 or all(part.value is None for part in parts):
        return None
    constant, terms, start = np.zeros(shape, parts[0].dtype).reshape(1, shape[axis], -1), [], 0
    for is_constant, group in itertools.groupby(parts, lambda part: part.value is not None):
        run = b.concat(list(group), axis)
        run = b.reshape(run, [1, run.shape[axis], -1])
        stop = start + run.shape[1]
        if is_constant:
            constant[:, start:stop] = run.value
        else:
            terms.append(b.pad(run, {1: (start, shape[axis] - stop)}))
        start = stop
    total = functools.reduce(operator.add, terms)
    return b.reshape(total + constant if constant.any() else total, shape)


@rewrite("Transpose", *RESHAPES, cleanup=True)
def merged_moves(node: Node, b: Rewriter) -> Results:
    """Transposes in a row become one, as do reshapes; a transpose that moves no value is a reshape."""
    x, shape = node.inputs[0], node.outputs[0].shape
    if node.op in RESHAPES:
        earlier = x.producer(*RESHAPES)
        return b.reshape(earlier.inputs[0], shape) if earlier else None
    if "perm" not in node.attrs:
        return b.transpose(x, range(len(shape))[::-1])
    perm = node.attrs["perm"]
    if earlier := x.producer("Transpose"):
        return b.transpose(earlier.inputs[0], [earlier.attrs["perm"][axis] for axis in perm])
    moved = [axis for axis in perm if x.shape[axis] != 1]
    return b.reshape(x, shape) if moved == sorted(moved) else None


@rewrite(*ELEMENTWISE, cleanup=True)
def sunk_moves(node: Node, b: Rewriter) -> Results:
    """A transpose or reshape that a rewrite added is put off until after elementwise operators.

    There it often meets its inverse, and both go: the two convolutions that stand for an MLP's Linear
    layers end up side by side, with their biases and the activation between them.
    """
    shape = node.outputs[0].shape
    variables = [tensor for tensor in node.inputs if tensor.name and not tensor.is_constant]
    found = (tensor.producer("Reshape", "Transpose") for tensor in variables)
    moves = [move for move in found if move and move.is_new and move.outputs[0].shape == shape]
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


def _before(move: Node, tensor: Tensor) -> Any:
    """The operand as it must be before the move, or None if a constant cannot be put so."""
    if not tensor.is_constant:
        return tensor.inputs[0].inputs[0]
    constant, source = tensor.value, move.inputs[0].shape
    if constant.size == 1:
        return constant.reshape(())
    if move.op == "Transpose":
        aligned = constant.reshape((1,) * (len(source) - constant.ndim) + constant.shape)
        return aligned.transpose(np.argsort(move.attrs["perm"]))
    return constant.ravel() if constant.size == constant.shape[-1] == source[-1] else None


@rewrite("Reshape")
def scalar_reshape(node: Node, b: Rewriter) -> Results:
    """A Reshape to a scalar becomes Squeeze: the compiler misreads an empty shape."""
    x = node.inputs[0]
    return None if node.outputs[0].shape else b.op("Squeeze", x, axes=list(range(x.rank)))
