"""A recipe's `value` as an array."""

from __future__ import annotations

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.scalar import plain


def _as_json(value: Any) -> Any:
    """JSON has no infinity, so it is kept as text."""
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    value = plain(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


Value = Annotated[JsonValue, BeforeValidator(_as_json)]


def as_array(value: Any, dtype: np.dtype, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """`value` in that type, which must hold it.

    One number fills `shape`, and a flat list of the right length is given it. Other lists keep their own.
    """
    try:
        # As objects, since the largest integers (a Slice's "to the end") do not survive a float.
        given = np.array(value, object)
        floats = given.astype(np.float64)
        with np.errstate(over="raise", invalid="raise"):
            array = (given if dtype.kind in "iu" else floats).astype(dtype)
        is_exact = dtype.kind not in "iub" or np.array_equal(array.astype(np.float64), floats)
    except (ValueError, TypeError, ArithmeticError):
        is_exact = False
    if not is_exact:
        raise BuildError(
            f"the value must be numbers that {dtype} can hold, in lists of equal length.", ("value",)
        )
    if shape is not None and array.ndim == 0:
        return np.full(shape, array)
    if shape is not None and array.ndim == 1 and array.size == math.prod(shape):
        return array.reshape(shape)
    return array
