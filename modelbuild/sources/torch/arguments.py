"""Which of a recipe's inputs and values goes to which parameter of `forward`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelbuild.api.errors import BuildError, closest

ANY_NUMBER, ANY_NAME = "*", "**"


@dataclass(frozen=True)
class Binding:
    """Tensors go by name if all are named for parameters, and otherwise in order. Values go by name."""

    parameters: Sequence[str]
    inputs: Sequence[str]
    values: Mapping[str, Any]
    container: type | None = None
    """dict or list, to pass the tensors that are named for no parameter as one argument."""

    @property
    def is_plain(self) -> bool:
        """Whether the tensors are all of the parameters, in order."""
        in_order = not self._is_by_name or list(self.inputs) == list(self.parameters)
        return in_order and not self.container and len(self.inputs) == len(self.parameters)

    @property
    def _is_by_name(self) -> bool:
        return set(self.inputs) <= set(self.parameters)

    def alternatives(self) -> list["Binding"]:
        """What to try in turn, the likeliest first."""
        places = [name for name in self.parameters if name not in self.values and name != ANY_NAME]
        if self._is_by_name:
            return [self]
        as_dict, as_list = replace(self, container=dict), replace(self, container=list)
        if len(self.inputs) <= len(places) or ANY_NUMBER in places:
            return [self, as_dict]
        return [as_dict, as_list] if set(places) - set(self.inputs) else [self]

    def call(self, function: Any, tensors: Sequence[Any]) -> Any:
        given = dict(zip(self.inputs, tensors, strict=True))
        keywords, args = dict(self.values), []
        if self.container or self._is_by_name or self._fits_only_by_name():
            keywords |= {name: given.pop(name) for name in self.inputs if self._takes(name)}
        pending = list(given.values())
        if self.container:
            pending = [given if self.container is dict else pending]
        for name in self.parameters:
            if pending:
                args.append(keywords.pop(name) if name in keywords else pending.pop(0))
        return function(*args, *pending, **keywords)

    def _fits_only_by_name(self) -> bool:
        room = len(self.parameters) - 1 - len(self.values.keys() & self.parameters)
        return ANY_NAME in self.parameters and ANY_NUMBER not in self.parameters and len(self.inputs) > room

    def _takes(self, name: str) -> bool:
        return name in self.parameters or (not self.container and ANY_NAME in self.parameters)


def binding(module: Any, inputs: Sequence[str], values: Mapping[str, Any]) -> Binding:
    names = parameters(module)
    for name in values:
        if name not in names and ANY_NAME not in names:
            raise BuildError(f'`forward` has no parameter "{name}". {closest(name, names)}', ("export",))
    return Binding(names, inputs, values)


def parameters(module: Any) -> list[str]:
    if schema := getattr(module.forward, "schema", None):
        return [argument.name for argument in schema.arguments[1:]]
    marks = {inspect.Parameter.VAR_POSITIONAL: ANY_NUMBER, inspect.Parameter.VAR_KEYWORD: ANY_NAME}
    return [marks.get(each.kind, name) for name, each in inspect.signature(module.forward).parameters.items()]  # type: ignore[call-overload]
