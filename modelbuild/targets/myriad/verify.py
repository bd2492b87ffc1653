"""The step that runs the blob in the emulator. If that cannot, what the compiler was given runs instead."""

from __future__ import annotations

from dataclasses import replace

from modelbuild.api.errors import Unsupported
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare
from modelbuild.engine.toolchains.invoke import ToolError
from modelbuild.graph.run import Session
from modelbuild.targets.myriad import compiler, cpu, culprit, emulation, limits
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.network import prepare


def run(job: Job) -> Result:
    blob = reader.read((job.inputs["blob"] / compiler.BLOB).read_bytes())
    try:
        with culprit.named(job, blob):
            return emulation.verify(job, blob)
    except Unsupported as reason:
        result = _verify_indirectly(job)
        return replace(result, warnings=[f"the blob itself is not verified: {reason}", *result.warnings])


def _verify_indirectly(job: Job) -> Result:
    """On the CPU plugin of the compiler's release, which reads the graph as the compiler does.

    That lacks some operators, and tensors of varying size. onnxruntime is asked only then.
    """
    network = prepare(job.inputs["model"], job.scratch, job.options["feeds"])
    try:
        run, where = cpu.runner(job, network), cpu.PLUGIN
    except ToolError as error:
        print(f"{cpu.PLUGIN} cannot run it: {error}")
        run, where = Session(job.inputs["model"]), "onnxruntime"
    result = compare.verify(
        run,
        limits.fitting_samples(job),
        "the blob's network",
        precision="fp16" if network.has_float16 else "converted",
        given=job.options["tolerance"],
        model=job.inputs["source"],
    )
    return replace(
        result,
        summary=f"indirect: the blob's network ran on {where}, not on a device: {result.summary}",
        verification=result.verification | {"ran_on": where},
        facts={"verified": "indirect"} | result.facts,
    )
