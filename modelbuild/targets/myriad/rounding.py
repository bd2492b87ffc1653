"""A model that rounds as the Myriad X does: every float constant and every float tensor, to FP16."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import shapes, walk
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.varying import varying

SMALLEST = 2.0**-14
"""The least normal number. The compiler rounds a constant below it to it or, below half of it, to 0."""

TYPICAL_ERROR = 2.0**-12
"""Of rounding to FP16, as a share of the value: half of the largest."""
EXAGGERATION = 3

NORMS = (
    ["Sqrt", "Add", "ReduceMean", "Pow"],
    ["Add", "Sqrt", "ReduceMean", "Pow"],
    ["Max", "Sqrt", "ReduceSum", "Pow"],
    ["Add", "Sqrt", "ReduceSum", "Pow"],
)
"""What a layer norm or an L2 norm divides by, from the last node back."""


@dataclass
class Rounded:
    """What `instrument` found and added."""

    tensors: list[str] = field(default_factory=list)
    """The float tensors, in the order in which they are computed."""
    vanished: dict[str, float] = field(default_factory=dict)
    """Constants of which most values become 0, with the largest that does."""
    guards: set[str] = field(default_factory=set)
    """Those among them that are one number throughout, unlike trained weights that happen to be next to 0."""
    clipped: dict[str, float] = field(default_factory=dict)
    """Constants with finite values beyond FP16's range, with the largest."""


def peak(tensor: str) -> str:
    """The added output that holds a tensor's largest magnitude, before it is rounded."""
    return f"{tensor}/fp16:peak"


def instrument(model: onnx.ModelProto, rounds: bool = True) -> Rounded:
    """Edit `model` in place. Each operator still computes in float32; the bodies of loops are not rounded.

    Without `rounds`, it only gains the peaks.
    """
    shapes.infer(model)
    graph = model.graph
    live, fused = varying(model), _inside_normalisations(graph)
    found = Rounded()
    for name, tensor in _data_constants(graph, live, fused).items() if rounds else ():
        _round_constant(name, tensor, found)
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    _round_tensors(graph, (floats & live) - fused, found, rounds)
    return found


def disturb_constants(model: onnx.ModelProto, draw: int) -> None:
    """Edit `model`'s constants by `EXAGGERATION` times what rounding them to FP16 does.

    Draw 0 goes the way of the rounding. The compiler folds some constants before it rounds them, so
    the other draws go random ways. Whole numbers stay whole, but for a divisor, which becomes a factor,
    and a term that takes in a bias.
    """
    graph, random = model.graph, np.random.RandomState(draw)
    folded = {node.input[1] for node in graph.node if node.op_type == "Div"} | _terms_after_biases(graph)
    exponents = {node.input[1] for node in graph.node if node.op_type == "Pow"}
    for name, tensor in _data_constants(graph, varying(model), _inside_normalisations(graph)).items():
        exact = onnx.numpy_helper.to_array(tensor).ravel()
        _round_constant(name, tensor, Rounded())
        values = onnx.numpy_helper.to_array(tensor).ravel().copy()
        normal = (np.abs(exact) >= SMALLEST) & (np.abs(exact) <= LARGEST)
        if draw == 0:
            values[normal] += (EXAGGERATION - 1) * (values[normal] - exact[normal])
        elif name in folded or (name not in exponents and np.any(exact != np.rint(exact))):
            signs = random.randint(0, 2, values.size, np.int8) * 2 - 1
            values *= 1 + signs * np.float32(EXAGGERATION * TYPICAL_ERROR)
        tensor.raw_data = values.astype("<f4").tobytes()


def _terms_after_biases(graph: onnx.GraphProto) -> set[str]:
    """Constants that are added to a layer's result, such as a grid. The compiler rounds their sum with its
    bias, so each becomes a copy that no other node reads."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    layers = (node for node in graph.node if node.op_type in ("Conv", "ConvTranspose", "Gemm"))
    biased = {node.output[0] for node in layers if any(node.input[2:])}
    copies = set()
    for node in graph.node:
        if node.op_type in ("Add", "Sub") and not biased.isdisjoint(node.input):
            for index, name in enumerate(node.input):
                if name in constants:
                    copy = graph.initializer.add()
                    copy.CopyFrom(constants[name])
                    copy.name = node.input[index] = f"{node.output[0]}/fp16:term"
                    copies.add(copy.name)
    return copies


def _data_constants(graph: onnx.GraphProto, live: set[str], fused: set[str]) -> dict[str, onnx.TensorProto]:
    """Those that the blob holds in FP16."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].HasField("t")
    }
    # A Resize's or a Pad's other inputs are settings, which the compiler reads in float32.
    data = {
        name
        for node in graph.node
        if not live.isdisjoint(node.output)
        for name in walk.reads(node)[: 1 if node.op_type in ("Pad", "Resize", "Upsample") else None]
    }
    return {
        name: tensor
        for name, tensor in constants.items()
        if tensor.data_type == onnx.TensorProto.FLOAT and name in data and name not in fused
    }


def _round_tensors(graph: onnx.GraphProto, names: set[str], found: Rounded, rounds: bool) -> None:
    inputs = {value.name: f"{value.name}/fp16:input" for value in graph.input if value.name in names}
    nodes = [added for name, rounded in inputs.items() for added in _watch(name, name, rounded, rounds)]
    found.tensors += inputs
    for node in graph.node:
        node.input[:] = [inputs.get(name, name) for name in node.input]
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in names:
                node.output[index] = f"{name}/fp16:exact"
                nodes += _watch(name, node.output[index], name, rounds)
                found.tensors.append(name)
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.output.extend(onnx.ValueInfoProto(name=peak(name)) for name in found.tensors)


def _inside_normalisations(graph: onnx.GraphProto) -> set[str]:
    """The squares, the variance and the epsilon of each norm: the compiler fuses it into one stage."""
    makers = {name: node for node in graph.node for name in node.output}
    inside: set[str] = set()
    for division in (node for node in graph.node if node.op_type == "Div"):
        chain: list[onnx.NodeProto] = []
        name = division.input[1]
        while name in makers and len(chain) < len(NORMS[0]):
            chain.append(makers[name])
            name = makers[name].input[0] if makers[name].input else ""
        ops = [node.op_type for node in chain]
        is_centred = name in makers and makers[name].op_type == "Sub"
        if ops in NORMS and name == division.input[0] and (is_centred or "ReduceSum" in ops):
            inside.update(name for node in chain for name in (*node.output, *node.input[1:]))
    return inside


def _watch(name: str, exact: str, rounded: str, rounds: bool) -> list[onnx.NodeProto]:
    make = onnx.helper.make_node
    size, false, zero, same, half = (
        f"{name}/fp16:{part}" for part in ("size", "false", "zero", "same", "half")
    )
    casts = [
        make("Cast", [same], [half], to=onnx.TensorProto.FLOAT16),
        make("Cast", [half], [rounded], to=onnx.TensorProto.FLOAT),
    ]
    return [
        make("Abs", [exact], [size]),
        make("ReduceMax", [size], [peak(name)], keepdims=0),
        # Subtracting a zero made from the peak has it taken now. Otherwise the runtime takes all the
        # peaks last, and holds every tensor in memory until then.
        make("Less", [peak(name), peak(name)], [false]),
        make("Cast", [false], [zero], to=onnx.TensorProto.FLOAT),
        make("Sub", [exact, zero], [same if rounds else rounded]),
        *(casts if rounds else ()),
    ]


def _round_constant(name: str, tensor: onnx.TensorProto, found: Rounded) -> None:
    values = onnx.numpy_helper.to_array(tensor).ravel()
    sizes = np.abs(values)
    if sizes.max(initial=0) > LARGEST:
        if (largest := float(sizes[np.isfinite(sizes)].max(initial=0))) > LARGEST:
            found.clipped[name] = largest
        values = np.where(np.isfinite(values), values.clip(-LARGEST, LARGEST), values)
    (small,) = np.nonzero(sizes < SMALLEST)
    survives = sizes[small] >= SMALLEST / 2
    lost = sizes[small[~survives]]
    if 2 * np.count_nonzero(lost) > np.count_nonzero(sizes):
        found.vanished[name] = float(lost.max())
        if not np.ptp(values):
            found.guards.add(name)
    rounded = values.astype(np.float16)
    rounded[small] = np.copysign(survives * SMALLEST, values[small])
    tensor.ClearField("float_data")
    tensor.raw_data = rounded.astype("<f4").tobytes()
