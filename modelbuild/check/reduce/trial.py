"""Running a target's steps on one model, in this process and past the store."""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.verify import samples
from modelbuild.graph import files

MODEL = Output("trial-model")
SAMPLES = Output("trial-samples")
"""What the steps are planned to read."""
IS_SEARCHING = ContextVar("is_searching", default=False)
"""True in a trial of `reduce`, where a failing step need not search for the cause itself."""
REDUCE = "`modelbuild reduce RECIPE -o FILE` writes the smallest graph that still fails."


class Rejection(BuildError):
    """A tool failed on the network. Two failures of the same kind have the same `cause`."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Failure:
    step: str
    error: BuildError

    @property
    def message(self) -> str:
        """Without the advice to run `reduce`."""
        return str(self.error).replace(REDUCE, "").rstrip()

    @property
    def kind(self) -> tuple[str, str]:
        """Equal for two failures that differ only in names and figures."""
        if isinstance(self.error, Rejection):
            return self.step, re.sub(r"\d+", "", self.error.cause)
        # What follows a colon lists nodes or figures.
        opening = re.split(r":\s|\n", str(self.error))[0]
        return self.step, re.sub(r'".*?"|\[.*?\]|\d+', "", opening)


class Bench:
    """A folder that holds the model, its samples, and each step's output under the step's name."""

    def __init__(self, root: Path, model: onnx.ModelProto, cases: Iterable[samples.Sample]) -> None:
        self.root = root
        files.save(model, root / MODEL.step)
        (root / SAMPLES.step).mkdir()
        samples.save(cases, root / SAMPLES.step)

    def run(self, step: Step) -> Result:
        inputs = {label: self.root / name for label, name in _reads(step).items()}
        out, scratch = self.root / step.name, Path(tempfile.mkdtemp(dir=self.root))
        out.mkdir(exist_ok=True)
        return step.function(Job(step.options, inputs, out, scratch))


def first_failure(
    steps: Sequence[Step], model: onnx.ModelProto, cases: Iterable[samples.Sample]
) -> Failure | None:
    with tempfile.TemporaryDirectory() as root, contextlib.redirect_stdout(io.StringIO()):
        bench = Bench(Path(root), model, cases)
        # A step that reads the project's files only packs what another has made.
        for step in (step for step in steps if len(_reads(step)) == len(step.inputs)):
            token = IS_SEARCHING.set(True)
            try:
                bench.run(step)
            except BuildError as error:
                return Failure(step.name, error)
            finally:
                IS_SEARCHING.reset(token)
    return None


def rewired(steps: Sequence[Step], *graphs: Output) -> list[Step]:
    """A target's steps, reading `MODEL` in place of `graphs`, and `SAMPLES` for all samples."""
    own = {step.name for step in steps}

    def source(read: Input) -> Input:
        if not isinstance(read, Output) or read.step in own:
            return read
        return MODEL if read in graphs else SAMPLES

    return [
        replace(step, inputs={label: source(read) for label, read in step.inputs.items()}) for step in steps
    ]


def leading_to(name: str, steps: Sequence[Step]) -> list[Step]:
    """The step of that name, after those that it reads."""
    needed = {name}
    for step in reversed(steps):
        if step.name in needed:
            needed.update(_reads(step).values())
    return [step for step in steps if step.name in needed]


def _reads(step: Step) -> dict[str, str]:
    return {label: read.step for label, read in step.inputs.items() if isinstance(read, Output)}
