"""The base class and the field types that every section of a recipe is declared with."""

import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    model_validator,
)
from pydantic_core import PydanticCustomError

from modelbuild.api.errors import Key, closest
from modelbuild.api.scalar import from_root, is_false, plain
from modelbuild.api.step import File, Url

T = TypeVar("T")


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, without their `Annotated` wrappers."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for argument in get_args(annotation) for member in alternatives(argument)]
    return [annotation]


class Options(BaseModel):
    """A section of a recipe. Each field's docstring is its description in the JSON Schema.

    1. A key with no value means its defaults.
    2. `false` drops a section, a list or a mapping.
    3. A `Literal` is matched in any case.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        cleaned = {}
        for key, value in data.items():
            if key not in fields:
                context = {"key": str(key), "hint": closest(key, fields)}
                raise PydanticCustomError("unknown_key", 'unknown key "{key}". {hint}', context)
            kinds = alternatives(fields[key].annotation)
            if is_false(value) and _can_be_dropped(kinds):
                continue
            if value is not None:
                cleaned[key] = _spelt_as_declared(value, kinds)
            elif any(map(_is_section, kinds)):
                cleaned[key] = {}
        return cleaned

    def plain(self, *names: str) -> dict[str, Any]:
        """As JSON, for a step's options: all fields that have a value, or only those in `names`."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, include=set(names) or None)


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Options)


def _can_be_dropped(kinds: list[Any]) -> bool:
    if any(map(_is_section, kinds)):
        return NoneType in kinds or bool not in kinds
    return any(get_origin(kind) in (list, dict) for kind in kinds)


def _spelt_as_declared(value: Any, kinds: list[Any]) -> Any:
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    return next((choice for choice in choices if str(choice).lower() == str(value).lower()), value)


def _project_path(value: Any) -> Any:
    return from_root(value, value) if isinstance(value, str) and value else value


def _function(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    where, _, name = value.rpartition(":")
    if not where or not re.fullmatch(r"[\w.]+", name):
        raise ValueError("write FILE:CALLABLE or MODULE:CALLABLE, such as models/net.py:build")
    return f"{from_root(where, value)}:{name}" if where.endswith(".py") else str(value)


def _location(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


def _url(value: Any) -> Any:
    return str(value) if isinstance(value, str) and "://" in value else _project_path(value)


def _digest(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise ValueError("this should be 64 hexadecimal digits, as `sha256sum` prints them")
    return text.lower()


def _dim(value: Any) -> Any:
    size = plain(value)
    if isinstance(size, str) and size.isdecimal():
        return int(size)
    if not (type(size) is int and size >= 0) and not (isinstance(size, str) and size):
        raise ValueError("a dimension is a whole number or, if it is dynamic, a name such as `batch`")
    return size


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class _OrOne:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        as_list = handler(schema)
        return {"anyOf": [as_list["items"], as_list]}


Seconds = Annotated[float, Field(gt=0, le=86_400)]
TIMEOUT = 600.0
"""The seconds after which a tool is stopped, by default."""
Many = Annotated[list[T], BeforeValidator(_as_list), _OrOne()]
"""A list, of which one item may be written alone."""
Plain = Annotated[JsonValue, BeforeValidator(plain)]
"""Any YAML value, for what the schema cannot know the type of."""
Dim = Annotated[NonNegativeInt | str, BeforeValidator(_dim)]
"""A size, or the name of a dynamic dimension."""
ProjectPath = Annotated[str, Field(min_length=1), BeforeValidator(_project_path)]
"""Written from the recipe's file, and held from the project's root."""
Function = Annotated[str, BeforeValidator(_function)]
"""FILE:CALLABLE or MODULE:CALLABLE."""


class Download(Options):
    """A file by its address. A path or a URL alone is short for this."""

    model_config = ConfigDict(title="Location")

    url: Annotated[str, Field(min_length=1), BeforeValidator(_url)]
    """A path from the recipe's file, or anything that fsspec opens: https, hf, s3, file."""
    sha256: Annotated[str, AfterValidator(_digest)] | None = None
    """The file's digest. With `member`, that of the archive."""
    member: str | None = None
    """A file inside the tar or zip archive."""

    def input(self, key: Key) -> File | Url:
        if "://" in self.url or self.sha256 or self.member:
            return Url(self.url, self.sha256, self.member, key)
        return File(self.url, key)


Location = Annotated[Download, BeforeValidator(_location, json_schema_input_type=Download | str)]
