"""What ONNX's schemas say of the default domain's operators."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import Any

from modelbuild.api.lazy import onnx


@cache
def history() -> dict[str, list[int]]:
    """For each operator, the opsets in which it appeared or changed, in order."""
    found = defaultdict(list)
    for each in onnx.defs.get_all_schemas_with_history():
        if not each.domain:
            found[each.name].append(each.since_version)
    return {op: sorted(numbers) for op, numbers in found.items()}


def exists(op: str, opset: int) -> bool:
    return op in history() and history()[op][0] <= opset


def next_change(op: str, opset: int, target: int) -> int | None:
    """The first version of `op` that is crossed on the way from `opset` to `target`."""
    if target < opset:
        return max((version for version in history()[op] if target < version <= opset), default=None)
    return min((version for version in history()[op] if opset < version <= target), default=None)


def past_change(op: str, opset: int, target: int) -> int:
    """The opset just beyond `next_change`, or `target` if there is none."""
    version = next_change(op, opset, target)
    return target if version is None else version - (target < opset)


@cache
def schema(op: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op, opset)


@cache
def defaults(op: str, opset: int) -> dict[str, Any]:
    """Every attribute of the operator, with its default or None."""
    return {
        name: attribute_value(attribute.default_value) if attribute.default_value.type else None
        for name, attribute in schema(op, opset).attributes.items()
    }


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
