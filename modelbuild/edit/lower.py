"""The step that rewrites the graph into what a target needs. It is verified with that target's artifact."""

from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.api.target import Needs
from modelbuild.graph import files, interface


def step(target: str, needs: Needs, model: Output) -> Step:
    options = {"lacks": sorted(needs.lacks), "opset": needs.opset, "static": needs.static}
    return Step(f"{target}-lower", run, ("targets", target), options, {"model": model})


def run(job: Job) -> Result:
    from modelbuild.graph.lower import lower

    lowered = lower(files.load(job.inputs["model"]), **job.options)
    files.save(lowered.model, job.out)
    return Result(
        f"opset {interface.opset(lowered.model)}, {len(lowered.model.graph.node)} nodes",
        lowered.notes,
        facts=lowered.facts,
    )
