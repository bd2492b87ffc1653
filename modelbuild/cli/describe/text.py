"""A description as lines for a terminal. Names come from the file, so control characters are spelt out."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from modelbuild.api.description import Description, Node, TensorInfo, plain
from modelbuild.api.errors import listed, printable
from modelbuild.api.port import Port

_MOST_UNKNOWN = 10
_LABEL = 16


def summary(model: Description) -> Iterator[str]:
    found = model.summary()
    yield from _rows("kind", [model.kind])
    for key, value in model.facts.items():
        items = [f"{name} {number}" for name, number in value.items()] if isinstance(value, dict) else value
        yield from _rows(
            key.replace("_", " "), items if isinstance(items, list) else filter(None, [str(value)])
        )
    yield from _rows("inputs", map(tensor, model.inputs))
    yield from _rows("outputs", map(tensor, model.outputs))
    if model.parameters is not None:
        yield from _rows("parameters", [f"{model.parameters:,}"])
    if model.nodes is not None:
        yield from _rows("nodes", [f"{len(model.nodes):,}"])
        width = len(str(max(found["operators"].values(), default=0)))
        yield from _rows("operators", (f"{count:>{width}} {op}" for op, count in found["operators"].items()))
    if (unknown := model.unknown_shapes()) is not None:
        rest = [f"and {len(unknown) - _MOST_UNKNOWN} more"] if len(unknown) > _MOST_UNKNOWN else []
        yield from _rows("unknown shapes", [*map(tensor, unknown[:_MOST_UNKNOWN]), *rest] or ["none"])


def nodes(selected: Iterable[Node]) -> Iterator[str]:
    for node in selected:
        yield printable(
            f"{node.op} {node.name or '(unnamed)'}" + (f", in {node.within}" if node.within else "")
        )
        yield from _rows(
            "  attributes", (f"{key} = {_value(value)}" for key, value in node.attributes.items())
        )
        yield from _rows("  inputs", (tensor(each) if each.name else "(absent)" for each in node.inputs))
        yield from _rows("  outputs", (tensor(each) if each.name else "(absent)" for each in node.outputs))


def traps(report: dict[str, Any]) -> Iterator[str]:
    yield "TensorRT: no engine was built; the graph was only searched for known traps."
    for trap in report["traps"]:
        yield printable(f"  {trap['trap']}: {listed(trap['nodes'], 5)}")
        yield f"    {trap['advice']}"
    if not report["traps"]:
        yield "  None was found."


def tensor(port: Port) -> str:
    """With [...] for an unknown rank, and by its name alone if nothing is known."""
    text = str(port).strip()
    if port.shape is None:
        text = port.name if port.dtype == "unknown" else f"{port.name} {port.dtype}[...]"
    if isinstance(port, TensorInfo):
        if port.constant:
            text += " constant" if port.value is None else f" = {_value(port.value)}"
        if port.quantization:
            text += f" ({', '.join(f'{key} {value}' for key, value in plain(port.quantization).items())})"
    return text


def _value(value: Any) -> str:
    if isinstance(value, Port):
        return tensor(value)
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rows(label: str, values: Iterable[str]) -> Iterator[str]:
    for index, value in enumerate(values):
        yield f"{'' if index else label:<{_LABEL}}{printable(value)}"
