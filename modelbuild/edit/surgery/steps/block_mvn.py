"""The step `block_mvn`.

OpenVINO fuses (x - mean) / sqrt(mean((x - mean) ** 2) + eps) into one MVN layer, of which the Myriad
compiler rejects most. It does not know the pattern with d * d in place of d ** 2.
"""

from __future__ import annotations

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import gs, np, onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery.editor import InPlaceEditor, rewire
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import Nodes, label
from modelbuild.graph import interface
from modelbuild.graph.edit import Builder, constant

AFTER_THE_SQUARE = ("Add", "Div", "Mul", "Pow", "Reciprocal", "ReduceMean", "Sqrt")
NORMS = ("InstanceNormalization", "LayerNormalization", "MeanVarianceNormalization")


class BlockMvn(Options, Operation):
    """Writes normalizations so that OpenVINO does not fuse them into an MVN layer."""

    nodes: Nodes | None = None
    """Any node of each normalization, such as the one that the compiler names. When left out: all."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        selected = self.nodes.find(model) if self.nodes else None
        editor = InPlaceEditor(model)
        norms = [(node, builder, parts) for node, builder in editor.nodes() if (parts := _parts(node))]
        if selected is None:
            # The compiler takes InstanceNormalization, and in one stage.
            chosen = [norm for norm in norms if norm[0].op != "InstanceNormalization"]
        else:
            chosen = [norm for norm in norms if any(map(selected.has, norm[2]))]
        if not chosen:
            raise _nothing_to_block(editor, [parts[-1] for *_, parts in norms])
        blocked = [label(parts[-1]) for *_, parts in chosen]
        for node, builder, _ in chosen:
            if node.op == "Pow":
                node.op = "Mul"
                rewire(node, [node.inputs[0]] * 2)
            else:
                _spell_out(node, builder, interface.opset(model))
        return Edit(editor.model(), [f"blocked {listed(blocked, 5)}"])


def _parts(node: gs.Node) -> list[gs.Node]:
    """The nodes of the normalization that `node` is, or is the square in, up to its division."""
    if node.op in NORMS:
        return [node]
    if node.op != "Pow" or (power := constant(node.inputs[1])) is None or not np.all(power == 2):
        return []
    if not any(reader.op == "ReduceMean" for reader in node.outputs[0].outputs):
        return []
    difference = _producer(node.inputs[0])
    if difference is None or difference.op != "Sub":
        return []
    mean = _producer(difference.inputs[1])
    if mean is None or mean.op != "ReduceMean":
        return []
    parts = [mean, difference, node]
    while parts[-1].op not in ("Div", "Mul"):
        reader = next((each for each in parts[-1].outputs[0].outputs if each.op in AFTER_THE_SQUARE), None)
        if reader is None:
            break
        parts.append(reader)
    return parts


def _producer(tensor: gs.Tensor) -> gs.Node | None:
    """The node that gives `tensor`, past the Cast that torch puts before a power."""
    node = tensor.inputs[0] if tensor.inputs else None
    return _producer(node.inputs[0]) if node and node.op in ("Cast", "Identity") else node


def _spell_out(node: gs.Node, b: Builder, opset: int) -> None:
    x, *affine = (tensor for tensor in node.inputs if tensor.name)
    if x.shape is None or x.dtype is None:
        raise BuildError(f'the shape of what "{label(node)}" reads is unknown. Put `infer_shapes` first.')
    rank = len(x.shape)
    if node.op == "LayerNormalization":
        axes = list(range(node.attrs.get("axis", -1) % rank - rank, 0))
    elif node.op == "InstanceNormalization":
        axes = list(range(2, rank))
        affine = [b.op("Reshape", each, np.array([-1] + [1] * len(axes), np.int64)) for each in affine]
    else:
        axes = list(node.attrs.get("axes", [0, 2, 3]))

    def mean_of(tensor: gs.Tensor) -> gs.Variable:
        if opset < 18:
            return b.op("ReduceMean", tensor, axes=axes)
        return b.op("ReduceMean", tensor, np.array(axes, np.int64))

    # These operators take their statistics in float32, where squares do not overflow.
    is_half = x.dtype == np.float16
    wide = b.op("Cast", x, to=onnx.TensorProto.FLOAT) if is_half else x
    epsilon = np.array(
        node.attrs.get("epsilon", 1e-5 if affine else 1e-18), np.float32 if is_half else x.dtype
    )
    mean = mean_of(wide)
    centred = b.op("Sub", wide, mean)
    deviation = b.op("Sqrt", b.op("Add", mean_of(b.op("Mul", centred, centred)), epsilon))
    y = b.op("Div", centred, deviation)
    y = b.op("Cast", y, to=onnx.TensorProto.FLOAT16) if is_half else y
    for op, operand in zip(("Mul", "Add"), affine, strict=False):
        y = b.op(op, y, operand)
    b.replace(node, y, mean, b.op("Reciprocal", deviation))


def _nothing_to_block(editor: InPlaceEditor, norms: list[gs.Node]) -> BuildError:
    if norms:
        there = listed(map(label, norms))
        return BuildError(f"no normalization is selected. Name any of these in `nodes`: {there}.", ("nodes",))
    operators = listed(sorted({node.op for node, _ in editor.nodes()}), 60)
    return BuildError(f"the model has no normalization that would become an MVN. Its operators: {operators}.")
