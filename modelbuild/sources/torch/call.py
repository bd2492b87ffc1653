"""A module's `forward` as a function of named arrays."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.check.verify.samples import Tensors
from modelbuild.engine.project_code.session import Loader
from modelbuild.graph.run import RunError
from modelbuild.sources.torch.factory import seed


class Call:
    def __init__(self, module: Any, inputs: list[str], outputs: list[str], load: Loader) -> None:
        self.module = module
        self.outputs = outputs
        """If the recipe names none, they are known after the first run."""
        self.failure: str | None = None
        """What the first run that failed raised."""
        self.bounds: dict[str, tuple[float, float]] = {}
        """The least and the greatest size that the exporter assumed of each dynamic dimension, if it says."""
        self._load = load
        try:
            parameters = list(inspect.signature(module.forward).parameters)
        except ValueError:  # a scripted module has no signature
            parameters = []
        self._by_keyword = set(inputs) <= set(parameters) and inputs != parameters[: len(inputs)]
        self.inputs = sorted(inputs, key=parameters.index) if self._by_keyword else inputs
        """In the order in which an exporter meets them."""

    def arguments(self, values: Tensors) -> tuple[tuple[Any, ...], dict[str, Any]]:
        import torch

        tensors = {name: torch.from_numpy(values[name].copy()) for name in self.inputs}
        return ((), tensors) if self._by_keyword else (tuple(tensors.values()), {})

    @contextlib.contextmanager
    def of_tensors_only(self) -> Iterator[None]:
        """Inside, `forward` takes just the inputs, in order: the tracer makes an input of each default."""
        import torch

        forward = self.module.forward

        def narrowed(*tensors: Any) -> Any:
            if self._by_keyword:
                return forward(**dict(zip(self.inputs, tensors, strict=True)))
            return forward(*tensors)

        # Not a wrapping module, whose name would start that of every node. Compiled code is not traced.
        if not isinstance(self.module, torch.jit.ScriptModule):
            self.module.forward = narrowed
        try:
            yield
        finally:
            vars(self.module)["forward"] = forward

    def __call__(self, values: Tensors) -> Tensors:
        import torch

        args, keywords = self.arguments(values)
        seed()
        try:
            with torch.no_grad():
                returned = self.module(*args, **keywords)
        except Exception as error:
            shapes = listed(f"{name} {list(values[name].shape)}" for name in self.inputs)
            self.failure = self.failure or f"on {shapes}, the model raised {self._load.described(error)}"
            raise RunError(self.failure) from None
        tensors = _flattened(returned)
        self.outputs = self.outputs or _default_names(returned, len(tensors))
        if len(tensors) != len(self.outputs):
            counts = f"{len(self.outputs)} named here, and {len(tensors)} returned by the model"
            raise BuildError(f"the number of outputs differs: {counts}.", ("export", "outputs"))
        return {
            name: tensor.detach().numpy().copy() for name, tensor in zip(self.outputs, tensors, strict=True)
        }


def _flattened(returned: Any) -> list[Any]:
    import torch

    if isinstance(returned, torch.Tensor):
        return [returned]
    if isinstance(returned, Mapping | list | tuple):
        items = returned.values() if isinstance(returned, Mapping) else returned
        return [tensor for item in items if item is not None for tensor in _flattened(item)]
    rule = "Only tensors, alone or in tuples, lists and dicts, can be exported."
    raise BuildError(f"the model returns {type(returned).__name__}. {rule}", ("export",))


def _default_names(returned: Any, count: int) -> list[str]:
    if isinstance(returned, Mapping) and len(returned) == count:
        return list(map(str, returned))
    return ["output"] if count == 1 else [f"output_{index}" for index in range(count)]
