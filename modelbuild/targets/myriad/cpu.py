"""Verifying what is meant for a Myriad X, on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from modelbuild.diff.explain import first_divergence
from modelbuild.graph.run import RunError
from modelbuild.lazy import np
from modelbuild.step import Job, Result
from modelbuild.targets.myriad.network import TOOLCHAIN, Network
from modelbuild.toolchains.invoke import ToolError, invoke
from modelbuild.verify import compare, openvino, samples
from modelbuild.verify.samples import Runner, Sample, Tensors

PLUGIN = "the CPU plugin of OpenVINO 2021.4"
TODAY = "the CPU plugin of today's OpenVINO"


def verify(job: Job, network: Network, ir: Callable[[], Path], what: str) -> Result:
    """Compare `network` with the reference. `ir` gives it as an IR, which is seldom needed.

    1. The same release's CPU plugin runs it.
    2. That lacks some operators and tensors of varying size. Today's OpenVINO then runs the IR.
    3. If neither can, the result says "not verified".
    """
    if not network.has_varying_sizes:
        try:
            return _compare(job, network, _on_plugin(job, network), ir, what, PLUGIN)
        except ToolError as error:
            print(f"{PLUGIN} cannot run it: {error}")
    try:
        return _compare(job, network, openvino.Session(ir()), ir, what, TODAY)
    except RunError as error:
        return Result(
            f"{what} is not verified",
            warnings=[f"{what} is not verified: {PLUGIN} cannot run it, and {error}"],
            verification={"status": "not verified"},
        )


def _compare(
    job: Job, network: Network, run: Runner, ir: Callable[[], Path], what: str, where: str
) -> Result:
    scalars = {port.name for port in network.outputs if port.shape == []}

    def with_scalars(inputs: Tensors) -> Tensors:
        # This release has no scalar outputs.
        return {name: value.squeeze() if name in scalars else value for name, value in run(inputs).items()}

    tolerance = job.options["tolerance"] or (compare.FP16 if network.has_float16 else compare.FP32)
    try:
        figures = compare.check(with_scalars, _samples(job, network), tolerance, what)
    except compare.Mismatch:
        with first_divergence(job.inputs["source"], ir()):
            raise
    return Result(
        f"{what} ran on {where}, not on a device: {compare.verdict(figures)}",
        verification=figures | {"ran_on": where},
    )


def _samples(job: Job, network: Network) -> Iterator[Sample]:
    """Those that fit: a dynamic batch has become 1."""
    return (sample for sample in samples.stream(job.inputs["reference"]) if sample.fits(network.inputs))


def _on_plugin(job: Job, network: Network) -> Runner:
    """Run all the samples in one process. The runner hands out the results, in the samples' order."""
    data, results = job.scratch / "inputs.data", job.scratch / "outputs.data"
    count = 0
    with data.open("wb") as file:
        for sample in _samples(job, network):
            count += 1
            for port in network.inputs:
                np.save(file, sample.inputs[port.name])
    request = network.request(network.dtypes("float32"), "float32")
    request |= {"data": data, "results": results, "count": count}
    names = invoke(TOOLCHAIN, "infer", request, job, job.options["timeout"])["outputs"]

    def stream() -> Iterator[Tensors]:
        with results.open("rb") as file:
            for _ in range(count):
                yield {name: np.load(file) for name in names}

    outputs = stream()
    return lambda inputs: next(outputs)
