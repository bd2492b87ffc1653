"""A recipe's `surgery` list as one step of the build."""

import dataclasses
from collections.abc import Mapping, Sequence

from modelbuild.api.step import Files, Input, Output, Step, Url
from modelbuild.check.verify.files import ARRAYS
from modelbuild.edit.surgery import run
from modelbuild.edit.surgery.item import Item

__all__ = ["Item", "step"]


def step(
    items: Sequence[Item],
    model: Output,
    sizes: Mapping[str, int] | None,
    tolerance: float | None,
    samples: Output | None,
    given: Sequence[Input] = (),
) -> Step:
    """The step named `surgery`. `samples` is a folder that may hold the source's own test data.

    `given` is `verify.samples`. Only its NumPy files are read, so new photographs redo no surgery.
    """
    inputs: dict[str, Input] = {"model": model}
    if samples:
        inputs["samples"] = samples
    inputs |= {f"{run.ARRAYS} {index}": each for index, each in enumerate(given) if _is_arrays(each)}
    for index, item in enumerate(items):
        need = item.operation.needs()
        if need and not isinstance(need, Output):
            key = ("surgery", index, item.name, *need.key)
            inputs[run.input_name(index)] = dataclasses.replace(need, key=key)
    return Step(
        "surgery",
        run.run,
        ("surgery",),
        {"steps": [item.plain() for item in items], "sizes": dict(sizes or {}), "tolerance": tolerance},
        inputs,
        tools=("numpy", "onnx", "onnx_graphsurgeon", "onnxruntime", "onnxsim"),
        runs_project_code=any(item.operation.runs_project_code for item in items),
    )


def _is_arrays(given: Input) -> bool:
    if isinstance(given, Url):
        return (given.member or given.url).endswith(ARRAYS)
    return isinstance(given, Files) and all(pattern.endswith(ARRAYS) for pattern in given.patterns)
