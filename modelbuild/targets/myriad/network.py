"""The network that OpenVINO 2021.4 is given, and the types in which it takes its inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.check.verify.compare import computes_in_fp16
from modelbuild.graph import files, interface, walk
from modelbuild.graph.varying import varying

TOOLCHAIN = "openvino2021"
PRECISIONS = {"uint8": "U8", "int32": "I32", "float16": "FP16", "float32": "FP32"}

Feeds = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Network:
    """A file for the 2021.4 tools. Its ports are those of the model that it was made from."""

    path: Path
    inputs: list[Port]
    outputs: list[Port]
    has_float16: bool = False
    has_varying_sizes: bool = False
    """Whether the size of some tensor depends on the data."""
    interleaved: tuple[str, ...] = ()
    """Inputs that the file declares as NCHW, and whose bytes arrive as NHWC."""

    def request(self, dtypes: Mapping[str, str], float_outputs: str) -> dict[str, Any]:
        """What the toolchain's `network.read` takes."""
        return {
            "model": self.path,
            "precisions": {name: PRECISIONS[dtype] for name, dtype in dtypes.items()},
            "interleaved": self.interleaved,
            "float_outputs": PRECISIONS[float_outputs],
        }

    def dtypes(self, floats: str) -> dict[str, str]:
        """Each input's type among those that the plugins take: bytes, int32, or else `floats`."""

        def taken_as(dtype: str) -> str:
            if dtype == "uint8":
                return dtype
            return floats if "float" in dtype or dtype == "int8" else "int32"

        return {port.name: taken_as(port.dtype) for port in self.inputs}


def prepare(folder: Path, scratch: Path, feeds: Feeds) -> Network:
    """The model in `folder`, or a copy in `scratch` if the blob would otherwise get another interface.

    1. The importer names an output after its node, and numbers those of a node that has several.
       Such an output gets a node of its own, and so does one that is a copy of another port, or a constant.
    2. DepthAI finds an image's width and height by the input's storage order. So an NHWC image is
       declared as NCHW and stored as NHWC, in front of a Transpose which the compiler cancels.
    """
    if (folder / files.WEIGHTS).exists():
        raise BuildError("the weights take more than 1.5 GB, and a Myriad X has 0.5 GB of memory.")
    model = files.load_outline(folder / files.MODEL)
    network = Network(
        folder / files.MODEL,
        interface.inputs(model),
        interface.outputs(model),
        has_float16=computes_in_fp16(model)
        or any(port.dtype == "float16" for port in interface.outputs(model)),
        has_varying_sizes=any(node.op_type in ("NonMaxSuppression", "NonZero") for node in walk.nodes(model)),
    )
    images = tuple(port.name for port in network.inputs if image_layout(port, feeds) == "NHWC")
    if not images and not _separate_outputs(model):
        return network
    model = files.load(folder)
    _separate_outputs(model)
    for name in images:
        _declare_planar(model, name)
    return replace(network, path=files.save(model, scratch), interleaved=images)


def image_layout(port: Port, feeds: Feeds) -> str | None:
    """NCHW or NHWC. None for an input that the recipe does not preprocess, or that is no image."""
    if port.name not in feeds or len(port.shape or ()) != 4:
        return None
    return feeds[port.name].get("layout", "NCHW")


def _separate_outputs(model: onnx.ModelProto) -> bool:
    wanted = {value.name for value in model.graph.output}
    shared = [
        name
        for node in model.graph.node
        # The importer gives NonMaxSuppression three outputs.
        if len(node.output) > 1 or node.op_type == "NonMaxSuppression"
        for name in node.output
        if name in wanted
    ]
    for name in shared:
        model.graph.node.append(onnx.helper.make_node("Identity", [_move(model, name)], [name]))
    return any([_tie_constants(model), _separate_twins(model), shared])


def _tie_constants(model: onnx.ModelProto) -> bool:
    """The tools drop a constant output, such as a detector's anchors. So it gains x < x, which is 0."""
    live, nodes = varying(model), model.graph.node
    made = {name for node in nodes for name in node.output}
    constant = [y for y in model.graph.output if y.name in made and y.name not in live]
    for output in constant:
        name, make, dtype = output.name, onnx.helper.make_node, output.type.tensor_type.elem_type
        parts = ("float", "row", "place", "first", "less", "zero")
        real, row, place, first, less, zero = (f"{name}/{part}" for part in parts)
        origin = onnx.numpy_helper.from_array(np.zeros(1 if Port.of(output).shape else (), np.int64))
        moved = _move(model, name)
        nodes.extend(
            [
                make("Cast", [interface.inputs(model)[0].name], [real], to=onnx.TensorProto.FLOAT),
                make("Constant", [], [f"{row}/shape"], value=onnx.numpy_helper.from_array(np.array([-1]))),
                make("Reshape", [real, f"{row}/shape"], [row]),
                make("Constant", [], [place], value=origin),
                make("Gather", [row, place], [first]),
                make("Less", [first, first], [less]),
                make("Cast", [less], [zero], to=dtype),
                make("Add", [moved, zero], [name]),
            ]
        )
    return bool(constant)


def _separate_twins(model: onnx.ModelProto) -> bool:
    """Model Optimizer drops an Identity, even one that is all that tells an output from another port."""
    ports = {value.name for value in (*model.graph.input, *model.graph.output)}
    copies = {node.output[0]: node for node in model.graph.node if node.op_type == "Identity"}
    twins = []
    for name in (value.name for value in model.graph.output if value.name in copies):
        original = name
        while original in copies:
            original = copies[original].input[0]
        if original in ports:
            twins.append(copies[name])
        ports.add(original)
    for node in twins:
        node.op_type = "Max"
        node.input.append(node.input[0])
    return bool(twins)


def _declare_planar(model: onnx.ModelProto, name: str) -> None:
    tensor = next(value for value in model.graph.input if value.name == name).type.tensor_type
    batch, height, width, channels = tensor.shape.dim
    tensor.shape.CopyFrom(onnx.TensorShapeProto(dim=[batch, channels, height, width]))
    only_cast = all(node.op_type == "Cast" for node in walk.nodes(model) if name in node.input)
    # The device cannot transpose bytes.
    dtype = onnx.TensorProto.FLOAT if only_cast else tensor.elem_type
    make = onnx.helper.make_node
    model.graph.node.insert(0, make("Transpose", [f"{name}/planar"], [_move(model, name)], perm=[0, 2, 3, 1]))
    model.graph.node.insert(0, make("Cast", [name], [f"{name}/planar"], to=dtype))


def _move(model: onnx.ModelProto, name: str) -> str:
    """Give a tensor a new name in every node, but not in the graph's interface."""
    moved = f"{name}/inner"
    for node in walk.nodes(model):
        for names in (node.input, node.output):
            for index, other in enumerate(names):
                if other == name:
                    names[index] = moved
    return moved
