"""The JSON Schema of a recipe as it may be typed, which is more than the validated form allows."""

from typing import Any

import yaml

from modelbuild.recipe.schema import whole

Schema = dict[str, Any]

VARIABLE = {"type": "string", "pattern": r"\$"}
EMPTY_OR_DROPPED = {"enum": [None, False]}
NOTES = ("title", "description", "default")


def strict_schema() -> Schema:
    """What the options declare."""
    return whole().model_json_schema()


def json_schema() -> Schema:
    """For editors.

    1. Any key may be empty or `false`, and any value a matrix variable.
    2. No key is required, since a base may hold it.
    3. Text needs no quotes, and a choice may be in lower or upper case.
    """
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_typed(strict_schema())}


def _as_typed(strict: Schema) -> Schema:
    schema = {word: value for word, value in strict.items() if word != "required"}
    if "$defs" in schema:
        schema["$defs"] = {name: _as_typed(section) for name, section in schema["$defs"].items()}
    if "anyOf" in schema:
        schema["anyOf"] = list(map(_as_typed, schema["anyOf"]))
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {name: _or(field, EMPTY_OR_DROPPED, VARIABLE) for name, field in fields}
    if isinstance(values := schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = _or(values, EMPTY_OR_DROPPED, VARIABLE)
    if "items" in schema:
        schema["items"] = _or(schema["items"], VARIABLE)
    if choices := [schema.pop("const")] if "const" in schema else schema.get("enum"):
        schema["enum"] = list(dict.fromkeys(each for choice in choices for each in _spellings(choice)))
    if schema.get("type") == "string":
        schema["type"] = ["string", "number", "boolean"]
    return schema


def _or(field: Schema, *others: Schema) -> Schema:
    """The notes stay outside, where an editor looks for them."""
    notes = {word: value for word, value in field.items() if word in NOTES}
    rules = {word: value for word, value in field.items() if word not in NOTES}
    return notes | {"anyOf": [_as_typed(rules), *others]}


def _spellings(choice: Any) -> list[Any]:
    if not isinstance(choice, str):
        return [choice]
    return [choice, choice.lower(), choice.upper(), yaml.safe_load(choice)]
