"""An item of a recipe's `surgery` list."""

import inspect
from typing import Any, Self

from pydantic import Field, GetJsonSchemaHandler, PositiveFloat, create_model, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from modelbuild.api.errors import closest, listed
from modelbuild.api.options import Options
from modelbuild.api.scalar import plain
from modelbuild.edit.surgery import steps
from modelbuild.edit.surgery.operation import Bare, Operation

OPERATIONS: dict[str, Any] = {
    kind.__module__.rpartition(".")[2]: kind
    for kind in vars(steps).values()
    if isinstance(kind, type) and issubclass(kind, Operation)
}

_FIELDS: dict[str, Any] = {
    name: (kind | None, Field(None, description=inspect.getdoc(kind))) for name, kind in OPERATIONS.items()
}
_Steps: Any = create_model("Steps", __base__=Options, **_FIELDS)


class Item(_Steps):
    """One step: its name alone, or `{name: options}`."""

    changes_results: bool = False
    """Says that the step is meant to change the results. The model must still run."""
    tolerance: PositiveFloat | None = None
    """Replaces `verify.tolerance` for this step."""

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, data: Any) -> Any:
        if isinstance(data, str):
            if data not in OPERATIONS:
                raise ValueError(f'there is no surgery step "{data}". {closest(data, OPERATIONS)}')
            data = {data: None}
        if not isinstance(data, dict):
            return data
        for name, options in data.items():
            keys = options if name in OPERATIONS and isinstance(options, dict) else ()
            for key in ("changes_results", "tolerance"):
                if key in keys and (key == "changes_results" or not issubclass(OPERATIONS[name], Bare)):
                    raise ValueError(f"`{key}` goes beside `{name}`, not among its options")
        bare = [name for name in data if name in OPERATIONS and plain(data[name]) in (None, True)]
        return data | {name: {} for name in bare}

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if not self._names():
            raise ValueError(f"name a step. There are: {', '.join(OPERATIONS)}")
        if len(self._names()) > 1:
            raise ValueError(
                f"an item is one step, and this has {listed(self._names())}. Start each with `-`"
            )
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [handler(core), {"enum": list(OPERATIONS)}]}

    def _names(self) -> list[str]:
        return [name for name in OPERATIONS if getattr(self, name) is not None]

    @property
    def name(self) -> str:
        return self._names()[0]

    @property
    def operation(self) -> Operation:
        return getattr(self, self.name)
