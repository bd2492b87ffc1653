"""What TensorFlow itself makes of some inputs."""

import functools
from typing import Any

import networks
import numpy as np
import tensorflow as tf


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Each of `samples` is an .npz file of the `inputs`, in order. It is replaced by one of the `outputs`."""
    feeds = [dict(zip(request["inputs"], np.load(path).values(), strict=True)) for path in request["samples"]]
    network = networks.load(request["model"])
    run = functools.partial(_inner, network) if request["inner"] else network.run
    results = run(feeds, request["outputs"])
    for path, values in zip(request["samples"], results, strict=True):
        np.savez(path, *values)
    return {}


def _inner(network: Any, feeds: list[dict[str, Any]], names: list[str]) -> list[list[Any]]:
    """Those of `names` that the frozen graph has. tf2onnx has made up the others."""
    graph_def, tensors = network.frozen(list(feeds[0]), network.default_outputs())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        known = {tensor.name for each in session.graph.get_operations() for tensor in each.outputs}
        wanted = [name for name in names if name in known]
        return [session.run(wanted, {tensors[name]: x for name, x in feed.items()}) for feed in feeds]
