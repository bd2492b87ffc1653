"""The step that writes an IR version 10 with Model Optimizer, for the runtime of an NCS2."""

from __future__ import annotations

from dataclasses import replace

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.verify import compare, half_weights
from modelbuild.check.verify.samples import Runner
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import static
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad import cpu, diagnose, ir10
from modelbuild.targets.myriad.network import TOOLCHAIN, Network, prepare
from modelbuild.targets.openvino.model import IrModel

TODAY = "the CPU plugin of today's OpenVINO"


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
    with half_weights.advice(job.options["precision"]), first_divergence(job.inputs["source"], IrModel(xml)):
        result = _verify(job, replace(network, path=xml))
    size = xml.with_suffix(".bin").stat().st_size
    return replace(result, summary=f"{filesize.decimal(size)}; {result.summary}")


def _verify(job: Job, network: Network) -> Result:
    """On the CPU plugin of the same release or, where that cannot run the IR, on today's.

    The old plugin miscomputes a few right networks, and is not what an NCS2 runs. So an IR that today's
    gets right passes, with a warning. A mismatch that today's cannot try stands.
    """
    tolerance = job.options["tolerance"] or (compare.FP16 if network.has_float16 else compare.FP32)

    def check(run: Runner, where: str, *warnings: str) -> Result:
        figures = compare.check(run, cpu.fitting_samples(job, network.inputs), tolerance, "the IR")
        return Result(
            f"the IR ran on {where}, not on a device: {compare.verdict(figures)}",
            warnings=list(warnings),
            verification=figures | {"ran_on": where},
            facts={"verified": "indirect" if warnings else "executed"},
        )

    todays = cpu.with_scalars(IrModel(network.path).run, network)
    if (old := cpu.runner(job, network)) is None:
        try:
            return check(todays, TODAY)
        except RunError as error:
            print(error)
            warning = "the IR is not verified: neither OpenVINO 2021.4 nor today's can run it on a CPU."
            return Result("not verified", warnings=[warning], verification={"status": "not verified"})
    try:
        return check(old, cpu.PLUGIN)
    except compare.Mismatch as mismatch:
        try:
            return check(
                todays, TODAY, f"today's OpenVINO gets the IR right, but on {cpu.PLUGIN}, {mismatch}"
            )
        except RunError:
            raise mismatch from None
