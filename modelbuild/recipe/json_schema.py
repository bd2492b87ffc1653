"""The JSON Schema of a recipe as it may be typed, which is more than the validated form allows."""

from typing import Any

from modelbuild.recipe.schema import Recipe

VARIABLE = {"type": "string", "pattern": r"\$"}


def strict_schema() -> dict[str, Any]:
    """What the options declare."""
    return Recipe.model_json_schema()


def json_schema() -> dict[str, Any]:
    """For editors. Any key may be empty or `false` or a matrix variable, and a base may hold the required ones."""
    schema = strict_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
        for name, field in section.get("properties", {}).items():
            notes = {key: field.pop(key) for key in ("title", "description", "default") if key in field}
            section["properties"][name] = notes | {"anyOf": [field, {"enum": [None, False]}, VARIABLE]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
