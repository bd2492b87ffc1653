"""`matrix`: one recipe for each combination of values."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from modelbuild.api.errors import BuildError, Key, closest
from modelbuild.api.scalar import Scalar, is_false
from modelbuild.recipe import names

MOST_RECIPES = 1000
MOST_FILLED = 2**20
VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")

Choice = dict[str, Any]
"""One value for each axis."""


def choices(stem: str, data: dict[str, Any]) -> dict[str, Choice]:
    """Each recipe's name, with its values. A file with no matrix is one recipe."""
    axes = _axes(data.get("matrix"))
    matches = (match for text in _texts(_without_matrix(data)) for match in VARIABLE.finditer(text))
    uses = Counter(match[1] or match[2] for match in matches)
    for axis in axes:
        if axis not in uses:
            hint = f" {closest(axis, uses)}" if uses.keys() - axes.keys() else ""
            raise BuildError(f"nothing uses this axis. Write ${axis} for its value.{hint}", ("matrix", axis))
    if sum(uses[axis] * max(len(str(value)) for value in axes[axis]) for axis in axes) > MOST_FILLED:
        raise BuildError("the values that are filled in pass the limit of 1 MiB a recipe.", ("matrix",))
    found: dict[str, Choice] = {}
    for values in itertools.product(*axes.values()):
        name = "-".join([stem, *map(_suffix, values)])
        names.check(name)
        if name in found:
            raise BuildError(f'two combinations would both be named "{name}".', ("matrix",))
        found[name] = dict(zip(axes, values, strict=True))
    return found


def filled(data: dict[str, Any], choice: Choice) -> dict[str, Any]:
    """`data` with the values of `choice`, and with no matrix."""
    return _filled(_without_matrix(data), choice, ()) if choice else _without_matrix(data)


def _axes(matrix: Any) -> dict[str, list[Any]]:
    if matrix is None or is_false(matrix):
        return {}
    if not isinstance(matrix, dict):
        raise BuildError("give a list of values for each axis, as in {shaves: [4, 6]}.", ("matrix",))
    axes = {axis: values if isinstance(values, list) else [values] for axis, values in matrix.items()}
    for axis, values in axes.items():
        if not values or not all(map(_suffix, values)):
            raise BuildError("give one value or more, none of them empty.", ("matrix", axis))
    if (count := math.prod(map(len, axes.values()))) > MOST_RECIPES:
        raise BuildError(f"this makes {count:,} recipes, past the limit of {MOST_RECIPES:,}.", ("matrix",))
    return axes


def _without_matrix(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key != "matrix"}


def _suffix(value: Any) -> str:
    """[300, 400] gives 300x400, and models/a.onnx gives models_a.onnx."""
    return re.sub(r"[^\w.+-]", "_", "x".join(_texts(value)))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif data:
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)


def _filled(data: Any, choice: Choice, key: Key) -> Any:
    if isinstance(data, dict):
        return {name: _filled(value, choice, (*key, name)) for name, value in data.items()}
    if isinstance(data, list):
        return [_filled(item, choice, (*key, index)) for index, item in enumerate(data)]
    if not isinstance(data, Scalar) or "$" not in data:
        return data
    if whole := VARIABLE.fullmatch(data):
        if (axis := whole[1] or whole[2]) not in choice:
            raise BuildError(f'the matrix has no axis "{axis}". {closest(axis, choice)}', key)
        return choice[axis]

    def spelt(match: re.Match[str]) -> str:
        axis = match[1] or match[2]
        return "x".join(_texts(choice[axis])) if axis in choice else match[0]

    text = VARIABLE.sub(spelt, data)
    return Scalar(text, text, data.file, data.line)
