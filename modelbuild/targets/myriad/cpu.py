"""Verifying what is meant for a Myriad X, on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.api.step import Job, Result
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.verify import compare, samples
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad.network import TOOLCHAIN, Network
from modelbuild.targets.openvino.model import IrModel

PLUGIN = "the CPU plugin of OpenVINO 2021.4"
TODAY = "the CPU plugin of today's OpenVINO"
NOT_VERIFIED = {"status": "not verified"}


def verify(job: Job, network: Network, ir: Callable[[], Path], what: str, tolerance: float) -> Result:
    """Compare `network` with the reference. `ir` gives it as an IR, which is seldom needed.

    1. The same release's CPU plugin runs it.
    2. That lacks some operators and tensors of varying size, and miscomputes a few right networks.
       Today's OpenVINO then runs the IR, which holds the network as the old release has read it.
    3. If neither can run it, the result says "not verified". A mismatch that today's cannot try stands.

    `tolerance` holds unless the job has its own, or the network itself computes in float16.
    """
    tolerance = job.options["tolerance"] or (compare.FP16 if network.has_float16 else tolerance)

    def check(run: Runner) -> dict[str, Any]:
        return compare.check(_with_scalars(run, network), _samples(job, network), tolerance, what)

    try:
        figures, where, notes = _on_either(job, network, ir, check)
    except compare.Mismatch:
        with first_divergence(job.inputs["source"], IrModel(ir())):
            raise
    except RunError as error:
        print(error)
        warning = f"{what} is not verified: neither OpenVINO 2021.4 nor today's can run it on a CPU."
        return Result("not verified", warnings=[warning], verification=NOT_VERIFIED)
    return Result(
        f"{what} ran on {where}, not on a device: {compare.verdict(figures)}",
        notes,
        verification=figures | {"ran_on": where},
        facts={"verified": "executed" if network.path.suffix == ".xml" else "indirect"},
    )


def _on_either(
    job: Job, network: Network, ir: Callable[[], Path], check: Callable[[Runner], dict[str, Any]]
) -> tuple[dict[str, Any], str, list[str]]:
    """The figures, where they come from, and notes."""
    if not network.has_varying_sizes:
        try:
            return check(_on_plugin(job, network)), PLUGIN, []
        except ToolError as error:
            print(f"{PLUGIN} cannot run it: {error}")
        except compare.Mismatch as mismatch:
            if network.interleaved:  # the IR has no storage order, so it cannot show that right
                raise
            note = f"{PLUGIN} miscomputes this network, which today's gets right. On the old one, {mismatch}"
            try:
                return check(IrModel(ir()).run), TODAY, [note]
            except (RunError, ToolError):
                raise mismatch from None
    return check(IrModel(ir()).run), TODAY, []


def _with_scalars(run: Runner, network: Network) -> Runner:
    """This release gives a scalar output a dimension."""
    scalars = {port.name for port in network.outputs if port.shape == []}
    return lambda inputs: {
        name: value.squeeze() if name in scalars else value for name, value in run(inputs).items()
    }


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
