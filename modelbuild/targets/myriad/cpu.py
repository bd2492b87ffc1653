"""Running a network on the CPU plugin of OpenVINO 2021.4."""

from __future__ import annotations

from collections.abc import Iterator

from modelbuild.api.lazy import np
from modelbuild.api.step import Job
from modelbuild.check.verify.samples import Runner, Tensors
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.targets.myriad.limits import fitting_samples
from modelbuild.targets.myriad.network import TOOLCHAIN, Network

PLUGIN = "the CPU plugin of OpenVINO 2021.4"


def runner(job: Job, network: Network) -> Runner:
    """Run the `fitting_samples` in one process. The runner hands out the results in their order.

    Raises `ToolError` if the plugin cannot run it: it lacks some operators, and tensors of varying size.
    """
    if network.has_varying_sizes:
        raise ToolError("it has no tensors of varying size.")
    data, results = job.scratch / "inputs.data", job.scratch / "outputs.data"
    count = 0
    with data.open("wb") as file:
        for sample in fitting_samples(job):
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
    return with_scalars(lambda inputs: next(outputs), network)


def with_scalars(run: Runner, network: Network) -> Runner:
    """This release gives a scalar output a dimension."""
    scalars = {port.name for port in network.outputs if port.shape == []}
    return lambda inputs: {
        name: value.squeeze() if name in scalars else value for name, value in run(inputs).items()
    }
