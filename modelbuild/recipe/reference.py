"""The recipe reference, docs/recipes.md, generated from the schema."""

import json
from collections.abc import Iterator
from typing import Any

from modelbuild.recipe.json_schema import strict_schema

HEAD = """\
# Recipe reference

Every key of a recipe. `modelbuild schema --markdown` prints this page. For the rules that hold
everywhere (paths, `extends`, `matrix`, limits), see [Writing recipes](writing-recipes.md).
"""
SCALARS = {"string": "text", "integer": "whole number", "boolean": "true or false", "number": "number"}


def page() -> str:
    schema = strict_schema()
    return "\n".join([HEAD, *_sections("", schema, schema["$defs"], {})])


def _sections(
    path: str, section: dict[str, Any], definitions: dict[str, Any], seen: dict[str, str]
) -> Iterator[str]:
    inner: dict[str, dict[str, Any]] = {}

    def kind(field: dict[str, Any], place: str) -> str:
        if name := field.get("$ref", "").rpartition("/")[2]:
            if "properties" not in definitions[name]:
                return kind(definitions[name], place)
            if name not in seen:
                seen[name], inner[place] = place, definitions[name]
            return f"[section](#{''.join(c for c in seen[name].lower() if c.isalnum() or c == '_')})"
        if members := field.get("anyOf"):
            return " or ".join(
                dict.fromkeys(kind(member, place) for member in members if member.get("type") != "null")
            )
        if choices := field.get("enum") or ([field["const"]] if "const" in field else None):
            return ", ".join(f"`{choice}`" for choice in choices)
        if field.get("type") == "array":
            return f"list of {kind(field.get('items', {}), place)}"
        if isinstance(values := field.get("additionalProperties"), dict):
            return f"NAME: {kind(values, f'{place}.NAME')}"
        return SCALARS.get(field.get("type", ""), "any value")

    yield f"## {f'`{path}`' if path else 'The top level'}\n\n{_line(section)}\n"
    if section["properties"]:
        yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
        for name, field in section["properties"].items():
            default = (
                f"`{json.dumps(field['default'])}`" if field.get("default") not in (None, "", [], {}) else ""
            )
            default = "required" if name in section.get("required", ()) else default
            yield f"| `{name}` | {kind(field, f'{path}.{name}'.lstrip('.'))} | {default} | {_line(field)} |"
        yield ""
    for place, definition in inner.items():
        yield from _sections(place, definition, definitions, seen)


def _line(field: dict[str, Any]) -> str:
    return " ".join(field.get("description", "").split()).replace("|", "\\|")
