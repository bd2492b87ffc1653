"""The step that writes an IR version 10 with Model Optimizer, for the runtime of an NCS2."""

from __future__ import annotations

from dataclasses import replace

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare, half_weights
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import static
from modelbuild.targets.myriad import cpu, diagnose, ir10
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare


def run(job: Job) -> Result:
    network = prepare(job.inputs["model"], job.scratch, {})
    static.require(network.inputs)
    request = {
        "model": network.path,
        "precision": job.options["precision"].upper(),
        "stem": job.out / "model",
        # Model Optimizer turns bytes into floats. It must still narrow int64, which an NCS2 cannot take.
        "keep_input_types": all(port.dtype != "int64" for port in network.inputs),
    }
    job.progress("running Model Optimizer")
    try:
        invoke(TOOLCHAIN, "optimize", request, job, job.options["timeout"])
    except ToolError as error:
        raise diagnose.optimizer_failure(job, error) from None
    xml = job.out / "model.xml"
    ir10.restore_interface(xml, network)
    with half_weights.advice(job.options["precision"]):
        result = cpu.verify(job, replace(network, path=xml), lambda: xml, "the IR", compare.FP32)
    size = xml.with_suffix(".bin").stat().st_size
    return replace(result, summary=f"{filesize.decimal(size)}; {result.summary}")
