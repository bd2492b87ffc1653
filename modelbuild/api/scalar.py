"""A recipe's scalars, kept as they were typed until the schema says what they are."""

import posixpath
from typing import Any


class Scalar(str):
    """The text of a YAML scalar. So a tensor named `on` or `007` keeps its name.

    `value` is what YAML would have made of it. `file` is from the project's root.
    """

    value: Any
    file: str
    line: int

    def __new__(cls, text: str, value: Any, file: str = "", line: int = 1) -> "Scalar":
        scalar = super().__new__(cls, text)
        scalar.value = value
        scalar.file = file
        scalar.line = line
        return scalar


def plain(data: Any) -> Any:
    """`data` with each scalar as the number, boolean or text that it spells."""
    if isinstance(data, dict):
        return {str(key): plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [plain(item) for item in data]
    return data.value if isinstance(data, Scalar) else data


def from_root(path: str, written: Any) -> str:
    """`path`, which is part of the scalar `written`, as seen from the project's root."""
    folder = posixpath.dirname(written.file) if isinstance(written, Scalar) else ""
    return posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))


def is_false(data: Any) -> bool:
    return data is False or (isinstance(data, Scalar) and data.value is False)
