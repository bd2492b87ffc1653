"""The step that writes the network that the compiler is given as an IR, for `keep_ir`."""

from rich import filesize

from modelbuild.api.step import Job, Result
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.targets.myriad import diagnose, ir10
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare

FILES = ("model.myriad.xml", "model.myriad.bin")


def run(job: Job) -> Result:
    """With its inputs as the application sends them: an IR cannot record a storage order."""
    network = prepare(job.inputs["model"], job.scratch, {})
    xml, weights = (job.out / name for name in FILES)
    try:
        invoke(TOOLCHAIN, "serialize", {"model": network.path, "xml": xml, "bin": weights}, job)
    except ToolError as error:
        raise diagnose.rejection(job, str(error), "the network") from None
    ir10.restore_interface(xml, network)
    return Result(filesize.decimal(weights.stat().st_size))
