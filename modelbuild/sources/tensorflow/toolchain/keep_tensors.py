"""Run a frozen graph and keep every tensor, for `modelbuild diff`."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf


def main(request: dict) -> dict:
    """Feed `folder`/inputs.npz to the tensors `fed`, and write each tensor in turn to `folder`/values.npy."""
    folder = Path(request["folder"])
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.GraphDef.FromString(Path(request["graph"]).read_bytes()), name="")
    ops = [op for op in graph.get_operations() if op.type != "Placeholder"]
    ends = [op for op in ops if op.outputs and not any(tensor.consumers() for tensor in op.outputs)]
    outputs = [op.outputs[0] for op in ends if op.inputs]
    tensors = [tensor for op in ops for tensor in op.outputs if tensor.consumers() or tensor in outputs]
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(graph=graph, config=config) as session:
        fed = dict(zip(request["fed"], np.load(folder / "inputs.npz").values()))
        hidden = _in_control_flow(ops)
        wanted = [tensor for tensor in tensors if tensor.op not in hidden and _is_numeric(tensor)]
        values = session.run({tensor.name: tensor for tensor in wanted}, fed)
    with (folder / "values.npy").open("wb") as file:
        for tensor in tensors:
            np.save(file, values.get(tensor.name, np.empty(0)))
    return {
        "outputs": [tensor.name for tensor in outputs],
        "tensors": [
            {
                "name": tensor.name,
                "op": tensor.op.type,
                "operands": [operand.name for operand in tensor.op.inputs],
                "quantization": _quantization(tensor.op, values) if tensor.name in values else None,
            }
            for tensor in tensors
        ],
    }


def _is_numeric(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool


def _in_control_flow(ops: list) -> set:
    """The operations inside a loop or a branch, whose values cannot be fetched."""
    loops: dict = {}
    branches: dict = {}
    for op in ops:
        earlier = [tensor.op for tensor in op.inputs] + list(op.control_inputs)
        loop = max((loops.get(source, 0) for source in earlier), default=0)
        branch = max((branches.get(source, 0) for source in earlier), default=0)
        loops[op] = loop + (op.type == "Enter") - (op.type == "Exit")
        branches[op] = branch if loop else branch + (op.type == "Switch") - (op.type == "Merge")
    return {op for op in ops if loops[op] > 0 or branches[op] > 0}


def _quantization(op: tf.Operation, values: dict) -> "dict | None":
    if op.type == "FakeQuantWithMinMaxArgs":
        least, most = op.get_attr("min"), op.get_attr("max")
    elif op.type.startswith("FakeQuantWithMinMaxVars"):
        least, most = (values[tensor.name].tolist() for tensor in op.inputs[1:])
    else:
        return None
    return {
        "least": least,
        "most": most,
        "bits": op.get_attr("num_bits"),
        "narrow": op.get_attr("narrow_range"),
    }
