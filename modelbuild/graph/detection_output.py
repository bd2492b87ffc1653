"""OpenVINO's DetectionOutput, which ends an SSD, as a local function.

ONNX runtimes run its body. OpenVINO and the Myriad X know the call as an operator of their own.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass

from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, shapes, tidy, walk
from modelbuild.graph.opsets.convert import to_opset

DOMAIN, OP = "org.openvinotoolkit", "DetectionOutput"
FUNCTIONS_IR_VERSION = 8


def define(model: onnx.ModelProto, body: onnx.ModelProto) -> None:
    """Give the model's one call the graph of `body`, which has the call's attributes built in."""
    (call,) = (node for node in model.graph.node if node.op_type == OP)
    graph, make = body.graph, onnx.helper
    constants = [make.make_node("Constant", [], [each.name], value=each) for each in graph.initializer]
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    attributes = [each.name for each in call.attribute]
    model.functions.append(
        make.make_function(
            DOMAIN, OP, inputs, outputs, [*constants, *graph.node], body.opset_import, attributes
        )
    )
    call.domain = DOMAIN
    if all(entry.domain != DOMAIN for entry in model.opset_import):
        model.opset_import.append(make.make_opsetid(DOMAIN, 1))
    model.ir_version = max(model.ir_version, FUNCTIONS_IR_VERSION)


@dataclass(frozen=True)
class Detached:
    """A call that was taken off a model, so that rewrites leave it whole."""

    call: onnx.NodeProto
    body: onnx.ModelProto
    constants: list[onnx.TensorProto]
    outputs: list[onnx.ValueInfoProto]

    def attach(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        graph.node.append(self.call)
        graph.initializer.extend(self.constants)
        graph.value_info.extend(graph.output)
        graph.ClearField("output")
        graph.output.extend(self.outputs)
        define(model, to_opset(self.body, interface.opset(model)))
        tidy.tidy(model)


def detach(model: onnx.ModelProto) -> Detached | None:
    """End `model` at the call's inputs. None unless there is one call, whose result no node reads."""
    graph = model.graph
    calls = [node for node in graph.node if (node.domain, node.op_type) == (DOMAIN, OP)]
    functions = [each for each in model.functions if (each.domain, each.name) == (DOMAIN, OP)]
    if len(calls) != 1 or not functions or any(calls[0].output[0] in walk.reads(node) for node in graph.node):
        return None
    shapes.infer(model)
    call, function, outputs = copy.deepcopy((calls[0], functions[0], list(graph.output)))
    constants = [copy.deepcopy(each) for each in graph.initializer if each.name in call.input]
    types = {value.name: value.type for value in (*graph.input, *graph.value_info, *outputs)}
    types |= {each.name: onnx.helper.make_tensor_type_proto(each.data_type, each.dims) for each in constants}
    inputs, results = (
        [onnx.helper.make_value_info(formal, types[name]) for formal, name in zip(*side, strict=True)]
        for side in ((function.input, call.input), (function.output, call.output))
    )
    body = onnx.helper.make_model(
        onnx.helper.make_graph(function.node, OP, inputs, results),
        opset_imports=function.opset_import,
        ir_version=model.ir_version,
    )
    ends = dict.fromkeys([*(value.name for value in outputs), *call.input])
    gone = {*call.output, *(each.name for each in constants)}
    graph.ClearField("output")
    graph.output.extend(onnx.helper.make_value_info(name, types[name]) for name in ends if name not in gone)
    model.functions.remove(function)
    tidy.tidy(model)
    return Detached(call, body, constants, outputs)
