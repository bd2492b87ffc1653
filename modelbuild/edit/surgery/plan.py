"""A recipe's `surgery` list as one step of the build."""

import dataclasses
from collections.abc import Sequence

from modelbuild.api.step import Input, Output, Step
from modelbuild.edit.preprocess.inputs import WANTED
from modelbuild.edit.surgery import run
from modelbuild.edit.surgery.item import Item
from modelbuild.edit.surgery.steps.rename import Rename

__all__ = ["Item", "final_names", "step"]


def step(items: Sequence[Item], model: Output, tolerance: float | None, samples: Output | None) -> Step:
    """The step named `surgery`. `samples` is a folder that may hold the source's own test data."""
    inputs: dict[str, Input] = {"model": model}
    if samples:
        inputs["samples"] = samples
    for index, item in enumerate(items):
        need = item.operation.needs()
        if need and not isinstance(need, Output):
            key = ("surgery", index, item.name, *need.key)
            inputs[run.input_name(index)] = dataclasses.replace(need, key=key)
    return Step(
        "surgery",
        run.run,
        ("surgery",),
        {"steps": [item.plain() for item in items], "tolerance": tolerance, **WANTED},
        inputs,
        tools=("numpy", "onnx", "onnx_graphsurgeon", "onnxruntime", "onnxsim"),
        runs_project_code=any(item.operation.runs_project_code for item in items),
    )


def final_names(items: Sequence[Item]) -> dict[str, str]:
    """What each tensor that a step renames is called after the last."""
    names: dict[str, str] = {}
    for item in reversed(items):
        if isinstance(item.operation, Rename):
            names |= {old: names.get(new, new) for old, new in item.operation.root.items()}
    return names
