"""LSTM, GRU and RNN. An IR has the batch first, and one bias where ONNX has two."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, translates

LSTM_GATES = (1, 3, 0, 2)
"""Where ONNX's input, output, forget and cell gates are in an IR."""


@translates("LSTMSequence", "GRUSequence", "RNNSequence")
def sequence(layer: Layer, b: Emitter) -> list[Tensor]:
    x, *states, lengths = layer.inputs[:-3]
    is_whole = lengths.is_constant and (lengths.value == x.fixed(1)).all()
    x, *states = (b.transpose(each, [1, 0, 2]) for each in (x, *states))
    y, *last = _run(layer, b, x, states, None if is_whole else b.cast(lengths, np.int32), layer.inputs[-3:])
    return [b.transpose(y, [2, 1, 0, 3]), *(b.transpose(state, [1, 0, 2]) for state in last)]


@translates("LSTMCell", "GRUCell", "RNNCell")
def cell(layer: Layer, b: Emitter) -> list[Tensor]:
    x, *rest = (b.unsqueeze(each, 0) for each in layer.inputs[: 6 if layer.type == "LSTMCell" else 5])
    return [b.squeeze(state, 0) for state in _run(layer, b, x, rest[:-3], None, rest[-3:])[1:]]


def _run(
    layer: Layer, b: Emitter, x: Tensor, states: list[Tensor], lengths: Tensor | None, weights: list[Tensor]
) -> list[Tensor]:
    op, size = layer.type.removesuffix("Sequence").removesuffix("Cell"), layer["hidden_size"]
    if op == "LSTM":
        order = np.arange(4 * size).reshape(4, size)[list(LSTM_GATES)].ravel()
        weights = [b.gather(each, order, 1) for each in weights]
    w, r, bias = weights
    # A GRU that is linear before its reset keeps the last gate's second bias, at the end.
    rows = w.size(1)
    zeros = np.zeros((bias.size(0), 2 * rows - bias.size(1)), np.float32)
    bias = b.concat([b.slice(bias, 1, 0, rows), zeros, b.slice(bias, 1, rows, 2 * rows)], 1)
    attributes = {
        "hidden_size": size,
        "direction": layer["direction"],
        "activations": [name.title() for name in layer["activations"]] * w.size(0),
        "clip": float(layer["clip"]) or None,
        "linear_before_reset": 1 if layer["linear_before_reset"] else None,
    }
    return b.multi(op, 1 + len(states), x, w, r, bias, lengths, *states, **attributes)
