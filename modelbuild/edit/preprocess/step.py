"""The step `preprocess`. Its result is verified with each artifact, against `preprocess.plain`."""

from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.edit.preprocess.insert import insert, lowest_opset, rounds
from modelbuild.edit.preprocess.pipeline import pipelines
from modelbuild.graph import files, interface, tidy
from modelbuild.graph.opsets.convert import to_opset


def step(sections: dict[str, Any], model: Output, keep_opset: bool) -> Step:
    """`keep_opset` is for a recipe that asks for an opset."""
    options = {"preprocess": sections, "keep_opset": keep_opset}
    return Step("preprocess", run, ("preprocess",), options, {"model": model}, tools=("numpy", "onnx"))


def run(job: Job) -> Result:
    model = files.load(job.inputs["model"])
    found = pipelines(job.options["preprocess"], interface.inputs(model)).values()
    notes = []
    opset, needed = interface.opset(model), max(map(lowest_opset, found))
    if opset < needed:
        if job.options["keep_opset"]:
            raise BuildError(f"this needs opset {needed}, and the recipe asks for {opset}.", ("preprocess",))
        model = to_opset(model, needed)
        notes.append(f"raised the opset from {opset} to {needed}, which this preprocessing needs")
    done = [insert(model, pipeline) for pipeline in found]
    warnings = [
        f"the network takes {each.model.port}, so its input is rounded, and a runtime may round a value "
        "near a half the other way. If verification fails narrowly, raise `verify.tolerance`."
        for each in found
        if rounds(each) and (each.sizes or each.model.color == "GRAY")
    ]
    tidy.tidy(model)
    files.save(model, job.out)
    return Result("; ".join(done), notes, warnings)
