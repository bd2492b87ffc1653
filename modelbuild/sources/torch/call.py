"""A module's `forward` as a function of named arrays."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.check.verify.samples import Tensors
from modelbuild.engine.project_code.session import Loader
from modelbuild.graph.run import RunError
from modelbuild.sources.torch.arguments import binding
from modelbuild.sources.torch.factory import seed


class Call:
    def __init__(
        self, module: Any, inputs: list[str], values: Mapping[str, Any], outputs: list[str], load: Loader
    ) -> None:
        self.module = module
        self.inputs = inputs
        self.outputs = outputs
        """If the recipe names none, they are known after the first run."""
        self.failure: str | None = None
        """What the first run that failed raised."""
        self.bounds: dict[str, tuple[float, float]] = {}
        """The least and the greatest size that the exporter assumed of each dynamic dimension, if it says."""
        self._load = load
        self._bindings = binding(module, inputs, values).alternatives()
        """After the first run, only the one that ran."""
        self._returns_dict = False

    def arguments(self, values: Tensors) -> tuple[Any, ...]:
        import torch

        return tuple(torch.from_numpy(values[name].copy()) for name in self.inputs)

    @contextlib.contextmanager
    def of_tensors_only(self, example: tuple[Any, ...]) -> Iterator[Any]:
        """A module whose `forward` takes just the inputs, in order: a tracer makes an input of each value."""
        import torch

        bound, forward = self._bindings[0], self.module.forward

        def narrowed(*tensors: Any) -> Any:
            return bound.call(forward, tensors)

        if not isinstance(self.module, torch.jit.ScriptModule):
            # Not a wrapping module, whose name would start that of every node.
            self.module.forward = narrowed
            try:
                yield self.module
            finally:
                vars(self.module)["forward"] = forward
        elif bound.is_plain and not self._returns_dict:
            yield self.module
        else:
            # Tracing a call of compiled code keeps its branches.
            wrapper = torch.nn.ModuleDict({"model": self.module}).eval()
            wrapper.forward = lambda *tensors: tuple(_flattened(bound.call(self.module, tensors)))
            yield torch.jit.trace(wrapper, example, check_trace=False)

    def _run(self, values: Tensors) -> Any:
        import torch

        errors = []
        for each in self._bindings:
            seed()
            try:
                with torch.no_grad():
                    returned = each.call(self.module, self.arguments(values))
            except Exception as error:
                errors.append(error)
            else:
                self._bindings, self._returns_dict = [each], isinstance(returned, Mapping)
                return returned
        shapes = listed(f"{name} {list(values[name].shape)}" for name in self.inputs)
        shapes = f"a dict of {shapes}" if self._bindings[0].container is dict else shapes
        self.failure = self.failure or f"on {shapes}, the model raised {self._load.described(errors[0])}"
        raise RunError(self.failure)

    def __call__(self, values: Tensors) -> Tensors:
        returned = self._run(values)
        tensors = _flattened(returned)
        self.outputs = self.outputs or _default_names(returned, len(tensors))
        if len(tensors) != len(self.outputs):
            counts = f"{len(self.outputs)} named here, and {len(tensors)} returned by the model"
            raise BuildError(f"the number of outputs differs: {counts}.", ("export", "outputs"))
        return {
            name: tensor.detach().numpy().copy() for name, tensor in zip(self.outputs, tensors, strict=True)
        }

    def inner_tensors(self, values: Tensors, counts: set[int]) -> list[Any]:
        """Each float tensor that torch returns on the way. One with another count of elements is empty."""
        import torch

        kept = []

        class Keeper(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
                result = function(*args, **kwargs or {})
                if torch.is_tensor(result) and result.is_floating_point():
                    wanted = result if result.numel() in counts else torch.empty(0)
                    kept.append(wanted.detach().float().numpy().copy())
                return result

        with Keeper():
            self._run(values)
        return kept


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
