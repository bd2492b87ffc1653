"""The step that writes an IR version 10 with Model Optimizer, for the runtime of an NCS2."""

from __future__ import annotations

import functools
import re
from dataclasses import replace

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify import compare, half_weights
from modelbuild.check.verify.samples import Runner
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError, ToolTimeout, invoke
from modelbuild.graph import cost, files, static
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad import cpu, diagnose, ir10
from modelbuild.targets.myriad.limits import fitting_samples
from modelbuild.targets.myriad.network import TOOLCHAIN, Network, prepare
from modelbuild.targets.openvino import compress10
from modelbuild.targets.openvino.model import IrModel

TODAY = "the CPU plugin of today's OpenVINO"


def run(job: Job) -> Result:
    if job.options["precision"] != "fp16":
        return _convert(job, 0)
    return half_weights.with_fewest_in_fp32(functools.partial(_convert, job), job.inputs["model"])


def _convert(job: Job, fp32_share: float) -> Result:
    network = prepare(job.inputs["model"], job.scratch, {})
    static.require(network.inputs)
    request = {
        "model": network.path,
        "precision": "FP32" if fp32_share else job.options["precision"].upper(),
        "stem": job.out / "model",
        # Model Optimizer turns bytes into floats. It must still narrow int64, which an NCS2 cannot take.
        "keep_input_types": all(port.dtype != "int64" for port in network.inputs),
    }
    job.progress("running Model Optimizer")
    try:
        invoke(TOOLCHAIN, "optimize", request, job, job.options["timeout"])
    except ToolError as error:
        raise _rejection(job, error) from None
    xml = job.out / "model.xml"
    ir10.restore_interface(xml, network)
    if fp32_share:
        first = cost.first_nodes(files.load_outline(network.path), fp32_share)
        compress10.compress_after(xml, {name for node in first for name in node.output})
    with half_weights.advice(job.options["precision"]), first_divergence(job.inputs["source"], IrModel(xml)):
        result = _verify(job, replace(network, path=xml))
    size = xml.with_suffix(".bin").stat().st_size
    return replace(result, summary=f"{filesize.decimal(size)}; {result.summary}")


def _verify(job: Job, network: Network) -> Result:
    """On the CPU plugin of the same release or, where that cannot run the IR, on today's.

    The old plugin miscomputes a few right networks, and is not what an NCS2 runs. So an IR that today's
    gets right passes, with a warning. A mismatch that today's cannot try stands.
    """
    precision: compare.Precision = "fp16" if network.has_float16 else job.options["precision"]

    def check(run: Runner, where: str, *warnings: str) -> Result:
        given, source = job.options["tolerance"], job.inputs["source"]
        result = compare.verify(
            run, fitting_samples(job), "the IR", precision=precision, given=given, model=source
        )
        return Result(
            f"the IR ran on {where}, not on a device: {result.summary}",
            warnings=[*warnings, *result.warnings],
            verification=result.verification | {"ran_on": where},
            facts={"verified": "indirect" if warnings else "executed"} | result.facts,
        )

    todays = cpu.with_scalars(IrModel(network.path).run, network)
    try:
        return check(cpu.runner(job, network), cpu.PLUGIN)
    except compare.Mismatch as mismatch:
        try:
            return check(
                todays, TODAY, f"today's OpenVINO gets the IR right, but on {cpu.PLUGIN}, {mismatch}"
            )
        except RunError:
            raise mismatch from None
    except ToolError as failure:
        print(f"{cpu.PLUGIN} cannot run it: {failure}")
        try:
            return check(todays, TODAY)
        except RunError as error:
            print(error)
            # A crash may not happen again, so its outcome must not be cached.
            if isinstance(failure, ToolCrash | ToolTimeout):
                raise failure from None
    warning = "the IR is not verified: neither OpenVINO 2021.4 nor today's can run it on a CPU."
    return Result("not verified", warnings=[warning], verification={"status": "not verified"})


def _rejection(job: Job, error: ToolError) -> Rejection:
    """Model Optimizer logs the node's name, and raises something vaguer."""
    if isinstance(error, ToolCrash | ToolTimeout):
        return Rejection(f"{error}\n{REDUCE}", type(error).__name__)
    logged = re.findall(r"^\[ ERROR \] +(\S.*)", error.log.split("Traceback")[0], re.MULTILINE)
    text = " ".join([*logged, str(error)])
    node, text = diagnose.named_in(text, job), re.sub(r'It was at the node ".*?"\. ', "", text)
    cause = diagnose.explain(text)[0]
    return diagnose.report(job, "Model Optimizer rejects the network", [(node, text)], cause)
