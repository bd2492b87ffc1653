"""Recurrent layers."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.opsets.rules.layout import time_first
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

ACTIVATIONS = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
SHORT = 100
"""The most time steps of the form `LSTM:short`."""
State = tuple[Tensor, ...]


@rewrite("GRU", "LSTM", "RNN", "LSTM:short")
def recurrent(node: Node, b: Rewriter) -> Results:
    """LSTM, GRU and RNN are unrolled, with the inputs of all time steps projected at once.

    Left alone: other activations than the default ones, clipping, and sequences of unequal length.
    """
    if node.op not in b.lacks and node.inputs[0].shape[node["layout"] or 0] > SHORT:
        return None
    if node["layout"]:
        return time_first(node, b)
    if not _is_plain(node):
        return None
    runs = [_unroll(b, node, direction) for direction in range(node.inputs[1].shape[0])]
    steps, batch, _ = node.inputs[0].shape
    hidden = b.concat([states[step][0] for step in range(steps) for states, _ in runs], 0)
    finals = [b.concat(parts, 0) for parts in zip(*(final for _, final in runs), strict=True)]
    return [
        b.reshape(hidden, [steps, len(runs), batch, -1]),
        *(b.reshape(final, [len(runs), batch, -1]) for final in finals),
    ][: len(node.outputs)]


def _is_plain(node: Node) -> bool:
    lengths, directions = node.input(4), node.inputs[1].shape[0]
    default = ACTIVATIONS.get(node.op, []) * directions
    given = node.attrs.get("activations", default)
    return (
        (set(given) <= {"Relu", "Tanh"} if node.op == "RNN" else given == default)
        and not ("clip" in node.attrs or node.attrs.get("input_forget"))
        and all(tensor.value is not None for tensor in node.inputs[1:5] if tensor.name)
        and (lengths is None or bool((lengths.value == node.inputs[0].shape[0]).all()))
    )


def _unroll(b: Rewriter, node: Node, direction: int) -> tuple[dict[int, State], State]:
    """The state after each time step, and the last one that was computed."""
    x = node.inputs[0]
    steps, batch, _ = x.shape
    weights, recurrence = (tensor.value[direction].T for tensor in node.inputs[1:3])
    size, width = recurrence.shape
    biases = np.zeros(2 * width, x.dtype) if node.input(3) is None else node.inputs[3].value[direction]
    input_bias, hidden_bias = np.split(biases, 2)
    if node.op != "GRU":
        input_bias = input_bias + hidden_bias
    projected = b.op("MatMul", b.reshape(x, [steps * batch, -1]), weights) + input_bias
    inputs = b.multi("Split", steps, projected, axis=0, split=[batch] * steps)
    recurrent = b.tensor(recurrence)

    initial = [node.input(index) for index in ((5, 6) if node.op == "LSTM" else (5,))]
    state = tuple(
        b.tensor(np.zeros((batch, size), x.dtype)) if given is None else b.gather(given, direction, 0)
        for given in initial
    )
    peepholes = np.split(node.inputs[7].required("P")[direction], 3) if node.input(7) else None
    states = {}
    backwards = direction == 1 or node.attrs.get("direction") == "reverse"
    for step in reversed(range(steps)) if backwards else range(steps):
        if node.op == "GRU":
            state = _gru(b, node, inputs[step], state[0], recurrent, hidden_bias)
        else:
            gates = inputs[step] + b.op("MatMul", state[0], recurrent)
            activation = node.attrs.get("activations", ["Tanh"] * 2)[direction]
            state = _lstm(b, gates, state[1], peepholes) if node.op == "LSTM" else (b.op(activation, gates),)
        states[step] = state
    return states, state


def _parts(b: Rewriter, x: Tensor, *sizes: int) -> list[Tensor]:
    return b.multi("Split", len(sizes), x, axis=1, split=list(sizes))


def _lstm(b: Rewriter, gates: Tensor, cell: Tensor, peepholes: list[np.ndarray] | None) -> State:
    size = cell.shape[1]
    if peepholes:
        admit, reveal, keep, candidate = _parts(b, gates, size, size, size, size)
        admit, keep = (
            b.op("Sigmoid", admit + cell * peepholes[0]),
            b.op("Sigmoid", keep + cell * peepholes[2]),
        )
        cell = keep * cell + admit * b.op("Tanh", candidate)
        return b.op("Sigmoid", reveal + cell * peepholes[1]) * b.op("Tanh", cell), cell
    gating, candidate = _parts(b, gates, 3 * size, size)
    admit, reveal, keep = _parts(b, b.op("Sigmoid", gating), size, size, size)
    cell = keep * cell + admit * b.op("Tanh", candidate)
    return reveal * b.op("Tanh", cell), cell


def _gru(b: Rewriter, node: Node, x: Tensor, hidden: Tensor, weights: Tensor, bias: np.ndarray) -> State:
    size = hidden.shape[1]
    x_gating, x_candidate = _parts(b, x, 2 * size, size)
    h_gating, h_candidate = _parts(b, b.op("MatMul", hidden, weights) + bias, 2 * size, size)
    keep, reset = _parts(b, b.op("Sigmoid", x_gating + h_gating), size, size)
    if node.attrs.get("linear_before_reset"):
        h_candidate = reset * h_candidate
    else:
        h_candidate = b.op("MatMul", reset * hidden, weights.value[:, -size:]) + bias[-size:]
    candidate = b.op("Tanh", x_candidate + h_candidate)
    return (candidate + keep * (hidden - candidate),)
