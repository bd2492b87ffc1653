"""The `legalize` step, which comes before both the Myriad compiler and Model Optimizer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.verify import compare, samples, seeded
from modelbuild.graph import files, interface
from modelbuild.graph.run import Session
from modelbuild.graph.varying import varying
from modelbuild.targets.myriad import fp16, rescale

if TYPE_CHECKING:
    from modelbuild.graph.lower import Lowered

OPSET = 12
"""The last in which axes and split sizes are attributes, which is all that the 2021.4 tools read rightly."""
MOST_NODES = 30_000
"""The compiler's time grows with about the square of the nodes, and passes the default `timeout` here."""


def legalize(model: onnx.ModelProto) -> Lowered:
    """What no rewrite knows is left in the graph, for the compiler's diagnosis to name."""
    from modelbuild.graph import detection_output
    from modelbuild.graph.lower import lower
    from modelbuild.targets.myriad.rewrites import LACKS, REWRITES

    detections = detection_output.detach(model)
    lowered = lower(model, lacks=LACKS, opset=OPSET, static=True, rewrites=REWRITES)
    if detections:
        detections.attach(lowered.model)
    return lowered


def step(model: Output, reference: Output, tolerance: float | None, images: Sequence[str] = ()) -> Step:
    """Its output is model.onnx, with static shapes and the inputs and outputs of `model`."""
    return Step(
        name="legalize",
        function=run,
        key=("targets",),
        options={"tolerance": tolerance, "images": [*images]},
        inputs={"model": model, "reference": reference},
        tools=("numpy", "onnx", "onnx-graphsurgeon", "onnxruntime"),
    )


def run(job: Job) -> Result:
    _refuse_huge(files.load_outline(job.inputs["model"] / files.MODEL))
    legal = legalize(files.load(job.inputs["model"]))
    files.save(legal.model, job.out)
    ports, facts, changes = interface.inputs(legal.model), legal.facts, [legal.summary]
    if better := rescale.rescaled(job.out, lambda: fp16.cases(job, ports)):
        model, tensors = better
        files.save(model, job.out)
        changes.append(f"rescale x{len(tensors)}")
        entry = {
            "name": "rescale",
            "rule": rescale.RULE,
            "count": len(tensors),
            "nodes": tensors[: fp16.LISTED],
        }
        facts["rewrites"].append(entry)
    elif not legal.rewrites and legal.source_opset in (11, OPSET):
        # The steps that follow run this very arithmetic against the same reference.
        return Result("nothing to rewrite", legal.batch_notes, facts=facts)

    cases = [sample for sample in samples.stream(job.inputs["reference"]) if sample.fits(ports)]
    # The recipe's own samples may all have a batch other than 1.
    cases = cases or seeded.record(Session(job.inputs["model"]), ports)
    with first_divergence(job.inputs["model"], job.out):
        given, source = job.options["tolerance"], job.inputs["model"]
        check = compare.verify(
            Session(job.out), cases, "legalisation", precision="fp32", given=given, model=source
        )
    summary = f"{', '.join(filter(None, changes))}; {check.summary}"
    return Result(summary, legal.batch_notes, check.warnings, check.verification, facts)


def _refuse_huge(model: onnx.ModelProto) -> None:
    """At once: rewriting and checking such a graph would take minutes too."""
    live = varying(model)
    count = sum(node.op_type != "Identity" and not live.isdisjoint(node.output) for node in model.graph.node)
    if count > MOST_NODES:
        raise BuildError(
            f"{count:,} nodes compute on the inputs, and the 2021.4 tools would not finish more than "
            f"{MOST_NODES:,}. Build a part of the network (`extract`), or one step of a loop."
        )
