"""Cutting a model where its sizes begin to depend on the data, and appending the rest to the file."""

from __future__ import annotations

from dataclasses import dataclass

import onnx

from modelbuild.api.errors import BuildError
from modelbuild.graph import interface, suppression, tidy, walk
from modelbuild.graph.edit import Editor
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor, extended
from modelbuild.targets.tflite import ports
from modelbuild.targets.tflite.flatbuffer import Flatbuffer
from modelbuild.targets.tflite.tail.operators import RULES
from modelbuild.targets.tflite.tail.writer import Value, Writer, narrowed


class Unwritten(BuildError):
    """A node of the tail has a form that no rule takes."""

    def __init__(self, name: str, op: str, reason: object) -> None:
        super().__init__(f"the node {name} ({op}) follows a size that depends on the data, and {reason}.")


@dataclass(frozen=True)
class Parts:
    whole: onnx.ModelProto
    head: onnx.ModelProto
    """Its outputs are what the tail reads, and the model's other outputs."""
    tail: list[Node]
    outputs: list[Tensor]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Parts | None:
        """None if no size depends on the data."""
        if not (nodes := suppression.split(model)[1]):
            return None
        if other := next((node for node in nodes if node.domain or node.op_type not in RULES), None):
            raise Unwritten(other.name or other.output[0], other.op_type, "it has no rule")
        graph, made = Editor(model).graph, {name for node in nodes for name in node.output}
        opset = interface.opset(model)
        tail = [extended(node, opset=opset) for node in graph.nodes if node.outputs[0].name in made]
        tensors = {x.name: extended(x) for node in graph.nodes for x in (*node.inputs, *node.outputs)}
        needed = [*(name for node in nodes for name in walk.reads(node)), *(y.name for y in graph.outputs)]
        computed = {name for node in model.graph.node for name in node.output} - made
        # onnx2tf takes no model without an output.
        crossing = [name for name in dict.fromkeys(needed) if name in computed] or [graph.inputs[0].name]
        head = onnx.ModelProto()
        head.CopyFrom(model)
        head.graph.ClearField("output")
        head.graph.output.extend(onnx.helper.make_value_info(x, tensors[x].type_proto) for x in crossing)
        tidy.tidy(head)
        return cls(model, head, tail, list(map(extended, graph.outputs)))

    def complete(self, file: Flatbuffer) -> None:
        """Make the file of the head one of the whole model."""
        w = Writer(file)
        for index in map(Value, (*file.graph.inputs, *file.graph.outputs)):
            w.prefix = file.name(index)
            w.values[w.prefix] = w.cast(index, narrowed(file.dtype(index)))
        for node in self.tail:
            w.prefix = node.name or node.outputs[0].name
            try:
                _write(node, w)
            except CannotRewrite as reason:
                raise Unwritten(w.prefix, node.op, reason) from None
        file.graph.outputs = [_returned(output, w) for output in self.outputs]
        ports.restore(file, interface.inputs(self.whole), interface.outputs(self.whole))


def _returned(output: Tensor, w: Writer) -> Value:
    """A copy, if its size varies: Python cannot read a kernel's own buffer that has shrunk to nothing."""
    if output.is_static:
        return w.value(output)
    w.prefix = output.name
    w.declare(
        copy := w.op("CAST", output, dtype=output.elem_type), list(map(output.fixed, range(output.rank)))
    )
    return copy


def _write(node: Node, w: Writer) -> None:
    first_new = len(w.file.tensors)
    results = RULES[node.op](node, w)
    for output, result in zip(
        node.outputs, [results] if isinstance(results, Value) else results, strict=False
    ):
        w.values[output.name] = result
        if result >= first_new and not w.file.is_constant(result):
            w.declare(result, list(map(output.fixed, range(output.rank))))
            w.file.rename(result, output.name)
