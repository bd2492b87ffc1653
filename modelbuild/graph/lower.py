"""Rewriting a graph into what a target takes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, qoperator, schemas
from modelbuild.graph.inline import inline
from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.convert import convert_node, decompose, to_opset
from modelbuild.graph.rewriter import DIALECT, Results, Rewrite, Rewriter, rewrite
from modelbuild.graph.rewrites import ALWAYS, SHARED
from modelbuild.graph.static import fix_inputs

NAMED_NODES = 8
"""How many of a rewrite's nodes the manifest names."""


@dataclass(frozen=True)
class Lowered:
    model: onnx.ModelProto
    source_opset: int
    applied: dict[Rewrite, list[str]]
    """For each rewrite, the user's nodes that it replaced."""
    batch_notes: list[str]

    @property
    def rewrites(self) -> list[Rewrite]:
        """Those that changed how a result is computed."""
        return [each for each in self.applied if not each.cleanup]

    @property
    def summary(self) -> str:
        opset = interface.opset(self.model)
        change = [f"opset {self.source_opset} to {opset}"] if opset != self.source_opset else []
        return listed(change + [f"{each.name} x{len(self.applied[each])}" for each in self.rewrites], 5)

    @property
    def notes(self) -> list[str]:
        return self.batch_notes + ([f"rewritten: {self.summary}"] if self.rewrites else [])

    @property
    def facts(self) -> dict[str, Any]:
        """For the manifest."""
        rewrites = [
            {"name": each.name, "rule": each.summary, "count": len(nodes), "nodes": nodes[:NAMED_NODES]}
            for each, nodes in self.applied.items()
        ]
        return {"opset": {"from": self.source_opset, "to": interface.opset(self.model)}, "rewrites": rewrites}


def lower(
    model: onnx.ModelProto,
    *,
    lacks: Collection[str] = (),
    opset: int | None = None,
    static: bool = False,
    rewrites: Sequence[Rewrite] = (),
) -> Lowered:
    """A graph with the same inputs, outputs and results, and with constants folded. `model` is used up.

    lacks:    operators ("Einsum") and forms ("Conv:3d") to rewrite. What no rewrite can remove is left in.
    opset:    the highest that the target takes. A model that is older than rewrites read is raised.
    static:   fix a dynamic batch at 1, and refuse any other dynamic input size.
    rewrites: the target's own, which all apply.
    """
    chosen = [*ALWAYS, *_shared(lacks), *rewrites]
    source = interface.opset(model)
    target = max(source, DIALECT if lacks or rewrites else 11)
    target = min(target, opset or target)
    inline(model)
    qoperator.to_qdq(model)
    notes = fix_inputs(model) if static else []
    applied: dict[str, tuple[Rewrite, dict[str, None]]] = {}

    def run(model: onnx.ModelProto, rules: list[Rewrite]) -> onnx.ModelProto:
        rewriter = Rewriter(model, interface.opset(model), _convert_new, rules, lacks)
        model = rewriter.run()
        for rule, nodes in rewriter.applied.items():
            applied.setdefault(rule.name, (rule, {}))[1].update(nodes)
        return model

    if source > target:
        # Conversion needs axes and sizes as constants, and refuses what the older opset cannot express.
        model = run(model, [each for each in chosen if each.early])
    try:
        model = to_opset(model, target)
    except BuildError as error:
        raise BuildError(f"this target needs opset {target}, whatever the export's is, and {error}") from None
    model = run(model, chosen)
    return Lowered(model, source, {applied[name][0]: [*applied[name][1]] for name in sorted(applied)}, notes)


def forms_of(ops: Collection[str]) -> list[str]:
    """The standard operators among `ops`, with all their forms."""
    forms = (form for each in SHARED for form in each.forms)
    return sorted({name for name in (*forms, *schemas.history()) if name.partition(":")[0] in ops})


def decomposition(node: Node, b: Rewriter) -> Results:
    """An operator is replaced by the simpler ones that define it."""
    return decompose(node, b)


def _convert_new(node: Node, b: Rewriter) -> Results:
    return convert_node(node, b) if node.is_new else None


def _shared(lacks: Collection[str]) -> list[Rewrite]:
    known = {form for each in SHARED for form in each.forms}
    if unknown := sorted(set(lacks) - known - set(schemas.history())):
        raise ValueError(f"no operator or form is named {listed(unknown)}")
    chosen = [replace(each, forms=forms) for each in SHARED if (forms := each.forms.intersection(lacks))]
    others = set(lacks) - known
    return [*chosen, rewrite(*others, any_shape=True)(decomposition)] if others else chosen
