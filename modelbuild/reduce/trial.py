"""Running a target's steps on one model, in this process and past the store."""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelbuild.errors import BuildError
from modelbuild.graph import files
from modelbuild.lazy import onnx
from modelbuild.step import Job, Output, Step
from modelbuild.targets.myriad.diagnose import Rejection
from modelbuild.verify import samples

MODEL = Output("trial-model")
SAMPLES = Output("trial-samples")
"""What the steps are planned to read."""


@dataclass(frozen=True)
class Failure:
    step: str
    error: BuildError

    @property
    def kind(self) -> tuple[str, str]:
        """Equal for two failures that differ only in names and figures."""
        if isinstance(self.error, Rejection):
            return self.step, re.sub(r"\d+", "", self.error.cause)
        # What follows a colon lists nodes or figures.
        opening = re.split(r":\s|\n", str(self.error))[0]
        return self.step, re.sub(r'".*?"|\[.*?\]|\d+', "", opening)


def first_failure(
    steps: Sequence[Step], model: onnx.ModelProto, cases: Iterable[samples.Sample]
) -> Failure | None:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        root = Path(name)
        files.save(model, root / MODEL.step)
        (root / SAMPLES.step).mkdir()
        samples.save(cases, root / SAMPLES.step)
        for step in steps:
            inputs = {
                label: root / read.step for label, read in step.inputs.items() if isinstance(read, Output)
            }
            # A step that reads the project's files only packs what another has made.
            if len(inputs) < len(step.inputs):
                continue
            (root / step.name).mkdir(exist_ok=True)
            try:
                step.function(Job(step.options, inputs, root / step.name, Path(tempfile.mkdtemp(dir=root))))
            except BuildError as error:
                return Failure(step.name, error)
    return None


def leading_to(name: str, steps: Sequence[Step]) -> list[Step]:
    """The step of that name, after those that it reads."""
    needed = {name}
    for step in reversed(steps):
        if step.name in needed:
            needed.update(read.step for read in step.inputs.values() if isinstance(read, Output))
    return [step for step in steps if step.name in needed]
