"""Computing integers and truth values as floats, which are all that ncnn has.

Each rewrite ends in a Cast to the old type, which the next one looks through. Integers are exact to 2**24.
"""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.targets.ncnn.operators import TAKEN
from modelbuild.targets.ncnn.rewrites.indexing import LARGEST_MATRIX

LARGEST = 3.4e38
MOVES = ("Flatten", "Gather", "GatherElements", "GatherND", "Squeeze", "Tile", "Unsqueeze")
ONLY_DATA_FIRST = {*MOVES, "Expand", "Pad", "Reshape", "Resize", "Slice", "Split"}
"""Their other inputs are sizes and indices, which stay integers."""


def has_other_types(model: onnx.ModelProto) -> bool:
    """Whether anything but float32 is computed."""
    graph, constants = model.graph, {tensor.name for tensor in model.graph.initializer}
    values = (x for x in (*graph.input, *graph.value_info, *graph.output) if x.name not in constants)
    is_other = (value.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for value in values)
    return any(is_other) or any(node.op_type in ("Cast", "Where") for node in graph.node)


def drop_port_casts(model: onnx.ModelProto, exact: bool = False) -> None:
    """An input that is only cast to float32 becomes one. So does a cast output, if the casts are `exact`."""
    graph, float32 = model.graph, onnx.TensorProto.FLOAT
    casts = [node for node in graph.node if node.op_type == "Cast"]
    for value in graph.input:
        readers = [node for node in graph.node if value.name in node.input]
        if all(node in casts and onnx.helper.get_node_attr_value(node, "to") == float32 for node in readers):
            value.type.tensor_type.elem_type = float32
    read = {name for node in graph.node for name in node.input}
    for value in graph.output if exact else ():
        for node in casts:
            if node.output[0] == value.name and value.name not in read:
                next(item for item in node.attribute if item.name == "to").i = float32
                value.type.tensor_type.elem_type = float32


def _float(b: Rewriter, x: Tensor) -> Tensor:
    cast = x.producer("Cast")
    return cast.inputs[0] if cast and cast.is_new and x.dtype != np.float32 else b.cast(x, np.float32)


def _positive(b: Rewriter, x: Tensor) -> Tensor:
    return b.op("Relu", b.op("Sign", x))


def _nonzero(b: Rewriter, x: Tensor) -> Tensor:
    return b.op("Abs", b.op("Sign", x))


def _truncated(b: Rewriter, x: Tensor) -> Tensor:
    return b.op("Sign", x) * b.op("Floor", b.op("Abs", x))


def _finite(b: Rewriter, x: Tensor) -> Tensor:
    """An infinity, as in a mask, times zero would be NaN."""
    return b.op("Clip", x, -LARGEST, LARGEST)


@rewrite("Cast")
def cast_in_floats(node: Node, b: Rewriter) -> Results:
    """A Cast rounds toward zero, or compares with it."""
    x, y = node.inputs[0], node.outputs[0]
    if node.is_new or (y.dtype == np.float32 and not x.inputs):
        return None
    value = _float(b, x)
    if y.kind == "b":
        value = _nonzero(b, value)
    elif y.kind in "iu" and x.kind == "f":
        value = _truncated(b, value)
    return b.cast(value, y.dtype)


@rewrite("And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or", "Xor")
def logic_in_floats(node: Node, b: Rewriter) -> Results:
    """Comparisons and logic become arithmetic on zeros and ones."""
    x, y = (_float(b, each) for each in (node.inputs[0], node.inputs[-1]))
    result = {
        "And": lambda: x * y,
        "Or": lambda: b.op("Max", x, y),
        "Xor": lambda: b.op("Abs", x - y),
        "Not": lambda: 1 - x,
        "Equal": lambda: 1 - _nonzero(b, x - y),
        "Greater": lambda: _positive(b, x - y),
        "Less": lambda: _positive(b, y - x),
        "GreaterOrEqual": lambda: 1 - _positive(b, y - x),
        "LessOrEqual": lambda: 1 - _positive(b, x - y),
    }[node.op]()
    return b.cast(result, np.bool_)


@rewrite("IsInf")
def infinity_in_floats(node: Node, b: Rewriter) -> Results:
    """IsInf becomes a comparison with the largest number."""
    x, signs = node.inputs[0], (node["detect_negative"], node["detect_positive"])
    size = b.op("Abs", x) if all(signs) else x * (signs[1] - signs[0])
    return b.op("Greater", size, float(np.finfo(np.float32).max))


@rewrite("Where")
def where_in_floats(node: Node, b: Rewriter) -> Results:
    """Where becomes a sum weighted by the condition, in which an infinity is the largest number."""
    condition, x, y = (_float(b, each) for each in node.inputs)
    return b.cast(_finite(b, x) * condition + _finite(b, y) * (1 - condition), node.outputs[0].dtype)


@rewrite("Where")
def guarded_softmax(node: Node, b: Rewriter) -> Results:
    """Attention's test of a softmax for NaN becomes a test for rows that are wholly masked."""
    condition, fill, weights = node.inputs
    test, softmax = condition.producer("IsNaN"), weights.producer("Softmax")
    if not test or not softmax or test.inputs[0] is not weights:
        return None
    logits, lowest = softmax.inputs[0], float(np.finfo(np.float32).min)
    # Halved, since the maximum of infinities is the lowest number in ncnn, and that is a common mask too.
    is_masked = b.op("Less", b.op("ReduceMax", logits / 2, axes=[softmax["axis"]]), 0.75 * lowest)
    return b.op("Where", is_masked, fill, b.like(softmax, b.op("Max", logits, lowest)))


@rewrite("ArgMax", "ArgMin")
def position_in_floats(node: Node, b: Rewriter) -> Results:
    """ArgMax and ArgMin become the least position at which the extreme is met."""
    x, axis = _float(b, node.inputs[0]), node["axis"] % node.inputs[0].rank
    size = x.shape[axis]
    missed = _nonzero(b, x - b.op(node.op.replace("Arg", "Reduce"), x, axes=[axis]))
    positions = np.arange(size, dtype=float).reshape([-1] + [1] * (x.rank - axis - 1))
    least = b.op("ReduceMin", missed * size + positions, axes=[axis], keepdims=node["keepdims"])
    return b.cast(least, np.int64)


@rewrite("Gather")
def computed_gather(node: Node, b: Rewriter) -> Results:
    """A Gather with computed indices becomes a product with their one-hot matrix."""
    x, indices = node.inputs
    if indices.is_constant:
        return None
    axis = node["axis"] % x.rank
    size, column = x.shape[axis], b.reshape(_float(b, indices), [-1, 1])
    if size * column.shape[0] > LARGEST_MATRIX:
        raise CannotRewrite("it picks from too many elements")
    wrapped = column + _positive(b, b.op("Neg", column)) * size
    one_hot = 1 - _nonzero(b, wrapped - np.arange(size, dtype=float))
    rows = b.reshape(_float(b, x), [int(np.prod(x.shape[:axis])), size, -1])
    rows = b.reshape(rows, [size, -1]) if rows.shape[0] == 1 else rows
    return b.cast(b.reshape(b.op("MatMul", one_hot, rows), node.outputs[0].shape), x.dtype)


@rewrite(*TAKEN, *MOVES)
def in_floats(node: Node, b: Rewriter) -> Results:
    """Any other operator computes in float32, and a division of integers rounds toward zero."""
    count = 1 if node.op in ONLY_DATA_FIRST or node.op.startswith("Reduce") else len(node.inputs)
    is_data = [
        bool(x) and (index < count or (node.op, index) == ("Pad", 2)) for index, x in enumerate(node.inputs)
    ]
    pairs = list(zip(node.inputs, is_data, strict=True))
    if all(x.dtype == np.float32 for x, data in pairs if data):
        return None
    inputs = [_float(b, x) if data else x for x, data in pairs]
    results = b.add(node.op, node.opset, inputs, node.attrs, len(node.outputs))
    if node.op in ("Div", "Pow", "ReduceMean") and node.outputs[0].kind in "iu":
        results = [_truncated(b, results[0])]
    return [b.cast(result, y.dtype) for result, y in zip(results, node.outputs, strict=True)]
