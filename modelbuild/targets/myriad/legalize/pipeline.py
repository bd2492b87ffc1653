"""Legalisation from end to end: static shapes, opset 12, then every rewrite."""

from dataclasses import dataclass
from typing import Any

import onnx

from modelbuild.api.errors import BuildError, listed
from modelbuild.graph import interface
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.opsets.inline import inline
from modelbuild.targets.myriad.legalize import static
from modelbuild.targets.myriad.legalize.rewrites import RULES
from modelbuild.targets.myriad.legalize.rule import Rule
from modelbuild.targets.myriad.legalize.sweep import Applied, sweep

OPSET = 12
"""The last in which axes and split sizes are attributes, which is all that the 2021.4 tools read rightly."""
NAMED_NODES = 8
"""How many of a rewrite's nodes the manifest names."""


@dataclass(frozen=True)
class Legalized:
    model: onnx.ModelProto
    source_opset: int
    applied: Applied
    notes: list[str]

    @property
    def _rewrites(self) -> list[Rule]:
        return [rule for rule in self.applied if not rule.tidies]

    @property
    def is_rewritten(self) -> bool:
        """Whether any node computes its result in another way than it did."""
        return bool(self._rewrites) or self.source_opset not in (11, OPSET)

    @property
    def summary(self) -> str:
        opset = [f"opset {self.source_opset} to {OPSET}"] if self.source_opset != OPSET else []
        return listed(opset + [f"{rule.name} x{len(self.applied[rule])}" for rule in self._rewrites], 5)

    @property
    def facts(self) -> dict[str, Any]:
        """For the manifest: each rewrite, with the user's nodes that it was applied to."""
        rewrites = [
            {"name": rule.name, "rule": rule.summary, "count": len(nodes), "nodes": [*nodes][:NAMED_NODES]}
            for rule, nodes in self.applied.items()
        ]
        return {"opset": {"from": self.source_opset, "to": OPSET}, "rewrites": rewrites}


def legalize(model: onnx.ModelProto) -> Legalized:
    """A graph with the same inputs, outputs and results. `model` is used up.

    What no rewrite knows is left in it, for the compiler's diagnosis to name.
    """
    opset = interface.opset(model)
    inline(model)
    notes = static.fix_inputs(model)
    applied: Applied = {}
    if opset > OPSET:
        # Lowering needs axes and sizes as constants, and refuses what opset 12 has no words for.
        model = sweep(model, [rule for rule in RULES if rule.any_opset], applied)
    model = sweep(_in_opset(model), RULES, applied)
    return Legalized(model, opset, dict(sorted(applied.items(), key=lambda item: item[0].name)), notes)


def _in_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return to_opset(model, OPSET)
    except BuildError as error:
        raise BuildError(
            f"OpenVINO 2021.4 needs opset {OPSET}, whatever the export's is, and {error}"
        ) from None
