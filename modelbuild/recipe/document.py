"""One YAML file as mappings, lists and scalars that know their line."""

import re
from pathlib import Path
from typing import Any

import yaml

from modelbuild.api.scalar import Scalar
from modelbuild.recipe.places import RecipeError

MOST_BYTES = 2**20
MOST_DEPTH = 50
MOST_VALUES = 200_000
MOST_TEXT = 16 * MOST_BYTES
"""The last two count what aliases expand to."""

NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
NO_BREAK_ADVICE = "there is a no-break space (U+00A0) here, as web pages have. Type a plain space."
TAG = "tag:yaml.org,2002:"


def read(file: str) -> dict[str, Any]:
    with Path(file).open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise RecipeError(f"{file}:1: the file is larger than the limit for a recipe, 1 MiB.")
    try:
        data = _Reader(content, file).read()
    except yaml.MarkedYAMLError as error:
        raise RecipeError(_syntax_error(error, content, file)) from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise RecipeError(
            f"{file}:{line}: this is not UTF-8 text ({error.reason}). Save the file as UTF-8."
        ) from None
    if not isinstance(data, dict):
        raise RecipeError(f"{file}:1: a recipe is a mapping with keys such as `source` and `targets`.")
    return data


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes, file: str) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return f"{file}:{line}: there is a tab here, and YAML allows only spaces."
    for number, text in enumerate(content.splitlines()[:line], 1):
        if NO_BREAK_SPACE.encode() in text.partition(b"#")[0]:
            return f"{file}:{number}: {NO_BREAK_ADVICE}"
    start = error.context_mark
    context = f", {error.context} from line {start.line + 1}" if start and start.line + 1 != line else ""
    return f"{file}:{line}: this is not valid YAML: {error.problem}{context}."


class _Reader(yaml.SafeLoader):
    def __init__(self, content: bytes, file: str) -> None:
        super().__init__(content)
        self._file = file
        self._depth = 0
        self._written = 0
        self._values = 0
        self._text = 0

    def read(self) -> Any:
        root = self.get_single_node()
        return root and self._data(root, 0)

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        self._written += 1
        self._limit_depth(self._depth, self.peek_event())
        self._limit_size(self._written, self.peek_event())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _data(self, node: yaml.Node, depth: int) -> Any:
        self._limit_depth(depth, node)
        self._values += 1
        self._limit_size(self._values, node)
        if node.tag not in self.yaml_constructors and node.tag != f"{TAG}value":
            raise self._error(node, f"a recipe cannot use the tag {node.tag.replace(TAG, '!!')}.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._data(item, depth + 1) for item in node.value]
        return None if node.tag == f"{TAG}null" else self._scalar(node)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[Scalar, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be a name, not a list or a mapping.")
            value = self._data(value_node, depth)
            if key_node.tag == f"{TAG}merge":
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._error(key_node, "`<<` merges mappings only.")
                    merged = over(merged, base)
            elif key_node.value.startswith(NO_BREAK_SPACE) or f":{NO_BREAK_SPACE}" in key_node.value:
                raise self._error(key_node, NO_BREAK_ADVICE)
            elif (key := self._scalar(key_node)) in own:
                first = next(other for other in own if other == key)
                raise self._error(key_node, f'the key "{key}" is given twice, here and on line {first.line}.')
            else:
                own[key] = value
        return over(own, merged)

    def _scalar(self, node: Any) -> Scalar:
        value = text = node.value
        self._text += len(text)
        # YAML 1.1 would read 1:30 as 90.
        if node.tag in (f"{TAG}int", f"{TAG}float", f"{TAG}bool") and ":" not in text:
            try:
                value = self.construct_object(node)
            except (ValueError, LookupError):
                raise self._error(
                    node, f'"{text[:40]}" is not a valid {node.tag.removeprefix(TAG)}.'
                ) from None
        return Scalar(text, value, self._file, node.start_mark.line + 1)

    def _limit_size(self, values: int, where: Any) -> None:
        if values > MOST_VALUES or self._text > MOST_TEXT:
            limit = f"{MOST_VALUES:,} values and {MOST_TEXT >> 20} MiB"
            raise self._error(where, f"with its aliases expanded, the recipe passes the limit of {limit}.")

    def _limit_depth(self, depth: int, where: Any) -> None:
        if depth > MOST_DEPTH:
            raise self._error(where, f"the recipe is nested past the limit of {MOST_DEPTH} levels.")

    def _error(self, where: Any, text: str) -> RecipeError:
        return RecipeError(f"{self._file}:{where.start_mark.line + 1}: {text}")


def over(upper: dict[Any, Any], lower: dict[Any, Any]) -> dict[str, Any]:
    """`lower | upper`, but with the key, and so the line, of the value that wins."""
    keys = {key: key for key in lower} | {key: key for key in upper}
    return {key: upper[key] if key in upper else lower[key] for key in keys.values()}


# YAML 1.1 wants a dot and a signed exponent in a float, and takes 1e-3 for text.
_Reader.add_implicit_resolver(
    f"{TAG}float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)
