"""A model file, whatever its format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from modelbuild.api.description import Description
from modelbuild.api.errors import Unsupported
from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.api.trace import INPUT, Grid, Tensor, Trace

Tensors: TypeAlias = "Mapping[str, np.ndarray]"
Verified = Literal["executed", "emulated", "indirect", "no"]
"""How much a check has shown, from the most to the least."""


class Model:
    """Subclass it for a format. Verification, `run`, `inspect` and `diff` then work on that format.

    Opening a file reads nothing: `describe` must work where the runtime is absent or refuses the file.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of its files' names, in lower case. The longest that fits a file wins."""
    runtime: ClassVar[str] = ""
    """What `run` runs on, for messages."""
    verified: ClassVar[Verified] = "executed"
    """What `run` shows: `emulated` if it is a model of the chip, `indirect` if it is less."""
    keeps_rank: ClassVar[bool] = True
    """False if the format adds or drops axes of size 1."""
    toolchains: ClassVar[tuple[str, ...]] = ()
    """Those that it invokes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def describe(self) -> Description:
        """The ports and, where the format records them, the nodes."""
        raise Unsupported(f"{self.path.name} cannot be read here.")

    def run(self, inputs: Tensors) -> Tensors:
        """The outputs by name. Tensors have the types and shapes of `inputs` and `outputs`."""
        raise Unsupported(f"{self.path.name} cannot be run here.")

    def trace(self, inputs: Tensors) -> Trace:
        """One run with the inner tensors kept, and the inputs in order. By default it has only the ports."""
        fed = [Tensor(name, INPUT, value, grid=self.grids.get(name)) for name, value in inputs.items()]
        outputs = [
            Tensor(name, "output", value, fed, self.grids.get(name))
            for name, value in self.run(inputs).items()
        ]
        return Trace([*fed, *outputs], outputs)

    def run_with_defaults(self, inputs: Tensors) -> None:
        """If `run` sets options of the runtime, load and run the file without them, as users will."""

    def files(self) -> dict[str, Path]:
        """The file, then those beside it that hold its weights, by their paths from its folder."""
        return {self.path.name: self.path}

    @cached_property
    def inputs(self) -> Sequence[Port]:
        return self._description.inputs

    @cached_property
    def outputs(self) -> Sequence[Port]:
        return self._description.outputs

    @cached_property
    def grids(self) -> Mapping[str, Grid]:
        """The scale and zero point of each quantized input and output."""
        return {}

    @cached_property
    def _description(self) -> Description:
        return self.describe()
