"""The mistakes that exporters, converters and surgery make, as edits of an ONNX graph."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.fidelity.subjects import Subject

Edit = Callable[[onnx.GraphProto], None]
Faults = Iterator[tuple[str, Edit]]
ACTIVATIONS = {"Relu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "LeakyRelu"}
FACTORS = (0.5, 0.8, 1.25, 2)


def swapped_channels(subject: Subject, random: np.random.Generator) -> Faults:
    """Two colours, or two channels of a convolution's result."""
    convolutions = (node.output[0] for node in subject.model.graph.node if node.op_type == "Conv")
    for name in (subject.port.name, *convolutions):
        if (count := subject.shapes[name][1]) > 1:
            order, pair = np.arange(count), random.choice(count, 2, replace=False)
            order[pair] = pair[::-1]
            yield f"{name} {pair}", partial(_after, name=name, op="Gather", operand=order, axis=1)


def scaled_class(subject: Subject, random: np.random.Generator) -> Faults:
    """One of the classes that the model predicts."""
    name, axis, first = subject.scores
    shape = subject.shapes[name]
    for index, factor in itertools.product(subject.predicted_classes(), FACTORS):
        factors = np.ones([size if each == axis else 1 for each, size in enumerate(shape)], np.float32)
        factors.flat[first + index] = factor
        yield f"{index} by {factor}", partial(_after, name=name, op="Mul", operand=factors)


def dropped_activation(subject: Subject, random: np.random.Generator) -> Faults:
    def drop(graph: onnx.GraphProto, index: int) -> None:
        node = graph.node[index]
        node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))

    for index, node in enumerate(subject.model.graph.node):
        if node.op_type in ACTIVATIONS:
            yield node.output[0], partial(drop, index=index)


def shifted_pad(subject: Subject, random: np.random.Generator) -> Faults:
    """One pixel moves to the far side, as between PyTorch's padding and TensorFlow's."""
    for index, node in enumerate(subject.model.graph.node):
        pads = next((list(item.ints) for item in node.attribute if item.name == "pads"), [0])
        if node.op_type == "Conv" and min(pads) > 0:
            yield node.output[0], partial(_set, index=index, pads=np.add(pads, (-1, -1, 1, 1)).tolist())


def wrong_resize(subject: Subject, random: np.random.Generator) -> Faults:
    forms = (("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners"))
    for (index, node), (mode, origin) in itertools.product(enumerate(subject.model.graph.node), forms):
        if node.op_type == "Resize" and not {mode, origin} <= {item.s.decode() for item in node.attribute}:
            edit = partial(_set, index=index, mode=mode, coordinate_transformation_mode=origin)
            yield f"{node.output[0]} {mode} {origin}", edit


def swapped_outputs(subject: Subject, random: np.random.Generator) -> Faults:
    """Two outputs of one shape, or two branches that are concatenated."""
    graph = subject.model.graph

    def rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]

    def reorder(graph: onnx.GraphProto, index: int) -> None:
        inputs = graph.node[index].input
        inputs[:2] = inputs[1], inputs[0]

    for one, other in itertools.combinations((value.name for value in graph.output), 2):
        if subject.shapes[one] == subject.shapes[other]:
            yield f"{one} {other}", partial(rename, names={one: other, other: one})
    for index, node in enumerate(graph.node):
        if node.op_type == "Concat" and len(node.input) > 1 and len(subject.shapes[node.output[0]]) > 2:
            yield node.output[0], partial(reorder, index=index)


KINDS = (swapped_channels, scaled_class, dropped_activation, shifted_pad, wrong_resize, swapped_outputs)


def _after(graph: onnx.GraphProto, name: str, op: str, operand: np.ndarray, **attributes: int) -> None:
    """Put a node between the tensor and all that read it."""
    graph.initializer.append(numpy_helper.from_array(operand, "fault"))
    for index, node in enumerate(graph.node):
        if name in node.output:
            node.output[0] = "right"
            graph.node.insert(index + 1, helper.make_node(op, ["right", "fault"], [name], **attributes))
            return
    for node in graph.node:
        node.input[:] = ["wrong" if each == name else each for each in node.input]
    graph.node.insert(0, helper.make_node(op, [name, "fault"], ["wrong"], **attributes))


def _set(graph: onnx.GraphProto, index: int, **values: object) -> None:
    for item in graph.node[index].attribute:
        if item.name in values:
            item.CopyFrom(helper.make_attribute(item.name, values[item.name]))
