"""The recipe reference, docs/recipes.md, generated from the schema."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from modelbuild.recipe.json_schema import Schema, strict_schema

HEAD = """\
# Recipe reference

Every key of a recipe. `modelbuild schema --markdown` prints this page. For the rules that hold
everywhere (paths, `extends`, `matrix`, limits), see [Writing recipes](writing-recipes.md).
"""
KINDS = {
    "string": "text",
    "integer": "whole number",
    "boolean": "true or false",
    "number": "number",
    "object": "mapping",
}


def page() -> str:
    schema = strict_schema()
    return "\n".join([HEAD, *_Tables(schema).of(schema, "The top level", "")])


class _Tables:
    """One table a section. A section that many keys take is headed by its title, any other by its key."""

    def __init__(self, schema: Schema) -> None:
        self._definitions = schema["$defs"]
        fields = (field for section in self._definitions.values() for field in _fields(section))
        self._uses = Counter(name for field in fields for name in _references(field))
        self._headings: dict[str, str] = {}
        self._pending: list[tuple[Schema, str, str]] = []

    def of(self, section: Schema, heading: str, path: str) -> Iterator[str]:
        """The lines for `section`, then for those under it that have not been shown."""
        yield f"## {heading}\n\n{_description(section)}\n"
        inner = self._pending = []
        yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
        for name, field in section["properties"].items():
            kind = self._kind(field, f"{path}.{name}".lstrip("."))
            default = "required" if name in section.get("required", ()) else _default(field)
            yield f"| `{name}` | {kind} | {default} | {_description(field)} |"
        yield ""
        for arguments in inner:
            yield from self.of(*arguments)

    def _kind(self, field: Schema, path: str) -> str:
        if "$ref" in field:
            return self._kind(self._definitions[field["$ref"].rpartition("/")[2]], path)
        if "properties" in field:
            return self._link(field, path) if field["properties"] else "no options"
        if "anyOf" in field:
            kinds = (self._kind(member, path) for member in field["anyOf"] if member.get("type") != "null")
            return " or ".join(dict.fromkeys(kinds))
        if choices := [field["const"]] if "const" in field else field.get("enum"):
            return ", ".join(f"`{choice}`" for choice in choices)
        if field.get("type") == "array":
            return f"list of {_grouped(self._kind(field.get('items', {}), path))}"
        if isinstance(values := field.get("additionalProperties"), dict):
            return f"NAME: {_grouped(self._kind(values, f'{path}.NAME'))}"
        return KINDS.get(field.get("type", ""), "any value")

    def _link(self, section: Schema, path: str) -> str:
        title = section["title"]
        # A subclass that adds no key, as the `onnx` source to a location, has its base's title.
        alike = [
            own
            for name, own in self._definitions.items()
            if self._uses[name] > 1 and own.get("title") == title
        ]
        section, is_shared = next(iter(alike), section), bool(alike)
        if title not in self._headings:
            self._headings[title] = title if is_shared else f"`{path}`"
            self._pending.append((section, self._headings[title], title.lower() if is_shared else path))
        anchor = re.sub(r"\W", "", self._headings[title].lower())
        return f"[{title.lower() if is_shared else 'section'}](#{anchor})"


def _fields(section: Schema) -> Iterator[Schema]:
    for member in section.get("anyOf", [section]):
        yield from member.get("properties", {}).values()


def _references(field: Schema) -> set[str]:
    return set(re.findall(r"#/\$defs/(\w+)", json.dumps(field)))


def _grouped(kind: str) -> str:
    return f"({kind})" if " or " in kind else kind


def _default(field: Schema) -> str:
    return "" if field.get("default") in (None, "", [], {}) else f"`{json.dumps(field['default'])}`"


def _description(field: Schema) -> str:
    return " ".join(field.get("description", "").split()).replace("|", "\\|")
