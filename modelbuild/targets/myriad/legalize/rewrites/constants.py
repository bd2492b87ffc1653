"""Whatever does not depend on an input's values is computed now, shapes included."""

import math

import numpy as np
import onnx_graphsurgeon as gs
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

from modelbuild.graph.edit import constant
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad.legalize import evaluate
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import is_static


@rule(any_opset=True, any_shape=True, tidies=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if node.op == "Constant":
        return b.tensor(constant(node.outputs[0]))
    if node.op in ("Shape", "Size") and is_static(node.inputs[0]):
        shape = node.inputs[0].shape[node.attrs.get("start") : node.attrs.get("end")]
        return b.tensor(np.array(shape if node.op == "Shape" else math.prod(shape), np.int64))
    if node.outputs and all(is_static(output) and 0 in output.shape for output in node.outputs):
        return [b.tensor(np.zeros(output.shape, output.dtype)) for output in node.outputs]
    inputs = [tensor for tensor in node.inputs if tensor.name]
    if not all(isinstance(tensor, gs.Constant) for tensor in inputs):
        return None
    if node.op == "Identity":
        return inputs[0]
    if node.op.startswith(evaluate.RANDOM) or any(node.subgraphs()):
        return None
    feed = {tensor.name: tensor.values for tensor in inputs}
    try:
        values = evaluate.run(OnnxExporter.export_node(node), feed, b.sweep.opset)
    except RunError:
        return None  # onnxruntime lacks this type: the compiler folds it, or names it
    if not all(isinstance(value, np.ndarray) for value in values.values()):
        return None  # a sequence
    return [b.tensor(values.get(output.name)) for output in node.outputs]
