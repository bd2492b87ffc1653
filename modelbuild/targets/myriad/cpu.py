"""Running a network on the CPU plugin of OpenVINO 2021.4."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.check.verify import samples
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.targets.myriad.network import TOOLCHAIN, Network

PLUGIN = "the CPU plugin of OpenVINO 2021.4"


def fitting_samples(job: Job, ports: Sequence[Port]) -> Iterator[Sample]:
    """The reference's, but for those of another size: a dynamic batch has become 1."""
    return (sample for sample in samples.stream(job.inputs["reference"]) if sample.fits(ports))


def runner(job: Job, network: Network) -> Runner | None:
    """Run the `fitting_samples` in one process. The runner hands out the results in their order.

    None if the plugin cannot run it: it lacks some operators, and tensors of varying size.
    """
    if network.has_varying_sizes:
        return None
    data, results = job.scratch / "inputs.data", job.scratch / "outputs.data"
    count = 0
    with data.open("wb") as file:
        for sample in fitting_samples(job, network.inputs):
            count += 1
            for port in network.inputs:
                np.save(file, sample.inputs[port.name])
    request = network.request(network.dtypes("float32"), "float32")
    request |= {"data": data, "results": results, "count": count}
    try:
        names = invoke(TOOLCHAIN, "infer", request, job, job.options["timeout"])["outputs"]
    except ToolError as error:
        print(f"{PLUGIN} cannot run it: {error}")
        return None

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
