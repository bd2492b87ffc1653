"""Einsum as Transpose, Reshape, MatMul, Mul and ReduceSum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild.graph.builder import Builder
from modelbuild.graph.nodes import CannotRewrite


@dataclass(frozen=True)
class _Operand:
    tensor: Any
    labels: str
    sizes: dict[str, int | None]


def decompose(b: Builder, equation: str, tensors: Sequence[Any]) -> Any:
    """The result of `equation`. Operands are contracted from the left, with MatMuls of rank 3 at most.

    Each tensor's `shape` gives its rank, which only an ellipsis needs, and its fixed sizes.
    """
    terms, output = _labels(equation, [tensor.shape for tensor in tensors])
    operands = [_operand(b, tensor, term) for tensor, term in zip(tensors, terms, strict=True)]
    operands = [_without_broadcast(b, operand, operands) for operand in operands]
    result, *rest = operands
    while rest:
        right, *rest = rest
        later = output + "".join(operand.labels for operand in rest)
        result = _contract(b, _summed(b, result, later + right.labels), right, later)
    return _transposed(b, _summed(b, result, output), output)


def _labels(equation: str, shapes: Sequence[Any]) -> tuple[list[str], str]:
    """One label for each axis of each operand, and of the output. An ellipsis becomes Greek letters."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise CannotRewrite(f"its equation has {len(terms)} operands, and it has {len(shapes)} inputs")
    if any("..." in term and shape is None for term, shape in zip(terms, shapes, strict=True)):
        raise CannotRewrite("the rank of an input is not known (`set_shapes` can give it)")
    spans = [
        len(shape) - len(term) + 3 if "..." in term else 0 for term, shape in zip(terms, shapes, strict=True)
    ]
    dots = "".join(chr(0x3B1 + index) for index in range(max(spans)))
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = [term.replace("...", dots[len(dots) - span :]) for term, span in zip(terms, spans, strict=True)]
    output = output.replace("...", dots)
    ranks_fit = all(
        shape is None or len(shape) == len(term) for term, shape in zip(terms, shapes, strict=True)
    )
    if not ranks_fit or not set(output) <= set("".join(terms)):
        raise CannotRewrite(f"its equation {equation} does not fit its inputs")
    return terms, output


def _operand(b: Builder, tensor: Any, labels: str) -> _Operand:
    """With the diagonal taken wherever a label repeats."""
    shape = tensor.shape or [None] * len(labels)
    sizes = {label: dim if isinstance(dim, int) else None for label, dim in zip(labels, shape, strict=True)}
    for label in sizes:
        while labels.count(label) > 1:
            if (size := sizes[label]) is None:
                raise CannotRewrite("it takes a diagonal whose size is not fixed")
            pair = [labels.index(label), labels.rindex(label)]
            others = [axis for axis in range(len(labels)) if axis not in pair]
            tensor = b.op("Transpose", tensor, perm=others + pair)
            tensor = b.op("Reshape", tensor, [0] * len(others) + [size * size])
            tensor = b.op("Gather", tensor, list(range(0, size * size, size + 1)), axis=len(others))
            labels = "".join(labels[axis] for axis in others) + label
    return _Operand(tensor, labels, sizes)


def _without_broadcast(b: Builder, operand: _Operand, operands: list[_Operand]) -> _Operand:
    """Without the axes of size 1 along which another operand is longer."""
    ones = [
        label
        for label in operand.labels
        if operand.sizes[label] == 1 and any(other.sizes.get(label, 1) != 1 for other in operands)
    ]
    if not ones:
        return operand
    tensor = b.op("Squeeze", operand.tensor, axes=[operand.labels.index(label) for label in ones])
    return _narrowed(operand, tensor, ones)


def _summed(b: Builder, operand: _Operand, wanted: str) -> _Operand:
    gone = [label for label in operand.labels if label not in wanted]
    if not gone:
        return operand
    axes = [operand.labels.index(label) for label in gone]
    return _narrowed(operand, b.op("ReduceSum", operand.tensor, axes=axes, keepdims=0), gone)


def _narrowed(operand: _Operand, tensor: Any, gone: list[str]) -> _Operand:
    labels = "".join(label for label in operand.labels if label not in gone)
    return _Operand(tensor, labels, {label: operand.sizes[label] for label in labels})


def _transposed(b: Builder, operand: _Operand, labels: str) -> Any:
    if labels == operand.labels:
        return operand.tensor
    return b.op("Transpose", operand.tensor, perm=[operand.labels.index(label) for label in labels])


def _contract(b: Builder, left: _Operand, right: _Operand, later: str) -> _Operand:
    """The product of two operands, summed over the labels that are not needed `later`."""
    right = _summed(b, right, later + left.labels)
    batch = "".join(label for label in left.labels if label in right.labels and label in later)
    inner = "".join(label for label in left.labels if label in right.labels and label not in later)
    rows = "".join(label for label in left.labels if label not in right.labels)
    columns = "".join(label for label in right.labels if label not in left.labels)
    labels = batch + rows + columns
    sizes = {label: left.sizes.get(label) or right.sizes.get(label) for label in labels + inner}

    def length(label: str) -> Any:
        owner = left if label in left.labels else right
        return b.op("Gather", b.op("Shape", owner.tensor), [owner.labels.index(label)])

    def shaped(tensor: Any, groups: Sequence[str]) -> Any:
        """With one axis for each group of labels."""
        known = [[sizes[label] for label in group] for group in groups]
        dims = [-1 if None in group else math.prod(filter(None, group)) * (0 not in group) for group in known]
        if dims.count(-1) <= 1:
            return b.op("Reshape", tensor, dims)
        parts = [[dim] if dim >= 0 else length(group[0]) for dim, group in zip(dims, groups, strict=True)]
        for index, group in enumerate(groups):
            for label in group[1:] if dims[index] < 0 else ():
                parts[index] = b.op("Mul", parts[index], length(label))
        return b.op("Reshape", tensor, b.op("Concat", *parts, axis=0))

    def matrix(operand: _Operand, *groups: str) -> Any:
        groups = (batch, *groups) if batch else groups
        tensor = _transposed(b, operand, "".join(groups))
        return tensor if all(len(group) == 1 for group in groups) else shaped(tensor, groups)

    if inner:
        product = b.op("MatMul", matrix(left, rows, inner), matrix(right, inner, columns))
        if len(batch) > 1 or len(rows) != 1 or len(columns) != 1:
            product = shaped(product, labels) if labels else b.op("Squeeze", product, axes=[0, 1])
    else:
        product = b.op("Mul", _aligned(b, left, labels), _aligned(b, right, labels))
    return _Operand(product, labels, {label: sizes[label] for label in labels})


def _aligned(b: Builder, operand: _Operand, labels: str) -> Any:
    """With the axes of `labels`, of size 1 where the operand has none."""
    tensor = _transposed(b, operand, "".join(label for label in labels if label in operand.labels))
    missing = [axis for axis, label in enumerate(labels) if label not in operand.labels]
    return b.op("Unsqueeze", tensor, axes=missing) if missing else tensor
