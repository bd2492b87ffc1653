"""From an `openvino.Model` to ONNX, layer by layer. Float16 becomes float32, as it does on a CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import gs, np, onnx
from modelbuild.api.port import Port
from modelbuild.graph import detection_output, evaluate, names, tidy
from modelbuild.graph.nodes import CannotRewrite, Tensor, extended
from modelbuild.sources.openvino import rules
from modelbuild.sources.openvino.layer import OPSET, RULES, Emitter, Layer

MOST_ITERATIONS = 1024


def to_onnx(network: Any, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """With these names for the network's ports. An inner tensor keeps its name, or else takes its layer's."""
    network = _folded(network)
    translator = _Translator({*inputs, *outputs})
    graph = translator.graph
    graph.inputs = list(map(translator.declared, inputs, network.inputs))
    results = translator.network(network, graph.inputs)
    if translator.refused:
        raise BuildError(_refusal(translator.refused, translator.cut))
    for name, result in dict(zip(outputs, results, strict=True)).items():
        if not result.inputs or result.name in outputs:
            copy = Emitter(translator.unique, graph, name).node("Identity", [result], {}, 1).outputs[0]
            result = extended(copy, dtype=result.dtype, shape=result.shape)
        result.name = name
        graph.outputs.append(result)
    model = _exported(graph)
    if translator.detections:
        detection_output.define(model, translator.detections)
    return model


def _exported(graph: gs.Graph) -> onnx.ModelProto:
    model = gs.export_onnx(graph, do_type_check=False)
    model.ir_version = onnx.helper.find_min_ir_version_for(list(model.opset_import))
    tidy.tidy(model)
    return model


def port(name: str, output: Any) -> Port:
    """As the ONNX model has it."""
    shape, kind = output.get_partial_shape(), output.get_element_type()
    dims = [dim.get_length() if dim.is_static else None for dim in shape] if shape.rank.is_static else None
    return Port(name, "float32" if kind.is_real() else kind.to_dtype().name, dims)


def tensor_name(output: Any) -> str:
    """Its layer's name, unless the tensor has names and that is none of them."""
    layer = layer_name(output)
    return layer if layer in output.get_names() else min(output.get_names(), default=layer)


def layer_name(output: Any) -> str:
    node = output.get_node()
    return node.get_friendly_name() + (f".{output.get_index()}" if node.get_output_size() > 1 else "")


def _folded(network: Any) -> Any:
    """A copy whose compressed weights, prior boxes and arithmetic on fixed shapes are constants."""
    from openvino import passes

    network = network.clone()
    for node in network.get_ops():
        marks = node.get_rt_info()
        for key in list(marks):
            del marks[key]
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(network)
    return network


class _Translator:
    def __init__(self, reserved: set[str]) -> None:
        self.graph = gs.Graph(name="model", opset=OPSET)
        self.unique = names.dispenser(set(reserved))
        self.refused: dict[str, list[str]] = defaultdict(list)
        """The names of the layers that have no translation, by type and reason."""
        self.cut: list[str] = []
        """The computed tensors that the first of those reads."""
        self.detections: onnx.ModelProto | None = None
        """The body of the first DetectionOutput, which stays one node."""
        self._node_names = names.dispenser(set())

    def declared(self, name: str, output: Any) -> Tensor:
        found, b = port(name, output), Emitter(self.unique, self.graph, name)
        return extended(b.variable(name), dtype=np.dtype(found.dtype), shape=found.shape)

    def network(self, network: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the nodes of the main network or of a loop's body, and return its outputs."""
        parameters = (node.get_instance_id() for node in network.get_parameters())
        made = {key: [tensor] for key, tensor in zip(parameters, inputs, strict=True)}

        def operands(node: Any) -> list[Tensor]:
            return [made[x.get_node().get_instance_id()][x.get_index()] for x in node.input_values()]

        for node in network.get_ordered_ops():
            if node.get_type_name() not in ("Parameter", "Result"):
                made[node.get_instance_id()] = self._layer(Layer(node, operands(node)))
        return [operands(node)[0] for node in network.get_results()]

    def _layer(self, layer: Layer) -> list[Tensor]:
        name, outputs = layer.node.get_friendly_name(), layer.node.outputs()
        if layer.type == "Constant":
            return [self._constant(layer)]
        b, first = Emitter(self.unique, self.graph, name), len(self.graph.nodes)
        for tensor in layer.inputs:
            tensor.builder = b
        try:
            results = self._results(layer, b)
        except CannotRewrite as reason:
            if not self.refused:
                self.cut = [x.name for x in layer.inputs if not x.is_constant]
            self.refused[f"{layer.type}{f', as {reason}' if str(reason) else ''}"].append(name)
            return [self.declared(self.unique(tensor_name(output)), output) for output in outputs]
        new = {id(x) for node in self.graph.nodes[first:] for x in node.outputs}
        for index, (result, output) in enumerate(zip(results, outputs, strict=False)):
            wanted = port(name, output)
            result = results[index] = b.cast(result, wanted.dtype) if result.dtype_code else result
            if not result.is_constant:
                evaluate.refine(result, np.dtype(wanted.dtype), wanted.shape)
            if id(result) in new:
                result.name, result.inputs[0].name = self.unique(tensor_name(output)), self._node_names(name)
        return results

    def _constant(self, layer: Layer) -> Tensor:
        wanted = port("", layer.node.output(0))
        values = layer.node.get_data(dtype=np.dtype(wanted.dtype), copy=True).reshape(wanted.shape)
        # A folded constant's name would hold a count of all the nodes that this process has made.
        reader = min(each.get_node().get_friendly_name() for each in layer.node.output(0).get_target_inputs())
        return Emitter(self.unique, self.graph, reader).tensor(values)

    def _results(self, layer: Layer, b: Emitter) -> list[Tensor]:
        if layer.type == "TensorIterator":
            return list(self._unrolled(layer, b))
        if layer.type == detection_output.OP and not self.detections:
            return [self._call(layer, b)]
        if layer.type not in RULES:
            raise CannotRewrite("")
        given = RULES[layer.type](layer, b)
        results = [given] if isinstance(given, Tensor) else list(given)
        if any(output.get_target_inputs() for output in layer.node.outputs()[len(results) :]):
            raise CannotRewrite(f"its output {len(results)} is read")
        return results

    def _call(self, layer: Layer, b: Emitter) -> Tensor:
        body = Emitter(self.unique, gs.Graph(name=layer.type, opset=OPSET), layer.type)
        body.graph.inputs = [
            extended(body.variable(f"input_{index}"), dtype=x.dtype, shape=x.shape)
            for index, x in enumerate(layer.inputs)
        ]
        body.graph.outputs = [RULES[layer.type](Layer(layer.node, body.graph.inputs), body)]
        self.detections = _exported(body.graph)
        return b.node(layer.type, layer.inputs, rules.detection.attributes(layer), 1).outputs[0]

    def _unrolled(self, layer: Layer, b: Emitter) -> Iterator[Tensor]:
        """Model Optimizer writes a recurrent layer as a loop over one cell."""
        loop, count = layer.node, layer.node.get_num_iterations()
        if not 0 < count <= MOST_ITERATIONS:
            raise CannotRewrite(f"its number of steps is not fixed at {MOST_ITERATIONS} or fewer")
        feeds = sorted(loop.get_input_descriptions(), key=lambda feed: feed.body_parameter_index)
        steps: list[list[Tensor]] = []
        for step in range(count):
            inputs = []
            for feed in feeds:
                x = layer.inputs[feed.input_index]
                if hasattr(feed, "part_size"):
                    start = (step if feed.stride > 0 else count - 1 - step) * feed.part_size
                    x = b.slice(x, feed.axis, start, start + feed.part_size)
                elif steps and hasattr(feed, "body_value_index"):
                    x = steps[-1][feed.body_value_index]
                inputs.append(x)
            steps.append(self.network(_folded(loop.get_function()), inputs))
        for result in sorted(loop.get_output_descriptions(), key=lambda result: result.output_index):
            values = [step[result.body_value_index] for step in steps]
            if hasattr(result, "part_size"):
                yield b.concat(values if result.stride > 0 else values[::-1], result.axis)
            else:
                yield values[result.iteration]


def _refusal(refused: dict[str, list[str]], cut: list[str]) -> str:
    kinds = listed((f"{listed(dict.fromkeys(layers), 2)} ({kind})" for kind, layers in refused.items()), 6)
    quoted = ", ".join(f'"{name}"' for name in cut)
    way = f"End the network before them, with `openvino: {{model: ..., outputs: [{quoted}]}}`, or start"
    return (
        f"these layers cannot be translated to ONNX: {kinds}.\n"
        f"{way if cut else 'Start'} from the model that the IR was made of."
    )
