"""Converting a model to another opset, node by node."""

from __future__ import annotations

import modelbuild.graph.opsets.rules  # noqa: F401  (importing them enters them in the registry)
from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import evaluate, interface, names, schemas, tidy, walk
from modelbuild.graph.inline import inline
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import definition, fold, registry, signature, versions
from modelbuild.graph.rewriter import DIALECT, Results, Rewriter


def to_opset(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    """A tidy copy of `model` that computes the same in opset `version`.

    1. A node that only changes its form keeps its name. Those that are added are named `NODE/Op`, and
       have the node's doc_string. Tensors keep their names.
    2. Subgraphs are converted, local functions are inlined, and other domains are left alone.
    3. What cannot be written in that opset raises one BuildError that names every such node.
    """
    source = interface.opset(model)
    newest = min(versions.NEWEST, onnx.defs.onnx_opset_version())
    if source != version and not versions.OLDEST <= version <= newest:
        raise BuildError(f"opset {version} cannot be written. Choose from {versions.OLDEST} to {newest}.")
    if source != version and source > newest:
        raise BuildError(f"the model has opset {source}, and {newest} is the newest that can be converted.")
    result = onnx.ModelProto()
    result.CopyFrom(model)
    inline(result)
    tidy.tidy(result)
    if source != version:
        result = _converted(result, source, version)
    used = {node.domain for node in walk.nodes(result)} - {"", "ai.onnx"}
    others = [(entry.domain, entry.version) for entry in result.opset_import if entry.domain in used]
    result.ClearField("opset_import")
    result.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in [("", version), *others])
    if version < source:
        # A runtime that needs the older opset refuses a newer IR version too. `tidy` sets the lowest.
        result.ir_version = 0
    tidy.tidy(result)
    return result


def _converted(model: onnx.ModelProto, source: int, target: int) -> onnx.ModelProto:
    graph = model.graph
    declared = onnx.GraphProto(input=graph.input, output=graph.output, value_info=graph.value_info)
    defined = {"", *names.everywhere(model)}
    for node in walk.nodes(model):
        if missing := [name for name in node.input if name not in defined]:
            raise BuildError(
                f'{node.op_type} "{node.name or node.output[0]}": nothing gives its input "{missing[0]}".'
            )
    rewriter = Rewriter(model, target, _convert_and_fold, exact=True)
    result = rewriter.run()
    if refused := rewriter.unconverted:
        lines = [f"\n  {op} {listed(nodes, 5)}: {why}." for (op, why), nodes in refused.items()]
        count = sum(map(len, refused.values()))
        raise BuildError(
            f"{count} node{'s' * (count > 1)} cannot go from opset {source} to {target}:{''.join(lines)}"
            "\nThe surgery steps `extract` and `replace` can take such nodes out."
        )
    for field in ("input", "output", "value_info"):
        result.graph.ClearField(field)
        getattr(result.graph, field).extend(getattr(declared, field))
    result.MergeFrom(onnx.ModelProto(**{f.name: v for f, v in model.ListFields() if not f.message_type}))
    return result


def _convert_and_fold(node: Node, b: Rewriter) -> Results:
    """A new node whose value is known becomes a constant, so one formula serves fixed and dynamic shapes."""
    if not node.is_new:
        signature.check_valid(node)
        evaluate.infer(node)
    known = None if node.first else fold.value(node)
    if known is not None and node.is_new:
        return b.tensor(known)
    try:
        results = convert_node(node, b)
    except CannotRewrite:
        if known is None:
            raise
        return b.tensor(known)
    if known is not None:
        result = results if isinstance(results, Tensor) else (results or node.outputs)[0]
        if not result.is_constant:
            result.known, result.dtype, result.shape = known, known.dtype, list(known.shape)
    return results


def convert_node(node: Node, b: Rewriter) -> Results:
    """Take `node` across each change of its operator up to the builder's opset. None if it can stay."""
    while (version := schemas.next_change(node.op, node.opset, b.opset)) is not None:
        if (results := _cross(node, b, version)) is not None:
            if any(
                map(node.needs, range(1 if isinstance(results, Tensor) else len(results), len(node.outputs)))
            ):
                raise CannotRewrite(f"it does not give {len(node.outputs)} outputs there")
            return results
        node.opset = schemas.past_change(node.op, node.opset, b.opset)
    node.opset = b.opset
    if problem := signature.type_problem(node):
        if node.op not in registry.RETYPE:
            raise CannotRewrite(problem)
        return registry.RETYPE[node.op](node, b)
    signature.conform(node)
    return None


def decompose(node: Node, b: Rewriter) -> Results:
    """The node in other operators: as it is written for opsets that lack it, or else as ONNX defines it."""
    first = schemas.history()[node.op][0]
    if first >= DIALECT and (rule := registry.DOWN.get((node.op, first))):
        return rule(node, b)
    return definition.expand(node, b, "it has no definition")


def _cross(node: Node, b: Rewriter, version: int) -> Results:
    upwards = b.opset > node.opset
    if rule := (registry.UP if upwards else registry.DOWN).get((node.op, version)):
        return rule(node, b)
    if not upwards and not schemas.exists(node.op, version - 1):
        return definition.expand(node, b, f"the operator first appears in opset {version}")
    if not versions.is_equal(node.op, version, upwards):
        return definition.expand(node, b, f"no rule is known for what opset {version} changed in it")
    other = schemas.defaults(node.op, version if upwards else version - 1)
    added = [name for name in node.attrs if name not in other]
    for name in added:
        if node[name] != schemas.defaults(node.op, node.opset).get(name):
            return definition.expand(node, b, f"{name}={node[name]} needs opset {version}")
    node.attrs = {name: value for name, value in node.attrs.items() if name in other}
    return None
