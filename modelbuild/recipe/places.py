"""Finding the file and line of a key, and writing a message that starts with them."""

from typing import Any

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.scalar import Scalar


class RecipeError(BuildError):
    """A mistake whose message already says where it is."""


def located(error: BuildError, data: Any, file: str) -> RecipeError:
    if isinstance(error, RecipeError):
        return error
    return RecipeError(message(str(error), error.key, data, file))


def message(text: str, key: Key, data: Any, file: str) -> str:
    """`FILE:LINE: KEY: text`. Of `key`, the parts that the recipe does not spell out are skipped."""
    place = f"{file}:1"
    written: list[str | int] = []
    for part in key:
        if isinstance(data, dict) and part in data:
            scalar, data = next(name for name in data if name == part), data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            scalar, data = _first_scalar(data[part]), data[part]
        elif isinstance(data, Scalar) and part == data:
            scalar = data
        else:
            continue
        written.append(part)
        if isinstance(scalar, Scalar):
            place = f"{scalar.file}:{scalar.line}"
    return ": ".join(filter(None, (place, _spelt(written), text)))


def _first_scalar(data: Any) -> Any:
    return _first_scalar(next(iter(data), None)) if isinstance(data, dict | list) else data


def _spelt(key: list[str | int]) -> str:
    """Such as `targets.myriad.shaves`, `preprocess.image.mean 2` or `surgery 2 (extract)`."""
    if key[:1] == ["surgery"] and len(key) > 2 and isinstance(key[1], int):
        return f"surgery {key[1] + 1} ({_spelt(key[2:])})"
    return "".join(f" {part + 1}" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
