"""What a surgery step is: options that edit a model, and say what the edited model must compute."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import ConfigDict, RootModel

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Input, Job
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.edit.preprocess.inputs import CheckInputs
from modelbuild.graph.run import RunError, Session

T = TypeVar("T")


@dataclass
class Original:
    """The model before a step. It stays on disk, so that only the edited one takes memory."""

    folder: Path
    check_inputs: CheckInputs
    own: list[Tensors]
    """The inputs of the source's own test data."""
    inputs: list[Port] = field(default_factory=list)
    """Filled in when the model is first read."""
    known: list[Sample] | None = None
    """What the check of the step before has computed already."""

    def samples(self) -> list[Sample]:
        """Inputs, and what onnxruntime makes of them. Raises RunError if it cannot run the model."""
        if self.known is None:
            self.known = self.record(Session(self.folder), self.inputs)
        return self.known

    def record(self, run: Runner, ports: list[Port]) -> list[Sample]:
        """Samples for any model: seeded ones, and the source's and the recipe's where they fit."""
        fitting = (inputs for inputs in self.own if Sample(inputs).fits(ports))
        own = [{port.name: inputs[port.name] for port in ports} for inputs in fitting]
        return self.check_inputs.record(run, ports, own)


@dataclass(frozen=True)
class Context:
    """What a step is given beside the model."""

    original: Original
    changes_results: bool
    job: Job
    input: Path | None
    """The file or folder that the step's `needs` asked for."""

    def samples(self) -> list[Sample]:
        """The original's samples, to hold the step to. There are none if it changes results."""
        try:
            return [] if self.changes_results else self.original.samples()
        except RunError as error:
            raise BuildError(
                f"the step cannot be checked, since the model before it does not run: {error}\n"
                "If its exporter is at fault, put `repair` first. To go on with no comparison, write "
                "`changes_results: true` beside the step's name."
            ) from None


@dataclass
class Edit:
    """What a step made."""

    model: onnx.ModelProto
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    expected: list[Sample] | None = None
    """What the model must compute, where that is not what the original did under the same names.

    A sample with no outputs must only run. With no outputs in any, the step says that it was not compared.
    """


class Operation(ABC):
    """A step's options, mixed into a pydantic model. Recipes call it by its module's name.

    The key of a `BuildError` that it raises starts below the step's name.
    """

    runs_project_code: ClassVar[bool] = False

    def needs(self) -> Input | None:
        """A file or another recipe that the step reads."""
        return None

    @abstractmethod
    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        """Edit `model`, in place if that suits: nothing else reads it."""


class Bare(RootModel[T], Generic[T]):
    """Options that have no keys of their own: a number, a list, or a mapping from names."""

    model_config = ConfigDict(frozen=True, defer_build=True)
