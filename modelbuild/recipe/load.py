"""A recipe's data, validated. Of several mistakes, the first is reported."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from modelbuild.api.errors import BuildError, Key, closest
from modelbuild.engine.store.watch import Watch
from modelbuild.recipe import matrix, places
from modelbuild.recipe.catalog import Catalog, Entry
from modelbuild.recipe.schema import Recipe, naming

EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a mapping",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "a mapping",
    "string_type": "text",
}
SHOWN = {dict: "a mapping", list: "a list", type(None): "nothing"}


@dataclass(frozen=True)
class Loaded:
    name: str
    file: str
    recipe: Recipe
    data: dict[str, Any]
    """As it was typed, to find lines in."""
    watch: Watch

    def message(self, text: str, key: Key) -> str:
        return places.message(text, key, self.data, self.file)


def load(entry: Entry, catalog: Catalog) -> Loaded:
    if entry.error:
        raise places.RecipeError(entry.error)
    data, watch = catalog.data(entry.file)
    try:
        data = matrix.filled(data, matrix.choices(PurePath(entry.file).stem, data)[entry.name])
        return Loaded(entry.name, entry.file, validate(data), data, watch)
    except BuildError as error:
        raise places.located(error, data, entry.file) from None


def validate(data: dict[str, Any]) -> Recipe:
    try:
        return naming(data).model_validate(data)
    except ValidationError as error:
        details = error.errors()
    # A union reports each of its members. The deepest is the one that was meant.
    rivals = [detail for detail in details if detail["loc"][:2] == details[0]["loc"][:2]]
    raise _explained(max(rivals, key=lambda detail: (detail["type"] == "unknown_key", len(detail["loc"]))))


def _explained(detail: ErrorDetails) -> BuildError:
    kind, key, given, context = detail["type"], detail["loc"], detail["input"], detail.get("ctx", {})
    shown = SHOWN.get(type(given)) or f'"{str(given)[:60]}"'
    if kind == "unknown_key":
        return BuildError(detail["msg"], (*key, context["key"]))
    if kind == "missing":
        return BuildError(f"`{key[-1]}` is missing.", key[:-1])
    if kind == "literal_error":
        choices = [choice.strip("'") for choice in context["expected"].replace(" or ", ", ").split(", ")]
        return BuildError(f"{shown} is not one of the choices. {closest(str(given), choices)}", key)
    if kind in EXPECTED:
        return BuildError(f"this should be {EXPECTED[kind]}, not {shown}.", key)
    if kind == "value_error":
        return BuildError(f"{str(context['error']).rstrip('.')}.", key)
    text = detail["msg"].replace("Input should", "this should").replace(" after validation", "")
    ending = f", not {shown}." if isinstance(given, str | int | float) else "."
    return BuildError(f"{text[0].lower()}{text[1:]}{ending}", key)
